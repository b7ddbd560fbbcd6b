//! netCDF4-python's indexing, in which each axis is indexed on its own.

use esker_array::{Axis, Dims, Selection};
use esker_error::{Result, ensure, error};
use esker_netcdf::Variable;
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyEllipsis, PyInt, PyList, PySequence, PySlice, PyString, PyTuple};

use crate::ndarray::Array;

/// The index for one axis.
#[derive(Clone)]
pub enum Item {
    One(i64),
    Slice { start: Option<i64>, stop: Option<i64>, step: i64 },
    List(Vec<i64>),
    Mask(Vec<bool>),
    Ellipsis,
}

const ALL: Item = Item::Slice { start: None, stop: None, step: 1 };

fn invalid() -> PyErr {
    PyIndexError::new_err(
        "an index is an integer, a slice, an ellipsis, or a 1-d array of integers or booleans",
    )
}

fn slice(slice: &Bound<'_, PyAny>) -> PyResult<Item> {
    let py = slice.py();
    let part = |name: &Bound<'_, PyString>| -> PyResult<Option<i64>> {
        let part: Option<i128> = slice.getattr(name)?.extract()?;
        Ok(part.map(|part| part.clamp(-(1 << 62), 1 << 62) as i64))
    };
    let step = part(intern!(py, "step"))?.unwrap_or(1);
    if step == 0 {
        return Err(PyValueError::new_err("slice step cannot be zero"));
    }
    Ok(Item::Slice { start: part(intern!(py, "start"))?, stop: part(intern!(py, "stop"))?, step })
}

