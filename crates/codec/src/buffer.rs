//! Buffers that are kept from chunk to chunk, and checked reads of a chunk's framing.

use esker_error::{Error, Result, error};

/// The first `length` bytes of a buffer whose contents no longer matter. It never shrinks, so it is not
/// zeroed again.
pub fn room(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        *buffer = Vec::new();
        *buffer = vec![0; length];
    }
    &mut buffer[..length]
}

/// The part of `out` that a chunk which claims to hold `length` bytes will fill.
pub fn claim(out: &mut [u8], length: u64) -> Result<&mut [u8]> {
    usize::try_from(length).ok().and_then(|length| out.get_mut(..length)).ok_or_else(too_long)
}

/// Fills `out` with copies of `value`, whose length divides its own.
pub fn repeat(value: &[u8], out: &mut [u8]) {
    out.chunks_exact_mut(value.len()).for_each(|element| element.copy_from_slice(value));
}

pub fn too_long() -> Error {
    error!(Damaged, "it decodes to more than its declared size")
}

pub fn cut_short() -> Error {
    error!(Damaged, "it is cut short")
}

/// The bytes that are still to be read.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn at(bytes: &'a [u8], offset: u64) -> Result<Self> {
        usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).map(Self).ok_or_else(cut_short)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(cut_short)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.array::<1>()?[0])
    }

    pub fn u32_le(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u32_be(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64_be(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }
}
