//! The Rust types that elements are read and written as.

mod containers;
mod numbers;
mod opaque;
mod text;

use bstr::BString;
use esker_array::datatype::Member;
use esker_array::{Class, Datatype, Elements, Slot};
use esker_error::{Error, Result, error};
pub use opaque::Opaque;
pub use text::FixedString;

/// A Rust type that the elements of a dataset, a variable or an attribute are read or written as.
///
/// | Rust | Stored as, which is what h5py stores |
/// | --- | --- |
/// | Integers, [`f16`](struct@crate::f16), `f32`, `f64` | The same number. `usize` and `isize` take 64 bits |
/// | `bool` | An enum of `FALSE` and `TRUE` |
/// | [`Complex<f32>`](crate::Complex), `Complex<f64>` | A compound of `r` and `i` |
/// | `String`, [`BString`] | A string of variable length. `BString` also reads text that is not UTF-8 |
/// | [`FixedString<N>`] | A string of `N` bytes |
/// | [`Opaque<N>`] | An opaque type of `N` bytes |
/// | `[T; N]` | An array inside each element |
/// | `Vec<T>` | A list of variable length |
/// | [`Reference`](crate::hdf5::Reference), [`RegionReference`](crate::hdf5::RegionReference) | A reference |
/// | A struct with `#[derive(Element)]` | A compound without padding. A wrapper such as `Volts(f32)` is its value |
/// | An enum with `#[derive(Element)]` and, say, `#[repr(u8)]` | An enum |
///
/// # Conversion
///
/// A number converts only to a type that holds every value of its own, as [`From`] does: `i16` reads as `f32`, but
/// `f64` does not unless the handle is [`lossy`](crate::hdf5::Dataset::lossy). An enum also reads as its integers,
/// and netCDF's `char` as `u8`. Strings of fixed and variable length convert to each other if they fit. An opaque
/// element of any size also reads as `Vec<u8>`.
///
/// # Deriving
///
/// Fields and variants are matched with the file's by name, so their order and their numbers may differ. A struct
/// can read just some of the file's fields, but to write it must have them all. An enum converts to one that has all
/// its variants.
///
/// `#[esker(rename = "...")]` gives a field, a variant or a netCDF type another name in the file. A field with
/// `#[esker(skip)]` is not stored, and reads as its default. Deriving is the only way to implement this trait.
///
/// ```
/// #[derive(esker::Element)]
/// #[repr(u8)]
/// enum Gain {
///     Low,
///     #[esker(rename = "HIGH")]
///     High = 10,
/// }
///
/// #[derive(esker::Element)]
/// struct Hit {
///     #[esker(rename = "energy (keV)")]
///     energy: f32,
///     position: [f64; 3],
///     gain: Gain,
///     note: String,
/// }
/// ```
///
/// Every field must be an element itself:
///
/// ```compile_fail,E0277
/// #[derive(esker::Element)]
/// struct Hit {
///     time: std::time::Instant,
/// }
/// ```
///
/// No type can contain itself, even through another:
///
/// ```compile_fail,E0391
/// #[derive(esker::Element)]
/// struct Track(Vec<Decay>);
///
/// #[derive(esker::Element)]
/// struct Decay(Vec<Track>);
/// ```
#[diagnostic::on_unimplemented(
    message = "Esker cannot store `{Self}`",
    note = "put `#[derive(esker::Element)]` on your own struct or enum",
    note = "for text use `String`"
)]
pub trait Element: Sized {
    // These take no `self` and have long names, so that they never shadow a user's own methods.
    #[doc(hidden)]
    fn stored_form() -> Form;

    /// How many parts it has. A type that contains itself has no such number, and so does not compile.
    #[doc(hidden)]
    const STORED_PARTS: usize = 1;

    #[doc(hidden)]
    fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()>;

    #[doc(hidden)]
    fn load_element(input: &mut Decoder<'_>) -> Result<Self>;

    /// The memory of `values`, if that is their stored form already and any bytes are a valid value.
    #[doc(hidden)]
    fn stored_bytes(_values: &[Self]) -> Option<&[u8]> {
        None
    }

    #[doc(hidden)]
    fn stored_bytes_mut(_values: &mut [Self]) -> Option<&mut [u8]> {
        None
    }

    /// Values to read over, for a type that has [`Self::stored_bytes_mut`].
    #[doc(hidden)]
    fn stored_zeros(_count: usize) -> Option<Result<Vec<Self>>> {
        None
    }
}

/// An [`Element`] that is one number: an integer of fixed width, a float or a complex number.
#[expect(private_bounds, reason = "it is sealed")]
pub trait Number: Element + Copy + Sealed {}

trait Sealed: 'static {}

/// How a Rust type's values lie in [`Elements`], and the names that netCDF needs for it.
#[derive(Debug)]
pub struct Form {
    /// Compounds have no padding, so a value is stored and loaded front to back.
    pub(crate) datatype: Datatype,
    /// Empty, but for a struct or an enum.
    pub(crate) name: &'static str,
    /// A compound's fields, or the item of an array or a list.
    pub(crate) parts: Vec<Form>,
}

impl Form {
    #[inline]
    pub(crate) fn of(datatype: Datatype) -> Self {
        Self { datatype, name: "", parts: Vec::new() }
    }

