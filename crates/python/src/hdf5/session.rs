//! An open file, shared by the handles on its objects.

use std::cell::Cell;
use std::sync::Arc;

use esker_error::{Error, ErrorKind, Result};
use esker_hdf5::File;
use esker_store::Ending;
use pyo3::PyTypeInfo;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::{errors, exit, gil};

pub struct Session {
    pub file: File,
    /// What the Python layer knows of how the file was opened.
    pub origin: Py<PyAny>,
    /// The file whose external link led here. It closes this one.
    pub parent: Option<Arc<Session>>,
    is_file_object: bool,
}

/// The exceptions by which one call of h5py's differs from the usual ones.
pub type Raises = &'static [(ErrorKind, fn(String) -> PyErr)];

pub fn raise<T: PyTypeInfo>(message: String) -> PyErr {
    PyErr::new::<T, _>(message)
}

thread_local! {
    /// The session that this thread is in a call on.
    static ENTERED: Cell<usize> = const { Cell::new(0) };
}

impl Session {
    pub fn new(file: File, origin: Py<PyAny>, parent: Option<Arc<Self>>, is_file_object: bool) -> Arc<Self> {
        let session = Arc::new(Self { file, origin, parent, is_file_object });
        if session.file.is_writable() && session.parent.is_none() {
            exit::watch(&session);
        }
        session
    }

    /// The session of `file`, which was reached from this one.
    pub fn reach(self: &Arc<Self>, py: Python<'_>, file: &File) -> Arc<Self> {
        let mut known = std::iter::successors(Some(self), |session| session.parent.as_ref());
        let known = known.find(|session| session.file == *file).cloned();
        known.unwrap_or_else(|| Self::new(file.clone(), py.None(), Some(self.clone()), false))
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
}

impl exit::Writer for Session {
    /// A file that is reached through a Python object must close before the interpreter goes.
    fn finish_at_exit(&self) -> Result<()> {
        let ending = if self.is_file_object { Ending::Close } else { Ending::Commit };
        if self.file.is_open() { exit::leave(&self.file, ending) } else { Ok(()) }
    }

    fn close(&self) -> Result<()> {
        exit::leave(&self.file, Ending::Close)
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
        if self.parent.is_none() && self.file.is_writable() && self.file.is_open() {
            exit::abandon(self);
        }
    }
}
