//! `with file.transaction():`, which holds back every commit until its end.

use std::sync::atomic::{AtomicBool, Ordering};

use esker_error::Result;

use crate::exit::Writer;

/// What becomes of the changes since the last commit.
pub enum Ending {
    Commit,
    Rollback,
    /// Commits and closes.
    Close,
    /// Rolls back and closes.
    Discard,
}

pub trait Transactional: Send + Sync {
    fn is_open(&self) -> bool;

    fn apply(&self, ending: Ending) -> Result<()>;

    /// Runs `step` while no other thread commits, or begins or ends a transaction.
    fn as_one_step<T>(&self, step: impl FnOnce() -> T) -> T;

    /// Changes, and is acted on, only inside [`Self::as_one_step`].
    fn in_transaction(&self) -> &AtomicBool;

    /// Whether changes must wait for the end of a transaction.
    fn is_held(&self) -> bool {
        self.in_transaction().load(Ordering::Acquire)
    }

    /// Whether the file is reached through a Python object, and so must close before the interpreter goes.
    fn needs_python(&self) -> bool {
        false
    }

    /// Commits, unless a transaction will.
    fn flush(&self) -> Result<()> {
        self.as_one_step(|| if self.is_held() { Ok(()) } else { self.apply(Ending::Commit) })
    }

    /// Commits and begins a transaction. Says whether it did, which it does not inside another.
    fn begin(&self) -> Result<bool> {
        self.as_one_step(|| {
            if self.is_held() {
                return Ok(false);
            }
            self.apply(Ending::Commit)?;
            self.in_transaction().store(true, Ordering::Release);
            Ok(true)
        })
    }

    /// A transaction that cannot be committed is rolled back.
    fn end(&self, commit: bool) -> Result<()> {
        self.as_one_step(|| {
            let ended = if commit { self.apply(Ending::Commit) } else { Ok(()) };
            let undo = (!commit || ended.is_err()) && self.is_open();
            let undone = if undo { self.apply(Ending::Rollback) } else { Ok(()) };
            self.in_transaction().store(false, Ordering::Release);
            ended.and(undone)
        })
    }
}

/// Applies `usual`, or discards a transaction that has not ended.
fn leave(file: &impl Transactional, usual: Ending) -> Result<()> {
    if !file.is_open() {
        return Ok(());
    }
    file.as_one_step(|| file.apply(if file.is_held() { Ending::Discard } else { usual }))
}

impl<T: Transactional> Writer for T {
    fn finish_at_exit(&self) -> Result<()> {
        leave(self, if self.needs_python() { Ending::Close } else { Ending::Commit })
    }

    fn close(&self) -> Result<()> {
        leave(self, Ending::Close)
    }
}
