//! Keeping the file whole through a loss of power, with a sync only now and then.
//!
//! A checkpoint is a commit that is wholly on the disk. Until the next, its space is not reused, and a page of it is
//! patched only once a copy is in the undo log. Each record has checksums of its commit's new data, by which recovery
//! tells a kill, which has lost nothing, from a loss of power.

use std::time::Instant;

use esker_error::Result;
use esker_store::SYNC_INTERVAL;
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::reuse::total;
use super::{RUN, Safety, Writer};
use crate::format::Extent;
use crate::journal::extents::Extents;
use crate::journal::overlay::Stage;
use crate::journal::record::{Blank, Piece, sum_of};
use crate::journal::undo;
use crate::journal::volume::PAGE;

/// A commit syncs for itself rather than sum more new data than this, or copy more pages.
const HEAVY: u64 = 64 << 20;
/// The zone grows to hold this many records like the present one, or a quarter as many in a small file.
const RECORDS: u64 = 64;
const ZONE: std::ops::RangeInclusive<u64> = 512 << 10..=128 << 20;
/// The most bytes that an entry of the undo log copies in case later commits patch them.
const FORESIGHT: u64 = 1 << 20;
/// The least space that may wait for the next checkpoint.
const LEAST_HELD: u64 = 256 << 10;

/// The commits since a checkpoint.
#[derive(Default)]
pub struct Interval {
    /// Tells its records and undo entries from any that lay in their places before.
    mark: u64,
    checkpoint: u64,
    began: Option<Instant>,
    /// The checkpoint has nothing from here on.
    end: u64,
    /// What can be patched without a sync: new data, and the pages in the undo log.
    covered: Extents,
    /// The length of each piece of new data, by its address.
    pieces: HashMap<u64, u64>,
    /// The pieces that the commit in flight frees.
    freed: Vec<u64>,
    /// Space that is free from the next checkpoint on, and the most of it that one commit gave up.
    held: Vec<Extent>,
    held_len: u64,
    most_held: u64,
    /// The undo log: its entries, their bytes, and where the next one's head goes.
    entries: u32,
    copied: u64,
    next_head: u64,
}

/// The last part of the padding. The undo log and the records lie there, so that they leave no holes in the file.
#[derive(Default)]
pub struct Zone {
    place: Extent,
    used: u64,
    /// The most that was ever used.
    soiled: u64,
    /// The last commit whose record is there.
    last_commit: u64,
    wanted: u64,
}

impl Zone {
    pub fn wanted(&self) -> u64 {
        self.wanted.max(*ZONE.start())
    }

    pub fn is_reached(&self, address: u64) -> bool {
        self.place.len > 0 && address > self.place.address
    }

    fn take(&mut self, len: u64) -> u64 {
        self.used += len;
        self.soiled = self.soiled.max(self.used);
        self.place.address + self.used - len
    }

    pub fn take_record(&mut self, record: &[u8], commit: u64) -> u64 {
        self.last_commit = commit;
        self.take(record.len() as u64)
    }
}

impl Interval {
    /// Whether enough space waits to be worth a checkpoint, in a file of `size` bytes.
    fn holds_much(&self, size: u64) -> bool {
        let for_some_commits = self.most_held.saturating_mul(8).min(4 * HEAVY);
        self.held_len > LEAST_HELD.max(size / 8).max(for_some_commits).max(4 * self.copied)
    }

    /// Takes `others`, and all that is `freed` but whole pieces of new data, which the record has told of.
    pub fn hold(&mut self, freed: &mut Vec<Extent>, mut others: Vec<Extent>) {
        self.freed.sort_unstable();
        others.extend(freed.extract_if(.., |extent| self.freed.binary_search(&extent.address).is_err()));
        let len = total(&others);
        (self.held_len, self.most_held) = (self.held_len.saturating_add(len), self.most_held.max(len));
        self.held.append(&mut others);
    }
}

impl Writer {
    pub(super) fn may_skip_sync(&self, new_bytes: u64) -> bool {
        self.safety == Safety::Checkpoints && self.scratch.is_empty() && new_bytes <= HEAVY
    }

    /// Whether half of the file waits for a checkpoint.
    pub(super) fn holds_half(&self) -> bool {
        self.interval.as_ref().is_some_and(|interval| interval.held_len > self.allocator.end() / 2)
    }

    /// That of the undo log that commits now rely on, or 0.
    pub(super) fn undo_mark(&self) -> u64 {
        self.interval.as_ref().map_or(0, |interval| interval.mark)
    }

