//! Putting a logged commit in its place. A crash at any point leaves a log from which this can go on.

use esker_error::Result;
use esker_store::Store;

use super::changes::Changes;
use super::header::{HIDDEN, VERSION_AT};
use super::ranges::pieces;
use super::trailer::{SECTOR, Trailer, check_alone, read_padded};

const STRIDE: u64 = 1 << 20;

/// Values move a window at a time, the last first. Each is logged, since it overwrites its own source. Two slots
/// follow the changes for that, so that the trailer always names one that is whole. This is their length.
pub fn window(end: u64) -> u64 {
    (end / 8).max(end.min(16 << 10)).min(32 << 20)
}

pub fn copy(store: &dyn Store, from: u64, to: u64, len: u64) -> Result<()> {
    let mut bytes = Vec::new();
    pieces(0..len, STRIDE).try_for_each(|piece| {
        bytes.resize((piece.end - piece.start) as usize, 0);
        read_padded(store, from + piece.start, &mut bytes)?;
        store.write_at(to + piece.start, &bytes)
    })
}

/// Hides the file from other libraries, or shows it again.
pub fn hide(store: &dyn Store, hidden: bool) -> Result<()> {
    let mut version = [0];
    store.read_at(VERSION_AT, &mut version)?;
    store.write_at(VERSION_AT, &[if hidden { version[0] | HIDDEN } else { version[0] & !HIDDEN }])
}

fn move_values(
    store: &dyn Store,
    log: &mut Trailer,
    changes: &Changes,
    floor: u64,
    sync: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let (first, len, mut old, mut new) =
        (log.changes.at + log.changes.len, log.stride, Vec::new(), Vec::new());
    let mut end = log.moved - log.window;
    copy(store, log.start + log.slot, end, log.window)?;
    while end > floor {
        let (start, slot) =
            (end.saturating_sub(len).max(floor), if log.slot == first { first + len } else { first });
        let mut differs = false;
        for piece in pieces(start..end, STRIDE) {
            new.resize((piece.end - piece.start) as usize, 0);
            changes.read_moved(store, piece.start, &mut new)?;
            store.write_at(log.start + slot + (piece.start - start), &new)?;
            // A hole stays one.
            differs = differs || {
                old.resize(new.len(), 0);
                read_padded(store, piece.start, &mut old).map(|()| old != new)?
            };
        }
        if differs {
            advance(store, log, (end, end - start, slot), sync)?;
            copy(store, log.start + slot, start, end - start)?;
        }
        end = start;
    }
    advance(store, log, (0, 0, first), sync)
}

fn advance(
    store: &dyn Store,
    log: &mut Trailer,
    to: (u64, u64, u64),
    sync: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let is_ours = Trailer::last(store, log.at + SECTOR)? == Some(*log);
    check_alone(is_ours)?;
    sync()?;
    (log.moved, log.window, log.slot) = to;
    log.generation = log.generation.wrapping_add(1);
    log.write(store).and_then(|()| sync())
}

/// `sync` may do nothing for a file that a loss of power need not leave whole.
pub fn replay(
    store: &dyn Store,
    log: &mut Trailer,
    changes: &Changes,
    sync: &dyn Fn() -> Result<()>,
) -> Result<()> {
    if let Some(shift) = &changes.shift {
        move_values(store, log, changes, shift.floor(), sync)?;
    }
    // The header comes last, since it admits the rest.
    let mut bytes = Vec::new();
    for (run, at) in changes.parts() {
        bytes.resize((run.end - run.start) as usize, 0);
        changes.read_body(store, log.start, at, &mut bytes)?;
        store.write_at(run.start, &bytes)?;
    }
    if changes.shift.is_some() {
        sync()?;
        hide(store, false)?;
    }
    sync()
}
