//! What Esker puts after a step's records in `md.0`, where stock readers do not look, to show that the step is whole.
//!
//! First come the bytes that `data.0` and `mmd.0` gained since the step before, each as a start and an end. Empty
//! ones are left off from the back. The last word is a checksum of those bytes, the metadata and the index's record.

use std::ops::Range;

use esker_error::Result;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Cursor, put_words, set_word};

/// Bytes that a file gained, with their XXH3 hash, or with 0 if there are none.
#[derive(Default)]
pub struct Gain {
    pub bytes: Range<u64>,
    pub hash: u64,
}

/// Makes room for the seal at the end of `metadata`, and fills in all but the checksum.
pub fn begin(metadata: &mut Vec<u8>, gains: &[Gain; 2]) {
    let count = gains.iter().rposition(|gain| !gain.bytes.is_empty()).map_or(0, |last| last + 1);
    gains[..count].iter().for_each(|gain| put_words(metadata, &[gain.bytes.start, gain.bytes.end]));
    put_words(metadata, &[0]);
    let len = metadata.len() as u64;
    set_word(metadata, 0, len - 8);
}

pub fn finish(metadata: &mut [u8], record: &[u8], gains: &[Gain; 2]) {
    set_word(metadata, metadata.len() - 8, checksum(metadata, record, gains));
}

pub fn checksum(metadata: &[u8], record: &[u8], [data, formats]: &[Gain; 2]) -> u64 {
    let seed = xxh3_64(record) ^ data.hash ^ formats.hash.rotate_left(1);
    xxh3_64_with_seed(&metadata[..metadata.len() - 8], seed)
}

/// The gains without their hashes, and the checksum.
pub fn decode(mut input: Cursor<'_>) -> Result<([Gain; 2], u64)> {
    let mut gains = <[Gain; 2]>::default();
    for gain in gains.iter_mut().take(input.bytes.len() / 16) {
        gain.bytes = input.word()?..input.word()?;
    }
    Ok((gains, input.word()?))
}
