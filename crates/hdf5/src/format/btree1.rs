//! Version 1 B-tree nodes and symbol table nodes (specification III.A.1, III.B and III.C).

use esker_error::{Result, ensure};

use std::ops::Range;

use super::{Cursor, Sizes, get_uint};

/// Where a node has its level, its count of children, and its left and then its right sibling.
pub const LEVEL: usize = 5;
pub const COUNT: Range<usize> = 6..8;
pub const SIBLINGS: usize = 8;

/// The bytes before a node's first key.
pub fn header_len(sizes: Sizes) -> usize {
    SIBLINGS + 2 * sizes.of_address()
}

/// Starts a node of chunks that has no children and no siblings.
pub fn start_chunk_node(level: u8, sizes: Sizes, capacity: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(capacity);
    bytes.extend_from_slice(&[b'T', b'R', b'E', b'E', 1, level, 0, 0]);
    bytes.resize(header_len(sizes), 0xff);
    bytes
}

/// Half of the most children in a node of chunks, from the superblock extension's message (IV.A.2.t).
pub fn decode_chunk_k(message: &[u8]) -> Result<u16> {
    let mut cursor = Cursor::new(message, Sizes::EIGHT, "B-tree K values");
    cursor.version(0..=0)?;
    cursor.u16()
}

/// Child `n` holds what lies between keys `n` and `n + 1`.
pub struct Node<'a> {
    pub level: u8,
    pub count: usize,
    entries: &'a [u8],
    key_len: usize,
    stride: usize,
}

impl<'a> Node<'a> {
    /// The bytes of a node that are in use.
    pub fn len(prefix: &[u8], sizes: Sizes, key_len: usize) -> Result<usize> {
        let mut cursor = Cursor::new(prefix, sizes, "B-tree node");
        cursor.signature(b"TREE")?;
        cursor.skip(2)?;
        Ok(header_len(sizes) + usize::from(cursor.u16()?) * (key_len + sizes.of_address()) + key_len)
    }

    /// `bytes` is [`Node::len`] long. A child is one level below its `parent`, which bounds every walk.
    pub fn decode(bytes: &'a [u8], sizes: Sizes, key_len: usize, parent: Option<u8>) -> Result<Self> {
        let level = bytes[LEVEL];
        let descends = parent.map_or(level < 64, |parent| parent.checked_sub(1) == Some(level));
        ensure!(descends, Damaged, "damaged B-tree node: it is at the wrong level");
        let entries = &bytes[header_len(sizes)..];
        Ok(Self {
            level,
            count: get_uint(&bytes[COUNT]) as usize,
            entries,
            key_len,
            stride: key_len + sizes.of_address(),
        })
    }

    pub fn key(&self, n: usize) -> &'a [u8] {
        &self.entries[n * self.stride..][..self.key_len]
    }

    /// Some children, each after its key.
    pub fn entries(&self, range: Range<usize>) -> &'a [u8] {
        &self.entries[range.start * self.stride..range.end * self.stride]
    }

    pub fn child(&self, n: usize) -> u64 {
        get_uint(&self.entries[n * self.stride..][self.key_len..self.stride])
    }
}

/// One entry of a symbol table node.
pub struct Symbol {
    /// The name's offset in the group's local heap.
    pub name: u64,
    pub header: u64,
    /// For a soft link, its value's offset in the heap.
    pub soft: Option<u64>,
}

fn symbol_len(sizes: Sizes) -> usize {
    sizes.of_length() + sizes.of_address() + 24
}

/// The bytes of a symbol table node that are in use.
pub fn symbols_len(prefix: &[u8], sizes: Sizes) -> Result<usize> {
    let mut cursor = Cursor::new(prefix, sizes, "symbol table node");
    cursor.signature(b"SNOD")?;
    cursor.version(1..=1)?;
    cursor.skip(1)?;
    Ok(8 + usize::from(cursor.u16()?) * symbol_len(sizes))
}

pub fn symbols(node: &[u8], sizes: Sizes) -> impl Iterator<Item = Symbol> {
    node[8..].chunks_exact(symbol_len(sizes)).map(move |entry| {
        let (name, rest) = entry.split_at(sizes.of_length());
        let (header, rest) = rest.split_at(sizes.of_address());
        let soft = (get_uint(&rest[..4]) == 2).then(|| get_uint(&rest[8..12]));
        Symbol { name: get_uint(name), header: get_uint(header), soft }
    })
}
