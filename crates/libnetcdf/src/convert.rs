//! Which types netCDF-C converts between, and the status of a value out of range.

use esker_array::convert::{Number, Overflow};
use esker_netcdf::status::{EBADTYPE, ECHAR, ERANGE};
use esker_netcdf::{Kind, Type};

use crate::boundary::{Result, require};

fn number(datatype: &Type) -> Result<Number> {
    Ok(match datatype {
        Type::Byte => Number::I8,
        Type::UByte => Number::U8,
        Type::Short => Number::I16,
        Type::UShort => Number::U16,
        Type::Int => Number::I32,
        Type::UInt => Number::U32,
        Type::Int64 => Number::I64,
        Type::UInt64 => Number::U64,
        Type::Float => Number::F32,
        Type::Double => Number::F64,
        _ => return Err(EBADTYPE.into()),
    })
}

/// Whether values must be converted between a type in a file of this kind and another in memory.
pub fn is_needed(stored: &Type, memory: &Type, kind: impl FnOnce() -> Result<Kind>) -> Result<bool> {
    if stored == memory {
        return Ok(false);
    }
    require(*stored != Type::Char && *memory != Type::Char, ECHAR)?;
    require(stored.is_number() && memory.is_number(), EBADTYPE)?;
    // Where there is no unsigned byte, a byte is whichever the program takes it for.
    Ok((stored, memory) != (&Type::Byte, &Type::UByte) || kind()?.holds(&Type::UByte))
}

/// Converts every value, and then returns `NC_ERANGE` if any was out of range. A classic file puts `fill` in the
/// place of those, and netCDF-4 their cast.
pub fn convert(from: &Type, source: &[u8], to: &Type, target: &mut [u8], fill: Option<&[u8]>) -> Result {
    require(number(from)?.convert(source, number(to)?, target, Overflow::Report { fill }), ERANGE)
}
