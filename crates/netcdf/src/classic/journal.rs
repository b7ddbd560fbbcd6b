//! A writer's store: the file as the open transaction has it. Writes to new space go straight to their places, and
//! those to committed space wait for the commit.

use std::ops::Range;

use esker_error::Result;
use esker_store::Store;
use parking_lot::{RwLock, RwLockWriteGuard};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::arrival;
use super::blanks::Blanks;
use super::changes::Changes;
use super::log::Log;
use super::placement::Placement;
use super::ranges::{PIECE, Ranges, pieces};
use super::shift::{Shift, overlap, part};
use super::tally::Tally;
use super::trailer::{Part, SECTOR, Trailer, check_alone, read_padded};
use crate::Options;
use crate::status::require;

/// The most of the log's body to keep in memory.
const HELD: u64 = 4 << 20;

/// What the last commit holds.
#[derive(Clone, Copy)]
pub struct Committed {
    pub end: u64,
    pub records: u64,
    pub record_size: u64,
    /// The header's checksum.
    pub header: u64,
}

/// What a transaction has done.
#[derive(Default)]
pub struct Progress {
    pub changes: Changes,
    /// Those that the log names.
    pub blanks: Option<Blanks>,
    /// It has changed what the last commit covers.
    pub has_overwritten: bool,
    /// It has written to the file.
    pub has_written: bool,
    /// Until then no other writer can know of it. This digest of what the runs replace tells of their commits.
    pub replaced: u64,
    /// It began with a log, which any other writer would change.
    pub began_with_log: bool,
    /// The new space that no write has reached, for as long as no piece has been written twice.
    pub unwritten: Option<Ranges>,
    /// How many pieces are not all zeros.
    pub pieces: u64,
    /// The place and the first bytes of its last write to new space, if no log showed that to other writers.
    pub sample: (u64, Vec<u8>),
    /// Where the values end that a move takes along.
    pub moving_end: u64,
}

pub struct Writer {
    pub log: Log,
    pub committed: Committed,
    pub open: Progress,
    /// The file's size as the transaction has it.
    pub size: u64,
    /// The places of fixed variables that this writer has filled and not written since, in whole sectors.
    pub filled: Blanks,
    /// Past the values lie bytes that no commit covers, where new space must hold zeros.
    pub has_junk: bool,
    /// A commit has failed after its commit point, so only a recovery may change the file.
    pub is_in_doubt: bool,
    pub is_durable: bool,
    most_held: u64,
    /// It has made a commit that it has not synced.
    pub owes_sync: bool,
    /// Where the values ended when it opened the file.
    pub first_end: u64,
}

impl Writer {
    pub fn new(log: Log, committed: Committed, options: &Options) -> Self {
        Self {
            has_junk: log.size() > committed.end,
            log,
            committed,
            open: Progress::default(),
            size: committed.end,
            filled: Blanks { places: Ranges::default(), placement: Placement::default() },
            is_in_doubt: false,
            is_durable: options.durable,
            most_held: options.memory.map_or(HELD, |most| HELD.min(most as u64)),
            owes_sync: false,
            first_end: committed.end,
        }
    }

    /// A shorter write is not worth a step of its own in the log.
    fn long(&self) -> u64 {
        (self.most_held / 256).max(SECTOR)
    }

    /// Whether the log vouches for the records that are appended without a sync.
    pub fn is_guarded(&self) -> bool {
        self.log.trailer.is_some_and(|log| log.synced_records != u64::MAX)
    }

    /// Syncs those records, and takes their log away.
    pub fn end_guard(&mut self) -> Result<()> {
        if self.is_guarded() {
            self.log.check(false)?;
            self.log.sync_if_dirty()?;
            if self.log.tally.get(&self.log.head) > 0 {
                self.log.write_count(&[], 0)?;
            }
            self.log.tally = Tally::default();
            self.log.cut(self.size.min(self.log.start()))?;
            (self.open.unwritten, self.owes_sync) = (None, false);
        }
        Ok(())
    }

