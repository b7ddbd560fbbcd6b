//! Making a transaction the file's last commit.

use esker_error::Result;

use super::{Safety, Writer};
use crate::format::Extent;
use crate::journal::allocator::Placement;
use crate::journal::record::{Blank, Builder, sum_of};
use crate::journal::trailer::Trailer;

/// A commit that syncs, and has more new data than this, syncs that first, which is cheaper than summing it.
const MOST_UNSYNCED: u64 = 16 << 20;

/// A record in the file.
struct Logged {
    record: Extent,
    /// The space that was allocated for it, unless it lies in the zone.
    room: Option<Extent>,
    /// Whether a sync must come before the patches.
    syncs: bool,
}

impl Writer {
    /// Commits. `deletes` says that the transaction deleted an object, and `notes` go into the record.
    pub fn commit(&mut self, deletes: bool, notes: &[u64], closing: bool) -> Result<()> {
        let is_due = self.is_checkpoint_due(closing);
        if self.pending.is_empty() && self.fresh.is_empty() && self.freed.is_empty() {
            // What an earlier commit left unsynced is just as old.
            return self.checkpoint_if(is_due && self.trailer.head > self.trailer.first);
        }
        if self.begun { self.check_tail() } else { self.begin() }?;
        let is_spilled = !self.scratch.is_empty();
        if is_spilled { self.spill() } else { self.flush_fresh() }?;
        self.tenure.sample = None;
        let (commit, previous, fills) = (self.trailer.head + 1, self.trailer.record, self.fills());
        let log = |this: &mut Self, for_readers: bool| {
            let buffer = std::mem::take(&mut this.patches.record);
            let mut record = Builder::new(commit, previous, notes, &fills, buffer);
            let widest_gap = this.log_patches(&mut record, for_readers)?;
            this.log(record, &fills, widest_gap)
        };
        let for_readers = is_spilled && self.has_reader()?;
        let Logged { record, mut room, mut syncs } = log(self, for_readers)?;

        self.in_doubt = true;
        if !fills.is_empty() {
            self.fill(&fills, record, syncs)?;
            syncs &= self.interval.is_none();
        }
        self.needs_stamp |= !(self.is_new && closing);
        let before = self.trailer;
        self.trailer = Trailer {
            head: commit,
            last_deletion: if deletes { commit } else { before.last_deletion },
            record,
            previous: if self.needs_stamp { before.record } else { Trailer::ONLY_COMMIT },
            end: self.allocator.end(),
            undo: self.undo_mark(),
            ..before
        };
        self.trailer.write(&self.volume)?;
        // No reader can take the commit before from now on. One that has come meanwhile needs the old bytes after all.
        if is_spilled && !for_readers {
            if self.oldest_reader()? < commit {
                self.scratch.extend(room);
                let again = log(self, true)?;
                (self.trailer.record, self.trailer.end, room) =
                    (again.record, self.allocator.end(), again.room);
            } else {
                self.trailer.floor = commit;
            }
            self.trailer.write(&self.volume)?;
        }
        if syncs {
            self.sync()?;
        }
        // The commit has happened. What follows only brings the file into line with it.
        self.patches.apply(&self.volume)?;
        // These patches are safe from a loss of power only after the next sync, and recovery may replay them even
        // later, once their record's space is free. A record has a checksum to show that; spilled bytes have none.
        let awaits_sync = self.safety == Safety::Durable && self.scratch.is_empty();
        let is_checkpoint = syncs && !awaits_sync && self.interval.is_none();
        if is_checkpoint {
            self.sync()?;
        }
        self.trailer.applied = commit - u64::from(awaits_sync);
        self.give_up_space(room)?;
        self.start_transaction();
        self.release()?;
        if is_checkpoint && self.safety == Safety::Checkpoints {
            self.sync()?;
        }
        self.checkpoint_if(is_due)?;
        if !closing {
            self.volume.store.expect_sync();
        }
        self.in_doubt = false;
        Ok(())
    }

    /// Writes the record, with the undo log's entry if the commit can rely on that.
    fn log(&mut self, record: Builder, fills: &[Blank], widest_gap: u64) -> Result<Logged> {
        let mut unsynced = Vec::new();
        if matches!(self.safety, Safety::Checkpoints | Safety::Durable) {
            unsynced.extend(self.fresh.iter());
        }
        let new_bytes = unsynced.iter().map(|extent| extent.len).sum();
        let may_skip_sync = self.may_skip_sync(new_bytes);
        let count = if may_skip_sync { self.starts.len() + self.freed.len() + fills.len() } else { 0 };
        let len = record.len(unsynced.len() + count);
        // A record must not fit between two merged patches, whose bytes have been read already.
        let room_len = len.max(widest_gap + 1).next_multiple_of(512);
        let allocate = |this: &mut Self| {
            let (address, _) = this.allocate(room_len, Placement::Values)?;
            Ok::<_, esker_error::Error>(this.allocator.taken_by_values(Extent::new(address, room_len)))
        };
        // Readers need records for longer than the zone keeps them.
        let mut room = if may_skip_sync && !self.has_reader()? { None } else { Some(allocate(self)?) };
        if may_skip_sync
            && let Some(syncs) = self.cover_patches(fills, if room.is_some() { 0 } else { len })?
        {
            let pieces = self.sum_pieces(&unsynced, fills)?;
            let bytes = record.finish_unsynced(self.undo_mark(), &pieces);
            let address =
                room.map_or_else(|| self.zone.take_record(&bytes, self.trailer.head + 1), |it| it.address);
            self.volume.write(address, &bytes)?;
            self.patches.record = bytes;
            return Ok(Logged { record: Extent::of(address, &self.patches.record), room, syncs });
        }
        self.checkpoint()?;
        let address = match room {
            Some(room) => room.address,
            None => room.insert(allocate(self)?).address,
        };
        if new_bytes > MOST_UNSYNCED {
            self.sync()?;
            unsynced.clear();
        }
        let sum = if unsynced.is_empty() { 0 } else { sum_of(&self.volume, &unsynced)? };
        let bytes = record.finish(&unsynced, sum);
        self.volume.write(address, &bytes)?;
        let syncs = matches!(self.safety, Safety::Checkpoints | Safety::Durable);
        self.patches.record = bytes;
        Ok(Logged { record: Extent::of(address, &self.patches.record), room, syncs })
    }
}
