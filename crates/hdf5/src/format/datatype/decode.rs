//! Reading a datatype message.

use bstr::BString;
use esker_array::datatype::{Bits, Encoding, Float, Member, Normalization, Padding, ReferenceKind};
use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, ensure, fail};

use super::super::{Cursor, until_nul};
use super::{MAX_DEPTH, check, class, fit, offset_width};

/// Reads one type. Its sizes are nonzero, and every part of it lies inside the part that holds it.
pub fn decode(cursor: &mut Cursor<'_>) -> Result<Datatype> {
    let mut datatype = nested(cursor, 0)?;
    // Like the stock library, size slots and references by the file's addresses, whatever the message says.
    if datatype
        .contains(&|class| matches!(class, Class::Sequence(_) | Class::String(_) | Class::Reference(_)))
    {
        fit(&mut datatype, usize::from(cursor.sizes().address));
        datatype = checked(cursor, datatype)?;
    }
    Ok(datatype)
}

fn checked(cursor: &Cursor<'_>, datatype: Datatype) -> Result<Datatype> {
    match check::fault(&datatype) {
        Some(fault) => Err(cursor.damaged(fault)),
        None => Ok(datatype),
    }
}

fn nested(cursor: &mut Cursor<'_>, depth: usize) -> Result<Datatype> {
    ensure!(depth < MAX_DEPTH, Limit, "a datatype is nested more than {MAX_DEPTH} deep");
    let head = cursor.uint(4)? as u32;
    let (code, version, flags) = (head as u8 & 15, head as u8 >> 4, head >> 8);
    if !(1..=5).contains(&version) {
        return Err(cursor.damaged(format!("its version is {version}")));
    }
    let size = cursor.uint(4)? as usize;
    let order = if flags & 1 == 0 { ByteOrder::Little } else { ByteOrder::Big };
    let class = match code {
        class::INTEGER => Class::Integer { bits: bits(cursor, order)?, signed: flags & 8 != 0 },
        class::FLOAT => Class::Float(float(cursor, version, flags, order)?),
        class::TIME => Class::Time(Bits { order, offset: 0, precision: cursor.uint(2)? as u16 }),
        class::TEXT => Class::Text(encoding(cursor, flags)?),
        class::BITFIELD => Class::Bitfield(bits(cursor, order)?),
        class::OPAQUE => Class::Opaque { tag: until_nul(cursor.take(flags as usize & 0xff)?).into() },
        class::COMPOUND => {
            let members = (0..flags & 0xffff).map(|_| member(cursor, version, size, depth));
            Class::Compound(members.collect::<Result<_>>()?)
        }
        class::REFERENCE => Class::Reference(match (flags & 15, flags >> 4 & 15) {
            (0, _) => ReferenceKind::Object,
            (1, _) => ReferenceKind::Region,
            (kind @ 2..=4, 1) => ReferenceKind::Revised(kind as u8),
            (kind, version) => {
                fail!(Unsupported, "references of kind {kind}, version {version}, are unknown")
            }
        }),
        class::ENUM => {
            let base = Box::new(nested(cursor, depth + 1)?);
            let names = (0..flags & 0xffff).map(|_| name(cursor, version)).collect::<Result<Vec<_>>>()?;
            let members = names.into_iter().map(|name| Ok((name, cursor.take(base.size)?.to_vec())));
            Class::Enum { members: members.collect::<Result<_>>()?, base }
        }
        class::VARIABLE => match (flags & 15, nested(cursor, depth + 1)?) {
            (0, base) => Class::Sequence(Box::new(base)),
            (1, _) => Class::String(encoding(cursor, flags >> 4)?),
            (kind, _) => return Err(cursor.damaged(format!("{kind} is no kind of variable length"))),
        },
        class::ARRAY => {
            let rank = cursor.uint(1)? as usize;
            cursor.skip(if version < 3 { 3 } else { 0 })?;
            let shape = (0..rank).map(|_| cursor.uint(4)).collect::<Result<_>>()?;
            // A permutation of the axes, which no library ever applied.
            cursor.skip(if version < 3 { 4 * rank } else { 0 })?;
            Class::Array { shape, base: Box::new(nested(cursor, depth + 1)?) }
        }
        class::COMPLEX => {
            ensure!(
                flags & 7 == 1,
                Unsupported,
                "complex numbers must be two like parts, real and imaginary"
            );
            Class::Complex(Box::new(nested(cursor, depth + 1)?))
        }
        _ => return Err(cursor.damaged(format!("its class is {code}"))),
    };
    checked(cursor, Datatype { size, class })
}

