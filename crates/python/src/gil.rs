//! Calls into the engine, during which other threads run and Ctrl-C is heard.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use esker_array::fork;
use esker_array::parallel::with_interrupt;
use esker_error::{ErrorKind, Result, error};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors;

/// Taking the GIL from a busy thread costs 5 ms.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

static POLLING: AtomicBool = AtomicBool::new(true);

/// A daemon thread that asked for the GIL during the exit would stop for ever, with its file locked.
pub fn stop_polling() {
    POLLING.store(false, Ordering::Relaxed);
}

fn poll_signals() -> Result<()> {
    if !POLLING.load(Ordering::Relaxed) {
        return Ok(());
    }
    let now = Instant::now();
    match LAST_POLL.get() {
        Some(last) if now - last < POLL_INTERVAL => Ok(()),
        last => {
            LAST_POLL.set(Some(now));
            let checked = last.and_then(|_| {
                Python::try_attach(|py| {
                    py.check_signals().map_err(|e| errors::carry(ErrorKind::Interrupted, e))
                })
            });
            checked.unwrap_or(Ok(()))
        }
    }
}

/// Before 3.14, Python ends a daemon thread that asks for the GIL during the exit by unwinding it, which PyO3 would
/// catch, and so abort the process. This stops the thread instead, as later versions do.
struct StopThread;

impl Drop for StopThread {
    fn drop(&mut self) {
        while !std::thread::panicking() {
            std::thread::park();
        }
    }
}

/// Runs `work` without the GIL, and at no moment at which another thread forks.
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| {
        let _busy = esker_store::hold_forks();
        work()
    })
}

/// The calls that it waits for may need the GIL.
#[pyfunction]
fn before_fork(py: Python<'_>) {
    py.detach(fork::prepare);
}

/// Needed only if Python gives the fork up before it asks the system.
#[pyfunction]
fn after_fork() {
    fork::resume_parent();
}

pub fn watch_forks(module: &Bound<'_, PyModule>) -> PyResult<()> {
    if !esker_store::platform::HAS_FORK {
        return Ok(());
    }
    // SAFETY: this only reads a thread-local value, and needs no GIL.
    fork::set_host(|| unsafe { !pyo3::ffi::PyGILState_GetThisThreadState().is_null() });
    // This installs the handler that resumes a child.
    esker_store::process_id();
    let hooks = PyDict::new(module.py());
    hooks.set_item("before", wrap_pyfunction!(before_fork, module)?)?;
    hooks.set_item("after_in_parent", wrap_pyfunction!(after_fork, module)?)?;
    module.py().import("os")?.call_method("register_at_fork", (), Some(&hooks)).map(drop)
}

/// Runs `work` without the GIL. What a signal handler raises ends it with an error that [`errors::carried`] knows.
pub fn detach<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let guard = StopThread;
    let result = released(py, || {
        LAST_POLL.set(None);
        catch_unwind(AssertUnwindSafe(|| with_interrupt(Some(poll_signals), work))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            Err(error!(Unsupported, "this is a bug in Esker: {text}"))
        })
    });
    std::mem::forget(guard);
    result
}

/// [`detach`], with errors as h5py's exceptions.
pub fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    detach(py, work).map_err(errors::exception)
}
