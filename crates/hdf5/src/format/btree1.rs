//! Version 1 B-tree nodes and symbol table nodes (specification III.A.1, III.B and III.C).

use esker_error::{Result, ensure};

use std::ops::Range;

use super::{Cursor, Encoder, Sizes, get_uint};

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

/// The same for a group's symbol table nodes, and for the nodes of its tree.
pub fn decode_group_k(message: &[u8]) -> Result<[u16; 2]> {
    let mut cursor = Cursor::new(message, Sizes::EIGHT, "B-tree K values");
    cursor.skip(3)?;
    let inner = cursor.u16()?;
    Ok([cursor.u16()?, inner])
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

pub fn symbols(node: &[u8], sizes: Sizes) -> impl ExactSizeIterator<Item = Symbol> {
    node[8..].chunks_exact(symbol_len(sizes)).map(move |entry| {
        let (name, rest) = entry.split_at(sizes.of_length());
        let (header, rest) = rest.split_at(sizes.of_address());
        let soft = (get_uint(&rest[..4]) == 2).then(|| get_uint(&rest[8..12]));
        Symbol { name: get_uint(name), header: get_uint(header), soft }
    })
}

/// The bytes that a symbol table node takes, however full it is.
pub fn symbol_node_len(leaf_k: u16, sizes: Sizes) -> usize {
    8 + 2 * usize::from(leaf_k) * symbol_len(sizes)
}

pub fn encode_symbols(symbols: &[Symbol], leaf_k: u16, sizes: Sizes) -> Vec<u8> {
    let len = symbol_node_len(leaf_k, sizes);
    let mut out = Encoder::with_capacity(sizes, len);
    out.bytes(b"SNOD\x01\0");
    out.u16(symbols.len() as u16);
    for symbol in symbols {
        out.length(symbol.name);
        out.address(symbol.soft.is_none().then_some(symbol.header));
        out.u64(if symbol.soft.is_some() { 2 } else { 0 });
        out.u32(symbol.soft.unwrap_or(0) as u32);
        out.zeros(12);
    }
    out.zeros(len - out.len());
    out.finish()
}

/// The bytes that a node of a group's tree takes, however full it is.
pub fn group_node_len(k: u16, sizes: Sizes) -> usize {
    header_len(sizes) + 2 * usize::from(k) * (sizes.of_length() + sizes.of_address()) + sizes.of_length()
}

/// Each child comes with the key after it.
pub fn encode_group_node(
    level: u8,
    siblings: [Option<u64>; 2],
    first_key: u64,
    children: &[(u64, u64)],
    k: u16,
    sizes: Sizes,
) -> Vec<u8> {
    let len = group_node_len(k, sizes);
    let mut out = Encoder::with_capacity(sizes, len);
    out.bytes(&[b'T', b'R', b'E', b'E', 0, level]);
    out.u16(children.len() as u16);
    siblings.into_iter().for_each(|sibling| out.address(sibling));
    out.length(first_key);
    for &(child, key) in children {
        out.address(Some(child));
        out.length(key);
    }
    out.zeros(len - out.len());
    out.finish()
}
