//! The handle on a group.

use bstr::{BString, ByteSlice};
use esker_error::{Error, ErrorKind, Result, ensure, error};
use esker_hdf5::{CopyOptions, Group, Link, Object, Order, Target};
use pyo3::exceptions::{PyKeyError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::creation::Creation;
use super::handles::{GroupHandle, Handle, Name, Opened, remembered};
use super::plain::Plain;
use super::session::{Raises, raise};
use super::walk::{Walk, target};
use crate::dtype::{self, Dtype};
use crate::form::Form;

const CREATING: Raises = &[
    (ErrorKind::ReadOnly, raise::<PyValueError>),
    (ErrorKind::NotFound, raise::<PyValueError>),
    (ErrorKind::WrongType, raise::<PyValueError>),
    (ErrorKind::Limit, raise::<PyValueError>),
    (ErrorKind::Unsupported, raise::<PyValueError>),
];
const LINKING: Raises = &[
    (ErrorKind::Exists, raise::<PyOSError>),
    (ErrorKind::Misuse, raise::<PyOSError>),
    (ErrorKind::WrongType, raise::<PyOSError>),
];
const FINDING: Raises = &[
    (ErrorKind::WrongType, raise::<PyKeyError>),
    (ErrorKind::Closed, raise::<PyKeyError>),
    (ErrorKind::ReadOnly, raise::<PyKeyError>),
    (ErrorKind::Limit, raise::<PyRuntimeError>),
];
const COPYING: Raises =
    &[(ErrorKind::Exists, raise::<PyRuntimeError>), (ErrorKind::ReadOnly, raise::<PyRuntimeError>)];

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty() && name != b".")
}

/// Whether the error says only that a path leads to no group.
fn is_astray(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::WrongType | ErrorKind::Misuse)
}

impl GroupHandle {
    fn path_to(&self, path: Name<'_>) -> Option<BString> {
        let start = if path.0.starts_with(b"/") { b"/" } else { self.path.as_ref()?.as_bytes() };
        let mut joined = BString::from(start);
        for name in components(path.0) {
            if joined.len() > 1 {
                joined.push(b'/');
            }
            joined.extend_from_slice(name);
        }
        Some(joined)
    }

