//! The version 2 B-tree of chunks.

use esker_error::Result;

use super::Change;
use super::record::{Codec, Record};
use crate::format::{btree2, get_uint};
use crate::pager::Pager;
use crate::structures::btree::{self, Compare, Editor};

/// A record ends with the chunk's place in the grid.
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
    pager: &mut Pager,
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
        let header = btree2::Header::new(10 + u8::from(codec.is_filtered()), node_size, len, pager.sizes)?;
        return btree::build(pager, header, bytes);
    };
    let mut tree = Editor::open(pager, address, len)?;
    for (chunk, record) in changes {
        let old = if let Some(record) = record {
            bytes.clear();
            encode(codec, chunk, *record, &mut bytes);
            tree.put(pager, &bytes, compare(codec, chunk))?
        } else {
            tree.remove(pager, compare(codec, chunk))?
        };
        replaced.extend(old.and_then(|old| codec.decode(&old)));
    }
    tree.finish(pager)
}
