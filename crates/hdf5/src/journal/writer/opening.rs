//! Taking a file over for writing.

use std::collections::VecDeque;

use esker_error::{Result, ensure};

use super::tenure::{Tenure, refuse_rival};
use super::{PENDING, Safety, Writer};
use crate::format::Extent;
use crate::format::superblock::Superblock;
use crate::journal::allocator::Allocator;
use crate::journal::extents::Extents;
use crate::journal::overlay::Overlay;
use crate::journal::recovery::Recovery;
use crate::journal::snapshot::RECOVERED;
use crate::journal::tail::{Tail, fingerprint};
use crate::journal::trailer::Trailer;
use crate::journal::{Volume, free_list};

impl Writer {
    /// Takes over a file of `size` bytes, finishing its log if it has one. Says whether patches were replayed.
    pub fn open(volume: Volume, superblock: Superblock, size: u64, durable: bool) -> Result<(Self, bool)> {
        ensure!(
            !superblock.has_stock_writer(),
            Locked,
            "another library is writing the file, or died writing it; if it died, run `esker repair`"
        );
        let plain = if size > superblock.end { None } else { Tail::without_log(&volume, size)? };
        let tail = plain.map_or_else(|| Tail::read(&volume, size), Ok)?;
        ensure!(tail.size == size, Locked, "another writer is changing the file");
        // The clock keeps a file's numbers apart from those of any that had its name before. No reader sees a draft's,
        // so its bytes can be the same each time.
        let now = std::time::UNIX_EPOCH.elapsed().ok().filter(|_| !volume.store.is_draft());
        let now = now.unwrap_or_default().as_micros() as u64;
        let first = tail.number().unwrap_or((now % (1 << 29) + 1) << 32 | u64::from(fingerprint(size)));
        let (mut trailer, mut replayed) = (Trailer::new(first), false);
        let mut end = superblock.end;
        if let Some(found) = tail.trailer {
            refuse_rival(&volume, &found)?;
            let recovery = Recovery::plan(&volume, found, false)?;
            (trailer, replayed) = (recovery.trailer, !recovery.patches.is_empty());
            if trailer != found {
                trailer = recovery.finish(&volume, found)?;
            }
            end = trailer.end;
        }
        volume.store.locks().map_or(Ok(()), |locks| locks.register(RECOVERED))?;
        let page = volume.page_size(&superblock)?;
        let mut writer = Self {
            allocator: Allocator::new(volume.base, end, page),
            safety: match (durable, volume.store.outlives_power()) {
                (true, _) => Safety::Durable,
                (false, true) => Safety::Checkpoints,
                (false, false) => Safety::Needless,
            },
            interval: None,
            zone: Default::default(),
            tenure: Tenure::take(&volume, &trailer, tail)?,
            volume,
            swmr: false,
            alignment: (0, 0),
            failure: None,
            in_doubt: false,
            has_lost_writes: false,
            was_sync_due: false,
            begun: false,
            is_new: false,
            needs_stamp: tail.number().is_some(),
            superblock,
            trailer,
            opened_size: size,
            least_trailer: if trailer.address == 0 { size } else { trailer.address },
            untouched: size,
            soiled: Extent::default(),
            retired: VecDeque::new(),
            retired_len: 0,
            parked: Default::default(),
            last_room: None,
            last_record: Vec::new(),
            tombstones: Default::default(),
            blanks: Overlay::default(),
            fresh: Extents::default(),
            starts: Vec::new(),
            adopted: Vec::new(),
            freed: Vec::new(),
            erased: Vec::new(),
            scratch: Vec::new(),
            pending: Overlay::default(),
            spill_at: PENDING,
            most_pending: PENDING,
            run: Vec::new(),
            run_address: 0,
            patches: Default::default(),
        };
        // A log that was left behind is removed at close, even if nothing else is written.
        if trailer.address != 0 {
            // The last writer may have died as it moved the trailer, or as it closed, or have kept a log of version 1.
            if writer.superblock.end != trailer.recorded_end(page) || writer.superblock.is_flagged() {
                trailer.write(&writer.volume)?;
                writer.barrier()?;
                writer.set_end(trailer.recorded_end(page))?;
                writer.barrier()?;
            }
            writer.begin()?;
        }
        Ok((writer, replayed))
    }

    /// Starts a file whose first bytes are `superblock` and `headers`. A paged one keeps its `front` for metadata.
    pub fn create(
        volume: Volume,
        mut superblock: Superblock,
        headers: &[u8],
        front: Option<u64>,
        durable: bool,
    ) -> Result<Self> {
        let size = superblock.len() + headers.len() as u64;
        superblock.end = size;
        volume.write(0, &[superblock.encode(volume.base), headers].concat())?;
        if durable {
            volume.store.sync()?;
            volume.store.sync_name()?;
        }
        let writer = Self::open(volume, superblock, size, durable)?.0;
        let safety = if writer.safety == Safety::Checkpoints { Safety::New } else { writer.safety };
        let mut writer = Self { is_new: true, begun: true, safety, ..writer };
        if writer.page().is_some() {
            writer.allocator.start_pages(front);
            writer.grow(writer.allocator.end())?;
        }
        Ok(writer)
    }

    /// Takes over the holes that the last writer listed.
    pub(super) fn begin(&mut self) -> Result<()> {
        self.check_tail()?;
        self.begun = true;
        let listed = free_list::take(&self.volume, self.allocator.end())?;
        // Without a trailer, the file grows before anything is written, and that syncs.
        if self.trailer.address != 0 && !listed.is_empty() {
            self.barrier()?;
        }
        let mut holes = Vec::new();
        for (hole, state) in listed {
            state.content.into_iter().for_each(|content| self.learn(hole, content));
            // Or else each writer would start new pages while one reader stays.
            if state.is_ready && self.page().is_some() {
                self.allocator.free(hole);
            } else {
                holes.push(hole);
            }
        }
        self.tombstones.take_from(&mut holes);
        // A stock reader may have had the file open since before the holes were made.
        self.parked.add(holes);
        self.unpark(0, true)?;
        let holes = std::mem::take(&mut self.last_record);
        if self.trailer.address == 0 {
            holes.into_iter().for_each(|hole| self.allocator.free(hole));
            return Ok(());
        }
        self.retire(holes);
        self.release()
    }
}
