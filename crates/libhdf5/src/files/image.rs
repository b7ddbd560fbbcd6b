//! Files in memory, and their images in access lists. The program may manage the memory of both.

use std::sync::Arc;

use esker_error::error;
use esker_store::Store;
use parking_lot::RwLock;

use crate::c::*;

/// Of `H5FD_file_image_op_t`.
const LIST_SET: c_int = 1;
const LIST_GET: c_int = 3;
const LIST_CLOSE: c_int = 4;
const FILE_OPEN: c_int = 5;
const FILE_RESIZE: c_int = 6;
const FILE_CLOSE: c_int = 7;

/// `H5FD_file_image_callbacks_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Table {
    allocate: Option<unsafe extern "C" fn(usize, c_int, Address) -> Address>,
    copy: Option<unsafe extern "C" fn(Address, Address, usize, c_int, Address) -> Address>,
    reallocate: Option<unsafe extern "C" fn(Address, usize, c_int, Address) -> Address>,
    free: Option<unsafe extern "C" fn(Address, c_int, Address) -> herr_t>,
    copy_data: Option<unsafe extern "C" fn(Address) -> Address>,
    free_data: Option<unsafe extern "C" fn(Address) -> herr_t>,
    data: Address,
}

impl Table {
    /// The same, with a copy of its datum.
    fn duplicate(self) -> Self {
        Self {
            // SAFETY: the program gave this function for this datum.
            data: self.copy_data.filter(|_| self.data != 0).map_or(0, |copy| unsafe { copy(self.data) }),
            ..self
        }
    }

    /// # Safety
    /// This table allocated the memory, which is not used again.
    unsafe fn release(&self, address: Address, operation: c_int) {
        // SAFETY: by this function's contract.
        unsafe {
            self.free.map_or_else(|| libc::free(address as _), |free| _ = free(address, operation, self.data))
        }
    }

    /// A copy of `len` bytes, which the program's functions may only pretend to make.
    ///
    /// # Safety
    /// `source` is good for `len` bytes.
    unsafe fn copy_of(&self, source: Address, len: usize, operation: c_int) -> Result<Address> {
        // SAFETY: by this function's contract, and the program gave these functions for this datum.
        unsafe {
            let copy = self
                .allocate
                .map_or_else(|| libc::malloc(len) as Address, |it| it(len, operation, self.data));
            ensure!(copy != 0, RESOURCE, NOSPACE, "unable to allocate memory block");
            let copied = match self.copy {
                Some(it) => it(copy, source, len, operation, self.data),
                None => libc::memcpy(copy as _, source as _, len) as Address,
            };
            ensure!(copied == copy, RESOURCE, CANTCOPY, "image_memcpy callback failed");
            Ok(copy)
        }
    }
}

#[derive(Default)]
pub struct Callbacks(Table);

impl Callbacks {
    /// # Safety
    /// The table's functions keep their contracts.
    pub unsafe fn new(table: Table) -> Result<Self> {
        let can_keep = table.data == 0 || table.copy_data.is_some() && table.free_data.is_some();
        ensure!(can_keep, PLIST, SETDISALLOWED, "udata callbacks must be set if udata is set");
        Ok(Self(table.duplicate()))
    }

    /// The program frees its datum.
    pub fn table(&self) -> Table {
        self.0.duplicate()
    }
}

impl PartialEq for Callbacks {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        // SAFETY: the datum is this table's own copy.
        self.0.free_data.filter(|_| self.0.data != 0).map(|free| unsafe { free(self.0.data) });
    }
}

#[derive(PartialEq)]
pub struct Image {
    address: Address,
    len: usize,
    callbacks: Arc<Callbacks>,
}

impl Image {
    /// # Safety
    /// `source` is good for `len` bytes.
    pub unsafe fn new(source: Address, len: usize, callbacks: Arc<Callbacks>) -> Result<Self> {
        // SAFETY: by this function's contract.
        Ok(Self { address: unsafe { callbacks.0.copy_of(source, len, LIST_SET) }?, len, callbacks })
    }

