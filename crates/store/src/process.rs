//! The process's cores and forks: waiting for a safe moment, and telling a child from its parent without a system call.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use esker_array::{fork, parallel};
use esker_error::Result;

use crate::platform;

/// 0 until the handlers are in place.
static PROCESS: AtomicU32 = AtomicU32::new(0);

extern "C" fn before_fork() {
    if !fork::has_host() {
        fork::prepare();
    }
}

extern "C" fn in_parent() {
    fork::resume_parent();
}

extern "C" fn in_child() {
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    fork::resume_child();
}

/// Not a `Once`, which a fork could leave half done.
#[cold]
fn add_handlers() -> u32 {
    static ADDED: AtomicBool = AtomicBool::new(false);
    if !ADDED.swap(true, Ordering::Relaxed) {
        // SAFETY: the child's handler only calls `getpid` and stores to memory, which is safe after a fork.
        unsafe { platform::at_fork(before_fork, in_parent, in_child) };
        PROCESS.store(std::process::id(), Ordering::Relaxed);
    }
    std::process::id()
}

/// The id of this process.
#[inline]
pub fn process_id() -> u32 {
    match PROCESS.load(Ordering::Relaxed) {
        0 => add_handlers(),
        known => known,
    }
}

/// From now on, a fork waits for the threads that are [busy](fork).
#[inline]
pub(crate) fn watch_forks() {
    process_id();
}

/// Holds forks back until the result is dropped, except while the call only waits.
#[inline]
pub fn hold_forks() -> fork::Busy {
    watch_forks();
    fork::call()
}

/// Settles how many cores are this process's to use. Only the first call does anything.
pub fn learn_cores() {
    parallel::learn_cores(platform::cores_of_job);
}

/// What each opening of a file does first.
pub(crate) fn read_environment() -> Result<()> {
    learn_cores();
    parallel::read_environment()
}
