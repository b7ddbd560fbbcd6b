//! A clean end on a signal, for commands that have a draft to remove.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use esker_error::{Result, ensure};

/// The signal that asked the program to end, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Turns the signals that end a program into an error from [`check_signal`], so that the draft is removed.
fn catch_signals() {
    extern "C" fn note(signal: libc::c_int) {
        SIGNAL.store(signal, Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe {
            // Under `nohup` a signal is ignored on purpose.
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn check_signal() -> Result<()> {
    ensure!(SIGNAL.load(Relaxed) == 0, Interrupted, "interrupted; the output is as it was");
    Ok(())
}

/// Runs `work` so that a signal makes it fail and clean up. The program then dies of that signal.
pub fn until_signal<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_signals();
    let outcome = esker_array::parallel::with_interrupt(Some(check_signal), work);
    if let (Err(error), signal @ 1..) = (&outcome, SIGNAL.load(Relaxed)) {
        crate::complain(error.cause());
        // SAFETY: this restores the default action. A shell stops its loop only if the child died of the signal.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    outcome
}
