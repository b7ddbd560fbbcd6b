//! Files in a caller's memory.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use esker_netcdf::status::EINVAL;
use esker_netcdf::{Access, File, Options};
use esker_store::{Memory, Store};

use crate::boundary::{Result, calls, require};
use crate::constants::{NC_DISKLESS, NC_INMEMORY, NC_MMAP, NC_WRITE};
use crate::files::{check_place, close, create, take_root};
use crate::lent::{Lent, NC_MEMIO_LOCKED, NC_memio};
use crate::pointers::{Out, Text};
use crate::session::{Mode, Session};
use crate::table;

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
    table::add(Session::new(file, path, flags | NC_INMEMORY, Mode::Data, Some(lent), None)?)
        .map(|id| unsafe { ncid.set(id) })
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
