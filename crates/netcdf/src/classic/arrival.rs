//! Telling whether records that were never synced have reached the disk.
//!
//! A piece is the part of one record in one sector. A writer puts each into space that holds zeros, whole and once,
//! so a piece that a loss of power took is all zeros. A checksum would tell as much, but could not tell that from a
//! value that another library has changed since.

use std::ops::Range;
use std::time::SystemTime;

use esker_error::Result;
use esker_store::Store;

use super::placement::Placement;
use super::ranges::{PIECE, pieces};
use super::tally::Tally;
use super::trailer::{SECTOR, Trailer, is_zero, read_padded};

/// A writer renews the trailer's time much more often than this.
const LATER_SECONDS: u64 = 60;

#[derive(Default)]
pub struct Counts {
    /// Pieces that are not all zeros.
    pub full: u64,
    /// Those that have only zeros after them in their sector. No other can be lost, since sectors fill from the start.
    missing: u64,
}

/// Counts the pieces in `bytes`. A record begins at `first`, no later than `offset`.
pub fn count(first: u64, record_size: u64, mut offset: u64, mut bytes: &[u8]) -> Counts {
    let (mut counts, mut zeros) = (Counts::default(), 0);
    let mut in_record = record_size - (offset - first) % record_size;
    while !bytes.is_empty() {
        let len = in_record.min(SECTOR - offset % SECTOR).min(bytes.len() as u64);
        let (piece, rest) = bytes.split_at(len as usize);
        (counts.full, zeros) = if is_zero(piece) { (counts.full, zeros + 1) } else { (counts.full + 1, 0) };
        (offset, bytes, in_record) =
            (offset + len, rest, if len == in_record { record_size } else { in_record - len });
        if offset.is_multiple_of(SECTOR) || bytes.is_empty() {
            counts.missing += std::mem::take(&mut zeros);
        }
    }
    counts
}

fn count_stored(store: &dyn Store, placement: &Placement, records: Range<u64>) -> Result<Counts> {
    let (mut all, mut bytes) = (Counts::default(), Vec::new());
    for part in pieces(placement.end(records.start)?..placement.end(records.end)?, PIECE as u64) {
        bytes.resize((part.end - part.start) as usize, 0);
        read_padded(store, part.start, &mut bytes)?;
        let its = count(placement.record_start, placement.record_size, part.start, &bytes);
        all = Counts { full: all.full + its.full, missing: all.missing + its.missing };
    }
    Ok(all)
}

/// The least hole to leave with a log whose [`history`] may be asked for. Only a file can have one.
pub fn hole(store: &dyn Store) -> u64 {
    if esker_store::platform::LEAVES_HOLES && store.path().is_some() { 64 << 10 } else { 0 }
}

/// What a trailer keeps for [`history`].
pub fn origin(store: &dyn Store) -> [u64; 3] {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    store.origin().map_or([0; 3], |found| [found.file, found.boot, found.modified.as_secs().max(now)])
}

/// What the file system tells of a file since its log was written.
#[derive(PartialEq)]
pub enum History {
    /// This is the very file and the machine still runs, so no loss of power has taken anything.
    Unbroken,
    /// It may have lost power, and it was written or touched much later.
    Touched,
    Unknown,
}

/// A file without the log's hole has been copied over.
pub fn history(store: &dyn Store, log: &Trailer) -> History {
    let [file, boot, time] = log.origin;
    match store.origin().filter(|found| found.file == file && found.has_holes) {
        Some(found) if boot != 0 && found.boot == boot => History::Unbroken,
        Some(found) if found.modified.as_secs().saturating_sub(time) > LATER_SECONDS => History::Touched,
        _ => History::Unknown,
    }
}

/// Records that look as a loss of power leaves them.
pub struct Gap {
    pub records: Range<u64>,
    /// Another library has certainly written among them or after them.
    pub is_shared: bool,
    /// It may have written the zeros, or something else that would go with the records.
    pub is_in_doubt: bool,
}

/// Looks for those among the header's `records`.
pub fn gap(store: &dyn Store, log: &Trailer, placement: &Placement, records: u64) -> Result<Option<Gap>> {
    let is_guarded =
        log.synced_records < records && log.synced_records <= log.records && placement.record_size > 0;
    // Only another library writes records into the log.
    let fits = |records| placement.end(records).is_ok_and(|end| end <= log.start);
    let history = history(store, log);
    if !is_guarded || !fits(records.max(log.records)) || history == History::Unbroken {
        return Ok(None);
    }
    let (tally, head) = Tally::stored(store)?;
    let ours = records.min(log.synced_records.saturating_add(tally.get(&head)));
    if ours == log.synced_records {
        return Ok(None);
    }
    let Counts { full, missing } = count_stored(store, placement, log.synced_records..log.records)?;
    let first = if full < log.pieces && missing > 0 {
        log.synced_records
    } else if ours > log.records && count_stored(store, placement, log.records..ours)?.missing > 0 {
        // The count reached the disk before the trailer did.
        log.records
    } else {
        return Ok(None);
    };
    let is_shared = ours < records || full + missing < log.pieces;
    Ok(Some(Gap { records: first..ours, is_shared, is_in_doubt: is_shared || history == History::Touched }))
}
