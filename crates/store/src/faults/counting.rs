//! A store that counts what passes through it, so that a test can assert a cost.

use std::path::Path;
use std::sync::Arc;

use esker_error::Result;
use parking_lot::Mutex;

use crate::{Claim, Locks, Presence, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub reads: u64,
    pub bytes_read: u64,
    pub writes: u64,
    pub bytes_written: u64,
    pub syncs: u64,
}

pub struct Counting {
    inner: Arc<dyn Store>,
    counts: Mutex<Counts>,
}

impl Counting {
    pub fn new(inner: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self { inner, counts: Mutex::default() })
    }

    /// The counts since the last call.
    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.counts.lock())
    }
}

impl Store for Counting {
    fn name(&self) -> String {
        self.inner.name()
    }

    fn path(&self) -> Option<&Path> {
        self.inner.path()
    }

    fn size(&self) -> Result<u64> {
        self.inner.size()
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let len = self.inner.read_up_to(offset, buffer)?;
        let mut counts = self.counts.lock();
        counts.reads += 1;
        counts.bytes_read += len as u64;
        Ok(len)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.inner.write_at(offset, bytes)?;
        let mut counts = self.counts.lock();
        counts.writes += 1;
        counts.bytes_written += bytes.len() as u64;
        Ok(())
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.inner.set_size(size)
    }

    fn sync(&self) -> Result<()> {
        self.counts.lock().syncs += 1;
        self.inner.sync()
    }

    fn sync_name(&self) -> Result<()> {
        self.inner.sync_name()
    }

    fn outlives_power(&self) -> bool {
        self.inner.outlives_power()
    }

    fn is_sync_due(&self) -> bool {
        self.inner.is_sync_due()
    }

    fn check_close(&self) -> Result<()> {
        self.inner.check_close()
    }

    fn claim(&self) -> Option<Claim> {
        self.inner.claim()
    }

    fn judge(&self, claim: &Claim) -> Result<Presence> {
        self.inner.judge(claim)
    }

    fn is_recently_written(&self) -> Result<bool> {
        self.inner.is_recently_written()
    }

    fn let_go(&self) {
        self.inner.let_go();
    }

    fn locks(&self) -> Option<&dyn Locks> {
        self.inner.locks()
    }
}
