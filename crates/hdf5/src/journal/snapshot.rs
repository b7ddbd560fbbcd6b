//! A reader's view of one commit, while a writer may be making later ones.

use std::sync::Arc;

use esker_error::{Error, Result, error};
use esker_store::Store;
use parking_lot::RwLock;

use super::Volume;
use super::overlay::{Overlay, Stage};
use super::record::Record;
use super::recovery::Recovery;
use super::trailer::Trailer;
use crate::format::superblock::Superblock;

/// What a reader registers while it knows of no log. To a writer it means the state before its first commit.
const BEFORE_ANY_LOG: u64 = 0;
/// What a writer registers once it has recovered the file. It is no commit's number.
pub(super) const RECOVERED: u64 = (1 << 62) - 2;
/// Each step reads all later records, so a reader that is behind by more bytes of them goes straight to the last.
const MOST_BEHIND: u64 = 8 << 20;
/// What a record counts for at least, since each costs a read.
const LEAST_RECORD: u64 = 16 << 10;

pub struct Snapshot {
    pub volume: Volume,
    /// The log's first number, and our commit in it.
    log: u64,
    commit: u64,
    /// What the file's cache image holds.
    image: Overlay,
    /// A stock writer keeps no log, so only the file's size shows that it has been at work.
    stock_writer: bool,
    size_when_taken: u64,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    size: u64,
    trailer: Option<Trailer>,
    /// The patches of our commit, until the writer has applied them.
    redo: Overlay,
    /// What later commits replaced, up to commit `undone`.
    undo: Overlay,
    undone: u64,
    /// This stays set, since a log that has gone can no longer show it.
    expired: bool,
}

/// What changed between two snapshots.
pub struct Advance {
    pub changed: bool,
    /// An object was deleted, so its address may now be another's.
    pub deletions: bool,
    pub commits: u64,
    /// The notes of those commits, if they were asked for and the log has them all.
    pub notes: Option<Vec<u64>>,
}

fn expired() -> Error {
    error!(
        Expired,
        "snapshot expired: the writer has reused the space of this commit; refresh, or open the file again"
    )
}

impl Snapshot {
    pub fn open(store: Arc<dyn Store>, allow_truncated: bool) -> Result<(Self, Superblock)> {
        // Registering first keeps whichever commit turns out to be the last.
        store.locks().map_or(Ok(()), |locks| locks.register(BEFORE_ANY_LOG))?;
        let (volume, superblock, size) = Volume::open(store, allow_truncated)?;
        let mut snapshot = Self {
            volume,
            log: 0,
            commit: BEFORE_ANY_LOG,
            image: Overlay::default(),
            stock_writer: superblock.has_stock_writer(),
            size_when_taken: size,
            state: RwLock::new(State { size, ..State::default() }),
        };
        if size > superblock.end {
            snapshot.advance(false)?;
        }
        Ok((snapshot, superblock))
    }

    pub fn size(&self) -> u64 {
        self.state.read().size
    }

    pub fn has_stock_writer(&self) -> bool {
        self.stock_writer
    }

    pub fn add_to_image(&mut self, address: u64, bytes: &[u8]) {
        self.image.write(address, bytes, Stage::Data);
    }

    /// Whether [`Snapshot::advance`] would find a later commit.
    pub fn is_behind(&self) -> Result<bool> {
        Ok(match Trailer::read(&self.volume, self.size())? {
            (_, Some(trailer)) if trailer.first != self.log => trailer.head > trailer.first,
            // A last record that was cut short by a loss of power is no commit.
            (_, Some(trailer)) => {
                let state = self.state.read();
                trailer.head > self.commit && (state.undone != self.commit || state.trailer != Some(trailer))
            }
            (size, None) => self.stock_writer && size != self.size_when_taken,
        })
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
        let (size, trailer, recovery) = loop {
            let (size, trailer) = Trailer::read(&self.volume, self.size())?;
            let Some(found) = trailer else { break (size, None, None) };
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
        let changed = latest.head > before || (had_stock_writer && size != self.size_when_taken);
        let (commit, notes) = match stepping && !had_stock_writer {
            true => self.plan_step(latest, before)?,
            false => (latest.head, None),
        };
        if let Some(locks) = locks.filter(|_| commit != self.commit) {
            locks.register(commit)?;
            locks.unregister(self.commit)?;
        }
        if changed {
            // A writer's first commit puts the image's entries in their places.
            self.image = Overlay::default();
        }
        (self.log, self.commit, self.size_when_taken) = (latest.first, commit, size);
        let redo = recovery.map(Recovery::into_overlay).unwrap_or_default();
        *self.state.get_mut() = State { size, trailer, redo, undone: commit, ..State::default() };
        if commit < latest.head {
            self.catch_up((0, None))?;
        }
        Ok(Advance {
            changed,
            deletions: latest.last_deletion > before,
            commits: commit.saturating_sub(before),
            notes,
        })
    }

    /// Reads first and looks at the log afterwards: a patch is always logged before it is written.
    pub fn read_up_to(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        loop {
            let state = self.state.read();
            if state.expired {
                return Err(expired());
            }
            let len = self.volume.read_up_to(address, buffer)?;
            let buffer = &mut buffer[..len];
            self.image.apply(&self.volume, address, buffer)?;
            let redo_was_spilled = state.redo.apply(&self.volume, address, buffer)?;
            let known = (state.size, state.trailer);
            drop(state);
            if self.catch_up(known)? && redo_was_spilled {
                continue;
            }
            if self.state.read().undo.apply(&self.volume, address, buffer)? {
                self.catch_up(known)?;
            }
            return Ok(len);
        }
    }

    /// Takes in the commits made since the file's tail was `known`, and says whether the tail has changed.
    fn catch_up(&self, known: (u64, Option<Trailer>)) -> Result<bool> {
        if self.volume.store.locks().is_none() {
            return Ok(false);
        }
        let unchanged = match known {
            (size, None) => self.volume.size()? == size,
            (size, Some(_)) => Trailer::read(&self.volume, size)? == known,
        };
        if unchanged {
            return Ok(false);
        }
        let mut state = self.state.write();
        let (size, found) = Trailer::read(&self.volume, state.size)?;
        let Some(trailer) = found else {
            // A writer removes its log only when every reader has the last commit.
            if state.expired || state.undone != self.commit {
                return Err(expired());
            }
            *state = State { size, undone: self.commit, ..State::default() };
            return Ok(true);
        };
        let commit = if trailer.first == self.log { self.commit } else { trailer.first };
        state.expired |= trailer.floor > commit;
        if state.expired {
            return Err(expired());
        }
        if trailer.applied >= commit {
            state.redo = Overlay::default();
        }
        let undone = if state.undone == self.commit { commit } else { state.undone };
        let (mut place, mut newer) = (trailer.record, Overlay::default());
        for number in (undone + 1..=trailer.head).rev() {
            let Some(record) = Record::read(&self.volume, place, number, size)? else {
                state.expired = true;
                return Err(expired());
            };
            record
                .patches
                .into_iter()
                .for_each(|patch| newer.put_over(patch.address, patch.old, Stage::Data));
            place = record.previous;
        }
        newer.iter().for_each(|(address, piece)| state.undo.put_under(address, &piece.source));
        if trailer.head > undone {
            state.undone = trailer.head;
        }
        (state.size, state.trailer) = (size, found);
        Ok(true)
    }
}
