//! The open files. An `ncid` holds a file's seat in its high 16 bits, and a group's id in the low ones.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use esker_netcdf::status::{EBADID, ENFILE};
use parking_lot::RwLock;

use crate::boundary::{Result, status_of};
use crate::session::Session;

/// Each seat has its own lock, so a call on one file touches nothing that a call on another does. Seat 0 is unused.
static SEATS: [RwLock<Option<Arc<Session>>>; 1 << 15] = [const { RwLock::new(None) }; 1 << 15];
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

/// Gives the file the lowest free seat, and returns its root's `ncid`.
pub fn add(session: Session) -> Result<c_int> {
    for (number, seat) in SEATS.iter().enumerate().skip(1) {
        if let Some(mut seat) = seat.try_write().filter(|seat| seat.is_none()) {
            *seat = Some(Arc::new(session));
            HIGHEST.fetch_max(number, Ordering::Relaxed);
            return Ok((number << 16) as c_int);
        }
    }
    Err(ENFILE.into())
}

fn seat(ncid: c_int) -> Result<&'static RwLock<Option<Arc<Session>>>> {
    Ok(SEATS.get((ncid as u32 >> 16) as usize).ok_or(EBADID)?)
}

pub fn get(ncid: c_int) -> Result<Arc<Session>> {
    Ok(seat(ncid)?.read().clone().ok_or(EBADID)?)
}

/// Cheaper than [`get`], for a short call. Closing the file waits for it.
#[inline(always)]
pub fn borrow<T>(ncid: c_int, call: impl FnOnce(&Session) -> T) -> Option<T> {
    seat(ncid).ok()?.read().as_deref().map(call)
}

pub fn sessions() -> impl Iterator<Item = Arc<Session>> {
    SEATS[..=HIGHEST.load(Ordering::Relaxed)].iter().filter_map(|seat| seat.read().clone())
}

pub fn take(ncid: c_int) -> Result<Arc<Session>> {
    Ok(seat(ncid)?.write().take().ok_or(EBADID)?)
}

/// Programs that never close their output rely on HDF5 doing it at exit. As a destructor of the library, this runs
/// after the program's own exit handlers, which may still close files themselves.
#[used]
#[unsafe(link_section = ".fini_array")]
static CLOSE_AT_EXIT: extern "C" fn() = {
    extern "C" fn close_writers() {
        for seat in &SEATS[..=HIGHEST.load(Ordering::Relaxed)] {
            // A file that is in the middle of a call, in another thread or under a signal, stays at its last commit.
            let idle =
                |session: &mut Arc<Session>| Arc::strong_count(session) == 1 && session.file.is_writable();
            if let Some(session) = seat.try_write().and_then(|mut seat| seat.take_if(idle)) {
                status_of(|| session.close());
            }
        }
    }
    close_writers
};
