//! When a file of any format commits: transactions, which hold commits back, and the report of dropped changes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use esker_array::parallel::{poll, with_interrupt};
use esker_error::{Error, ErrorKind, Result, ensure, error};
use parking_lot::ReentrantMutex;

use crate::sync::Mutex;
use crate::{process_id, writers};

thread_local! {
    /// Stands for this thread. Each file in which it has a transaction holds a clone.
    static THREAD: Arc<()> = Arc::new(());
}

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

/// What every commit of one file passes. No thread asks for another file's step inside this one's, so files that link
/// to each other never wait for each other.
#[derive(Default)]
pub struct Gate {
    process: Process,
    steps: ReentrantMutex<()>,
    /// How many transactions are open. It changes only in a step.
    depth: AtomicUsize,
    /// The thread that began the outermost.
    opener: Mutex<Option<Arc<()>>>,
    /// The transactions in linked files that end with that one. `None` once it has begun to end.
    joined: Mutex<Option<Vec<Transaction>>>,
    /// Why changes were dropped unasked. Nothing commits until a rollback accepts that.
    loss: Mutex<Option<Error>>,
    /// Of the changes since the last commit.
    authors: Mutex<Vec<Arc<Author>>>,
    /// Counts the times that one was added.
    turns: AtomicUsize,
    /// Counts the rollbacks that another opening could have suffered.
    rollbacks: AtomicUsize,
    /// How many openings of the file have not closed, less the first. It changes only in a step.
    others: AtomicUsize,
    is_closed: AtomicBool,
    /// Whether the process's list of writers has the file.
    pub(crate) is_listed: AtomicBool,
}

struct Process(u32);

impl Default for Process {
    fn default() -> Self {
        Self(process_id())
    }
}

/// One opening's part in a file that the process may have opened several times.
#[derive(Default)]
pub struct Share {
    is_closed: AtomicBool,
    /// How many of the open transactions it began.
    transactions: AtomicUsize,
    author: Arc<Author>,
}

#[derive(Default)]
struct Author {
    has_changes: AtomicBool,
    /// Another opening has rolled its changes back.
    was_undone: AtomicBool,
    /// Its part of [`Gate::turns`].
    turns: AtomicUsize,
}

