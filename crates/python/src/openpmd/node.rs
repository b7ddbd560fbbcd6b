//! A group or an array of a series.

use bstr::BString;
use esker_array::{Dims, Selection};
use esker_series::{Description, Node, Role, Type, Value};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::{DatasetOptions, call, element};
use crate::dtype::{decode, encode};
use crate::ndarray;

/// The memory of an array, which is kept alive until its chunk is written.
struct Held {
    _array: Py<PyUntypedArray>,
    bytes: *const [u8],
}

// SAFETY: the bytes belong to the array, and a `Py` can be dropped on any thread.
unsafe impl Send for Held {}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: NumPy neither frees nor moves the memory of an array while there is a reference to it.
        unsafe { &*self.bytes }
    }
}

fn texts<'py>(
    py: Python<'py>,
    texts: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> PyResult<Bound<'py, PyList>> {
    PyList::new(py, texts.into_iter().map(|text| decode(py, text.as_ref())).collect::<PyResult<Vec<_>>>()?)
}

/// `items` is a list of strings, or the bytes of numbers.
fn value(code: usize, items: &Bound<'_, PyAny>, is_list: bool) -> PyResult<Value> {
    let element = element(code)?;
    if element == Type::String {
        let texts = items.try_iter()?.map(|text| encode(&text?)).collect::<PyResult<Vec<BString>>>()?;
        return Ok(if is_list { Value::strings(texts) } else { Value::string(texts.concat()) });
    }
    let bytes = items.cast::<PyBytes>()?.as_bytes();
    let is_whole =
        if is_list { bytes.len().is_multiple_of(element.size()) } else { bytes.len() == element.size() };
    is_whole
        .then(|| Value::new(element, bytes, is_list))
        .ok_or_else(|| PyValueError::new_err("not whole elements"))
}

/// A type's number, the items as [`value`] takes them, whether they are a list, and whether they came from a file.
type Found<'py> = (usize, Bound<'py, PyAny>, bool, bool);
/// A type's number, the shape, whether it is a constant, and the joined axis.
type Described = (usize, Vec<u64>, bool, Option<usize>);
/// The start, the count and the writer.
type Block = (Vec<u64>, Vec<u64>, u32);

#[pyclass(frozen, eq, module = "esker._native.openpmd")]
#[derive(PartialEq)]
pub struct NodeHandle(pub(super) Node);

#[pymethods]
impl NodeHandle {
    fn index(&self, py: Python<'_>) -> Option<u64> {
        crate::gil::released(py, || self.0.index())
    }

    /// Each name from below the iteration down, with the name of its role.
    fn route<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let route = call(py, || self.0.route())?;
        route.into_iter().map(|(role, name)| Ok((format!("{role:?}"), decode(py, &name)?))).collect()
    }

    fn attribute_names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        texts(py, call(py, || self.0.attribute_names())?)
    }

    fn attribute<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Option<Found<'py>>> {
        let (py, name) = (name.py(), encode(name)?);
        let Some((value, is_loaded)) = call(py, || self.0.attribute_with_origin(&name))? else {
            return Ok(None);
        };
        let items = match value.element() {
            Type::String => texts(py, value.texts())?.into_any(),
            _ => PyBytes::new(py, value.bytes()).into_any(),
        };
        Ok(Some((value.element() as usize, items, value.is_list(), is_loaded)))
    }

    fn set_attribute(
        &self,
        name: &Bound<'_, PyAny>,
        code: usize,
        items: &Bound<'_, PyAny>,
        is_list: bool,
    ) -> PyResult<bool> {
        let (py, name, value) = (name.py(), encode(name)?, value(code, items, is_list)?);
        call(py, || self.0.set_attribute(&name, value))
    }

    fn remove_attribute(&self, name: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, name) = (name.py(), encode(name)?);
        call(py, || self.0.remove_attribute(&name))
    }

    fn meshes(&self, py: Python<'_>) -> PyResult<Self> {
        call(py, || self.0.part(Role::Meshes)).map(Self)
    }

    fn particles(&self, py: Python<'_>) -> PyResult<Self> {
        call(py, || self.0.part(Role::Particles)).map(Self)
    }

    fn patches(&self, py: Python<'_>) -> PyResult<Self> {
        call(py, || self.0.part(Role::Patches)).map(Self)
    }

    fn names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        texts(py, call(py, || self.0.names())?)
    }

    fn member(&self, name: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, name) = (name.py(), encode(name)?);
        call(py, || self.0.member(&name)).map(Self)
    }

    fn remove(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), encode(name)?);
        call(py, || self.0.remove(&name))
    }

    fn copy_from(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        call(py, || self.0.copy_from(&other.0))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.close())
    }

    fn open(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.open())
    }

    fn is_closed(&self, py: Python<'_>) -> bool {
        crate::gil::released(py, || self.0.is_closed())
    }

    fn describe(&self, py: Python<'_>) -> PyResult<Option<Described>> {
        Ok(call(py, || self.0.describe())?.map(|Description { element, shape, is_constant, joined_axis }| {
            (element as usize, shape.to_vec(), is_constant, joined_axis)
        }))
    }

    fn define(
        &self,
        py: Python<'_>,
        code: Option<usize>,
        shape: Vec<u64>,
        options: Option<&DatasetOptions>,
    ) -> PyResult<()> {
        let (element, options) = (code.map(element).transpose()?, options.map(|options| &*options.0));
        call(py, || self.0.define(element, &shape, options))
    }

    fn make_constant(&self, code: usize, item: &Bound<'_, PyAny>) -> PyResult<()> {
        let value = value(code, item, false)?;
        call(item.py(), || self.0.make_constant(&value))
    }

    fn store(&self, code: usize, array: Bound<'_, PyUntypedArray>, start: Option<Vec<u64>>) -> PyResult<()> {
        let (py, element) = (array.py(), element(code)?);
        let count: Dims = array.shape().iter().map(|&length| length as u64).collect();
        let held = Box::new(Held { bytes: ndarray::bytes(&array)?, _array: array.unbind() });
        call(py, || self.0.store(element, start.as_deref(), &count, held))
    }

    fn read(&self, start: Vec<u64>, count: Vec<u64>, mut out: Bound<'_, PyUntypedArray>) -> PyResult<()> {
        let (py, out) = (out.py(), ndarray::bytes_mut(&mut out)?);
        call(py, || self.0.read(&Selection::block(&start, &count), out))
    }

    fn blocks(&self, py: Python<'_>) -> PyResult<Vec<Block>> {
        let blocks = call(py, || self.0.blocks())?;
        Ok(blocks
            .into_iter()
            .map(|block| (block.start.to_vec(), block.count.to_vec(), block.writer))
            .collect())
    }
}
