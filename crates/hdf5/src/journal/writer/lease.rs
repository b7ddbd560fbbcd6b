//! Space that another process fills.
//!
//! While a lease is out, it belongs to no transaction: no commit, rollback or close frees it, since its holder may
//! still write. It comes back synced, so from then on it is treated as committed data is. No commit reads it to take
//! a checksum, and a change to it is a patch.

use esker_error::{Result, ensure};
use esker_store::SHARED_PAGE;

use super::Writer;
use crate::format::Extent;
use crate::journal::allocator::Placement;

/// More than any gap between two patches that are written as one, which puts the old bytes back there.
const LEAST: u64 = 16 * SHARED_PAGE;

impl Writer {
    /// Sets aside at least `len` bytes, in whole pages.
    pub fn lease(&mut self, len: u64) -> Result<Extent> {
        ensure!(
            self.page().is_none(),
            Unsupported,
            "chunks that another process packs would not keep to pages"
        );
        let len = len.clamp(LEAST, 1 << 62).next_multiple_of(SHARED_PAGE);
        let (base, room_len) = (self.volume.base, len + SHARED_PAGE);
        let room = Extent::new(self.allocate(room_len, Placement::Anywhere)?.0, room_len);
        let extent = Extent::new((base + room.address).next_multiple_of(SHARED_PAGE) - base, len);
        self.fresh.remove(room);
        self.allocator.free(Extent::new(extent.end(), room.end() - extent.end()));
        self.allocator.free(Extent::new(room.address, extent.address - room.address));
        // What this writer put there before must not land after the holder's bytes.
        self.flush_run()?;
        self.check_tail()?;
        self.tenure.sample = None;
        self.uncache(extent).map(|()| extent)
    }

    /// Takes a lease into the transaction. Its holder has written and synced the first `used` bytes, and is done.
    pub fn adopt(&mut self, lease: Extent, used: u64) -> Result<()> {
        self.uncache(lease)?;
        self.adopted.push(lease);
        self.free(Extent::new(lease.address + used, lease.len - used));
        Ok(())
    }

    fn uncache(&self, extent: Extent) -> Result<()> {
        self.volume.store.uncache(self.volume.base + extent.address..self.volume.base + extent.end())
    }
}