fn item(index: &Bound<'_, PyAny>) -> PyResult<Item> {
    let py = index.py();
    if index.is_instance_of::<PySlice>() {
        return slice(index);
    }
    if index.is_instance_of::<PyEllipsis>() {
        return Ok(Item::Ellipsis);
    }
    if let Ok(one) = index.extract() {
        return Ok(Item::One(one));
    }
    let array: Array<'_> =
        crate::ndarray::numpy_module(py)?.call_method1("asarray", (index,))?.cast_into()?;
    match (array.ndim(), array.dtype().kind()) {
        (0, _) => py
            .get_type::<PyInt>()
            .call1((index,))
            .ok()
            .filter(|whole| array.dtype().kind() != b'f' || whole.eq(index).unwrap_or(false))
            .and_then(|whole| whole.extract().ok())
            .map(Item::One)
            .ok_or_else(invalid),
        (1, b'b') => Ok(Item::Mask(array.call_method0("tolist")?.extract()?)),
        (1, kind) if matches!(kind, b'i' | b'u') || array.is_empty() => {
            let wide = array.call_method1("astype", ("i8",))?.cast_into::<PyArray1<i64>>()?.to_vec()?;
            let wrapped = kind == b'u' && wide.iter().any(|&index| index < 0);
            if wrapped { Err(PyIndexError::new_err("an index is too large")) } else { Ok(Item::List(wide)) }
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
pub fn parse(key: &Bound<'_, PyAny>, rank: usize) -> PyResult<Vec<Item>> {
    let nested = |index: Bound<'_, PyAny>| {
        let text = index.is_instance_of::<PyString>() || index.is_instance_of::<PyBytes>();
        !index.is_instance_of::<PyInt>()
            && (index.is_instance_of::<PySlice>()
                || index.is_instance_of::<PyEllipsis>()
                || (!text && index.len().is_ok()))
    };
    let mut items: Vec<Item> = if let Ok(tuple) = key.cast::<PyTuple>() {
        tuple.iter().map(|index| item(&index)).collect::<PyResult<_>>()?
    } else if let Some(list) = listed(key).filter(|list| list.iter().any(nested)) {
        list.iter().map(|index| item(&index)).collect::<PyResult<_>>()?
    } else {
        vec![item(key)?]
    };
    let is_gap = |item: &Item| matches!(item, Item::Ellipsis);
    let gap = items.iter().position(is_gap).inspect(|&at| drop(items.remove(at))).unwrap_or(items.len());
    if items.iter().any(is_gap) {
        return Err(PyIndexError::new_err("At most one ellipsis allowed in a slicing expression"));
    }
    let missing = rank.max(1).checked_sub(items.len()).ok_or_else(|| {
        PyValueError::new_err("slicing expression exceeds the number of dimensions of the variable")
    })?;
    items.splice(gap..gap, std::iter::repeat_n(ALL, missing));
    if rank == 0 {
        let one = items.remove(0).axis(1, false).is_ok_and(|axis| axis.count() == 1);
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

impl Item {
    /// Whether it selects the same from every axis of at least `len`.
    fn lies_within(&self, len: u64) -> bool {
        let below = |index: i64, end: u64| u64::try_from(index).is_ok_and(|index| index < end);
        match self {
            Self::One(index) => below(*index, len),
            &Self::Slice { start, stop: Some(stop), step: 1.. } => {
                below(start.unwrap_or(0), len + 1) && below(stop, len + 1)
            }
            Self::List(indices) => indices.iter().all(|&index| below(index, len)),
            _ => false,
        }
    }

    /// If `grows`, an index may lie past the end.
    fn axis(&self, len: u64, grows: bool) -> Result<Axis> {
        let place = |index: i64| {
            let place = if index < 0 { len.checked_add_signed(index) } else { Some(index as u64) };
            let place = place.filter(|&place| grows || place < len);
            place.ok_or_else(|| {
                error!(OutOfBounds, "index {index} exceeds dimension bounds: the length is {len}")
            })
        };
        Ok(match self {
            Self::One(index) => Axis::range(place(*index)?, 1),
            Self::List(indices) => {
                let places: Result<_> = indices.iter().map(|&index| place(index)).collect();
                list(places.map_err(|_| error!(OutOfBounds, "integer index exceeds dimension size"))?)
            }
            Self::Mask(mask) => {
                let given = mask.len() as u64;
                ensure!(grows || given == len, OutOfBounds, "{given} booleans cannot index an axis of {len}");
                list((0..).zip(mask).filter(|at| *at.1).map(|at| at.0).collect())
            }
            &Self::Slice { start, stop, step } => {
                let len = i128::from(len);
                let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
                let clamp = |end: i64| (i128::from(end) + if end < 0 { len } else { 0 }).clamp(low, high);
                let (first, last) = if step > 0 { (low, high) } else { (high, low) };
                let (start, stop) = (start.map_or(first, clamp), stop.map_or(last, clamp));
                let count = (((stop - start) * i128::from(step.signum())).max(0) as u64)
                    .div_ceil(step.unsigned_abs());
                let least = start.min(start + i128::from(step) * (i128::from(count) - 1));
                Axis::Slice {
                    start: if count == 0 { 0 } else { least as u64 },
                    step: step.unsigned_abs(),
                    count,
                }
            }
            Self::Ellipsis => Axis::range(0, len),
        })
    }
}

/// Evenly spaced indices read faster as a slice.
fn list(indices: Vec<u64>) -> Axis {
    match indices[..] {
        [] => Axis::range(0, 0),
        [start] => Axis::range(start, 1),
        [start, next, ..]
            if next > start
                && indices.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == next - start) =>
        {
            Axis::Slice { start, step: next - start, count: indices.len() as u64 }
        }
        _ => Axis::List(indices.into()),
    }
}

/// The length against which a write takes a slice of an unlimited axis. `given` is the values' length along it.
fn length_to_write(item: &Item, len: u64, given: Option<u64>) -> u64 {
    match (item, given) {
        (&Item::Slice { stop: Some(stop), .. }, _) => len.max(stop.max(0) as u64),
        (&Item::Slice { start: start @ (None | Some(0..)), .. }, Some(given)) => {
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
pub fn locate(space: &impl Space, items: &[Item], values: Option<&[u64]>) -> Result<Region> {
    let extent = space.extent()?;
    let (reversed, dropped, shape) = Default::default();
    let mut region = Region { selection: Selection::all(&extent), reversed, dropped, shape };
    let kept = items.iter().filter(|item| !matches!(item, Item::One(_))).count();
    for (at, item) in items.iter().enumerate() {
        let (mut len, mut grows) = (extent[at], false);
        // The length of an unlimited dimension costs a visit to every variable, so it is asked for only if it matters.
        if !item.lies_within(len) {
            grows = values.is_some() && space.is_unlimited(at)?;
            if !(grows && item.lies_within(1 << 62)) {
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
        let axis = item.axis(len, grows)?;
        if matches!(item, Item::Slice { step: ..0, .. }) {
            region.reversed.push(region.shape.len());
        }
        match item {
            Item::One(_) => region.dropped.push(at),
            _ => region.shape.push(axis.count()),
        }
        region.selection.0[at] = axis;
    }
    Ok(region)
}
