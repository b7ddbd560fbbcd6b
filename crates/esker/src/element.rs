//! The Rust types that elements are read and written as.

use std::borrow::Cow;

use bstr::BString;
use esker_array::convert::Converter;
use esker_array::{Class, Datatype, Elements};
use esker_error::{Result, ensure, error};

use crate::Type;

/// A Rust type that elements are read or written as: an integer, a float, [`String`] or [`BString`].
///
/// A number converts only to a type that holds every value of its own, as [`From`] does: `i16` reads as `f32`, but
/// `f64` does not. An enum reads as its integers, and netCDF's `char` as `u8`. Strings of fixed and variable length
/// read as `String` if they are UTF-8, and always as `BString`.
///
/// Only Esker implements it.
#[expect(private_bounds, reason = "it is sealed, and its methods stay out of users' reach")]
pub trait Element: Sealed {}

/// An [`Element`] of fixed size, which is read straight into a slice.
#[expect(private_bounds, reason = "it is sealed")]
pub trait Number: Element + Copy + Plain {}

pub(crate) trait Plain: bytemuck::Pod {}

pub(crate) trait Sealed: Sized {
    const DATATYPE: Datatype;

    /// The bytes and the heap of `values`.
    fn encode(values: &[Self]) -> Result<(Cow<'_, [u8]>, Vec<u8>)>;

    fn decode(elements: &Elements) -> Result<Vec<Self>>;

    /// Reads the elements of `source`, which has so many.
    fn read(source: &impl Source, _count: usize) -> Result<Vec<Self>> {
        Self::decode(&convert(source.elements()?, source.datatype(), &Self::DATATYPE)?)
    }
}

/// Selected elements in a file.
pub(crate) trait Source {
    fn datatype(&self) -> &Datatype;
    fn elements(&self) -> Result<Elements>;
    fn fill(&self, out: &mut [u8]) -> Result<()>;
}

pub(crate) fn read_into<T: Number>(source: &impl Source, out: &mut [T]) -> Result<()> {
    let (converter, out) = (converter(source.datatype(), &T::DATATYPE)?, bytemuck::cast_slice_mut(out));
    if converter.is_identity() {
        source.fill(out)
    } else {
        converter.convert_into(&source.elements()?.bytes, out)
    }
}

macro_rules! numbers {
    ($($rust:ty => $name:ident),*) => {$(
        impl Element for $rust {}
        impl Number for $rust {}
        impl Plain for $rust {}
        impl Sealed for $rust {
            const DATATYPE: Datatype = Datatype::$name;

            fn encode(values: &[Self]) -> Result<(Cow<'_, [u8]>, Vec<u8>)> {
                Ok((Cow::Borrowed(bytemuck::cast_slice(values)), Vec::new()))
            }

            fn decode(elements: &Elements) -> Result<Vec<Self>> {
                Ok(bytemuck::pod_collect_to_vec(&elements.bytes))
            }

            fn read(source: &impl Source, count: usize) -> Result<Vec<Self>> {
                let mut values = bytemuck::try_zeroed_vec(count)
                    .map_err(|()| error!(Limit, "{count} elements do not fit in memory"))?;
                read_into(source, &mut values).map(|()| values)
            }
        }
    )*};
}

numbers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
numbers!(f32 => F32, f64 => F64);

macro_rules! strings {
    ($($rust:ty => $from_bytes:expr),*) => {$(
        impl Element for $rust {}
        impl Sealed for $rust {
            const DATATYPE: Datatype = Datatype::string(true);

            fn encode(values: &[Self]) -> Result<(Cow<'_, [u8]>, Vec<u8>)> {
                values.iter().try_for_each(|value| check_text(value.as_ref()))?;
                let Elements { bytes, heap } = Elements::from_strings(values);
                Ok((Cow::Owned(bytes), heap))
            }

            fn decode(elements: &Elements) -> Result<Vec<Self>> {
                let slots = elements.bytes.chunks(Self::DATATYPE.size);
                slots.map(|slot| elements.items(slot, 1).unwrap_or_default().to_vec()).map($from_bytes).collect()
            }
        }
    )*};
}

strings!(
    BString => |bytes| Ok(bytes.into()),
    String => |bytes| String::from_utf8(bytes).map_err(|_| error!(WrongType, "a string is not UTF-8: read BString"))
);

fn check_text(text: &[u8]) -> Result<()> {
    ensure!(u32::try_from(text.len()).is_ok(), Limit, "a string must be under 4 GiB");
    ensure!(!text.contains(&0), Misuse, "a string cannot hold a null byte");
    Ok(())
}

/// `values` as elements of type `to`.
pub(crate) fn encode<T: Element>(values: &[T], to: &Datatype) -> Result<Elements> {
    let (bytes, heap) = T::encode(values)?;
    let elements = Elements { bytes: bytes.into_owned(), heap };
    if let (Class::Text(encoding), Class::String(_)) = (&to.class, &T::DATATYPE.class) {
        let room = to.size - usize::from(encoding.padding == esker_array::datatype::Padding::NullTerminated);
        let fits = |slot| elements.items(slot, 1).unwrap_or_default().len() <= room;
        ensure!(
            elements.bytes.chunks(T::DATATYPE.size).all(fits),
            WrongType,
            "a string is over {room} bytes"
        );
    }
    convert(elements, &T::DATATYPE, to)
}

/// The bytes of `values`, if they are already elements of type `to`.
pub(crate) fn as_stored<'a, T: Element>(values: &'a [T], to: &Datatype) -> Result<Option<Cow<'a, [u8]>>> {
    if T::DATATYPE.has_slots() || !converter(&T::DATATYPE, to)?.is_identity() {
        return Ok(None);
    }
    Ok(Some(T::encode(values)?.0))
}

