//! An open file, shared by the handles on its objects.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use esker_error::{Error, ErrorKind, Result, ensure};
use esker_hdf5::File;
use pyo3::PyTypeInfo;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::{errors, gil};

pub struct Session {
    pub file: File,
    /// What the Python layer knows of how the file was opened.
    pub origin: Py<PyAny>,
    /// The file whose external link led here. It closes this one.
    pub parent: Option<Arc<Session>>,
    process: u32,
    pub in_transaction: AtomicBool,
}

/// The exceptions by which one call of h5py's differs from the usual ones.
pub type Raises = &'static [(ErrorKind, fn(String) -> PyErr)];

pub fn raise<T: PyTypeInfo>(message: String) -> PyErr {
    PyErr::new::<T, _>(message)
}

static WRITERS: Mutex<Vec<Weak<Session>>> = Mutex::new(Vec::new());

thread_local! {
    /// The session that this thread is in a call on.
    static ENTERED: Cell<usize> = const { Cell::new(0) };
}

impl Session {
    pub fn new(file: File, origin: Py<PyAny>, parent: Option<Arc<Self>>) -> Arc<Self> {
        let process = esker_store::process_id();
        let session = Arc::new(Self { file, origin, parent, process, in_transaction: false.into() });
        if session.file.is_writable() && session.parent.is_none() {
            let mut writers = WRITERS.lock().unwrap_or_else(PoisonError::into_inner);
            if writers.len() == writers.capacity() {
                writers.retain(|writer| writer.strong_count() > 0);
            }
            writers.push(Arc::downgrade(&session));
        }
        session
    }

    /// The session of `file`, which was reached from this one.
    pub fn reach(self: &Arc<Self>, py: Python<'_>, file: &File) -> Arc<Self> {
        let mut known = std::iter::successors(Some(self), |session| session.parent.as_ref());
        let known = known.find(|session| session.file == *file).cloned();
        known.unwrap_or_else(|| Self::new(file.clone(), py.None(), Some(self.clone())))
    }

    /// Calls the engine without the GIL.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        raises: Raises,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        let this = std::ptr::from_ref(self).addr();
        let outer = ENTERED.replace(this);
        if outer == this {
            // The interrupted call holds the file's lock, so waiting for it would never end.
            return Err(PyRuntimeError::new_err(
                "a signal handler cannot use the file whose read it interrupted",
            ));
        }
        let result = gil::detach(py, work);
        ENTERED.set(outer);
        result.map_err(|error| translate(error, raises))
    }

    /// Whether changes must wait for the end of a transaction, here or in a file that links here.
    pub fn is_held(&self) -> bool {
        self.in_transaction.load(Ordering::Acquire)
            || self.parent.as_ref().is_some_and(|parent| parent.is_held())
    }

    pub fn check_not_held(&self, action: &str) -> Result<()> {
        ensure!(!self.is_held(), Misuse, "cannot {action} inside a transaction");
        Ok(())
    }

    /// Commits and closes. A transaction that has not ended is rolled back.
    pub fn close(&self) -> Result<()> {
        if self.is_held() && self.file.is_open() && self.process == esker_store::process_id() {
            self.file.rollback()?;
        }
        self.file.close()
    }
}

fn translate(error: Error, raises: Raises) -> PyErr {
    errors::carried(&error).unwrap_or_else(|| match raises.iter().find(|entry| entry.0 == error.kind()) {
        Some((_, raise)) => raise(error.to_string()),
        None => errors::exception(error),
    })
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.parent.is_some() || !self.file.is_writable() || !self.file.is_open() {
            return;
        }
        let closed = Python::try_attach(|py| {
            if let Err(error) = gil::call(py, || self.close()) {
                error.write_unraisable(py, None);
            }
        });
        if closed.is_none() {
            // The interpreter has gone, and nobody is left to tell.
            let _ = self.close();
        }
    }
}

/// Closes every file that is open for writing, and raises the first failure.
#[pyfunction]
pub fn close_writers(py: Python<'_>) -> PyResult<()> {
    let writers = std::mem::take(&mut *WRITERS.lock().unwrap_or_else(PoisonError::into_inner));
    let mut first = Ok(());
    for session in writers.iter().filter_map(Weak::upgrade) {
        // After a fork, a thread that no longer exists may hold the lock.
        if session.process == esker_store::process_id() {
            first = first.and(session.run(py, &[], || session.close()));
        }
    }
    first
}
