//! Strings as text: arrays of `str`, and of NumPy's `StringDType`.

use std::ffi::{CStr, c_char, c_int, c_void};

use bstr::ByteSlice;
use esker_array::{Class, Datatype, Elements};
use numpy::npyffi::{PY_ARRAY_API, npy_static_string, npy_string_allocator};
use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyCapsule, PyString};

use crate::dtype::Dtype;
use crate::ndarray::{Array, bytes, bytes_mut, new_array};

/// `NpyString_pack`, which the `numpy` crate declares with the wrong arguments.
type Pack = unsafe extern "C" fn(*mut npy_string_allocator, *mut c_void, *const c_char, usize) -> c_int;

fn pack_function(py: Python<'_>) -> PyResult<Pack> {
    const PLACE: usize = 314;
    static PACK: PyOnceLock<Pack> = PyOnceLock::new();
    let find = || {
        let table = py.import("numpy._core.multiarray")?.getattr("_ARRAY_API")?.cast_into::<PyCapsule>()?;
        // SAFETY: a NumPy that has `StringDType` has this function at this place in its table.
        Ok(unsafe { table.pointer_checked(None)?.cast::<Pack>().add(PLACE).read() })
    };
    PACK.get_or_try_init(py, find).copied()
}

/// The lock on the memory of an array's strings. No Python code may run while it is held.
struct Allocator<'py>(Python<'py>, *mut npy_string_allocator);

impl<'py> Allocator<'py> {
    /// The array's own dtype has it, and outlives the lock since the array does.
    fn of(array: &Array<'py>) -> Self {
        let (py, dtype) = (array.py(), array.dtype());
        assert_eq!(dtype.kind(), b'T');
        // SAFETY: the dtype is a `StringDType`.
        Self(py, unsafe { PY_ARRAY_API.NpyString_acquire_allocator(py, dtype.as_dtype_ptr().cast()) })
    }
}

impl Drop for Allocator<'_> {
    fn drop(&mut self) {
        // SAFETY: it was acquired once.
        unsafe { PY_ARRAY_API.NpyString_release_allocator(self.0, self.1) };
    }
}

pub fn until_nul(text: &[u8]) -> &[u8] {
    &text[..text.find_byte(0).unwrap_or(text.len())]
}

pub fn refuse_nul(text: &[u8]) -> PyResult<()> {
    match text.find_byte(0) {
        Some(_) => Err(PyValueError::new_err("VLEN strings do not support embedded NULLs")),
        None => Ok(()),
    }
}

/// The strings in a C-contiguous array of `StringDType` that has no missing values.
pub fn elements(array: &Array<'_>, utf8: bool) -> PyResult<Elements> {
    let (py, mut elements) = (array.py(), Elements::default());
    let items = bytes(array)?.chunks_exact(array.dtype().itemsize());
    elements.bytes.reserve(16 * items.len());
    let allocator = Allocator::of(array);
    for item in items {
        let mut found = npy_static_string { size: 0, buf: std::ptr::null() };
        // SAFETY: the item is one of this allocator's strings, whose bytes stay while it is locked.
        let text = unsafe {
            match PY_ARRAY_API.NpyString_load(py, allocator.1, item.as_ptr().cast(), &mut found) {
                ..0 => return Err(PyMemoryError::new_err("NumPy cannot load a string")),
                _ if found.size == 0 => &[],
                _ => std::slice::from_raw_parts(found.buf.cast::<u8>(), found.size),
            }
        };
        u32::try_from(text.len()).map_err(|_| PyValueError::new_err("a string has fewer than 2^32 bytes"))?;
        elements.push_slot(text.len(), text);
    }
    drop(allocator);
    refuse_nul(&elements.heap)?;
    if !utf8 && !elements.heap.is_ascii() {
        PyString::new(py, &elements.heap.to_str_lossy()).call_method1("encode", ("ascii",))?;
    }
    Ok(elements)
}

/// How `bytes.decode` is to read each string.
pub struct Decoding<'a> {
    pub encoding: &'a CStr,
    pub errors: &'a CStr,
}

impl Decoding<'_> {
    fn decode<'py>(&self, py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        let (start, len) = (text.as_ptr().cast(), text.len() as ffi::Py_ssize_t);
        // SAFETY: the calls read `len` bytes and two C strings, and return a new reference or null.
        unsafe {
            let text = match self.encoding.to_bytes() {
                b"utf-8" => ffi::PyUnicode_DecodeUTF8(start, len, self.errors.as_ptr()),
                b"ascii" => ffi::PyUnicode_DecodeASCII(start, len, self.errors.as_ptr()),
                // Other codecs are lent the memory, so they get a copy.
                _ => {
                    let copy = PyBytes::new(py, text);
                    ffi::PyUnicode_FromEncodedObject(
                        copy.as_ptr(),
                        self.encoding.as_ptr(),
                        self.errors.as_ptr(),
                    )
                }
            };
            Bound::from_owned_ptr_or_err(py, text)
        }
    }

    /// Elements that are strings, padded with zeros or of variable length, as an array of `dtype`. That holds objects,
    /// or is a `StringDType`, whose strings are UTF-8 whatever the encoding. With no axes, the result is one `str`.
    pub fn array<'py>(
        &self,
        dtype: Dtype<'py>,
        shape: &[u64],
        datatype: &Datatype,
        elements: &Elements,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = dtype.py();
        let mut texts = elements.bytes.chunks_exact(datatype.size).map(|element| match datatype.class {
            Class::String(_) => until_nul(elements.items(element, 1).unwrap_or_default()),
            _ => &element[..element.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)],
        });
        if shape.is_empty() {
            return self.decode(py, texts.next().unwrap_or_default());
        }
        let (kind, size) = (dtype.kind(), dtype.itemsize());
        let mut array = new_array(dtype, shape, false)?;
        match kind {
            b'O' => {
                for (text, item) in texts.zip(bytes_mut(&mut array)?.chunks_exact_mut(size)) {
                    // SAFETY: the item has dtype object.
                    unsafe { set_object(item, self.decode(py, text)?) };
                }
            }
            b'T' => {
                let (pack, allocator) = (pack_function(py)?, Allocator::of(&array));
                for (text, item) in texts.zip(bytes_mut(&mut array)?.chunks_exact_mut(size)) {
                    let text = until_nul(text);
                    if !text.is_utf8() {
                        drop(allocator);
                        return PyBytes::new(py, text).call_method0("decode");
                    }
                    // SAFETY: the item is one of this allocator's strings, and the call copies the text.
                    if unsafe {
                        pack(allocator.1, item.as_mut_ptr().cast(), text.as_ptr().cast(), text.len())
                    } < 0
                    {
                        return Err(PyMemoryError::new_err("there is not enough memory for the strings"));
                    }
                }
            }
            _ => return Err(PyTypeError::new_err("text is read as objects, or as StringDType")),
        }
        Ok(array.into_any())
    }
}

/// # Safety
/// The item must have dtype object, so that it holds null or a reference that it owns.
pub unsafe fn set_object(item: &mut [u8], object: Bound<'_, PyAny>) {
    let place = item.as_mut_ptr().cast::<*mut ffi::PyObject>();
    // SAFETY: the caller's promise.
    unsafe {
        let old = place.read_unaligned();
        place.write_unaligned(object.into_ptr());
        ffi::Py_XDECREF(old);
    }
}
