//! A C caller's pointers, with netCDF's statuses. What one is *good for* is said in `esker-ffi`.
//!
//! A *name* is `NC_MAX_NAME` bytes and a terminator.

#![allow(non_camel_case_types, reason = "the headers take these names")]

use std::ffi::{c_char, c_int};

pub use esker_ffi::{duplicate, duplicate_text};
use esker_netcdf::MAX_NAME;
use esker_netcdf::status::{EINVAL, ENOMEM};

use crate::boundary::{Result, Status};

pub type nc_type = c_int;

pub type In<T> = esker_ffi::In<T, Status>;
pub type Out<T> = esker_ffi::Out<T, Status>;
pub type Text = In<c_char>;
pub type TextOut = Out<c_char>;
/// `const char **`.
pub type Strings = In<Text>;

impl esker_ffi::Refusal for Status {
    fn null_pointer() -> Self {
        Self(EINVAL)
    }

    fn no_memory() -> Self {
        Self(ENOMEM)
    }
}

pub trait NameOut {
    /// Callers have room for `NC_MAX_NAME` bytes, and plain HDF5 can hold longer names.
    ///
    /// # Safety
    /// It is good for a name.
    unsafe fn set_name(self, name: &[u8]);
}

impl NameOut for TextOut {
    unsafe fn set_name(self, name: &[u8]) {
        // SAFETY: by this function's contract.
        unsafe { self.set_cut(name, MAX_NAME + 1) };
    }
}

/// Gives a list's length, and its items if there is room for them.
///
/// # Safety
/// `count` is good for one value, and `items` for all of `list`.
pub unsafe fn set_list(count: Out<c_int>, items: Out<c_int>, list: &[c_int]) {
    // SAFETY: by this function's contract.
    unsafe {
        count.set(list.len() as c_int);
        items.fill(list.iter().copied());
    }
}

/// `count` zeroed elements that the caller will `free`.
pub fn allocate<T>(count: usize) -> Result<Out<T>> {
    esker_ffi::allocate(count)
}
