//! When a file of any format commits: transactions, which hold commits back, and the report of dropped changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, ThreadId};

use esker_array::parallel::with_interrupt;
use esker_error::{Error, ErrorKind, Result, ensure, error};
use parking_lot::ReentrantMutex;

use crate::sync::Mutex;
use crate::{process_id, writers};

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
    /// The gates whose transactions hold here too, each with the address of the [`Share`] that they came by.
    owners: Mutex<Vec<(usize, Arc<Gate>)>>,
    /// How many openings of the file have not closed. It changes only in a step.
    handles: AtomicUsize,
    /// Whether the process's list of writers has the file.
    is_listed: AtomicBool,
}

/// One opening's part in a file that the process may have opened several times.
#[derive(Default)]
pub struct Share {
    is_closed: AtomicBool,
    /// It was opened for a link, and none of the file's uncommitted changes came through it.
    is_idle: AtomicBool,
    /// How many of the open transactions it began.
    transactions: AtomicUsize,
}

impl Share {
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_closed.load(Ordering::Acquire)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.is_idle.load(Ordering::Acquire)
    }

    /// Makes the transactions of `owners`, which commit this file with their own, hold at `gate` too.
    pub fn follow(&self, gate: &Gate, owners: &[Arc<Gate>]) {
        let key = std::ptr::from_ref(self).addr();
        gate.owners.lock().extend(owners.iter().map(|owner| (key, owner.clone())));
        self.is_idle.store(false, Ordering::Release);
    }

    fn follows(&self, gate: &Gate) -> bool {
        gate.owners.lock().iter().any(|(key, _)| *key == std::ptr::from_ref(self).addr())
    }

    /// Leaves the file's changes to its other handles, until [`Self::follow`].
    pub fn stand_by(&self, gate: &Gate) {
        self.is_idle.store(true, Ordering::Release);
        gate.owners.lock().retain(|(key, _)| *key != std::ptr::from_ref(self).addr());
    }

    /// Ends this opening, in a step. The last one runs `close`.
    pub fn leave(&self, gate: &Gate, close: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_closed.swap(true, Ordering::AcqRel) {
            return Ok(());
        }
        self.stand_by(gate);
        if gate.is_shared() {
            gate.handles.fetch_sub(1, Ordering::AcqRel);
            return Ok(());
        }
        // A netCDF-4 file and the HDF5 file under it have one gate, and both come here.
        gate.handles.store(0, Ordering::Release);
        let closed = close();
        if gate.is_listed.load(Ordering::Relaxed) {
            writers::forget(gate);
        }
        closed
    }

    /// Ends an opening of `state` whose last handle has gone. Nobody is left to hear of an error.
    pub fn abandon(&self, state: &dyn Transactional) {
        if !self.is_open() {
            return;
        }
        let gate = state.gate();
        gate.as_one_step(|| {
            let may_commit = gate.may_commit_on_drop();
            if gate.is_shared() && !self.is_idle() {
                if may_commit {
                    let _ = state.end(Ending::Commit);
                } else if thread::panicking() {
                    gate.note_loss(error!(Misuse, "a panic cut short the changes of another handle"));
                }
            }
            let _ =
                self.leave(gate, || state.apply(if may_commit { Ending::Close } else { Ending::Discard }));
        });
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            process: process_id(),
            steps: ReentrantMutex::default(),
            depth: 0.into(),
            opener: Mutex::default(),
            loss: Mutex::default(),
            owners: Mutex::default(),
            handles: 1.into(),
            is_listed: false.into(),
        }
    }
}

impl Gate {
    /// Whether the process has the file open more than once.
    pub fn is_shared(&self) -> bool {
        self.handles.load(Ordering::Acquire) > 1
    }

    pub fn has_handles(&self) -> bool {
        self.handles.load(Ordering::Acquire) > 0
    }

