//! Version 1 B-tree nodes and symbol table nodes (specification III.A.1, III.B and III.C). Only read.

use esker_error::{Result, ensure};

use super::{Cursor, Sizes, get_uint};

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
        Ok(8 + 2 * sizes.of_address() + usize::from(cursor.u16()?) * (key_len + sizes.of_address()) + key_len)
    }

    /// `bytes` is [`Node::len`] long. A child is one level below its `parent`, which bounds every walk.
    pub fn decode(bytes: &'a [u8], sizes: Sizes, key_len: usize, parent: Option<u8>) -> Result<Self> {
        let level = bytes[5];
        let descends = parent.map_or(level < 64, |parent| parent.checked_sub(1) == Some(level));
        ensure!(descends, Damaged, "damaged B-tree node: it is at the wrong level");
        let entries = &bytes[8 + 2 * sizes.of_address()..];
        Ok(Self {
            level,
            count: get_uint(&bytes[6..8]) as usize,
            entries,
            key_len,
            stride: key_len + sizes.of_address(),
        })
    }

    pub fn key(&self, n: usize) -> &'a [u8] {
        &self.entries[n * self.stride..][..self.key_len]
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
