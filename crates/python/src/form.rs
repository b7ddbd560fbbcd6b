//! Elements as NumPy arrays, and back.

mod objects;
mod strings;

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use esker_array::convert::Converter;
use esker_array::datatype::ReferenceKind;
use esker_array::{Class, Datatype, Elements, byte_len, zeroed};
use esker_hdf5::File;
use foldhash::HashMap;
use numpy::npyffi::{PY_ARRAY_API, PyDataType_NAMES};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

pub use strings::Decoding;

use crate::dtype::{self, Dtype};
use crate::errors::exception;
use crate::ndarray::{Array, bytes, bytes_mut, new_array};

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

    /// The elements of a C-contiguous array of this dtype, in [`Form::datatype`]. Strings may be of `StringDType`.
    pub fn elements(&self, array: &Array<'_>, context: Context<'_>) -> PyResult<Elements> {
        let py = array.py();
        if let (&Part::String { utf8 }, b'T') = (&self.part, array.dtype().kind()) {
            return strings::elements(array, utf8);
        }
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
}
