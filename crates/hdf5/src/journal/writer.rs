//! The open transaction: what it has allocated, written and freed.

use std::collections::VecDeque;

use esker_error::{Error, Result, ensure};

use super::allocator::{Allocator, Placement};
use super::extents::Extents;
use super::overlay::{Overlay, Piece, Source, Stage};
use super::recovery::Recovery;
use super::snapshot::RECOVERED;
use super::trailer::Trailer;
use super::volume::{PAGE, ensure_whole};
use super::{Volume, free_list};
use crate::format::Extent;
use crate::format::superblock::Superblock;

/// Neighbouring writes are merged up to this size, which stays in the processor's cache.
pub(super) const RUN: usize = 256 << 10;
/// Beyond this many bytes in memory, a transaction spills to the file.
const PENDING: usize = 32 << 20;

/// Space that a commit gave up, which readers of earlier commits still need.
pub(super) struct Retired {
    pub commit: u64,
    pub extents: Vec<Extent>,
}

pub struct Writer {
    pub volume: Volume,
    pub durable: bool,
    /// Stock readers may be following, unregistered, so space that commits give up is not reused.
    pub swmr: bool,
    /// Blocks of at least the first many bytes start at a multiple of the second.
    pub alignment: (u64, u64),
    /// The error that ended writing.
    pub(super) failure: Option<Error>,
    /// The last commit may be in the log without all of its patches in place.
    pub(super) in_doubt: bool,
    /// Whether this handle has changed the file.
    pub(super) begun: bool,
    /// Whether the file held nothing when it was opened.
    pub(super) is_new: bool,
    pub(super) superblock: Superblock,
    /// Its address is 0 until it is in the file.
    pub(super) trailer: Trailer,
    opened_size: u64,
    /// A reader that knows of no log watches the file's size, so a trailer that stays must not lie before this.
    pub(super) least_trailer: u64,
    /// From here on the file holds zeros.
    untouched: u64,
    pub(super) allocator: Allocator,
    pub(super) retired: VecDeque<Retired>,
    pub(super) retired_len: u64,
    /// What `swmr` keeps from reuse.
    pub(super) parked: Vec<Extent>,
    /// The space of the last record, which is retired with the next commit.
    pub(super) last_record: Vec<Extent>,

    /// Allocated by this transaction, so written directly.
    pub(super) fresh: Extents,
    pub(super) freed: Vec<Extent>,
    /// Holds spilled patches.
    pub(super) scratch: Vec<Extent>,
    pub(super) pending: Overlay,
    /// The weight of `pending` at which it next spills.
    spill_at: usize,
    /// How much it may gain between two spills.
    most_pending: usize,
    /// Fresh data that is not written yet, from `run_address` on.
    run: Vec<u8>,
    run_address: u64,
}

impl Writer {
    /// Takes over a file of `size` bytes, finishing its log if it has one. Says whether patches were replayed.
    pub fn open(volume: Volume, superblock: Superblock, size: u64, durable: bool) -> Result<(Self, bool)> {
        ensure!(
            !superblock.has_stock_writer(),
            Locked,
            "another library is writing the file, or died writing it; if it died, run `esker repair`"
        );
        let (mut trailer, mut replayed) = (Trailer::new(), false);
        let mut end = superblock.end;
        if let Some(found) = if size > end { Trailer::read(&volume, size)?.1 } else { None } {
            let recovery = Recovery::plan(&volume, found, false)?;
            (trailer, replayed) = (recovery.trailer, !recovery.patches.is_empty());
            if trailer != found {
                recovery.apply(&volume)?;
                volume.store.sync()?;
                trailer.write(&volume)?;
                volume.store.sync()?;
            }
            end = trailer.end;
        }
        volume.store.locks().map_or(Ok(()), |locks| locks.register(RECOVERED))?;
        let mut writer = Self {
            allocator: Allocator::new(volume.base, end),
            volume,
            durable,
            swmr: false,
            alignment: (0, 0),
            failure: None,
            in_doubt: false,
            begun: false,
            is_new: false,
            superblock,
            trailer,
            opened_size: size,
            least_trailer: if trailer.address == 0 { size } else { trailer.address },
            untouched: size,
            retired: VecDeque::new(),
            retired_len: 0,
            parked: Vec::new(),
            last_record: Vec::new(),
            fresh: Extents::default(),
            freed: Vec::new(),
            scratch: Vec::new(),
            pending: Overlay::default(),
            spill_at: PENDING,
            most_pending: PENDING,
            run: Vec::new(),
            run_address: 0,
        };
        // A log that was left behind is removed at close, even if nothing else is written.
        if trailer.address != 0 {
            // The last writer may have died as it moved the trailer, or as it closed.
            if writer.superblock.end != trailer.address {
                writer.set_end(trailer.address)?;
            }
            writer.begin()?;
        }
        Ok((writer, replayed))
    }

