//! The general-purpose compressors, for whole chunks and for the blocks of Blosc, bitshuffle and LZ4.

use std::ffi::c_int;

use esker_error::{Result, ensure, error};
use zstd_safe::{CCtx, DCtx};

use crate::buffer::too_long;
use crate::deflate::{Deflater, Inflater};
use crate::lzf::{self, Dialect};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    BloscLz,
    /// The level is LZ4's acceleration: higher is faster.
    Lz4,
    Lz4Hc,
    Lzf,
    Snappy,
    Zlib,
    Zstd,
}

/// Each compressor's state, made when it is first used.
#[derive(Default)]
pub(crate) struct Compressors {
    pub deflater: Deflater,
    inflater: Inflater,
    zstd_encoder: Option<CCtx<'static>>,
    zstd_decoder: Option<DCtx<'static>>,
    snappy: Option<Box<snap::raw::Encoder>>,
    lzf: lzf::Encoder,
    deflated: Vec<u8>,
}

/// The most that any method makes of `length` bytes.
pub(crate) fn bound(length: usize) -> usize {
    length + length / 6 + 128
}

impl Compressors {
    /// `out` holds at least [`bound`] bytes.
    pub fn compress(&mut self, method: Method, level: i32, input: &[u8], out: &mut [u8]) -> Result<usize> {
        match method {
            Method::BloscLz => Ok(self.lzf.compress(Dialect::BloscLz, level < 8, input, out)),
            Method::Lzf => Ok(self.lzf.compress(Dialect::Lzf, false, input, out)),
            Method::Lz4 | Method::Lz4Hc => compress_lz4(method == Method::Lz4Hc, level, input, out),
            Method::Snappy => {
                let encoder = self.snappy.get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
                encoder.compress(input, out).map_err(|cause| error!(Limit, "{cause}"))
            }
            Method::Zlib => {
                let length = self.deflater.compress(input, level as u32, 1, &mut self.deflated)?;
                out[..length].copy_from_slice(&self.deflated[..length]);
                Ok(length)
            }
            Method::Zstd => {
                let result = self.zstd_encoder.get_or_insert_with(CCtx::create).compress(out, input, level);
                result.map_err(|code| error!(Limit, "{}", zstd_safe::get_error_name(code)))
            }
        }
    }

    /// Returns the decoded length. A stream that outgrows `out` is damaged.
    pub fn decompress(&mut self, method: Method, input: &[u8], out: &mut [u8]) -> Result<usize> {
        match method {
            Method::BloscLz => lzf::decompress(Dialect::BloscLz, input, out),
            Method::Lzf => lzf::decompress(Dialect::Lzf, input, out),
            Method::Lz4 | Method::Lz4Hc => decompress_lz4(input, out),
            Method::Snappy => {
                snap::raw::Decoder::new().decompress(input, out).map_err(|cause| error!(Damaged, "{cause}"))
            }
            Method::Zlib => self.inflater.decompress(input, out)?.ok_or_else(too_long),
            Method::Zstd => {
                let decoder = self.zstd_decoder.get_or_insert_with(DCtx::create);
                // The stock filter reads a frame that padding follows.
                let result = decoder.decompress(out, input).or_else(|code| {
                    let frame =
                        zstd_safe::find_frame_compressed_size(input).ok().filter(|&len| len < input.len());
                    decoder.decompress(out, &input[..frame.ok_or(code)?])
                });
                result.map_err(|code| error!(Damaged, "Zstandard: {}", zstd_safe::get_error_name(code)))
            }
        }
    }

    /// Decodes a block whose size is known.
    pub fn fill(&mut self, method: Method, input: &[u8], out: &mut [u8]) -> Result<()> {
        let length = self.decompress(method, input, out)?;
        ensure!(length == out.len(), Damaged, "a block of {} bytes decodes to {length}", out.len());
        Ok(())
    }
}

fn capacity(out: &[u8]) -> c_int {
    out.len().try_into().unwrap_or(c_int::MAX)
}

fn compress_lz4(thorough: bool, level: i32, input: &[u8], out: &mut [u8]) -> Result<usize> {
    let too_large = || error!(Limit, "a block of {} bytes is too large for LZ4", input.len());
    let length = input.len().try_into().map_err(|_| too_large())?;
    let (compress, capacity) =
        (if thorough { lz4_sys::LZ4_compress_HC } else { lz4_sys::LZ4_compress_fast }, capacity(out));
    // SAFETY: LZ4 reads `length` bytes and writes at most `capacity`, which both slices hold.
    let written =
        unsafe { compress(input.as_ptr().cast(), out.as_mut_ptr().cast(), length, capacity, level) };
    if written > 0 { Ok(written as usize) } else { Err(too_large()) }
}

fn decompress_lz4(input: &[u8], out: &mut [u8]) -> Result<usize> {
    let corrupt = || error!(Damaged, "an LZ4 block is corrupt");
    let (length, capacity) = (input.len().try_into().map_err(|_| corrupt())?, capacity(out));
    // SAFETY: whatever the input, this call reads at most `length` bytes and writes at most `capacity`.
    let written = unsafe {
        lz4_sys::LZ4_decompress_safe(input.as_ptr().cast(), out.as_mut_ptr().cast(), length, capacity)
    };
    written.try_into().map_err(|_| corrupt())
}
