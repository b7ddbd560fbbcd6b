//! Elements as NumPy arrays, and back.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use esker_array::convert::Converter;
use esker_array::datatype::ReferenceKind;
use esker_array::{Class, Datatype, Elements, Slot, byte_len, zeroed};
use esker_hdf5::File;
use foldhash::HashMap;
use numpy::npyffi::{PY_ARRAY_API, PyDataType_NAMES, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyString};

use crate::dtype::{self, Dtype};
use crate::errors::exception;
use crate::gil;
use crate::reference::{Reference, RegionReference};

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// A dtype, and the element type that stands for it.
pub struct Form {
    dtype: Py<PyArrayDescr>,
    /// Has the dtype's layout if [`Form::is_plain`].
    pub datatype: Datatype,
    item_size: usize,
    part: Part,
}

enum Part {
    Plain,
    String {
        utf8: bool,
    },
    Sequence(Box<Form>),
    Reference(ReferenceKind),
    /// Each with its offset in an element and in an array's item.
    Fields(Vec<(usize, usize, Form)>),
    Repeat(Box<Form>),
}

/// How to read one type in a file.
pub struct Reading {
    pub form: Arc<Form>,
    /// From the file's type to the form's, unless they have one layout.
    pub converter: Option<Converter>,
    /// Whether the two types are equal.
    pub is_exact: bool,
}

/// What objects need beside their bytes.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// The file that holds the references.
    pub file: Option<&'a File>,
    /// Whether strings that are not inside another type become `str`, not `bytes`.
    pub text: bool,
}

/// Only ever locked with the GIL held, and never across a call into Python.
#[derive(Default)]
struct Known {
    readings: HashMap<Datatype, Arc<Reading>>,
    /// By the addresses of a dtype and of its names, which can be assigned. The entry keeps both alive.
    forms: HashMap<[usize; 2], (Arc<Form>, Py<PyAny>)>,
}

const MOST_KNOWN: usize = 512;

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.readings.len() + known.forms.len() > MOST_KNOWN {
        let old = std::mem::take(&mut *known);
        drop(known);
        drop(old);
        known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    }
    known
}

/// Forgets how types were mapped, after a change to [`dtype::SPELLINGS`].
pub fn forget() {
    let old = std::mem::take(&mut *known());
    drop(old);
}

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
            PY_ARRAY_API.PyArray_Scalar(py, data, dtype.as_dtype_ptr(), std::ptr::null_mut()),
        )
    }
}

impl Reading {
    pub fn new(stored: &Datatype, converter: Option<Converter>, form: Arc<Form>) -> Self {
        Self { is_exact: *stored == form.datatype, converter, form }
    }

    pub fn of(py: Python<'_>, datatype: &Datatype) -> PyResult<Arc<Self>> {
        if let Some(reading) = known().readings.get(datatype) {
            return Ok(reading.clone());
        }
        let form = Arc::new(Form::new(&dtype::to_numpy(py, datatype)?)?);
        let converter = converter(datatype, &form.datatype)?;
        let reading = Arc::new(Self::new(datatype, converter, form));
        let _replaced = known().readings.insert(datatype.clone(), reading.clone());
        Ok(reading)
    }

    /// An array of `shape` from elements of the file's type.
    pub fn array<'py>(
        &self,
        py: Python<'py>,
        shape: &[u64],
        stored: &Elements,
        context: Context<'_>,
    ) -> PyResult<Array<'py>> {
        match &self.converter {
            Some(converter) => {
                self.form.array(py, shape, &converter.convert(stored).map_err(exception)?, context)
            }
            None => self.form.array(py, shape, stored, context),
        }
    }
}

/// `None` if elements of one type are elements of the other already.
pub fn converter(from: &Datatype, to: &Datatype) -> PyResult<Option<Converter>> {
    if from == to {
        return Ok(None);
    }
    Ok(Some(Converter::new(from, to).map_err(exception)?).filter(|converter| !converter.is_identity()))
}

impl Form {
    pub fn of(dtype: &Dtype<'_>) -> PyResult<Arc<Self>> {
        let py = dtype.py();
        // SAFETY: the pointer is to a live dtype, which owns its names or has null for them.
        let names =
            unsafe { Bound::from_borrowed_ptr_or_opt(py, PyDataType_NAMES(py, dtype.as_dtype_ptr())) };
        let names = names.unwrap_or_else(|| py.None().into_bound(py));
        let key = [dtype.as_ptr().addr(), names.as_ptr().addr()];
        if let Some((form, _)) = known().forms.get(&key) {
            return Ok(form.clone());
        }
        let form = Arc::new(Self::new(dtype)?);
        let _replaced = known().forms.insert(key, (form.clone(), names.unbind()));
        Ok(form)
    }

