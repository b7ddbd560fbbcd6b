//! The structures in a dataset's files. This code sees bytes, never a file.

pub mod attributes;
pub mod description;
pub mod index;
pub mod metadata;
pub mod record;
pub mod seal;
pub mod signature;
pub mod variables;

use esker_array::ByteOrder;
use esker_error::{Error, Result, error};

pub use crate::value::unsigned;

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub order: ByteOrder,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        self.bytes.split_off(..len as usize).ok_or_else(cut_short)
    }

    /// The next `count` words, as a cursor of their own.
    #[inline]
    pub fn words(&mut self, count: u64) -> Result<Self> {
        Ok(Self { bytes: self.take(count.saturating_mul(8))?, order: self.order })
    }

    #[inline]
    pub fn unsigned(&mut self, size: u64) -> Result<u64> {
        Ok(unsigned(self.take(size)?, self.order))
    }

    #[inline]
    pub fn word(&mut self) -> Result<u64> {
        self.unsigned(8)
    }

    #[inline]
    pub fn at(mut self, offset: u64) -> Result<Self> {
        self.take(offset)?;
        Ok(self)
    }
}

#[cold]
pub fn cut_short() -> Error {
    error!(Damaged, "a record is shorter than what it holds")
}

pub fn put_words(out: &mut Vec<u8>, words: &[u64]) {
    for word in words {
        out.extend_from_slice(&word.to_ne_bytes());
    }
}

pub fn set_word(out: &mut [u8], at: usize, word: u64) {
    out[at..at + 8].copy_from_slice(&word.to_ne_bytes());
}

pub fn pad(out: &mut Vec<u8>, multiple: usize) {
    out.resize(out.len().next_multiple_of(multiple), 0);
}
