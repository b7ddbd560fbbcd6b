//! netCDF4-python's indexing, in which each axis is indexed on its own.

use esker_array::index::{Excess, Term, spread};
use esker_array::{Axis, Dims, Selection};
use esker_error::{Result, error};
use esker_netcdf::Variable;
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyEllipsis, PyInt, PyList, PySequence, PySlice, PyString, PyTuple};

use crate::ndarray::Array;

const ALL: Term = Term::Slice { start: None, stop: None, step: 1 };

fn invalid() -> PyErr {
    PyIndexError::new_err(
        "an index is an integer, a slice, an ellipsis, or a 1-d array of integers or booleans",
    )
}

fn slice(slice: &Bound<'_, PyAny>) -> PyResult<Term> {
    let py = slice.py();
    let part = |name: &Bound<'_, PyString>| -> PyResult<Option<i64>> {
        let part: Option<i128> = slice.getattr(name)?.extract()?;
        Ok(part.map(|part| part.clamp(-(1 << 62), 1 << 62) as i64))
    };
    let step = part(intern!(py, "step"))?.unwrap_or(1);
    if step == 0 {
        return Err(PyValueError::new_err("slice step cannot be zero"));
    }
    Ok(Term::Slice { start: part(intern!(py, "start"))?, stop: part(intern!(py, "stop"))?, step })
}

fn item(index: &Bound<'_, PyAny>) -> PyResult<Term> {
    let py = index.py();
    if index.is_instance_of::<PySlice>() {
        return slice(index);
    }
    if index.is_instance_of::<PyEllipsis>() {
        return Ok(Term::Ellipsis);
    }
    if let Ok(one) = index.extract::<i64>() {
        return Ok(Term::At(one.into()));
    }
    let array: Array<'_> =
        crate::ndarray::numpy_module(py)?.call_method1("asarray", (index,))?.cast_into()?;
    match (array.ndim(), array.dtype().kind()) {
        (0, _) => py
            .get_type::<PyInt>()
            .call1((index,))
            .ok()
            .filter(|whole| array.dtype().kind() != b'f' || whole.eq(index).unwrap_or(false))
            .and_then(|whole| whole.extract::<i64>().ok())
            .map(|one| Term::At(one.into()))
            .ok_or_else(invalid),
        (1, b'b') => {
            let set = array.call_method0("nonzero")?.get_item(0)?.call_method0("tolist")?;
            Ok(Term::Mask(array.len() as u64, set.extract()?))
        }
        (1, kind) if matches!(kind, b'i' | b'u') || array.is_empty() => {
            let wide = array.call_method1("astype", ("i8",))?.cast_into::<PyArray1<i64>>()?.to_vec()?;
            let wrapped = kind == b'u' && wide.iter().any(|&index| index < 0);
            if wrapped { Err(PyIndexError::new_err("an index is too large")) } else { Ok(Term::List(wide)) }
        }
        (1, _) => Err(invalid()),
        _ => Err(PyIndexError::new_err("Index cannot be multidimensional")),
    }
}

/// A sequence that is not an array may hold one index for each axis, as a tuple does.
fn listed<'py>(key: &Bound<'py, PyAny>) -> Option<Bound<'py, PyList>> {
    let plain = key.is_instance_of::<PyInt>() || key.is_instance_of::<PySlice>();
    if plain { None } else { key.cast::<PySequence>().ok()?.to_list().ok() }
}

/// One item for each of `rank` axes. A scalar is indexed as one element.
pub fn parse(key: &Bound<'_, PyAny>, rank: usize) -> PyResult<Vec<Term>> {
    let nested = |index: Bound<'_, PyAny>| {
        let text = index.is_instance_of::<PyString>() || index.is_instance_of::<PyBytes>();
        !index.is_instance_of::<PyInt>()
            && (index.is_instance_of::<PySlice>()
                || index.is_instance_of::<PyEllipsis>()
                || (!text && index.len().is_ok()))
    };
    let items: Vec<Term> = if let Ok(tuple) = key.cast::<PyTuple>() {
        tuple.iter().map(|index| item(&index)).collect::<PyResult<_>>()?
    } else if let Some(list) = listed(key).filter(|list| list.iter().any(nested)) {
        list.iter().map(|index| item(&index)).collect::<PyResult<_>>()?
    } else {
        vec![item(key)?]
    };
    let items = spread(&items, rank.max(1)).map_err(|excess| match excess {
        Excess::Ellipses => PyIndexError::new_err("At most one ellipsis allowed in a slicing expression"),
        Excess::Terms(_) => {
            PyValueError::new_err("slicing expression exceeds the number of dimensions of the variable")
        }
    })?;
    let mut items: Vec<_> =
        items.map(|item| if matches!(item, Term::Ellipsis) { ALL } else { item.clone() }).collect();
    if rank == 0 {
        let one = items.remove(0).axis(1, false).is_some_and(|axis| axis.count() == 1);
        one.then_some(()).ok_or_else(|| PyIndexError::new_err("a scalar has exactly one element"))?;
    }
    Ok(items)
}

