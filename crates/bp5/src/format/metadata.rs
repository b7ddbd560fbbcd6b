//! One step in `md.0`: its length, the size of each record, the writers' variables, and then their attributes.

use esker_error::{Result, ensure};

use super::{Cursor, set_word};

pub struct Metadata<'a> {
    pub variables: Records<'a>,
    pub attributes: Records<'a>,
    /// What follows the records, within the stated length. Stock leaves nothing there.
    pub seal: Cursor<'a>,
}

/// Each writer's record, which is empty if it has none.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    sizes: Cursor<'a>,
    bytes: &'a [u8],
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        if self.sizes.bytes.is_empty() {
            return None;
        }
        self.bytes.split_off(..self.sizes.word().ok()? as usize)
    }
}

impl<'a> Metadata<'a> {
    #[inline]
    pub fn decode(mut input: Cursor<'a>, writers: usize) -> Result<Self> {
        let (stated, len) = (input.word()?, input.bytes.len() as u64);
        ensure!(stated <= len, Damaged, "its metadata claims {stated} bytes, but the index gives it {len}");
        ensure!(stated >= 16 * writers as u64, Damaged, "its metadata claims only {stated} bytes");
        let sizes = [input.words(writers as u64)?, input.words(writers as u64)?];
        let mut records = |sizes: Cursor<'a>| -> Result<Records<'a>> {
            let (mut rest, mut total) = (sizes, 0u64);
            for _ in 0..writers {
                total = total.saturating_add(rest.word()?);
            }
            Ok(Records { sizes, bytes: input.take(total)? })
        };
        let (variables, attributes) = (records(sizes[0])?, records(sizes[1])?);
        input.bytes = &input.bytes[..input.bytes.len().saturating_sub((len - stated) as usize)];
        Ok(Self { variables, attributes, seal: input })
    }
}

/// What stands before the records of a single writer.
pub const HEADER_SIZE: usize = 24;

/// Fills in the sizes of the two records of `step`. Its own length comes with its seal.
pub fn set_header(step: &mut [u8], variables: u64, attributes: u64) {
    set_word(step, 8, variables);
    set_word(step, 16, attributes);
}
