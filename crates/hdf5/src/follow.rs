//! Following a writer from commit to commit.

use esker_error::Result;

use crate::File;
use crate::engine::Engine;
use crate::journal::{Advance, Journal};

/// Set in a note of the log when elements were written. The other bits are the object's address.
const WRITTEN: u64 = 1 << 63;

/// An object that a commit changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touched {
    pub address: u64,
    /// It is a dataset, and some of its elements were written.
    pub written: bool,
}

impl Touched {
    pub(crate) fn note(self) -> u64 {
        self.address | if self.written { WRITTEN } else { 0 }
    }
}

/// What [`File::step`] passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// There is no later commit.
    Nothing,
    /// One commit, or more if the reader was far behind. An object may be listed twice.
    Commits { count: u64, touched: Vec<Touched> },
    /// Anything may have changed: the writer is another library, or the log no longer goes back so far.
    Unknown,
}

impl File {
    /// Moves a reader to the commit after its own, where [`File::refresh`] moves it to the last.
    pub fn step(&self) -> Result<Step> {
        let Some(advance) = self.advance(true)? else { return Ok(Step::Nothing) };
        let touched = |note| Touched { address: note & !WRITTEN, written: note & WRITTEN != 0 };
        Ok(advance.notes.map_or(Step::Unknown, |notes| Step::Commits {
            count: advance.commits,
            touched: notes.into_iter().map(touched).collect(),
        }))
    }
}

impl Engine {
    /// `None` if all that was read still holds.
    pub fn refresh(&mut self, stepping: bool) -> Result<Option<Advance>> {
        let Journal::Reader(snapshot) = &mut self.journal else { return Ok(None) };
        let had_stock_writer = snapshot.has_stock_writer();
        let advance = snapshot.advance(stepping)?;
        if !advance.changed && !had_stock_writer {
            return Ok(None);
        }
        self.forget_all();
        self.generation += 1;
        for slot in self.slots.open() {
            // After a deletion, an address is only known to be the same object's if its path still leads there.
            if advance.deletions
                && slot.path.get().and_then(|path| self.address_of(path)) != Some(slot.address)
            {
                self.slots.retire(&slot);
            }
            slot.replace(None);
        }
        Ok(Some(advance))
    }
}