/// What an index selects.
#[derive(Clone)]
pub struct Region {
    pub selection: Selection,
    /// The axes that a negative step turns round.
    pub reversed: Vec<usize>,
    /// The axes that an integer indexes.
    pub dropped: Vec<usize>,
    /// The lengths of the other axes.
    pub shape: Dims,
}

/// Whether `item` selects the same from every axis of at least `len`.
fn lies_within(item: &Term, len: u64) -> bool {
    let below = |index: i128, end: u64| (0..end.into()).contains(&index);
    match *item {
        Term::At(index) => below(index, len),
        Term::Slice { start, stop: Some(stop), step: 1.. } => {
            below(start.unwrap_or(0).into(), len + 1) && below(stop.into(), len + 1)
        }
        Term::List(ref indices) => indices.iter().all(|&index| below(index.into(), len)),
        _ => false,
    }
}

/// If `grows`, an index may lie past the end.
fn axis(item: &Term, len: u64, grows: bool) -> Result<Axis> {
    match (item.axis(len, grows), item) {
        // Evenly spaced indices read faster as a slice.
        (Some(Axis::List(indices)), _) => Ok(Axis::simplest(indices)),
        (Some(Axis::Slice { step, count: 0, .. }), _) => Ok(Axis::Slice { start: 0, step, count: 0 }),
        (Some(axis), _) => Ok(axis),
        (None, Term::At(index)) => {
            Err(error!(OutOfBounds, "index {index} exceeds dimension bounds: the length is {len}"))
        }
        (None, Term::Mask(given, _)) => {
            Err(error!(OutOfBounds, "{given} booleans cannot index an axis of {len}"))
        }
        (None, _) => Err(error!(OutOfBounds, "integer index exceeds dimension size")),
    }
}

/// The length against which a write takes a slice of an unlimited axis. `given` is the values' length along it.
fn length_to_write(item: &Term, len: u64, given: Option<u64>) -> u64 {
    match (item, given) {
        (&Term::Slice { stop: Some(stop), .. }, _) => len.max(stop.max(0) as u64),
        (&Term::Slice { start: start @ (None | Some(0..)), .. }, Some(given)) => {
            start.unwrap_or(0) as u64 + given
        }
        _ => len,
    }
}

/// What is indexed.
pub trait Space {
    /// The part that is stored. Along an unlimited axis the length may be greater.
    fn extent(&self) -> Result<Dims>;
    fn is_unlimited(&self, axis: usize) -> Result<bool>;
    fn length(&self, axis: usize) -> Result<u64>;
}

impl Space for Variable {
    fn extent(&self) -> Result<Dims> {
        Variable::extent(self)
    }

    fn is_unlimited(&self, axis: usize) -> Result<bool> {
        self.dimensions()?[axis].is_unlimited()
    }

    fn length(&self, axis: usize) -> Result<u64> {
        self.dimensions()?[axis].len()
    }
}

/// Each axis's length, and whether it is unlimited.
impl Space for Vec<(u64, bool)> {
    fn extent(&self) -> Result<Dims> {
        Ok(self.iter().map(|axis| axis.0).collect())
    }

    fn is_unlimited(&self, axis: usize) -> Result<bool> {
        Ok(self[axis].1)
    }

    fn length(&self, axis: usize) -> Result<u64> {
        Ok(self[axis].0)
    }
}

/// `values` is the shape of what is to be written, if this is a write. Axes that have no item are
/// taken whole.
pub fn locate(space: &impl Space, items: &[Term], values: Option<&[u64]>) -> Result<Region> {
    let extent = space.extent()?;
    let (reversed, dropped, shape) = Default::default();
    let mut region = Region { selection: Selection::all(&extent), reversed, dropped, shape };
    let kept = items.iter().filter(|item| !matches!(item, Term::At(_))).count();
    for (at, item) in items.iter().enumerate() {
        let (mut len, mut grows) = (extent[at], false);
        // The length of an unlimited dimension costs a visit to every variable, so it is asked for only if it matters.
        if !lies_within(item, len) {
            grows = values.is_some() && space.is_unlimited(at)?;
            if !(grows && lies_within(item, 1 << 62)) {
                len = space.length(at)?;
            }
            if let Some(values) = values.filter(|_| grows) {
                let given = match values.len() {
                    0 => (len == 0 && extent.last() == Some(&0)).then_some(1),
                    rank if rank == kept => values.get(region.shape.len()).copied(),
                    _ => values.get(at).copied(),
                };
                len = length_to_write(item, len, given);
            }
        }
        let axis = axis(item, len, grows)?;
        if matches!(item, Term::Slice { step: ..0, .. }) {
            region.reversed.push(region.shape.len());
        }
        match item {
            Term::At(_) => region.dropped.push(at),
            _ => region.shape.push(axis.count()),
        }
        region.selection.0[at] = axis;
    }
    Ok(region)
}
