//! The data layout message, versions 1 to 5 (specification IV.A.2.i).

use esker_array::{Dims, MAX_RANK};
use esker_error::Result;

use super::extensible_array::Parameters;
use super::global_heap::HeapId;
use super::{Cursor, Encoder, Sizes, bytes_for};

#[derive(Clone, Debug)]
pub enum Storage {
    Compact(Vec<u8>),
    /// Versions 1 and 2 give no reliable size.
    Contiguous {
        address: Option<u64>,
        len: Option<u64>,
    },
    Chunked(Chunking),
    Virtual(Option<HeapId>),
}

#[derive(Clone, Debug)]
pub struct Chunking {
    pub shape: Dims,
    pub element_size: u64,
    /// Chunks that reach past the dataset's edge are stored without filters.
    pub raw_edges: bool,
    /// Version 5: the index stores the size of a filtered chunk as a length.
    pub wide_sizes: bool,
    pub index: IndexKind,
    pub address: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexKind {
    BTree1,
    /// The size and the filter mask, if the chunk is filtered.
    Single(Option<(u64, u32)>),
    Implicit,
    FixedArray {
        page_bits: u8,
    },
    ExtensibleArray(Parameters),
    BTree2 {
        node_size: u32,
    },
}

/// The stored dimensions end with the element's size.
fn chunk_dims(cursor: &mut Cursor<'_>, count: u8, width: usize) -> Result<(Dims, u64)> {
    let mut dims: Dims = (0..count).map(|_| cursor.uint(width)).collect::<Result<_>>()?;
    match dims.pop() {
        Some(size) if !dims.is_empty() && dims.len() <= MAX_RANK && !dims.contains(&0) => Ok((dims, size)),
        _ => Err(cursor.damaged(format_args!("its chunks have the shape {dims:?}"))),
    }
}

fn old_chunking(cursor: &mut Cursor<'_>, count: u8) -> Result<Storage> {
    let address = cursor.address()?;
    let (shape, element_size) = chunk_dims(cursor, count, 4)?;
    let index = IndexKind::BTree1;
    Ok(Storage::Chunked(Chunking {
        shape,
        element_size,
        raw_edges: false,
        wide_sizes: false,
        index,
        address,
    }))
}

fn new_chunking(cursor: &mut Cursor<'_>, version: u8) -> Result<Storage> {
    let (flags, count, width) = (cursor.u8()?, cursor.u8()?, cursor.u8()?);
    if flags > 3 || !(1..=8).contains(&width) {
        return Err(cursor.damaged("its flags are unknown"));
    }
    let (shape, element_size) = chunk_dims(cursor, count, width.into())?;
    let index = match cursor.u8()? {
        1 if flags & 2 != 0 => IndexKind::Single(Some((cursor.length()?, cursor.u32()?))),
        1 => IndexKind::Single(None),
        2 => IndexKind::Implicit,
        3 => IndexKind::FixedArray { page_bits: cursor.u8()? },
        4 => {
            let (max_bits, index_elements, min_pointers) = (cursor.u8()?, cursor.u8()?, cursor.u8()?);
            let (min_elements, page_bits) = (cursor.u8()?, cursor.u8()?);
            IndexKind::ExtensibleArray(Parameters {
                max_bits,
                index_elements,
                min_pointers,
                min_elements,
                page_bits,
            })
        }
        5 => {
            let node_size = cursor.u32()?;
            cursor.skip(2)?;
            IndexKind::BTree2 { node_size }
        }
        other => return Err(cursor.damaged(format_args!("chunk index type {other} is unknown"))),
    };
    let (raw_edges, wide_sizes, address) = (flags & 1 != 0, version == 5, cursor.address()?);
    Ok(Storage::Chunked(Chunking { shape, element_size, raw_edges, wide_sizes, index, address }))
}

impl Storage {
    pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "data layout");
        let version = cursor.version(1..=5)?;
        let count = if version < 3 { cursor.u8()? } else { 0 };
        let class = cursor.u8()?;
        cursor.skip(if version < 3 { 5 } else { 0 })?;
        match (class, version) {
            (0, _) => {
                cursor.skip(4 * usize::from(count))?;
                let len = cursor.uint(if version < 3 { 4 } else { 2 })?;
                Ok(Self::Compact(cursor.take(len as usize)?.to_vec()))
            }
            (1, 1 | 2) => Ok(Self::Contiguous { address: cursor.address()?, len: None }),
            (1, _) => Ok(Self::Contiguous { address: cursor.address()?, len: Some(cursor.length()?) }),
            (2, 1 | 2) => old_chunking(&mut cursor, count),
            (2, 3) => {
                let count = cursor.u8()?;
                old_chunking(&mut cursor, count)
            }
            (2, _) => new_chunking(&mut cursor, version),
            (3, 4..) => {
                let (collection, index) = (cursor.address()?, cursor.u32()?);
                Ok(Self::Virtual(collection.map(|collection| HeapId { collection, index })))
            }
            _ => Err(cursor.damaged(format_args!("layout class {class} is unknown"))),
        }
    }

    pub fn encode(&self, sizes: Sizes) -> Vec<u8> {
        let mut out = Encoder::new(sizes);
        match self {
            Self::Compact(data) => {
                out.bytes(&[3, 0]);
                out.u16(data.len() as u16);
                out.bytes(data);
            }
            Self::Contiguous { address, len } => {
                out.bytes(&[3, 1]);
                out.address(*address);
                out.length(len.expect("the length is known once a dataset is open"));
            }
            Self::Chunked(chunking) => chunking.encode(&mut out),
            Self::Virtual(id) => {
                out.bytes(&[4, 3]);
                out.address(id.map(|id| id.collection));
                out.u32(id.map_or(0, |id| id.index));
            }
        }
        out.finish()
    }
}

impl Chunking {
    fn encode(&self, out: &mut Encoder) {
        let dims = self.shape.iter().copied().chain([self.element_size]);
        let count = self.shape.len() as u8 + 1;
        if self.index == IndexKind::BTree1 {
            out.bytes(&[3, 2, count]);
            out.address(self.address);
            return dims.for_each(|extent| out.u32(extent as u32));
        }
        // Some releases refuse any width but the least.
        let width = bytes_for(dims.clone().max().unwrap_or(0));
        let flags =
            u8::from(self.raw_edges) | u8::from(matches!(self.index, IndexKind::Single(Some(_)))) << 1;
        out.bytes(&[if self.wide_sizes { 5 } else { 4 }, 2, flags, count, width as u8]);
        dims.for_each(|extent| out.uint(extent, width));
        match self.index {
            IndexKind::BTree1 => unreachable!("handled above"),
            IndexKind::Single(filtered) => {
                out.u8(1);
                if let Some((size, skipped)) = filtered {
                    out.length(size);
                    out.u32(skipped);
                }
            }
            IndexKind::Implicit => out.u8(2),
            IndexKind::FixedArray { page_bits } => out.bytes(&[3, page_bits]),
            IndexKind::ExtensibleArray(p) => {
                out.bytes(&[4, p.max_bits, p.index_elements, p.min_pointers, p.min_elements, p.page_bits]);
            }
            IndexKind::BTree2 { node_size } => {
                out.u8(5);
                out.u32(node_size);
                out.bytes(&super::btree2::SPLIT_AND_MERGE);
            }
        }
        out.address(self.address);
    }
}
