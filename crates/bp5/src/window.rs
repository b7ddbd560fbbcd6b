//! Reading a file's records in order, many at a time.

use esker_array::parallel::check_interrupt;
use esker_error::{Result, ensure};
use esker_store::Store;

/// The most to read ahead for a caller that has only been seen to go forward.
const MOST_GUESSED: u64 = 64 << 10;
const MOST_KEPT: usize = 1 << 20;

pub struct Window<'a> {
    store: &'a dyn Store,
    /// The file's size, which bounds every length that comes out of it.
    size: u64,
    pane: Pane,
}

/// What a window has read, which a later window on the same bytes can start from.
#[derive(Default)]
pub struct Pane {
    start: u64,
    filled: usize,
    buffer: Vec<u8>,
}

impl<'a> Window<'a> {
    pub fn new(store: &'a dyn Store, size: u64) -> Self {
        Self::with(store, size, Pane::default())
    }

    pub fn with(store: &'a dyn Store, size: u64, pane: Pane) -> Self {
        Self { store, size, pane }
    }

    pub fn into_pane(self) -> Pane {
        if self.pane.buffer.len() <= MOST_KEPT { self.pane } else { Pane::default() }
    }

    /// `len` bytes at `offset`. If they must be read, so is some of the `ahead` that the caller expects to want.
    #[inline]
    pub fn get(&mut self, offset: u64, len: u64, ahead: u64) -> Result<&[u8]> {
        let end = offset.saturating_add(len);
        if offset < self.pane.start || end > self.pane.start + self.pane.filled as u64 {
            self.fill(offset, end, ahead)?;
        }
        Ok(&self.pane.buffer[(offset - self.pane.start) as usize..][..len as usize])
    }

    #[cold]
    fn fill(&mut self, offset: u64, end: u64, ahead: u64) -> Result<()> {
        check_interrupt()?;
        let pane = &mut self.pane;
        let filled = std::mem::take(&mut pane.filled) as u64;
        let goes_on = (pane.start..=pane.start + filled).contains(&offset);
        let ahead = ahead.max(if goes_on { MOST_GUESSED.min(2 * filled) } else { 0 });
        // Small enough to stay in the processor's cache, or large enough to be worth a round trip.
        let most = if self.store.is_remote() { 8 << 20 } else { 256 << 10 };
        pane.start = offset.min(self.size);
        if end <= self.size {
            let len = (end - offset).max(ahead.min(most)).min(self.size - offset) as usize;
            if pane.buffer.len() < len {
                pane.buffer = esker_array::zeroed(len)?;
            }
            pane.filled = self.store.read_up_to(offset, &mut pane.buffer[..len])?;
        }
        let whole = end <= self.size && offset + pane.filled as u64 >= end;
        ensure!(whole, Damaged, "the file is truncated: it ends before byte {end}");
        Ok(())
    }
}
