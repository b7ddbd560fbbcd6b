//! An open classic file's locks, and what says whether it can be written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_error::{Error, ErrorKind, Result};
use esker_store::sync::{
    MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};
use esker_store::{Gate, Store};

use super::found::TRIES;
use super::state::State;
use crate::model::Key;
use crate::status::{refusal, require};
use crate::{Kind, Options};

fn closed() -> Error {
    refusal!(Closed, EBADID, "the file is closed")
}

pub struct Classic {
    pub(super) name: String,
    pub(super) writable: bool,
    pub(super) by_path: bool,
    /// The process that opened it. A forked one shares the file, and must leave it alone.
    process: u32,
    /// `None` once closed. Reads and writes share it; definitions, growth and commits hold it alone.
    pub(super) state: RwLock<Option<State>>,
    pub(super) gaps: RwLock<()>,
    pub(super) gate: Gate,
    /// A write has failed, so the transaction must not be committed.
    failed: AtomicBool,
}

impl Classic {
    fn new(state: State, writable: bool, by_path: bool) -> Self {
        Self::with(state.store.name(), Some(state), writable, by_path)
    }

    /// A writer that has closed, and so refuses every call.
    pub fn closed(name: String) -> Self {
        Self::with(name, None, true, false)
    }

    fn with(name: String, state: Option<State>, writable: bool, by_path: bool) -> Self {
        Self {
            name,
            writable,
            by_path,
            process: if writable { esker_store::process_id() } else { 0 },
            state: RwLock::new(state),
            gaps: RwLock::new(()),
            gate: Gate::default(),
            failed: false.into(),
        }
    }

    pub fn open(store: Arc<dyn Store>, writable: bool, options: &Options, by_path: bool) -> Result<Self> {
        Ok(Self::new(State::open(store, writable, options)?, writable, by_path))
    }

    pub fn create(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Self> {
        Ok(Self::new(State::create(store, kind, options)?, true, false))
    }

    pub(super) fn state(&self) -> Result<MappedRwLockReadGuard<'_, State>> {
        RwLockReadGuard::try_map(self.state.read(), Option::as_ref).map_err(|_| closed())
    }

    pub(super) fn alone(&self) -> Result<MappedRwLockWriteGuard<'_, State>> {
        RwLockWriteGuard::try_map(self.state.write(), Option::as_mut).map_err(|_| closed())
    }

    pub(super) fn is_writer(&self) -> bool {
        self.writable && self.process == esker_store::process_id()
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        require!(self.writable, ReadOnly, EPERM, "the file is open only for reading");
        require!(
            self.is_writer(),
            ReadOnly,
            EPERM,
            "a forked process cannot write through its parent's handle"
        );
        let sound = !self.failed.load(Ordering::Relaxed);
        require!(sound, Io, EIO, "an earlier write failed, so nothing since the last commit is kept");
        Ok(())
    }

    /// Whether the file no longer holds what this writer left in it. After a failure, there is no telling.
    pub fn is_overwritten(&self) -> bool {
        let check = || self.editing()?.journal()?.lock().check(true);
        check().is_err_and(|error| error.kind() == ErrorKind::Locked)
    }

    pub(super) fn editing(&self) -> Result<MappedRwLockWriteGuard<'_, State>> {
        let state = self.alone()?;
        self.check_writable().map(|()| state)
    }

    /// Notes a failure of the store, or another writer's change to it.
    pub(super) fn watch<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error: &Error| {
            self.failed
                .fetch_or(matches!(error.kind(), ErrorKind::Io | ErrorKind::Locked), Ordering::Relaxed);
        })
    }

    /// Runs a read, and again if a writer moves the values under it.
    pub(super) fn reading(&self, mut read: impl FnMut(&State) -> Result<()>) -> Result<()> {
        // Another thread may have followed the move already, so a try that finds none is not the last.
        let (mut tries, mut in_vain) = (0, 0);
        loop {
            let outcome = read(&*self.state()?);
            let is_expired = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Expired);
            if !is_expired || self.writable || tries == TRIES || in_vain == 2 {
                return outcome;
            }
            (tries, in_vain) = (tries + 1, if self.alone()?.follow()? { 0 } else { in_vain + 1 });
        }
    }

    /// Places the variable, and gives it `records` records if it has any.
    pub(super) fn make_room(&self, at: Key, records: u64) -> Result<()> {
        let mut state = self.editing()?;
        let records = if state.variable(at)?.is_record() { records } else { 0 };
        self.watch(state.place(None).and_then(|()| state.grow(records)))
    }
}
