//! Reading a dataset.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use esker_array::Selection;
use esker_error::{Error, Result, error};
use esker_store::sync::Mutex;

use crate::folder::{Folder, Location};
use crate::replay::Replay;
use crate::steps::{State, Steps};
use crate::subfiles::Subfiles;
use crate::{Attributes, Step, Value, Variable, scan};

/// The steps that a dataset had when it was opened or last refreshed. Nothing is read until it is asked for.
pub struct Reader {
    pub(crate) steps: Steps,
    pub(crate) subfiles: Subfiles,
    replay: Mutex<Replay>,
}

impl Reader {
    /// Opens a path or a URL. A damaged index is no error here: see [`Reader::damage`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::in_folder(Arc::new(Location::new(path.as_ref())?))
    }

    pub fn in_folder(folder: Arc<dyn Folder>) -> Result<Self> {
        Self::new(Steps::read(folder, false)?)
    }

    pub(crate) fn new(steps: Steps) -> Result<Self> {
        Ok(Self { subfiles: Subfiles::new(&steps)?, steps, replay: Mutex::default() })
    }

    pub fn step_count(&self) -> u64 {
        if self.steps.header.flattens_steps() { self.steps.count().min(1) } else { self.steps.count() }
    }

    /// Why the steps end early, if they do. Asking for a later step gives the same error.
    pub fn damage(&self) -> Option<&Error> {
        self.steps.damage.as_ref()
    }

    pub fn state(&self) -> State {
        self.steps.state
    }

    /// Picks up the state and any new steps, and says whether there were some.
    pub fn refresh(&mut self) -> Result<bool> {
        let before = self.steps.count();
        self.steps.refresh()?;
        Ok(self.steps.count() > before)
    }

    /// Fails if a writer has dropped steps since the dataset was opened, in which case what was read may be wrong.
    pub fn check_uncut(&self) -> Result<()> {
        if self.subfiles.is_remote { Ok(()) } else { self.steps.check_uncut() }
    }

    /// The steps in the files that make up `steps`.
    fn stored(&self, steps: Range<u64>) -> Result<Range<u64>> {
        let count = self.step_count();
        if steps.is_empty() {
            Ok(0..0)
        } else if steps.end > count {
            let step = steps.start.max(count);
            let absent = || error!(OutOfBounds, "there is no step {step}: the dataset has {count}");
            Err(self.damage().cloned().unwrap_or_else(absent).in_file(self.subfiles.folder.name()))
        } else if self.steps.header.flattens_steps() {
            Ok(0..self.steps.count())
        } else {
            Ok(steps)
        }
    }

    /// The variables that were written in one step.
    pub fn step(&self, number: u64) -> Result<Step> {
        Ok(Step { number, ..self.steps.variables(self.stored(one(number))?)? })
    }

    /// As [`Reader::step`] for each of `steps`, in few reads.
    pub fn for_each_step(&self, steps: Range<u64>, mut visit: impl FnMut(Step) -> Result<()>) -> Result<()> {
        if self.steps.header.flattens_steps() {
            return steps.into_iter().try_for_each(|number| visit(self.step(number)?));
        }
        let mut layouts = self.steps.layouts.recent();
        self.steps.for_each(self.stored(steps)?, |stored| {
            let mut step = Step { number: stored.number, ..Step::default() };
            self.steps.add_variables(&stored, &mut layouts, &mut step)?;
            visit(step)
        })
    }

    /// Every attribute as it stands at the end of `step`. To go on to the next step without a copy, drop it first.
    pub fn attributes(&self, step: u64) -> Result<Arc<Attributes>> {
        self.replay.lock().after(&self.steps, self.stored(one(step))?.end)
    }

    /// One attribute at the end of `step`. If that step sets it, no other is read.
    pub fn attribute(&self, step: u64, name: impl AsRef<[u8]>) -> Result<Option<Value>> {
        let (name, mut found) = (name.as_ref(), None);
        self.history(name, one(step), |_, value| {
            found = Some(value.clone());
            Ok(())
        })?;
        if found.is_some() {
            Ok(found)
        } else {
            Ok(self.attributes(step)?.get(bstr::BStr::new(name)).cloned())
        }
    }

    /// Visits each of `steps` that sets one attribute. A step may restate a value that has not changed.
    pub fn history(
        &self,
        name: impl AsRef<[u8]>,
        steps: Range<u64>,
        mut visit: impl FnMut(u64, &Value) -> Result<()>,
    ) -> Result<()> {
        let last = steps.end.saturating_sub(1);
        scan::history(&self.steps, self.stored(steps)?, name.as_ref(), |step, value| {
            visit(step.min(last), value)
        })
    }

    /// Visits every attribute that each of `steps` sets or restates.
    pub fn changes(
        &self,
        steps: Range<u64>,
        mut visit: impl FnMut(u64, &[u8], Value) -> Result<()>,
    ) -> Result<()> {
        let last = steps.end.saturating_sub(1);
        scan::changes(
            &self.steps,
            self.stored(steps)?,
            |_| true,
            |step, name, value| visit(step.min(last), name, value),
        )
    }

    /// Reads part of a variable that has a shape. Elements that no block covers are left as they are in `out`.
    pub fn read(&self, variable: &Variable, selection: &Selection, out: &mut [u8]) -> Result<()> {
        crate::arrays::read(&self.subfiles, variable, selection, out)
            .map_err(|error| self.subfiles.blame(error, variable))
    }

    /// Reads part of one block. The selection counts from the block's own start.
    pub fn read_block(
        &self,
        variable: &Variable,
        block: usize,
        selection: &Selection,
        out: &mut [u8],
    ) -> Result<()> {
        let block = variable.block(block);
        let read = block.and_then(|block| self.subfiles.read_block(variable.element, block, selection, out));
        read.map_err(|error| self.subfiles.blame(error, variable))
    }

    /// All of one block. Memory is spent only once the subfile is seen to hold that much.
    pub fn whole_block(&self, variable: &Variable, block: usize) -> Result<Vec<u8>> {
        let read = variable.block(block).and_then(|block| self.subfiles.whole_block(variable.element, block));
        read.map_err(|error| self.subfiles.blame(error, variable))
    }
}

fn one(step: u64) -> Range<u64> {
    step.min(u64::MAX - 1)..step.saturating_add(1)
}
