//! openPMD's types as HDF5 has them.

use bstr::ByteSlice;
use esker_array::convert::Converter;
use esker_array::datatype::{Member, Padding};
use esker_array::{Class, Datatype, Elements};
use esker_error::{Result, ensure, error};
use esker_hdf5::{Attribute, Dataspace, Object};

use crate::{Type, Value};

/// The type in a new file, which is also the layout in memory. Booleans and complex numbers are as h5py has them.
pub fn to_file(element: Type) -> Datatype {
    let Datatype { size, class } = element.datatype();
    let class = match class {
        _ if element == Type::Bool => {
            let members = vec![("TRUE".into(), vec![1]), ("FALSE".into(), vec![0])];
            Class::Enum { base: Box::new(Datatype::I8), members }
        }
        Class::Complex(part) => {
            let member = |name: &str, offset| Member { name: name.into(), offset, datatype: (*part).clone() };
            Class::Compound(vec![member("r", 0), member("i", part.size)])
        }
        class => class,
    };
    Datatype { size, class }
}

/// The type that holds every value of `datatype`.
pub fn from_file(datatype: &Datatype) -> Result<Type> {
    let fitting = |types: &[Type], size| types.iter().copied().find(|element| element.size() >= size);
    let complex = [Type::ComplexF32, Type::ComplexF64, Type::ComplexLongDouble];
    let found = match &datatype.class {
        Class::Integer { signed: true, .. } => {
            fitting(&[Type::I8, Type::I16, Type::I32, Type::I64], datatype.size)
        }
        Class::Integer { .. } => fitting(&[Type::U8, Type::U16, Type::U32, Type::U64], datatype.size),
        Class::Float(_) => fitting(&[Type::F32, Type::F64, Type::LongDouble], datatype.size),
        Class::Complex(_) => fitting(&complex, datatype.size),
        Class::Compound(parts) => match &parts[..] {
            [r, i] if r.name == "r" && i.name == "i" && matches!(r.datatype.class, Class::Float(_)) => {
                fitting(&complex, 2 * r.datatype.size)
            }
            _ => None,
        },
        Class::Enum { members, .. } => {
            let is_truth = |(name, _): &(bstr::BString, _)| name == "TRUE" || name == "FALSE";
            (members.len() == 2 && members.iter().all(is_truth)).then_some(Type::Bool)
        }
        Class::Text(_) | Class::String(_) => Some(Type::String),
        _ => None,
    };
    found.ok_or_else(|| error!(Unsupported, "openPMD has no type for {datatype}"))
}

/// How elements of `datatype` lie in memory.
fn in_memory(datatype: &Datatype, element: Type) -> Datatype {
    if matches!(datatype.class, Class::Complex(_)) { element.datatype() } else { to_file(element) }
}

pub fn converter(datatype: &Datatype, element: Type) -> Result<Converter> {
    Converter::new(datatype, &in_memory(datatype, element))
}

pub fn converter_to(element: Type, datatype: &Datatype) -> Result<Converter> {
    Converter::new(&in_memory(datatype, element), datatype)
}

pub fn encode(value: &Value) -> (Datatype, Dataspace, Elements) {
    let space = if value.is_list() { Dataspace::fixed(&[value.count() as u64]) } else { Dataspace::scalar() };
    if value.element() != Type::String {
        return (to_file(value.element()), space, value.bytes().to_vec().into());
    }
    let size = 1 + value.texts().map(<[u8]>::len).max().unwrap_or(0);
    let mut bytes = vec![0; size * value.count()];
    bytes
        .chunks_mut(size)
        .zip(value.texts())
        .for_each(|(room, text)| room[..text.len()].copy_from_slice(text));
    (Datatype::text(size, Padding::NullTerminated, false), space, bytes.into())
}

pub fn decode(object: &Object, attribute: &Attribute) -> Result<Value> {
    let Attribute { datatype, space, data, .. } = attribute;
    ensure!(space.shape.len() <= 1, Unsupported, "openPMD has no attributes of {} axes", space.shape.len());
    let (element, is_list) = (from_file(datatype)?, space.null || !space.shape.is_empty());
    if element != Type::String {
        let mut bytes = vec![0; data.len() / datatype.size * element.size()];
        converter(datatype, element)?.convert_into(data, &mut bytes)?;
        return Ok(Value::new(element, &bytes, is_list));
    }
    let values = object.attribute_values(attribute)?;
    let mut texts = values.bytes.chunks(datatype.size).map(|bytes| {
        let text = match datatype.class {
            Class::Text(encoding) if encoding.padding == Padding::Spaces => bytes.trim_end_with(|c| c == ' '),
            Class::Text(_) => bytes,
            _ => values.items(bytes, 1).unwrap_or_default(),
        };
        &text[..text.find_byte(0).unwrap_or(text.len())]
    });
    Ok(if is_list { Value::strings(texts) } else { Value::string(texts.next().unwrap_or_default()) })
}
