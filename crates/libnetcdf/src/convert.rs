//! Numeric conversion, with netCDF-C's idea of what is out of range and of what then takes its place.

use esker_netcdf::status::{EBADTYPE, ECHAR, ERANGE};
use esker_netcdf::{Kind, Type};

use crate::boundary::{Result, require};

trait Cast<To>: Copy {
    /// What C's cast gives on x86-64, and whether that is still the value.
    fn cast(self) -> (To, bool);
}

macro_rules! casts {
    ($($from:ty),* => $to:tt, $value:ident => $cast:expr) => { $(casts!(@from $from => $to, $value => $cast);)* };
    (@from $from:ty => [$($to:ty),*], $value:ident => $cast:expr) => {$(
        #[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "some pairs are of one type")]
        impl Cast<$to> for $from {
            #[inline(always)]
            fn cast(self) -> ($to, bool) {
                #[allow(dead_code, reason = "some casts need no name for it")]
                type To = $to;
                let $value = self;
                $cast
            }
        }
    )*};
}

fn holds(value: f64, least: f64, most: f64) -> bool {
    // NaN is in every range.
    !(value < least || value > most)
}

/// The processor's truncation, which gives the least integer for whatever does not fit.
macro_rules! truncate {
    ($value:expr, $through:ty) => {
        if f64::from($value).abs() < -(<$through>::MIN as f64) { $value as $through } else { <$through>::MIN }
    };
}

casts!(i8, u8, i16, u16, i32, u32, i64, u64 => [i8, u8, i16, u16, i32, u32, i64, u64],
    value => (value as To, (i128::from(To::MIN)..=i128::from(To::MAX)).contains(&i128::from(value))));
casts!(i8, u8, i16, u16, i32, u32, i64, u64, f32 => [f32, f64], value => (value as To, true));
casts!(f64 => [f64], value => (value, true));
casts!(f64 => [f32], value => (value as f32, holds(value, f32::MIN.into(), f32::MAX.into())));
casts!(f32, f64 => [i8, u8, i16, u16, i32],
    value => (truncate!(value, i32) as To, holds(value.into(), To::MIN.into(), To::MAX.into())));
casts!(f32, f64 => [u32], value => (truncate!(value, i64) as To, holds(value.into(), 0.0, To::MAX.into())));
casts!(f32, f64 => [i64, u64], value => {
    let (wide, most) = (f64::from(value), To::MAX as f64);
    let cast = if wide > 0.0 && wide <= most { value as To } else { truncate!(value, i64) as To };
    (cast, holds(wide, To::MIN as f64, most))
});

/// Runs `$body` with `$name` as the Rust type of a netCDF number.
macro_rules! with_number {
    ($datatype:expr, $name:ident => $body:expr) => {
        with_number!($datatype, $name, $body, Byte i8, UByte u8, Short i16, UShort u16, Int i32, UInt u32,
            Int64 i64, UInt64 u64, Float f32, Double f64)
    };
    ($datatype:expr, $name:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $datatype {
            $(Type::$variant => {
                type $name = $rust;
                $body
            })*
            _ => return Err(EBADTYPE.into()),
        }
    };
}

pub fn is_number(datatype: &Type) -> bool {
    datatype.is_integer() || matches!(datatype, Type::Float | Type::Double)
}

/// Whether values must be converted between a type in a file of this kind and another in memory.
pub fn is_needed(stored: &Type, memory: &Type, kind: impl FnOnce() -> Result<Kind>) -> Result<bool> {
    if stored == memory {
        return Ok(false);
    }
    require(*stored != Type::Char && *memory != Type::Char, ECHAR)?;
    require(is_number(stored) && is_number(memory), EBADTYPE)?;
    // Where there is no unsigned byte, a byte is whichever the program takes it for.
    Ok((stored, memory) != (&Type::Byte, &Type::UByte) || kind()?.holds(&Type::UByte))
}

/// Converts every value, and then returns `NC_ERANGE` if any was out of range. A classic file puts `fill` in the
/// place of those, and netCDF-4 their cast.
pub fn convert(from: &Type, source: &[u8], to: &Type, target: &mut [u8], fill: Option<&[u8]>) -> Result {
    with_number!(from, From => with_number!(to, To => {
        let (source, target) = (source.as_chunks().0, target.as_chunks_mut().0);
        let cast = |source: &[u8; size_of::<From>()]| Cast::<To>::cast(From::from_ne_bytes(*source));
        let mut all_fit = true;
        for (source, target) in source.iter().zip(&mut *target) {
            let (value, fits) = cast(source);
            (*target, all_fit) = (value.to_ne_bytes(), all_fit & fits);
        }
        if let (false, Some(fill)) = (all_fit, fill) {
            for (_, target) in source.iter().zip(target).filter(|(source, _)| !cast(source).1) {
                target.copy_from_slice(fill);
            }
        }
        require(all_fit, ERANGE)
    }))
}
