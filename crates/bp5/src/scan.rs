//! Passing over the attribute records of many steps.

use std::collections::BTreeMap;
use std::ops::Range;

use bstr::{BString, ByteSlice};
use esker_array::parallel;
use esker_error::{Error, ErrorKind, Result, ensure};

use crate::Value;
use crate::layouts::Recent;
use crate::steps::{Steps, at_step};

pub type Attributes = BTreeMap<BString, Value>;

/// The steps that one thread takes at a time.
pub const PART: u64 = 8192;
const MOST_THREADS: usize = 8;
/// The most bytes of values that a thread gathers for a visitor.
const MOST_GATHERED: usize = 4 << 20;

/// Has threads `work` on successive parts of `range`, and hands each result to `take` in order.
pub fn in_parts<T: Send>(
    range: Range<u64>,
    work: impl Fn(Range<u64>) -> Result<T> + Sync,
    mut take: impl FnMut(Range<u64>, Result<T>) -> Result<()>,
) -> Result<()> {
    let threads = parallel::threads().min(MOST_THREADS);
    let mut parts = range.clone().step_by(PART as usize).map(|start| start..range.end.min(start + PART));
    loop {
        let mut wave: Vec<_> = parts.by_ref().take(threads).map(|part| (part, None)).collect();
        let count = wave.len();
        if count == 0 {
            return Ok(());
        }
        parallel::for_each(wave.iter_mut(), count, |(), (part, result)| {
            match work(part.clone()) {
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                done => *result = Some(done),
            }
            Ok(())
        })?;
        wave.into_iter().try_for_each(|(part, result)| result.map_or(Ok(()), |result| take(part, result)))?;
    }
}

/// Visits each step that sets the attribute `name`.
pub fn history(
    steps: &Steps,
    range: Range<u64>,
    name: &[u8],
    mut visit: impl FnMut(u64, &Value) -> Result<()>,
) -> Result<()> {
    let wanted = |found: &[u8]| found == name;
    if range.end - range.start <= PART {
        return changes(steps, range, wanted, |step, _, value| visit(step, &value));
    }
    let gather = |part| {
        let (mut found, mut bytes) = (Vec::with_capacity(PART as usize), 0);
        changes(steps, part, wanted, |step, _, value| {
            bytes += size_of::<Value>() + value.bytes().len();
            ensure!(bytes <= MOST_GATHERED, Limit, "the values are too large to gather");
            found.push((step, value));
            Ok(())
        })?;
        Ok(found)
    };
    in_parts(range, gather, |part, found| match found {
        Ok(found) => found.iter().try_for_each(|(step, value)| visit(*step, value)),
        // One by one, large values take no room, and the steps before any damage are visited.
        Err(_) => changes(steps, part, wanted, |step, _, value| visit(step, &value)),
    })
}

/// Visits the `wanted` attributes that each step sets.
pub fn changes(
    steps: &Steps,
    range: Range<u64>,
    wanted: impl Fn(&[u8]) -> bool,
    mut visit: impl FnMut(u64, &[u8], Value) -> Result<()>,
) -> Result<()> {
    let mut layouts = steps.layouts.recent();
    // The caller's own errors are not the dataset's fault.
    let mut refusal: Option<Error> = None;
    steps.for_each(range, |stored| {
        for record in stored.metadata.attributes.filter(|record| !record.is_empty()) {
            let found = |name: &[u8], value| {
                visit(stored.number, name, value).inspect_err(|error| refusal = Some(error.clone()))
            };
            let decoded = layouts.attributes(record).and_then(|layout| layout.decode(record, &wanted, found));
            decoded.map_err(|error| {
                refusal.take().unwrap_or_else(|| at_step(error, stored.number, &*steps.metadata))
            })?;
        }
        Ok(())
    })
}

/// A record that is not decoded until the next is seen to set other attributes.
#[derive(Default)]
struct Pending {
    step: u64,
    record: Vec<u8>,
    mask: Option<Vec<u8>>,
}

impl Pending {
    fn is_overridden_by(&mut self, next: &[u8], layouts: &mut Recent<'_>) -> Result<bool> {
        if next.len() != self.record.len() {
            return Ok(false);
        }
        let mask = match &mut self.mask {
            Some(mask) => mask,
            empty => empty.insert(layouts.attributes(&self.record)?.mask(&self.record)?),
        };
        let bytes = self.record.iter().zip(next).zip(&*mask);
        Ok(bytes.fold(0, |differs, ((old, new), mask)| differs | ((old ^ new) & mask)) == 0)
    }

    fn apply(&mut self, layouts: &mut Recent<'_>, attributes: &mut Attributes) -> Result<()> {
        self.mask = None;
        if self.record.is_empty() {
            return Ok(());
        }
        let set = |name: &[u8], value| {
            match attributes.get_mut(name.as_bstr()) {
                Some(old) => *old = value,
                None => drop(attributes.insert(name.into(), value)),
            }
            Ok(())
        };
        layouts.attributes(&self.record)?.decode(&self.record, |_| true, set)
    }
}

/// Sets what the steps in `range` set.
pub fn apply(steps: &Steps, range: Range<u64>, attributes: &mut Attributes) -> Result<()> {
    let (mut layouts, mut pending) = (steps.layouts.recent(), Pending::default());
    steps.for_each(range, |stored| {
        for record in stored.metadata.attributes.filter(|record| !record.is_empty()) {
            let applied = match pending.is_overridden_by(record, &mut layouts) {
                Ok(false) => pending.apply(&mut layouts, attributes),
                other => other.map(drop),
            };
            applied.map_err(|error| at_step(error, pending.step, &*steps.metadata))?;
            pending.step = stored.number;
            record.clone_into(&mut pending.record);
        }
        Ok(())
    })?;
    pending.apply(&mut layouts, attributes).map_err(|error| at_step(error, pending.step, &*steps.metadata))
}
