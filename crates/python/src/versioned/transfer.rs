//! Elements between arrays and a version's dataset, whether staged or committed.

use esker_array::{Axis, Dims, Elements, Selection};
use esker_error::Result;
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyRange, PyRangeMethods};

use super::REFUSED;
use crate::errors::exception;
use crate::form;
use crate::hdf5::broadcast;
use crate::hdf5::handles::DatasetHandle;
use crate::hdf5::index::Resolved;
use crate::ndarray::{self, Array};

/// For each axis, an integer, a rising range, or an array of indices.
pub struct Block(Resolved);

impl FromPyObject<'_, '_> for Block {
    type Error = PyErr;

    fn extract(axes: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let mut block = Resolved { selection: Selection::default(), kept: Default::default() };
        for axis in axes.try_iter()? {
            let axis = axis?;
            let (axis, kept) = if let Ok(range) = axis.cast::<PyRange>() {
                (
                    Axis::Slice {
                        start: range.start()? as u64,
                        step: range.step()? as u64,
                        count: axis.len()? as u64,
                    },
                    true,
                )
            } else if let Ok(list) = axis.cast::<PyArray1<u64>>() {
                (Axis::List(list.to_vec()?.into()), true)
            } else {
                (Axis::range(axis.extract()?, 1), false)
            };
            block.selection.0.push(axis);
            block.kept.push(kept);
        }
        Ok(Self(block))
    }
}

/// Reads a block of a dataset whose type is that of `like`.
pub fn read<'py>(
    py: Python<'py>,
    like: &DatasetHandle,
    Block(block): &Block,
    read: impl FnOnce(&Selection) -> Result<Elements> + Send,
    read_into: impl FnOnce(&Selection, &mut [u8]) -> Result<()> + Send,
) -> PyResult<Array<'py>> {
    let reading = like.reading(py, None)?;
    if !reading.form.is_plain() || reading.converter.is_some() {
        let stored = like.session.run(py, &[], || read(&block.selection))?;
        return reading.array(py, &block.shape(), &stored, like.context());
    }
    let mut array = ndarray::new_array(reading.form.dtype(py)?, &block.shape(), false)?;
    let out = ndarray::bytes_mut(&mut array)?;
    like.session.run(py, &[], || read_into(&block.selection, out))?;
    Ok(array)
}

/// Unlike an index of h5py's, a block may have a list on each axis.
#[pyfunction]
pub fn read_block<'py>(py: Python<'py>, handle: &DatasetHandle, block: Block) -> PyResult<Array<'py>> {
    let dataset = &handle.dataset;
    read(
        py,
        handle,
        &block,
        |selection| dataset.read(selection),
        |selection, out| dataset.read_into(selection, out),
    )
}

/// Spreads `values`, which have the dtype of `like`, over a block. `put` takes a selection, its elements and their heap.
pub fn write(
    like: &DatasetHandle,
    Block(block): &Block,
    values: &Array<'_>,
    put: impl Fn(&Selection, &[u8], &[u8]) -> Result<()> + Sync,
) -> PyResult<()> {
    let py = values.py();
    let (datatype, reading) = like.typing(py)?;
    let (own, converter) = (&reading.form, form::converter(&reading.form.datatype, datatype)?);
    let rank = values.ndim().saturating_sub(own.dtype(py)?.ndim());
    let shape: Dims = values.shape()[..rank].iter().map(|&extent| extent as u64).collect();
    let mut packed =
        (!own.is_plain() || converter.is_some()).then(|| own.elements(values, like.context())).transpose()?;
    if let Some((packed, converter)) = packed.as_mut().zip(converter) {
        *packed = converter.convert(packed).map_err(exception)?;
    }
    let (bytes, heap) = match &packed {
        Some(packed) => (&packed.bytes[..], &packed.heap[..]),
        None => (ndarray::bytes(values)?, &[][..]),
    };
    like.session.run(py, REFUSED, || {
        let lengths = broadcast::align(&shape, block)?;
        if block.selection.is_empty() {
            return Ok(());
        }
        broadcast::spread(&block.selection, bytes, &lengths, datatype.size, &|part, bytes| {
            put(part, bytes, heap)
        })
    })
}
