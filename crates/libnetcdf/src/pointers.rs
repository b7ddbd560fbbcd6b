//! A C caller's pointers.
//!
//! netCDF's interface passes no buffer sizes: the caller promises that a pointer is good for as many
//! elements as the call's other arguments imply. Holding or moving a pointer is safe. Whatever follows one is an
//! `unsafe fn`, and so is each function between it and the exported one.
//!
//! In their contracts a pointer is *good for* some values if it is null, or else aligned and valid for reading them,
//! and for writing them if it is an [`Out`]. A *string* ends at its terminator. A *name* is `NC_MAX_NAME` bytes and a
//! terminator.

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
    ///
    /// # Safety
    /// It is good for `len` values, which nothing changes during `'a`.
    pub unsafe fn slice<'a>(self, len: usize) -> Result<&'a [T]> {
        if len == 0 {
            return Ok(&[]);
        }
        require(!self.is_null() && len <= isize::MAX as usize / size_of::<T>(), EINVAL)?;
        // SAFETY: by this function's contract.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len) })
    }

    /// # Safety
    /// As for [`Self::slice`].
    pub unsafe fn optional<'a>(self, len: usize) -> Option<&'a [T]> {
        // SAFETY: by this function's contract.
        unsafe { self.slice(len) }.ok()
    }
}

impl Text {
    /// The bytes before the terminator.
    ///
    /// # Safety
    /// It is good for a string, which nothing changes during `'a`.
    pub unsafe fn bytes<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: by this function's contract.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// # Safety
    /// As for [`Self::bytes`].
    pub unsafe fn required<'a>(self) -> Result<&'a [u8]> {
        // SAFETY: by this function's contract.
        Ok(unsafe { self.bytes() }.ok_or(EINVAL)?)
    }
}

impl<T> Out<T> {
    /// # Safety
    /// It is good for one value, but need not be aligned.
    pub unsafe fn set(self, value: T) {
        if !self.is_null() {
            // SAFETY: by this function's contract. A packed structure may leave a field unaligned.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    /// Works the value out only if the caller wants it.
    ///
    /// # Safety
    /// As for [`Self::set`].
    pub unsafe fn set_with(self, value: impl FnOnce() -> Result<T>) -> Result {
        if !self.is_null() {
            // SAFETY: by this function's contract.
            unsafe { self.set(value()?) };
        }
        Ok(())
    }

    /// # Safety
    /// It is good for all of `values`.
    pub unsafe fn fill(self, values: impl IntoIterator<Item = T>) {
        if !self.is_null() {
            // SAFETY: by this function's contract.
            values.into_iter().zip(0..).for_each(|(value, at)| unsafe { self.offset(at).set(value) });
        }
    }

    /// Null is refused, unless there is nothing to write.
    ///
    /// # Safety
    /// It is good for `len` values, which nothing else uses during `'a`.
    pub unsafe fn slice<'a>(self, len: usize) -> Result<&'a mut [T]> {
        if len == 0 {
            return Ok(&mut []);
        }
        require(!self.is_null() && len <= isize::MAX as usize / size_of::<T>(), EINVAL)?;
        // SAFETY: by this function's contract.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0, len) })
    }

    /// # Safety
    /// It is good for one value, which nothing else uses during `'a`.
    pub unsafe fn get<'a>(self) -> Result<&'a mut T> {
        // SAFETY: by this function's contract.
        Ok(&mut unsafe { self.slice(1) }?[0])
    }

    pub fn as_in(self) -> In<T> {
        In(self.0)
    }

    /// Frees what `malloc` gave, or does nothing to null.
    ///
    /// # Safety
    /// It is null or comes from `malloc`, and is not used again.
    pub unsafe fn free(self) {
        // SAFETY: by this function's contract.
        unsafe { libc::free(self.0.cast()) }
    }
}

impl TextOut {
    /// Writes `text` and a terminator.
    ///
    /// # Safety
    /// It is good for `text` and one byte more.
    pub unsafe fn set_text(self, text: &[u8]) {
        // SAFETY: by this function's contract.
        unsafe { self.cast::<u8>().fill(text.iter().copied().chain([0])) };
    }

    /// Callers have room for `NC_MAX_NAME` bytes, and plain HDF5 can hold longer names.
    ///
    /// # Safety
    /// It is good for a name.
    pub unsafe fn set_name(self, name: &[u8]) {
        // SAFETY: by this function's contract.
        unsafe { self.set_text(&name[..name.len().min(MAX_NAME)]) };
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
    // SAFETY: `calloc` takes any sizes.
    let memory: *mut c_void = unsafe { libc::calloc(count.max(1), size_of::<T>()) };
    require(!memory.is_null(), ENOMEM).map(|()| Out(memory.cast()))
}

/// A copy that the caller will `free`.
pub fn duplicate<T: Copy>(items: &[T]) -> Result<Out<T>> {
    let copy = allocate(items.len())?;
    // SAFETY: the memory is new, and this long.
    unsafe { copy.slice(items.len()) }?.copy_from_slice(items);
    Ok(copy)
}

/// A terminated copy that the caller will `free`.
pub fn duplicate_text(text: &[u8]) -> Result<TextOut> {
    let copy = allocate::<u8>(text.len() + 1)?;
    // SAFETY: the memory is new, and longer than this.
    unsafe { copy.slice(text.len()) }?.copy_from_slice(text);
    Ok(copy.cast())
}
