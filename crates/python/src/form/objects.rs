//! Elements that an array holds as Python objects: strings, lists and references.

use esker_array::Slot;
use esker_array::datatype::ReferenceKind;
use esker_hdf5::File;
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::strings::{refuse_nul, set_object, until_nul};
use super::{Context, Form, Part};
use crate::dtype::Dtype;
use crate::ndarray::{Array, bytes, bytes_mut, new_array, numpy_module};
use crate::reference::{Reference, RegionReference};
use crate::{dtype, gil};

impl Form {
    /// Sets the items of an array of this dtype.
    pub(super) fn unpack(
        &self,
        py: Python<'_>,
        elements: &[u8],
        heap: &[u8],
        items: &mut [u8],
        context: Context<'_>,
    ) -> PyResult<()> {
        if self.is_plain() {
            items.copy_from_slice(elements);
            return Ok(());
        }
        let inner = Context { text: false, ..context };
        let held = |element, size: usize| {
            Slot::get(element).map_or(&[][..], |slot| &heap[slot.offset..][..slot.count * size])
        };
        for (element, item) in
            elements.chunks_exact(self.datatype.size).zip(items.chunks_exact_mut(self.item_size))
        {
            let object = match &self.part {
                Part::String { .. } if context.text => dtype::decode(py, until_nul(held(element, 1)))?,
                Part::String { .. } => PyBytes::new(py, until_nul(held(element, 1))).into_any(),
                Part::Sequence(form) => {
                    let list = held(element, form.datatype.size);
                    let mut dtype = form.dtype(py)?;
                    if dtype.kind() == b'O' {
                        // h5py leaves the metadata off these.
                        dtype = PyArrayDescr::object(py);
                    }
                    let mut array = new_array(dtype, &[(list.len() / form.datatype.size) as u64], false)?;
                    form.unpack(py, list, heap, bytes_mut(&mut array)?, inner)?;
                    array.into_any()
                }
                &Part::Reference(kind) => {
                    let file = context.holder()?;
                    let reference = gil::call(py, || file.decode_reference(kind, element))?;
                    Reference::wrap(py, reference, kind == ReferenceKind::Region)?.into_bound(py)
                }
                Part::Fields(fields) => {
                    for (from, to, form) in fields {
                        let element = &element[*from..][..form.datatype.size];
                        form.unpack(py, element, heap, &mut item[*to..][..form.item_size], inner)?;
                    }
                    continue;
                }
                Part::Repeat(form) => {
                    form.unpack(py, element, heap, item, context)?;
                    continue;
                }
                Part::Plain => continue,
            };
            // SAFETY: the item has dtype object.
            unsafe { set_object(item, object) };
        }
        Ok(())
    }

    pub(super) fn pack(
        &self,
        py: Python<'_>,
        items: &[u8],
        elements: &mut [u8],
        heap: &mut Vec<u8>,
        context: Context<'_>,
    ) -> PyResult<()> {
        if self.is_plain() {
            elements.copy_from_slice(items);
            return Ok(());
        }
        for (element, item) in
            elements.chunks_exact_mut(self.datatype.size).zip(items.chunks_exact(self.item_size))
        {
            // SAFETY: this is only called for items of dtype object, which hold null or a live reference.
            let object = || unsafe {
                Bound::from_borrowed_ptr_or_opt(
                    py,
                    item.as_ptr().cast::<*mut ffi::PyObject>().read_unaligned(),
                )
                .unwrap_or_else(|| py.None().into_bound(py))
            };
            match &self.part {
                Part::String { utf8 } => {
                    let object = object();
                    let text = string_bytes(&object, *utf8)?;
                    hold(text.len(), text, element, heap)?;
                }
                Part::Sequence(form) => {
                    let list = list_of(object(), form.dtype.bind(py))?;
                    if list.ndim() != 1 + form.dtype.bind(py).ndim() {
                        return Err(PyTypeError::new_err("an element of variable length has one axis"));
                    }
                    if form.is_plain() {
                        hold(list.shape()[0], bytes(&list)?, element, heap)?;
                        continue;
                    }
                    let mut packed = vec![0; list.shape()[0] * form.datatype.size];
                    form.pack(py, bytes(&list)?, &mut packed, heap, context)?;
                    hold(list.shape()[0], &packed, element, heap)?;
                }
                &Part::Reference(kind) => {
                    let (object, file) = (object(), context.holder()?);
                    let fits = object.is_instance_of::<RegionReference>() == (kind == ReferenceKind::Region);
                    let refused =
                        || PyTypeError::new_err("Can't convert incompatible object to HDF5 reference");
                    let given = object.cast::<Reference>().ok().filter(|_| fits);
                    if !object.is_none()
                        && let Some(reference) = &given.ok_or_else(refused)?.get().0
                    {
                        let stored = gil::call(py, || file.encode_reference(kind, reference))?;
                        element[..stored.len()].copy_from_slice(&stored);
                    }
                }
                Part::Fields(fields) => {
                    for (to, from, form) in fields {
                        let element = &mut element[*to..][..form.datatype.size];
                        form.pack(py, &item[*from..][..form.item_size], element, heap, context)?;
                    }
                }
                Part::Repeat(form) => form.pack(py, item, element, heap, context)?,
                Part::Plain => {}
            }
        }
        Ok(())
    }
}

impl<'a> Context<'a> {
    fn holder(self) -> PyResult<&'a File> {
        self.file.ok_or_else(|| PyTypeError::new_err("references cannot be used here"))
    }
}

fn hold(count: usize, items: &[u8], element: &mut [u8], heap: &mut Vec<u8>) -> PyResult<()> {
    u32::try_from(count).map_err(|_| PyValueError::new_err("an element holds fewer than 2^32 items"))?;
    Slot { count, offset: heap.len() }.put(element);
    heap.extend_from_slice(items);
    Ok(())
}

fn string_bytes<'a>(object: &'a Bound<'_, PyAny>, utf8: bool) -> PyResult<&'a [u8]> {
    let bytes = if let Ok(text) = object.cast::<PyString>() {
        let text = text.to_str()?;
        if !utf8 && !text.is_ascii() {
            object.call_method1("encode", ("ascii",))?;
        }
        text.as_bytes()
    } else {
        let refused = |_| PyTypeError::new_err("Can't implicitly convert non-string objects to strings");
        object.cast::<PyBytes>().map_err(refused)?.as_bytes()
    };
    refuse_nul(bytes).map(|()| bytes)
}

/// `object` as a C-contiguous array of `dtype`.
fn list_of<'py>(object: Bound<'py, PyAny>, dtype: &Dtype<'py>) -> PyResult<Array<'py>> {
    if let Ok(list) = object.cast_exact::<PyUntypedArray>()
        && list.ndim() > 0
        && list.is_c_contiguous()
        && list.dtype().is_equiv_to(dtype)
    {
        return Ok(list.clone());
    }
    Ok(numpy_module(dtype.py())?.call_method1("ascontiguousarray", (object, dtype))?.cast_into()?)
}