    /// Starts a file whose first bytes are `superblock` and its root group's `header`.
    pub fn create(volume: Volume, mut superblock: Superblock, header: &[u8], durable: bool) -> Result<Self> {
        let size = superblock.len() + header.len() as u64;
        superblock.end = size;
        volume.write(0, &[superblock.encode(volume.base), header].concat())?;
        if durable {
            volume.store.sync()?;
            volume.store.sync_name()?;
        }
        Ok(Self { is_new: true, begun: true, ..Self::open(volume, superblock, size, durable)?.0 })
    }

    /// Takes over the holes that the last writer listed.
    fn begin(&mut self) -> Result<()> {
        self.begun = true;
        let holes = free_list::take(&self.volume, self.allocator.end())?;
        if self.durable && !holes.is_empty() {
            self.volume.store.sync()?;
        }
        if self.trailer.address == 0 {
            holes.into_iter().for_each(|hole| self.allocator.free(hole));
            return Ok(());
        }
        self.retire(self.trailer.head, holes);
        self.release()
    }

    pub(super) fn retire(&mut self, commit: u64, extents: Vec<Extent>) {
        self.retired_len += extents.iter().map(|extent| extent.len).sum::<u64>();
        self.retired.push_back(Retired { commit, extents });
    }

    /// Allocates `len` bytes, and says whether they are known to hold zeros.
    pub fn allocate(&mut self, len: u64, placement: Placement) -> Result<(u64, bool)> {
        if !self.begun {
            self.begin()?;
        }
        let most = self.most_addresses();
        let (threshold, interval) = self.alignment;
        let end = self.allocator.end().saturating_add(len).saturating_add(interval).saturating_add(2 * PAGE);
        ensure!(end < most, Limit, "the file cannot grow by {len} bytes: its addresses end at {most}");
        let address = match placement {
            Placement::Anywhere if interval > 1 && len >= threshold => self.allocator.aligned(len, interval),
            _ => self.allocator.allocate(len, placement),
        };
        self.fresh.insert(Extent::new(address, len), drop);
        if self.allocator.end() > self.trailer.address {
            self.grow(self.allocator.end())?;
        }
        let zeros = address >= self.untouched;
        self.untouched = self.untouched.max(address + len);
        Ok((address, zeros))
    }

    fn most_addresses(&self) -> u64 {
        1 << (8 * u32::from(self.superblock.sizes.address)).min(62)
    }

    /// Moves the trailer and the superblock's end well past `end`, so that a stock reader that opens the file at
    /// any moment finds all that it refers to.
    pub(super) fn grow(&mut self, end: u64) -> Result<()> {
        let (old, most) = (self.trailer, self.most_addresses());
        let size = if old.address == 0 { self.opened_size } else { old.address + Trailer::LEN };
        let needed = end.max(size).next_multiple_of(Trailer::LEN);
        let padded = (needed + (needed / 4).clamp(64 << 10, 256 << 20)).next_multiple_of(PAGE);
        // While the trailer moves, a loss of power may lose it, so nothing may depend on it.
        self.sync_if_durable()?;
        let place = |address: u64| {
            let moved =
                Trailer { address, end: if old.address == 0 { self.superblock.end } else { old.end }, ..old };
            moved
                .write(&self.volume)
                .map(|()| moved)
                .or_else(|error| self.volume.set_size(size).and(Err(error)))
        };
        self.trailer =
            place(if padded < most - PAGE { padded } else { needed }).or_else(|_| place(needed))?;
        self.sync_if_durable()?;
        if old.address != 0 {
            self.volume.write(old.address, &[0; Trailer::LEN as usize])?;
        }
        self.set_end(self.trailer.address)
    }

