//! Reads zlib streams, with libdeflate.

use esker_error::{Result, fail};
use libdeflater::{DecompressionError, Decompressor};

/// One thread's decompressor. Making one costs nothing.
#[derive(Default)]
pub struct Inflater(Option<Decompressor>);

impl Inflater {
    /// Returns the decoded length, or `None` if `out` is too small. Bytes after the stream are ignored, as in zlib.
    pub fn decompress(&mut self, input: &[u8], out: &mut [u8]) -> Result<Option<usize>> {
        match self.0.get_or_insert_with(Decompressor::new).zlib_decompress(input, out) {
            Ok(length) => Ok(Some(length)),
            Err(DecompressionError::InsufficientSpace) => Ok(None),
            Err(DecompressionError::BadData) => {
                fail!(Damaged, "the deflate stream is corrupt or cut short")
            }
        }
    }
}
