//! The netCDF type of a Rust type, and the other way round.

use esker_array::datatype::Padding;
use esker_array::{Class, Datatype};
use esker_error::{Result, error};
use esker_netcdf::{Field, Group, Type, TypeClass, enum_value};

use crate::conversion::Rules;
use crate::element::Form;

/// The type that stores `form`. One that `group` cannot see yet is defined there, after the types inside it.
pub fn define(group: &Group, form: &Form) -> Result<Type> {
    if let Some(found) = atomic(&form.datatype) {
        return Ok(found);
    }
    let unsupported =
        |what| error!(Unsupported, "netCDF has no type for {what} ({})", crate::Type::of(&form.datatype));
    let (name, class) = match &form.datatype.class {
        Class::Enum { base, members } => {
            let base = atomic(base).expect("an enum's base is an integer");
            let members =
                members.iter().map(|(name, value)| (name.clone(), enum_value(value, &base))).collect();
            (form.name.into(), TypeClass::Enum { base, members })
        }
        Class::Sequence(_) => {
            let base = define(group, &form.parts[0])?;
            (format!("{}_list", base.name()), TypeClass::Vlen { base })
        }
        Class::Compound(members) => {
            (form.name.into(), compound(group, members.iter().map(|it| &it.name[..]).zip(&form.parts))?)
        }
        Class::Opaque { .. } => {
            let size = form.datatype.size;
            (format!("opaque_{size}"), TypeClass::Opaque { size })
        }
        // These are the names that netCDF4-python gives.
        Class::Complex(part) => {
            let name = if part.size == 4 { "_PFNC_FLOAT_COMPLEX_TYPE" } else { "_PFNC_DOUBLE_COMPLEX_TYPE" };
            let part = Form::of(Datatype::clone(part));
            (name.into(), compound(group, [(&b"r"[..], &part), (b"i", &part)])?)
        }
        Class::Array { .. } | Class::Text(_) => {
            return Err(unsupported("an array or a fixed string in this place"));
        }
        _ => return Err(unsupported("these values")),
    };
    // Two Rust types can have one name, as `Point<f32>` and `Point<f64>` do.
    let mut candidate = name.clone();
    for number in 2.. {
        let outwards = std::iter::successors(Some(group.clone()), Group::parent);
        match outwards.map(|it| it.user_type(&candidate)).find_map(Result::transpose).transpose()? {
            Some(found) if is_same(&layout(found.datatype().clone()), &form.datatype) => {
                return Ok(Type::User(found));
            }
            Some(_) => candidate = format!("{name}_{number}"),
            None => break,
        }
    }
    group.add_type(candidate, class).map(Type::User)
}

fn atomic(datatype: &Datatype) -> Option<Type> {
    Type::ATOMIC.into_iter().find(|it| it.datatype() == *datatype)
}

/// Whether each type holds all values of the other.
fn is_same(a: &Datatype, b: &Datatype) -> bool {
    fn strings(datatype: &Datatype) -> Vec<(bool, usize)> {
        match &datatype.class {
            Class::Text(_) | Class::String(_) => vec![(datatype.has_slots(), datatype.size)],
            Class::Array { base, .. } | Class::Sequence(base) => strings(base),
            Class::Compound(members) => members.iter().flat_map(|it| strings(&it.datatype)).collect(),
            _ => Vec::new(),
        }
    }
    let converts = |from, to| Rules::default().writer(from, to).is_ok();
    converts(a, b) && converts(b, a) && strings(a) == strings(b)
}

/// Lays fields out as a C compiler does, which netCDF-C expects.
fn compound<'a>(group: &Group, parts: impl IntoIterator<Item = (&'a [u8], &'a Form)>) -> Result<TypeClass> {
    let (mut size, mut widest, mut fields) = (0usize, 1, Vec::new());
    for (name, part) in parts {
        let (mut shape, item) = match &part.datatype.class {
            Class::Array { shape, .. } => (shape.clone(), &part.parts[0]),
            _ => (Vec::new(), part),
        };
        let datatype = if matches!(item.datatype.class, Class::Text(_)) {
            shape.push(item.datatype.size as u64);
            Type::Char
        } else {
            define(group, item)?
        };
        let offset = size.next_multiple_of(alignment(&datatype));
        size = offset + datatype.c_size() * shape.iter().product::<u64>() as usize;
        widest = widest.max(alignment(&datatype));
        fields.push(Field { name: name.into(), offset, datatype, shape });
    }
    Ok(TypeClass::Compound { size: size.next_multiple_of(widest), fields })
}

fn alignment(datatype: &Type) -> usize {
    match datatype {
        Type::User(user) => match user.class() {
            TypeClass::Compound { fields, .. } => {
                fields.iter().map(|it| alignment(&it.datatype)).fold(1, Ord::max)
            }
            TypeClass::Enum { base, .. } => base.c_size(),
            TypeClass::Opaque { .. } => 1,
            TypeClass::Vlen { .. } => align_of::<usize>(),
        },
        atomic => atomic.c_size(),
    }
}

/// A netCDF type's layout, with each row of `char`s in it seen as one string.
pub fn layout(mut datatype: Datatype) -> Datatype {
    fn join(datatype: &mut Datatype) {
        match &mut datatype.class {
            Class::Array { shape, base } if matches!(base.class, Class::Text(_)) && base.size == 1 => {
                **base = Datatype::text(shape.pop().unwrap_or(1) as usize, Padding::Nulls, true);
                if shape.is_empty() {
                    *datatype = Datatype::clone(base);
                }
            }
            Class::Text(encoding) if datatype.size == 1 => encoding.padding = Padding::Nulls,
            Class::Array { base, .. } | Class::Sequence(base) => join(base),
            Class::Compound(members) => members.iter_mut().for_each(|it| join(&mut it.datatype)),
            _ => {}
        }
    }
    join(&mut datatype);
    datatype
}
