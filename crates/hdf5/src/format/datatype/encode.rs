//! Writing a datatype message.

use esker_array::datatype::{Bits, Encoding, Normalization, Padding, ReferenceKind};
use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, ensure, fail};

use super::super::header::MAX_MESSAGE;
use super::super::{Encoder, Libver, Release, Sizes};
use super::{MAX_DEPTH, check, class, offset_width};

/// The message of a type, in the oldest version that holds it and that `libver` allows.
pub fn encode(datatype: &Datatype, libver: Libver) -> Result<Vec<u8>> {
    check_all(datatype, 0)?;
    match version(datatype, false) {
        4 => libver.allow(Release::V112, "this kind of reference")?,
        5 => libver.allow(Release::V200, "the class of complex numbers")?,
        _ => {}
    }
    let message = |packed| {
        let mut out = Encoder::new(Sizes::EIGHT);
        write(datatype, packed, &mut out);
        out.finish()
    };
    let preferred = message(libver.low > Release::Earliest);
    Ok(if preferred.len() > MAX_MESSAGE { message(true) } else { preferred })
}

fn check_all(datatype: &Datatype, depth: usize) -> Result<()> {
    ensure!(depth < MAX_DEPTH, Limit, "a datatype is nested more than {MAX_DEPTH} deep");
    let check_names = |names: &mut dyn ExactSizeIterator<Item = &bstr::BString>| {
        ensure!(names.len() <= 0xffff, Limit, "a datatype has {} members; 65535 fit", names.len());
        for name in names {
            ensure!(
                !name.is_empty() && !name.contains(&0),
                Misuse,
                "{name:?} cannot name a member of a type"
            );
        }
        Ok(())
    };
    match &datatype.class {
        Class::Compound(members) => {
            check_names(&mut members.iter().map(|member| &member.name))?;
            members.iter().try_for_each(|member| check_all(&member.datatype, depth + 1))?;
        }
        Class::Enum { base, members } => {
            check_names(&mut members.iter().map(|(name, _)| name))?;
            check_all(base, depth + 1)?;
        }
        Class::Sequence(base) | Class::Array { base, .. } | Class::Complex(base) => {
            check_all(base, depth + 1)?
        }
        Class::String(_) => check_all(&Datatype::U8, depth + 1)?,
        Class::Opaque { tag } => {
            ensure!(
                tag.len() <= 248 && !tag.contains(&0),
                Misuse,
                "an opaque tag is text of at most 248 bytes"
            );
        }
        Class::Time(bits) => ensure!(bits.offset == 0, Misuse, "a time's bits start at its first"),
        Class::Reference(ReferenceKind::Revised(kind)) => {
            ensure!((2..=4).contains(kind), Misuse, "{kind} is no kind of reference");
        }
        _ => {}
    }
    match check::fault(datatype) {
        Some(fault) => fail!(Misuse, "the datatype cannot be stored: {fault}"),
        None => Ok(()),
    }
}

/// A type's version is at least that of every type inside it. Version 3 is `packed`: it has no padding.
fn version(datatype: &Datatype, packed: bool) -> u8 {
    let (inner, least) = (|inner| version(inner, packed), if packed { 3 } else { 1 });
    match &datatype.class {
        Class::Complex(_) => 5,
        Class::Reference(ReferenceKind::Revised(_)) => 4,
        Class::Compound(members) => members.iter().map(|member| inner(&member.datatype)).fold(least, u8::max),
        Class::Enum { base, .. } => inner(base).max(least),
        Class::Array { base, .. } => inner(base).max(least).max(2),
        Class::Sequence(base) => inner(base),
        Class::Float(float) if float.bits.order == ByteOrder::Vax => 3,
        _ => 1,
    }
}

fn order_flags(bits: &Bits) -> u64 {
    match bits.order {
        ByteOrder::Little => 0,
        ByteOrder::Big => 1,
        ByteOrder::Vax => 0x41,
    }
}

