//! How a writer's changes reach the file, each in the cheapest way that a crash cannot tear.

use esker_error::Result;
use esker_store::Store;

use super::arrival;
use super::blanks::Blanks;
use super::changes::Changes;
use super::header::{HIDDEN, RECORDS_AT, VERSION_AT};
use super::journal::{Committed, Progress, Writer};
use super::ranges::{PIECE, Ranges, pieces};
use super::replay;
use super::tally::Tally;
use super::trailer::{Part, SECTOR, Trailer, is_zero};

/// A kill does not tear a write inside one page.
const PAGE: u64 = 4096;
/// The most room to leave between the records and the log that guards them. It is a hole.
const WIDEST_GAP: u64 = 1 << 30;

/// What a commit does to the header.
pub enum Head {
    Count(Vec<u8>),
    Whole(Vec<u8>),
}

impl Writer {
    pub fn commit(&mut self, head: Head, new: Committed, is_last: bool) -> Result<()> {
        let Progress { changes, has_overwritten, .. } = &self.open;
        let only_appends = matches!(head, Head::Count(_)) && !has_overwritten && changes.shift.is_none();
        let is_due = !is_last && self.log.store.is_sync_due();
        if !is_last {
            self.log.store.expect_sync();
        }
        if only_appends && new.records == self.committed.records && !(is_due && self.owes_sync) {
            return Ok(());
        }
        let new = Committed { end: new.end.max(self.size), ..new };
        self.extend(new.end)?;
        if !only_appends || is_last {
            self.end_guard()?;
        }
        self.prepare()?;
        if !only_appends {
            self.log.check(true)?;
        }
        self.open.changes.cut(new.end);
        let is_first_sync = is_due && !self.log.is_protected;
        self.log.is_protected |= is_due;
        if !self.open.has_overwritten && self.open.changes.shift.is_none() {
            self.write_held()?;
        }
        match head {
            Head::Count(count) if only_appends => self.append(&count, new, is_due, is_last)?,
            head => self.rewrite(head)?,
        }
        if is_first_sync {
            // The folder need not be readable, and the file is whole with or without its name.
            let _ = self.log.store.sync_name();
        }
        self.owes_sync |= !self.log.is_protected;
        self.committed = new;
        self.begin();
        Ok(())
    }

    fn begin(&mut self) {
        let mut unwritten = Ranges::default();
        unwritten.push(self.committed.end..u64::MAX);
        let began_with_log = self.is_guarded();
        self.open = Progress {
            unwritten: began_with_log.then_some(unwritten),
            began_with_log,
            ..Progress::default()
        };
        (self.size, self.is_in_doubt) = (self.committed.end, false);
    }

    /// Gives new space what was held back for it, and the file its size.
    fn write_held(&mut self) -> Result<()> {
        let (runs, mut bytes) = (self.open.changes.set_runs(Changes::default()), Vec::new());
        for (run, at) in runs.parts() {
            bytes.resize((run.end - run.start) as usize, 0);
            self.open.changes.read_body(&*self.log.store, self.log.start(), at, &mut bytes)?;
            self.write_new(run.start, &bytes)?;
        }
        if !self.is_guarded() {
            self.log.cut(self.size)?;
            self.open.changes = Changes::default();
        }
        self.grow()
    }

    fn grow(&mut self) -> Result<()> {
        self.log.is_dirty |= self.size > self.committed.end;
        if self.log.size() < self.size { self.log.set_size(self.size) } else { Ok(()) }
    }

    /// The count is the commit point. Between syncs, the log says how to tell whether the records have arrived.
    fn append(&mut self, count: &[u8], new: Committed, is_due: bool, is_last: bool) -> Result<()> {
        let unsynced = self.log.trailer.map_or(0, |log| new.records.saturating_sub(log.synced_records));
        let is_counted = self.open.unwritten.is_some() && !is_due && self.log.tally.holds(unsynced);
        if is_counted {
            let pieces = self.open.pieces;
            self.log.note(|log| (log.records, log.pieces) = (new.records, log.pieces + pieces))?;
        } else {
            self.sync_new()?;
            if self.log.is_protected && !self.is_durable && !is_last && new.record_size > 0 {
                self.guard(new)?;
            }
        }
        self.is_in_doubt = true;
        self.log.write_count(count, if is_counted { unsynced } else { 0 })?;
        self.owes_sync = is_counted;
        if is_counted { Ok(()) } else { self.log.sync() }
    }

    /// Makes the log say that the records are synced.
    fn guard(&mut self, new: Committed) -> Result<()> {
        let is_new = self.log.trailer.is_none();
        if is_new {
            self.log.tally = Tally::of(&self.log.head);
            if !self.log.tally.holds(1) {
                return Ok(());
            }
            // Records that reach the log cost a sync. A hole makes the room free.
            let hole = arrival::hole(&*self.log.store);
            let expected = (new.end - self.committed.end).saturating_mul(if hole > 0 { 4096 } else { 8 });
            let gap = expected.min(WIDEST_GAP / 16).max((new.end - self.first_end).saturating_mul(8));
            self.log.begin(new.end + gap.clamp(hole, WIDEST_GAP), 0);
        }
        let (synced_records, records) = (new.records, new.records);
        let noted = self.log.announce(|log| {
            *log = Trailer { header: new.header, synced_records, records, pieces: 0, ..*log }
        });
        if noted.is_err() && is_new {
            // With no room for a log, each commit is synced.
            self.log.tally = Tally::default();
            return self.log.cut(new.end);
        }
        noted
    }

