//! Element types as NumPy's dtypes, with the metadata that h5py gives them.

use std::sync::{LazyLock, Mutex, PoisonError};

use bstr::{BString, ByteSlice};
use esker_array::convert::Converter;
use esker_array::datatype::{Float, Member, Padding, ReferenceKind};
use esker_array::{ByteOrder, Class, Datatype};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::errors::exception;
use crate::reference::{Reference, RegionReference};

pub type Dtype<'py> = Bound<'py, PyArrayDescr>;

/// The names of false and true, then of a complex number's parts.
pub static SPELLINGS: LazyLock<Mutex<[BString; 4]>> =
    LazyLock::new(|| Mutex::new(["FALSE", "TRUE", "r", "i"].map(BString::from)));

fn spellings() -> [BString; 4] {
    SPELLINGS.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Text in which bytes that are not UTF-8 survive.
pub fn decode<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(PyString::new(py, text).into_any()),
        Err(_) => PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogateescape")),
    }
}

/// The bytes of a `bytes`, or of what [`decode`] gave.
pub fn encode(text: &Bound<'_, PyAny>) -> PyResult<BString> {
    if let Ok(bytes) = text.cast::<PyBytes>() {
        return Ok(bytes.as_bytes().into());
    }
    match text.cast::<PyString>()?.to_str() {
        Ok(text) => Ok(text.into()),
        Err(_) => encode(&text.call_method1("encode", ("utf-8", "surrogateescape"))?),
    }
}

/// A name as h5py gives it: `bytes` unless it is UTF-8.
pub fn name<'py>(py: Python<'py>, bytes: &[u8]) -> Bound<'py, PyAny> {
    match std::str::from_utf8(bytes) {
        Ok(text) => PyString::new(py, text).into_any(),
        Err(_) => PyBytes::new(py, bytes).into_any(),
    }
}

fn tagged<'py>(
    py: Python<'py>,
    base: impl IntoPyObject<'py>,
    key: &str,
    value: impl IntoPyObject<'py>,
) -> PyResult<Dtype<'py>> {
    let options = [("metadata", [(key, value)].into_py_dict(py)?)].into_py_dict(py)?;
    Ok(py.get_type::<PyArrayDescr>().call((base,), Some(&options))?.cast_into()?)
}

fn float_type(size: usize) -> Datatype {
    match size {
        2 => Datatype::F16,
        4 => Datatype::F32,
        8 => Datatype::F64,
        _ => Datatype::long_double(),
    }
}

/// The size of the least NumPy float that holds every value.
fn float_size(size: usize, float: &Float) -> PyResult<usize> {
    let greatest = |f: &Float| (1i128 << f.exponent_bits.min(100)) - i128::from(f.bias);
    let holds = |&candidate: &usize| {
        matches!(float_type(candidate).class, Class::Float(f) if candidate >= size
            && f.mantissa_bits >= float.mantissa_bits && f.bias >= float.bias && greatest(&f) >= greatest(float))
    };
    [2, 4, 8, 16]
        .into_iter()
        .find(holds)
        .ok_or_else(|| PyValueError::new_err("no NumPy float is precise enough"))
}

/// The size that the stock library gives an element in memory, from which h5py takes its fields' offsets.
fn stock_size(datatype: &Datatype) -> usize {
    match &datatype.class {
        Class::String(_) | Class::Reference(ReferenceKind::Object) => 8,
        Class::Reference(ReferenceKind::Region) => 12,
        Class::Sequence(_) => 16,
        Class::Array { base, .. } => datatype.size / base.size.max(1) * stock_size(base),
        Class::Compound(members) => members
            .iter()
            .fold(datatype.size, |size, m| (size + stock_size(&m.datatype)).saturating_sub(m.datatype.size)),
        _ => datatype.size,
    }
}

fn fields_to_numpy<'py>(py: Python<'py>, datatype: &Datatype, members: &[Member]) -> PyResult<Dtype<'py>> {
    let formats = members.iter().map(|m| to_numpy(py, &m.datatype)).collect::<PyResult<Vec<_>>>()?;
    let mut rising: Vec<usize> = (0..members.len()).collect();
    rising.sort_by_key(|&n| members[n].offset);
    let (mut offsets, mut shift, mut end) = (vec![0; members.len()], 0isize, 0);
    for n in rising {
        offsets[n] = members[n].offset.saturating_add_signed(shift).max(end);
        end = offsets[n] + formats[n].itemsize();
        shift += stock_size(&members[n].datatype) as isize - members[n].datatype.size as isize;
    }
    let spec = PyDict::new(py);
    spec.set_item("names", members.iter().map(|m| decode(py, &m.name)).collect::<PyResult<Vec<_>>>()?)?;
    spec.set_item("formats", formats)?;
    spec.set_item("offsets", offsets)?;
    spec.set_item("itemsize", stock_size(datatype).max(end))?;
    PyArrayDescr::new(py, spec)
}

