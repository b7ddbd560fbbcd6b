//! An FFS record: a format's id, a struct, and then what the struct points to.

use std::cell::Cell;

use bstr::ByteSlice;
use esker_array::ByteOrder;
use esker_error::{Result, ensure};

use super::description::{Description, Field, Id};
use super::{Cursor, cut_short, pad, set_word, unsigned};
use crate::{Type, Value};

const HEADER_SIZE: usize = 24;

#[inline]
pub fn id(record: &[u8]) -> Result<Id> {
    record.first_chunk().copied().ok_or_else(cut_short)
}

/// What all records of one format share.
#[derive(Clone, Copy)]
pub struct Framing {
    order: ByteOrder,
    pointer_size: u64,
    header_size: u64,
}

impl Framing {
    pub fn of(description: &Description) -> Self {
        let header_size = if description.has_pointers() { HEADER_SIZE as u64 } else { 16 };
        Self { order: description.order, pointer_size: description.pointer_size, header_size }
    }

    #[inline]
    pub fn body(self, record: &[u8]) -> Result<Body<'_>> {
        let input = Cursor { bytes: record, order: self.order }.at(self.header_size)?;
        Ok(Body { input, pointer_size: self.pointer_size, budget: Cell::new(input.bytes.len()) })
    }
}

/// An integer in a struct, or a pointer to integers.
#[derive(Clone, Copy)]
pub struct Member {
    pub offset: u64,
    size: u64,
}

impl Member {
    pub fn of(field: &Field) -> Result<Self> {
        ensure!(matches!(field.size, 4 | 8), Damaged, "{} cannot have {} bytes", field.name, field.size);
        Ok(Self { offset: field.offset, size: field.size })
    }
}

#[derive(Clone, Copy)]
pub struct Integers<'a> {
    input: Cursor<'a>,
    size: usize,
}

impl Integers<'_> {
    pub fn get(&self, index: usize) -> u64 {
        unsigned(&self.input.bytes[index * self.size..][..self.size], self.input.order)
    }
}

/// A record after its header. Offsets and pointers count from its start.
pub struct Body<'a> {
    input: Cursor<'a>,
    pointer_size: u64,
    /// The bytes that values may still take. No byte has two owners, so a record cannot swell in memory.
    budget: Cell<usize>,
}

impl<'a> Body<'a> {
    pub fn order(&self) -> ByteOrder {
        self.input.order
    }

    #[inline]
    pub fn integer(&self, base: u64, member: Member) -> Result<u64> {
        self.input.at(base + member.offset)?.unsigned(member.size)
    }

    #[inline]
    fn pointer(&self, at: u64) -> Result<u64> {
        self.input.at(at)?.unsigned(self.pointer_size)
    }

    #[inline]
    fn claim(&self, start: u64, len: u64) -> Result<&'a [u8]> {
        let bytes = self.input.at(start)?.take(len)?;
        self.budget.set(self.budget.get().checked_sub(bytes.len()).ok_or_else(cut_short)?);
        Ok(bytes)
    }

    /// What the pointer at `at` leads to, unless it is null.
    #[inline]
    pub fn optional(&self, at: u64, count: u64, size: u64) -> Result<Option<&'a [u8]>> {
        match self.pointer(at)? {
            0 => Ok(None),
            start => self.claim(start, count.saturating_mul(size)).map(Some),
        }
    }

    #[inline]
    pub fn array(&self, at: u64, count: u64, size: u64) -> Result<&'a [u8]> {
        if count == 0 { Ok(&[]) } else { self.optional(at, count, size)?.ok_or_else(cut_short) }
    }

    /// Where each of the structs lies that the pointer at `at` leads to.
    #[inline]
    pub fn table(&self, at: u64, count: u64, size: u64) -> Result<impl Iterator<Item = u64> + use<>> {
        self.array(at, count, size.max(1))?;
        let start = self.pointer(at)?;
        Ok((0..count).map(move |index| start + index * size))
    }

    pub fn integers(&self, base: u64, member: Member, count: u64) -> Result<Integers<'a>> {
        let bytes = self.array(base + member.offset, count, member.size)?;
        Ok(Integers { input: Cursor { bytes, order: self.order() }, size: member.size as usize })
    }

    /// A null string reads as an empty one.
    #[inline]
    pub fn string(&self, at: u64) -> Result<&'a [u8]> {
        match self.pointer(at)? {
            0 => Ok(&[]),
            start => {
                self.claim(start, self.input.at(start)?.bytes.find_byte(0).ok_or_else(cut_short)? as u64)
            }
        }
    }

    /// The value that stands at `at`.
    pub fn scalar(&self, at: u64, element: Type) -> Result<Value> {
        if element == Type::String {
            return self.claim(at, self.pointer_size).and_then(|_| self.string(at)).map(Value::string);
        }
        Value::stored(element, self.claim(at, element.size() as u64)?, self.order())?.shaped(false)
    }

    /// The strings that the pointer at `at` leads to.
    pub fn strings(&self, at: u64, count: u64) -> Result<Value> {
        let strings = self.table(at, count, self.pointer_size)?.map(|at| self.string(at));
        Ok(Value::strings(strings.collect::<Result<Vec<_>>>()?))
    }
}

/// Appends a record. The stock decoder needs pointers to be followed in depth-first order, at rising offsets.
pub struct Builder<'a> {
    out: &'a mut Vec<u8>,
    body: usize,
}

impl<'a> Builder<'a> {
    /// Starts with a struct of `size` zeros.
    pub fn new(out: &'a mut Vec<u8>, id: Id, size: usize) -> Self {
        let body = out.len() + HEADER_SIZE;
        out.extend(id);
        out.resize(body + size, 0);
        Self { out, body }
    }

    pub fn set(&mut self, at: usize, word: u64) {
        set_word(self.out, self.body + at, word);
    }

    pub fn set_bytes(&mut self, at: usize, bytes: &[u8]) {
        self.out[self.body + at..][..bytes.len()].copy_from_slice(bytes);
    }

    fn point(&mut self, at: usize) -> usize {
        pad(self.out, 8);
        let start = self.out.len() - self.body;
        self.set(at, start as u64);
        start
    }

    /// Appends `parts`, and points to them from `at`. With no bytes in them the pointer stays null.
    pub fn attach(&mut self, at: usize, parts: &[&[u8]]) {
        if parts.iter().any(|part| !part.is_empty()) {
            self.point(at);
            parts.iter().for_each(|part| self.out.extend_from_slice(part));
        }
    }

    /// Appends `len` zeros, points to them from `at`, and says where they are.
    pub fn reserve(&mut self, at: usize, len: usize) -> usize {
        let start = if len > 0 { self.point(at) } else { 0 };
        self.out.resize(self.out.len() + len, 0);
        start
    }

    /// Returns the record's length.
    pub fn finish(self) -> u64 {
        pad(self.out, 8);
        let len = self.out.len() - self.body;
        set_word(self.out, self.body - 12, len as u64);
        (len + HEADER_SIZE) as u64
    }
}
