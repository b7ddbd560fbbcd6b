//! What goes between the brackets, by h5py's rules.

use esker_array::index::{Excess, Term, spread};
use esker_array::{Axis, Blocks, Dims, Selection};
use esker_error::{Error, Result, error, fail};
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyRange, PySlice, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, ffi};
use smallvec::SmallVec;

use crate::errors::exception;
use crate::ndarray::Array;
use crate::reference::Reference;

/// An index that needs no Python object, so that it can meet the shape without the GIL.
pub struct Index(SmallVec<[Term; 4]>);

pub struct Resolved {
    pub selection: Selection,
    /// Whether each axis appears in the result.
    pub kept: SmallVec<[bool; 4]>,
}

impl Resolved {
    pub fn shape(&self) -> Dims {
        self.selection
            .0
            .iter()
            .zip(&self.kept)
            .filter(|(_, kept)| **kept)
            .map(|(axis, _)| axis.count())
            .collect()
    }
}

fn integers(array: &Bound<'_, PyAny>) -> PyResult<Vec<i64>> {
    let array = crate::ndarray::numpy_module(array.py())?.call_method1("require", (array, "i8", "CA"))?;
    Ok(array.cast::<PyArray1<i64>>()?.to_vec()?)
}

/// `None` for what only the Python layer knows: fields, regions, and masks of several axes.
fn term(item: &Bound<'_, PyAny>) -> PyResult<Option<Term>> {
    let py = item.py();
    if item.is_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: the item is a slice, and the pointers are to locals.
        if unsafe { ffi::PySlice_Unpack(item.as_ptr(), &mut start, &mut stop, &mut step) } < 0 {
            return Err(PyErr::fetch(py));
        }
        return Ok(Some(Term::Slice {
            start: Some(start as i64),
            stop: Some(stop as i64),
            step: step as i64,
        }));
    }
    if item.is_instance_of::<PyInt>() {
        let at = item.extract::<i64>().map(i128::from).or_else(|_| item.extract());
        return Ok(Some(Term::At(at.map_err(|_| PyIndexError::new_err("the index is out of range"))?)));
    }
    if item.is(py.Ellipsis()) {
        return Ok(Some(Term::Ellipsis));
    }
    if item.is_instance_of::<PyString>() || item.is_instance_of::<Reference>() {
        return Ok(None);
    }
    if item.is_none() {
        return Err(PyTypeError::new_err("Indexing with None (or np.newaxis) is not supported"));
    }
    let listed = item.is_instance_of::<PyList>()
        || item.is_instance_of::<PyTuple>()
        || item.is_instance_of::<PyRange>();
    // NumPy takes four times as long over a list of plain integers.
    if let Ok(list) = item.cast::<PyList>()
        && let Some(indices) =
            list.iter().map(|at| at.cast_exact::<PyInt>().ok()?.extract().ok()).collect::<Option<_>>()
    {
        return Ok(Some(Term::List(indices)));
    }
    if listed && item.is_empty()? {
        return Ok(Some(Term::List(Vec::new())));
    }
    if !listed && let Ok(at) = item.extract::<i64>() {
        return Ok(Some(Term::At(at.into())));
    }
    if item.get_type().name()? == "MultiBlockSlice" {
        let part = |name| item.getattr(name)?.extract::<u64>();
        let count = item.getattr("count")?.extract()?;
        return Ok(Some(Term::Blocks {
            start: part("start")?,
            stride: part("stride")?,
            count,
            block: part("block")?,
        }));
    }
    let array: Array<'_> = crate::ndarray::numpy_module(py)?.call_method1("asarray", (item,))?.cast_into()?;
    match (array.dtype().kind(), array.ndim()) {
        (_, 0) => Err(PyTypeError::new_err(format!("Selection can't process {item:?}"))),
        (b'b', 1) => {
            Ok(Some(Term::Mask(array.len() as u64, integers(&array.call_method0("nonzero")?.get_item(0)?)?)))
        }
        (b'b', _) => Ok(None),
        (b'u', 1) if !array.is_empty() && array.call_method0("max")?.gt(i64::MAX)? => {
            Err(PyIndexError::new_err("Fancy indexing out of range"))
        }
        (b'i' | b'u', 1) => Ok(Some(Term::List(integers(&array)?))),
        (_, 1) => Err(PyTypeError::new_err("Indexing arrays must have integer dtypes")),
        _ => Err(PyTypeError::new_err("Only 1D arrays allowed for fancy indexing")),
    }
}

