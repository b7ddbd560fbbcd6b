//! The two B-tree chunk indexes.

use esker_array::Dims;
use esker_error::Result;

use super::record::{Codec, Record};
use super::{Change, Grid};
use crate::btree::old::OldTree;
use crate::btree::{self, Compare, Editor};
use crate::engine::Engine;
use crate::format::{btree2, get_uint};

/// A version 1 key is a size, a filter mask, and the chunk's first element with one more axis of zero.
pub fn old(grid: &Grid<'_>, address: u64) -> OldTree {
    OldTree { address, key_len: 16 + 8 * grid.chunking.shape.len() }
}

fn old_key(grid: &Grid<'_>, key: &[u8]) -> impl Iterator<Item = u64> {
    key[8..].chunks_exact(8).zip(&grid.chunking.shape).map(|(origin, len)| get_uint(origin) / len)
}

pub fn decode_old(grid: &Grid<'_>, key: &[u8], address: u64) -> (Dims, Record) {
    (
        old_key(grid, key).collect(),
        Record { address, size: get_uint(&key[..4]), skipped: get_uint(&key[4..8]) as u32 },
    )
}

pub fn find_old(engine: &Engine, grid: &Grid<'_>, tree: &OldTree, chunk: &[u64]) -> Result<Option<Record>> {
    let origin: Dims =
        chunk.iter().zip(&grid.chunking.shape).map(|(at, len)| at.saturating_mul(*len)).collect();
    let precedes = |key: &[u8]| {
        let stored = key[8..].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        Ok(stored
            .zip(&origin)
            .find(|(stored, wanted)| stored != *wanted)
            .is_none_or(|(stored, wanted)| stored < *wanted))
    };
    tree.find(engine, precedes, |key, address| {
        let (found, record) = decode_old(grid, key, address);
        Ok((*found == *chunk).then_some(record))
    })
}

/// A version 2 record ends with the chunk's place in the grid.
pub fn key(codec: Codec, record: &[u8]) -> impl Iterator<Item = u64> {
    record[codec.len()..].chunks_exact(8).map(get_uint)
}

pub fn compare(codec: Codec, chunk: &[u64]) -> impl Compare {
    move |record: &[u8]| Ok(chunk.iter().copied().cmp(key(codec, record)))
}

fn encode(codec: Codec, chunk: &[u64], record: Record, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + codec.len(), 0);
    codec.encode(Some(record), &mut out[start..]);
    out.extend(chunk.iter().flat_map(|at| at.to_le_bytes()));
}

pub fn update(
    engine: &mut Engine,
    address: Option<u64>,
    node_size: u32,
    codec: Codec,
    changes: &[Change],
    replaced: &mut Vec<Record>,
) -> Result<u64> {
    let len = codec.len() + 8 * changes[0].0.len();
    let mut bytes = Vec::new();
    let Some(address) = address else {
        changes.iter().for_each(|(chunk, record)| {
            record.iter().for_each(|&record| encode(codec, chunk, record, &mut bytes))
        });
        let header = btree2::Header::new(10 + u8::from(codec.is_filtered()), node_size, len, engine.sizes)?;
        return btree::build(engine, header, bytes);
    };
    let mut tree = Editor::open(engine, address, len)?;
    for (chunk, record) in changes {
        let old = if let Some(record) = record {
            bytes.clear();
            encode(codec, chunk, *record, &mut bytes);
            tree.put(engine, &bytes, compare(codec, chunk))?
        } else {
            tree.remove(engine, compare(codec, chunk))?
        };
        replaced.extend(old.and_then(|old| codec.decode(&old)));
    }
    tree.finish(engine)
}
