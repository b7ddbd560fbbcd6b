//! A series, and the ways to its iterations.

use std::path::PathBuf;

use esker_series::{Access, Encoding, Format, Series};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::node::NodeHandle;
use super::{Options, call};

pub(super) const ACCESSES: [Access; 7] = [
    Access::ReadOnly,
    Access::ReadLinear,
    Access::ReadWrite,
    Access::Create,
    Access::CreateLinear,
    Access::Append,
    Access::AppendLinear,
];
const ENCODINGS: [Encoding; 3] = [Encoding::FileBased, Encoding::GroupBased, Encoding::VariableBased];

pub(super) fn pick<T: Copy>(choices: &[T], number: usize) -> PyResult<T> {
    choices.get(number).copied().ok_or_else(|| PyValueError::new_err("no choice has that number"))
}

/// As in openPMD-api, the backend `hdf5` ends a file's name in `.h5`, in place of another format's ending.
fn with_ending(path: PathBuf, backend: Option<Format>) -> PathBuf {
    let is_open = path.extension().is_some_and(|ending| ending == "%E");
    if backend != Some(Format::Hdf5) || is_open || esker_store::is_url(&path) {
        return path;
    }
    match Format::of(&path) {
        Ok(Some(Format::Hdf5)) => path,
        Ok(None) => {
            let mut name = path.into_os_string();
            name.push(".h5");
            name.into()
        }
        _ => path.with_extension("h5"),
    }
}

#[pyclass(frozen, module = "esker._native.openpmd")]
pub struct SeriesHandle(Series);

#[pymethods]
impl SeriesHandle {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, access: usize, options: &Options) -> PyResult<Self> {
        let access = pick(&ACCESSES, access)?;
        call(py, || Series::open(with_ending(path, options.0.format), access, options.0.clone())).map(Self)
    }

    #[staticmethod]
    fn of(node: &NodeHandle) -> Self {
        Self(node.0.series().clone())
    }

    fn path(&self) -> &std::ffi::OsStr {
        self.0.path().as_os_str()
    }

    fn access(&self) -> usize {
        self.0.access() as usize
    }

    fn is_bp5(&self) -> bool {
        self.0.format() == Format::Bp5
    }

    fn is_open(&self, py: Python<'_>) -> bool {
        crate::gil::released(py, || self.0.is_open())
    }

    fn root(&self) -> NodeHandle {
        NodeHandle(self.0.root())
    }

    fn iterations(&self) -> NodeHandle {
        NodeHandle(self.0.iterations())
    }

    fn encoding(&self, py: Python<'_>) -> PyResult<usize> {
        call(py, || self.0.encoding()).map(|encoding| encoding as usize)
    }

    fn set_encoding(&self, py: Python<'_>, encoding: usize) -> PyResult<()> {
        let encoding = pick(&ENCODINGS, encoding)?;
        call(py, || self.0.set_encoding(encoding))
    }

    fn damage(&self, py: Python<'_>) -> Option<String> {
        crate::gil::released(py, || self.0.damage()).map(|damage| damage.to_string())
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        call(py, || self.0.with_indices(|indices| indices.len()))
    }

    fn contains(&self, py: Python<'_>, index: u64) -> PyResult<bool> {
        call(py, || self.0.contains(index))
    }

    /// The next `most` numbers after `index`.
    fn after(&self, py: Python<'_>, index: Option<u64>, most: usize) -> PyResult<Vec<u64>> {
        call(py, || {
            self.0.with_indices(|indices| {
                std::iter::successors(indices.after(index), |&index| indices.after(Some(index)))
                    .take(most)
                    .collect()
            })
        })
    }

    fn iteration(&self, py: Python<'_>, index: u64) -> PyResult<NodeHandle> {
        call(py, || self.0.iteration(index)).map(NodeHandle)
    }

    fn remove(&self, py: Python<'_>, index: u64) -> PyResult<()> {
        call(py, || self.0.remove_iteration(index))
    }

    fn make_linear(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.make_linear())
    }

    fn advance_to(&self, py: Python<'_>, index: u64) -> PyResult<NodeHandle> {
        call(py, || self.0.advance_to(index)).map(NodeHandle)
    }

    fn current(&self, py: Python<'_>) -> PyResult<Option<NodeHandle>> {
        call(py, || Ok(self.0.current()?.map(NodeHandle)))
    }

    fn has_passed(&self, py: Python<'_>, index: u64) -> PyResult<bool> {
        call(py, || self.0.has_passed(index))
    }

    fn next(&self, py: Python<'_>) -> PyResult<Option<NodeHandle>> {
        call(py, || Ok(self.0.next(None)?.map(NodeHandle)))
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<bool> {
        call(py, || self.0.refresh())
    }

    fn await_root(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.await_root())
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.flush())
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.close())
    }
}
