//! Removing the log and the padding when the writer leaves.

use esker_error::Result;

use super::Writer;
use crate::format::Extent;
use crate::journal::trailer::Trailer;
use crate::journal::{WORD, free_list};

/// A new file with less free space than this gets no list of it.
const WORTH_LISTING: u64 = 4096;
/// Each page of packed structures ends in a hole that is shorter than this.
const SLIVER: u64 = 512;
/// More slivers go unlisted, or the next writer's first commit would cost more for every object in the file.
const MOST_SLIVERS: usize = 64;

impl Writer {
    /// Drops any open transaction. The log stays only for a commit in doubt, or for a reader of an older one.
    pub fn close(&mut self) -> Result<()> {
        // A sync that has failed may have dropped patches that a second one would not write.
        if self.in_doubt || !self.begun || (self.durable && self.has_failed()) {
            return Ok(());
        }
        self.rollback();
        if self.trailer.address == 0 {
            return Ok(());
        }
        if self.trailer.applied != self.trailer.head {
            self.volume.store.sync()?;
            self.trailer.applied = self.trailer.head;
        }
        let last_record = std::mem::take(&mut self.last_record);
        self.retire(self.trailer.head, last_record);
        self.release()?;
        self.sync_if_durable()?;

        let mut holes = self.allocator.all_holes();
        let is_sliver = |hole: &Extent| {
            hole.len < WORD || (hole.len < SLIVER && self.volume.page_of(hole.address).end() == hole.end())
        };
        if holes.iter().filter(|hole| is_sliver(hole)).count() > MOST_SLIVERS {
            holes.retain(|hole| !is_sliver(hole));
        }
        holes.extend(self.retired.iter().flat_map(|retired| &retired.extents).chain(&self.parked));
        holes.extend(self.tombstones.as_holes());
        let mut end = self.allocator.end();
        let listed =
            holes.iter().map(|hole| hole.len).sum::<u64>() >= if self.is_new { WORTH_LISTING } else { 1 };
        let keeps_log = !self.retired.is_empty() || self.oldest_reader()? < self.trailer.head;
        if keeps_log {
            let padded = (end + free_list::len(holes.len() + 1))
                .max(self.least_trailer)
                .next_multiple_of(Trailer::LEN);
            holes.push(Extent::new(end, padded - free_list::len(holes.len() + 1) - end));
            end = padded;
        } else if listed {
            end += free_list::len(holes.len());
        }
        // The list is a courtesy to the next writer: without room for it, the file is still whole.
        let fits = end == self.trailer.address || end + Trailer::LEN <= self.trailer.address;
        if !fits && keeps_log {
            if self.grow(end + Trailer::LEN).is_err() {
                return Ok(());
            }
        } else if !fits {
            self.set_end(self.trailer.address)?;
            self.sync_if_durable()?;
            self.volume.set_size(self.trailer.address)?;
            self.sync_if_durable()?;
        }
        if (keeps_log || listed) && self.write_list(&holes, end).is_err() {
            if keeps_log {
                return Ok(());
            }
            end = self.allocator.end();
        }
        if keeps_log {
            self.trailer = Trailer { address: end, end, ..self.trailer };
            self.trailer.write(&self.volume)?;
            self.sync_if_durable()?;
        }
        self.set_end(if keeps_log { self.trailer.recorded_end() } else { end })?;
        self.sync_if_durable()?;
        self.volume.set_size(end + if keeps_log { Trailer::LEN } else { 0 })?;
        self.sync_if_durable()
    }

    fn write_list(&self, holes: &[Extent], end: u64) -> Result<()> {
        self.volume.write(end - free_list::len(holes.len()), &free_list::encode(holes, end))?;
        if end > self.trailer.address { self.sync_if_durable() } else { Ok(()) }
    }
}
