//! What an index holds for one chunk (specification VII, the chunk elements and records).

use esker_error::{Result, ensure};

use super::Grid;
use crate::format::layout::IndexKind;
use crate::format::{Extent, Sizes, get_address, get_uint, put_address, put_uint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub address: u64,
    pub size: u64,
    /// One bit for each filter that was not applied.
    pub skipped: u32,
}

impl Record {
    pub fn extent(self) -> Extent {
        Extent::new(self.address, self.size)
    }
}

/// The layout of a record: an address and, for filtered chunks, a size and a mask.
#[derive(Clone, Copy)]
pub struct Codec {
    address_len: usize,
    /// 0 for chunks without filters.
    size_len: usize,
    chunk_len: u64,
}

impl Codec {
    /// The layout that the stock library expects, which it derives and does not read.
    pub fn new(sizes: Sizes, grid: &Grid<'_>) -> Self {
        let narrow = (2 + grid.chunk_len.ilog2() as usize / 8).min(8);
        let size_len = match grid.chunking.index {
            IndexKind::BTree1 => 4,
            _ if grid.chunking.wide_sizes => sizes.of_length(),
            _ => narrow,
        };
        Self {
            address_len: sizes.of_address(),
            size_len: size_len * usize::from(grid.filtered),
            chunk_len: grid.chunk_len as u64,
        }
    }

    /// The layout of stored records of `len` bytes.
    pub fn stored(sizes: Sizes, grid: &Grid<'_>, len: usize) -> Result<Self> {
        let address_len = sizes.of_address();
        ensure!(
            len == address_len || len > address_len + 4,
            Damaged,
            "damaged chunk index: its records have {len} bytes"
        );
        Ok(Self {
            address_len,
            size_len: len.saturating_sub(address_len + 4),
            chunk_len: grid.chunk_len as u64,
        })
    }

    pub fn is_filtered(self) -> bool {
        self.size_len > 0
    }

    pub fn len(self) -> usize {
        self.address_len + if self.is_filtered() { self.size_len + 4 } else { 0 }
    }

    pub fn check(self, record: &Record) -> Result<()> {
        let fits = !self.is_filtered() || self.size_len >= 8 || record.size >> (8 * self.size_len) == 0;
        ensure!(fits, Limit, "a chunk of {} bytes cannot be stored in {} bytes", self.chunk_len, record.size);
        Ok(())
    }

    pub fn check_len(self, stored: usize) -> Result<()> {
        ensure!(
            stored == self.len(),
            Unsupported,
            "the chunk index has records of {stored} bytes, not {}",
            self.len()
        );
        Ok(())
    }

    pub fn decode(self, bytes: &[u8]) -> Option<Record> {
        let (address, rest) = bytes.split_at(self.address_len);
        let address = get_address(address)?;
        Some(match self.size_len {
            0 => Record { address, size: self.chunk_len, skipped: 0 },
            len => Record {
                address,
                size: get_uint(&rest[..len]),
                skipped: get_uint(&rest[len..len + 4]) as u32,
            },
        })
    }

    pub fn encode(self, record: Option<Record>, bytes: &mut [u8]) {
        let (address, rest) = bytes.split_at_mut(self.address_len);
        put_address(address, record.map(|record| record.address));
        if self.is_filtered() {
            put_uint(&mut rest[..self.size_len], record.map_or(0, |record| record.size));
            put_uint(&mut rest[self.size_len..][..4], record.map_or(0, |record| record.skipped.into()));
        }
    }
}

impl Grid<'_> {
    /// Checks that the index can record a chunk of `size` bytes.
    pub fn check_size(&self, sizes: Sizes, size: u64) -> Result<()> {
        Codec::new(sizes, self).check(&Record { address: 0, size, skipped: 0 })
    }
}
