//! Moving a snapshot to a later commit.

use esker_error::{Result, ensure};
use esker_store::Presence;

use super::{RECOVERED, Snapshot, State, skeleton};
use crate::journal::Volume;
use crate::journal::overlay::Overlay;
use crate::journal::record::Record;
use crate::journal::recovery::Recovery;
use crate::journal::tail::{Tail, presence};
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
        let tail = Tail::read(&self.volume, self.size())?;
        let has_more = match tail.trailer {
            Some(trailer) if trailer.first != self.log => trailer.head > trailer.first,
            // A last record that was cut short by a loss of power is no commit.
            Some(trailer) => {
                let state = self.state.read();
                trailer.head > self.commit && (state.undone != self.commit || state.tail != tail)
            }
            None => self.stock_writer && tail.size != self.taken.size,
        };
        Ok(has_more || self.has_lost_track(&tail)?)
    }

    /// Whether the file, which now ends in `tail`, has changed in ways that no log tells of.
    fn has_lost_track(&self, tail: &Tail) -> Result<bool> {
        if self.volume.store.locks().is_none() {
            return Ok(false);
        }
        if !self.can_follow(tail)? {
            return Ok(true);
        }
        let has_no_log = self.log == 0 && tail.trailer.is_none();
        let version = self.version.as_ref().filter(|_| has_no_log);
        Ok((self.state.read().expired && tail.trailer.is_none_or(|trailer| trailer.first != self.log))
            || (has_no_log && !self.stock_writer && tail.number().is_none() && tail.size != self.taken.size)
            || version.map_or(Ok(false), |old| self.volume.store.version().map(|new| new != *old))?)
    }

    /// The file's end, and what its log adds to the rest.
    fn look(&self) -> Result<(Tail, Option<Recovery>)> {
        let mut has_moved = false;
        loop {
            let tail = Tail::read(&self.volume, self.size())?;
            let Some(found) = tail.trailer else { return Ok((tail, None)) };
            // A stock writer that dropped a log may have grown the file by just what it cut off.
            if self.log == 0 && Volume::open(self.volume.store.clone(), true)?.1.end == tail.size {
                return Ok((Tail::without_log(&self.volume, tail.size)?.unwrap_or(tail), None));
            }
            let is_plain = found.applied == found.head && found.undo == 0 && found.announced.len == 0;
            let live = !is_plain && (has_moved || self.has_live_writer(&found)?);
            let recovery = Recovery::plan(&self.volume, found, live);
            // If the writer came, went or moved on meanwhile, the records may have gone.
            let sure = is_plain || (live && recovery.as_ref().is_ok_and(|it| it.trailer.head == found.head));
            if sure || tail.is_current(&self.volume)? {
                return Ok((tail, Some(recovery?)));
            }
            has_moved = true;
        }
    }

    /// Whether a writer that has finished its recovery is known to be at work. If not, the log is checked.
    fn has_live_writer(&self, trailer: &Trailer) -> Result<bool> {
        let Some(locks) = self.volume.store.locks() else { return Ok(false) };
        Ok(locks.any_reader(RECOVERED..RECOVERED + 1)?.is_some()
            || presence(&self.volume, trailer)? == Presence::Alive)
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

    /// Fails if the file has been made again in a way that the open handles cannot follow.
    fn check_skeleton(&self) -> Result<()> {
        let (volume, superblock, _) = Volume::open(self.volume.store.clone(), true)?;
        let is_same = skeleton(&volume, &superblock) == self.skeleton;
        self.state.write().expired |= !is_same;
        ensure!(is_same, Expired, "the file has been made again with another layout; open it again");
        Ok(())
    }

    /// Moves to the last commit, or with `stepping` to the next.
    pub fn advance(&mut self, stepping: bool) -> Result<Advance> {
        let had_stock_writer = self.stock_writer;
        if had_stock_writer {
            self.stock_writer = Volume::open(self.volume.store.clone(), true)?.1.has_stock_writer();
        }
        let locks = self.volume.store.locks();
        let version = self.version.as_ref().map(|_| self.volume.store.version()).transpose()?;
        let (tail, recovery) = self.look()?;
        let latest = recovery.as_ref().map(|recovery| recovery.trailer).unwrap_or_default();
        let before = if latest.first == self.log { self.commit } else { latest.first };
        let unlogged = self.has_lost_track(&tail)?;
        if unlogged {
            self.check_skeleton()?;
        }
        let changed = latest.head > before || unlogged || (had_stock_writer && tail.size != self.taken.size);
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
        (self.log, self.commit, self.taken, self.version) = (latest.first, commit, tail, version);
        self.went_back = tail.trailer.is_some_and(|found| recovery.is_some() && found.head < latest.head);
        let redo = recovery.map(Recovery::into_overlay).unwrap_or_default();
        *self.state.get_mut() = State { redo, ..State::new(tail, commit) };
        if commit < latest.head {
            self.catch_up(None)?;
        }
        Ok(Advance {
            changed,
            deletions: latest.last_deletion > before || unlogged,
            commits: commit.saturating_sub(before),
            notes,
        })
    }
}
