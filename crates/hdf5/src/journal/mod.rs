//! A file's bytes under the commit protocol, which `docs/protocol-hdf5.md` sets out. Nothing here knows an object.

mod allocator;
mod extents;
mod free_list;
mod overlay;
mod paging;
mod record;
mod recovery;
mod snapshot;
mod tail;
mod trailer;
mod undo;
mod volume;
mod writer;

use std::sync::Arc;

use esker_error::{Result, fail};
use esker_store::Store;

pub use allocator::{Arena, Content, Placement, WORD};
pub use overlay::Stage;
pub use snapshot::{Advance, Snapshot};
pub use volume::{Volume, find_signature};
pub use writer::Writer;

use crate::format::Extent;
use crate::format::superblock::Superblock;

pub enum Journal {
    Reader(Box<Snapshot>),
    Writer(Box<Writer>),
}

impl Journal {
    pub fn read_only(store: Arc<dyn Store>, allow_truncated: bool) -> Result<(Self, Superblock)> {
        let (snapshot, superblock) = Snapshot::open(store, allow_truncated)?;
        Ok((Self::Reader(Box::new(snapshot)), superblock))
    }

    pub fn volume(&self) -> &Volume {
        match self {
            Self::Reader(snapshot) => &snapshot.volume,
            Self::Writer(writer) => &writer.volume,
        }
    }

    /// Fills as much of `buffer` as lies before the end of the file, and says how much that was.
    pub fn read_up_to(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        match self {
            Self::Reader(snapshot) => snapshot.read_up_to(address, buffer),
            Self::Writer(writer) => writer.read_up_to(address, buffer),
        }
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let got = self.read_up_to(address, buffer)?;
        volume::ensure_whole(Extent::of(address, buffer), got == buffer.len())
    }

    /// A size that the file has had while this handle was open.
    pub fn known_size(&self) -> u64 {
        match self {
            Self::Reader(snapshot) => snapshot.size(),
            Self::Writer(writer) => writer.end(),
        }
    }

    /// Whether the file has a log, and else the holes that are listed before its `end`.
    pub fn leavings(&self, end: u64) -> Result<(bool, Vec<Extent>)> {
        let (volume, size) = (self.volume(), self.known_size());
        if size > end && volume.ends_in_trailer(size)? {
            return Ok((true, Vec::new()));
        }
        // A writer that has come and gone since has listed the holes of a later commit.
        let holes = if size == end {
            free_list::read(volume, end)?.into_iter().map(|hole| hole.0).collect()
        } else {
            Vec::new()
        };
        Ok((false, if volume.size()? == end { holes } else { Vec::new() }))
    }

    /// Checks that an extent which the file names lies inside it, before its length sizes anything.
    pub fn check(&self, extent: Extent) -> Result<()> {
        let known = self.known_size();
        volume::ensure_whole(extent, extent.end() <= known || extent.end() <= self.volume().size()?)
    }

    pub fn read_vec(&self, extent: Extent) -> Result<Vec<u8>> {
        self.check(extent)?;
        let mut bytes = esker_array::zeroed(extent.len as usize)?;
        self.read(extent.address, &mut bytes)?;
        Ok(bytes)
    }

    /// The writer, if this handle may still change the file.
    pub fn writer(&mut self) -> Result<&mut Writer> {
        let Self::Writer(writer) = self else { fail!(ReadOnly, "the file is open for reading only") };
        if let Some(failure) = writer.failure() {
            return Err(failure
                .clone()
                .context("reopen the file to write again, since an earlier write failed"));
        }
        Ok(writer)
    }
}
