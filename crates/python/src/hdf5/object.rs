//! The handle on any object.

use std::sync::Arc;

use bstr::BString;
use esker_error::{ErrorKind, Result, ensure};
use esker_hdf5::{Dataset, Group, Kind, Object, Order, Referent, TypeSpec};
use pyo3::exceptions::{PyKeyError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};

use super::attributes;
use super::dataset::DatasetHandle;
use super::element_type::ElementType;
use super::file::FileHandle;
use super::group::GroupHandle;
use super::session::{Raises, Session, raise};
use crate::dtype::{self, Dtype};
use crate::form::Form;
use crate::ndarray::Array;
use crate::reference::Reference;

/// On its own, the handle on a named datatype.
#[pyclass(frozen, subclass, module = "esker._native.hdf5")]
pub struct Handle {
    // The session comes last, so that it is what closes the file, and does so without the GIL.
    pub object: Object,
    /// The path by which the object was reached.
    pub path: Option<BString>,
    pub session: Arc<Session>,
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

/// An attribute's shape, type, named datatype and stored size.
type Described<'py> = (Option<Bound<'py, PyTuple>>, ElementType, Option<Py<PyAny>>, usize);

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
                Py::new(py, (GroupHandle { group, path: base.path.clone(), session }, base))?.into_any()
            }
            Opened::Dataset(dataset) => Py::new(py, (DatasetHandle::new(dataset, session), base))?.into_any(),
            Opened::Datatype(_) => Py::new(py, base)?.into_any(),
        })
    }
}

#[pymethods]
impl Handle {
    #[getter]
    fn file(&self) -> FileHandle {
        FileHandle(self.session.clone())
    }

    #[getter]
    fn valid(&self) -> bool {
        self.object.is_valid()
    }

    #[getter]
    fn address(&self) -> u64 {
        self.object.address()
    }

    #[getter]
    fn path<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        self.path.as_ref().map(|path| PyBytes::new(py, path))
    }

    /// Whether `path` leads here from the root.
    fn is_at(&self, py: Python<'_>, path: &[u8]) -> PyResult<bool> {
        self.session
            .run(py, &[], || Ok(self.object.file().root().get(path).is_ok_and(|found| found == self.object)))
    }

    fn link_count(&self, py: Python<'_>) -> PyResult<u32> {
        self.session.run(py, &[], || self.object.link_count())
    }

    /// Whether times, and the order of attributes, are tracked.
    fn tracking(&self, py: Python<'_>) -> PyResult<(bool, bool)> {
        self.session.run(py, &[], || Ok((self.object.tracks_times()?, self.object.tracks_attribute_order()?)))
    }

    fn named_type(&self, py: Python<'_>) -> PyResult<ElementType> {
        self.session.run(py, &[], || self.object.named_datatype()).map(ElementType)
    }

    fn reference(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.session.run(py, &[], || self.object.kind())?;
        Reference::wrap(py, Some(esker_hdf5::Reference::to(&self.object, Referent::Object)), false)
    }

    fn dereference(&self, py: Python<'_>, reference: &Reference) -> PyResult<Py<PyAny>> {
        let reference =
            reference.0.as_ref().ok_or_else(|| PyValueError::new_err("Invalid HDF5 object reference"))?;
        let opened = self.session.run(py, &[(ErrorKind::Damaged, raise::<PyKeyError>)], || {
            let object = self.object.file().dereference(reference)?;
            // One that never had a name is anonymous, and lives as long as its handles.
            let deleted = object.link_count()? == 0 && object.path().is_some();
            ensure!(!deleted, NotFound, "the reference is to an object that was deleted");
            Opened::new(object)
        })?;
        Self::wrap(py, &self.session, opened, None)
    }

    /// The attribute's value, or `NotImplemented` if its dataspace is null.
    fn attribute<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        attributes::read(self, name.py(), Name::of(name)?)
    }

    fn describe_attribute<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Described<'py>> {
        let (py, name) = (name.py(), Name::of(name)?);
        let found = self.session.run(py, &[], || attributes::find(&self.object, name))?;
        let shape = (!found.space.null).then(|| PyTuple::new(py, &found.space.shape)).transpose()?;
        let named = Self::named_at(py, &self.session, found.named_type)?;
        Ok((shape, ElementType(found.datatype), named, found.data.len()))
    }

    fn has_attribute(&self, name: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, name) = (name.py(), Name::of(name)?);
        self.session.run(py, CLOSED, || Ok(self.object.attribute(name.0)?.is_some()))
    }

    fn attribute_count(&self, py: Python<'_>) -> PyResult<u64> {
        self.session.run(py, CLOSED, || self.object.attribute_count())
    }

    fn attribute_names<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let names = self.session.run(py, &[], || {
            self.object.attribute_names(if self.object.tracks_attribute_order()? {
                Order::Creation
            } else {
                Order::Name
            })
        })?;
        Ok(names.iter().map(|name| dtype::name(py, name)).collect())
    }

    /// Without `stored`, changes the values of an attribute that exists. `values` has an array, its elements' dtype and their shape.
    fn set_attribute(
        &self,
        name: &Bound<'_, PyAny>,
        values: Option<(Array<'_>, Dtype<'_>, Vec<u64>)>,
        stored: Option<Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        attributes::write(self, name.py(), Name::of(name)?, values, stored)
    }

    fn delete_attribute(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), Name::of(name)?);
        self.session.run(py, &[(ErrorKind::ReadOnly, raise::<PyKeyError>)], || {
            if self.object.delete_attribute(name.0)? { Ok(()) } else { Err(attributes::missing(name)) }
        })
    }
}
