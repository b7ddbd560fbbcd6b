//! Elements between a dataset and arrays.

use std::sync::Arc;

use esker_array::convert::Converter;
use esker_array::{Class, Datatype, Elements, Selection, zeroed};
use esker_error::{ErrorKind, Result, ensure};
use esker_hdf5::Dataset;
use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::broadcast;
use super::handles::{DatasetHandle, remembered};
use super::index::Index;
use super::session::{Raises, raise};
use crate::dtype::Dtype;
use crate::form::{self, Context, Form, Reading};
use crate::ndarray::{self, Array};

pub const TRANSFER: Raises =
    &[(ErrorKind::Closed, raise::<PyRuntimeError>), (ErrorKind::NotFound, raise::<PyOSError>)];
pub const WRITING: Raises = &[(ErrorKind::NotFound, raise::<PyOSError>)];

/// Whether a conversion leaves some member of the target as it was.
fn is_partial(from: &Datatype, to: &Datatype) -> bool {
    match (&from.class, &to.class) {
        (Class::Compound(given), Class::Compound(wanted)) => wanted.iter().any(|wanted| {
            let same = given.iter().find(|given| given.name == wanted.name);
            same.is_none_or(|given| is_partial(&given.datatype, &wanted.datatype))
        }),
        (Class::Array { base: from, .. }, Class::Array { base: to, .. }) => is_partial(from, to),
        _ => false,
    }
}

/// The elements in the dataset's type. `old` gives the values that members which were not given keep.
pub fn to_stored(
    converter: &Converter,
    (from, to): (&Datatype, &Datatype),
    given: &Elements,
    old: impl FnOnce() -> Result<Elements>,
) -> Result<Elements> {
    if !is_partial(from, to) {
        return converter.convert(given);
    }
    let mut stored = old()?;
    converter.convert_onto(given, &mut stored)?;
    Ok(stored)
}

/// Writes values of `shape`, whose type is `from`, to a dataset whose type is `to`.
pub fn write(
    dataset: &Dataset,
    index: &Index,
    (from, to): (&Datatype, &Datatype),
    converter: Option<&Converter>,
    shape: &[u64],
    (values, heap): (&[u8], &[u8]),
) -> Result<()> {
    let space = dataset.space()?;
    ensure!(!space.null, ReadOnly, "Empty datasets cannot be written to");
    let target = index.resolve(&space.shape)?;
    let lengths = broadcast::align(shape, &target)?;
    if target.selection.is_empty() {
        return Ok(());
    }
    let put = |selection: &Selection, values: &[u8]| {
        if converter.is_none() && heap.is_empty() {
            return dataset.write_from(selection, values);
        }
        if let Some(converter) =
            converter.filter(|_| !from.has_slots() && !to.has_slots() && !is_partial(from, to))
        {
            let mut stored = zeroed(values.len() / from.size * to.size)?;
            return converter
                .convert_into(values, &mut stored)
                .and_then(|()| dataset.write_from(selection, &stored));
        }
        let given = Elements { bytes: values.to_vec(), heap: heap.to_vec() };
        match converter {
            Some(converter) => dataset
                .write(selection, &to_stored(converter, (from, to), &given, || dataset.read(selection))?),
            None => dataset.write(selection, &given),
        }
    };
    broadcast::spread(&target.selection, values, &lengths, from.size, &put)
}

impl DatasetHandle {
    pub fn context(&self) -> Context<'_> {
        Context { file: Some(self.dataset.file()), text: false }
    }

    /// How to read the dataset as `dtype`, or as its own.
    pub fn reading(&self, py: Python<'_>, dtype: Option<&Dtype<'_>>) -> PyResult<Arc<Reading>> {
        let (datatype, own) = self.typing(py)?;
        let Some(dtype) = dtype else { return Ok(own.clone()) };
        let form = Form::of(dtype)?;
        // The reading keeps the form alive, and so its address from reuse.
        remembered(&self.known.reading, Arc::as_ptr(&form).addr(), || {
            Ok(Arc::new(Reading::new(datatype, Self::converter(py, datatype, &form.datatype)?, form)))
        })
    }

    pub fn converter(py: Python<'_>, from: &Datatype, to: &Datatype) -> PyResult<Option<Converter>> {
        // h5py converts objects itself, and leaves the rest to the library, whose failure is an `OSError`.
        let has_objects =
            |datatype: &Datatype| datatype.has_slots() || matches!(datatype.class, Class::Reference(_));
        form::converter(from, to).map_err(|error| {
            if has_objects(from) || has_objects(to) {
                error
            } else {
                PyOSError::new_err(error.value(py).to_string())
            }
        })
    }

    /// Fills `out`, which has the reading's dtype and holds no objects.
    pub fn fill(
        &self,
        py: Python<'_>,
        selection: &Selection,
        reading: &Reading,
        out: &mut [u8],
    ) -> PyResult<()> {
        self.session.run(py, TRANSFER, || self.dataset.read_as(selection, reading.converter.as_ref(), out))
    }

    /// Writes an array whose elements have `dtype`. The axes that an array type adds are its last.
    pub fn store(&self, index: &Index, array: &Array<'_>, dtype: &Dtype<'_>, form: &Form) -> PyResult<()> {
        let py = array.py();
        let (stored, own) = self.typing(py)?;
        let types = (&form.datatype, &**stored);
        // Datasets of one type share `own`, so it is in the processor's cache when this dataset's type is not.
        let is_alike = own.is_exact && own.form.datatype == form.datatype;
        if let (false, Class::Compound(given), Class::Compound(fields)) =
            (is_alike, &types.0.class, &types.1.class)
            && !given.iter().any(|given| fields.iter().any(|field| field.name == given.name))
        {
            return Err(PyValueError::new_err("the values have none of the dataset's fields"));
        }
        let converter = if is_alike { None } else { Self::converter(py, types.0, types.1)? };
        let rank = array.ndim().saturating_sub(dtype.ndim());
        let shape: esker_array::Dims = array.shape()[..rank].iter().map(|&extent| extent as u64).collect();
        let packed = (!form.is_plain()).then(|| form.elements(array, self.context())).transpose()?;
        let values = match &packed {
            Some(packed) => (&packed.bytes[..], &packed.heap[..]),
            None => (ndarray::bytes(array)?, &[][..]),
        };
        self.session
            .run(py, WRITING, || write(&self.dataset, index, types, converter.as_ref(), &shape, values))
    }
}