    /// Fails if the file is not as this writer left it.
    pub fn check(&self, thorough: bool) -> Result<()> {
        self.log.check(thorough)?;
        if !self.open.has_written && !self.open.began_with_log {
            let mut digest = self.open.replaced;
            self.open.changes.parts().try_for_each(|(run, _)| self.digest(run).map(|its| digest ^= its))?;
            check_alone(digest == 0)?;
        }
        Ok(())
    }

    /// Comes before anything is written to the file.
    pub fn prepare(&mut self) -> Result<()> {
        self.check(false)?;
        if self.has_junk {
            self.log.cut(self.committed.end)?;
            self.has_junk = false;
        }
        self.open.has_written = true;
        Ok(())
    }

    /// Gives the log's body `len` bytes.
    pub fn make_room(&mut self, len: u64) -> Result<()> {
        self.end_guard()?;
        self.prepare()?;
        let used = self.log.trailer.map_or(0, |log| self.open.changes.len.min(log.at - log.start));
        self.log.make_room(self.size, len, used)
    }

    /// Lets the values reach `end`.
    pub fn extend(&mut self, end: u64) -> Result<()> {
        if end > self.log.start() {
            self.end_guard()?;
        }
        self.size = self.size.max(end);
        if self.size > self.log.start() { self.make_room(self.open.changes.len) } else { Ok(()) }
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (store, changes) = (&*self.log.store, &self.open.changes);
        changes.read(store, self.log.start(), offset, out, &|offset, out| {
            if self.has_junk && changes.shift.is_none() {
                let stored = self.committed.end.saturating_sub(offset).min(out.len() as u64) as usize;
                out[stored..].fill(0);
                return changes.read_moved(store, offset, &mut out[..stored]);
            }
            changes.read_moved(store, offset, out)
        })
    }

    /// Writes to the log's body.
    fn write_body(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        let (changes, end) = (&mut self.open.changes, at + bytes.len() as u64);
        if changes.len == changes.held.len() as u64 && (changes.len..=self.most_held).contains(&end) {
            changes.held.resize(end as usize, 0);
        }
        let held = changes.held.get_mut(at as usize..).unwrap_or_default();
        let (early, late) = bytes.split_at(held.len().min(bytes.len()));
        held[..early.len()].copy_from_slice(early);
        if !late.is_empty() {
            self.make_room(end.max(self.open.changes.len))?;
            self.log.write_at(self.log.start() + at + early.len() as u64, late)?;
        }
        self.open.changes.len = self.open.changes.len.max(end);
        Ok(())
    }

    fn add_run(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let at = self.open.changes.len;
        self.write_body(at, bytes)?;
        let run = offset..offset + bytes.len() as u64;
        if !self.open.has_written && !self.open.began_with_log {
            self.open.replaced ^= self.digest(run.clone())?;
        }
        self.open.changes.insert((run, at));
        Ok(())
    }

    /// Of the committed bytes in some sectors.
    fn digest(&self, sectors: Range<u64>) -> Result<u64> {
        let Some(range) = overlap(&sectors, &(0..self.committed.end)) else { return Ok(0) };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        read_padded(&*self.log.store, range.start, &mut bytes)?;
        let sum =
            |sector: Range<u64>| xxh3_64_with_seed(part(&mut bytes, range.start, &sector), sector.start);
        Ok(pieces(range.clone(), SECTOR).map(sum).fold(0, |all, sum| all ^ sum))
    }