fn encoding_flags(encoding: &Encoding) -> u64 {
    let padding = match encoding.padding {
        Padding::NullTerminated => 0,
        Padding::Nulls => 1,
        Padding::Spaces => 2,
    };
    padding | u64::from(encoding.utf8) << 4
}

fn write_bits(bits: &Bits, out: &mut Encoder) {
    out.uint(bits.offset.into(), 2);
    out.uint(bits.precision.into(), 2);
}

fn write_name(name: &[u8], version: u8, out: &mut Encoder) {
    out.bytes(name);
    out.zeros(if version < 3 { 8 - name.len() % 8 } else { 1 });
}

fn write(datatype: &Datatype, packed: bool, out: &mut Encoder) {
    let version = version(datatype, packed);
    let mut head = |code: u8, flags: u64| {
        out.uint(u64::from(code | version << 4) | flags << 8, 4);
        out.uint(datatype.size as u64, 4);
    };
    match &datatype.class {
        Class::Integer { bits, signed } => {
            head(class::INTEGER, order_flags(bits) | u64::from(*signed) << 3);
            write_bits(bits, out);
        }
        Class::Float(float) => {
            let normalization = match float.normalization {
                Normalization::None => 0,
                Normalization::LeadingBitSet => 1,
                Normalization::Implied => 2,
            };
            head(class::FLOAT, order_flags(&float.bits) | normalization << 4 | u64::from(float.sign_at) << 8);
            write_bits(&float.bits, out);
            out.bytes(&[float.exponent_at, float.exponent_bits, float.mantissa_at, float.mantissa_bits]);
            out.uint(float.bias.into(), 4);
        }
        Class::Time(bits) => {
            head(class::TIME, order_flags(bits));
            out.uint(bits.precision.into(), 2);
        }
        Class::Text(encoding) => head(class::TEXT, encoding_flags(encoding)),
        Class::Bitfield(bits) => {
            head(class::BITFIELD, order_flags(bits));
            write_bits(bits, out);
        }
        Class::Opaque { tag } => {
            let padded = tag.len().next_multiple_of(8);
            head(class::OPAQUE, padded as u64);
            out.bytes(tag);
            out.zeros(padded - tag.len());
        }
        Class::Compound(members) => {
            head(class::COMPOUND, members.len() as u64);
            for member in members {
                write_name(&member.name, version, out);
                out.uint(member.offset as u64, if version < 3 { 4 } else { offset_width(datatype.size) });
                // The axes that a member could have before there was an array class.
                out.zeros(if version == 1 { 28 } else { 0 });
                write(&member.datatype, packed, out);
            }
        }
        Class::Reference(ReferenceKind::Object) => head(class::REFERENCE, 0),
        Class::Reference(ReferenceKind::Region) => head(class::REFERENCE, 1),
        Class::Reference(ReferenceKind::Revised(kind)) => head(class::REFERENCE, u64::from(*kind) | 1 << 4),
        Class::Enum { base, members } => {
            head(class::ENUM, members.len() as u64);
            write(base, packed, out);
            for (name, _) in members {
                write_name(name, version, out);
            }
            for (_, value) in members {
                out.bytes(value);
            }
        }
        Class::Sequence(base) => {
            head(class::VARIABLE, 0);
            write(base, packed, out);
        }
        Class::String(encoding) => {
            head(class::VARIABLE, 1 | encoding_flags(encoding) << 4);
            write(&Datatype::U8, packed, out);
        }
        Class::Array { shape, base } => {
            head(class::ARRAY, 0);
            out.uint(shape.len() as u64, if version < 3 { 4 } else { 1 });
            // Version 2 ends with a permutation of the axes.
            for field in shape.iter().copied().chain((0..shape.len() as u64).filter(|_| version < 3)) {
                out.uint(field, 4);
            }
            write(base, packed, out);
        }
        Class::Complex(base) => {
            // Both parts have one type, and are real and imaginary.
            head(class::COMPLEX, 1);
            write(base, packed, out);
        }
    }
}