/// h5py's error for a term that does not fit an axis.
#[cold]
fn misfit(term: &Term, extent: u64) -> Error {
    let last = i128::from(extent) - 1;
    match *term {
        Term::At(at) if extent == 0 => error!(OutOfBounds, "Index ({at}) out of range for empty dimension"),
        Term::At(at) => error!(OutOfBounds, "Index ({at}) out of range for (0-{last})"),
        Term::Mask(..) => error!(WrongType, "Boolean indexing array has incompatible shape"),
        Term::Blocks { stride, block, .. } if block == 0 || stride < block => {
            error!(Misuse, "the blocks are empty or overlap")
        }
        Term::Blocks { .. } => error!(Misuse, "the blocks do not fit in an axis of length {extent}"),
        _ => error!(OutOfBounds, "Fancy indexing out of range for (0-{last})"),
    }
}

impl Index {
    pub fn parse(key: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let Ok(items) = key.cast::<PyTuple>() else {
            return Ok(term(key)?.map(|term| Self(SmallVec::from_iter([term]))));
        };
        let mut terms = SmallVec::new();
        for item in items.iter_borrowed() {
            let Some(term) = term(&item)? else { return Ok(None) };
            terms.push(term);
        }
        Ok(Some(Self(terms)))
    }

    pub fn parse_plain(key: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::parse(key)?.ok_or_else(|| PyTypeError::new_err(format!("Selection can't process {key:?}")))
    }

    /// Whether it is `()`.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn resolve(&self, shape: &[u64]) -> Result<Resolved> {
        let rank = shape.len();
        let terms = spread(&self.0, rank).map_err(|excess| match excess {
            Excess::Ellipses => error!(Misuse, "Only one ellipsis may be used."),
            Excess::Terms(_) if rank == 0 => error!(Misuse, "Illegal slicing argument for scalar dataspace"),
            Excess::Terms(given) => error!(Misuse, "{given} indexing arguments for {rank} dimensions"),
        })?;
        if self.0.iter().filter(|term| matches!(term, Term::List(_) | Term::Mask(..))).count() > 1 {
            fail!(WrongType, "Only one indexing vector or array is currently allowed for fancy indexing");
        }
        let mut resolved = Resolved { selection: Selection::default(), kept: SmallVec::new() };
        for (&extent, term) in shape.iter().zip(terms) {
            if let Term::Slice { step: step @ ..=0, .. } = term {
                fail!(Misuse, "Step must be >= 1 (got {step})");
            }
            resolved.selection.0.push(
                match term.axis(extent, false).ok_or_else(|| misfit(term, extent))? {
                    Axis::Slice { start, count: count @ ..=1, .. } => Axis::range(start, count),
                    Axis::List(indices) if !indices.is_sorted_by(|a, b| a < b) => {
                        fail!(WrongType, "Indexing elements must be in increasing order")
                    }
                    axis => axis,
                },
            );
            resolved.kept.push(!matches!(term, Term::At(_)));
        }
        Ok(resolved)
    }
}

/// The shape of what `key` selects, or `None` if only the Python layer knows the index.
#[pyfunction]
pub fn selected_shape(shape: Vec<u64>, key: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u64>>> {
    Index::parse(key)?.map(|index| Ok(index.resolve(&shape).map_err(exception)?.shape().to_vec())).transpose()
}

/// What `key` selects along each axis of `shape`: an integer, a range, a list, or the start, stride, count and
/// length of blocks.
#[pyfunction]
pub fn resolve_index(shape: Vec<u64>, key: &Bound<'_, PyAny>) -> PyResult<Vec<Py<PyAny>>> {
    let py = key.py();
    let Resolved { selection, kept } = Index::parse_plain(key)?.resolve(&shape).map_err(exception)?;
    let axis = |(axis, kept): (Axis, bool)| match axis {
        Axis::Slice { start, .. } if !kept => start.into_py_any(py),
        Axis::Slice { start, step, count } => {
            py.get_type::<PyRange>().call1((start, start + step * count, step))?.into_py_any(py)
        }
        Axis::Blocks(Blocks { start, stride, len, count }) => {
            (start, stride, count / len, len).into_py_any(py)
        }
        Axis::List(indices) => indices.to_vec().into_py_any(py),
    };
    selection.0.into_iter().zip(kept).map(axis).collect()
}
