//! Following a BP5 dataset, step by step.

use std::path::{Path, PathBuf};

use esker_bp5::{Kind, Reader, State};
use esker_error::{ErrorKind, Result};

use super::{Change, POLL, Watcher};
use crate::bp5::shown;
use crate::text::{counted, sides};

pub struct Steps {
    path: PathBuf,
    /// Of the index. A writer that replaces the dataset makes a new one.
    inode: Option<u64>,
    reader: Reader,
}

fn inode(path: &Path) -> Option<u64> {
    esker_store::platform::stat_at(&path.join("md.idx")).ok().map(|found| found.inode)
}

impl Steps {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), inode: inode(path), reader: Reader::open(path)? })
    }

    /// What one step wrote.
    fn describe(&self, number: u64, lines: &mut Vec<String>) -> Result<()> {
        for variable in self.reader.step(number)?.variables.values() {
            let detail = match (variable.kind, variable.blocks.first().and_then(|block| block.value())) {
                (Kind::GlobalValue, Some(value)) => format!("= {}", shown(value)),
                (Kind::LocalArray, _) => counted(variable.blocks.len() as u64, "block"),
                _ => sides(&variable.shape),
            };
            lines.push(format!("  {} {detail}", variable.name));
        }
        let before =
            number.checked_sub(1).map(|step| self.reader.attributes(step)).transpose()?.unwrap_or_default();
        self.reader.changes(number..number + 1, |_, name, value| {
            let name = bstr::BStr::new(name);
            if before.get(name) != Some(&value) {
                lines.push(format!("  attribute {name} = {}", shown(&value)));
            }
            Ok(())
        })
    }
}

impl Watcher for Steps {
    fn contents(&self) -> String {
        counted(self.reader.step_count(), "step")
    }

    fn next(&mut self) -> Result<Change> {
        std::thread::sleep(POLL);
        let (mut first, state, mut lines) = (self.reader.step_count(), self.reader.state(), Vec::new());
        let is_replaced = match self.reader.refresh() {
            Err(error) if error.kind() == ErrorKind::Expired => true,
            refreshed => refreshed.map(|_| inode(&self.path) != self.inode)?,
        };
        if is_replaced {
            match Self::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Ok(Change { commits: None, lines });
                }
                opened => (*self, first) = (opened?, 0),
            }
            lines.push("the dataset was replaced".into());
        }
        let end = self.reader.step_count();
        if let Some(last) = (first..end).next_back() {
            lines.push(if first == last {
                format!("step {last}")
            } else {
                format!("steps {first} to {last}, the last with")
            });
            self.describe(last, &mut lines)?;
        } else if let Some(damage) = self.reader.damage() {
            return Err(damage.clone());
        }
        match self.reader.state() {
            same if same == state => {}
            State::Closed => lines.push("the writer closed the dataset".into()),
            State::Abandoned => lines.push("the writer died".into()),
            State::Writing => {}
        }
        Ok(Change { commits: Some(end - first), lines })
    }
}
