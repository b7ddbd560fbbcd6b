//! A C caller's pointers.
//!
//! C's interfaces pass no buffer sizes: the caller promises that a pointer is good for as many
//! elements as the call's other arguments imply. Holding or moving a pointer is safe. Whatever follows one is an
//! `unsafe fn`, and so is each function between it and the exported one.
//!
//! In their contracts a pointer is *good for* some values if it is null, or else aligned and valid for reading them,
//! and for writing them if it is an [`Out`]. A *string* ends at its terminator.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;

/// A library's error, as which its pointers report what is wrong with them.
pub trait Refusal {
    fn null_pointer() -> Self;
    fn no_memory() -> Self;
}

fn require<E>(condition: bool, otherwise: fn() -> E) -> Result<(), E> {
    if condition { Ok(()) } else { Err(otherwise()) }
}

/// `const T *`.
#[repr(transparent)]
pub struct In<T, E>(*const T, PhantomData<E>);

/// `T *`. Whatever is given to a null one is dropped.
#[repr(transparent)]
pub struct Out<T, E>(*mut T, PhantomData<E>);

macro_rules! pointer {
    ($name:ident, $raw:ty) => {
        impl<T, E> Clone for $name<T, E> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T, E> Copy for $name<T, E> {}

        impl<T, E> From<$raw> for $name<T, E> {
            fn from(raw: $raw) -> Self {
                Self(raw, PhantomData)
            }
        }

        impl<T, E> $name<T, E> {
            pub const NULL: Self = Self(std::ptr::null_mut::<T>() as $raw, PhantomData);

            pub fn is_null(self) -> bool {
                self.0.is_null()
            }

            pub fn raw(self) -> $raw {
                self.0
            }

            pub fn cast<U>(self) -> $name<U, E> {
                $name(self.0.cast(), PhantomData)
            }

            /// `count` elements further on, or back.
            pub fn offset(self, count: isize) -> Self {
                Self(self.0.wrapping_offset(count), PhantomData)
            }
        }
    };
}

pointer!(In, *const T);
pointer!(Out, *mut T);

impl<T, E: Refusal> In<T, E> {
    /// Null is refused, unless there is nothing to read.
    ///
    /// # Safety
    /// It is good for `len` values, which nothing changes during `'a`.
    pub unsafe fn slice<'a>(self, len: usize) -> Result<&'a [T], E> {
        if len == 0 {
            return Ok(&[]);
        }
        require(!self.is_null() && len <= isize::MAX as usize / size_of::<T>(), E::null_pointer)?;
        // SAFETY: by this function's contract.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len) })
    }

    /// # Safety
    /// As for [`Self::slice`].
    pub unsafe fn optional<'a>(self, len: usize) -> Option<&'a [T]> {
        // SAFETY: by this function's contract.
        (len == 0 || !self.is_null()).then(|| unsafe { self.slice(len) }.ok())?
    }
}

impl<E: Refusal> In<c_char, E> {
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
    pub unsafe fn required<'a>(self) -> Result<&'a [u8], E> {
        // SAFETY: by this function's contract.
        unsafe { self.bytes() }.ok_or_else(E::null_pointer)
    }
}

impl<T, E: Refusal> Out<T, E> {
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
    pub unsafe fn set_with(self, value: impl FnOnce() -> Result<T, E>) -> Result<(), E> {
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
    pub unsafe fn slice<'a>(self, len: usize) -> Result<&'a mut [T], E> {
        if len == 0 {
            return Ok(&mut []);
        }
        require(!self.is_null() && len <= isize::MAX as usize / size_of::<T>(), E::null_pointer)?;
        // SAFETY: by this function's contract.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0, len) })
    }

    /// # Safety
    /// It is good for one value, which nothing else uses during `'a`.
    pub unsafe fn get<'a>(self) -> Result<&'a mut T, E> {
        // SAFETY: by this function's contract.
        Ok(&mut unsafe { self.slice(1) }?[0])
    }

    pub fn as_in(self) -> In<T, E> {
        In(self.0, PhantomData)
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

impl<E: Refusal> Out<c_char, E> {
    /// Writes `text` and a terminator.
    ///
    /// # Safety
    /// It is good for `text` and one byte more.
    pub unsafe fn set_text(self, text: &[u8]) {
        if !self.is_null() {
            // SAFETY: by this function's contract.
            unsafe {
                self.0.cast::<u8>().copy_from(text.as_ptr(), text.len());
                self.0.cast::<u8>().add(text.len()).write(0);
            }
        }
    }

    /// Writes as much of `text` as fits in `room` bytes with a terminator, and gives its whole length.
    ///
    /// # Safety
    /// It is good for `room` bytes.
    pub unsafe fn set_cut(self, text: &[u8], room: usize) -> isize {
        if room > 0 {
            // SAFETY: by this function's contract.
            unsafe { self.set_text(&text[..text.len().min(room - 1)]) };
        }
        text.len() as isize
    }
}

/// `count` zeroed elements that the caller will `free`.
pub fn allocate<T, E: Refusal>(count: usize) -> Result<Out<T, E>, E> {
    // SAFETY: `calloc` takes any sizes.
    let memory: *mut c_void = unsafe { libc::calloc(count.max(1), size_of::<T>()) };
    require(!memory.is_null(), E::no_memory).map(|()| Out(memory.cast(), PhantomData))
}

/// A copy that the caller will `free`.
pub fn duplicate<T: Copy, E: Refusal>(items: &[T]) -> Result<Out<T, E>, E> {
    let copy = allocate::<T, E>(items.len())?;
    // SAFETY: the memory is new, and this long.
    unsafe { copy.slice(items.len()) }?.copy_from_slice(items);
    Ok(copy)
}

/// A terminated copy that the caller will `free`.
pub fn duplicate_text<E: Refusal>(text: &[u8]) -> Result<Out<c_char, E>, E> {
    let copy = allocate::<u8, E>(text.len() + 1)?;
    // SAFETY: the memory is new, and longer than this.
    unsafe { copy.slice(text.len()) }?.copy_from_slice(text);
    Ok(copy.cast())
}
