//! A store that is read from a copy in memory.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use esker_array::{parallel, zeroed};
use esker_error::Result;

use crate::platform::prefer_huge_pages;
use crate::{Claim, Locks, Memory, Presence, Store};

/// How much is loaded between two chances to interrupt.
const PIECE: usize = 16 << 20;

/// The first `size` bytes that `read_up_to` gives, or as many as there are.
pub fn load(size: u64, read_up_to: impl Fn(u64, &mut [u8]) -> Result<usize>) -> Result<Memory> {
    let (mut bytes, mut done) = (zeroed(size as usize)?, 0);
    prefer_huge_pages(&mut bytes);
    for piece in bytes.chunks_mut(PIECE) {
        parallel::check_interrupt()?;
        let len = read_up_to(done as u64, piece)?;
        done += len;
        if len < piece.len() {
            break;
        }
    }
    bytes.truncate(done);
    Ok(Memory::new(bytes))
}

/// A store that no other handle changes. Writes go both to it and to the copy.
pub struct Loaded {
    store: Arc<dyn Store>,
    copy: Memory,
}

impl Loaded {
    pub fn new(store: Arc<dyn Store>) -> Result<Self> {
        let copy = load(store.size()?, |offset, piece| store.read_up_to(offset, piece))?;
        Ok(Self { store, copy })
    }
}

impl Store for Loaded {
    fn name(&self) -> String {
        self.store.name()
    }

    fn path(&self) -> Option<&Path> {
        self.store.path()
    }

    fn url(&self) -> Option<&Path> {
        self.store.url()
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn size(&self) -> Result<u64> {
        self.copy.size()
    }

    fn version(&self) -> Result<String> {
        self.store.version()
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.copy.read_up_to(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.store.write_at(offset, bytes)?;
        self.copy.write_at(offset, bytes)
    }

    fn reserve(&self, range: Range<u64>) {
        self.store.reserve(range);
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.store.set_size(size)?;
        self.copy.set_size(size)
    }

    fn sync(&self) -> Result<()> {
        self.store.sync()
    }

    fn sync_name(&self) -> Result<()> {
        self.store.sync_name()
    }

    fn expect_sync(&self) {
        self.store.expect_sync();
    }

    fn outlives_power(&self) -> bool {
        self.store.outlives_power()
    }

    fn is_sync_due(&self) -> bool {
        self.store.is_sync_due()
    }

    fn check_close(&self) -> Result<()> {
        self.store.check_close()
    }

    fn claim(&self) -> Option<Claim> {
        self.store.claim()
    }

    fn judge(&self, claim: &Claim) -> Result<Presence> {
        self.store.judge(claim)
    }

    fn is_recently_written(&self) -> Result<bool> {
        self.store.is_recently_written()
    }

    fn let_go(&self) {
        self.store.let_go();
    }

    fn has_written(&self) -> bool {
        self.store.has_written()
    }

    fn is_stale(&self) -> bool {
        let tail = |store: &dyn Store| {
            let (size, mut tail) = (store.size().ok()?, [0; 4096]);
            store.read_up_to(size.saturating_sub(4096), &mut tail).ok().map(|_| (size, tail))
        };
        tail(&*self.store).is_some_and(|found| Some(found) != tail(&self.copy))
    }

    fn locks(&self) -> Option<&dyn Locks> {
        self.store.locks()
    }
}
