//! The attributes at a step. Each step holds only those that changed, so the others come from replaying.
//!
//! To keep that short, Esker's writer now and then restates every attribute in a keyframe. For datasets without
//! keyframes, the reader keeps checkpoints of what it has replayed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use esker_error::{Error, Result};

use crate::Value;
use crate::layouts::Recent;
use crate::steps::{Steps, at_step};

pub type Attributes = BTreeMap<BString, Value>;

/// The fewest steps from one keyframe to the next.
const KEYFRAME_STEPS: u64 = 256;
/// The most bytes that keyframes add to a step, on average.
const KEYFRAME_SHARE: u64 = 64;
/// The fewest steps between checkpoints, and the fewest for each attribute in one.
const CHECKPOINT_STEPS: u64 = 4096;
const CHECKPOINT_STEPS_EACH: u64 = 16;

/// Whether `step` is due to restate attributes that take `bytes`. Larger keyframes are rarer, by powers of two.
pub fn is_keyframe_due(step: u64, bytes: u64) -> bool {
    step > 0 && step.is_multiple_of(bytes.div_ceil(KEYFRAME_SHARE).next_power_of_two().max(KEYFRAME_STEPS))
}

/// The latest step up to `step` that can be a keyframe, for each size of keyframe, latest first.
pub fn keyframes_up_to(step: u64) -> impl Iterator<Item = u64> {
    let earlier = |&step: &u64| Some(step & step.wrapping_sub(1));
    std::iter::successors(Some(step - step % KEYFRAME_STEPS), earlier).take_while(|&step| step > 0)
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
fn apply(steps: &Steps, range: Range<u64>, attributes: &mut Attributes) -> Result<()> {
    let (mut layouts, mut pending) = (steps.layouts.recent(), Pending::default());
    steps.for_each(range, |stored| {
        for record in stored.metadata.attributes.filter(|record| !record.is_empty()) {
            let settled = match pending.is_overridden_by(record, &mut layouts) {
                Ok(false) => pending.apply(&mut layouts, attributes),
                other => other.map(drop),
            };
            settled.map_err(|error| at_step(error, pending.step, &*steps.metadata))?;
            pending.step = stored.number;
            record.clone_into(&mut pending.record);
        }
        Ok(())
    })?;
    pending.apply(&mut layouts, attributes).map_err(|error| at_step(error, pending.step, &*steps.metadata))
}

/// Attributes that were worked out before, each with the number of steps that went into them.
#[derive(Default)]
pub struct Replay {
    latest: (u64, Arc<Attributes>),
    checkpoints: BTreeMap<u64, Arc<Attributes>>,
}

impl Replay {
    /// The attributes after the first `count` steps.
    pub fn after(&mut self, steps: &Steps, count: u64) -> Result<Arc<Attributes>> {
        let (mut done, mut attributes) = std::mem::take(&mut self.latest);
        let checkpoint = self.checkpoints.range(..=count).next_back();
        if done > count || checkpoint.is_some_and(|checkpoint| *checkpoint.0 > done) {
            (done, attributes) = checkpoint.map(|(&done, kept)| (done, kept.clone())).unwrap_or_default();
        }
        if count - done > KEYFRAME_STEPS {
            for step in keyframes_up_to(count - 1) {
                if step > done && steps.is_keyframe(step)? {
                    (done, attributes) = (step, Arc::default());
                }
            }
        }
        while done < count {
            let due = done + CHECKPOINT_STEPS.max(CHECKPOINT_STEPS_EACH * attributes.len() as u64);
            apply(steps, done..due.min(count), Arc::make_mut(&mut attributes))?;
            if due < count && CHECKPOINT_STEPS_EACH * attributes.len() as u64 <= 2 * (due - done) {
                self.checkpoints.insert(due, attributes.clone());
            }
            done = due.min(count);
        }
        self.latest = (count, attributes.clone());
        Ok(attributes)
    }
}
