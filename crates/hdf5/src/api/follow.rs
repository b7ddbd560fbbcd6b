//! Following a writer from commit to commit.

use esker_error::Result;

use crate::File;
use crate::transaction::Touched;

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
        let advance = self.advance(true)?;
        self.refresh_linked()?;
        let Some(advance) = advance else { return Ok(Step::Nothing) };
        Ok(advance.notes.map_or(Step::Unknown, |notes| Step::Commits {
            count: advance.commits,
            touched: notes.into_iter().map(Touched::of_note).collect(),
        }))
    }
}
