//! Reading a file's records in order, many at a time.

use esker_array::parallel::check_interrupt;
use esker_error::{Result, ensure};
use esker_store::Store;

pub struct Window<'a> {
    store: &'a dyn Store,
    /// The file's size, which bounds every length that comes out of it.
    size: u64,
    start: u64,
    filled: usize,
    buffer: Vec<u8>,
}

impl<'a> Window<'a> {
    pub fn new(store: &'a dyn Store, size: u64) -> Self {
        Self { store, size, start: 0, filled: 0, buffer: Vec::new() }
    }

    /// `len` bytes at `offset`. If they must be read, so is some of the `ahead` that the caller expects to want.
    #[inline]
    pub fn get(&mut self, offset: u64, len: u64, ahead: u64) -> Result<&[u8]> {
        let end = offset.saturating_add(len);
        if offset < self.start || end > self.start + self.filled as u64 {
            self.fill(offset, end, ahead)?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..][..len as usize])
    }

    #[cold]
    fn fill(&mut self, offset: u64, end: u64, ahead: u64) -> Result<()> {
        check_interrupt()?;
        // Small enough to stay in the processor's cache, or large enough to be worth a round trip.
        let most = if self.store.is_remote() { 8 << 20 } else { 256 << 10 };
        (self.start, self.filled) = (offset, 0);
        if end <= self.size {
            let len = (end - offset).max(ahead.min(most)).min(self.size - offset) as usize;
            if self.buffer.len() < len {
                self.buffer = esker_array::zeroed(len)?;
            }
            self.filled = self.store.read_up_to(offset, &mut self.buffer[..len])?;
        }
        let whole = end <= self.size && offset + self.filled as u64 >= end;
        self.start = self.start.min(self.size);
        ensure!(whole, Damaged, "the file is truncated: it ends before byte {end}");
        Ok(())
    }
}
