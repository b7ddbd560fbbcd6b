//! A reader's view of one commit, while a writer may be making later ones.

mod advance;

use std::sync::Arc;

use esker_error::{Error, Result, error};
use esker_store::{Locks, Memory, Store};
use parking_lot::RwLock;

pub use advance::Advance;

use super::Volume;
use super::overlay::{Overlay, Source, Stage};
use super::record::Record;
use super::trailer::Trailer;
use crate::format::superblock::Superblock;

/// What a reader registers while it knows of no log. To a writer it means the state before its first commit.
const BEFORE_ANY_LOG: u64 = 0;
/// What a writer registers once it has recovered the file. It is no commit's number.
pub(super) const RECOVERED: u64 = (1 << 62) - 2;

pub struct Snapshot {
    pub volume: Volume,
    /// The log's first number, and our commit in it.
    log: u64,
    commit: u64,
    /// What the file's cache image holds.
    image: Overlay,
    /// A stock writer keeps no log, so only the file's size shows that it has been at work.
    stock_writer: bool,
    size_when_taken: u64,
    /// The process that registers our commit. A forked child shares its locks, so it must leave them alone.
    registrar: Option<u32>,
    /// The store's version when a reader that holds no locks took its commit.
    version: Option<String>,
    state: RwLock<State>,
    /// Whether [`Snapshot::load`] is wanted, and what it has read.
    pub loads: bool,
    loaded: Option<Memory>,
}

#[derive(Default)]
struct State {
    size: u64,
    trailer: Option<Trailer>,
    /// The patches of our commit, until the writer has applied them.
    redo: Overlay,
    /// What later commits replaced, up to commit `undone`.
    undo: Overlay,
    undone: u64,
    /// This stays set, since a log that has gone can no longer show it.
    expired: bool,
}

fn expired() -> Error {
    error!(
        Expired,
        "snapshot expired: the writer has reused the space of this commit; refresh, or open the file again"
    )
}

impl Snapshot {
    pub fn open(store: Arc<dyn Store>, allow_truncated: bool) -> Result<(Self, Superblock)> {
        // Registering first keeps whichever commit turns out to be the last.
        store.locks().map_or(Ok(()), |locks| locks.register(BEFORE_ANY_LOG))?;
        let enforced = store.locks().map(|locks| locks.is_enforced());
        let version = (enforced == Some(false)).then(|| store.version()).transpose()?;
        let (volume, superblock, size) = Volume::open(store, allow_truncated)?;
        let mut snapshot = Self {
            volume,
            log: 0,
            commit: BEFORE_ANY_LOG,
            image: Overlay::default(),
            stock_writer: superblock.has_stock_writer(),
            size_when_taken: size,
            registrar: (enforced == Some(true)).then(esker_store::process_id),
            version,
            state: RwLock::new(State { size, ..State::default() }),
            loads: false,
            loaded: None,
        };
        if size > superblock.end {
            snapshot.advance(false)?;
        }
        Ok((snapshot, superblock))
    }

    pub fn size(&self) -> u64 {
        self.state.read().size
    }

    /// Reads all of our commit into memory, if that is wanted and not yet done.
    pub fn load(&mut self) -> Result<()> {
        if self.loads && self.loaded.is_none() {
            self.loaded = Some(esker_store::load(self.size(), |at, piece| self.read_up_to(at, piece))?);
        }
        Ok(())
    }

    /// The number of our commit, which no commit of another log has. `None` if no log tells of it.
    pub fn logged_commit(&self) -> Option<u64> {
        (self.commit > self.log).then_some(self.commit)
    }

    fn holds_locks(&self) -> bool {
        self.registrar == Some(esker_store::process_id())
    }

    /// Whether a writer would know of a reader of our commit.
    fn is_kept(&self, locks: &dyn Locks) -> Result<bool> {
        Ok(self.holds_locks() || locks.is_read(self.commit)?)
    }

    /// Whether the file may have changed in ways that no log need tell of.
    fn has_changed_unkept(&self, locks: &dyn Locks) -> Result<bool> {
        Ok(!self.is_kept(locks)? && self.version != Some(self.volume.store.version()?))
    }

    pub fn has_stock_writer(&self) -> bool {
        self.stock_writer
    }

    pub fn add_to_image(&mut self, address: u64, bytes: &[u8]) {
        self.image.put_over(address, Source::Memory(bytes.into()), Stage::Data);
    }

    /// Reads first and looks at the log afterwards: a patch is always logged before it is written.
    pub fn read_up_to(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        if let Some(loaded) = &self.loaded {
            let len = loaded.read_up_to(address, buffer)?;
            return self.image.apply(&self.volume, address, &mut buffer[..len]).map(|_| len);
        }
        loop {
            let state = self.state.read();
            if state.expired {
                return Err(expired());
            }
            let len = self.volume.read_up_to(address, buffer)?;
            let buffer = &mut buffer[..len];
            self.image.apply(&self.volume, address, buffer)?;
            let redo_was_spilled = state.redo.apply(&self.volume, address, buffer)?;
            let known = (state.size, state.trailer);
            drop(state);
            if self.catch_up(known)? && redo_was_spilled {
                continue;
            }
            if self.state.read().undo.apply(&self.volume, address, buffer)? {
                self.catch_up(known)?;
            }
            return Ok(len);
        }
    }

    /// Takes in the commits made since the file's tail was `known`, and says whether the tail has changed.
    fn catch_up(&self, known: (u64, Option<Trailer>)) -> Result<bool> {
        let Some(locks) = self.volume.store.locks() else { return Ok(false) };
        let unchanged = match known {
            (size, None) => self.volume.size()? == size && (!locks.is_enforced() || self.is_kept(locks)?),
            (size, Some(_)) => Trailer::read(&self.volume, size)? == known,
        };
        if unchanged {
            return Ok(false);
        }
        let mut state = self.state.write();
        let (size, found) = Trailer::read(&self.volume, state.size)?;
        // A writer removes its log once every reader that it knows of has the last commit, so an unknown reader
        // may miss a log's end. One without locks that never saw a log goes on, as it must beside a stock writer.
        let same_log = state.trailer.is_some_and(|old| found.is_some_and(|new| new.first == old.first));
        let in_doubt = !same_log && (state.trailer.is_some() || locks.is_enforced());
        state.expired |= in_doubt && self.has_changed_unkept(locks)?;
        let commit = found.filter(|found| found.first != self.log).map_or(self.commit, |found| found.first);
        state.expired |= found.map_or(state.undone != self.commit, |found| found.floor > commit);
        if state.expired {
            return Err(expired());
        }
        let Some(trailer) = found else {
            *state = State { size, undone: self.commit, ..State::default() };
            return Ok(true);
        };
        if trailer.applied >= commit {
            state.redo = Overlay::default();
        }
        let undone = if state.undone == self.commit { commit } else { state.undone };
        let (mut place, mut newer) = (trailer.record, Overlay::default());
        for number in (undone + 1..=trailer.head).rev() {
            let Some(record) = Record::read(&self.volume, place, number, size)? else {
                state.expired = true;
                return Err(expired());
            };
            record
                .patches
                .into_iter()
                .for_each(|patch| newer.put_over(patch.address, patch.old, Stage::Data));
            place = record.previous;
        }
        newer.iter().for_each(|(address, piece)| state.undo.put_under(address, &piece.source));
        if trailer.head > undone {
            state.undone = trailer.head;
        }
        (state.size, state.trailer) = (size, found);
        Ok(true)
    }
}
