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
use super::trailer::{SECTOR, Trailer, is_zero, read_padded};

/// By then the system has written out what it held, though nobody asked it to.
const WRITE_BACK_SECONDS: u64 = 60;

/// Counts the pieces in `bytes` that are all zeros, and the others. A record begins at `first`, no later than `offset`.
pub fn count(first: u64, record_size: u64, mut offset: u64, mut bytes: &[u8]) -> [u64; 2] {
    let (mut counts, mut in_record) = ([0; 2], record_size - (offset - first) % record_size);
    while !bytes.is_empty() {
        let len = in_record.min(SECTOR - offset % SECTOR).min(bytes.len() as u64);
        let (piece, rest) = bytes.split_at(len as usize);
        counts[usize::from(!is_zero(piece))] += 1;
        (offset, bytes, in_record) =
            (offset + len, rest, if len == in_record { record_size } else { in_record - len });
    }
    counts
}

fn count_stored(store: &dyn Store, placement: &Placement, records: Range<u64>) -> Result<[u64; 2]> {
    let (mut all, mut bytes) = ([0; 2], Vec::new());
    for part in pieces(placement.end(records.start)?..placement.end(records.end)?, PIECE as u64) {
        bytes.resize((part.end - part.start) as usize, 0);
        read_padded(store, part.start, &mut bytes)?;
        let [zero, others] = count(placement.record_start, placement.record_size, part.start, &bytes);
        all = [all[0] + zero, all[1] + others];
    }
    Ok(all)
}

/// The least hole to leave with a log that [`has_lost_nothing`] may be asked about. Only a file can have one.
pub fn hole(store: &dyn Store) -> u64 {
    if store.path().is_some() { 64 << 10 } else { 0 }
}

/// What a trailer keeps for [`has_lost_nothing`].
pub fn origin(store: &dyn Store) -> [u64; 3] {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    store.origin().map_or([0; 3], |found| [found.file, found.boot, found.modified.max(now)])
}

/// Whether it is certain that no loss of power took anything from this log's writer: this is the very file, and the
/// machine still runs, or the file was written much later. A file without the log's hole has been copied over.
pub fn has_lost_nothing(store: &dyn Store, log: &Trailer) -> bool {
    let [file, boot, time] = log.origin;
    store.origin().is_some_and(|found| {
        let has_run =
            (boot != 0 && found.boot == boot) || found.modified.saturating_sub(time) > WRITE_BACK_SECONDS;
        found.file == file && found.has_holes && has_run
    })
}

/// How many of the header's `records` are whole.
pub fn whole_records(store: &dyn Store, log: &Trailer, placement: &Placement, records: u64) -> Result<u64> {
    let is_guarded =
        log.synced_records < records && log.synced_records <= log.records && placement.record_size > 0;
    // Only another library writes records into the log.
    let fits = |records| placement.end(records).is_ok_and(|end| end <= log.start);
    if !is_guarded || !fits(records.max(log.records)) || has_lost_nothing(store, log) {
        return Ok(records);
    }
    if count_stored(store, placement, log.synced_records..log.records)?[1] < log.pieces {
        return Ok(log.synced_records);
    }
    // The count reached the disk before the trailer did, or another library has appended.
    let is_whole = records <= log.records || count_stored(store, placement, log.records..records)?[0] == 0;
    Ok(if is_whole { records } else { log.records })
}
