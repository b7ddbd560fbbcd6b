//! What becomes of the files that are still open for writing when the interpreter exits.
//!
//! They are committed while a failure can still be reported. They are closed only once Python has gone, because a
//! later exit handler or a `__del__` may still write to them.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use esker_error::Result;
use esker_store::{Ending, Transactional};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use crate::{gil, ndarray};

pub trait Writer: Send + Sync {
    /// Commits, or closes a file that cannot wait.
    fn finish_at_exit(&self) -> Result<()>;

    /// Commits and closes. A transaction that has not ended is rolled back.
    fn close(&self) -> Result<()>;
}

/// Ends a file in the `usual` way, or discards it if a transaction has not ended.
pub fn leave(file: &impl Transactional, usual: Ending) -> Result<()> {
    let gate = file.gate();
    gate.close_if_overwritten();
    file.end(match gate.is_held() {
        true => Ending::Discard,
        false if gate.has_handles() => usual,
        false => Ending::Close,
    })
}

/// Each with the process that opened it.
static WRITERS: Mutex<Vec<(u32, Weak<dyn Writer>)>> = Mutex::new(Vec::new());

pub fn watch(writer: &Arc<impl Writer + 'static>) {
    let mut writers = WRITERS.lock().unwrap_or_else(PoisonError::into_inner);
    if writers.len() == writers.capacity() {
        writers.retain(|(_, writer)| writer.strong_count() > 0);
    }
    writers.push((esker_store::process_id(), Arc::downgrade(writer) as _));
}

/// Not those of a parent process, whose locks a thread that no longer exists may hold.
fn writers() -> Vec<Arc<dyn Writer>> {
    let writers = WRITERS.lock().unwrap_or_else(PoisonError::into_inner);
    let own = writers.iter().filter(|(process, _)| *process == esker_store::process_id());
    own.filter_map(|(_, writer)| writer.upgrade()).collect()
}

/// Closes a file whose last handle has gone.
pub fn abandon(writer: &impl Writer) {
    let closed = Python::try_attach(|py| {
        if let Err(error) = gil::call(py, || writer.close()) {
            error.write_unraisable(py, None);
        }
    });
    if closed.is_none() {
        // The interpreter has gone, and nobody is left to tell.
        let _ = writer.close();
    }
}

/// Raises the first failure.
#[pyfunction]
fn finish_writers(py: Python<'_>) -> PyResult<()> {
    gil::stop_polling();
    let mut first = Ok(());
    for writer in writers() {
        first = first.and(gil::call(py, || writer.finish_at_exit()));
    }
    // Imports fail from now on, and these two make them on first use.
    ndarray::numpy_module(py)?;
    PyArray1::<u8>::zeros(py, 0, false).try_readonly()?;
    first
}

extern "C" fn close_writers() {
    for writer in writers() {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| writer.close()));
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.py().import("atexit")?.call_method1("register", (wrap_pyfunction!(finish_writers, module)?,))?;
    // SAFETY: the GIL is held, and the handler does not call Python. If its table is full, the files keep their logs.
    unsafe { pyo3::ffi::Py_AtExit(Some(close_writers)) };
    Ok(())
}
