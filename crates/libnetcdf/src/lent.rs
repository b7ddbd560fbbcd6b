//! A caller's memory that holds a file.

#![allow(non_camel_case_types, reason = "the headers take these names")]

use std::ffi::{c_int, c_void};

use esker_store::Store;

use crate::pointers::Out;

/// The caller keeps the memory: it is neither moved nor freed.
pub const NC_MEMIO_LOCKED: c_int = 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct NC_memio {
    pub size: usize,
    pub memory: Out<c_void>,
    pub flags: c_int,
}

/// A caller's memory, until the file is closed.
#[derive(Clone, Copy)]
pub struct Lent(NC_memio);

// SAFETY: the memory is only read while the file is open, and only the call that closes it writes or frees it.
unsafe impl Send for Lent {}
// SAFETY: as above.
unsafe impl Sync for Lent {}

impl Lent {
    /// # Safety
    /// The memory is good for `size` bytes, which nothing else changes, for as long as any copy of this is read.
    /// Unless it is locked, it comes from `malloc`.
    pub unsafe fn new(image: NC_memio) -> Self {
        Self(image)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: by the contracts of `new` and `release`.
        unsafe { self.0.memory.as_in().cast().optional(self.0.size) }.unwrap_or_default()
    }

    pub fn is_locked(&self) -> bool {
        self.0.flags & NC_MEMIO_LOCKED != 0
    }

    pub fn image(self) -> NC_memio {
        self.0
    }

    /// # Safety
    /// No copy of this is read or released afterwards.
    pub unsafe fn release(&self) {
        if !self.is_locked() {
            // SAFETY: by this function's contract.
            unsafe { self.0.memory.free() };
        }
    }
}

/// A reader uses the memory where it is.
impl Store for Lent {
    fn name(&self) -> String {
        "<memory>".into()
    }

    fn size(&self) -> esker_error::Result<u64> {
        Ok(self.0.size as u64)
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> esker_error::Result<usize> {
        let rest = self.bytes().get(offset as usize..).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        Ok(len)
    }
}