    pub(crate) fn add_handle(&self) {
        self.handles.fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) fn note_listed(&self) {
        self.is_listed.store(true, Ordering::Relaxed);
    }

    /// Runs `step` while no other thread commits, or begins or ends a transaction.
    pub fn as_one_step<T>(&self, step: impl FnOnce() -> T) -> T {
        // A forked child commits nothing, and a thread that it lacks may hold the lock.
        let _step = (self.process == process_id()).then(|| self.steps.lock());
        step()
    }

    /// Whether changes must wait for the end of a transaction.
    pub fn is_held(&self) -> bool {
        self.depth.load(Ordering::Acquire) > 0
            || self.owners.lock().iter().any(|(_, owner)| owner.depth.load(Ordering::Acquire) > 0)
    }

    pub fn is_held_by_this_thread(&self) -> bool {
        let holds = |gate: &Self| {
            gate.depth.load(Ordering::Acquire) > 0 && *gate.opener.lock() == Some(thread::current().id())
        };
        holds(self) || self.owners.lock().iter().any(|(_, owner)| holds(owner))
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

    /// This handle's part in the file, if others can have one too.
    fn share(&self) -> Option<&Share> {
        None
    }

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
        let is_outside = || self.share().is_some_and(|share| share.transactions.load(Ordering::Acquire) == 0);
        gate.as_one_step(|| match ending {
            Ending::Commit => {
                gate.check_no_loss()?;
                if !gate.is_held() {
                    return apply(ending);
                }
                let is_apart = is_outside() && gate.is_shared() && !gate.is_held_by_this_thread();
                ensure!(
                    !is_apart,
                    Locked,
                    "another thread's transaction holds these changes, and may yet drop them"
                );
                self.check_sound()
            }
            Ending::Close | Ending::Discard if self.share().is_some_and(|share| !share.is_open()) => Ok(()),
            Ending::Close | Ending::Discard if gate.is_shared() && self.share().is_some() => {
                let share = self.share().expect("the guard has looked");
                let began = share.transactions.load(Ordering::Acquire) > 0;
                if share.is_idle() && !began {
                    return apply(ending);
                }
                let ended = if began || ending == Ending::Discard && !gate.is_held() {
                    let undone = apply(Ending::Rollback);
                    let how = if began { "closed inside its transaction" } else { "discarded" };
                    let loss = gate.note_loss(error!(Misuse, "a handle on the file was {how}"));
                    if ending == Ending::Close && gate.is_held_by_this_thread() { Err(loss) } else { undone }
                } else {
                    self.end(Ending::Commit)
                };
                let left = apply(if began || ended.is_err() { Ending::Discard } else { Ending::Close });
                ended.and(left)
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
                if gate.depth.load(Ordering::Acquire) > 0
                    && is_outside()
                    && self.share().is_some_and(|share| share.follows(gate))
                {
                    gate.note_loss(error!(Misuse, "a file that links to this one rolled back"));
                }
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
                file.share().inspect(|share| _ = share.transactions.fetch_add(1, Ordering::AcqRel));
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
            count_ended(&*file, 1);
            // The commit's error is the one to report.
            file.end(Ending::Commit).inspect_err(|_| drop(undo(&*file, 0)))
        })
    }

    pub fn rollback(mut self) -> Result<()> {
        let file = self.0.take().expect("only its end takes the file");
        file.gate().as_one_step(|| undo(&*file, 1))
    }
}

fn count_ended(file: &dyn Transactional, count: usize) {
    file.gate().depth.fetch_sub(count, Ordering::AcqRel);
    file.share().inspect(|share| _ = share.transactions.fetch_sub(count, Ordering::AcqRel));
}

/// Rolls back, and then ends `own` transactions. Any that stay open have lost their changes too.
fn undo(file: &dyn Transactional, own: usize) -> Result<()> {
    let (gate, undone) = (file.gate(), file.end(Ending::Rollback));
    count_ended(file, own);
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
