//! The handle on a version that is being staged. Its members are named by their paths.

use std::sync::{Arc, Mutex, PoisonError};

use esker_array::{Dims, Selection};
use esker_error::{Result, error};
use esker_versions::{Member, Stored, Template};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::transfer::{self, Block};
use super::{Corners, REFUSED, commit_after, corners};
use crate::dtype;
use crate::hdf5::handles::{DatasetHandle, Handle, Opened};
use crate::hdf5::session::Session;
use crate::ndarray::Array;

#[pyclass(frozen, module = "esker._native.versioned")]
pub struct Stage {
    /// Only ever locked without the GIL. `None` once it has ended.
    stage: Mutex<Option<esker_versions::Stage>>,
    session: Arc<Session>,
}

fn ended() -> esker_error::Error {
    error!(Misuse, "the version has already been committed or abandoned")
}

impl Stage {
    pub fn new(stage: esker_versions::Stage, session: &Arc<Session>) -> Self {
        Self { stage: Mutex::new(Some(stage)), session: session.clone() }
    }

    fn with<T>(&self, work: impl FnOnce(&mut esker_versions::Stage) -> Result<T>) -> Result<T> {
        work(self.stage.lock().unwrap_or_else(PoisonError::into_inner).as_mut().ok_or_else(ended)?)
    }

    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut esker_versions::Stage) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.session.run(py, REFUSED, || self.with(work))
    }

    fn take(&self) -> Option<esker_versions::Stage> {
        self.stage.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

#[pymethods]
impl Stage {
    /// Whether the member at `path` is a group, if there is one.
    fn is_group(&self, py: Python<'_>, path: &[u8]) -> PyResult<Option<bool>> {
        self.run(py, |stage| Ok(stage.member(path).map(|member| member == Member::Group)))
    }

    fn names<'py>(&self, py: Python<'py>, path: &[u8]) -> PyResult<Vec<Bound<'py, PyAny>>> {
        Ok(self.run(py, |stage| Ok(stage.names(path)))?.iter().map(|name| dtype::name(py, name)).collect())
    }

    fn create_group(&self, py: Python<'_>, path: &[u8]) -> PyResult<()> {
        self.run(py, |stage| stage.create_group(path))
    }

    /// Makes a dataset with the type, chunks, fill value and filters of `like`. Gives the one that was there, as
    /// `detach` does.
    fn replace_dataset(
        &self,
        py: Python<'_>,
        path: &[u8],
        like: &DatasetHandle,
        shape: Vec<u64>,
    ) -> PyResult<Option<Self>> {
        let old = self.run(py, |stage| stage.replace_dataset(path, Template::of(&like.dataset)?, &shape))?;
        Ok(old.map(|old| Self::new(old, &self.session)))
    }

    /// Removes a member, and gives a stage that has only that.
    fn detach(&self, py: Python<'_>, path: &[u8]) -> PyResult<Self> {
        Ok(Self::new(self.run(py, |stage| stage.detach(path))?, &self.session))
    }

    /// A group that stands in for the member, to hold its attributes.
    fn attributes(&self, py: Python<'_>, path: &[u8]) -> PyResult<Py<PyAny>> {
        let holder = self.run(py, |stage| Opened::new(stage.attributes(path)?))?;
        Handle::wrap(py, &self.session, holder, None)
    }

    fn shape<'py>(&self, py: Python<'py>, path: &[u8]) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.run(py, |stage| Ok(Dims::from_slice(stage.dataset(path)?.shape())))?)
    }

    /// The chunks outside of which there is only the fill value.
    fn occupied(&self, py: Python<'_>, path: &[u8]) -> PyResult<Vec<Corners>> {
        self.run(py, |stage| Ok(stage.dataset(path)?.occupied()?.into_iter().map(corners).collect()))
    }

    fn resize(&self, py: Python<'_>, path: &[u8], shape: Vec<u64>) -> PyResult<()> {
        self.run(py, |stage| stage.resize(path, &shape))
    }

    /// `like` has the dataset's type.
    fn read<'py>(
        &self,
        py: Python<'py>,
        path: &[u8],
        like: &DatasetHandle,
        block: Block,
    ) -> PyResult<Array<'py>> {
        let read = |selection: &Selection| self.with(|stage| stage.dataset(path)?.read(selection));
        transfer::read(py, like, &block, read, |selection, out| {
            self.with(|stage| stage.dataset(path)?.read_into(selection, out))
        })
    }

    /// `values` has the dataset's own dtype, and broadcasts over the block.
    fn write(&self, path: &[u8], like: &DatasetHandle, block: Block, values: Array<'_>) -> PyResult<()> {
        let put = |selection: &Selection, values: &[u8], heap: &[u8]| {
            self.with(|stage| stage.write(path, selection, values, heap))
        };
        transfer::write(like, &block, &values, put)
    }

    /// Commits. Gives each dataset that has changed, with its counts of new and of reused chunks.
    fn finish(
        &self,
        py: Python<'_>,
        timestamp: &str,
        make_current: bool,
    ) -> PyResult<Vec<(String, u64, u64)>> {
        let finish = || self.take().ok_or_else(ended)?.finish(timestamp, make_current);
        let counts = |it: Stored| (it.path.to_string(), it.new_chunks, it.reused_chunks);
        Ok(commit_after(&self.session, py, finish)?.into_iter().map(counts).collect())
    }

    fn abandon(&self, py: Python<'_>) {
        crate::gil::released(py, || drop(self.take()));
    }
}
