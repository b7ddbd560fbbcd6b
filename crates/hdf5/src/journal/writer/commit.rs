//! Making a transaction the file's last commit.

use esker_error::Result;

use super::Writer;
use crate::format::Extent;
use crate::journal::allocator::Placement;
use crate::journal::record::{Builder, sum_of};
use crate::journal::trailer::Trailer;

/// A durable commit with more new data than this syncs it first, which is cheaper than summing it.
const MOST_UNSYNCED: u64 = 16 << 20;
/// The most space kept for readers of old commits, beyond that of the last.
const RETENTION: u64 = 256 << 20;

impl Writer {
    /// Commits. `deletes` says that the transaction deleted an object, and `notes` go into the record.
    pub fn commit(&mut self, deletes: bool, notes: &[u64]) -> Result<()> {
        if self.pending.is_empty() && self.fresh.is_empty() && self.freed.is_empty() {
            return Ok(());
        }
        self.flush_fresh()?;
        let commit = self.trailer.head + 1;
        let mut record = Builder::new(commit, self.trailer.record, notes);
        let widest_gap = self.log_patches(&mut record)?;

        let mut unsynced = Vec::new();
        if self.durable {
            unsynced.extend(self.fresh.iter());
            if unsynced.iter().map(|extent| extent.len).sum::<u64>() > MOST_UNSYNCED {
                self.volume.store.sync()?;
                unsynced.clear();
            }
        }
        let sum = if unsynced.is_empty() { 0 } else { sum_of(&self.volume, &unsynced)? };
        let record = record.finish(&unsynced, sum);
        // A record must not fit between two merged patches, whose bytes have been read already.
        let room = (record.len() as u64).max(widest_gap + 1).next_multiple_of(512);
        let address = self.allocate(room, Placement::Anywhere)?.0;
        self.volume.write(address, &record)?;

        self.in_doubt = true;
        let before = self.trailer;
        self.trailer = Trailer {
            head: commit,
            last_deletion: if deletes { commit } else { before.last_deletion },
            record: Extent::of(address, &record),
            previous: before.record,
            end: self.allocator.end(),
            ..before
        };
        self.trailer.write(&self.volume)?;
        self.sync_if_durable()?;
        // The commit has happened. What follows only brings the file into line with it.
        self.patches.apply(&self.volume)?;
        // These patches are safe from a loss of power only after the next sync, and recovery may replay them even
        // later, once their record's space is free. A record has a checksum to show that; spilled bytes have none.
        let awaits_sync = self.durable && self.scratch.is_empty();
        if !awaits_sync {
            self.sync_if_durable()?;
        }
        self.trailer.applied = commit - u64::from(awaits_sync);

        let mut retired = std::mem::replace(&mut self.last_record, std::mem::take(&mut self.scratch));
        self.last_record.push(Extent::new(address, room));
        if self.swmr { &mut self.parked } else { &mut retired }.append(&mut self.freed);
        self.erased.extend(self.tombstones.commit());
        if self.swmr { &mut self.parked } else { &mut self.last_record }.append(&mut self.erased);
        self.retire(commit, retired);
        self.start_transaction();
        self.release()?;
        self.in_doubt = false;
        Ok(())
    }

    /// The oldest commit that a reader has registered, or else the last.
    pub(super) fn oldest_reader(&self) -> Result<u64> {
        let Trailer { first, head, .. } = self.trailer;
        let Some(locks) = self.volume.store.locks() else { return Ok(head) };
        // A number that is not of this log belongs to a reader that came before it.
        if locks.any_reader(head + 1..u64::MAX)?.is_some() {
            return Ok(first);
        }
        let mut oldest = head;
        while let Some(older) = locks.any_reader(0..oldest)? {
            oldest = older;
        }
        Ok(oldest.max(first))
    }

    /// Makes free what no reader needs, or is past the retention, and tells readers how far back they can see.
    pub(super) fn release(&mut self) -> Result<()> {
        let oldest = self.oldest_reader()?;
        let mut released = Vec::new();
        while let Some(retired) = self.retired.front() {
            if retired.commit > oldest && (self.retired_len <= RETENTION || self.retired.len() == 1) {
                break;
            }
            self.trailer.floor = self.trailer.floor.max(retired.commit);
            self.retired_len -= retired.extents.iter().map(|extent| extent.len).sum::<u64>();
            released.extend(self.retired.pop_front());
        }
        self.trailer.write(&self.volume)?;
        released
            .into_iter()
            .flat_map(|retired| retired.extents)
            .for_each(|extent| self.allocator.free(extent));
        Ok(())
    }
}
