//! NumPy's arrays and their memory.

use std::ptr::null_mut;

use numpy::npyffi::{NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt};

use crate::dtype::Dtype;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// A new array. Its bytes are zeros if `zeros`, and otherwise the caller must set them all.
pub fn new_array<'py>(dtype: Dtype<'py>, shape: &[u64], zeros: bool) -> PyResult<Array<'py>> {
    let py = dtype.py();
    let mut dims: smallvec::SmallVec<[npy_intp; 4]> =
        shape.iter().map(|&extent| npy_intp::try_from(extent).unwrap_or(npy_intp::MAX)).collect();
    let (rank, dims) = (dims.len() as i32, dims.as_mut_ptr());
    // SAFETY: `dims` has `rank` entries, both calls take over the dtype's reference, and they return an array or null.
    unsafe {
        let array = if zeros {
            PY_ARRAY_API.PyArray_Zeros(py, rank, dims, dtype.into_dtype_ptr(), 0)
        } else {
            PY_ARRAY_API.PyArray_Empty(py, rank, dims, dtype.into_dtype_ptr(), 0)
        };
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

/// The array of no axes that NumPy would make, if `value` is a `float`, a `bool`, an `int` of 64 bits or a NumPy number.
pub fn of_number<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Array<'py>>> {
    let py = value.py();
    let is_int = || value.is_exact_instance_of::<PyInt>() && value.extract::<i64>().is_ok();
    // SAFETY: NumPy's types live as long as the interpreter, and the value is a live object.
    let is_numpy = || unsafe {
        pyo3::ffi::PyObject_TypeCheck(
            value.as_ptr(),
            PY_ARRAY_API.get_type_object(py, NpyTypes::PyNumberArrType_Type),
        ) != 0
    };
    if !(value.is_exact_instance_of::<PyFloat>()
        || value.is_instance_of::<PyBool>()
        || is_int()
        || is_numpy())
    {
        return Ok(None);
    }
    // SAFETY: the call borrows the value, and returns a new array or null.
    unsafe {
        let array = PY_ARRAY_API.PyArray_FromAny(py, value.as_ptr(), null_mut(), 0, 0, 0, null_mut());
        Ok(Some(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()))
    }
}

fn extent(array: &Array<'_>) -> PyResult<(*mut u8, usize)> {
    if !array.is_c_contiguous() {
        return Err(PyTypeError::new_err("the array must be C-contiguous"));
    }
    // SAFETY: the pointer is to a live array.
    Ok((unsafe { (*array.as_array_ptr()).data.cast() }, array.len() * array.dtype().itemsize()))
}

/// The memory of a C-contiguous array. As with any of NumPy's calls, a thread that writes to it meanwhile garbles it.
pub fn bytes<'a>(array: &'a Array<'_>) -> PyResult<&'a [u8]> {
    let (data, len) = extent(array)?;
    // SAFETY: a contiguous array has this many bytes, and lives as long as the borrow.
    Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } })
}

/// The memory of a writable, C-contiguous array.
pub fn bytes_mut<'a>(array: &'a mut Array<'_>) -> PyResult<&'a mut [u8]> {
    let (data, len) = extent(array)?;
    // SAFETY: the pointer is to a live array.
    if unsafe { (*array.as_array_ptr()).flags } & numpy::npyffi::NPY_ARRAY_WRITEABLE == 0 {
        return Err(PyTypeError::new_err("the array must be writable"));
    }
    // SAFETY: as in `bytes`.
    Ok(if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(data, len) } })
}

/// The scalar in an array of no axes. Any other array is left as it is.
pub fn unwrap_scalar(array: Array<'_>) -> PyResult<Bound<'_, PyAny>> {
    let py = array.py();
    // SAFETY: the call takes over the reference, and returns a new one or null.
    unsafe { Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, array.into_ptr().cast())) }
}

/// The scalar of a dtype that has no fields, axes or objects, from one element's bytes.
pub fn scalar<'py>(dtype: &Dtype<'py>, element: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    assert_eq!(element.len(), dtype.itemsize());
    let (py, data) = (dtype.py(), element.as_ptr().cast_mut().cast());
    // SAFETY: the call copies one element from `data` and borrows the dtype. Only one of kind `V` needs a base.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, data, dtype.as_dtype_ptr(), null_mut()),
        )
    }
}

/// It is kept, since nothing can be imported while the interpreter exits.
pub fn numpy_module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}
