//! Moving a snapshot to a later commit.

use esker_error::Result;

use super::{RECOVERED, Snapshot, State};
use crate::journal::Volume;
use crate::journal::overlay::Overlay;
use crate::journal::record::Record;
use crate::journal::recovery::Recovery;
use crate::journal::trailer::Trailer;

/// Each step reads all later records, so a reader that is behind by more bytes of them goes straight to the last.
const MOST_BEHIND: u64 = 8 << 20;
/// What a record counts for at least, since each costs a read.
const LEAST_RECORD: u64 = 16 << 10;

/// What changed between two snapshots.
pub struct Advance {
    pub changed: bool,
    /// An object was deleted, so its address may now be another's.
    pub deletions: bool,
    pub commits: u64,
    /// The notes of those commits, if they were asked for and the log has them all.
    pub notes: Option<Vec<u64>>,
}

impl Snapshot {
    /// Whether [`Snapshot::advance`] would find a later commit.
    pub fn is_behind(&self) -> Result<bool> {
        Ok(match Trailer::read(&self.volume, self.size())? {
            (_, Some(trailer)) if trailer.first != self.log => trailer.head > trailer.first,
            // A last record that was cut short by a loss of power is no commit.
            (_, Some(trailer)) => {
                let state = self.state.read();
                trailer.head > self.commit && (state.undone != self.commit || state.trailer != Some(trailer))
            }
            (size, None) if self.stock_writer => size != self.size_when_taken,
            (_, None) => self.has_lost_track()?,
        })
    }

    fn has_lost_track(&self) -> Result<bool> {
        let Some(locks) = self.volume.store.locks() else { return Ok(false) };
        Ok(self.state.read().expired || self.has_changed_unkept(locks)?)
    }

    /// The commit to step to from `commit`, and the notes on the way there if their records are still there.
    fn plan_step(&self, latest: Trailer, commit: u64) -> Result<(u64, Option<Vec<u64>>)> {
        if latest.floor > commit {
            return Ok((latest.head, None));
        }
        let (mut place, mut behind, mut notes, mut of_next) = (latest.record, 0, Vec::new(), 0);
        for number in (commit + 1..=latest.head).rev() {
            let Some(record) = Record::read(&self.volume, place, number, latest.address)? else {
                return Ok((latest.head, None));
            };
            (behind, place, of_next) = (behind + place.len.max(LEAST_RECORD), record.previous, notes.len());
            notes.extend(record.notes);
        }
        Ok(match behind > MOST_BEHIND {
            true => (latest.head, Some(notes)),
            false => (latest.head.min(commit + 1), Some(notes.split_off(of_next))),
        })
    }

    /// Moves to the last commit, or with `stepping` to the next.
    pub fn advance(&mut self, stepping: bool) -> Result<Advance> {
        let had_stock_writer = self.stock_writer;
        if had_stock_writer {
            self.stock_writer = Volume::open(self.volume.store.clone(), true)?.1.has_stock_writer();
        }
        let locks = self.volume.store.locks();
        let had_lost_track = self.has_lost_track()?;
        if locks.is_some() && !self.holds_locks() {
            self.version = Some(self.volume.store.version()?);
        }
        let (size, trailer, recovery) = loop {
            let (size, trailer) = Trailer::read(&self.volume, self.size())?;
            let Some(found) = trailer else { break (size, None, None) };
            // A stock writer that dropped a log may have grown the file by just what it cut off.
            if self.log == 0 && Volume::open(self.volume.store.clone(), true)?.1.end == size {
                break (size, None, None);
            }
            let writer = locks
                .filter(|_| found.applied < found.head)
                .map(|locks| locks.any_reader(RECOVERED..RECOVERED + 1));
            let live = writer.transpose()?.flatten().is_some();
            let recovery = Recovery::plan(&self.volume, found, live);
            // If the writer came, went or moved on meanwhile, the records may have gone.
            let sure = found.applied == found.head
                || (live && recovery.as_ref().is_ok_and(|r| r.trailer.head == found.head));
            if sure || Trailer::read(&self.volume, size)?.1 == trailer {
                break (size, trailer, Some(recovery?));
            }
        };
        let latest = recovery.as_ref().map(|recovery| recovery.trailer).unwrap_or_default();
        let before = if latest.first == self.log { self.commit } else { latest.first };
        let unlogged = had_lost_track && (latest.first != self.log || self.log == 0);
        let changed = latest.head > before || unlogged || (had_stock_writer && size != self.size_when_taken);
        let (commit, notes) = match stepping && !had_stock_writer && !unlogged {
            true => self.plan_step(latest, before)?,
            false => (latest.head, None),
        };
        if let Some(locks) = locks.filter(|_| commit != self.commit && self.holds_locks()) {
            locks.register(commit)?;
            locks.unregister(self.commit)?;
        }
        if changed {
            // A writer's first commit puts the image's entries in their places.
            self.image = Overlay::default();
        }
        if changed || had_stock_writer {
            self.loaded = None;
        }
        (self.log, self.commit, self.size_when_taken) = (latest.first, commit, size);
        let redo = recovery.map(Recovery::into_overlay).unwrap_or_default();
        *self.state.get_mut() = State { size, trailer, redo, undone: commit, ..State::default() };
        if commit < latest.head {
            self.catch_up((0, None))?;
        }
        Ok(Advance {
            changed,
            deletions: latest.last_deletion > before || unlogged,
            commits: commit.saturating_sub(before),
            notes,
        })
    }
}
