//! C's types under HDF5's names, and all else that a file of calls needs: `use crate::c::*`.
//!
//! What a pointer is *good for* is said in `esker-ffi`.

use std::ffi::CString;
pub use std::ffi::{c_char, c_int, c_uint, c_void};

pub(crate) use crate::boundary::calls;
pub(crate) use crate::errors::{Code, Context, Failure, Result, ensure, fail, failure};
pub(crate) use crate::ids::{self, Held, Kind, Payload, hid_t};

pub type herr_t = c_int;
pub type htri_t = c_int;
pub type hsize_t = u64;
pub type hssize_t = i64;
pub type haddr_t = u64;
/// A pointer of the program's, to code or data, which is only kept and handed back.
pub type Address = usize;

/// `H5P_DEFAULT`, `H5E_DEFAULT`, `H5S_ALL` and `H5ES_NONE`.
pub const DEFAULT: hid_t = 0;

pub type In<T> = esker_ffi::In<T, Failure>;
pub type Out<T> = esker_ffi::Out<T, Failure>;
pub type Text = In<c_char>;
pub type TextOut = Out<c_char>;

/// A name that is neither null nor empty. `what` is the argument's name, for the message.
///
/// # Safety
/// `text` is good for a string, which nothing changes during `'a`.
pub unsafe fn name_of<'a>(text: Text, what: &str) -> Result<&'a [u8]> {
    // SAFETY: by this function's contract.
    match unsafe { text.bytes() } {
        None => fail!(ARGS, BADVALUE, "{what} parameter cannot be NULL"),
        Some([]) => fail!(ARGS, BADVALUE, "{what} parameter cannot be an empty string"),
        Some(name) => Ok(name),
    }
}

/// `bytes` has no terminator in it.
pub fn terminated(bytes: &[u8]) -> CString {
    CString::new(bytes).unwrap_or_default()
}
