//! Making a transaction the file's last commit.

use std::ops::Range;

use esker_error::Result;

use super::{RUN, Writer};
use crate::format::Extent;
use crate::journal::allocator::Placement;
use crate::journal::overlay::{Piece, Source, Stage};
use crate::journal::record::{Builder, sum_of};
use crate::journal::trailer::Trailer;

/// Patches this near each other go in one write, with the unchanged bytes between them.
const GAP: u64 = 1024;
/// A durable commit with more new data than this syncs it first, which is cheaper than summing it.
const MOST_UNSYNCED: u64 = 16 << 20;
/// The most space kept for readers of old commits, beyond that of the last.
const RETENTION: u64 = 256 << 20;
/// The most memory for merged patches that is kept for the next commit, which spares it page faults.
const KEPT: usize = 16 << 20;

/// Where the bytes of one write are.
enum Write {
    Merged(Range<usize>),
    Spilled(Extent),
}

impl Writer {
    /// Commits. `deletes` says that the transaction deleted an object, and `notes` go into the record.
    pub fn commit(&mut self, deletes: bool, notes: &[u64]) -> Result<()> {
        if self.pending.is_empty() && self.fresh.is_empty() && self.freed.is_empty() {
            return Ok(());
        }
        self.flush_fresh()?;
        let commit = self.trailer.head + 1;
        let mut record = Builder::new(commit, self.trailer.record, notes);
        let writes = self.log_patches(&mut record)?;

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
        let room = (record.len() as u64).max(GAP + 1).next_multiple_of(512);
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
        for (address, write) in writes {
            match write {
                Write::Merged(range) => self.volume.write(address, &self.merged[range])?,
                Write::Spilled(extent) => self.volume.copy(extent, address)?,
            }
        }
        self.merged.clear();
        self.merged.shrink_to(KEPT);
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
        if self.swmr { &mut self.parked } else { &mut self.last_record }.append(&mut self.erased);
        self.retire(commit, retired);
        self.start_transaction();
        self.release()?;
        self.in_doubt = false;
        Ok(())
    }

    /// Logs each patch, and returns the writes that apply them, in order.
    fn log_patches(&mut self, record: &mut Builder) -> Result<Vec<(u64, Write)>> {
        // The old bytes of spilled patches are spilled too.
        let spilled = |(_, piece): &(u64, &Piece)| matches!(piece.source, Source::Spilled(_));
        let len: u64 = self.pending.iter().filter(spilled).map(|(_, piece)| piece.source.len()).sum();
        let mut old_at = 0;
        if len > 0 {
            let room = len.max(GAP + 1);
            old_at = self.allocate(room, Placement::Anywhere)?.0;
            self.scratch.push(Extent::new(old_at, room));
        }

        let pieces: Vec<_> = self.pending.iter().collect();
        let mut groups: Vec<(Stage, &[(u64, &Piece)])> = Vec::new();
        let mut rest = &pieces[..];
        while let Some(&(start, first)) = rest.first() {
            let joins = |pair: &[(u64, &Piece)]| {
                let gap = pair[1].0 - pair[0].0 - pair[0].1.source.len();
                !pair.iter().any(spilled)
                    && pair[1].1.stage == first.stage
                    && gap <= GAP
                    && pair[1].0 - start < RUN as u64
            };
            let (group, later) = rest.split_at(1 + rest.windows(2).take_while(|pair| joins(pair)).count());
            groups.push((first.stage, group));
            rest = later;
        }
        groups.sort_by_key(|&(stage, _)| stage);

        let mut writes = Vec::with_capacity(groups.len());
        for (_, group) in groups {
            let ((start, first), (last_address, last)) = (group[0], group[group.len() - 1]);
            if let Source::Spilled(new) = first.source {
                self.volume.copy(Extent::new(start, new.len), old_at)?;
                record.spilled(start, old_at, new);
                old_at += new.len;
                writes.push((start, Write::Spilled(new)));
                continue;
            }
            let at = self.merged.len();
            self.merged.resize(at + (last_address + last.source.len() - start) as usize, 0);
            let bytes = &mut self.merged[at..];
            self.volume.read(start, bytes)?;
            for &(address, piece) in group {
                if let Source::Memory(new) = &piece.source {
                    let old = &mut bytes[(address - start) as usize..][..new.len()];
                    record.changes(address, old, new);
                    old.copy_from_slice(new);
                }
            }
            writes.push((start, Write::Merged(at..self.merged.len())));
        }
        Ok(writes)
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
