//! The short way for the commonest change: more chunks at the end of the last leaf. It reads no node.

use esker_array::Dims;
use esker_error::Result;

use super::store::{is_atomic, part, stage_of_leaf_tail};
use super::{Geometry, Key, origin, record};
use crate::format::btree1::{COUNT, Node};
use crate::journal::{Stage, WORD};
use crate::pager::Pager;
use crate::structures::index::{Change, Record};

/// What an open dataset knows of its last leaf.
pub struct Edge {
    pub address: u64,
    count: usize,
    /// The last chunk.
    pub chunk: Dims,
    pub record: Record,
    /// The last key of the leaf's parent, which the leaf's must not pass.
    pub bound: Option<Key>,
    /// The last commit when the leaf was changed.
    commit: u64,
}

impl Edge {
    pub(super) fn new(geometry: Geometry<'_>, address: u64, leaf: &Node<'_>, commit: u64) -> Self {
        let (count, key) = (leaf.count, leaf.key(leaf.count - 1));
        let record = record(key, leaf.child(count - 1));
        Self { address, count, chunk: geometry.chunk(key), record, bound: None, commit }
    }

    /// Makes `changes` if they only append to the leaf, and that can be patched. Says whether it did.
    pub(super) fn append(
        &mut self,
        pager: &mut Pager,
        geometry: Geometry<'_>,
        changes: &[Change],
    ) -> Result<bool> {
        let (writer, count) = (pager.journal.writer()?, self.count + changes.len());
        let Some((last, Some(record))) = changes.last().filter(|_| count <= geometry.capacity) else {
            return Ok(false);
        };
        let old_key = part(self.address, &geometry.key_at(self.count));
        let is_safe = self.commit < writer.last_commit()
            && self.address.is_multiple_of(WORD)
            && is_atomic(writer, part(self.address, &COUNT));
        if !is_safe || changes[0].0 <= self.chunk {
            return Ok(false);
        }
        let mut tail = smallvec::SmallVec::<[u8; 256]>::new();
        for (chunk, record) in changes {
            let Some(record) = record else { return Ok(false) };
            tail.extend_from_slice(&geometry.entry(chunk, *record));
        }
        let last_key = geometry.past(&tail[tail.len() - geometry.stride()..][..geometry.key_len]);
        if self.bound.as_ref().is_some_and(|bound| origin(&last_key).gt(origin(bound))) {
            return Ok(false);
        }
        tail.extend_from_slice(&last_key);
        let stage = Stage::Entries { level: 0, is_count: false };
        writer.write(self.address + COUNT.start as u64, &(count as u16).to_le_bytes(), stage)?;
        let stage = stage_of_leaf_tail(writer, self.address, geometry.key_at(count).end);
        writer.write(old_key.address, &tail, stage)?;
        (self.count, self.record, self.commit) = (count, *record, writer.last_commit());
        self.chunk.copy_from_slice(last);
        Ok(true)
    }
}
