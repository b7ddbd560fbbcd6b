//! The handle on any object.

use esker_error::{ErrorKind, ensure};
use esker_hdf5::{Order, Referent};
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::element_type::ElementType;
use super::file::FileHandle;
use super::handles::{CLOSED, Handle, Name, Opened};
use super::plain::Plain;
use super::session::raise;
use super::{attributes, walk};
use crate::dtype::{self, Dtype};
use crate::ndarray::Array;
use crate::reference::Reference;

/// An attribute's shape, type, named datatype and stored size.
type Described<'py> = (Option<Bound<'py, PyTuple>>, ElementType, Option<Py<PyAny>>, usize);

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

    /// The path by which the object was opened if that still leads to it, and otherwise its first.
    fn name<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (object, file) = (&self.object, self.object.file());
        if let Some(path) = self.path.as_ref().filter(|_| !file.is_writable() && file.generation() == 0) {
            return Ok(Some(dtype::name(py, path)));
        }
        let found = self.session.run(py, &[], || match &self.path {
            _ if !object.is_valid() => Ok(None),
            Some(path) if object.paths_hold()? || file.root().get(path).is_ok_and(|it| it == *object) => {
                Ok(Some(path.clone()))
            }
            _ => walk::first_path(object),
        })?;
        Ok(found.map(|path| dtype::name(py, &path)))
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

    /// Sets an attribute if `value` is plain, and says whether it was.
    fn set_plain_attribute(&self, name: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, name) = (name.py(), Name::of(name)?);
        let set = |plain: &Plain<'_>| {
            self.session.run(py, attributes::SETTING, || plain.set_attribute(&self.object, name.0).map(Some))
        };
        Ok(Plain::with(value, set)?.is_some())
    }

    fn delete_attribute(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), Name::of(name)?);
        self.session.run(py, &[(ErrorKind::ReadOnly, raise::<PyKeyError>)], || {
            if self.object.delete_attribute(name.0)? { Ok(()) } else { Err(attributes::missing(name)) }
        })
    }
}
