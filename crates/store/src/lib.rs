//! Internal to Esker: positional byte I/O and locks. Every platform call is here.

mod disk;
mod locks;
mod memory;
mod process;

use std::path::Path;

use esker_error::{Result, ensure, error};

pub use disk::{Access, Disk};
pub use locks::{Locking, Locks};
pub use memory::Memory;
pub use process::process_id;

/// Bytes that can be read and written at any offset, from any thread.
pub trait Store: Send + Sync {
    /// What to call the store in messages.
    fn name(&self) -> String;

    /// The path that other files are named relative to, if there is one.
    fn path(&self) -> Option<&Path> {
        None
    }

    fn size(&self) -> Result<u64>;

    /// Fills `buffer`, or as much of it as lies before the end, and says how much that was.
    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize>;

    /// Fills `buffer`. Bytes past the end are an error, never zeros.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (got, wanted) = (self.read_up_to(offset, buffer)?, buffer.len());
        ensure!(
            got == wanted,
            Damaged,
            "the file is truncated: it ends before byte {}",
            offset.saturating_add(wanted as u64)
        );
        Ok(())
    }

    /// Writes all of `bytes`. A gap before `offset` becomes zeros.
    fn write_at(&self, _offset: u64, _bytes: &[u8]) -> Result<()> {
        Err(error!(ReadOnly, "this store cannot be written"))
    }

    fn set_size(&self, _size: u64) -> Result<()> {
        Err(error!(ReadOnly, "this store cannot be written"))
    }

    /// Returns once everything written would survive a loss of power.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Returns once a new file's name would survive a loss of power.
    fn sync_name(&self) -> Result<()> {
        Ok(())
    }

    /// How this handle and others on the same bytes know of each other. `None` if no other can write.
    fn locks(&self) -> Option<&dyn Locks> {
        None
    }
}