/// The dtype that h5py shows for a type in a file.
pub fn to_numpy<'py>(py: Python<'py>, datatype: &Datatype) -> PyResult<Dtype<'py>> {
    let size = datatype.size;
    let number = |like: &Datatype, kind: char, size: usize| {
        let order = like.order().filter(|&order| order != ByteOrder::NATIVE && order != ByteOrder::Vax);
        let order = order.map_or('=', |order| if order == ByteOrder::Big { '>' } else { '<' });
        PyArrayDescr::new(py, format!("{order}{kind}{size}"))
            .map_err(|_| PyTypeError::new_err(format!("NumPy has no type for {datatype} on this system")))
    };
    let complex = |part: &Datatype| match &part.class {
        Class::Float(float) => number(part, 'c', 2 * float_size(part.size, float)?.max(4)),
        _ => Err(PyTypeError::new_err(format!("NumPy has no type for {datatype}"))),
    };
    match &datatype.class {
        Class::Integer { signed: true, .. } => number(datatype, 'i', size.next_power_of_two()),
        Class::Integer { .. } | Class::Bitfield(_) => number(datatype, 'u', size.next_power_of_two()),
        Class::Float(float) => number(datatype, 'f', float_size(size, float)?),
        // h5py goes by the size alone here, even if that loses precision.
        Class::Complex(part) if part.size == 16 => number(part, 'c', 32),
        Class::Complex(part) => complex(part),
        Class::Text(text) => {
            tagged(py, format!("S{size}"), "h5py_encoding", if text.utf8 { "utf-8" } else { "ascii" })
        }
        Class::Opaque { tag } => match tag.strip_prefix(b"NUMPY:") {
            Some(spec) => tagged(py, &*spec.to_str_lossy(), "h5py_opaque", true),
            None => PyArrayDescr::new(py, format!("V{size}")),
        },
        Class::Compound(members) => match &members[..] {
            [re, im]
                if re.datatype == im.datatype
                    && matches!(re.datatype.class, Class::Float(_))
                    && re.datatype.size >= 4
                    && spellings()[2..] == [re.name.clone(), im.name.clone()] =>
            {
                complex(&re.datatype)
            }
            _ => fields_to_numpy(py, datatype, members),
        },
        Class::Enum { base, members } => {
            let signed = matches!(base.class, Class::Integer { signed: true, .. });
            let widen = Converter::new(base, &Datatype::integer(8, signed)).map_err(exception)?;
            let mut values = Vec::new();
            for (label, value) in members {
                let mut wide = [0; 8];
                widen.convert_into(value, &mut wide).map_err(exception)?;
                let value = if signed {
                    i64::from_ne_bytes(wide).into()
                } else {
                    i128::from(u64::from_ne_bytes(wide))
                };
                values.push((label, value));
            }
            let [no, yes, ..] = spellings();
            if values.len() == 2 && values.contains(&(&no, 0)) && values.contains(&(&yes, 1)) {
                return PyArrayDescr::new(py, "?");
            }
            let labels =
                values.into_iter().map(|(label, value)| (name(py, label), value)).into_py_dict(py)?;
            tagged(py, to_numpy(py, base)?, "enum", labels)
        }
        Class::String(text) if text.utf8 => tagged(py, "O", "vlen", py.get_type::<PyString>()),
        Class::String(_) => tagged(py, "O", "vlen", py.get_type::<PyBytes>()),
        Class::Sequence(item) => tagged(py, "O", "vlen", to_numpy(py, item)?),
        Class::Array { shape, base } => {
            PyArrayDescr::new(py, (to_numpy(py, base)?, PyTuple::new(py, shape)?))
        }
        Class::Reference(ReferenceKind::Object) => tagged(py, "O", "ref", py.get_type::<Reference>()),
        Class::Reference(ReferenceKind::Region) => tagged(py, "O", "ref", py.get_type::<RegionReference>()),
        Class::Reference(_) | Class::Time(_) => {
            Err(PyTypeError::new_err(format!("NumPy has no type for {datatype}")))
        }
    }
}

/// The name, dtype and offset of each field, in the order of their names.
pub fn fields<'py>(dtype: &Dtype<'py>) -> PyResult<Vec<(BString, Dtype<'py>, usize)>> {
    let field = |name: PyResult<Bound<'py, PyAny>>| {
        let name = name?;
        let entry = dtype.getattr("fields")?.get_item(&name)?;
        Ok((encode(&name)?, entry.get_item(0)?.cast_into()?, entry.get_item(1)?.extract()?))
    };
    dtype.getattr("names")?.try_iter()?.map(field).collect()
}

