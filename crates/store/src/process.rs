//! Telling a forked child from its parent without a system call.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

static PROCESS: AtomicU32 = AtomicU32::new(0);

extern "C" fn note_process() {
    PROCESS.store(std::process::id(), Ordering::Relaxed);
}

/// The id of this process.
pub fn process_id() -> u32 {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        note_process();
        // SAFETY: the handler only calls `getpid` and stores the result, which is safe after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(note_process)) };
    });
    PROCESS.load(Ordering::Relaxed)
}
