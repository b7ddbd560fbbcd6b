//! Bytes without a meaning as elements.

use bstr::BString;
use esker_array::{Class, Datatype};
use esker_error::Result;

use super::{Decoder, Element, Encoder, Form};

/// `N` bytes that the file gives no meaning. It is HDF5's and netCDF's opaque type, and NumPy's `void`.
///
/// A type that Esker makes from it has no tag. It reads and writes any opaque type of its size, whatever the tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opaque<const N: usize>(pub [u8; N]);

impl<const N: usize> Element for Opaque<N> {
    fn stored_form() -> Form {
        const { assert!(N > 0, "an opaque element that is stored needs at least one byte") };
        Form::of(Datatype { size: N, class: Class::Opaque { tag: BString::default() } })
    }

    fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
        out.put(&value.0);
        Ok(())
    }

    fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
        Ok(Self(input.take(N).try_into().expect("it took N bytes")))
    }
}

impl<const N: usize> Default for Opaque<N> {
    fn default() -> Self {
        Self([0; N])
    }
}
