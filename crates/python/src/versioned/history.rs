//! The handle on the versions in a group.

use std::sync::Arc;

use bstr::BString;
use esker_error::Result;
use esker_versions::{ChunkMap, Template};
use pyo3::prelude::*;

use super::stage::Stage;
use super::{Corners, REFUSED, commit_after, corners};
use crate::dtype;
use crate::hdf5::handles::{DatasetHandle, GroupHandle, Handle, Name, Opened};
use crate::hdf5::session::Session;

#[pyclass(frozen, module = "esker._native.versioned")]
pub struct History {
    history: esker_versions::History,
    session: Arc<Session>,
}

impl History {
    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(&esker_versions::History) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.session.run(py, REFUSED, || question(&self.history))
    }
}

#[pymethods]
impl History {
    /// Opens the history in the group at `path`, or starts one.
    #[new]
    fn new(group: &GroupHandle, path: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, path, session) = (path.py(), Name::of(path)?, group.session.clone());
        let history =
            session.run(py, REFUSED, || esker_versions::History::open_or_create(&group.group, path.0))?;
        Ok(Self { history, session })
    }

    fn data_version(&self, py: Python<'_>) -> PyResult<u64> {
        self.ask(py, |history| history.data_version())
    }

    fn current<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(dtype::name(py, &self.ask(py, |history| history.current())?))
    }

    fn set_current(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), Name::of(name)?);
        commit_after(&self.session, py, || self.history.set_current(name.0))
    }

    /// The group of a version that is committed.
    fn group(&self, name: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        let (py, name) = (name.py(), Name::of(name)?);
        let group = self.ask(py, |history| history.group(name.0))?;
        Handle::wrap(py, &self.session, Opened::Group(group), Some(self.history.group_path(name.0)))
    }

    /// The stack of the dataset at `path`, if any version has had one.
    fn raw_data(&self, path: &Bound<'_, PyAny>) -> PyResult<Option<Py<PyAny>>> {
        let (py, path) = (path.py(), Name::of(path)?);
        let found = self.ask(py, |history| history.raw_data(path.0))?;
        found.map(|found| Handle::wrap(py, &self.session, Opened::Dataset(found), None)).transpose()
    }

    fn before_current<'py>(&self, py: Python<'py>, steps: u64) -> PyResult<Bound<'py, PyAny>> {
        Ok(dtype::name(py, &self.ask(py, |history| history.before_current(steps))?))
    }

    /// The name and timestamp of the last version that is not after `time`.
    fn as_of<'py>(&self, py: Python<'py>, time: &str) -> PyResult<Option<(Bound<'py, PyAny>, String)>> {
        let found = self.ask(py, |history| history.as_of(time.as_bytes()))?;
        Ok(found.map(|version| (dtype::name(py, &version.name), version.timestamp.to_string())))
    }

    fn has_strings(&self, py: Python<'_>) -> PyResult<bool> {
        self.ask(py, |history| history.has_strings())
    }

    fn stage(
        &self,
        name: &Bound<'_, PyAny>,
        parent: Option<&Bound<'_, PyAny>>,
        budget: usize,
        link_unchanged: bool,
    ) -> PyResult<Stage> {
        let (py, name, parent) = (name.py(), Name::of(name)?, parent.map(Name::of).transpose()?);
        let mut stage =
            self.ask(py, |history| esker_versions::Stage::new(history, name.0, parent.map(|it| it.0)))?;
        (stage.budget, stage.link_unchanged) = (budget, link_unchanged);
        Ok(Stage::new(stage, &self.session))
    }

    /// Stages datasets that are to be put into a version that exists.
    fn amend(&self, name: &Bound<'_, PyAny>) -> PyResult<Stage> {
        let (py, name) = (name.py(), Name::of(name)?);
        Ok(Stage::new(
            self.ask(py, |history| esker_versions::Stage::amending(history, name.0))?,
            &self.session,
        ))
    }

    fn delete(&self, py: Python<'_>, names: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        let names =
            names.iter().map(|name| Ok(Name::of(name)?.0.into())).collect::<PyResult<Vec<BString>>>()?;
        commit_after(&self.session, py, || self.history.delete(&names))
    }

    /// Stores every version of the dataset at `path` as `like` would be.
    fn rewrite(&self, path: &Bound<'_, PyAny>, like: &DatasetHandle) -> PyResult<()> {
        let (py, path) = (path.py(), Name::of(path)?);
        commit_after(&self.session, py, || self.history.rewrite(path.0, &Template::of(&like.dataset)?))
    }

    fn exchange(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        commit_after(&self.session, py, || self.history.exchange(&other.history))
    }

    fn rebuild_hash_tables(&self, py: Python<'_>, all: bool) -> PyResult<()> {
        commit_after(&self.session, py, || self.history.rebuild_hash_tables(all))
    }
}

/// The chunks in which two versions of a dataset differ: for each, what it covers in either, if it is stored there.
/// Without `old`, every chunk of `new`.
#[pyfunction]
pub fn changed_chunks(
    py: Python<'_>,
    old: Option<&DatasetHandle>,
    new: &DatasetHandle,
) -> PyResult<Vec<[Option<Corners>; 2]>> {
    new.session.run(py, REFUSED, || {
        let map = |it: &DatasetHandle| ChunkMap::of_version(&it.dataset);
        let new = map(new)?;
        let old = old.map_or_else(|| Ok(ChunkMap::empty(&new.shape, &new.chunk)), map)?;
        let covered =
            |cell: &[u64]| [&old, &new].map(|map| map.slot(cell).map(|_| corners(map.selection(cell))));
        Ok(old.changed_cells(&new).iter().map(|cell| covered(cell)).collect())
    })
}