    /// The group that holds the last name in `path`, and that name. With `create`, missing groups are made.
    fn holder<'a>(&self, path: Name<'a>, create: bool) -> Result<(Group, &'a [u8])> {
        ensure!(!path.0.is_empty(), Misuse, "a name cannot be empty");
        let mut group = if path.0.starts_with(b"/") { self.group.file().root() } else { self.group.clone() };
        let mut names = components(path.0);
        let last = names.next_back().unwrap_or(b".");
        for name in names {
            group = if create && group.link(name)?.is_none() {
                group.require_group(name, group.tracks_link_order()?)?
            } else {
                group.get(name)?.into_group()?
            };
        }
        Ok((group, last))
    }

    fn find_link(&self, path: Name<'_>) -> Result<Option<Link>> {
        match self.holder(path, false) {
            Ok((group, b".")) => {
                Ok(Some(Link { name: ".".into(), order: None, target: Target::Hard(group.address()) }))
            }
            Ok((group, name)) => group.link(name),
            Err(error) if is_astray(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes an object, and links it at `path` if there is one.
    fn create(
        &self,
        py: Python<'_>,
        path: Option<&Bound<'_, PyAny>>,
        make: impl FnOnce(&esker_hdf5::File) -> Result<Object> + Send,
    ) -> PyResult<Py<PyAny>> {
        let path = path.map(Name::of).transpose()?;
        let opened = self.session.run(py, CREATING, || {
            let Some(path) = path else { return Opened::new(make(self.group.file())?) };
            let (group, name) = self.holder(path, true)?;
            let object = make(group.file())?;
            group.insert(name, &object)?;
            Opened::new(object)
        })?;
        Handle::wrap(py, &self.session, opened, path.and_then(|path| self.path_to(path)))
    }

    fn insert(
        &self,
        path: &Bound<'_, PyAny>,
        add: impl FnOnce(&Group, &[u8]) -> Result<()> + Send,
    ) -> PyResult<()> {
        let (py, path) = (path.py(), Name::of(path)?);
        self.session.run(py, LINKING, || self.holder(path, true).and_then(|(group, name)| add(&group, name)))
    }
}

#[pymethods]
impl GroupHandle {
    fn open(&self, path: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        let (py, path) = (path.py(), Name::of(path)?);
        let opened = self.session.run(py, FINDING, || {
            ensure!(!path.0.is_empty(), NotFound, "a name cannot be empty");
            let found = self.group.get(path.0).map_err(|error| {
                // To h5py, a cycle of external links and a user-defined link lead nowhere.
                match (error.kind(), self.find_link(path).ok().flatten().map(|link| link.target)) {
                    (ErrorKind::Limit, Some(Target::External { .. }))
                    | (_, Some(Target::UserDefined { .. })) => error!(NotFound, "{error}"),
                    _ => error,
                }
            });
            Opened::new(found?)
        })?;
        Handle::wrap(py, &self.session, opened, self.path_to(path))
    }

    /// A hard link's address, a soft link's path, an external link's file and path, or `None`.
    fn link(&self, path: &Bound<'_, PyAny>) -> PyResult<Option<Py<PyAny>>> {
        let (py, path) = (path.py(), Name::of(path)?);
        self.session
            .run(py, FINDING, || self.find_link(path))?
            .map(|link| target(py, link.target))
            .transpose()
    }

    fn tracks_link_order(&self, py: Python<'_>) -> PyResult<bool> {
        self.session.run(py, &[], || self.group.tracks_link_order())
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        let file = self.group.file();
        let revision = match file.is_writable() || !file.is_open() {
            true => self.session.run(py, &[], || self.group.revision())?,
            false => (file.generation(), 0),
        };
        remembered(&self.count, revision, || self.session.run(py, &[], || self.group.link_total()))
    }

    fn names<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let links = self.session.run(py, &[], || self.group.links(Order::Creation))?;
        Ok(links.iter().map(|link| dtype::name(py, &link.name)).collect())
    }

    fn walk(&self, py: Python<'_>) -> PyResult<Walk> {
        Walk::new(py, &self.group, &self.session)
    }

    fn create_group(
        &self,
        py: Python<'_>,
        path: Option<Bound<'_, PyAny>>,
        track_order: bool,
        track_times: bool,
    ) -> PyResult<Py<PyAny>> {
        self.create(py, path.as_ref(), |file| {
            Ok(Object::clone(&*file.create_group_with(track_order, track_times)?))
        })
    }

    fn create_dataset(
        &self,
        py: Python<'_>,
        path: Option<Bound<'_, PyAny>>,
        creation: Creation<'_>,
    ) -> PyResult<Py<PyAny>> {
        let spec = creation.spec(self.group.file())?;
        self.create(py, path.as_ref(), |file| Ok(Object::clone(&*file.create_dataset(&spec)?)))
    }

    /// Makes a contiguous dataset of plain values under a name that is free. Anything else gives `None`.
    fn create_plain(&self, path: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<Option<Py<PyAny>>> {
        let (py, path) = (path.py(), Name::of(path)?);
        let create = |plain: &Plain<'_>| -> Result<Option<Opened>> {
            let (group, name) = match self.holder(path, true) {
                Err(error) if is_astray(&error) => return Ok(None),
                found => found?,
            };
            if name == b"."
                || name.contains(&0)
                || group.file() != self.group.file()
                || group.link(name)?.is_some()
            {
                return Ok(None);
            }
            let dataset = plain.create_dataset(group.file())?;
            match group.insert(name, &dataset) {
                Err(error) if error.kind() == ErrorKind::Exists => Ok(None),
                inserted => inserted.map(|()| Some(Opened::Dataset(dataset))),
            }
        };
        let made = Plain::with(value, |plain| self.session.run(py, CREATING, || create(plain)))?;
        made.map(|opened| Handle::wrap(py, &self.session, opened, self.path_to(path))).transpose()
    }

    fn create_datatype(&self, path: &Bound<'_, PyAny>, dtype: Dtype<'_>) -> PyResult<()> {
        let datatype = &Form::of(&dtype)?.datatype;
        self.insert(path, |group, name| group.insert(name, &group.file().create_datatype(datatype)?))
    }

    fn link_hard(&self, path: &Bound<'_, PyAny>, to: &Handle) -> PyResult<()> {
        self.insert(path, |group, name| group.insert(name, &to.object))
    }

    fn link_symbolic(
        &self,
        path: &Bound<'_, PyAny>,
        file: Option<&[u8]>,
        to: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let to = BString::from(Name::of(to)?.0);
        let target = match file {
            Some(file) => Target::External { file: file.into(), path: to },
            None => Target::Soft(to),
        };
        self.insert(path, |group, name| group.insert_link(name, target))
    }

    fn unlink(&self, path: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, path) = (path.py(), Name::of(path)?);
        self.session
            .run(py, FINDING, || self.holder(path, false).and_then(|(group, name)| group.remove(name)))
    }

    fn relink(&self, from: &Bound<'_, PyAny>, to: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, from, to) = (from.py(), Name::of(from)?, Name::of(to)?);
        self.session.run(py, CREATING, || {
            let link = self.find_link(from)?;
            ensure!(link.is_some(), NotFound, "there is no link {:?}", from.0.as_bstr());
            // A group that was moved under itself would be lost, with all that it holds.
            if let (Some(from), Some(to)) = (self.path_to(from), self.path_to(to)) {
                let inside = to.strip_prefix(from.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"));
                ensure!(!inside, Misuse, "a group cannot be moved into itself");
            }
            let ((source, name), (target, new_name)) = (self.holder(from, false)?, self.holder(to, true)?);
            source.move_link(name, &target, new_name)
        })
    }

    fn copy_here(&self, source: &Handle, path: &Bound<'_, PyAny>, flags: [bool; 5]) -> PyResult<()> {
        let (py, path) = (path.py(), Name::of(path)?);
        let [shallow, expand_soft, expand_external, expand_references, without_attributes] = flags;
        let options =
            CopyOptions { shallow, expand_soft, expand_external, expand_references, without_attributes };
        self.session.run(py, COPYING, || {
            let (group, name) = self.holder(path, true)?;
            source.object.copy_to(&group, name, options).map(drop)
        })
    }
}
