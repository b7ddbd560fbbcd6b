//! The open transaction: what it has allocated, written and freed.

mod checkpoint;
mod closing;
mod commit;
mod compaction;
mod fills;
mod lease;
mod opening;
mod padding;
mod patches;
mod reuse;
mod spill;
mod tenure;
mod tombstones;

use std::collections::VecDeque;

use esker_error::{Error, Result, ensure};

use super::Volume;
use super::allocator::{Allocator, Content, Placement};
use super::extents::Extents;
use super::overlay::{Overlay, Source, Stage};
use super::trailer::Trailer;
use super::volume::{PAGE, ensure_whole};
use crate::format::Extent;
use crate::format::superblock::Superblock;

/// Neighbouring writes are merged up to this size, which stays in the processor's cache.
const RUN: usize = 256 << 10;
/// Beyond this many bytes in memory, a transaction spills to the file.
const PENDING: usize = 32 << 20;

/// What keeps the file whole through a loss of power.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Safety {
    /// The store would not outlive one.
    Needless,
    /// Nothing yet: the file is new, and was never synced.
    New,
    /// A sync every few seconds, and the undo log.
    Checkpoints,
    /// A sync for each commit.
    Durable,
}

pub struct Writer {
    pub volume: Volume,
    safety: Safety,
    /// The commits since the last checkpoint, if there are any.
    interval: Option<checkpoint::Interval>,
    zone: checkpoint::Zone,
    tenure: tenure::Tenure,
    /// Stock readers may be following, unregistered, so space that commits give up is not reused.
    pub swmr: bool,
    /// Blocks of at least the first many bytes start at a multiple of the second.
    pub alignment: (u64, u64),
    /// The error that ended writing.
    failure: Option<Error>,
    /// The last commit may be in the log without all of its patches in place.
    in_doubt: bool,
    /// A sync has failed, and may have dropped writes that a second one would not make.
    has_lost_writes: bool,
    /// A sync that was due has come before the commit that it was due for.
    was_sync_due: bool,
    /// Whether this handle has changed the file.
    begun: bool,
    /// Whether the file held nothing when it was opened.
    is_new: bool,
    /// Whether closing must leave the last commit's number in the file, for readers of an earlier one.
    needs_stamp: bool,
    superblock: Superblock,
    /// Its address is 0 until it is in the file.
    trailer: Trailer,
    opened_size: u64,
    /// A reader that knows of no log watches the file's size, so a trailer that stays must not lie before this.
    least_trailer: u64,
    /// From here on the file holds zeros, but for `soiled` and the zone.
    untouched: u64,
    soiled: Extent,
    allocator: Allocator,
    retired: VecDeque<reuse::Retired>,
    retired_len: u64,
    parked: reuse::Parked,
    /// The space of the last record, and that of its spilled bytes and of what it frees but patches. The next commit
    /// retires them, since recovery may replay the record until then.
    last_room: Option<Extent>,
    last_record: Vec<Extent>,
    pub tombstones: tombstones::Tombstones,
    /// The parts of arrays that still hold the fill value that this writer gave them.
    blanks: Overlay,

    /// Allocated by this transaction, so written directly.
    fresh: Extents,
    /// Where each of those allocations begins, if commits rely on checkpoints.
    starts: Vec<u64>,
    /// The leases that have come back, which a rollback frees.
    adopted: Vec<Extent>,
    freed: Vec<Extent>,
    /// Freed, but patched too.
    erased: Vec<Extent>,
    /// Holds spilled patches.
    scratch: Vec<Extent>,
    pending: Overlay,
    /// The weight of `pending` at which it next spills.
    spill_at: usize,
    /// How much it may gain between two spills.
    most_pending: usize,
    /// Fresh data that is not written yet, from `run_address` on.
    run: Vec<u8>,
    run_address: u64,
    /// Kept from one commit to the next for its memory.
    patches: patches::Patches,
}

