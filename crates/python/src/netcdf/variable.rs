//! Variables, and their values as arrays.

use esker_array::{Axis, Dims};
use esker_error::{Error, ErrorKind, Result};
use esker_netcdf::{Dimension, Endian, File, Quantize, Type, Variable};
use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use super::attributes::NcOwner;
use super::dimension::NcDimension;
use super::index::{self, Region};
use super::member::Member;
use super::{Handle, exception, types};
use crate::dtype::{Dtype, decode};
use crate::ndarray::{self, Array};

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
        let owner = NcOwner::over(Member::Variable(self.variable.clone()), self.variable.attributes());
        Bound::new(py, owner.add_subclass(NcVariable(self)))
    }
}

#[pyclass(frozen, extends = NcOwner, module = "esker._native.netcdf")]
pub struct NcVariable(Found);

impl Handle for NcVariable {
    fn file(&self) -> &File {
        self.0.variable.file()
    }
}

impl NcVariable {
    pub fn variable(&self) -> &Variable {
        &self.0.variable
    }

    fn region(&self, key: &Object<'_>, rank: usize, values: Option<&[u64]>) -> PyResult<Region> {
        let items = index::parse(key, rank.min(self.0.rank))?;
        self.run(key.py(), || index::locate(&self.0.variable, &items, values)).map_err(index_error)
    }
}

fn index_error(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::OutOfBounds => PyIndexError::new_err(error.to_string()),
        _ => exception(error),
    }
}

#[pyclass(frozen, module = "esker._native.netcdf")]
pub struct NcRegion(Region);

#[pymethods]
impl NcRegion {
    /// What `key` selects from axes that each have a length and may be unlimited.
    #[new]
    fn new(key: &Object<'_>, axes: Vec<(u64, bool)>, values: Option<Vec<u64>>) -> PyResult<Self> {
        index::locate(&axes, &index::parse(key, axes.len())?, values.as_deref())
            .map(Self)
            .map_err(index_error)
    }

    /// For each axis, in the file's order: an integer, a list, or a start, a count and a step.
    #[getter]
    fn axes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let show = |(at, axis): (usize, &Axis)| match axis {
            Axis::Slice { start, .. } if self.0.dropped.contains(&at) => start.into_bound_py_any(py),
            Axis::Slice { start, step, count } => (start, count, step).into_bound_py_any(py),
            _ => axis.indices().collect::<Vec<_>>().into_bound_py_any(py),
        };
        self.0.selection.0.iter().enumerate().map(show).collect()
    }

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

    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.call(py, || self.0.variable.shape())?)
    }

    fn dimensions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let names: Vec<_> =
            self.call(py, || self.0.variable.dimensions()?.iter().map(Dimension::name).collect())?;
        PyTuple::new(py, names.iter().map(|name| decode(py, name)).collect::<PyResult<Vec<_>>>()?)
    }

    fn axes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, NcDimension>>> {
        let axes = self.call(py, || self.0.variable.dimensions())?;
        axes.into_iter().map(|axis| NcDimension::wrap(py, axis)).collect()
    }

    /// The parameters of each filter, and the chunks.
    #[expect(clippy::type_complexity, reason = "it is the shape of the Python value")]
    fn layout(&self, py: Python<'_>) -> PyResult<(Vec<(u16, Vec<u32>)>, Option<Vec<u64>>)> {
        let storage = self.call(py, || self.0.variable.storage())?;
        let chunks = storage.chunks().map(<[u64]>::to_vec);
        Ok((storage.filters.into_iter().map(|filter| (filter.id, filter.parameters)).collect(), chunks))
    }

    fn quantization(&self, py: Python<'_>) -> PyResult<Option<(u32, &'static str)>> {
        Ok(self.call(py, || self.0.variable.storage())?.quantize.map(|quantize| match quantize {
            Quantize::BitGroom(kept) => (kept, "BitGroom"),
            Quantize::GranularBitRound(kept) => (kept, "GranularBitRound"),
            Quantize::BitRound(kept) => (kept, "BitRound"),
        }))
    }

    fn is_filled(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(!self.call(py, || self.0.variable.storage())?.no_fill)
    }

    fn fill_value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.call(py, || self.0.variable.fill_value())?.bytes))
    }

    /// `key` indexes the first `rank` axes. `values` is the shape of what is to be written, if this is for a write.
    fn locate(&self, key: &Object<'_>, rank: usize, values: Option<Vec<u64>>) -> PyResult<NcRegion> {
        self.region(key, rank, values.as_deref()).map(NcRegion)
    }

    /// In native bytes, whatever `dtype` says.
    fn read<'py>(&self, key: &Object<'py>, rank: usize, dtype: Dtype<'py>) -> PyResult<Object<'py>> {
        if dtype.has_object() {
            return Err(PyTypeError::new_err("objects cannot be read as bytes"));
        }
        let (py, region) = (key.py(), self.region(key, rank, None)?);
        let mut array = ndarray::new_array(dtype, &region.shape, false)?;
        let out = ndarray::bytes_mut(&mut array)?;
        if !out.is_empty() {
            self.call(py, || self.0.variable.read_into(&region.selection, out))?;
        }
        if region.reversed.is_empty() {
            return Ok(array.into_any());
        }
        crate::ndarray::numpy_module(py)?
            .call_method1("flip", (array, PyTuple::new(py, region.reversed)?))?
            .call_method0("copy")
    }

    /// The bytes of each string or list, in the file's order.
    fn read_lists<'py>(
        &self,
        py: Python<'py>,
        region: &NcRegion,
        item_size: usize,
    ) -> PyResult<Bound<'py, PyList>> {
        let values = self.call(py, || self.0.variable.read(&region.0.selection))?;
        PyList::new(py, types::lists(&values, item_size).map(|items| PyBytes::new(py, items)))
    }

    /// Writes native, C-contiguous values. Unless they are one for each place and in the file's order,
    /// `arrange(values, region)` first makes them so.
    fn write(&self, key: &Object<'_>, rank: usize, values: &Array<'_>, arrange: &Object<'_>) -> PyResult<()> {
        let shape: Dims = values.shape().iter().map(|&len| len as u64).collect();
        let region = self.region(key, rank, Some(&shape))?;
        let count = region.shape.iter().fold(1u64, |count, &len| count.saturating_mul(len));
        let values = match region.reversed.is_empty() && count == values.len() as u64 {
            true => values.clone(),
            false => arrange.call1((values, NcRegion(region.clone())))?.cast_into()?,
        };
        let bytes = ndarray::bytes(&values)?;
        if bytes.is_empty() {
            return Ok(());
        }
        self.call(key.py(), || self.0.variable.write_from(&region.selection, bytes))
    }

    fn write_lists(&self, region: &NcRegion, values: &Object<'_>, item_size: usize) -> PyResult<()> {
        let elements = types::elements(values, item_size)?;
        self.call(values.py(), || self.0.variable.write(&region.0.selection, &elements))
    }
}