pub(crate) fn convert(elements: Elements, from: &Datatype, to: &Datatype) -> Result<Elements> {
    let converter = converter(from, to)?;
    if converter.is_identity() { Ok(elements) } else { converter.convert(&elements) }
}

fn converter(from: &Datatype, to: &Datatype) -> Result<Converter> {
    let (from, to) = (plain(from), plain(to));
    ensure!(
        holds(&to, &from),
        WrongType,
        "{} does not hold every value of {}",
        Type::of(&to),
        Type::of(&from)
    );
    Converter::new(&from, &to)
}

/// The integer under an enum or a bit field.
fn plain(datatype: &Datatype) -> Cow<'_, Datatype> {
    match datatype.class {
        Class::Enum { ref base, .. } => Cow::Borrowed(base),
        Class::Bitfield(bits) => {
            Cow::Owned(Datatype { size: datatype.size, class: Class::Integer { bits, signed: false } })
        }
        _ => Cow::Borrowed(datatype),
    }
}

fn holds(to: &Datatype, from: &Datatype) -> bool {
    let digits = |precision: u16, signed: bool| precision.saturating_sub(signed.into());
    match (&from.class, &to.class) {
        (Class::Integer { bits, signed }, Class::Integer { bits: room, signed: takes_sign }) => {
            signed <= takes_sign && digits(bits.precision, *signed) <= digits(room.precision, *takes_sign)
        }
        (Class::Integer { bits, signed }, Class::Float(float)) => {
            digits(bits.precision, *signed) <= u16::from(float.mantissa_bits) + 1
        }
        (Class::Float(from), Class::Float(to)) => {
            from.exponent_bits <= to.exponent_bits && from.mantissa_bits <= to.mantissa_bits
        }
        (Class::Text(_) | Class::String(_), Class::Text(_) | Class::String(_)) => true,
        _ => false,
    }
}

pub(crate) fn netcdf_type<T: Element>() -> esker_netcdf::Type {
    esker_netcdf::Type::ATOMIC
        .into_iter()
        .find(|it| it.datatype() == T::DATATYPE)
        .expect("netCDF has every element type")
}

pub(crate) fn openpmd_type<T: Element>() -> esker_series::Type {
    esker_series::Type::all()
        .find(|element| element.datatype() == T::DATATYPE)
        .expect("openPMD has every element")
}
