//! Checking a dataset from end to end.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use esker_array::{Selection, byte_len, zeroed};
use esker_error::{Error, ErrorKind, Result, ensure};

use crate::folder::{Folder, Location};
use crate::steps::{State, Steps};
use crate::variable::Source;
use crate::{Block, Reader, Step, Variable};

/// A check stops after this many problems.
const MOST_PROBLEMS: usize = 100;
const BATCH: u64 = 4096;

#[derive(Debug)]
pub struct Report {
    pub state: State,
    /// The steps that the index lists, and how many of them come before the first damaged one.
    pub steps: u64,
    pub sound_steps: u64,
    pub blocks: u64,
    /// What is damaged.
    pub problems: Vec<Error>,
    /// Why some variables could not be checked.
    pub unchecked: Vec<Error>,
}

/// Decodes every record, and sees that each block is there. With `data`, it also undoes every operator.
pub fn check(path: impl AsRef<Path>, data: bool) -> Result<Report> {
    let folder: Arc<dyn Folder> = Arc::new(Location::new(path.as_ref())?);
    let steps = Steps::read(&*folder, true)?;
    examine(&Reader::new(folder, steps), data)
}

pub(crate) fn examine(reader: &Reader, data: bool) -> Result<Report> {
    let steps = reader.step_count();
    let mut checker = Checker { reader, data, blocks: 0, sizes: BTreeMap::new(), unchecked: BTreeMap::new() };
    let (mut problems, mut sound_steps, mut next) = (Vec::new(), steps, 0);
    let mut alone_until = 0;
    while next < steps && problems.len() < MOST_PROBLEMS {
        // Steps are checked many at a time, and one by one in a batch that has failed.
        let range = next..steps.min(next + if next < alone_until { 1 } else { BATCH });
        let before = checker.blocks;
        let checked = reader.changes(range.clone(), |_, _, _| Ok(()));
        match checked.and_then(|()| reader.for_each_step(range.clone(), |step| checker.step(step))) {
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) => {
                return Err(error);
            }
            Err(_) if range.end - range.start > 1 => {
                (checker.blocks, alone_until) = (before, range.end);
                continue;
            }
            Err(error) => {
                sound_steps = sound_steps.min(next);
                problems.push(error);
            }
            Ok(()) => {}
        }
        next = range.end;
    }
    problems.extend(reader.damage().cloned());
    let unchecked = checker.unchecked.into_values().collect();
    Ok(Report { state: reader.state(), steps, sound_steps, blocks: checker.blocks, problems, unchecked })
}

struct Checker<'a> {
    reader: &'a Reader,
    data: bool,
    blocks: u64,
    sizes: BTreeMap<u64, u64>,
    unchecked: BTreeMap<bstr::BString, Error>,
}

impl Checker<'_> {
    fn step(&mut self, step: Step) -> Result<()> {
        for (name, error) in step.unsupported {
            self.unchecked.insert(name.clone(), error.in_object(name));
        }
        for variable in step.variables.values() {
            for block in &variable.blocks {
                self.blocks += 1;
                match self.block(variable, block).map_err(|error| self.reader.subfiles.blame(error, variable))
                {
                    Err(error) if error.kind() == ErrorKind::Unsupported => {
                        self.unchecked.entry(variable.name.clone()).or_insert(error);
                    }
                    checked => {
                        checked.map_err(|error| error.context(format_args!("step {}", step.number)))?
                    }
                }
            }
        }
        Ok(())
    }

    fn block(&mut self, variable: &Variable, block: &Block) -> Result<()> {
        let Source::Stored { subfile, offset, len: len @ 1.., has_operator } = block.source else {
            return Ok(());
        };
        let size = match self.sizes.get(&subfile) {
            Some(&size) => size,
            None => *self.sizes.entry(subfile).or_insert(self.reader.subfiles.get(subfile)?.size()?),
        };
        let end = offset + len;
        ensure!(
            end <= size,
            Damaged,
            "data.{subfile} is truncated: it has {size} bytes, and a block ends at {end}"
        );
        if has_operator && self.data {
            let mut elements = zeroed(byte_len(&block.count, variable.element.size())?)?;
            self.reader.subfiles.read_block(
                variable.element,
                block,
                &Selection::all(&block.count),
                &mut elements,
            )?;
        }
        Ok(())
    }
}
