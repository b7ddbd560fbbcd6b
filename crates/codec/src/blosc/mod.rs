//! Blosc: chunks of versions 1 and 2, and Blosc2's frames.

mod decode;
mod encode;
mod frame;
mod header;

pub(crate) use encode::prepare;
pub use encode::{METHODS, Settings};
pub use header::Header;

use crate::compressors::Compressors;
pub use crate::compressors::Method;

/// One thread's buffers and compressor state. Making one costs nothing.
#[derive(Default)]
pub struct Blosc {
    compressors: Compressors,
    block: Vec<u8>,
    scratch: Vec<u8>,
    /// One chunk of an array in a frame, in the order of its blocks.
    tiles: Vec<u8>,
}

/// What is done to a block before it is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    None,
    Bytes,
    Bits,
}