    /// Holds bytes back until the commit, with the rest of their sectors. Scattered writes take more and more of
    /// their surroundings, which keeps the list of runs short.
    pub fn hold(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let given = offset..offset + bytes.len() as u64;
        let of = |range: &Range<u64>| &bytes[(range.start - offset) as usize..(range.end - offset) as usize];
        let known: smallvec::SmallVec<[_; 2]> = self.open.changes.inside(given.clone()).collect();
        known.iter().try_for_each(|(run, at)| self.write_body(*at, of(run)))?;
        let grain = SECTOR << (self.open.changes.count() >> 14).min(20);
        let farthest = self.size.next_multiple_of(SECTOR).min(self.log.start()).max(given.end);
        let mut around = offset / grain * grain..given.end.next_multiple_of(grain).min(farthest);
        while !given.is_empty()
            && let Some(gap) = self.open.changes.last_gap(around.clone())
        {
            for piece in pieces(gap.clone(), PIECE as u64) {
                let new = overlap(&piece, &given);
                if new.as_ref() == Some(&piece) {
                    self.add_run(piece.start, of(&piece))?;
                    continue;
                }
                let mut whole = vec![0; (piece.end - piece.start) as usize];
                self.read(piece.start, &mut whole)?;
                new.iter().for_each(|new| part(&mut whole, piece.start, new).copy_from_slice(of(new)));
                self.add_run(piece.start, &whole)?;
            }
            self.filled.places.remove(gap.start / SECTOR * SECTOR..gap.end.next_multiple_of(SECTOR));
            around.end = gap.start;
        }
        Ok(())
    }

    /// Writes to new space. Bytes before it must be the committed ones.
    pub fn write_new(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let Committed { end: first, record_size, .. } = self.committed;
        let new = offset.max(first)..offset + bytes.len() as u64;
        if new.is_empty() {
            return Ok(());
        }
        let bytes = &bytes[(new.start - offset) as usize..];
        self.open.unwritten.take_if(|unwritten| unwritten.inside(new.clone()) != [new.clone()]);
        if let Some(unwritten) = &mut self.open.unwritten {
            unwritten.remove(new.clone());
            self.open.pieces += arrival::count(first, record_size, new.start, bytes).full;
        }
        if self.log.is_protected && !self.open.began_with_log {
            self.open.sample = (new.start, bytes[..bytes.len().min(SECTOR as usize)].to_vec());
        }
        self.log.is_dirty = true;
        self.log.write_at(new.start, bytes)
    }

    /// Syncs what a commit needs. Fails if another writer has taken the new records for junk, and put its own there.
    pub fn sync_new(&mut self) -> Result<()> {
        self.log.sync_if_dirty()?;
        let (at, sample) = &self.open.sample;
        let mut found = vec![0; sample.len()];
        read_padded(&*self.log.store, *at, &mut found)?;
        check_alone(found == *sample)
    }

    /// Writes whole sectors that hold only fill, once the log says that they do.
    fn write_filled(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        if self.open.blanks.is_none() {
            let blanks =
                Blanks { places: self.filled.places.clone(), placement: self.filled.placement.clone() };
            let (part, words) = Part::of(self.open.changes.len, &blanks.encode());
            self.write_body(part.at, &words)?;
            self.make_room(self.open.changes.len + arrival::hole(&*self.log.store))?;
            self.log.write_at(self.log.start() + part.at, &words)?;
            let (Committed { header, records, .. }, is_protected) =
                (self.committed, self.log.is_protected.into());
            self.log
                .announce(|log| *log = Trailer { blanks: part, header, records, is_protected, ..*log })?;
            self.open.blanks = Some(blanks);
            self.log.sync()?;
        }
        let (end, digest) = (offset + bytes.len() as u64, self.filled.digest(offset, bytes)?);
        self.prepare()?;
        self.filled.places.remove(offset..end);
        let origin = arrival::origin(&*self.log.store);
        self.log.note(|log| (log.unsure, log.unsure_end, log.origin) = (offset, end, origin))?;
        self.log.is_dirty = true;
        self.log.write_at(offset, bytes)?;
        self.log.note(|log| (log.digest, log.unsure, log.unsure_end) = (log.digest ^ digest, 0, 0))
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (end, first) = (offset + bytes.len() as u64, self.committed.end);
        self.extend(end)?;
        self.open.has_overwritten |= offset < first;
        let sectors = |start: u64| start.next_multiple_of(SECTOR)..end / SECTOR * SECTOR;
        let long = self.long();
        let is_long = |range: &Range<u64>| range.start + long <= range.end;
        // The parts that go straight to their places, last first.
        let mut direct = Vec::new();
        if self.open.changes.shift.is_none() {
            let new = offset.max(first);
            direct.extend(if self.open.unwritten.is_some() {
                Some(sectors(new)).filter(is_long)
            } else {
                Some(new..end)
            });
            direct.retain(|range| !range.is_empty());
            if is_long(&sectors(offset)) {
                direct.extend(self.filled.places.inside(sectors(offset)).into_iter().filter(is_long));
            }
        }
        let (of, mut at) = (
            |range: &Range<u64>| &bytes[(range.start - offset) as usize..(range.end - offset) as usize],
            offset,
        );
        for range in direct.iter().rev() {
            let held: Vec<_> = self.open.changes.inside(range.clone()).collect();
            held.iter().try_for_each(|(run, at)| self.write_body(*at, of(run)))?;
            if range.start < first {
                self.write_filled(range.start, of(range))?;
            } else {
                self.prepare().and_then(|()| self.write_new(range.start, of(range)))?;
            }
        }
        for range in direct.iter().rev().chain([&(end..end)]) {
            if at < range.start {
                self.hold(at, of(&(at..range.start)))?;
            }
            at = range.end;
        }
        Ok(())
    }

