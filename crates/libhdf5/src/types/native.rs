//! The type that a C compiler would use for a stored one.

use esker_array::convert::Converter;
use esker_array::datatype::{Bits, Member, ReferenceKind};
use esker_array::{Class, Datatype};

use super::building::array;
use super::{Type, datatype};
use crate::c::*;

/// Whether a number is one of C's, in this machine's byte order.
pub fn is_native(datatype: &Datatype) -> bool {
    match datatype.class {
        Class::Integer { bits, .. } => {
            [1, 2, 4, 8].contains(&datatype.size) && bits == Bits::whole(datatype.size)
        }
        _ => [Datatype::F16, Datatype::F32, Datatype::F64, Datatype::long_double()].contains(datatype),
    }
}

fn bytes_for(bits: &Bits) -> usize {
    usize::from(bits.precision).div_ceil(8).next_power_of_two().min(8)
}

/// Many builds of HDF5 have no `_Float16`, and their programs expect none.
fn float(datatype: &Datatype) -> Datatype {
    match datatype.size {
        ..=4 => Datatype::F32,
        5..=8 => Datatype::F64,
        _ => Datatype::long_double(),
    }
}

/// The type, and its alignment.
fn native(datatype: &Datatype) -> Result<(Datatype, usize)> {
    let number = |number: Datatype| Ok((number.clone(), number.size));
    match &datatype.class {
        Class::Integer { bits, signed } => number(Datatype::integer(bytes_for(bits), *signed)),
        Class::Bitfield(bits) => {
            let size = bytes_for(bits);
            number(Datatype { size, class: Class::Bitfield(Bits::whole(size)) })
        }
        Class::Float(_) => number(float(datatype)),
        Class::Time(_) => fail!(ARGS, BADTYPE, "time type is not supported yet"),
        Class::Text(_) | Class::Opaque { .. } | Class::Reference(ReferenceKind::Region) => {
            Ok((datatype.clone(), 1))
        }
        Class::String(_) | Class::Reference(_) => Ok((datatype.clone(), 8)),
        Class::Sequence(base) => Ok((Datatype::sequence(native(base)?.0), 8)),
        Class::Array { shape, base } => {
            let (base, alignment) = native(base)?;
            Ok((array(shape.clone(), base)?, alignment))
        }
        Class::Complex(base) => {
            let (base, alignment) = native(base)?;
            Ok((Datatype { size: 2 * base.size, class: Class::Complex(base.into()) }, alignment))
        }
        Class::Enum { base: stored, members } => {
            ensure!(!members.is_empty(), ARGS, BADTYPE, "enumerate data type doesn't have any member");
            let (base, alignment) = native(stored)?;
            let (converter, mut members) = (Converter::new(stored, &base)?, members.clone());
            for (_, value) in &mut members {
                converter.convert_into(&std::mem::replace(value, vec![0; base.size]), value)?;
            }
            Ok((Datatype { size: base.size, class: Class::Enum { base: base.into(), members } }, alignment))
        }
        Class::Compound(stored) => {
            ensure!(!stored.is_empty(), ARGS, BADTYPE, "compound data type doesn't have any member");
            let (mut members, mut end, mut strictest) = (Vec::new(), 0usize, 1);
            for member in stored {
                let (datatype, alignment) = native(&member.datatype)?;
                let offset = end.next_multiple_of(alignment);
                (end, strictest) = (offset + datatype.size, strictest.max(alignment));
                members.push(Member { name: member.name.clone(), offset, datatype });
            }
            Ok((
                Datatype { size: end.next_multiple_of(strictest), class: Class::Compound(members) },
                strictest,
            ))
        }
    }
}

calls! {
    /// Both directions of search end at a type of the same layout.
    fn H5Tget_native_type(id: hid_t, direction: c_int) -> hid_t {
        ensure!((0..=2).contains(&direction), ARGS, BADTYPE, "not valid direction value");
        Type::editable(native(&*datatype(id)?).under(Code::ARGS, Code::BADTYPE, "cannot retrieve native type")?.0)
    }
}
