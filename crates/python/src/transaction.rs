//! `with file.transaction():`. It is native, so that no interrupt comes between its two ends and their block.

use std::sync::{Mutex, PoisonError};

use esker_error::{Result, ensure};
use esker_store::{Transaction, Transactional};
use pyo3::prelude::*;

use crate::gil;

/// Runs a call on a file, and raises its error as that file's interface does.
type Call = dyn Fn(Python<'_>, &mut (dyn FnMut() -> Result<()> + Send)) -> PyResult<()> + Send + Sync;

#[pyclass(frozen, name = "Transaction", module = "esker._native")]
pub struct Block {
    begin: Box<dyn Fn() -> Result<Transaction> + Send + Sync>,
    call: Box<Call>,
    /// What `as` binds.
    target: Py<PyAny>,
    /// Called after a rollback.
    undone: Option<Py<PyAny>>,
    open: Mutex<Option<Transaction>>,
}

impl Block {
    pub fn new(
        file: impl Transactional + Clone + 'static,
        writable: bool,
        (target, undone): (Py<PyAny>, Option<Py<PyAny>>),
        call: Box<Call>,
    ) -> Self {
        let begin = Box::new(move || {
            ensure!(writable, ReadOnly, "a transaction needs a file that is open for writing");
            Transaction::begin(file.clone(), false)
        });
        Self { begin, call, target, undone, open: Mutex::default() }
    }

    fn replace(&self, open: Option<Transaction>) -> Option<Transaction> {
        std::mem::replace(&mut self.open.lock().unwrap_or_else(PoisonError::into_inner), open)
    }
}

#[pymethods]
impl Block {
    fn __enter__(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        (self.call)(py, &mut || (self.begin)().map(|open| drop(self.replace(Some(open)))))?;
        // What came during the commit must not wait for the block, which may never look.
        if let Err(interrupt) = py.check_signals() {
            (self.call)(py, &mut || self.replace(None).map_or(Ok(()), Transaction::commit))?;
            return Err(interrupt);
        }
        Ok(self.target.clone_ref(py))
    }

    fn __exit__(
        &self,
        py: Python<'_>,
        kind: Option<Py<PyAny>>,
        _value: Py<PyAny>,
        _traceback: Py<PyAny>,
    ) -> PyResult<()> {
        let end = if kind.is_none() { Transaction::commit } else { Transaction::rollback };
        let ended = (self.call)(py, &mut || self.replace(None).map_or(Ok(()), end));
        if let Some(undone) = self.undone.as_ref().filter(|_| kind.is_some() || ended.is_err()) {
            undone.call0(py)?;
        }
        ended
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(open) = self.replace(None) else { return };
        Python::try_attach(|py| {
            gil::detach(py, || {
                drop(open);
                Ok(())
            })
        });
    }
}
