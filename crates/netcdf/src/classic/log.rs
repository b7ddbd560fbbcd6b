//! A writer's hold on its file: what it left there, what it has yet to sync, and the room for its log at the end.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use esker_error::Result;
use esker_store::Store;

use super::ranges::{PIECE, pieces};
use super::tally::Tally;
use super::trailer::{SECTOR, Trailer, check_alone, rung_from};
use super::{arrival, replay};

pub struct Log {
    pub store: Arc<dyn Store>,
    /// The committed header, as the file has it.
    pub head: Vec<u8>,
    /// The store's size, as this writer left it.
    size: u64,
    pub trailer: Option<Trailer>,
    /// It has places while the log vouches for records.
    pub tally: Tally,
    /// A loss of power must leave a commit. Not so in a new file, until its first sync.
    pub is_protected: bool,
    /// The disk may lack something that a commit needs.
    pub is_dirty: bool,
}

impl Log {
    pub fn new(store: Arc<dyn Store>, head: Vec<u8>, is_protected: bool) -> Result<Self> {
        let (size, tally) = (store.size()?, Tally::default());
        // Whoever wrote the file last may not have synced it.
        Ok(Self { size, store, head, trailer: None, tally, is_protected, is_dirty: true })
    }

    /// Fails if the file is not as this writer left it. Only a `thorough` look reads all of the header.
    pub fn check(&self, thorough: bool) -> Result<()> {
        let (store, len) = (&*self.store, self.head.len());
        let mut head =
            smallvec::SmallVec::<[u8; 512]>::from_elem(0, if thorough { len } else { len.min(512) });
        let is_same = store.size()? == self.size
            && store.read_up_to(0, &mut head)? == head.len()
            && self.head.starts_with(&head)
            && (self.trailer.is_none() || Trailer::last(store, self.size)? == self.trailer);
        check_alone(is_same)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Notes the size that a change leaves, even one that fails.
    fn resized(&mut self, size: u64, change: Result<()>) -> Result<()> {
        self.size = if change.is_ok() { size } else { self.store.size()? };
        change
    }

    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.resized(self.size.max(offset + bytes.len() as u64), self.store.write_at(offset, bytes))
    }

    pub fn set_size(&mut self, size: u64) -> Result<()> {
        self.resized(size, self.store.set_size(size))
    }

    pub fn write_zeros(&mut self, range: Range<u64>) -> Result<()> {
        let zeros = vec![0; PIECE.min((range.end - range.start) as usize)];
        pieces(range, PIECE as u64)
            .try_for_each(|it| self.write_at(it.start, &zeros[..(it.end - it.start) as usize]))
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.is_protected {
            self.store.sync()?;
            self.is_dirty = false;
        }
        Ok(())
    }

    /// Comes before a commit point. A sync is long enough for another writer to come and go.
    pub fn sync_if_dirty(&mut self) -> Result<()> {
        if self.is_dirty && self.is_protected { self.sync().and_then(|()| self.check(false)) } else { Ok(()) }
    }

    /// Writes the count of records, and how many of them are not synced.
    pub fn write_count(&mut self, count: &[u8], unsynced: u64) -> Result<()> {
        let changed = self.tally.set(&mut self.head, count, unsynced);
        self.store.write_at(changed.start as u64, &self.head[changed])
    }

    /// Where the body begins.
    pub fn start(&self) -> u64 {
        self.trailer.map_or(u64::MAX, |log| log.start)
    }

    /// Writes the trailer again.
    pub fn note(&mut self, edit: impl FnOnce(&mut Trailer)) -> Result<()> {
        let mut log = self.trailer.expect("room was made for the log");
        edit(&mut log);
        self.resized(log.at + SECTOR, log.write(&*self.store))?;
        self.trailer = Some(log);
        Ok(())
    }

    /// The same, with something new for readers.
    pub fn announce(&mut self, edit: impl FnOnce(&mut Trailer)) -> Result<()> {
        let origin = arrival::origin(&*self.store);
        self.note(|log| {
            (log.generation, log.origin) = (log.generation.wrapping_add(1), origin);
            edit(log);
        })
    }

    /// Begins a log that says nothing yet, with `len` bytes of body past `floor`. It has yet to be written.
    pub fn begin(&mut self, floor: u64, len: u64) {
        let at = rung_from(floor.max(self.size) + len + SECTOR) - SECTOR;
        let generation = RandomState::new().hash_one(at);
        let (synced_records, claim) =
            (u64::MAX, self.store.claim().map(|it| it.to_bytes()).unwrap_or_default());
        let claim = std::array::from_fn(|n| u64::from_le_bytes(claim.as_chunks().0[n]));
        self.trailer =
            Some(Trailer { at, generation, start: at - len, synced_records, claim, ..Trailer::default() });
    }

    /// Gives the body `len` bytes, past `floor`. Its first `used` are kept.
    pub fn make_room(&mut self, floor: u64, len: u64, used: u64) -> Result<()> {
        let Some(old) = self.trailer else {
            self.begin(floor, len);
            return self.announce(|_| {}).inspect_err(|_| self.trailer = None);
        };
        if old.start >= floor && old.holds(0, len) {
            return Ok(());
        }
        // A loss of power must not find the file without its blanks.
        let sync = |this: &mut Self| if old.blanks.is_some() { this.sync() } else { Ok(()) };
        let start = if old.start >= floor { old.start } else { self.size.max(floor + floor / 8) };
        self.announce(|log| log.at = rung_from(start + len + len / 4 + SECTOR) - SECTOR)?;
        sync(self)?;
        self.write_zeros(old.at..old.at + SECTOR)?;
        if start != old.start {
            replay::copy(&*self.store, old.start, start, used)?;
            sync(self)?;
            self.announce(|log| log.start = start)?;
            sync(self)?;
            self.write_zeros(old.start..old.start + used)?;
        }
        Ok(())
    }

    /// Cuts the file at `end`, which takes the log away.
    pub fn cut(&mut self, end: u64) -> Result<()> {
        if self.size > end {
            self.set_size(end)?;
        }
        self.trailer = None;
        Ok(())
    }
}