fn fields_from_numpy(dtype: &Dtype<'_>) -> PyResult<Datatype> {
    let member = |(name, dtype, offset)| Ok(Member { name, offset, datatype: from_numpy(&dtype)? });
    let mut members = fields(dtype)?.into_iter().map(member).collect::<PyResult<Vec<_>>>()?;
    let mut rising: Vec<&mut Member> = members.iter_mut().collect();
    rising.sort_by_key(|member| member.offset);
    let (mut end, mut growth) = (0, 0);
    for member in rising {
        if member.offset < end && !dtype.has_object() {
            return Err(PyTypeError::new_err(format!("the fields of {dtype} overlap")));
        }
        let (offset, size) = (member.offset.max(end), stock_size(&member.datatype));
        (end, member.offset) = (offset + size, offset + growth);
        growth += member.datatype.size - size;
    }
    Ok(Datatype { size: end.max(dtype.itemsize()) + growth, class: Class::Compound(members) })
}

fn enumeration(base: Datatype, labels: &Bound<'_, PyDict>) -> PyResult<Datatype> {
    let mut members = Vec::new();
    for (label, value) in labels {
        let value: i128 = value.call_method0("__int__")?.extract()?;
        let mut stored = vec![0; base.size];
        let narrow = Converter::new(&Datatype::integer(8, value < 0), &base).map_err(exception)?;
        narrow.convert_into(&(value as u64).to_ne_bytes(), &mut stored).map_err(exception)?;
        members.push((encode(&label)?, stored));
    }
    members.sort();
    Ok(Datatype { size: base.size, class: Class::Enum { base: base.into(), members } })
}

/// A value from the dtype's metadata.
pub fn hint<'py>(dtype: &Dtype<'py>, key: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    let metadata = dtype.getattr(intern!(dtype.py(), "metadata"))?;
    if metadata.is_none() {
        return Ok(None);
    }
    Ok(Some(metadata.call_method1("get", (key,))?).filter(|value| !value.is_none()))
}

/// The type that h5py stores for a dtype. Unless the dtype holds objects, both have one layout.
pub fn from_numpy(dtype: &Dtype<'_>) -> PyResult<Datatype> {
    let (py, size) = (dtype.py(), dtype.itemsize());
    let refused = || PyTypeError::new_err(format!("No conversion path for dtype: {dtype:?}"));
    let order = match dtype.byteorder() {
        b'>' => ByteOrder::Big,
        b'<' => ByteOrder::Little,
        _ => ByteOrder::NATIVE,
    };
    if hint(dtype, "h5py_opaque")?.is_some() {
        return Ok(Datatype {
            size,
            class: Class::Opaque { tag: format!("NUMPY:{}", dtype.getattr("str")?).into() },
        });
    }
    Ok(match dtype.kind() {
        kind @ (b'i' | b'u') => {
            let base = Datatype::integer(size, kind == b'i').with_order(order);
            match hint(dtype, "enum")? {
                Some(labels) => enumeration(base, labels.cast()?)?,
                None => base,
            }
        }
        b'f' => float_type(size).with_order(order),
        b'c' => {
            let [.., re, im] = spellings();
            let part =
                |name, offset| Member { name, offset, datatype: float_type(size / 2).with_order(order) };
            Datatype { size, class: Class::Compound(vec![part(re, 0), part(im, size / 2)]) }
        }
        b'b' => {
            let [no, yes, ..] = spellings();
            let members = vec![(no, vec![0]), (yes, vec![1])];
            Datatype { size, class: Class::Enum { base: Datatype::I8.into(), members } }
        }
        b'S' | b'V' if size == 0 => return Err(PyValueError::new_err("an element's size must be positive")),
        b'S' => {
            let utf8 = hint(dtype, "h5py_encoding")?.map_or(Ok(false), |encoding| encoding.eq("utf-8"))?;
            Datatype::text(size, Padding::Nulls, utf8)
        }
        b'V' if dtype.has_fields() => fields_from_numpy(dtype)?,
        b'V' if dtype.has_subarray() => {
            let (base, shape) = (from_numpy(&dtype.base())?, dtype.shape());
            let size = base.size * shape.iter().product::<usize>();
            Datatype {
                size,
                class: Class::Array { shape: shape.iter().map(|&n| n as u64).collect(), base: base.into() },
            }
        }
        b'V' => Datatype { size, class: Class::Opaque { tag: BString::default() } },
        b'O' => match (hint(dtype, "vlen")?, hint(dtype, "ref")?) {
            (Some(item), _) if item.is(py.get_type::<PyString>()) => Datatype::string(true),
            (Some(item), _) if item.is(py.get_type::<PyBytes>()) => Datatype::string(false),
            (Some(item), _) => {
                Datatype::sequence(from_numpy(&PyArrayDescr::new(py, item.into_bound_py_any(py)?)?)?)
            }
            // By name, so that h5py's own dtypes serve too.
            (_, Some(class)) if class.getattr("__name__")?.eq("RegionReference")? => {
                Datatype::REGION_REFERENCE
            }
            (_, Some(_)) => Datatype::OBJECT_REFERENCE,
            _ => return Err(PyTypeError::new_err("Object dtype dtype('O') has no native HDF5 equivalent")),
        },
        _ => return Err(refused()),
    })
}
