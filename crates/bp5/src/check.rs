//! Checking a dataset from end to end.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bstr::BString;
use esker_error::{Error, ErrorKind, Result, error};

use crate::blocks::check_place;
use crate::folder::{Folder, INDEX, Location, METADATA, subfile};
use crate::steps::{Gap, State, Steps};
use crate::{Block, Kind, Reader, Step, Variable};

/// A check stops looking at steps once this many were damaged.
const MOST_DAMAGED: usize = 100;
const BATCH: u64 = 4096;

#[derive(Debug)]
pub struct Report {
    pub state: State,
    pub steps: u64,
    pub blocks: u64,
}

/// Decodes every record, sees that each block is there, and undoes every operator.
///
/// `found` gets the file or variable at fault, with each error. A variable is named once.
pub fn check(path: impl AsRef<Path>, found: impl FnMut(&str, &Error) -> Result<()>) -> Result<Report> {
    check_in(Arc::new(Location::new(path.as_ref())?), found)
}

pub fn check_in(
    folder: Arc<dyn Folder>,
    mut found: impl FnMut(&str, &Error) -> Result<()>,
) -> Result<Report> {
    let reader = &Reader::new(Steps::read(folder, true)?)?;
    let mut checker = Checker { reader, blocks: 0, named: BTreeSet::new() };
    let (steps, mut next, mut damaged, mut alone_until) = (reader.step_count(), 0, 0, 0);
    while next < steps && damaged < MOST_DAMAGED {
        // Steps are checked many at a time, and one by one in a batch that has failed.
        let range = next..steps.min(next + if next < alone_until { 1 } else { BATCH });
        let (before, mut faults) = (checker.blocks, Vec::new());
        let checked = checker.steps(range.clone(), &mut faults);
        faults.iter().try_for_each(|(name, error)| found(&name.to_string(), error))?;
        match checked {
            Err(error) if is_beyond_the_dataset(&error) => return Err(error),
            Err(_) if range.end - range.start > 1 => {
                (checker.blocks, alone_until) = (before, range.end);
                continue;
            }
            Err(error) => {
                damaged += 1;
                found(METADATA, &error)?;
            }
            Ok(()) => {}
        }
        next = range.end;
    }
    for Gap { step, .. } in &reader.steps.gaps {
        let cause = "a killed writer's bytes lie before it, and mislead stock readers until `esker repair`";
        found(METADATA, &error!(Damaged, "step {step}: {cause}"))?;
    }
    reader.damage().map_or(Ok(()), |damage| found(INDEX, damage))?;
    Ok(Report { state: reader.state(), steps, blocks: checker.blocks })
}

fn is_beyond_the_dataset(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted)
}

struct Checker<'a> {
    reader: &'a Reader,
    blocks: u64,
    named: BTreeSet<BString>,
}

impl Checker<'_> {
    fn steps(&mut self, steps: Range<u64>, faults: &mut Vec<(BString, Error)>) -> Result<()> {
        self.reader.changes(steps.clone(), |_, _, _| Ok(()))?;
        self.reader.for_each_step(steps, |Step { number, variables, mut unsupported }| {
            for (name, variable) in variables {
                self.blocks += variable.blocks.len() as u64;
                match variable.blocks.iter().try_for_each(|block| self.block(&variable, block)) {
                    Err(error) if is_beyond_the_dataset(&error) => return Err(error),
                    checked => unsupported.extend(checked.err().map(|error| (name, error))),
                }
            }
            let new = unsupported.into_iter().filter(|(name, _)| self.named.insert(name.clone()));
            faults.extend(new.map(|(name, error)| (name, error.context(format_args!("step {number}")))));
            Ok(())
        })
    }

    fn block(&self, variable: &Variable, block: &Block) -> Result<()> {
        let subfiles = &self.reader.subfiles;
        let Some(place) = block.place() else { return Ok(()) };
        // No read could reach such a block, and so its values would be missing without an error.
        if variable.kind == Kind::GlobalArray && !block.count.contains(&0) {
            check_place(Some(&variable.shape), &block.start, &block.count)?;
        }
        let checked = match place.has_operator {
            true => subfiles.whole_block(variable.element, block).map(drop),
            false => subfiles.check_place(place),
        };
        checked.map_err(|error| error.context(subfile(place.subfile)))
    }
}