    /// A struct, from the name and the form of each field.
    pub fn compound(name: &'static str, fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        let (mut size, mut members, mut parts) = (0, Vec::new(), Vec::new());
        for (name, form) in fields {
            members.push(Member { name: name.into(), offset: size, datatype: form.datatype.clone() });
            size += form.datatype.size;
            parts.push(form);
        }
        Self { datatype: Datatype { size, class: Class::Compound(members) }, name, parts }
    }

    /// An enum, from the name and the number of each variant.
    pub fn enumeration<T: Number>(name: &'static str, variants: &[(&str, T)]) -> Self {
        let member = |(name, value): &(&str, T)| (BString::from(*name), bytes_of(&[*value]).to_vec());
        let (base, members) = (T::stored_form().datatype, variants.iter().map(member).collect());
        let datatype = Datatype { size: base.size, class: Class::Enum { base: Box::new(base), members } };
        Self { datatype, name, parts: Vec::new() }
    }
}

/// The type to give a new HDF5 dataset or attribute. Only HDF5 2 knows complex numbers, so they become compounds.
pub(crate) fn portable(mut datatype: Datatype) -> Datatype {
    fn spell_out(datatype: &mut Datatype) {
        match &mut datatype.class {
            Class::Complex(part) => {
                *datatype =
                    Form::compound("", ["r", "i"].map(|name| (name, Form::of(*part.clone())))).datatype
            }
            Class::Array { base, .. } | Class::Sequence(base) => spell_out(base),
            Class::Compound(members) => members.iter_mut().for_each(|it| spell_out(&mut it.datatype)),
            _ => {}
        }
    }
    spell_out(&mut datatype);
    datatype
}

pub(crate) fn bytes_of<T: Number>(values: &[T]) -> &[u8] {
    T::stored_bytes(values).expect("a number is stored as it lies in memory")
}

/// The error for a stored integer that an enum has no name for.
#[cold]
pub fn no_variant(name: &str, value: i128) -> Error {
    error!(WrongType, "the value {value} is no variant of {name}: read it as an integer")
}

#[cold]
fn too_many(count: usize) -> Error {
    error!(Limit, "{count} elements do not fit in memory")
}

pub(crate) fn with_room<T>(count: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| too_many(count))?;
    Ok(values)
}

/// Collects values in their stored form.
pub struct Encoder<'a> {
    pub(crate) elements: Elements,
    /// Where they go, if that can hold references.
    pub(crate) file: Option<&'a esker_hdf5::File>,
}

impl Encoder<'_> {
    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.elements.bytes.extend_from_slice(bytes);
    }

    pub(crate) fn put_all<T: Element>(&mut self, values: &[T]) -> Result<()> {
        let Some(bytes) = T::stored_bytes(values) else {
            return values.iter().try_for_each(|value| T::store_element(value, self));
        };
        self.put(bytes);
        Ok(())
    }
}

/// Hands out values from their stored form.
#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) heap: &'a [u8],
    /// Where they came from, if that can hold references.
    pub(crate) file: Option<&'a esker_hdf5::File>,
    /// The file's own type, if the values are bare references and so were not converted.
    pub(crate) references: Option<&'a Datatype>,
}

impl<'a> Decoder<'a> {
    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> &'a [u8] {
        self.bytes.split_off(..len).expect("the elements were converted to the form of their Rust type")
    }

    /// Takes a string or a list. Gives the number of its items, and a decoder that starts at the first.
    fn take_slot(&mut self) -> (usize, Self) {
        let Slot { count, offset } = Slot::get(self.take(16)).unwrap_or(Slot { count: 0, offset: 0 });
        (count, Self { bytes: &self.heap[offset..], ..*self })
    }

    pub(crate) fn take_all<T: Element>(&mut self, count: usize) -> Result<Vec<T>> {
        let mut values = with_room(count)?;
        for _ in 0..count {
            values.push(T::load_element(self)?);
        }
        Ok(values)
    }
}