    pub(super) fn set_end(&mut self, end: u64) -> Result<()> {
        self.superblock.end = end;
        self.volume.write(0, self.superblock.encode(self.volume.base))
    }

    pub(super) fn sync_if_durable(&self) -> Result<()> {
        if self.durable { self.volume.store.sync() } else { Ok(()) }
    }

    /// Whether no commit refers to `extent` yet.
    pub fn is_fresh(&self, extent: Extent) -> bool {
        self.fresh.around(extent).is_some()
    }

    /// Writes fresh space, or notes a patch for `stage` of the commit.
    pub fn write(&mut self, address: u64, bytes: &[u8], stage: Stage) -> Result<()> {
        let extent = Extent::of(address, bytes);
        if !self.is_fresh(extent) {
            let inside = address >= self.superblock.len() && extent.end() <= self.allocator.end();
            ensure_whole(extent, inside)?;
            self.pending.write(address, bytes, stage);
        } else if stage == Stage::Data {
            return self.write_fresh_data(extent, bytes);
        } else {
            self.pending.write(address, bytes, Stage::Fresh);
        }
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
            return self.volume.write(extent.address, bytes);
        }
        self.run.extend_from_slice(bytes);
        Ok(())
    }

    fn flush_run(&mut self) -> Result<()> {
        if !self.run.is_empty() {
            self.volume.write(self.run_address, &self.run)?;
            self.run.clear();
        }
        Ok(())
    }

    /// Writes everything fresh to the file.
    pub(super) fn flush_fresh(&mut self) -> Result<()> {
        self.flush_run()?;
        for (address, piece) in self.pending.extract(|piece| piece.stage == Stage::Fresh) {
            if let Source::Memory(bytes) = piece.source {
                self.write_fresh_data(Extent::of(address, &bytes), &bytes)?;
            }
        }
        self.flush_run()
    }

    /// Moves patches to data into fresh space. Patches to metadata stay: the objects that make them are bounded.
    fn spill(&mut self) -> Result<()> {
        let in_memory =
            |piece: &Piece| piece.stage == Stage::Data && matches!(piece.source, Source::Memory(_));
        let len = self
            .pending
            .iter()
            .filter(|(_, piece)| in_memory(piece))
            .map(|(_, piece)| piece.source.len())
            .sum();
        if len > 0 {
            let mut at = self.allocate(len, Placement::Anywhere)?.0;
            self.scratch.push(Extent::new(at, len));
            for (address, piece) in self.pending.extract(in_memory) {
                if let Source::Memory(bytes) = piece.source {
                    self.write_fresh_data(Extent::of(at, &bytes), &bytes)?;
                    self.pending.put_over(address, Source::Spilled(Extent::of(at, &bytes)), Stage::Data);
                    at += bytes.len() as u64;
                }
            }
        }
        self.flush_fresh()?;
        self.spill_at = self.pending.weight() + self.most_pending;
        Ok(())
    }

    /// Gives up space: at once if it is fresh, else when no reader needs it.
    pub fn free(&mut self, extent: Extent) {
        if extent.len == 0 || extent.address < self.superblock.len() || extent.end() > self.allocator.end() {
            return;
        }
        self.pending.remove(extent);
        if self.fresh.remove(extent).is_some() {
            self.allocator.free(extent);
        } else {
            self.freed.push(extent);
        }
    }

    pub(super) fn read_up_to(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let len = self.volume.read_up_to(address, buffer)?;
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
        for extent in std::mem::take(&mut self.fresh).iter() {
            self.allocator.free(extent);
        }
        self.start_transaction();
    }

    /// Holds fewer bytes of metadata in memory than is usual.
    pub fn limit_pending(&mut self, bytes: usize) {
        self.most_pending = bytes.min(PENDING);
        self.spill_at = self.spill_at.min(self.most_pending);
    }

    pub(super) fn start_transaction(&mut self) {
        self.fresh = Extents::default();
        self.pending = Overlay::default();
        self.spill_at = self.most_pending;
        self.freed.clear();
        self.scratch.clear();
        self.run.clear();
    }

    /// Refuses all further writing.
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether a rollback would take away what is at `address`.
    pub fn is_undone(&self, address: u64) -> bool {
        !self.in_doubt && self.is_fresh(Extent::new(address, 1))
    }
}