    /// A copy that the program frees.
    pub fn copy(&self) -> Result<Address> {
        // SAFETY: the memory is this long.
        unsafe { self.callbacks.0.copy_of(self.address, self.len, LIST_GET) }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the memory is this long, and the image's own until it is dropped.
        unsafe { std::slice::from_raw_parts(self.address as _, self.len) }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the memory is the image's own.
        unsafe { self.callbacks.0.release(self.address, LIST_CLOSE) };
    }
}

/// The bytes from `len` to `capacity` are zeros.
#[derive(Default)]
struct Block {
    address: Address,
    len: usize,
    capacity: usize,
}

/// A file of the core driver that is not on a disk.
pub struct CoreFile {
    name: String,
    block: RwLock<Block>,
    increment: usize,
    callbacks: Arc<Callbacks>,
}

impl CoreFile {
    pub fn new(name: &[u8], bytes: &[u8], increment: usize, callbacks: Arc<Callbacks>) -> Result<Self> {
        let len = bytes.len();
        // SAFETY: the bytes are this long.
        let copy =
            (len > 0).then(|| unsafe { callbacks.0.copy_of(bytes.as_ptr() as Address, len, FILE_OPEN) });
        let block = Block { address: copy.transpose()?.unwrap_or(0), len, capacity: len }.into();
        Ok(Self { name: String::from_utf8_lossy(name).into(), block, increment: increment.max(1), callbacks })
    }

    /// Where the pointer to the bytes is.
    pub fn handle(&self) -> Address {
        std::ptr::from_ref(&self.block.read().address).expose_provenance()
    }

    fn resize(&self, block: &mut Block, len: usize) -> esker_error::Result<()> {
        let mut zeros = len.min(block.len)..block.len;
        if len > block.capacity {
            let Table { reallocate, data, .. } = self.callbacks.0;
            let capacity =
                len.max(block.capacity + block.capacity / 8).checked_next_multiple_of(self.increment);
            // SAFETY: the memory is null, or came from the same table.
            let grow = |capacity| unsafe {
                let own = || libc::realloc(block.address as _, capacity) as Address;
                reallocate.map_or_else(own, |it| it(block.address, capacity, FILE_RESIZE, data))
            };
            let grown =
                capacity.map(|capacity| (grow(capacity), capacity)).filter(|&(address, _)| address != 0);
            zeros.start = block.capacity;
            (block.address, block.capacity) =
                grown.ok_or_else(|| error!(Io, "the image cannot grow to {len} bytes"))?;
            zeros.end = block.capacity;
        }
        // SAFETY: the range lies in the memory.
        unsafe { ((block.address + zeros.start) as *mut u8).write_bytes(0, zeros.len()) };
        block.len = len;
        Ok(())
    }

    pub fn close(&self) {
        let Block { address, .. } = std::mem::take(&mut *self.block.write());
        if address != 0 {
            // SAFETY: the memory was the file's own.
            unsafe { self.callbacks.0.release(address, FILE_CLOSE) };
        }
    }
}

impl Drop for CoreFile {
    fn drop(&mut self) {
        self.close();
    }
}

impl Store for CoreFile {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn size(&self) -> esker_error::Result<u64> {
        Ok(self.block.read().len as u64)
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> esker_error::Result<usize> {
        let block = self.block.read();
        let len = block.len.saturating_sub(offset as usize).min(buffer.len());
        // SAFETY: so many bytes lie in both.
        unsafe { buffer.as_mut_ptr().copy_from(block.address.wrapping_add(offset as usize) as _, len) };
        Ok(len)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> esker_error::Result<()> {
        let mut block = self.block.write();
        let len = block.len.max((offset as usize).saturating_add(bytes.len()));
        self.resize(&mut block, len)?;
        // SAFETY: the memory now reaches so far.
        unsafe { ((block.address + offset as usize) as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn set_size(&self, size: u64) -> esker_error::Result<()> {
        self.resize(&mut self.block.write(), size as usize)
    }
}
