//! What the handles on objects hold, and how they are made. Each one's methods have their own file.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bstr::BString;
use esker_array::{Datatype, Dims};
use esker_error::{ErrorKind, Result};
use esker_hdf5::{Dataset, Dataspace, Group, Kind, Object, TypeSpec};
use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::element_type::ElementType;
use super::session::{Raises, Session, raise};
use crate::form::{Form, Reading};

/// On its own, the handle on a named datatype.
#[pyclass(frozen, subclass, module = "esker._native.hdf5")]
pub struct Handle {
    // The session comes last, so that it is what closes the file, and does so without the GIL.
    pub object: Object,
    /// The path by which the object was reached.
    pub path: Option<BString>,
    pub session: Arc<Session>,
}

#[pyclass(frozen, extends = Handle, module = "esker._native.hdf5")]
pub struct GroupHandle {
    pub group: Group,
    /// The count of links, and the group's revision that it belongs to.
    pub count: Remembered<(u64, u64), u64>,
    pub path: Option<BString>,
    pub session: Arc<Session>,
}

#[pyclass(frozen, extends = Handle, module = "esker._native.hdf5")]
pub struct DatasetHandle {
    pub dataset: Dataset,
    pub known: Known,
    pub session: Arc<Session>,
}

/// A chunk's first element, filter mask, place in the file and size.
pub type Chunk = (Dims, u32, u64, u64);

/// What a handle on a dataset need not ask the engine again.
#[derive(Default)]
pub struct Known {
    typing: OnceLock<(Arc<Datatype>, Arc<Reading>)>,
    /// The last way in which it was read as another type, and the address of that type's form.
    pub reading: Remembered<usize, Arc<Reading>>,
    pub is_chunked: OnceLock<()>,
    /// A reader's dataspace, and the file's generation that it belongs to.
    pub space: Remembered<u64, Dataspace>,
    /// The chunks, and the dataset's revision that they belong to.
    pub chunks: Remembered<(u64, u64), Arc<[Chunk]>>,
}

pub enum Opened {
    Group(Group),
    Dataset(Dataset),
    Datatype(Object),
}

impl Opened {
    pub fn new(object: Object) -> Result<Self> {
        Ok(match object.kind()? {
            Kind::Group => Self::Group(object.into_group()?),
            Kind::Dataset => Self::Dataset(object.into_dataset()?),
            Kind::Datatype => Self::Datatype(object),
        })
    }
}

/// A name or a path, from `str` or `bytes`.
#[derive(Clone, Copy)]
pub struct Name<'a>(pub &'a [u8]);

impl<'a> Name<'a> {
    pub fn of(name: &'a Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(text) = name.cast::<PyString>() {
            return Ok(Self(text.to_str()?.as_bytes()));
        }
        let refused =
            |_| PyTypeError::new_err(format!("A name should be string or bytes, not {}", name.get_type()));
        Ok(Self(name.cast::<PyBytes>().map_err(refused)?.as_bytes()))
    }
}

/// The type for a new dataset or attribute, from a dtype, an element type or a named datatype's handle.
pub fn type_spec(given: &Bound<'_, PyAny>) -> PyResult<TypeSpec> {
    if let Ok(dtype) = given.cast() {
        return Ok(Form::of(dtype)?.datatype.clone().into());
    }
    Ok(match given.cast::<Handle>() {
        Ok(named) => TypeSpec::Named(named.get().object.clone()),
        Err(_) => (*given.cast::<ElementType>()?.get().0).clone().into(),
    })
}

pub const CLOSED: Raises = &[(ErrorKind::Closed, raise::<PyRuntimeError>)];

impl Handle {
    /// The handle on the named datatype at `address`, if there is one.
    pub fn named_at(
        py: Python<'_>,
        session: &Arc<Session>,
        address: Option<u64>,
    ) -> PyResult<Option<Py<PyAny>>> {
        let Some(address) = address else { return Ok(None) };
        let named = session.run(py, &[], || session.file.object_at(address))?;
        Self::wrap(py, session, Opened::Datatype(named), None).map(Some)
    }

    pub fn wrap(
        py: Python<'_>,
        from: &Arc<Session>,
        opened: Opened,
        path: Option<BString>,
    ) -> PyResult<Py<PyAny>> {
        let object = match &opened {
            Opened::Group(group) => Object::clone(group),
            Opened::Dataset(dataset) => Object::clone(dataset),
            Opened::Datatype(object) => object.clone(),
        };
        let session = from.reach(py, object.file());
        let path = if Arc::ptr_eq(from, &session) { path } else { object.path().map(Into::into) };
        let base = Self { object, path, session: session.clone() };
        Ok(match opened {
            Opened::Group(group) => {
                let (path, count) = (base.path.clone(), Mutex::default());
                Py::new(py, (GroupHandle { group, count, path, session }, base))?.into_any()
            }
            Opened::Dataset(dataset) => {
                Py::new(py, (DatasetHandle { dataset, session, known: Known::default() }, base))?.into_any()
            }
            Opened::Datatype(_) => Py::new(py, base)?.into_any(),
        })
    }
}

impl DatasetHandle {
    pub fn typing(&self, py: Python<'_>) -> PyResult<&(Arc<Datatype>, Arc<Reading>)> {
        if let Some(typing) = self.known.typing.get() {
            return Ok(typing);
        }
        let datatype = self.session.run(py, &[], || self.dataset.datatype())?;
        let reading = Reading::of(py, &datatype)?;
        Ok(self.known.typing.get_or_init(|| (datatype, reading)))
    }
}

type Remembered<Stamp, T> = Mutex<Option<(Stamp, T)>>;

/// What `find` gives, which holds while the stamp stays the same.
pub fn remembered<Stamp: PartialEq, T: Clone>(
    memory: &Remembered<Stamp, T>,
    stamp: Stamp,
    find: impl FnOnce() -> PyResult<T>,
) -> PyResult<T> {
    let known = || memory.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, value)) = known().as_ref().filter(|known| known.0 == stamp) {
        return Ok(value.clone());
    }
    let value = find()?;
    // Dropping the old value may run Python code, so it outlives the lock.
    let _old = known().replace((stamp, value.clone()));
    Ok(value)
}
