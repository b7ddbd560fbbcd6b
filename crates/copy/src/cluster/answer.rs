//! The chunks that a worker has made, as it tells the writer of them.
//!
//! An answer has a body, a table of the chunks, their count, and a last byte that says what the body is: the
//! chunks themselves, or a receipt for the lease that they were written to.

use esker_error::{Result, error};
use esker_hdf5::LeasedChunk;

use crate::plan::Grid;

/// A chunk's number, its mask of skipped filters and its length.
const ENTRY: usize = 24;

#[derive(Default)]
pub struct Made {
    pub body: Vec<u8>,
    pub table: Vec<u8>,
}

impl Made {
    pub fn push(&mut self, number: u64, stored: &[u8], skipped: u32) {
        self.table
            .extend([number, skipped.into(), stored.len() as u64].into_iter().flat_map(u64::to_le_bytes));
        self.body.extend_from_slice(stored);
    }

    /// With a `receipt`, that stands for the chunks.
    pub fn into_answer(self, receipt: Option<Vec<u8>>) -> Vec<u8> {
        let is_receipt = receipt.is_some();
        let mut answer = receipt.unwrap_or(self.body);
        answer.extend_from_slice(&self.table);
        answer.extend(((self.table.len() / ENTRY) as u64).to_le_bytes());
        answer.push(is_receipt.into());
        answer
    }
}

pub struct Answer<'a> {
    pub body: &'a [u8],
    pub is_receipt: bool,
    pub chunks: Vec<LeasedChunk>,
}

impl<'a> Answer<'a> {
    pub fn decode(bytes: &'a [u8], grid: &Grid) -> Result<Self> {
        let decode = || {
            let (&kind, rest) = bytes.split_last()?;
            let (rest, count) = rest.split_last_chunk()?;
            let table_len = (u64::from_le_bytes(*count) as usize).checked_mul(ENTRY)?;
            let (body, table) = rest.split_at(rest.len().checked_sub(table_len)?);
            let chunk = |entry: &[u8; ENTRY]| {
                let [number, skipped, size] =
                    [0, 1, 2].map(|word| u64::from_le_bytes(entry.as_chunks().0[word]));
                LeasedChunk { chunk: grid.place(number), size, skipped: skipped as u32 }
            };
            let chunks: Vec<_> = table.as_chunks().0.iter().map(chunk).collect();
            let len = chunks.iter().try_fold(0u64, |sum, chunk| sum.checked_add(chunk.size))?;
            (kind == 1 || len == body.len() as u64).then_some(Self { body, is_receipt: kind == 1, chunks })
        };
        decode().ok_or_else(|| error!(Io, "a worker's answer is cut short"))
    }
}
