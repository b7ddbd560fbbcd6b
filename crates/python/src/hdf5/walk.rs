//! The links below a group, depth first and by name.

use std::sync::Arc;

use bstr::BString;
use esker_array::parallel;
use esker_error::Result;
use esker_hdf5::{Group, Kind, Link, Object, Order, Target};
use foldhash::HashSet;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::session::Session;
use crate::dtype;

/// A hard link's address, a soft link's path, or an external link's file and path.
pub fn target(py: Python<'_>, target: Target) -> PyResult<Py<PyAny>> {
    match target {
        Target::Hard(address) => address.into_py_any(py),
        Target::Soft(path) => PyBytes::new(py, &path).into_py_any(py),
        Target::External { file, path } => (PyBytes::new(py, &file), PyBytes::new(py, &path)).into_py_any(py),
        Target::UserDefined { .. } => Ok(py.NotImplemented()),
    }
}

struct Level {
    /// The group's path and a slash, or nothing at the top.
    prefix: BString,
    group: Group,
    links: std::vec::IntoIter<Link>,
}

impl Level {
    fn new(prefix: BString, group: Group) -> Result<Self> {
        Ok(Self { prefix, links: group.links(Order::Name)?.into_iter(), group })
    }

    fn path(&self, link: &Link) -> BString {
        [&self.prefix[..], &link.name[..]].concat().into()
    }
}

struct Links {
    seen: HashSet<u64>,
    levels: Vec<Level>,
    /// The last link, if its object is new. That is opened only once the caller has had its turn.
    entering: Option<Link>,
}

impl Links {
    fn new(prefix: &str, top: Group) -> Result<Self> {
        let seen = HashSet::from_iter([top.address()]);
        Ok(Self { seen, levels: vec![Level::new(prefix.into(), top)?], entering: None })
    }

    /// Goes down the last link, and says whether that led to a new group.
    fn enter(&mut self) -> Result<bool> {
        let (Some(link), Some(level)) = (self.entering.take(), self.levels.last()) else { return Ok(false) };
        let group = &level.group;
        // The caller may have removed it meanwhile.
        if !group.paths_hold()? && group.link(&link.name)?.is_none_or(|now| now.target != link.target) {
            return Ok(false);
        }
        let child = group.follow(&link)?;
        if child.kind()? != Kind::Group {
            return Ok(false);
        }
        let mut prefix = level.path(&link);
        prefix.push(b'/');
        self.levels.push(Level::new(prefix, child.into_group()?)?);
        Ok(true)
    }

    /// The next link's path and target, and whether its object is a new one.
    fn step(&mut self) -> Option<(BString, Target, bool)> {
        loop {
            let level = self.levels.last_mut()?;
            if let Some(link) = level.links.next() {
                let is_new = matches!(link.target, Target::Hard(address) if self.seen.insert(address));
                let found = (level.path(&link), link.target.clone(), is_new);
                self.entering = is_new.then_some(link);
                return Some(found);
            }
            self.levels.pop();
        }
    }
}

/// The first path from the root to `object`.
pub fn first_path(object: &Object) -> Result<Option<BString>> {
    let (root, wanted) = (object.file().root(), Target::Hard(object.address()));
    if root.address() == object.address() {
        return Ok(Some("/".into()));
    }
    let count = object.link_count()?;
    if count == 0 {
        return Ok(None);
    }
    let (mut links, mut is_entered) = (Links::new("/", root)?, true);
    loop {
        // An only link is the first wherever it is, so its neighbours need not be opened.
        if let Some(level) = links.levels.last().filter(|_| is_entered && count == 1)
            && let Some(link) = level.links.as_slice().iter().find(|link| link.target == wanted)
        {
            return Ok(Some(level.path(link)));
        }
        match links.step() {
            None => return Ok(None),
            Some((path, target, _)) if target == wanted => return Ok(Some(path)),
            Some(_) => is_entered = links.enter()?,
        }
        parallel::check_interrupt()?;
    }
}

/// A link's path and target, and whether its object is a new one.
type Found<'py> = (Bound<'py, PyAny>, Py<PyAny>, bool);

#[pyclass(module = "esker._native.hdf5")]
pub struct Walk {
    links: Links,
    session: Arc<Session>,
}

impl Walk {
    pub fn new(py: Python<'_>, top: &Group, session: &Arc<Session>) -> PyResult<Self> {
        Ok(Self { links: session.run(py, &[], || Links::new("", top.clone()))?, session: session.clone() })
    }
}

#[pymethods]
impl Walk {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Found<'py>>> {
        let links = &mut self.links;
        let found = self.session.run(py, &[], || links.enter().map(|_| links.step()))?;
        found.map(|(path, to, is_new)| Ok((dtype::name(py, &path), target(py, to)?, is_new))).transpose()
    }
}
