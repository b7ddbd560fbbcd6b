//! How many of the header's records its writer had not synced when it counted them.
//!
//! The number lies in the padding of the header's first names, so it reaches the disk with the count or not at all.
//! Another library that appends changes only the count, and that tells its records from ours.

use std::ops::Range;

use esker_error::Result;
use esker_store::Store;

use super::header::{Header, RECORDS_AT};
use super::trailer::{SECTOR, read_padded};

/// The places of its bytes, the lowest first.
#[derive(Default)]
pub struct Tally(Vec<usize>);

impl Tally {
    /// `head` is the start of a file.
    pub fn of(head: &[u8]) -> Self {
        Self(Header::padding(&head[..head.len().min(SECTOR as usize)]).into_iter().take(4).collect())
    }

    /// That of a store, and the store's first sector.
    pub fn stored(store: &dyn Store) -> Result<(Self, [u8; SECTOR as usize])> {
        let mut head = [0; SECTOR as usize];
        read_padded(store, 0, &mut head).map(|()| (Self::of(&head), head))
    }

    pub fn holds(&self, number: u64) -> bool {
        number >> (8 * self.0.len()) == 0
    }

    pub fn get(&self, head: &[u8]) -> u64 {
        self.0.iter().rfold(0, |number, &at| number << 8 | u64::from(head[at]))
    }

    /// Puts a count of records and the number into `head`, and returns the part to write.
    pub fn set(&self, head: &mut [u8], count: &[u8], number: u64) -> Range<usize> {
        let counted = RECORDS_AT as usize..RECORDS_AT as usize + count.len();
        head[counted.clone()].copy_from_slice(count);
        self.0.iter().zip(number.to_le_bytes()).for_each(|(&at, byte)| head[at] = byte);
        counted.start..self.0.last().map_or(counted.end, |last| last + 1)
    }
}
