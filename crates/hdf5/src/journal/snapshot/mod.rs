//! A reader's view of one commit, while a writer may be making later ones.

mod advance;

use std::sync::Arc;

use esker_error::{Error, Result, error};
use esker_store::{Memory, Store};
use parking_lot::RwLock;

pub use advance::Advance;

use super::Volume;
use super::overlay::{Overlay, Source, Stage};
use super::record::Record;
use super::tail::{Tail, fingerprint};
use super::trailer::Trailer;
use crate::format::Sizes;
use crate::format::superblock::Superblock;

/// What a reader registers while it knows of no log. To a writer it means the state before its first commit.
const BEFORE_ANY_LOG: u64 = 0;
/// What a writer registers once it has recovered the file. It is no commit's number.
pub(super) const RECOVERED: u64 = Trailer::MOST;

pub struct Snapshot {
    pub volume: Volume,
    skeleton: Skeleton,
    /// The log's first number, and our commit in it.
    log: u64,
    commit: u64,
    /// What the file's cache image holds.
    image: Overlay,
    /// A stock writer keeps no log, so only the file's size shows that it has been at work.
    stock_writer: bool,
    /// The file's end when we took our commit.
    taken: Tail,
    /// Whether the log's last commits had not all reached the disk then, so that ours is its checkpoint.
    went_back: bool,
    /// The process that registers our commit. A forked child shares its locks, so it must leave them alone.
    registrar: Option<u32>,
    /// The store's version when a reader without locks took a commit that no log tells of.
    version: Option<String>,
    state: RwLock<State>,
    /// Whether [`Snapshot::load`] is wanted, and what it has read.
    pub loads: bool,
    loaded: Option<Memory>,
}

/// What a reader learns once, as it opens the file: the user block, and the superblock's version, sizes and root.
type Skeleton = (u64, u8, Sizes, u64);

fn skeleton(volume: &Volume, superblock: &Superblock) -> Skeleton {
    (volume.base, superblock.version, superblock.sizes, superblock.root)
}

struct State {
    tail: Tail,
    /// The patches of our commit, until the writer has applied them.
    redo: Overlay,
    /// What later commits replaced, up to commit `undone`.
    undo: Overlay,
    undone: u64,
    /// This stays set, since a log that has gone can no longer show it.
    expired: bool,
}

impl State {
    fn new(tail: Tail, commit: u64) -> Self {
        Self { tail, redo: Overlay::default(), undo: Overlay::default(), undone: commit, expired: false }
    }
}

fn expired() -> Error {
    error!(
        Expired,
        "snapshot expired: a writer has gone on without keeping this commit; refresh, or open the file again"
    )
}

impl Snapshot {
    pub fn open(store: Arc<dyn Store>, allow_truncated: bool) -> Result<(Self, Superblock)> {
        // Registering first keeps whichever commit turns out to be the last.
        store.locks().map_or(Ok(()), |locks| locks.register(BEFORE_ANY_LOG))?;
        let enforced = store.locks().map(|locks| locks.is_enforced());
        let version = (enforced == Some(false)).then(|| store.version()).transpose()?;
        let (volume, superblock, size) = Volume::open(store, allow_truncated)?;
        let plain = if size > superblock.end { None } else { Tail::without_log(&volume, size)? };
        let tail = plain.unwrap_or(Tail::unread(size));
        let mut snapshot = Self {
            skeleton: skeleton(&volume, &superblock),
            volume,
            log: 0,
            commit: BEFORE_ANY_LOG,
            image: Overlay::default(),
            stock_writer: superblock.has_stock_writer(),
            taken: tail,
            went_back: false,
            registrar: (enforced == Some(true)).then(esker_store::process_id),
            version,
            state: RwLock::new(State::new(tail, BEFORE_ANY_LOG)),
            loads: false,
            loaded: None,
        };
        if plain.is_none() {
            snapshot.advance(false)?;
        }
        Ok((snapshot, superblock))
    }

    pub fn size(&self) -> u64 {
        self.state.read().tail.size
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

    /// Whether the file, which now ends in `tail`, is at our commit or has a log that began there or before.
    fn can_follow(&self, tail: &Tail) -> Result<bool> {
        if *tail == self.taken {
            return Ok(true);
        }
        if self.went_back {
            return Ok(false);
        }
        let own = if self.log == 0 { self.taken.number() } else { Some(self.commit) };
        // Until its first commit, a file that has no number is known by its size.
        let print = own.map_or(fingerprint(self.taken.size), |number| number as u32);
        let is_known_by_size = own.is_none_or(|number| number == self.log);
        Ok(match tail.number() {
            Some(number) if tail.trailer.is_some() && number == self.log => true,
            Some(number) => Some(number) == own || (is_known_by_size && number as u32 == print),
            // A stock writer tells nothing. While it only appends, what was read stays where it is.
            None if self.log == 0 => self.stock_writer || self.taken.is_still_inside(&self.volume)?,
            None if is_known_by_size => fingerprint(tail.size) == print,
            None => self
                .taken
                .trailer
                .is_some_and(|it| it.previous == Trailer::ONLY_COMMIT && it.head == self.commit),
        })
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
            let known = state.tail;
            drop(state);
            if self.catch_up(Some(known))? && redo_was_spilled {
                continue;
            }
            if self.state.read().undo.apply(&self.volume, address, buffer)? {
                self.catch_up(Some(known))?;
            }
            return Ok(len);
        }
    }

    /// Takes in the commits made since the file's tail was `known`, and says whether the tail has changed.
    fn catch_up(&self, known: Option<Tail>) -> Result<bool> {
        let is_current = |known: Tail| known.is_current(&self.volume);
        if self.volume.store.locks().is_none() || known.map_or(Ok(false), is_current)? {
            return Ok(false);
        }
        let mut state = self.state.write();
        let tail = Tail::read(&self.volume, state.tail.size)?;
        let (size, found) = (tail.size, tail.trailer);
        let commit = found.filter(|found| found.first != self.log).map_or(self.commit, |found| found.first);
        state.expired |= !self.can_follow(&tail)?
            || found.map_or(state.undone != self.commit, |found| found.floor > commit);
        if state.expired {
            return Err(expired());
        }
        let Some(trailer) = found else {
            *state = State::new(tail, self.commit);
            return Ok(true);
        };
        if trailer.applied >= commit {
            state.redo = Overlay::default();
        }
        let undone = if state.undone == self.commit { commit } else { state.undone };
        let (mut place, mut newer, mut head) = (trailer.record, Overlay::default(), trailer.head);
        // A loss of power may have kept the announcement alone, and then nothing was filled.
        let fills = Record::announced_fills(&self.volume, &trailer)?;
        state.expired = fills.is_none() && !is_current(tail)?;
        for fill in fills.unwrap_or_default() {
            newer.put_over(fill.extent.address, fill.source(), Stage::Data);
        }
        for number in (undone + 1..=trailer.head).rev() {
            let Some(record) = Record::read(&self.volume, place, number, size)? else {
                state.expired = true;
                break;
            };
            place = record.previous;
            if record.patches.iter().all(|patch| patch.old.is_some()) {
                record.undo_into(&mut newer);
            } else {
                // Before the writer patches anything, it logs the old bytes after all or raises the floor.
                state.expired |= number != trailer.head;
                head -= 1;
            }
        }
        if state.expired {
            return Err(expired());
        }
        newer.iter().for_each(|(address, piece)| state.undo.put_under(address, &piece.source));
        if head > undone {
            state.undone = head;
        }
        state.tail = tail;
        Ok(true)
    }
}