    /// The pages and the blank space that the undo log lacks for the pending patches and `fills`. The more often it
    /// has fallen short, the more of their neighbours come too.
    fn uncovered(&self, fills: &[Blank]) -> (Vec<Extent>, Vec<Blank>) {
        let first = Interval { end: self.allocator.end(), ..Interval::default() };
        let Interval { covered, entries, end, .. } = self.interval.as_ref().unwrap_or(&first);
        let (mut last, mut patches) = (Extent::default(), Vec::new());
        for (address, piece) in self.pending.iter() {
            let patch = Extent::new(address, piece.source.len());
            if patch.end() > last.end() && piece.stage != Stage::Fill {
                covered.around(patch).map_or_else(|| patches.push(patch), |range| last = range);
            }
        }
        let share = FORESIGHT / patches.len().max(1) as u64;
        let grain = (PAGE << (2 * entries).min(8)).min(1 << share.max(PAGE).ilog2());
        let (base, mut pages, mut done) = (self.volume.base, Extents::default(), 0);
        for patch in patches {
            let start = done.max((base + patch.address) / grain * grain);
            done = (base + patch.end()).next_multiple_of(grain);
            for offset in (start..done).step_by(PAGE as usize) {
                let from = offset.saturating_sub(base).max(self.superblock.len());
                let page =
                    Extent::new(from, (offset + PAGE).saturating_sub(base).min(*end).saturating_sub(from));
                if page.len > 0 && covered.around(page).is_none() {
                    pages.insert(page, drop);
                }
            }
        }
        let fills: Vec<_> = fills.iter().filter(|it| covered.around(it.extent).is_none()).copied().collect();
        (pages.iter().collect(), self.with_space_ahead(&fills))
    }

