//! An open file, shared by the handles on its objects.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_error::{Error, ErrorKind, Result};
use esker_hdf5::File;
use pyo3::PyTypeInfo;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::transaction::{Ending, Transactional};
use crate::{errors, exit, gil};

pub struct Session {
    pub file: File,
    /// What the Python layer knows of how the file was opened.
    pub origin: Py<PyAny>,
    /// The file whose external link led here. It closes this one.
    pub parent: Option<Arc<Session>>,
    is_file_object: bool,
    in_transaction: AtomicBool,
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
        let session = Arc::new(Self { file, origin, parent, is_file_object, in_transaction: false.into() });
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

impl Transactional for Session {
    fn is_open(&self) -> bool {
        self.file.is_open()
    }

    fn apply(&self, ending: Ending) -> Result<()> {
        match ending {
            Ending::Commit => self.file.commit(),
            Ending::Rollback => self.file.rollback(),
            Ending::Close => self.file.close(),
            Ending::Discard => self.file.discard(),
        }
    }

    fn as_one_step<T>(&self, step: impl FnOnce() -> T) -> T {
        self.file.as_one_step(step)
    }

    fn in_transaction(&self) -> &AtomicBool {
        &self.in_transaction
    }

    /// The transaction may be that of a file which links here.
    fn is_held(&self) -> bool {
        self.in_transaction.load(Ordering::Acquire)
            || self.parent.as_ref().is_some_and(|parent| parent.is_held())
    }

    fn needs_python(&self) -> bool {
        self.is_file_object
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