    /// Gives the values new places, which the file itself gets only at the commit. The store has all the values.
    pub fn shift(&mut self, from: &Placement, to: &Placement, records: u64) -> Result<()> {
        self.end_guard()?;
        self.prepare()?;
        let step = Shift { from: from.clone(), to: to.clone(), records };
        let size = self.size;
        self.extend(to.end(records)?)?;
        let (mut moved, mut bytes) = (Changes::default(), Vec::new());
        for (run, at) in self.open.changes.runs().collect::<Vec<_>>() {
            for (old, new) in step.places(run.clone()) {
                if old.end - old.start == new.end - new.start {
                    moved.insert((new, at + (old.start - run.start)));
                    continue;
                }
                for piece in pieces(new, PIECE as u64) {
                    bytes.resize((piece.end - piece.start) as usize, 0);
                    step.read(piece.start, &mut bytes, &|offset, out| self.read(offset, out))?;
                    moved.insert((piece, self.open.changes.len));
                    self.write_body(self.open.changes.len, &bytes)?;
                }
            }
        }
        let filled = std::mem::take(&mut self.filled.places);
        let filled = filled.all().flat_map(|place| step.places(place)).map(|(_, new)| new);
        let filled = filled.chain(to.fixed().skip(from.fixed().count()).cloned()).collect();
        let changes = &mut self.open.changes;
        changes.set_runs(moved);
        match &mut changes.shift {
            Some(shift) => shift.to = step.to.filled_as(&shift.to),
            None => (changes.shift, self.open.moving_end) = (Some(step), size),
        }
        self.note_filled(filled, to);
        Ok(())
    }

    /// Notes that these places are about to be committed with only their fill.
    pub fn note_filled(&mut self, places: Vec<Range<u64>>, placement: &Placement) {
        let mut all: Vec<_> = self.filled.places.all().chain(places).collect();
        all.sort_by_key(|place| place.start);
        self.filled = Blanks { places: Ranges::default(), placement: placement.clone() };
        let sectors = all.into_iter().map(|it| it.start.next_multiple_of(SECTOR)..it.end / SECTOR * SECTOR);
        let long = self.long();
        sectors.filter(|it| it.start + long <= it.end).for_each(|it| self.filled.places.push(it));
    }
}

pub struct Journal(RwLock<Writer>);

impl Journal {
    pub fn new(writer: Writer) -> Self {
        Self(RwLock::new(writer))
    }

    pub fn lock(&self) -> RwLockWriteGuard<'_, Writer> {
        self.0.write()
    }
}

impl Store for Journal {
    fn name(&self) -> String {
        self.0.read().log.store.name()
    }

    fn size(&self) -> Result<u64> {
        Ok(self.0.read().size)
    }

    fn read_up_to(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        let writer = self.0.read();
        require!(!writer.is_in_doubt, Io, EIO, "a commit has failed half way: open the file again");
        let len = writer.size.saturating_sub(offset).min(out.len() as u64) as usize;
        writer.read(offset, &mut out[..len]).map(|()| len)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.lock().write(offset, bytes)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.lock().extend(size)
    }
}
