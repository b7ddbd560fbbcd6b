//! Writing drafts so that a reader without the log finds a valid tree after any write.
//!
//! A node that only gains children at its end, or whose children move, is patched. Any other is copied, with the
//! drafts under it, so that one pointer changes them all at once.

use std::cmp::Reverse;
use std::ops::Range;

use esker_error::Result;

use super::link::Seam;
use super::merge::Draft;
use super::{Edge, Geometry, origin};
use crate::format::btree1::COUNT;
use crate::format::{Extent, get_uint, put_uint};
use crate::journal::{Placement, Stage, WORD, Writer};
use crate::pager::Pager;
use crate::structures::index::Recent;

pub struct Storer<'a> {
    pub pager: &'a mut Pager,
    pub recent: &'a mut Recent,
    pub geometry: Geometry<'a>,
    pub had_root: bool,
    pub seams: Vec<Seam>,
}

pub struct Stored {
    pub address: u64,
    /// Whether it or a node under it is new, has moved or has gone.
    reshaped: bool,
}

/// The part of `range` from the first byte in which two nodes differ to the last.
fn difference(old: &[u8], new: &[u8], range: Range<usize>) -> Option<Range<usize>> {
    if old[range.clone()] == new[range.clone()] {
        return None;
    }
    let mut differing = range.filter(|&at| old[at] != new[at]);
    differing.next().map(|first| first..differing.next_back().unwrap_or(first) + 1)
}

pub fn part(address: u64, range: &Range<usize>) -> Extent {
    Extent::new(address + range.start as u64, range.len() as u64)
}

/// Whether a patch is seen whole or not at all. These nodes have no checksum by which a stock SWMR reader could tell
/// that it read during a write, so beside one only a word is safe.
pub fn is_atomic(writer: &Writer, patch: Extent) -> bool {
    writer.volume.is_in_one_page(patch) && (!writer.swmr || patch.address % WORD + patch.len <= WORD)
}

/// When to write what a leaf gains, up to `len`: before its count, or with it if they can go together.
pub fn stage_of_leaf_tail(writer: &Writer, leaf: u64, len: usize) -> Stage {
    match is_atomic(writer, part(leaf, &(0..len))) {
        true => Stage::Entries { level: 0, is_count: false },
        false => Stage::Bounds(Reverse(0)),
    }
}

