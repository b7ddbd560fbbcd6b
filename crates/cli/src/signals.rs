//! A clean end on a signal, for commands that have a draft to remove.

use esker_error::{Result, ensure};
use esker_store::platform::{catch_requests_to_end, end_as_asked, is_asked_to_end};

pub fn check_signal() -> Result<()> {
    ensure!(!is_asked_to_end(), Interrupted, "interrupted; the output is as it was");
    Ok(())
}

/// Runs `work` so that a signal makes it fail and clean up. The program then dies of that signal.
pub fn until_signal<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_requests_to_end();
    let outcome = esker_array::parallel::with_interrupt(Some(check_signal), work);
    if let (Err(error), true) = (&outcome, is_asked_to_end()) {
        crate::complain(error.cause());
        end_as_asked();
    }
    outcome
}
