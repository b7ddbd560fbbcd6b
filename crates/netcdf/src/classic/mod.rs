//! Classic files: CDF-1, CDF-2 and CDF-5. Here are an open file's locks, and what says whether it can be written.

mod body;
mod definitions;
mod header;
mod header_log;
mod lookup;
mod model;
mod moving;
mod pages;
mod placement;
mod ranges;
mod replacement;
mod row;
mod state;
mod transaction;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_array::ByteOrder;
use esker_error::{Error, ErrorKind, Result};
use esker_store::sync::{
    MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};
use esker_store::{Gate, Store};

pub use header::kind_of;
use state::State;

use crate::model::{Key, Model};
use crate::status::{refusal, require};
use crate::{Kind, Options};

/// Turns big-endian elements into native ones, or back.
fn swap(bytes: &mut [u8], size: usize) {
    if ByteOrder::NATIVE == ByteOrder::Little && size > 1 {
        esker_array::convert::swap_bytes(bytes, size);
    }
}

fn closed() -> Error {
    refusal!(Closed, EBADID, "the file is closed")
}

pub struct Classic {
    name: String,
    writable: bool,
    by_path: bool,
    /// The process that opened it. A forked one shares the file, and must leave it alone.
    process: u32,
    /// `None` once closed. Reads and writes share it; definitions, growth and commits hold it alone.
    state: RwLock<Option<State>>,
    gaps: RwLock<()>,
    gate: Gate,
    /// Committed values have been overwritten since the last commit.
    overwrote: AtomicBool,
    /// A write has failed, so the transaction must not be committed.
    failed: AtomicBool,
}

impl Classic {
    fn new(state: State, writable: bool, by_path: bool) -> Self {
        Self::with(state.body.store.name(), Some(state), writable, by_path)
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
            overwrote: false.into(),
            failed: false.into(),
        }
    }

    pub fn open(store: Arc<dyn Store>, writable: bool, options: &Options, by_path: bool) -> Result<Self> {
        Ok(Self::new(State::open(store, writable, options)?, writable, by_path))
    }

    pub fn create(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Self> {
        Ok(Self::new(State::create(store, kind, options)?, true, false))
    }

    fn state(&self) -> Result<MappedRwLockReadGuard<'_, State>> {
        RwLockReadGuard::try_map(self.state.read(), Option::as_ref).map_err(|_| closed())
    }

    fn alone(&self) -> Result<MappedRwLockWriteGuard<'_, State>> {
        RwLockWriteGuard::try_map(self.state.write(), Option::as_mut).map_err(|_| closed())
    }

    fn is_writer(&self) -> bool {
        self.writable && self.process == esker_store::process_id()
    }

    fn check_writable(&self) -> Result<()> {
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

    fn editing(&self) -> Result<MappedRwLockWriteGuard<'_, State>> {
        let state = self.alone()?;
        self.check_writable().map(|()| state)
    }

    /// Notes a failure of the store.
    fn watch<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error: &Error| {
            self.failed.fetch_or(error.kind() == ErrorKind::Io, Ordering::Relaxed);
        })
    }

    /// Notes whether a write to a variable, from `record` on if it has records, is one that no rollback can undo.
    fn note_write(&self, state: &State, id: usize, record: Option<u64>) {
        let old = record.is_none_or(|record| record < state.committed_records);
        if old && id < state.committed_variables && !state.is_in_copy() {
            self.overwrote.store(true, Ordering::Relaxed);
        }
    }

    /// Places the variable, and gives it `records` records if it has any.
    fn make_room(&self, at: Key, records: u64) -> Result<()> {
        let mut state = self.editing()?;
        let records = if state.variable(at)?.is_record() { records } else { 0 };
        self.watch(state.place(None).and_then(|()| state.grow(records)))
    }
}

impl Drop for Classic {
    fn drop(&mut self) {
        // Nobody is left to hear of an error.
        let _ = self.close(self.gate.may_commit_on_drop());
    }
}