    /// Commits changes to what the last commit covers.
    fn rewrite(&mut self, head: Head) -> Result<()> {
        let mut header = self.log.head.clone();
        match head {
            Head::Count(count) => header[RECORDS_AT as usize..][..count.len()].copy_from_slice(&count),
            Head::Whole(whole) => header = whole,
        }
        let differs = |&at: &usize| self.log.head.get(at) != Some(&header[at]);
        if let Some((first, last)) = (0..header.len()).find(differs).zip((0..header.len()).rfind(differs)) {
            self.hold(first as u64, &header[first..=last])?;
        }
        self.open.changes.cut(self.size);
        let (changes, unit) = (&self.open.changes, if self.log.is_protected { SECTOR } else { PAGE });
        let span = changes
            .runs()
            .next()
            .zip(changes.runs().next_back())
            .map_or(0..0, |(first, last)| first.0.start..last.0.end);
        if changes.shift.is_none()
            && self.open.blanks.is_none()
            && pieces(span.clone(), unit).nth(1).is_none()
        {
            let mut bytes = vec![0; (span.end - span.start) as usize];
            self.read(span.start, &mut bytes)?;
            self.grow()?;
            self.sync_new()?;
            self.is_in_doubt = true;
            self.log.write_at(span.start, &bytes)?;
            self.log.sync()?;
        } else {
            self.log_and_replay(header.clone())?;
        }
        (self.log.head, self.owes_sync) = (header, false);
        self.log.cut(self.size)
    }

    /// Fills the new space past all that has to move, so that a disk that is too full says so before the commit point.
    fn write_beyond(&mut self) -> Result<()> {
        let mut bytes = Vec::new();
        for piece in pieces(self.open.moving_end..self.size, PIECE as u64) {
            bytes.resize((piece.end - piece.start) as usize, 0);
            self.read(piece.start, &mut bytes)?;
            if !is_zero(&bytes) {
                self.log.write_at(piece.start, &bytes)?;
            }
        }
        self.open.changes.cut(self.open.moving_end);
        Ok(())
    }

    fn log_and_replay(&mut self, mut header: Vec<u8>) -> Result<()> {
        let moves = self.open.changes.shift.is_some();
        header[VERSION_AT as usize] |= if moves { HIDDEN } else { 0 };
        // With all of the header among the changes, they do not count once another library has changed any of it.
        self.hold(0, &header)?;
        self.open.changes.cut(self.size);
        if moves {
            self.write_beyond()?;
        }
        let (part, words) = Part::of(self.open.changes.len, &self.open.changes.encode());
        let (moved, after) = (self.open.moving_end, part.at + part.len);
        let more = if moves { 2 * replay::window(moved) } else { self.open.changes.sums_len() };
        self.make_room(after + more)?;
        let (store, start, changes) = (self.log.store.clone(), self.log.start(), &self.open.changes);
        store.write_at(start, &changes.held)?;
        store.write_at(start + part.at, &words)?;
        let mut at = start + after;
        if moves {
            self.log.write_zeros(at..at + more)?;
        } else {
            changes
                .sums(&*store, start, |sums| store.write_at(at, sums).map(|()| at += sums.len() as u64))?;
        }
        // A trailer that outruns the body does not count, which is harmless only if the file is still as it was.
        self.log.is_dirty |= moves || self.open.blanks.is_some() || self.size > self.committed.end;
        self.log.sync_if_dirty()?;

        // The commit point is this trailer or, if values move, the hiding of the file.
        self.is_in_doubt = true;
        let window = more / 2;
        self.log.announce(|log| match moves {
            true => *log = Trailer { changes: part, moved, slot: after, stride: window, ..*log },
            false => *log = Trailer { changes: part, blanks: Part::default(), ..*log },
        })?;
        self.log.sync()?;
        if moves {
            replay::hide(&*store, true)?;
            self.log.sync()?;
        }
        let (is_protected, log) =
            (self.log.is_protected, self.log.trailer.as_mut().expect("it was just written"));
        replay::replay(&*store, log, &self.open.changes, &|| if is_protected { store.sync() } else { Ok(()) })
    }

    /// Follows the last commit or rollback.
    pub fn close(&mut self) -> Result<()> {
        if self.is_in_doubt { Ok(()) } else { self.end_guard() }
    }

    /// Returns the file to the last commit.
    pub fn rollback(&mut self) -> Result<()> {
        if self.is_in_doubt {
            return Ok(());
        }
        let open = std::mem::take(&mut self.open);
        self.size = self.committed.end;
        if open.changes.shift.is_some() {
            self.filled.places = Ranges::default();
        }
        let has_grown = self.log.size() > self.size && !self.has_junk && !self.is_guarded();
        let undone = if open.has_written || has_grown { self.undo(open.blanks) } else { Ok(()) };
        self.begin();
        self.is_in_doubt = undone.is_err();
        undone
    }

    fn undo(&mut self, blanks: Option<Blanks>) -> Result<()> {
        self.log.check(false)?;
        if let Some((blanks, log)) = blanks.zip(self.log.trailer) {
            let (store, is_protected): (&dyn Store, _) = (&*self.log.store, self.log.is_protected);
            blanks.refill(store, &log, || if is_protected { store.sync() } else { Ok(()) })?;
            self.log.sync()?;
        }
        self.end_guard()?;
        self.log.cut(self.size)
    }
}
