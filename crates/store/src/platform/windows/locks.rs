//! Byte locks, which belong to one handle, are given up only as they were taken, and cannot be asked about.
//!
//! So a handle looks for a lock by taking one that would conflict, for a moment: a *probe*. Another handle could take
//! a probe for a real lock. Probes of single bytes therefore take turns, by a lock on [`TURN`]. Only the one writer
//! probes ranges, of readers' bytes, and a reader that meets such a probe tries again.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::windows::io::AsRawHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_LOCK_VIOLATION, ERROR_NOT_SUPPORTED};
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::{checked, has_code};
use crate::platform::marks::{LAST, READERS, UNUSED, WRITER};
use crate::platform::{Mode, Whose};

pub const LOCKS_ARE_MANDATORY: bool = true;

/// The one byte that stock HDF5's lock on the whole file leaves out.
const TURN: u64 = u64::MAX;
/// The writer holds this once it has recovered the file, and readers probe it.
const RECOVERED: u64 = LAST - 1;
/// How long to wait for a probe to end. Its process may have been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

fn halves(number: u64) -> (u32, u32) {
    (number as u32, (number >> 32) as u32)
}

fn take(file: &File, mode: Mode, start: u64, len: u64) -> io::Result<()> {
    let flags = LOCKFILE_FAIL_IMMEDIATELY | if mode == Mode::Exclusive { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
    let (mut place, (low, high)) = (OVERLAPPED::default(), halves(len));
    (place.Anonymous.Anonymous.Offset, place.Anonymous.Anonymous.OffsetHigh) = halves(start);
    // SAFETY: the handle is open, and the call does not wait, so it is done with `place` when it returns.
    checked(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, low, high, &raw mut place) })
}

fn give_up(file: &File, start: u64, len: u64) -> io::Result<()> {
    let (start, len) = (halves(start), halves(len));
    // SAFETY: the handle is open.
    checked(unsafe { UnlockFile(file.as_raw_handle(), start.0, start.1, len.0, len.1) })
}

/// Takes a byte that only a probe can be holding.
fn take_patiently(file: &File, mode: Mode, byte: u64) -> io::Result<()> {
    let since = Instant::now();
    loop {
        match (take(file, mode, byte, 1), since.elapsed()) {
            (Err(error), waited) if is_conflict(&error) => match waited {
                _ if waited > PATIENCE => return Err(ErrorKind::TimedOut.into()),
                _ if waited.as_millis() > 0 => {
                    std::thread::sleep(Duration::from_micros(fastrand::u64(..1000)))
                }
                _ => std::thread::yield_now(),
            },
            (outcome, _) => return outcome,
        }
    }
}

fn in_turn<T>(file: &File, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let has_turn = take_patiently(file, Mode::Exclusive, TURN).is_ok();
    let outcome = work();
    if has_turn {
        give_up(file, TURN, 1)?;
    }
    outcome
}

/// Whether a lock in this `mode` would conflict with any, even an exclusive one with the handle's own.
fn probe(file: &File, mode: Mode, bytes: Range<u64>) -> io::Result<bool> {
    if bytes.is_empty() {
        return Ok(false);
    }
    match take(file, mode, bytes.start, bytes.end - bytes.start) {
        Ok(()) => give_up(file, bytes.start, bytes.end - bytes.start).map(|()| false),
        Err(error) if is_conflict(&error) => Ok(true),
        Err(error) => Err(error),
    }
}

/// The lowest locked byte in `bytes`. Readers mostly move up a little, so the search widens from `guess`.
fn lowest(file: &File, bytes: Range<u64>, guess: u64) -> io::Result<Option<u64>> {
    let any = |bytes| probe(file, Mode::Exclusive, bytes);
    while any(bytes.clone())? {
        let Range { mut start, mut end } = bytes;
        if bytes.contains(&guess) && !any(start..guess)? {
            start = guess;
        }
        let mut step = 1u64;
        while end - start > 1 {
            let middle = start + step.min((end - start) / 2);
            *if any(start..middle)? { &mut end } else { &mut start } = middle;
            step = step.saturating_mul(16);
        }
        // The reader may have moved meanwhile.
        if any(start..end)? {
            return Ok(Some(start));
        }
    }
    Ok(None)
}

#[derive(Default)]
struct State {
    /// In rising order.
    own: Vec<(u64, Mode)>,
    last_found: u64,
}

#[derive(Default)]
pub struct Locker(Mutex<State>);

impl Locker {
    pub fn lock(&self, file: &File, mode: Mode, byte: u64) -> io::Result<()> {
        let own = &mut self.0.lock().own;
        // A second lock would have to be given up a second time.
        if own.contains(&(byte, mode)) {
            return Ok(());
        }
        match take(file, mode, byte, 1) {
            Err(error) if is_conflict(&error) && (READERS..LAST).contains(&byte) => {
                take_patiently(file, mode, byte)
            }
            Err(error) if is_conflict(&error) && byte != LAST => in_turn(file, || take(file, mode, byte, 1)),
            outcome => outcome,
        }?;
        own.insert(own.partition_point(|held| held.0 < byte), (byte, mode));
        Ok(())
    }

    pub fn unlock(&self, file: &File, bytes: Range<u64>) -> io::Result<()> {
        let ended: Vec<_> = self.0.lock().own.extract_if(.., |held| bytes.contains(&held.0)).collect();
        ended.into_iter().try_for_each(|(byte, _)| give_up(file, byte, 1))
    }

    /// A locked byte in `bytes`. Another's lock on a byte that this handle holds too cannot be seen.
    pub fn find(&self, file: &File, whose: Whose, bytes: Range<u64>) -> io::Result<Option<u64>> {
        let mut state = self.0.lock();
        // No lock on the whole file can lie beside an exclusive one.
        if bytes.start == UNUSED && state.own.iter().any(|held| held.1 == Mode::Exclusive) {
            return Ok(None);
        }
        let skipped: Vec<_> =
            state.own.iter().map(|held| held.0).filter(|_| whose == Whose::Others).collect();
        let single = |byte: u64| {
            // The writer's lock is exclusive. A shared probe finds it, and keeps out no stock reader that is opening.
            let mode = if byte == WRITER && whose == Whose::Others { Mode::Shared } else { Mode::Exclusive };
            let is_held = !skipped.contains(&byte) && in_turn(file, || probe(file, mode, byte..byte + 1))?;
            Ok(is_held.then_some(byte))
        };
        if bytes.end - bytes.start == 1 {
            return single(bytes.start);
        }
        let (mut start, end) = (bytes.start, bytes.end.min(RECOVERED));
        for stop in skipped.iter().copied().filter(|byte| (bytes.start..end).contains(byte)).chain([end]) {
            if let Some(found) = lowest(file, start..stop, state.last_found)? {
                state.last_found = found;
                return Ok(Some(found));
            }
            start = stop + 1;
        }
        if bytes.contains(&RECOVERED) { single(RECOVERED) } else { Ok(None) }
    }
}

/// Stock HDF5 locks every byte instead, which forbids every write. A lock on the last byte keeps its writers out.
pub fn flock(_: &File, _: Option<Mode>) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn is_conflict(error: &io::Error) -> bool {
    has_code(error, &[ERROR_LOCK_VIOLATION])
}

pub fn lacks_locks(error: &io::Error) -> bool {
    error.kind() == ErrorKind::TimedOut || has_code(error, &[ERROR_NOT_SUPPORTED, ERROR_INVALID_FUNCTION])
}

pub fn is_locked_out(error: &io::Error) -> bool {
    is_conflict(error)
}
