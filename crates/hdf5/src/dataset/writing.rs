//! The parts of a file that writing elements changes.

use esker_error::Result;

use super::staged::Staged;
use crate::format::Extent;
use crate::journal::{Placement, Stage};
use crate::pager::Pager;
use crate::structures::heap::global::GlobalHeap;
use crate::structures::index::Record;

/// What a transaction keeps in memory, apart from the journal.
#[derive(Default)]
pub struct Held {
    /// The bytes of decoded chunks.
    pub raw_bytes: usize,
    /// Whether it has held any.
    pub has_decoded: bool,
    /// Whether it, or one before it, has replaced a committed chunk or array, or deleted an object.
    pub replaces: bool,
    /// Changed objects, links, attributes and chunks.
    pub items: usize,
}

pub struct Writing<'a> {
    pub pager: &'a mut Pager,
    pub heap: &'a mut GlobalHeap,
    pub held: &'a mut Held,
}

impl Writing<'_> {
    /// Where new values go.
    pub fn placement(&self) -> Placement {
        if self.held.replaces { Placement::Replacement } else { Placement::Values }
    }

    pub fn store_chunk(&mut self, stored: &[u8], skipped: u32) -> Result<Record> {
        let address = self.pager.allocate(stored.len() as u64, self.placement())?;
        self.pager.write(address, stored, Stage::Data)?;
        Ok(Record { address, size: stored.len() as u64, skipped })
    }

    pub fn discard(&mut self, staged: Staged, chunk_len: usize) -> Result<()> {
        match staged {
            Staged::Raw { bytes, .. } => self.held.raw_bytes -= bytes.len() + 64,
            Staged::Spilled { address, .. } => {
                self.pager.free_values(Extent::new(address, chunk_len as u64))?
            }
            Staged::Stored(record) => self.pager.free_values(record.extent())?,
            Staged::Removed => {}
        }
        Ok(())
    }
}
