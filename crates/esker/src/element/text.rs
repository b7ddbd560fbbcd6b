//! Strings as elements.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use bstr::{BString, ByteSlice};
use esker_array::Datatype;
use esker_array::datatype::Padding;
use esker_error::{Error, Result, ensure, error};

use super::{Decoder, Element, Encoder, Form};

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| error!(WrongType, "a string is not UTF-8: read BString"))
}

fn check(text: &[u8]) -> Result<()> {
    ensure!(u32::try_from(text.len()).is_ok(), Limit, "a string must be under 4 GiB");
    ensure!(!text.contains(&0), Misuse, "a string cannot hold a null byte");
    Ok(())
}

macro_rules! strings {
    ($($rust:ty => $view:expr),*) => {$(
        impl Element for $rust {
            fn stored_form() -> Form {
                Form::of(Datatype::string(true))
            }

            fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
                check(value.as_bytes()).map(|()| out.elements.push_slot(value.len(), value.as_bytes()))
            }

            fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
                let (len, mut text) = input.take_slot();
                $view(text.take(len)).map(Self::from)
            }
        }
    )*};
}

strings!(String => utf8, BString => Ok);

/// UTF-8 text of up to `N` bytes, which is stored in exactly `N`. It is NumPy's `S` type, and in netCDF `N` `char`s.
///
/// Unlike a `String`, it lies inside its chunk, where filters compress it and a stock SWMR reader can follow it.
///
/// ```
/// let name = esker::FixedString::<8>::new("Zürich")?;
/// assert_eq!(name, "Zürich");
/// assert!(esker::FixedString::<6>::new("Zürich").is_err());
/// # Ok::<(), esker::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FixedString<const N: usize>([u8; N]);

impl<const N: usize> FixedString<N> {
    /// Fails if `text` has more than `N` bytes, or a null byte.
    pub fn new(text: &str) -> Result<Self> {
        check(text.as_bytes())?;
        ensure!(text.len() <= N, WrongType, "{text:?} is over {N} bytes");
        let mut bytes = [0; N];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Ok(Self(bytes))
    }

    /// The text, without its padding.
    pub fn as_str(&self) -> &str {
        str::from_utf8(until_null(&self.0)).expect("it was made from a str")
    }
}

fn until_null(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.find_byte(0).unwrap_or(bytes.len())]
}

impl<const N: usize> Element for FixedString<N> {
    fn stored_form() -> Form {
        const { assert!(N > 0, "a fixed string that is stored needs at least one byte") };
        Form::of(Datatype::text(N, Padding::Nulls, true))
    }

    fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
        out.put(&value.0);
        Ok(())
    }

    fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
        Self::new(utf8(until_null(input.take(N)))?)
    }
}

impl<const N: usize> Default for FixedString<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Deref for FixedString<N> {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl<const N: usize> FromStr for FixedString<N> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text)
    }
}

impl<const N: usize> PartialEq<&str> for FixedString<N> {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl<const N: usize> fmt::Debug for FixedString<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl<const N: usize> fmt::Display for FixedString<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