impl Share {
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_closed.load(SeqCst)
    }

    #[inline]
    pub fn has_transaction(&self) -> bool {
        self.transactions.load(SeqCst) > 0
    }

    /// Makes a change, so that this opening learns if another drops it.
    #[inline(always)]
    pub fn edit<T>(&self, gate: &Gate, change: impl FnOnce() -> T) -> T {
        let (rollbacks, is_in_own) = (gate.rollbacks.load(SeqCst), self.has_transaction());
        let result = change();
        if !is_in_own && (!self.author.has_changes.load(SeqCst) || gate.rollbacks.load(SeqCst) != rollbacks) {
            self.note_change(gate, rollbacks);
        }
        result
    }

    /// What a thread writes inside its own transaction, it means to be a part of that.
    #[cold]
    fn note_change(&self, gate: &Gate, rollbacks: usize) {
        if !gate.is_held_by_this_thread() {
            gate.add_author(&self.author);
            self.author.was_undone.fetch_or(gate.rollbacks.load(SeqCst) != rollbacks, SeqCst);
        }
    }

    /// Rises with the first change that another opening makes after a commit.
    pub fn foreign_changes(&self, gate: &Gate) -> usize {
        let _authors = gate.authors.lock();
        gate.turns.load(SeqCst) - self.author.turns.load(SeqCst)
    }

    pub fn check_not_undone(&self) -> Result<()> {
        let is_kept = !self.author.was_undone.load(SeqCst);
        ensure!(
            is_kept,
            Misuse,
            "changes through this handle were dropped: another one rolled the file back"
        );
        Ok(())
    }

    /// Ends this opening, in a step. The last one runs `close`.
    pub fn leave(&self, gate: &Gate, close: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_closed.swap(true, SeqCst) {
            return Ok(());
        }
        if gate.is_shared() {
            gate.others.fetch_sub(1, SeqCst);
            return Ok(());
        }
        gate.close(close)
    }

    /// Ends an opening of `state` whose last handle has gone. Nobody is left to hear of an error.
    pub fn abandon(&self, state: &dyn Transactional) {
        if !self.is_open() {
            return;
        }
        let gate = state.gate();
        gate.as_one_step(|| {
            let has_changes = self.author.has_changes.load(SeqCst);
            if has_changes || !gate.is_shared() {
                gate.close_if_overwritten();
            }
            let may_commit = gate.may_commit_on_drop();
            if has_changes && gate.is_shared() {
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

impl Gate {
    /// Whether the process has the file open more than once.
    pub fn is_shared(&self) -> bool {
        self.others.load(SeqCst) > 0
    }

    pub fn has_handles(&self) -> bool {
        !self.is_closed.load(SeqCst)
    }

    pub(crate) fn add_handle(&self) {
        self.others.fetch_add(1, SeqCst);
    }

    /// Closes the file for all its openings, in a step.
    pub(crate) fn close(&self, close: impl FnOnce() -> Result<()>) -> Result<()> {
        self.is_closed.store(true, SeqCst);
        self.others.store(0, SeqCst);
        let closed = close();
        if self.is_listed.swap(false, SeqCst) {
            writers::forget(self);
        }
        closed
    }

    /// Closes the file without a write, if something else has put other bytes in it.
    pub fn close_if_overwritten(&self) {
        if self.is_listed.load(SeqCst) {
            writers::verify(self);
        }
    }

    /// Runs `step` while no other thread commits, or begins or ends a transaction.
    pub fn as_one_step<T>(&self, step: impl FnOnce() -> T) -> T {
        // A forked child commits nothing, and a thread that it lacks may hold the lock.
        let _step = (self.process.0 == process_id()).then(|| self.steps.lock());
        step()
    }

    /// Whether changes must wait for the end of a transaction.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.depth.load(SeqCst) > 0
    }

    fn is_held_by(&self, thread: &Arc<()>) -> bool {
        self.opener.lock().as_ref().is_some_and(|opener| Arc::ptr_eq(opener, thread))
    }

    fn is_held_by_this_thread(&self) -> bool {
        self.is_held() && THREAD.try_with(|thread| self.is_held_by(thread)).unwrap_or(false)
    }

    fn add_author(&self, author: &Arc<Author>) {
        let mut authors = self.authors.lock();
        if !author.has_changes.swap(true, SeqCst) {
            authors.push(author.clone());
            self.turns.fetch_add(1, SeqCst);
            author.turns.fetch_add(1, SeqCst);
        }
    }

    fn take_authors(&self) -> Vec<Arc<Author>> {
        let mut authors = self.authors.lock();
        authors.iter().for_each(|author| author.has_changes.store(false, SeqCst));
        std::mem::take(&mut authors)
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

    /// Does it to the files that this one's links have led to. No step is under way.
    fn end_linked(&self, _ending: Ending) -> Result<()> {
        Ok(())
    }

    /// Does it as far as an open transaction allows, and is never interrupted. A commit is then left to the
    /// transaction's end, and a close drops its changes. Inside a step, it leaves the linked files alone.
    fn end(&self, ending: Ending) -> Result<()> {
        let gate = self.gate();
        with_interrupt(None, || {
            let linked = match gate.steps.is_owned_by_current_thread() {
                true => Ok(()),
                // What was written through the links is another opening's to end.
                false if ending != Ending::Rollback && is_outside(self) => self.end_linked(Ending::Commit),
                false => self.end_linked(ending),
            };
            match ending {
                Ending::Commit if linked.is_err() => linked,
                _ if gate.process.0 != process_id() => self.apply(ending),
                _ => gate.as_one_step(|| end_in_step(self, ending)).and(linked),
            }
        })
    }
}

/// Whether a transaction that another opening began holds the file.
fn is_outside(file: &(impl Transactional + ?Sized)) -> bool {
    file.gate().is_held() && file.share().is_some_and(|share| !share.has_transaction())
}

fn end_in_step(file: &(impl Transactional + ?Sized), ending: Ending) -> Result<()> {
    let (gate, share) = (file.gate(), file.share());
    let has_changes = || share.is_some_and(|share| share.author.has_changes.load(SeqCst));
    let own_loss = share.map_or(Ok(()), Share::check_not_undone);
    if ending != Ending::Commit && share.is_some() {
        gate.close_if_overwritten();
    }
    match ending {
        Ending::Commit => {
            gate.check_no_loss().and(own_loss)?;
            if gate.is_held() {
                let is_apart = is_outside(file) && has_changes() && !gate.is_held_by_this_thread();
                ensure!(
                    !is_apart,
                    Locked,
                    "another thread's transaction holds these changes, and may yet drop them"
                );
                return file.check_sound();
            }
            let authors = gate.take_authors();
            file.apply(ending).inspect_err(|_| authors.iter().for_each(|author| gate.add_author(author)))
        }
        Ending::Rollback if !gate.has_handles() => file.apply(ending),
        Ending::Rollback => {
            gate.loss.lock().take();
            if is_outside(file) {
                gate.note_loss(error!(Misuse, "another handle rolled the file back"));
            }
            let undone = file.apply(ending);
            gate.rollbacks.fetch_add(gate.is_shared().into(), SeqCst);
            gate.take_authors().iter().for_each(|author| author.was_undone.store(true, SeqCst));
            share.inspect(|share| share.author.was_undone.store(false, SeqCst));
            undone
        }
        _ if share.is_some_and(|share| !share.is_open()) => Ok(()),
        // It was overwritten, which costs only an opening that had changes.
        _ if share.is_some() && !gate.has_handles() => {
            file.apply(Ending::Discard).and(if has_changes() { gate.check_no_loss() } else { own_loss })
        }
        _ if gate.is_shared() => {
            let ended = if share.is_some_and(Share::has_transaction) {
                let undone = end_in_step(file, Ending::Rollback);
                let loss =
                    gate.note_loss(error!(Misuse, "a handle on the file was closed inside its transaction"));
                if ending == Ending::Close && gate.is_held_by_this_thread() { Err(loss) } else { undone }
            } else if ending == Ending::Close {
                end_in_step(file, Ending::Commit)
            } else if has_changes() && !gate.is_held() {
                end_in_step(file, Ending::Rollback)
            } else {
                Ok(())
            };
            ended.and(file.apply(ending))
        }
        Ending::Close => {
            // Another thread's transaction learns of the close at its end.
            if gate.is_held_by_this_thread() && file.check_sound().is_ok() {
                gate.note_loss(error!(Misuse, "the file was closed inside a transaction"));
            }
            let loss = gate.loss.lock().take();
            let closed = file.apply(if gate.is_held() || loss.is_some() { Ending::Discard } else { ending });
            loss.map_or(closed, Err).and(own_loss)
        }
        Ending::Discard => file.apply(ending),
    }
}

/// Holds back every commit of a file until it ends. One that begins inside another is part of that one.
#[must_use]
pub struct Transaction {
    file: Option<Box<dyn Transactional>>,
    is_outermost: bool,
}

impl Transaction {
    /// Commits what came before. It waits for one that another thread began through another opening, unless this
    /// thread has one in any file, for which that thread might be waiting.
    pub fn begin(file: impl Transactional + 'static, may_nest: bool) -> Result<Self> {
        let (gate, thread) = (file.gate(), THREAD.with(Arc::clone));
        let mut is_outermost = false;
        with_interrupt(None, || file.end_linked(Ending::Commit))?;
        poll(None, || {
            gate.as_one_step(|| {
                file.check_sound()?;
                let is_foreign = gate.is_held() && !gate.is_held_by(&thread);
                if is_foreign && is_outside(&file) {
                    let is_free = Arc::strong_count(&thread) == 2;
                    ensure!(
                        is_free,
                        Locked,
                        "cannot wait for another thread's transaction inside a transaction"
                    );
                    return Ok(false);
                }
                let whose = if is_foreign { " of another thread" } else { "" };
                ensure!(
                    may_nest || !gate.is_held(),
                    Misuse,
                    "cannot begin a transaction inside a transaction{whose}"
                );
                is_outermost = enter(&file, &thread)?;
                Ok(true)
            })
        })?;
        Ok(Self { file: Some(Box::new(file)), is_outermost })
    }

    /// Makes `file`, which is about to be changed through a link in `outer`, a part of that one's transaction.
    pub fn extend(outer: &impl Transactional, file: &(impl Transactional + Clone + 'static)) -> Result<()> {
        let gate = outer.gate();
        if !gate.is_held() || is_outside(outer) && !gate.is_held_by_this_thread() {
            return Ok(());
        }
        let is_file = |it: &Self| it.file.as_ref().is_some_and(|it| std::ptr::eq(it.gate(), file.gate()));
        let is_due = gate.joined.lock().as_ref().is_some_and(|joined| !joined.iter().any(is_file));
        let Some(thread) = gate.opener.lock().clone().filter(|_| is_due) else { return Ok(()) };
        let is_outermost = file.gate().as_one_step(|| {
            let is_free = !file.gate().is_held() || file.gate().is_held_by(&thread);
            ensure!(is_free, Locked, "another thread's transaction holds the file that the link leads to");
            enter(file, &thread)
        })?;
        let inner = Self { file: Some(Box::new(file.clone())), is_outermost };
        if let Some(joined) = gate.joined.lock().as_mut().filter(|_| gate.is_held_by(&thread)) {
            joined.push(inner);
            return Ok(());
        }
        inner.commit()
    }

    /// Commits, or else rolls back.
    pub fn commit(mut self) -> Result<()> {
        let file = self.file.take().expect("only its end takes the file");
        finish(&*file, self.is_outermost, true)
    }

    pub fn rollback(mut self) -> Result<()> {
        let file = self.file.take().expect("only its end takes the file");
        finish(&*file, self.is_outermost, false)
    }
}

/// Commits and counts one more transaction, in a step. Says whether it is the outermost.
fn enter(file: &dyn Transactional, thread: &Arc<()>) -> Result<bool> {
    let gate = file.gate();
    file.end(Ending::Commit)?;
    file.share().inspect(|share| _ = share.transactions.fetch_add(1, SeqCst));
    if !gate.is_held() {
        *gate.opener.lock() = Some(thread.clone());
        *gate.joined.lock() = Some(Vec::new());
    }
    Ok(gate.depth.fetch_add(1, SeqCst) == 0)
}

/// Ends a transaction: in the linked files, one by one, and then in its own. The first error is the one to report.
fn finish(file: &dyn Transactional, is_outermost: bool, keep: bool) -> Result<()> {
    let gate = file.gate();
    let count_ended = || {
        file.share().inspect(|share| _ = share.transactions.fetch_sub(1, SeqCst));
        if gate.depth.fetch_sub(1, SeqCst) == 1 {
            gate.opener.lock().take();
        }
    };
    let sound = if keep { gate.check_no_loss().and_then(|()| file.check_sound()) } else { Ok(()) };
    let joined = gate.joined.lock().take_if(|_| is_outermost).unwrap_or_default();
    let linked = joined.into_iter().rev().fold(sound, |result, it| match keep && result.is_ok() {
        true => it.commit(),
        false => result.and(it.rollback()),
    });
    gate.as_one_step(|| {
        if keep && linked.is_ok() {
            count_ended();
            return file.end(Ending::Commit).inspect_err(|_| drop(file.end(Ending::Rollback)));
        }
        let undone = file.end(Ending::Rollback);
        count_ended();
        if gate.is_held() {
            gate.note_loss(error!(Misuse, "a transaction inside another failed"));
        }
        // Closing has dropped the changes already.
        linked
            .and(undone.or_else(|error| if error.kind() == ErrorKind::Closed { Ok(()) } else { Err(error) }))
    })
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(file) = self.file.take() else { return };
        // A panic says more than a failure to roll back could. Without one, nobody has been told.
        let _ = finish(&*file, self.is_outermost, false);
        if !thread::panicking() && file.check_sound().is_ok() {
            file.gate().note_loss(error!(Misuse, "a transaction was begun and never ended"));
        }
    }
}
