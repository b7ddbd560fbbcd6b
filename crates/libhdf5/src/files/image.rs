//! A file's image in an access list. A file that is opened on it works on a copy.

use std::sync::Arc;

use super::drivers::{edit, read};
use crate::c::*;

/// Of `H5FD_file_image_op_t`.
const LIST_SET: c_int = 1;
const LIST_GET: c_int = 3;
const LIST_CLOSE: c_int = 4;

/// `H5FD_file_image_callbacks_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Table {
    allocate: Option<unsafe extern "C" fn(usize, c_int, Address) -> Address>,
    copy: Option<unsafe extern "C" fn(Address, Address, usize, c_int, Address) -> Address>,
    reallocate: Address,
    free: Option<unsafe extern "C" fn(Address, c_int, Address) -> herr_t>,
    copy_data: Option<unsafe extern "C" fn(Address) -> Address>,
    free_data: Option<unsafe extern "C" fn(Address) -> herr_t>,
    data: Address,
}

impl Table {
    /// The same, with a copy of its datum.
    unsafe fn duplicate(self) -> Self {
        // SAFETY: the program gave this function for this datum.
        Self {
            data: self.copy_data.filter(|_| self.data != 0).map_or(0, |copy| unsafe { copy(self.data) }),
            ..self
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
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the memory is this long, and the image's own until it is dropped.
        unsafe { std::slice::from_raw_parts(self.address as _, self.len) }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let Table { free, data, .. } = self.callbacks.0;
        // SAFETY: the same table allocated the memory.
        unsafe {
            free.map_or_else(
                || libc::free(self.address as _),
                |free| _ = free(self.address, LIST_CLOSE, data),
            )
        };
    }
}

calls! {
    fn H5Pset_file_image(id: hid_t, source: Address, len: usize) {
        ensure!((source == 0) == (len == 0), ARGS, BADVALUE, "inconsistent buf_ptr and buf_len");
        let callbacks = read(id)?.callbacks.unwrap_or_default();
        let address = (len > 0).then(|| callbacks.0.copy_of(source, len, LIST_SET)).transpose()?;
        let image = address.map(|address| Arc::new(Image { address, len, callbacks }));
        edit(id, |list| list.image = image)
    }

    fn H5Pget_file_image(id: hid_t, copy: Out<Address>, len: Out<usize>) {
        let image = read(id)?.image;
        len.set(image.as_ref().map_or(0, |image| image.len));
        copy.set_with(|| image.map_or(Ok(0), |it| it.callbacks.0.copy_of(it.address, it.len, LIST_GET)))
    }

    fn H5Pset_file_image_callbacks(id: hid_t, table: In<Table>) {
        let table = table.slice(1)?[0];
        ensure!(read(id)?.image.is_none(), PLIST, SETDISALLOWED, "callbacks cannot be set once an image is");
        let can_keep = table.data == 0 || table.copy_data.is_some() && table.free_data.is_some();
        ensure!(can_keep, PLIST, SETDISALLOWED, "udata callbacks must be set if udata is set");
        let callbacks = Arc::new(Callbacks(table.duplicate()));
        edit(id, |list| list.callbacks = Some(callbacks))
    }

    fn H5Pget_file_image_callbacks(id: hid_t, table: Out<Table>) {
        *table.get()? = read(id)?.callbacks.unwrap_or_default().0.duplicate();
        Ok(())
    }
}
