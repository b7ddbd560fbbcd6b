//! A C caller's pointers.
//!
//! netCDF's interface passes no buffer sizes: the caller promises that a pointer is null, or good for as many
//! elements as the call's other arguments imply. That promise is what every `unsafe` block here rests on.

#![allow(non_camel_case_types, reason = "the headers take these names")]

use std::ffi::{CStr, c_char, c_int, c_void};

use esker_netcdf::MAX_NAME;
use esker_netcdf::status::{EINVAL, ENOMEM};

use crate::boundary::{Result, require};

pub type nc_type = c_int;

/// `const T *`.
#[repr(transparent)]
pub struct In<T>(*const T);

/// `T *`. Whatever is given to a null one is dropped.
#[repr(transparent)]
pub struct Out<T>(*mut T);

pub type Text = In<c_char>;
pub type TextOut = Out<c_char>;
/// `const char **`.
pub type Strings = In<Text>;

macro_rules! pointer {
    ($name:ident, $raw:ty) => {
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> From<$raw> for $name<T> {
            fn from(raw: $raw) -> Self {
                Self(raw)
            }
        }

        impl<T> $name<T> {
            pub const NULL: Self = Self(std::ptr::null_mut::<T>() as $raw);

            pub fn is_null(self) -> bool {
                self.0.is_null()
            }

            pub fn raw(self) -> $raw {
                self.0
            }

            pub fn cast<U>(self) -> $name<U> {
                $name(self.0.cast())
            }

            /// `count` elements further on, or back.
            pub fn offset(self, count: isize) -> Self {
                Self(self.0.wrapping_offset(count))
            }
        }
    };
}

pointer!(In, *const T);
pointer!(Out, *mut T);

impl<T> In<T> {
    /// Null is refused, unless there is nothing to read.
    pub fn slice<'a>(self, len: usize) -> Result<&'a [T]> {
        if len == 0 {
            return Ok(&[]);
        }
        require(!self.is_null() && len <= isize::MAX as usize / size_of::<T>(), EINVAL)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len) })
    }

    pub fn optional<'a>(self, len: usize) -> Option<&'a [T]> {
        self.slice(len).ok()
    }
}

impl Text {
    /// The bytes before the terminator.
    pub fn bytes<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the caller's promise.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn required<'a>(self) -> Result<&'a [u8]> {
        Ok(self.bytes().ok_or(EINVAL)?)
    }
}

impl<T> Out<T> {
    pub fn set(self, value: T) {
        if !self.is_null() {
            // SAFETY: the caller's promise. A packed structure may leave a field unaligned.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    /// Works the value out only if the caller wants it.
    pub fn set_with(self, value: impl FnOnce() -> Result<T>) -> Result {
        if !self.is_null() {
            self.set(value()?);
        }
        Ok(())
    }

    pub fn fill(self, values: impl IntoIterator<Item = T>) {
        if !self.is_null() {
            values.into_iter().zip(0..).for_each(|(value, at)| self.offset(at).set(value));
        }
    }

    /// Null is refused, unless there is nothing to write.
    pub fn slice<'a>(self, len: usize) -> Result<&'a mut [T]> {
        if len == 0 {
            return Ok(&mut []);
        }
        require(!self.is_null() && len <= isize::MAX as usize / size_of::<T>(), EINVAL)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0, len) })
    }

    pub fn get<'a>(self) -> Result<&'a mut T> {
        Ok(&mut self.slice(1)?[0])
    }

    pub fn as_in(self) -> In<T> {
        In(self.0)
    }

    /// Frees what `malloc` gave, or does nothing to null.
    pub fn free(self) {
        // SAFETY: the caller's promise, for the calls that take memory back.
        unsafe { libc::free(self.0.cast()) }
    }
}

impl TextOut {
    /// Writes `text` and a terminator.
    pub fn set_text(self, text: &[u8]) {
        self.cast::<u8>().fill(text.iter().copied().chain([0]));
    }

    /// Callers have room for `NC_MAX_NAME` bytes, and plain HDF5 can hold longer names.
    pub fn set_name(self, name: &[u8]) {
        self.set_text(&name[..name.len().min(MAX_NAME)]);
    }
}

/// Gives a list's length, and its items if there is room for them.
pub fn set_list(count: Out<c_int>, items: Out<c_int>, list: &[c_int]) {
    count.set(list.len() as c_int);
    items.fill(list.iter().copied());
}

/// `count` zeroed elements that the caller will `free`.
pub fn allocate<T>(count: usize) -> Result<Out<T>> {
    // SAFETY: `calloc` takes any sizes.
    let memory: *mut c_void = unsafe { libc::calloc(count.max(1), size_of::<T>()) };
    require(!memory.is_null(), ENOMEM).map(|()| Out(memory.cast()))
}

/// A copy that the caller will `free`.
pub fn duplicate<T: Copy>(items: &[T]) -> Result<Out<T>> {
    let copy = allocate(items.len())?;
    copy.slice(items.len())?.copy_from_slice(items);
    Ok(copy)
}

/// A terminated copy that the caller will `free`.
pub fn duplicate_text(text: &[u8]) -> Result<TextOut> {
    let copy = allocate::<u8>(text.len() + 1)?;
    copy.slice(text.len())?.copy_from_slice(text);
    Ok(copy.cast())
}