    /// Brings the undo log up to the pending patches, and leaves room in the zone for a record of `record_len`. Says
    /// whether that needs a sync before the patches, or gives `None` if the commit cannot rely on the undo log.
    pub(super) fn cover_patches(&mut self, fills: &[Blank], record_len: u64) -> Result<Option<bool>> {
        let (mut pages, mut blanks) = self.uncovered(fills);
        if total(&pages) <= HEAVY
            && self.zone.used + undo::len(&pages, &blanks) + record_len > self.zone.place.len
        {
            // A zone that has filled grows, until it has room for many records. So a short edit has a small one.
            let (copied, used) =
                (self.interval.as_ref().map_or(0, |interval| interval.copied), self.zone.used);
            let many = (RECORDS * record_len).min((self.allocator.end() / 2).max(RECORDS / 4 * record_len));
            self.checkpoint()?;
            (pages, blanks) = self.uncovered(fills);
            let roomy = (4 * used).min(many.max(4 * copied)).clamp(*ZONE.start(), *ZONE.end());
            let wanted =
                if total(&pages) <= HEAVY { undo::len(&pages, &blanks) + roomy.max(record_len) } else { 0 };
            if self.zone.place.len < wanted && !self.make_zone(wanted)? {
                return Ok(None);
            }
        }
        if total(&pages) > HEAVY {
            return Ok(None);
        }
        let (trailer, end) = (self.trailer, self.allocator.end());
        let interval = self.interval.get_or_insert_with(|| {
            let mark = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), trailer.head) | 1;
            let (began, next_head) = (Some(Instant::now()), trailer.front());
            Interval { mark, checkpoint: trailer.head, began, end, next_head, ..Interval::default() }
        });
        if pages.is_empty() && blanks.is_empty() && interval.entries > 0 {
            return Ok(Some(false));
        }
        let places = (interval.next_head, self.zone.take(undo::len(&pages, &blanks)));
        interval.next_head =
            undo::write(&self.volume, (interval.mark, interval.checkpoint), places, (&pages, &blanks))?;
        (interval.entries, interval.copied) = (interval.entries + 1, interval.copied + total(&pages));
        pages
            .into_iter()
            .chain(blanks.iter().map(|blank| blank.extent))
            .for_each(|page| _ = interval.covered.insert(page, drop));
        Ok(Some(true))
    }

    /// Makes a zone of `len` bytes, unless the file cannot grow by that much.
    fn make_zone(&mut self, len: u64) -> Result<bool> {
        self.give_up_zone()?;
        self.zone.wanted = len;
        let start = self.allocator.end() + 2 * self.allocator.slack();
        if start + len > self.padding_end() {
            self.try_to_grow(start)?;
        }
        let fits = start + len <= self.padding_end();
        if fits {
            self.zone.place = Extent::new(self.padding_end() - len, len);
        }
        Ok(fits)
    }

    /// Makes a checkpoint, and lets the zone be ordinary padding again.
    pub(super) fn give_up_zone(&mut self) -> Result<()> {
        self.checkpoint()?;
        let Zone { place, soiled, wanted, .. } = self.zone;
        if soiled > 0 {
            let new = Extent::new(place.address, soiled);
            let old = if self.soiled.end() > self.untouched { self.soiled } else { new };
            let start = old.address.min(new.address);
            self.soiled = Extent::new(start, old.end().max(new.end()) - start);
        }
        self.zone = Zone { wanted, ..Zone::default() };
        Ok(())
    }

    /// Lists the commit's `fresh` data for its record, in pieces as it was allocated, its `fills`, and the pieces
    /// that it frees.
    pub(super) fn sum_pieces(&mut self, fresh: &[Extent], fills: &[Blank]) -> Result<Vec<Piece>> {
        let mut pieces = self.sum_fills(fills);
        let interval = self.interval.as_mut().expect("the patches are covered");
        interval.freed.clear();
        for &extent in &self.freed {
            if interval.pieces.remove(&extent.address) == Some(extent.len) {
                interval.freed.push(extent.address);
                pieces.push((extent, None));
            }
        }
        self.starts.sort_unstable();
        let (mut window, mut bytes) = (Extent::default(), Vec::new());
        for &extent in fresh {
            interval.covered.insert(extent, drop);
            let mut address = extent.address;
            while address < extent.end() {
                let next = self.starts.get(self.starts.partition_point(|&start| start <= address));
                let piece =
                    Extent::new(address, next.map_or(extent.end(), |&it| it.min(extent.end())) - address);
                let sum = if piece.len > RUN as u64 {
                    sum_of(&self.volume, &[piece])?
                } else {
                    if piece.end() > window.end() {
                        window = Extent::new(address, (extent.end() - address).min(RUN as u64));
                        bytes.resize(window.len as usize, 0);
                        self.volume.read(address, &mut bytes)?;
                    }
                    xxh3_64(&bytes[(address - window.address) as usize..][..piece.len as usize])
                };
                interval.pieces.insert(address, piece.len);
                pieces.push((piece, Some(sum)));
                address = piece.end();
            }
        }
        Ok(pieces)
    }

    /// Whether the commit that begins now must end as a checkpoint. Closing sees to its own.
    pub(super) fn is_checkpoint_due(&self, closing: bool) -> bool {
        // The syncs of the undo log do not count.
        let began = self.interval.as_ref().and_then(|interval| interval.began);
        matches!(self.safety, Safety::New | Safety::Checkpoints)
            && !closing
            && (self.was_sync_due
                || self.volume.store.is_sync_due()
                || began.is_some_and(|it| it.elapsed() >= SYNC_INTERVAL))
    }

    /// Makes a checkpoint if one `is_due`, or if much space waits for one.
    pub(super) fn checkpoint_if(&mut self, is_due: bool) -> Result<()> {
        if self.safety == Safety::New && is_due {
            self.sync()?;
            // A folder that cannot be opened is no reason to fail a commit.
            let _ = self.volume.store.sync_name();
            self.safety = Safety::Checkpoints;
        }
        if is_due || self.interval.as_ref().is_some_and(|interval| interval.holds_much(self.allocator.end()))
        {
            self.checkpoint()?;
            self.was_sync_due = false;
        }
        Ok(())
    }

    /// Puts the last commit wholly on the disk, after which nothing needs the undo log.
    pub(super) fn checkpoint(&mut self) -> Result<()> {
        if self.interval.is_none() {
            return Ok(());
        }
        self.check_tail()?;
        self.sync()?;
        self.trailer.undo = 0;
        self.trailer.write(&self.volume).inspect_err(|_| self.has_lost_writes = true)?;
        self.sync()?;
        let mut held = self.interval.take().map_or(Vec::new(), |interval| interval.held);
        // A reader that came while a record was being written there still needs it.
        if self.zone.last_commit > self.oldest_reader()? {
            let records = Extent::new(self.zone.place.address, self.zone.used);
            self.allocator.take_beyond(records);
            self.untouched = self.untouched.max(self.zone.place.address + self.zone.soiled);
            held.push(records);
            self.zone = Zone { wanted: self.zone.wanted, ..Zone::default() };
        }
        (self.zone.used, self.zone.last_commit) = (0, 0);
        self.retire(held);
        self.release()
    }
}
