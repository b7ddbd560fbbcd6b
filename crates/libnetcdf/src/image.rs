//! Files in a caller's memory.

#![allow(non_camel_case_types, reason = "the headers take these names")]

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use esker_netcdf::status::{EINMEMORY, EINVAL};
use esker_netcdf::{Access, File, Options};
use esker_store::{Memory, Store};

use crate::boundary::{Result, calls, require};
use crate::constants::{NC_DISKLESS, NC_INMEMORY, NC_MMAP, NC_WRITE};
use crate::files::{check_place, create, take_root};
use crate::pointers::{Out, Text, allocate};
use crate::session::{Mode, Session};

/// The caller keeps the memory: it is neither moved nor freed.
pub const NC_MEMIO_LOCKED: c_int = 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct NC_memio {
    size: usize,
    memory: Out<c_void>,
    flags: c_int,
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
    unsafe fn new(image: NC_memio) -> Self {
        Self(image)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: by the contracts of `new` and `release`.
        unsafe { self.0.memory.as_in().cast().optional(self.0.size) }.unwrap_or_default()
    }

    fn is_locked(&self) -> bool {
        self.0.flags & NC_MEMIO_LOCKED != 0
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

/// # Safety
/// `path` is good for a string, and `ncid` for one value.
unsafe fn open(path: Text, flags: c_int, lent: Lent, ncid: Out<c_int>) -> Result {
    // SAFETY: by this function's contract.
    let path = unsafe { path.required() }?;
    require(lent.bytes().len() >= 8 && flags & NC_MMAP == 0, EINVAL)?;
    check_place(flags & NC_DISKLESS | NC_INMEMORY)?;
    let (store, access): (Arc<dyn Store>, _) = match flags & NC_WRITE {
        0 => (Arc::new(lent), Access::Read),
        _ => (Arc::new(Memory::new(lent.bytes().to_vec())), Access::Edit),
    };
    let file = File::from_store(store, access, &Options::default())?;
    // SAFETY: by this function's contract.
    Session::begin(file, path, flags | NC_INMEMORY, Mode::Data, Some(lent), None)
        .map(|id| unsafe { ncid.set(id) })
}

/// Closes a file in memory, and gives its bytes if they are `wanted` or have a locked place to return to.
///
/// # Safety
/// The session has left the table, and no other call is using it.
pub unsafe fn close(session: &Session, wanted: bool) -> Result<Option<NC_memio>> {
    let locked = session.lent.filter(Lent::is_locked);
    // SAFETY: by this function's contract nothing reads what is released, as a writer works on a copy. The image is
    // new memory, or locked memory that is long enough.
    unsafe {
        if !session.file.is_writable() || !(wanted || locked.is_some()) {
            let closed = session.close();
            if closed.is_err() || !wanted {
                session.lent.iter().for_each(|lent| lent.release());
            }
            return closed.map(|()| session.lent.map(|lent| lent.0));
        }
        session.lent.iter().for_each(|lent| lent.release());
        // A commit may move a classic file to another store.
        session.file.commit()?;
        let store = session.file.store()?;
        session.close()?;
        let size = store.size()? as usize;
        let image = match locked {
            Some(Lent(room)) => require(size <= room.size, EINMEMORY).map(|()| NC_memio { size, ..room })?,
            None => NC_memio { size, memory: allocate::<u8>(size)?.cast(), flags: 0 },
        };
        store.read_at(0, image.memory.cast().slice(size)?)?;
        Ok(Some(image))
    }
}

calls! {
    /// The memory must last until the file is closed.
    fn nc_open_mem(path: Text, mode: c_int, size: usize, memory: Out<c_void>, ncid: Out<c_int>) {
        require(mode & NC_WRITE == 0, EINVAL)?;
        open(path, mode, Lent::new(NC_memio { size, memory, flags: NC_MEMIO_LOCKED }), ncid)
    }

    /// Unless it is locked, the memory must come from malloc, and becomes the library's.
    fn nc_open_memio(path: Text, mode: c_int, image: Out<NC_memio>, ncid: Out<c_int>) {
        let image = image.get()?;
        open(path, mode, Lent::new(*image), ncid)?;
        if image.flags & NC_MEMIO_LOCKED == 0 && mode & NC_WRITE != 0 {
            (image.size, image.memory) = (0, Out::NULL);
        }
        Ok(())
    }

    fn nc_create_mem(path: Text, mode: c_int, initial_size: usize, ncid: Out<c_int>) {
        require(mode & NC_MMAP == 0, EINVAL)?;
        create(path, mode | NC_INMEMORY, ncid)
    }

    /// Gives the file's bytes, which the caller frees unless they are its own locked memory.
    fn nc_close_memio(ncid: c_int, image: Out<NC_memio>) {
        let session = take_root(ncid)?;
        let closed = close(&session, !image.is_null() && session.flags & NC_INMEMORY != 0)?;
        closed.into_iter().for_each(|closed| image.set(closed));
        Ok(())
    }
}
