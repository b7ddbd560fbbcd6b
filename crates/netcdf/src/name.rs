//! The rules for names.

use std::borrow::Cow;

use bstr::{BString, ByteSlice};
use esker_error::Result;
use unicode_normalization::UnicodeNormalization;

use crate::status::require;

/// The most bytes in a name.
pub const MAX_NAME: usize = 256;

/// The name in Unicode's form C, in which files store names. One that is not UTF-8 stays as it is.
pub fn normalized(name: &[u8]) -> Cow<'_, [u8]> {
    if name.is_ascii() {
        return Cow::Borrowed(name);
    }
    match str::from_utf8(name) {
        Ok(text) => Cow::Owned(text.nfc().collect::<String>().into_bytes()),
        _ => Cow::Borrowed(name),
    }
}

/// Looks for the normalised name, then for the name as given, which another library may have stored.
pub(crate) fn find<T>(name: &[u8], look: impl Fn(&[u8]) -> Result<Option<T>>) -> Result<Option<T>> {
    let normal = normalized(name);
    match look(&normal)? {
        None if *normal != *name => look(name),
        found => Ok(found),
    }
}

/// Checks a new name, and normalises it.
pub fn checked(name: &[u8]) -> Result<BString> {
    Ok(legal(name)?.into_owned().into())
}

/// As [`checked`], mostly without a copy.
pub(crate) fn legal(name: &[u8]) -> Result<Cow<'_, [u8]>> {
    let is_plain = |&c: &u8| c.is_ascii_alphanumeric() || c == b'_';
    if (1..=MAX_NAME).contains(&name.len()) && name.iter().all(is_plain) {
        return Ok(name.into());
    }
    let starts = name.first().is_some_and(|&c| c.is_ascii_alphanumeric() || c == b'_' || !c.is_ascii());
    let rules = [
        (name.is_utf8(), "be UTF-8"),
        (starts, "start with a letter, a digit or _"),
        (!name.iter().any(|&c| c == b'/' || c.is_ascii_control()), "hold no slash or control character"),
        (name.last() != Some(&b' '), "not end in a space"),
    ];
    for (kept, rule) in rules {
        require!(kept, Misuse, EBADNAME, "{:?} is not a legal netCDF name: it must {rule}", name.as_bstr());
    }
    let normal = normalized(name);
    let len = name.len().max(normal.len());
    require!(len <= MAX_NAME, Limit, EMAXNAME, "a name has {len} bytes, and the most is {MAX_NAME}");
    Ok(normal)
}
