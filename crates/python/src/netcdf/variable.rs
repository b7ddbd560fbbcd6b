//! Variables, and their values as arrays.

use esker_error::{ErrorKind, Result};
use esker_netcdf::{Dimension, Endian, Quantize, Type, Variable};
use numpy::PyArrayDescrMethods;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use super::attributes::NcOwner;
use super::index::{self, Region};
use super::{call, exception, types};
use crate::dtype::{Dtype, decode, encode};
use crate::form::{self, Array};
use crate::gil;

type Object<'py> = Bound<'py, PyAny>;

/// A variable, with what never changes about it.
pub struct Found {
    variable: Variable,
    datatype: Type,
    rank: usize,
    endian: Endian,
}

impl Found {
    pub fn new(variable: Variable) -> Result<Self> {
        let (datatype, rank, endian) = (variable.datatype()?, variable.extent()?.len(), variable.endian()?);
        Ok(Self { variable, datatype, rank, endian })
    }

    pub fn wrap(self, py: Python<'_>) -> PyResult<Bound<'_, NcVariable>> {
        let owner = NcOwner { file: self.variable.file().clone(), attributes: self.variable.attributes() };
        Bound::new(py, (NcVariable(self), owner))
    }
}

#[pyclass(frozen, extends = NcOwner, module = "esker._native")]
pub struct NcVariable(Found);

#[pyclass(frozen, module = "esker._native")]
pub struct NcRegion(Region);

#[pymethods]
impl NcRegion {
    /// Without the axes that an integer indexes.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.shape)
    }

    /// With an axis for each of the variable's.
    #[getter]
    fn counts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.selection.shape())
    }

    /// The axes of `shape` along which the index runs against the file's order.
    #[getter]
    fn reversed<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.reversed)
    }
}

#[pymethods]
impl NcVariable {
    /// Its type, its rank and its byte order.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, usize, &'static str)> {
        let endian = match self.0.endian {
            Endian::Native => "native",
            Endian::Little => "little",
            Endian::Big => "big",
        };
        Ok((types::describe(py, &self.0.datatype)?, self.0.rank, endian))
    }

    fn id(&self, py: Python<'_>) -> PyResult<i32> {
        call(py, || self.0.variable.id())
    }

    fn name<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        decode(py, &call(py, || self.0.variable.name())?)
    }

    fn rename(&self, name: &Object<'_>) -> PyResult<()> {
        let (py, name) = (name.py(), encode(name)?);
        call(py, || self.0.variable.rename(name))
    }

    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, call(py, || self.0.variable.shape())?)
    }

    fn dimensions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let names: Vec<_> = call(py, || self.0.variable.dimensions()?.iter().map(Dimension::name).collect())?;
        PyTuple::new(py, names.iter().map(|name| decode(py, name)).collect::<PyResult<Vec<_>>>()?)
    }

    /// The parameters of each filter, and the chunks.
    #[expect(clippy::type_complexity, reason = "it is the shape of the Python value")]
    fn layout(&self, py: Python<'_>) -> PyResult<(Vec<(u16, Vec<u32>)>, Option<Vec<u64>>)> {
        let storage = call(py, || self.0.variable.storage())?;
        let chunks = storage.chunks().map(<[u64]>::to_vec);
        Ok((storage.filters.into_iter().map(|filter| (filter.id, filter.parameters)).collect(), chunks))
    }

    fn quantization(&self, py: Python<'_>) -> PyResult<Option<(u32, &'static str)>> {
        Ok(call(py, || self.0.variable.storage())?.quantize.map(|quantize| match quantize {
            Quantize::BitGroom(kept) => (kept, "BitGroom"),
            Quantize::GranularBitRound(kept) => (kept, "GranularBitRound"),
            Quantize::BitRound(kept) => (kept, "BitRound"),
        }))
    }

    fn is_filled(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(!call(py, || self.0.variable.storage())?.no_fill)
    }

    fn fill_value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &call(py, || self.0.variable.fill_value())?.bytes))
    }

    /// `key` indexes the first `rank` axes. `values` is the shape of what is to be written, if this is for a write.
    fn locate(&self, key: &Object<'_>, rank: usize, values: Option<Vec<u64>>) -> PyResult<NcRegion> {
        let items = index::parse(key, rank.min(self.0.rank).max(1))?;
        let found = gil::detach(key.py(), || index::locate(&self.0.variable, &items, values.as_deref()));
        found.map(NcRegion).map_err(|error| match error.kind() {
            ErrorKind::OutOfBounds => PyIndexError::new_err(error.to_string()),
            _ => exception(error),
        })
    }

    /// In the file's order, and in native bytes whatever `dtype` says.
    fn read<'py>(&self, region: &NcRegion, dtype: Dtype<'py>) -> PyResult<Array<'py>> {
        if dtype.has_object() {
            return Err(PyTypeError::new_err("objects cannot be read as bytes"));
        }
        let py = dtype.py();
        let mut array = form::new_array(dtype, &region.0.shape, false)?;
        let out = form::bytes_mut(&mut array)?;
        if !out.is_empty() {
            call(py, || self.0.variable.read_into(&region.0.selection, out))?;
        }
        Ok(array)
    }

    /// The bytes of each string or list.
    fn read_lists<'py>(
        &self,
        py: Python<'py>,
        region: &NcRegion,
        item_size: usize,
    ) -> PyResult<Bound<'py, PyList>> {
        let values = call(py, || self.0.variable.read(&region.0.selection))?;
        PyList::new(py, types::lists(&values, item_size).map(|items| PyBytes::new(py, items)))
    }

    fn write(&self, region: &NcRegion, values: &Array<'_>) -> PyResult<()> {
        let bytes = form::bytes(values)?;
        call(values.py(), || self.0.variable.write_from(&region.0.selection, bytes))
    }

    fn write_lists(&self, region: &NcRegion, values: &Object<'_>, item_size: usize) -> PyResult<()> {
        let elements = types::elements(values, item_size)?;
        call(values.py(), || self.0.variable.write(&region.0.selection, &elements))
    }
}