fn bits(cursor: &mut Cursor<'_>, order: ByteOrder) -> Result<Bits> {
    Ok(Bits { order, offset: cursor.uint(2)? as u16, precision: cursor.uint(2)? as u16 })
}

fn float(cursor: &mut Cursor<'_>, version: u8, flags: u32, order: ByteOrder) -> Result<Float> {
    let order = match (version >= 3 && flags & 0x40 != 0, order) {
        (false, order) => order,
        (true, ByteOrder::Big) => ByteOrder::Vax,
        (true, _) => return Err(cursor.damaged("a float's byte order is unknown")),
    };
    let normalization = match flags >> 4 & 3 {
        0 => Normalization::None,
        1 => Normalization::LeadingBitSet,
        2 => Normalization::Implied,
        _ => return Err(cursor.damaged("a float's normalization is unknown")),
    };
    let bits = bits(cursor, order)?;
    let [exponent_at, exponent_bits, mantissa_at, mantissa_bits] = (cursor.uint(4)? as u32).to_le_bytes();
    let (sign_at, bias) = ((flags >> 8) as u8, cursor.uint(4)? as u32);
    Ok(Float { bits, sign_at, exponent_at, exponent_bits, mantissa_at, mantissa_bits, bias, normalization })
}

fn encoding(cursor: &Cursor<'_>, flags: u32) -> Result<Encoding> {
    let padding = match flags & 15 {
        0 => Padding::NullTerminated,
        1 => Padding::Nulls,
        2 => Padding::Spaces,
        _ => return Err(cursor.damaged("a string's padding is unknown")),
    };
    match flags >> 4 & 15 {
        set @ 0..=1 => Ok(Encoding { padding, utf8: set == 1 }),
        _ => Err(cursor.damaged("a string's character set is unknown")),
    }
}

/// A member's name, which is padded to 8 bytes before version 3.
fn name(cursor: &mut Cursor<'_>, version: u8) -> Result<BString> {
    let name = BString::from(cursor.c_string()?);
    cursor.skip(if version < 3 { 7 - name.len() % 8 } else { 0 })?;
    Ok(name)
}

fn member(cursor: &mut Cursor<'_>, version: u8, compound_size: usize, depth: usize) -> Result<Member> {
    let name = name(cursor, version)?;
    let offset = cursor.uint(if version < 3 { 4 } else { offset_width(compound_size) })? as usize;
    // Before there was an array class, a member could have up to four axes.
    let mut shape = Vec::new();
    if version == 1 {
        let rank = cursor.uint(1)? as usize;
        if rank > 4 {
            return Err(cursor.damaged(format!("a member has {rank} axes")));
        }
        cursor.skip(11)?;
        shape = (0..rank).map(|_| cursor.uint(4)).collect::<Result<_>>()?;
        cursor.skip(4 * (4 - rank))?;
    }
    let mut datatype = nested(cursor, depth + 1)?;
    if !shape.is_empty() {
        let size = shape.iter().fold(datatype.size, |size, &extent| size.saturating_mul(extent as usize));
        datatype =
            checked(cursor, Datatype { size, class: Class::Array { shape, base: Box::new(datatype) } })?;
    }
    Ok(Member { name, offset, datatype })
}
