//! Which steps hold which iterations.

use std::ops::Range;

use bstr::ByteSlice;
use esker_bp5::Reader;
use esker_error::Result;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::names::{RUN, RUN_STEPS, SNAPSHOT};
use crate::Indices;
use crate::indices::Run;
use crate::pattern::parse_number;

#[derive(Default)]
pub struct Catalog {
    /// Of a number that comes twice, the later step counts.
    pub indices: Indices,
    /// In a group-based series: the width of each iteration's name, and the steps that have its variables.
    pub groups: HashMap<u64, (usize, SmallVec<[u64; 1]>)>,
    /// How many steps have been taken in, and the snapshot of the last.
    done: u64,
    snapshot: Option<SmallVec<[u64; 1]>>,
}

/// Whether steps that have no snapshot hold iterations, which then have their steps' numbers.
pub fn counts_steps(reader: &Reader) -> Result<bool> {
    Ok(reader.attribute(0, "/data/time")?.is_some())
}

/// The run that ends at `step`, if that step's writer recorded one.
fn recorded_run(reader: &Reader, step: u64) -> Result<Option<Run>> {
    let mut found = None;
    reader.history(RUN, step..step + 1, |_, value| {
        if let [start, first, stride @ (1..), end] = value.unsigned().collect::<SmallVec<[u64; 4]>>()[..]
            && end == step
            && let Some(rest) = step.checked_sub(start)
            && stride.checked_mul(rest).and_then(|span| span.checked_add(first)).is_some()
        {
            found = Some(Run { first, stride, count: rest + 1, step: start });
        }
        Ok(())
    })?;
    Ok(found)
}

/// The recorded runs that lie in `steps`, last first. After each miss the search goes back twice as far.
fn recorded_runs(reader: &Reader, steps: Range<u64>) -> Result<Vec<Run>> {
    let (mut runs, mut end, mut pace) = (Vec::new(), steps.end, RUN_STEPS);
    while let Some(step) =
        end.checked_sub(1).map(|last| last - last % pace).filter(|&step| step > steps.start)
    {
        match recorded_run(reader, step)?.filter(|run| run.step >= steps.start) {
            Some(run) => {
                (end, pace) = (run.step, RUN_STEPS);
                runs.push(run);
            }
            None => (end, pace) = (step, pace.saturating_mul(2)),
        }
    }
    Ok(runs)
}

/// The iteration that a name such as `/data/7/time` belongs to.
fn owner(name: &[u8]) -> Option<(u64, usize)> {
    parse_number(name.strip_prefix(b"/data/")?.split_once_str("/")?.0)
}

impl Catalog {
    /// Takes in the new steps of a variable-based series.
    pub fn read_steps(&mut self, reader: &Reader) -> Result<()> {
        let count = reader.step_count();
        for run in recorded_runs(reader, self.done..count)?.into_iter().rev() {
            self.scan(reader, run.step)?;
            self.indices.insert_run(run);
            (self.done, self.snapshot) = (run.step + run.count, Some([run.last()].into()));
        }
        self.scan(reader, count)
    }

    fn scan(&mut self, reader: &Reader, end: u64) -> Result<()> {
        let counts_steps = self.done < end && self.snapshot.is_none() && counts_steps(reader)?;
        // A step that does not set the snapshot has that of the one before.
        let pass_to = |this: &mut Self, end: u64| {
            let steps = std::mem::replace(&mut this.done, end)..end;
            match &this.snapshot {
                _ if steps.is_empty() => {}
                Some(numbers) => numbers.iter().for_each(|&index| this.indices.insert_at(index, end - 1)),
                None if counts_steps => steps.for_each(|step| this.indices.insert_at(step, step)),
                None => {}
            }
        };
        reader.history(SNAPSHOT, self.done..end, |step, value| {
            pass_to(self, step);
            self.snapshot = Some(value.unsigned().collect());
            Ok(())
        })?;
        pass_to(self, end);
        Ok(())
    }

    /// Takes in the new steps of a group-based or file-based series.
    pub fn read_groups(&mut self, reader: &Reader) -> Result<()> {
        let steps = self.done..reader.step_count();
        let mut note = |name: &[u8], step: Option<u64>| {
            let Some((index, width)) = owner(name) else { return };
            let new = || {
                self.indices.insert(index);
                (width, SmallVec::new())
            };
            let steps = &mut self.groups.entry(index).or_insert_with(new).1;
            steps.extend(step.filter(|step| steps.last() < Some(step)));
        };
        reader.changes(steps.clone(), |_, name, _| {
            note(name, None);
            Ok(())
        })?;
        reader.for_each_step(steps.clone(), |step| {
            step.variables
                .keys()
                .chain(step.unsupported.keys())
                .for_each(|name| note(name, Some(step.number)));
            Ok(())
        })?;
        self.done = steps.end;
        Ok(())
    }
}
