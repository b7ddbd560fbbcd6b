//! The handle on a dataset.

use std::ffi::CString;

use esker_array::{Class, Dims, Elements};
use esker_error::{ErrorKind, ensure};
use esker_hdf5::{Dataspace, FillTime, Layout, Referent, Region};
use numpy::{PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::chunks::StoredChunks;
use super::creation::Spans;
use super::element_type::ElementType;
use super::handles::{CLOSED, DatasetHandle, Handle, remembered};
use super::index::Index;
use super::scales::Scales;
use super::session::{Raises, raise};
use super::transfer::{TRANSFER, WRITING, to_stored};
use crate::dtype::Dtype;
use crate::errors::exception;
use crate::form::{Decoding, Form};
use crate::ndarray::{self, Array};
use crate::reference::Reference;

/// A filter's number, whether it is optional, its parameters and its name.
type Filter = (u16, bool, Vec<u32>, Vec<u8>);

/// Where the elements of a read or a write lie, if no index says so.
#[derive(FromPyObject)]
enum Scattered<'py> {
    Region(PyRef<'py, Reference>),
    /// The coordinates of each point in turn.
    Points(numpy::PyReadonlyArray1<'py, u64>),
}

fn spans(region: Region) -> Vec<Spans> {
    match region {
        Region::All => vec![None],
        Region::None => Vec::new(),
        Region::Hyperslab(spans) => {
            vec![Some(spans.iter().map(|s| (s.start, s.stride, s.count, s.block)).collect())]
        }
        Region::Points { rank, coordinates } => coordinates
            .chunks(rank.max(1))
            .map(|point| Some(point.iter().map(|&at| (at, 1, 1, 1)).collect()))
            .collect(),
        Region::Blocks { rank, corners } => (corners.chunks(2 * rank.max(1)))
            .map(|block| Some((0..rank).map(|n| (block[n], 1, 1, block[rank + n] - block[n] + 1)).collect()))
            .collect(),
    }
}

impl DatasetHandle {
    fn space(&self, py: Python<'_>) -> PyResult<Dataspace> {
        let (file, find) = (self.dataset.file(), || self.session.run(py, CLOSED, || self.dataset.space()));
        if file.is_writable() || !file.is_open() {
            find()
        } else {
            remembered(&self.known.space, file.generation(), find)
        }
    }

    /// An array as it is, or a plain number as an array of the dataset's type, if that is the number's own.
    fn given<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Option<Array<'py>>> {
        if let Ok(array) = value.cast::<PyUntypedArray>() {
            return Ok(Some(array.clone()));
        }
        let own = self.typing(value.py())?.1.form.dtype(value.py())?;
        Ok(ndarray::of_number(value)?.filter(|array| array.dtype().is_equiv_to(&own)))
    }

    fn region(&self, place: &Scattered<'_>, py: Python<'_>) -> PyResult<Region> {
        match place {
            Scattered::Points(points) => {
                Ok(Region::Points { rank: self.space(py)?.shape.len(), coordinates: points.to_vec()? })
            }
            Scattered::Region(reference) => (reference.region().cloned())
                .filter(|_| reference.0.as_ref().is_some_and(|to| to.address == self.dataset.address()))
                .ok_or_else(|| PyValueError::new_err("Region reference must point to this dataset")),
        }
    }
}

#[pymethods]
impl DatasetHandle {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let space = self.space(py)?;
        (!space.null).then(|| PyTuple::new(py, &space.shape)).transpose()
    }

    #[getter]
    fn max_shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let space = self.space(py)?;
        (!space.null).then(|| PyTuple::new(py, &space.max_shape)).transpose()
    }

    /// The type, and the named datatype that holds it.
    fn element_type(&self, py: Python<'_>) -> PyResult<(ElementType, Option<Py<PyAny>>)> {
        let (datatype, named) =
            self.session.run(py, &[], || Ok((self.dataset.datatype()?, self.dataset.named_type()?)))?;
        Ok((ElementType(datatype), Handle::named_at(py, &self.session, named)?))
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Dtype<'py>> {
        self.typing(py)?.1.form.dtype(py)
    }

    /// The selected values, or `NotImplemented` for a null dataspace or an index that only Python knows.
    #[pyo3(signature = (key, dtype=None))]
    fn read<'py>(&self, key: &Bound<'py, PyAny>, dtype: Option<Dtype<'py>>) -> PyResult<Bound<'py, PyAny>> {
        let py = key.py();
        let space = self.space(py)?;
        let index = match Index::parse(key) {
            _ if space.null => None,
            Err(_) if space.shape.is_empty() => None,
            parsed => parsed?,
        };
        let Some(index) = index else { return Ok(py.NotImplemented().into_bound(py)) };
        let (target, reading) =
            (index.resolve(&space.shape).map_err(exception)?, self.reading(py, dtype.as_ref())?);
        if reading.form.is_number() && !space.shape.is_empty() && !target.kept.contains(&true) {
            let element = &mut [0; 16][..reading.form.datatype.size];
            self.fill(py, &target.selection, &reading, element)?;
            return ndarray::scalar(&reading.form.dtype(py)?, element);
        }
        let array = if reading.form.is_plain() {
            let mut array = ndarray::new_array(reading.form.dtype(py)?, &target.shape(), false)?;
            self.fill(py, &target.selection, &reading, ndarray::bytes_mut(&mut array)?)?;
            array
        } else {
            let stored = self.session.run(py, TRANSFER, || self.dataset.read(&target.selection))?;
            reading.array(py, &target.shape(), &stored, self.context())?
        };
        if space.shape.is_empty() && !index.is_empty() {
            Ok(array.into_any())
        } else {
            ndarray::unwrap_scalar(array)
        }
    }

    /// The selected strings, decoded, or `NotImplemented` for a dataspace of no axes or an index that only Python knows.
    fn read_text<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        dtype: Dtype<'py>,
        encoding: &str,
        errors: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = key.py();
        let (space, reading) = (self.space(py)?, &self.typing(py)?.1);
        let is_text = matches!(reading.form.datatype.class, Class::Text(_) | Class::String(_));
        let index = if is_text && !space.shape.is_empty() { Index::parse(key)? } else { None };
        let Some(index) = index else { return Ok(py.NotImplemented().into_bound(py)) };
        let target = index.resolve(&space.shape).map_err(exception)?;
        let stored = self.session.run(py, TRANSFER, || {
            let stored = self.dataset.read(&target.selection)?;
            match &reading.converter {
                Some(converter) => converter.convert(&stored),
                None => Ok(stored),
            }
        })?;
        let decoding = Decoding { encoding: &CString::new(encoding)?, errors: &CString::new(errors)? };
        decoding.array(dtype, &target.shape(), &reading.form.datatype, &stored)
    }

    /// Reads into a contiguous array that holds no objects, and has as many elements as `key` selects.
    fn read_into(&self, key: &Bound<'_, PyAny>, mut out: Array<'_>) -> PyResult<()> {
        let py = key.py();
        let target = Index::parse_plain(key)?.resolve(&self.space(py)?.shape).map_err(exception)?;
        let reading = self.reading(py, Some(&out.dtype()))?;
        if !reading.form.is_plain() {
            return Err(PyTypeError::new_err("objects cannot be read in place"));
        }
        self.fill(py, &target.selection, &reading, ndarray::bytes_mut(&mut out)?)
    }

    /// Writes `value` if it is an array or a number that needs no preparing, and says whether it was.
    fn write_array(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Some(array) = &self.given(value)? else { return Ok(false) };
        let (dtype, own) = (array.dtype(), &self.typing(key.py())?.1.form);
        let alike = match own.datatype.class {
            Class::Array { .. } => false,
            Class::Compound(_) | Class::Opaque { .. } => dtype.kind() == b'V',
            _ => b"biufcS".contains(&dtype.kind()),
        };
        if !alike || !own.is_plain() || dtype.has_object() || !array.is_c_contiguous() {
            return Ok(false);
        }
        let Some(index) = Index::parse(key)? else { return Ok(false) };
        self.store(&index, array, &dtype, &*Form::of(&dtype)?).map(|()| true)
    }

    fn write(&self, key: &Bound<'_, PyAny>, array: Array<'_>, dtype: Dtype<'_>) -> PyResult<()> {
        self.store(&Index::parse_plain(key)?, &array, &dtype, &*Form::of(&dtype)?)
    }

    fn scattered_shape(&self, py: Python<'_>, place: Scattered<'_>) -> PyResult<Vec<u64>> {
        Ok(self.region(&place, py)?.selected_shape(&self.space(py)?.shape).map_err(exception)?.to_vec())
    }

    fn read_scattered<'py>(
        &self,
        py: Python<'py>,
        place: Scattered<'_>,
        dtype: Option<Dtype<'_>>,
    ) -> PyResult<Array<'py>> {
        let region = self.region(&place, py)?;
        let (shape, stored) = self.session.run(py, TRANSFER, || {
            Ok((region.selected_shape(&self.dataset.shape()?)?, self.dataset.read_region(&region)?))
        })?;
        self.reading(py, dtype.as_ref())?.array(py, &shape, &stored, self.context())
    }

    fn write_scattered(&self, place: Scattered<'_>, array: Array<'_>, dtype: Dtype<'_>) -> PyResult<()> {
        let (py, form) = (array.py(), Form::of(&dtype)?);
        let (region, types) = (self.region(&place, py)?, (&form.datatype, &*self.typing(py)?.0));
        let (given, converter) =
            (form.elements(&array, self.context())?, Self::converter(py, types.0, types.1)?);
        self.session.run(py, WRITING, || {
            let stored = match &converter {
                Some(converter) => to_stored(converter, types, &given, || self.dataset.read_region(&region))?,
                None => given,
            };
            self.dataset.write_region(&region, &stored)
        })
    }

    fn region_reference(&self, key: &Bound<'_, PyAny>, points: Option<Scattered<'_>>) -> PyResult<Py<PyAny>> {
        let py = key.py();
        let region = match points {
            Some(points) => self.region(&points, py)?,
            None => (Index::parse_plain(key)?.resolve(&self.space(py)?.shape))
                .and_then(|target| Region::from_selection(&target.selection))
                .map_err(exception)?,
        };
        Reference::wrap(py, Some(esker_hdf5::Reference::to(&self.dataset, Referent::Region(region))), true)
    }

    fn resize(&self, size: &Bound<'_, PyAny>) -> PyResult<()> {
        let length = |extent: Borrowed<'_, '_, PyAny>| -> PyResult<u64> {
            extent.extract().or_else(|_| extent.call_method0("__int__")?.extract())
        };
        let shape: Dims = match size.cast::<PyTuple>() {
            Ok(size) => size.iter_borrowed().map(length).collect::<PyResult<_>>()?,
            Err(_) => {
                size.try_iter()?.map(|extent| length(extent?.as_borrowed())).collect::<PyResult<_>>()?
            }
        };
        const RESIZING: Raises = &[
            (ErrorKind::Misuse, raise::<PyRuntimeError>),
            (ErrorKind::OutOfBounds, raise::<PyRuntimeError>),
            (ErrorKind::ReadOnly, raise::<PyRuntimeError>),
        ];
        self.session.run(size.py(), RESIZING, || {
            if self.known.is_chunked.get().is_none() {
                let chunked = matches!(self.dataset.layout()?, Layout::Chunked(_));
                ensure!(chunked, WrongType, "Only chunked datasets can be resized");
                self.known.is_chunked.get_or_init(|| ());
            }
            self.dataset.resize(&shape)
        })
    }

    fn set_prefix(&self, folder: std::path::PathBuf) {
        self.dataset.set_prefix(&folder);
    }

    fn chunks<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let layout = self.session.run(py, &[], || self.dataset.layout())?;
        Ok(if let Layout::Chunked(shape) = layout { Some(PyTuple::new(py, shape)?) } else { None })
    }

    /// The layout's number in the format.
    fn layout(&self, py: Python<'_>) -> PyResult<u8> {
        Ok(match self.session.run(py, &[], || self.dataset.layout())? {
            Layout::Compact => 0,
            Layout::Contiguous | Layout::External(_) => 1,
            Layout::Chunked(_) => 2,
            Layout::Virtual(_) => 3,
        })
    }

    fn external(&self, py: Python<'_>) -> PyResult<Vec<(Vec<u8>, u64, u64)>> {
        let Layout::External(files) = self.session.run(py, &[], || self.dataset.layout())? else {
            return Ok(Vec::new());
        };
        Ok(files.into_iter().map(|file| (file.name.into(), file.offset, file.size)).collect())
    }

    /// Each mapping's file and dataset, and the hyperslabs that make up its source and its target.
    #[allow(clippy::type_complexity)]
    fn mappings(&self, py: Python<'_>) -> PyResult<Vec<(Vec<u8>, Vec<u8>, Vec<Spans>, Vec<Spans>)>> {
        self.session.run(py, &[], || {
            let Layout::Virtual(mappings) = self.dataset.layout()? else { return Ok(Vec::new()) };
            mappings
                .iter()
                .map(|m| m.map(|m| (m.file.into(), m.dataset.into(), spans(m.source), spans(m.target))))
                .collect()
        })
    }

    fn filters(&self, py: Python<'_>) -> PyResult<Vec<Filter>> {
        let filters = self.session.run(py, &[], || self.dataset.filters())?;
        Ok(filters
            .into_iter()
            .map(|filter| (filter.id, filter.optional, filter.parameters, filter.name.into()))
            .collect())
    }

    /// An array of one fill value, whether one was given, and the fill time as the format numbers it.
    fn fill_value<'py>(&self, py: Python<'py>) -> PyResult<(Array<'py>, bool, u8)> {
        let (fill, (datatype, reading)) =
            (self.session.run(py, &[], || self.dataset.fill())?, self.typing(py)?);
        let time = match fill.time {
            FillTime::Alloc => 0,
            FillTime::Never => 1,
            FillTime::IfSet => 2,
        };
        let zeros = || esker_array::zeroed(datatype.size).map(Elements::from).map_err(exception);
        let given = fill.value.is_some();
        Ok((reading.array(py, &[1], &fill.value.map_or_else(zeros, Ok)?, self.context())?, given, time))
    }

    fn stored_size(&self, py: Python<'_>) -> PyResult<u64> {
        self.session.run(py, &[], || self.dataset.stored_size())
    }

    fn offset(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.session.run(py, &[], || self.dataset.offset())
    }

    #[getter]
    fn stored_chunks(this: Py<Self>) -> StoredChunks {
        StoredChunks(this)
    }

    #[getter]
    fn scales(&self) -> Scales {
        Scales { dataset: self.dataset.clone(), session: self.session.clone() }
    }
}