impl Writer {
    /// Allocates `len` bytes, and says whether they are known to hold zeros.
    pub fn allocate(&mut self, len: u64, placement: Placement) -> Result<(u64, bool)> {
        if !self.begun {
            self.begin()?;
        }
        if !matches!(placement, Placement::Replacement) && self.holds_half() && self.allocator.would_pin(len)
        {
            self.checkpoint()?;
        }
        let most = self.most_addresses();
        // As in the stock library, paging overrides alignment.
        let (threshold, interval) = if self.page().is_some() { (0, 0) } else { self.alignment };
        let len = if placement.takes_whole_pages() {
            self.allocator.taken_by_values(Extent::new(0, len)).len
        } else {
            len
        };
        let margin = self.allocator.margin_before(len, placement);
        let end = self
            .allocator
            .end()
            .saturating_add(len)
            .saturating_add(interval)
            .saturating_add(margin + 2 * self.page().unwrap_or(0).max(PAGE));
        ensure!(end < most, Limit, "the file cannot grow by {len} bytes: its addresses end at {most}");
        let reach = self.allocator.reach(len.saturating_add(interval)).saturating_add(margin);
        if self.zone.is_reached(reach) {
            self.give_up_zone()?;
            self.try_to_grow(reach)?;
        }
        self.allocator.leave_margin(margin);
        let address = match placement {
            Placement::Anywhere | Placement::Values | Placement::Heap | Placement::Replacement
                if interval > 1 && len >= threshold =>
            {
                self.allocator.aligned(len, interval)
            }
            _ => self.allocator.allocate(len, placement),
        };
        self.fresh.insert(Extent::new(address, len), drop);
        if self.safety == Safety::Checkpoints {
            self.starts.push(address);
        }
        if self.allocator.end() > self.trailer.front() {
            self.grow(self.allocator.end())?;
        }
        Ok((address, self.touch(Extent::new(address, len))?))
    }

    /// The size of a page, if the file is paged.
    pub fn page(&self) -> Option<u64> {
        self.allocator.page()
    }

    /// Notes what the page of `block` holds, so that a paged file can reuse its holes for the like.
    pub fn learn(&mut self, block: Extent, content: Content) {
        if let (true, Some(pages)) = (self.holds(block), &mut self.allocator.pages) {
            pages.learn(block, content);
        }
    }

    /// From now on, a file that has its metadata first puts global heaps among the values.
    pub fn begin_values(&mut self) {
        self.allocator.pages.iter_mut().for_each(|pages| pages.put_heaps_with(Content::Values));
    }

    /// Where the metadata of a new paged file ends, and how many bytes before that are unused.
    pub fn metadata_span(&self) -> (u64, u64) {
        self.allocator.metadata_span()
    }

    fn most_addresses(&self) -> u64 {
        1 << (8 * u32::from(self.superblock.sizes.address)).min(62)
    }

    fn sync(&mut self) -> Result<()> {
        self.was_sync_due |= self.volume.store.is_sync_due();
        self.volume.store.sync().inspect_err(|_| self.has_lost_writes = true)
    }

    pub fn is_durable(&self) -> bool {
        self.safety == Safety::Durable
    }

    fn sync_if_durable(&mut self) -> Result<()> {
        if self.is_durable() { self.sync() } else { Ok(()) }
    }

    /// Syncs a file that has something to lose.
    fn barrier(&mut self) -> Result<()> {
        if matches!(self.safety, Safety::Checkpoints | Safety::Durable) { self.sync() } else { Ok(()) }
    }

    pub fn last_commit(&self) -> u64 {
        self.trailer.head
    }

    /// Whether no commit refers to `extent` yet.
    pub fn is_fresh(&self, extent: Extent) -> bool {
        self.fresh.around(extent).is_some()
    }

    /// Whether this transaction has written to `extent`, and is still to put that in the file.
    pub fn is_patched(&self, extent: Extent) -> bool {
        self.pending.overlapping(extent).next().is_some()
    }

    /// Writes fresh space, or notes a patch for `stage` of the commit.
    pub fn write(&mut self, address: u64, bytes: &[u8], stage: Stage) -> Result<()> {
        let extent = Extent::of(address, bytes);
        let (mut stage, mut page) = (stage, self.volume.page_of(address));
        if self.is_fresh(extent) {
            if stage == Stage::Data {
                self.forget_blank(extent);
                return self.write_fresh_data(extent, bytes);
            }
            stage = Stage::Fresh;
        } else {
            ensure_whole(extent, address >= self.superblock.len() && extent.end() <= self.allocator.end())?;
        }
        if stage == Stage::Data {
            match self.fillable(extent) {
                // A fill must not be joined to one in other blank space.
                Some(blank) if blank.address > page.address => {
                    (stage, page) = (Stage::Fill, Extent::new(blank.address, page.end() - blank.address))
                }
                Some(_) => stage = Stage::Fill,
                None => self.forget_blank(extent),
            }
        }
        if self.spills_at_once(bytes.len(), stage) {
            return self.spill_patch(address, bytes);
        }
        self.pending.write(address, bytes, stage, page);
        if self.pending.weight() > self.spill_at {
            self.spill()?;
        }
        Ok(())
    }