impl Storer<'_> {
    pub fn free(&mut self, address: u64) -> Result<()> {
        self.pager.free(Extent::new(address, self.geometry.node_len()))
    }

    /// The parts of a node's old entries that change.
    fn changed_entries<'a>(
        &self,
        old: &'a [u8],
        new: &'a [u8],
    ) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let (start, stride) = (self.geometry.key_at(0).start, self.geometry.stride());
        let end = old.len() - self.geometry.key_len;
        let entries = if old[start..end] == new[start..end] { 0..0 } else { start..end };
        entries.step_by(stride).filter_map(move |at| difference(old, new, at..at + stride))
    }

    /// Whether the node that a draft replaces can be patched into it.
    fn can_patch(&mut self, draft: &Draft) -> Result<bool> {
        let Some((address, old)) = draft.old.as_ref().filter(|_| draft.extends) else { return Ok(false) };
        let (geometry, new, count) = (self.geometry, &draft.bytes, get_uint(&old[COUNT]) as usize);
        let (last_key, mut entries) = (geometry.key_at(count), self.changed_entries(old, new));
        let writer = &*self.pager.journal.writer()?;
        let (atomic, node) =
            (|range| is_atomic(writer, part(*address, &range)), Extent::new(*address, geometry.node_len()));
        // A second change in one transaction would upset the order of the first's patches.
        let is_committed = count > 0 && !writer.is_fresh(node) && !writer.is_patched(node);
        // A leaf's last key is past its last chunk on every axis, so any mix of old words and new still bounds that.
        let has_whole_words = draft.level() == 0 && count > 0 && address % WORD == 0;
        let mixes_safely = has_whole_words && {
            let past = geometry.past(&old[geometry.key_at(count - 1)]);
            draft.at_edge && origin(&old[last_key.clone()]).eq(origin(&past))
        };
        let key_is_safe = difference(old, new, last_key).is_none_or(|range| mixes_safely || atomic(range));
        // Until its count admits them, new children make the last key loose, which only the right edge can bear.
        let can_grow = draft.at_edge || (draft.level() == 0 && atomic(0..new.len()));
        let count_is_safe = difference(old, new, COUNT).is_none_or(|range| can_grow && atomic(range));
        let children_are_safe = match draft.level() {
            0 => entries.all(atomic),
            _ => draft.children.iter().all(|(at, _)| *at >= count || atomic(geometry.child_at(*at))),
        };
        Ok(is_committed && key_is_safe && children_are_safe && count_is_safe)
    }

    /// Stores a draft and those under it. `copy` says that its parent is copied.
    pub fn store(&mut self, mut draft: Draft, copy: bool) -> Result<Stored> {
        let (geometry, copy) = (self.geometry, copy || !self.can_patch(&draft)?);
        let mut reshaped = smallvec::SmallVec::<[usize; 4]>::new();
        for (at, child) in std::mem::take(&mut draft.children) {
            let stored = self.store(child, copy)?;
            put_uint(&mut draft.bytes[geometry.child_at(at)], stored.address);
            reshaped.extend(stored.reshaped.then_some(at));
        }
        // A child that has gone needs no seam of its own: what lay to its left has a new last key, and is copied.
        let mut seams: Vec<_> = reshaped.iter().flat_map(|&at| [at, at + 1]).collect();
        seams.dedup();
        let child = |at| Some(get_uint(&draft.bytes[geometry.child_at(at)]));
        let inner = seams.into_iter().filter(|at| (1..draft.count()).contains(at));
        self.seams.extend(inner.map(|at| [child(at - 1), child(at)]));

        let address = match &draft.old {
            Some((address, old)) if !copy => self.patch(*address, old, &draft).map(|()| *address)?,
            _ => self.copy(&mut draft)?,
        };
        // Drafts come from left to right, and children first.
        if draft.at_edge && draft.level() == 0 {
            let (leaf, commit) =
                (geometry.node(&draft.bytes, None)?, self.pager.journal.writer()?.last_commit());
            self.recent.edge = Some(Box::new(Edge::new(geometry, address, &leaf, commit)));
        } else if let Some(edge) = self.recent.edge.as_mut().filter(|_| draft.at_edge && draft.level() == 1) {
            edge.bound = Some(draft.bytes[geometry.key_at(draft.count())].into());
        }
        let edge = draft.at_edge.then(|| draft.level());
        self.recent.keep_node(self.pager, address, draft.bytes.into(), edge);
        Ok(Stored { address, reshaped: copy || !reshaped.is_empty() })
    }

    fn copy(&mut self, draft: &mut Draft) -> Result<u64> {
        // Space that this transaction took is free again at once, and is the first choice for the copy.
        draft.old.as_ref().map_or(Ok(()), |(address, _)| self.free(*address))?;
        let (used, len) = (draft.bytes.len(), self.geometry.node_len());
        // A leaf that an append has begun lies with those of other datasets, and not among the nodes that are full.
        let grows = self.had_root && draft.at_edge && draft.old.is_none() && draft.level() == 0;
        let address =
            self.pager.allocate(len, if grows { Placement::GrowingLeaves } else { Placement::Words })?;
        draft.bytes.resize(len as usize, 0);
        self.pager.write(address, &draft.bytes, Stage::Data)?;
        draft.bytes.truncate(used);
        Ok(address)
    }

    fn patch(&mut self, address: u64, old: &[u8], draft: &Draft) -> Result<()> {
        let (new, level) = (&draft.bytes, draft.level());
        let tail = old.len() - self.geometry.key_len..new.len();
        let (mut entries, stage) =
            (self.changed_entries(old, new), |is_count| Stage::Entries { level, is_count });
        let writer = self.pager.journal.writer()?;
        let write = |writer: &mut Writer, range: Range<usize>, stage| {
            writer.write(address + range.start as u64, &new[range], stage)
        };
        if old[tail.start..] != new[tail.start..] {
            let stage = match level {
                0 => stage_of_leaf_tail(writer, address, new.len()),
                // A branch's last key is lowered only after its children's.
                _ if origin(&new[tail.start..old.len()]).lt(origin(&old[tail.start..])) => stage(false),
                _ => Stage::Bounds(Reverse(level)),
            };
            write(writer, tail, stage)?;
        }
        entries.try_for_each(|range| write(writer, range, stage(false)))?;
        difference(old, new, COUNT).map_or(Ok(()), |count| write(writer, count, stage(level > 0)))
    }
}
