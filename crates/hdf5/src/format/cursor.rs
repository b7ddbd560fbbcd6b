//! Reading and writing the format's little-endian fields.

use std::fmt::Display;

use esker_error::{Error, Result, error};

use super::lookup3;

/// The bytes in a file's addresses and lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub address: u8,
    pub length: u8,
}

impl Sizes {
    /// What nearly every file has, and every file that we create.
    pub const EIGHT: Self = Self { address: 8, length: 8 };

    pub fn of_address(self) -> usize {
        self.address.into()
    }

    pub fn of_length(self) -> usize {
        self.length.into()
    }
}

/// The number in the first eight bytes, or fewer, of `bytes`.
#[inline]
pub fn get_uint(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => match *bytes {
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
        },
    }
}

#[inline]
pub fn put_uint(field: &mut [u8], value: u64) {
    let len = field.len().min(8);
    field[..len].copy_from_slice(&value.to_le_bytes()[..len]);
    field[len..].fill(0);
}

/// All ones is the undefined address.
#[inline]
pub fn get_address(field: &[u8]) -> Option<u64> {
    field.iter().any(|&byte| byte != 0xff).then(|| get_uint(field))
}

#[inline]
pub fn put_address(field: &mut [u8], address: Option<u64>) {
    match address {
        Some(address) => put_uint(field, address),
        None => field.fill(0xff),
    }
}

/// The fewest bytes that hold `value`.
pub fn bytes_for(value: u64) -> usize {
    value.max(1).ilog2() as usize / 8 + 1
}

/// A position in one structure's bytes. Running past their end is an error that names the structure.
#[derive(Clone)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
    sizes: Sizes,
    what: &'static str,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], sizes: Sizes, what: &'static str) -> Self {
        Self { bytes, position: 0, sizes, what }
    }

    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    #[cold]
    pub fn damaged(&self, cause: impl Display) -> Error {
        error!(Damaged, "damaged {}: {cause}", self.what)
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let taken = self.rest().get(..len).ok_or_else(|| self.damaged("it ends too soon"))?;
        self.position += len;
        Ok(taken)
    }

    #[inline]
    pub fn skip(&mut self, len: usize) -> Result<()> {
        self.take(len).map(drop)
    }

    #[inline]
    pub fn uint(&mut self, len: usize) -> Result<u64> {
        self.take(len).map(get_uint)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.uint(2)? as u16)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.uint(4)? as u32)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.uint(8)
    }

    #[inline]
    pub fn length(&mut self) -> Result<u64> {
        self.uint(self.sizes.of_length())
    }

    /// `None` is the undefined address.
    #[inline]
    pub fn address(&mut self) -> Result<Option<u64>> {
        self.take(self.sizes.of_address()).map(get_address)
    }

    pub fn defined_address(&mut self) -> Result<u64> {
        self.address()?.ok_or_else(|| self.damaged("an address is undefined"))
    }

    /// The bytes before the next NUL, which is skipped too.
    pub fn c_string(&mut self) -> Result<&'a [u8]> {
        let len = self.rest().iter().position(|&byte| byte == 0);
        let len = len.ok_or_else(|| self.damaged("a name has no end"))?;
        Ok(&self.take(len + 1)?[..len])
    }

    pub fn signature(&mut self, expected: &[u8; 4]) -> Result<()> {
        if self.take(4)? == expected { Ok(()) } else { Err(self.damaged("its signature is wrong")) }
    }

    /// Reads a version byte, which must be in `known`.
    #[inline]
    pub fn version(&mut self, known: std::ops::RangeInclusive<u8>) -> Result<u8> {
        let version = self.u8()?;
        if known.contains(&version) {
            return Ok(version);
        }
        Err(error!(Unsupported, "{} has version {version}: it is damaged, or newer than Esker", self.what))
    }
}

/// The bytes before the first NUL, or all of them.
#[inline]
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
}

/// One structure's bytes, as they are put together.
pub struct Encoder {
    bytes: Vec<u8>,
    sizes: Sizes,
}

impl Encoder {
    #[inline]
    pub fn new(sizes: Sizes) -> Self {
        Self::with_capacity(sizes, 64)
    }

    #[inline]
    pub fn with_capacity(sizes: Sizes, capacity: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity), sizes }
    }

    /// Starts afresh in the memory of `bytes`.
    pub fn reusing(sizes: Sizes, mut bytes: Vec<u8>, capacity: usize) -> Self {
        bytes.clear();
        bytes.reserve(capacity);
        Self { bytes, sizes }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub fn zeros(&mut self, len: usize) {
        self.bytes.resize(self.bytes.len() + len, 0);
    }

    #[inline]
    pub fn uint(&mut self, value: u64, len: usize) {
        let end = self.bytes.len() + len;
        self.bytes(&value.to_le_bytes());
        self.bytes.resize(end, 0);
    }

    #[inline]
    pub fn u8(&mut self, value: u8) {
        self.bytes.push(value);
    }

    #[inline]
    pub fn u16(&mut self, value: u16) {
        self.bytes(&value.to_le_bytes());
    }

    #[inline]
    pub fn u32(&mut self, value: u32) {
        self.bytes(&value.to_le_bytes());
    }

    #[inline]
    pub fn u64(&mut self, value: u64) {
        self.bytes(&value.to_le_bytes());
    }

    #[inline]
    pub fn length(&mut self, value: u64) {
        self.uint(value, self.sizes.of_length());
    }

    #[inline]
    pub fn address(&mut self, address: Option<u64>) {
        match address {
            Some(address) => self.uint(address, self.sizes.of_address()),
            None => self.bytes.resize(self.bytes.len() + self.sizes.of_address(), 0xff),
        }
    }

    /// Appends the checksum of everything so far.
    pub fn checksum(&mut self) {
        self.u32(lookup3(&self.bytes));
    }

    #[inline]
    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}
