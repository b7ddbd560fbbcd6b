//! A file that a writer adds to.

use std::sync::Arc;

use esker_error::Result;
use esker_store::{Lease, Store};

/// It changes nothing unless its writer still has the lease.
pub struct Log {
    pub store: Arc<dyn Store>,
    pub end: u64,
    lease: Option<Arc<Lease>>,
    is_synced: bool,
}

impl Log {
    pub fn new(store: Arc<dyn Store>, lease: Option<Arc<Lease>>) -> Result<Self> {
        Ok(Self { end: store.size()?, store, lease, is_synced: false })
    }

    fn change(&mut self, change: impl FnOnce(&dyn Store) -> Result<()>) -> Result<()> {
        self.lease.iter().try_for_each(|lease| lease.renew())?;
        self.is_synced = false;
        change(&*self.store).map_err(|error| error.in_file(self.store.name()))
    }

    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.change(|store| store.write_at(offset, bytes))
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.write_at(self.end, bytes)?;
            self.end += bytes.len() as u64;
        }
        Ok(())
    }

    /// Drops what lies past `end`.
    pub fn cut(&mut self, end: u64) -> Result<()> {
        self.end = self.end.min(end);
        if self.store.size()? > end { self.change(|store| store.set_size(end)) } else { Ok(()) }
    }

    pub fn sync(&mut self) -> Result<()> {
        if !self.is_synced {
            self.store.sync().map_err(|error| error.in_file(self.store.name()))?;
            self.is_synced = true;
        }
        Ok(())
    }

    pub fn check_close(&self) -> Result<()> {
        self.store.check_close().map_err(|error| error.in_file(self.store.name()))
    }
}