    fn write_fresh_data(&mut self, extent: Extent, bytes: &[u8]) -> Result<()> {
        let run = Extent::of(self.run_address, &self.run);
        if run.address <= extent.address && extent.end() <= run.end() {
            self.run[(extent.address - run.address) as usize..][..bytes.len()].copy_from_slice(bytes);
            return Ok(());
        }
        self.pending.remove(extent);
        if extent.address != run.end() || self.run.len() + bytes.len() > RUN {
            self.flush_run()?;
            self.run_address = extent.address;
        }
        if bytes.len() > RUN / 4 && self.run.is_empty() {
            return self.write_early(extent.address, bytes);
        }
        self.run.extend_from_slice(bytes);
        Ok(())
    }

    fn flush_run(&mut self) -> Result<()> {
        if !self.run.is_empty() {
            let run = std::mem::take(&mut self.run);
            let written = self.write_early(self.run_address, &run);
            self.run = run;
            written?;
            self.run.clear();
        }
        Ok(())
    }

    /// Writes everything fresh to the file.
    fn flush_fresh(&mut self) -> Result<()> {
        self.flush_run()?;
        for (address, piece) in self.pending.extract(|piece| piece.stage == Stage::Fresh) {
            if let Source::Memory(bytes) = piece.source {
                self.write_fresh_data(Extent::of(address, &bytes), &bytes)?;
            }
        }
        self.flush_run()
    }

    fn holds(&self, extent: Extent) -> bool {
        extent.len > 0 && extent.address >= self.superblock.len() && extent.end() <= self.allocator.end()
    }

    /// Gives up space: at once if it is fresh, else when no reader needs it.
    pub fn free(&mut self, extent: Extent) {
        if !self.holds(extent) {
            return;
        }
        self.pending.remove(extent);
        self.forget_blank(extent);
        if self.fresh.remove(extent).is_some() {
            self.allocator.free(extent);
        } else {
            self.freed.push(extent);
        }
    }

    /// As [`Self::free`], for a whole block of values or a global heap.
    pub fn free_values(&mut self, block: Extent) {
        self.free(self.allocator.taken_by_values(block));
    }

    /// Gives up a structure's space and zeroes its signature, so that whatever still has its address finds nothing.
    /// Its first byte stays as a tombstone.
    pub fn erase(&mut self, extent: Extent) -> Result<()> {
        const BLANK: [u8; 4] = [0; 4];
        if !self.holds(extent) || extent.len < BLANK.len() as u64 {
            return Ok(());
        }
        if !self.begun {
            self.begin()?;
        }
        let rest = Extent::new(extent.address + 1, extent.len - 1);
        self.learn(extent, Content::Metadata);
        self.tombstones.add(extent.address);
        self.pending.remove(extent);
        if self.is_fresh(extent) {
            self.free(rest);
            return self.write_early(extent.address, &BLANK);
        }
        self.erased.push(rest);
        self.write(extent.address, &BLANK, Stage::Erasure)
    }

    pub fn read_up_to(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let len = self.volume.read_up_to(address, buffer)?;
        self.check_inherited()?;
        let buffer = &mut buffer[..len];
        let from = address.max(self.run_address);
        let to = Extent::of(address, buffer).end().min(Extent::of(self.run_address, &self.run).end());
        if from < to {
            let run = &self.run[(from - self.run_address) as usize..(to - self.run_address) as usize];
            buffer[(from - address) as usize..][..run.len()].copy_from_slice(run);
        }
        self.pending.apply(&self.volume, address, buffer)?;
        Ok(len)
    }

    /// Forgets the transaction's changes.
    pub fn rollback(&mut self) {
        if self.in_doubt {
            return;
        }
        for extent in std::mem::take(&mut self.fresh).iter().chain(std::mem::take(&mut self.adopted)) {
            self.forget_blank(extent);
            self.allocator.free(extent);
        }
        self.start_transaction();
    }

    /// Holds fewer bytes of metadata in memory than is usual.
    pub fn limit_pending(&mut self, bytes: usize) {
        self.most_pending = bytes.min(PENDING);
        self.spill_at = self.spill_at.min(self.most_pending);
    }

    fn start_transaction(&mut self) {
        self.fresh = Extents::default();
        self.pending = Overlay::default();
        self.spill_at = self.most_pending;
        self.starts.clear();
        self.adopted.clear();
        self.tenure.sample = None;
        self.freed.clear();
        self.erased.clear();
        self.tombstones.start_transaction();
        self.scratch.clear();
        self.limit_blanks();
        self.run.clear();
    }

    /// Refuses all further writing.
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Nothing from here on is in use.
    pub fn end(&self) -> u64 {
        self.allocator.end()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether a rollback would take away what is at `address`.
    pub fn is_undone(&self, address: u64) -> bool {
        !self.in_doubt && self.is_fresh(Extent::new(address, 1))
    }
}