    fn new(dtype: &Dtype<'_>) -> PyResult<Self> {
        let datatype = dtype::from_numpy(dtype)?;
        let part = match &datatype.class {
            _ if !dtype.has_object() => Part::Plain,
            Class::String(text) => Part::String { utf8: text.utf8 },
            Class::Reference(kind) => Part::Reference(*kind),
            Class::Sequence(_) => Part::Sequence(
                Self::new(&PyArrayDescr::new(dtype.py(), dtype::hint(dtype, "vlen")?)?)?.into(),
            ),
            Class::Array { .. } => Part::Repeat(Self::new(&dtype.base())?.into()),
            Class::Compound(members) => Part::Fields(
                (members.iter().zip(dtype::fields(dtype)?))
                    .map(|(member, (_, dtype, offset))| Ok((member.offset, offset, Self::new(&dtype)?)))
                    .collect::<PyResult<_>>()?,
            ),
            _ => return Err(PyTypeError::new_err(format!("{dtype} holds objects, so it cannot be opaque"))),
        };
        Ok(Self { dtype: dtype.clone().unbind(), datatype, item_size: dtype.itemsize(), part })
    }

    /// Whether elements are numbers of at most 16 bytes.
    pub fn is_number(&self) -> bool {
        matches!(self.datatype.class, Class::Integer { .. } | Class::Float(_))
    }

    /// Whether an array's bytes are its elements' bytes.
    pub fn is_plain(&self) -> bool {
        matches!(self.part, Part::Plain)
    }

    /// The dtype. One with fields is a copy, since its owner may rename them.
    pub fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Dtype<'py>> {
        let dtype = self.dtype.bind(py);
        if !dtype.has_fields() {
            return Ok(dtype.clone());
        }
        // SAFETY: the call borrows a live dtype, and returns a new one or null.
        unsafe {
            let copy = PY_ARRAY_API.PyArray_DescrNew(py, dtype.as_dtype_ptr());
            Ok(Bound::from_owned_ptr_or_err(py, copy.cast())?.cast_into_unchecked())
        }
    }

    /// An array of `shape` from elements of [`Form::datatype`].
    pub fn array<'py>(
        &self,
        py: Python<'py>,
        shape: &[u64],
        elements: &Elements,
        context: Context<'_>,
    ) -> PyResult<Array<'py>> {
        let Elements { bytes: elements, heap } = elements;
        if elements.len() != byte_len(shape, self.datatype.size).map_err(exception)? {
            return Err(PyValueError::new_err(format!("the elements do not fill the shape {shape:?}")));
        }
        let mut array = new_array(self.dtype(py)?, shape, false)?;
        self.unpack(py, elements, heap, bytes_mut(&mut array)?, context)?;
        Ok(array)
    }

    /// Sets the items of an array of this dtype.
    fn unpack(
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
            let place = item.as_mut_ptr().cast::<*mut ffi::PyObject>();
            // SAFETY: the item has dtype object, so it holds null or a reference that it owns.
            unsafe {
                let old = place.read_unaligned();
                place.write_unaligned(object.into_ptr());
                ffi::Py_XDECREF(old);
            }
        }
        Ok(())
    }

    /// The elements of a C-contiguous array of this dtype, in [`Form::datatype`].
    pub fn elements(&self, array: &Array<'_>, context: Context<'_>) -> PyResult<Elements> {
        let py = array.py();
        let mut innermost = self.dtype.bind(py).clone();
        while innermost.has_subarray() {
            innermost = innermost.base();
        }
        let items = bytes(array)?;
        if !array.dtype().is_equiv_to(&innermost) || !items.len().is_multiple_of(self.item_size) {
            return Err(PyTypeError::new_err(format!(
                "an array of {} is not one of {}",
                array.dtype(),
                self.dtype
            )));
        }
        let mut elements =
            Elements::from(zeroed(items.len() / self.item_size * self.datatype.size).map_err(exception)?);
        self.pack(py, items, &mut elements.bytes, &mut elements.heap, context)?;
        Ok(elements)
    }

    fn pack(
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
                    let text = string_bytes(&object(), *utf8)?;
                    hold(text.len(), &text, element, heap)?;
                }
                Part::Sequence(form) => {
                    let list =
                        numpy_module(py)?.call_method1("ascontiguousarray", (object(), &form.dtype))?;
                    let list: Array<'_> = list.cast_into()?;
                    if list.ndim() != 1 + form.dtype.bind(py).ndim() {
                        return Err(PyTypeError::new_err("an element of variable length has one axis"));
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

fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn hold(count: usize, items: &[u8], element: &mut [u8], heap: &mut Vec<u8>) -> PyResult<()> {
    u32::try_from(count).map_err(|_| PyValueError::new_err("an element holds fewer than 2^32 items"))?;
    Slot { count, offset: heap.len() }.put(element);
    heap.extend_from_slice(items);
    Ok(())
}

fn string_bytes(object: &Bound<'_, PyAny>, utf8: bool) -> PyResult<Vec<u8>> {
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
    if bytes.contains(&0) {
        return Err(PyValueError::new_err("VLEN strings do not support embedded NULLs"));
    }
    Ok(bytes.to_vec())
}

/// It is kept, since nothing can be imported while the interpreter exits.
pub fn numpy_module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}
