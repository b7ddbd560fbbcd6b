//! When a file of any format commits: transactions, which hold commits back, and the report of dropped changes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use esker_array::parallel::with_interrupt;
use esker_error::{Error, ErrorKind, Result, error};
use parking_lot::ReentrantMutex;

use crate::process_id;
use crate::sync::Mutex;

/// What becomes of the changes since the last commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Commit,
    Rollback,
    /// Commits and closes.
    Close,
    /// Rolls back and closes.
    Discard,
}

/// What every commit of one file passes.
pub struct Gate {
    process: u32,
    steps: ReentrantMutex<()>,
    /// How many transactions are open. It changes only in a step.
    depth: AtomicUsize,
    /// The thread that began the outermost.
    opener: Mutex<Option<ThreadId>>,
    /// Why changes were dropped unasked. Nothing commits until a rollback accepts that.
    loss: Mutex<Option<Error>>,
    owner: OnceLock<Arc<Gate>>,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            process: process_id(),
            steps: ReentrantMutex::default(),
            depth: 0.into(),
            opener: Mutex::default(),
            loss: Mutex::default(),
            owner: OnceLock::new(),
        }
    }
}

impl Gate {
    /// Makes the transactions of `owner`, which commits this file with its own, hold here too.
    pub fn follow(&self, owner: &Arc<Gate>) {
        self.owner.get_or_init(|| owner.clone());
    }

    /// Runs `step` while no other thread commits, or begins or ends a transaction.
    pub fn as_one_step<T>(&self, step: impl FnOnce() -> T) -> T {
        // A forked child commits nothing, and a thread that it lacks may hold the lock.
        let _step = (self.process == process_id()).then(|| self.steps.lock());
        step()
    }

    /// Whether changes must wait for the end of a transaction.
    pub fn is_held(&self) -> bool {
        self.depth.load(Ordering::Acquire) > 0 || self.owner.get().is_some_and(|owner| owner.is_held())
    }

    fn is_held_by_this_thread(&self) -> bool {
        self.depth.load(Ordering::Acquire) > 0 && *self.opener.lock() == Some(thread::current().id())
            || self.owner.get().is_some_and(|owner| owner.is_held_by_this_thread())
    }

    /// Notes that `cause` makes the file drop its changes, and gives the error that commits report from now on.
    pub fn note_loss(&self, cause: Error) -> Error {
        let error = cause.context("the changes since the last commit were dropped");
        self.loss.lock().get_or_insert_with(|| error.clone());
        error
    }

    pub fn check_no_loss(&self) -> Result<()> {
        self.loss.lock().clone().map_or(Ok(()), Err)
    }

    /// Whether a file whose last handle goes may commit. Code that a panic cut short has made half of its changes.
    pub fn may_commit_on_drop(&self) -> bool {
        !thread::panicking() && !self.is_held() && self.loss.try_lock().is_some_and(|loss| loss.is_none())
    }
}

/// A file that commits.
pub trait Transactional: Send + Sync {
    fn gate(&self) -> &Gate;

    /// Fails if the file is closed, or if a failure has ended its writing.
    fn check_sound(&self) -> Result<()>;

    /// Does it at once. Only [`Self::end`] calls this.
    fn apply(&self, ending: Ending) -> Result<()>;

    /// Does it as far as an open transaction allows, and is never interrupted. A commit is then left to the
    /// transaction's end, and a close drops its changes.
    fn end(&self, ending: Ending) -> Result<()> {
        let gate = self.gate();
        let apply = |ending| with_interrupt(None, || self.apply(ending));
        if gate.process != process_id() {
            return apply(ending);
        }
        gate.as_one_step(|| match ending {
            Ending::Commit => {
                gate.check_no_loss()?;
                if gate.is_held() { self.check_sound() } else { apply(ending) }
            }
            Ending::Close => {
                // Another thread's transaction learns of the close at its end.
                if gate.is_held_by_this_thread() && self.check_sound().is_ok() {
                    gate.note_loss(error!(Misuse, "the file was closed inside a transaction"));
                }
                let loss = gate.loss.lock().take();
                let closed = apply(if gate.is_held() || loss.is_some() { Ending::Discard } else { ending });
                loss.map_or(closed, Err)
            }
            Ending::Rollback | Ending::Discard => {
                gate.loss.lock().take();
                apply(ending)
            }
        })
    }
}

/// Holds back every commit of a file until it ends. One that begins inside another is part of that one.
#[must_use]
pub struct Transaction(Option<Box<dyn Transactional>>);

impl Transaction {
    /// Commits what came before.
    pub fn begin(file: impl Transactional + 'static) -> Result<Self> {
        let gate = file.gate();
        gate.as_one_step(|| {
            file.end(Ending::Commit).map(|()| {
                if gate.depth.fetch_add(1, Ordering::AcqRel) == 0 {
                    *gate.opener.lock() = Some(thread::current().id());
                }
            })
        })?;
        Ok(Self(Some(Box::new(file))))
    }

    /// Commits, or else rolls back.
    pub fn commit(mut self) -> Result<()> {
        let file = self.0.take().expect("only its end takes the file");
        file.gate().as_one_step(|| {
            file.gate().depth.fetch_sub(1, Ordering::AcqRel);
            // The commit's error is the one to report.
            file.end(Ending::Commit).inspect_err(|_| drop(undo(&*file, 0)))
        })
    }

    pub fn rollback(mut self) -> Result<()> {
        let file = self.0.take().expect("only its end takes the file");
        file.gate().as_one_step(|| undo(&*file, 1))
    }
}

/// Rolls back, and then ends `own` transactions. Any that stay open have lost their changes too.
fn undo(file: &dyn Transactional, own: usize) -> Result<()> {
    let (gate, undone) = (file.gate(), file.end(Ending::Rollback));
    gate.depth.fetch_sub(own, Ordering::AcqRel);
    if gate.is_held() {
        gate.note_loss(error!(Misuse, "a transaction inside another failed"));
    }
    // Closing has dropped the changes already.
    undone.or_else(|error| if error.kind() == ErrorKind::Closed { Ok(()) } else { Err(error) })
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(file) = self.0.take() else { return };
        file.gate().as_one_step(|| {
            // A panic says more than a failure to roll back could. Without one, nobody has been told.
            let _ = undo(&*file, 1);
            if !thread::panicking() && file.check_sound().is_ok() {
                file.gate().note_loss(error!(Misuse, "a transaction was begun and never ended"));
            }
        });
    }
}
