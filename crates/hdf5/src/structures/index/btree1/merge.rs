//! Working out, in memory, the nodes that a list of changes makes of a tree.
//!
//! The stock library's insertion can lose chunks unless the keys are tight, so they stay so: a node's first key is
//! its parent's key for it, and its last is the first of the next node. Only on the right edge may a parent reach further.

use std::sync::Arc;

use esker_error::{Result, ensure};
use smallvec::SmallVec;

use super::{Geometry, Key, ORIGIN, advanced, origin, record};
use crate::format::btree1::{self, Node};
use crate::format::{get_uint, put_uint};
use crate::pager::Pager;
use crate::structures::index::{Change, Recent, Record};

/// A node as it will be.
pub struct Draft {
    /// All that is in use, but for the siblings and the addresses of `children`.
    pub bytes: Vec<u8>,
    /// The children that are drafts too, each with its number.
    pub children: Vec<(usize, Draft)>,
    /// The address and the bytes of the node that it replaces.
    pub old: Option<(u64, Arc<[u8]>)>,
    /// Whether it has the old node's children in their old places, with all that was under them.
    pub extends: bool,
    /// Whether it is made from the last node of its level.
    pub at_edge: bool,
}

/// What becomes of one node: none if it is left empty, and several if it overflows.
type Drafts = SmallVec<[Draft; 1]>;

impl Draft {
    fn new(geometry: Geometry<'_>, level: u8, room: usize) -> Self {
        let bytes = btree1::start_chunk_node(level, geometry.sizes, geometry.key_at(room).end);
        Self { bytes, children: Vec::new(), old: None, extends: true, at_edge: false }
    }

    pub fn level(&self) -> u8 {
        self.bytes[btree1::LEVEL]
    }

    pub fn count(&self) -> usize {
        get_uint(&self.bytes[btree1::COUNT]) as usize
    }

    /// How many children a draft has so far, while it lacks its last key.
    fn filled(&self, geometry: Geometry<'_>) -> usize {
        (self.bytes.len() - geometry.key_at(0).start) / geometry.stride()
    }

    /// Adds a child, under the `old` key if that has the same origin: the size in a parent's key means nothing.
    fn adopt(&mut self, geometry: Geometry<'_>, child: Self, old: Option<&[u8]>) {
        let (number, key) = (self.filled(geometry), &child.bytes[geometry.key_at(0)]);
        self.bytes.extend_from_slice(old.filter(|old| same_origin(old, key)).unwrap_or(key));
        self.bytes.resize(geometry.child_at(number).end, 0);
        self.children.push((number, child));
    }

    fn end_with(&mut self, geometry: Geometry<'_>, key: &[u8]) {
        let count = self.filled(geometry);
        put_uint(&mut self.bytes[btree1::COUNT], count as u64);
        self.bytes.extend_from_slice(key);
    }
}

fn same_origin(a: &[u8], b: &[u8]) -> bool {
    a[ORIGIN..] == b[ORIGIN..]
}

pub struct Merger<'a> {
    pub pager: &'a Pager,
    pub recent: &'a Recent,
    pub geometry: Geometry<'a>,
    pub replaced: &'a mut Vec<Record>,
    /// The nodes that were left empty.
    pub dropped: Vec<u64>,
}

impl Merger<'_> {
    pub fn merge_root(&mut self, root: Option<u64>, changes: &[Change]) -> Result<Option<Draft>> {
        let mut drafts = self.merge(root, None, changes, None)?;
        while drafts.len() > 1 {
            let mut parent = Draft::new(self.geometry, drafts[0].level() + 1, drafts.len());
            drafts.into_iter().for_each(|child| parent.adopt(self.geometry, child, None));
            let last_key = self.last_key(&parent, None);
            parent.at_edge = true;
            drafts = self.split(parent, &last_key, 0);
        }
        Ok(drafts.pop())
    }

    /// Merges `changes` into the node at `address`. `next` is the first key of the node after it, if there is one.
    fn merge(
        &mut self,
        address: Option<u64>,
        parent: Option<u8>,
        changes: &[Change],
        next: Option<&[u8]>,
    ) -> Result<Drafts> {
        let geometry = self.geometry;
        let bytes = match address {
            Some(address) => geometry.load(self.pager, self.recent, address)?,
            None => btree1::start_chunk_node(0, geometry.sizes, 0).into(),
        };
        let node = geometry.node(&bytes, parent)?;
        let count = node.count;
        let sound = count <= geometry.capacity && (count > 0 || node.level == 0);
        ensure!(sound, Damaged, "damaged B-tree node: it has {count} children");
        let mut draft = match node.level {
            0 => self.merge_leaf(&node, changes),
            _ => self.merge_branch(&node, changes, next)?,
        };
        if draft.filled(geometry) == 0 {
            self.dropped.extend(address);
            return Ok(Drafts::new());
        }
        let old_key = (count > 0).then(|| node.key(count));
        let key = next.map_or_else(|| self.last_key(&draft, old_key), Key::from_slice);
        let key = old_key.filter(|old| same_origin(old, &key)).map_or(key, Key::from_slice);
        (draft.old, draft.at_edge) = (address.map(|address| (address, bytes)), next.is_none());
        Ok(self.split(draft, &key, count))
    }

    fn merge_leaf(&mut self, node: &Node<'_>, changes: &[Change]) -> Draft {
        let geometry = self.geometry;
        let (mut draft, mut done) = (Draft::new(geometry, 0, node.count + changes.len()), 0);
        for (chunk, new) in changes {
            let found = geometry.search(node, done..node.count, chunk);
            let (Ok(at) | Err(at)) = found;
            draft.bytes.extend_from_slice(node.entries(done..at));
            done = at + usize::from(found.is_ok());
            self.replaced.extend(found.ok().map(|at| record(node.key(at), node.child(at))));
            draft.extends &= found.is_ok() == new.is_some() || at == node.count;
            new.inspect(|&record| draft.bytes.extend_from_slice(&geometry.entry(chunk, record)));
        }
        draft.bytes.extend_from_slice(node.entries(done..node.count));
        draft
    }

    fn merge_branch(
        &mut self,
        node: &Node<'_>,
        mut changes: &[Change],
        next: Option<&[u8]>,
    ) -> Result<Draft> {
        let geometry = self.geometry;
        // From right to left, since a child's last key comes from the child after it.
        let mut merged = SmallVec::<[(usize, Drafts); 1]>::new();
        let mut next_has_changed = next.is_some_and(|next| !same_origin(next, node.key(node.count)));
        let (mut end, mut next) = (node.count, next.map(Key::from_slice));
        while end > 0 {
            let at = match changes.last() {
                _ if next_has_changed => end - 1,
                Some((chunk, _)) => geometry.route(node, end, chunk),
                None => break,
            };
            if at + 1 < end {
                next = Some(node.key(at + 1).into());
            }
            let precedes = |(chunk, _): &Change| at > 0 && geometry.compare(node.key(at), chunk).is_gt();
            let (earlier, own) = changes.split_at(changes.partition_point(precedes));
            let drafts = self.merge(Some(node.child(at)), Some(node.level), own, next.as_deref())?;
            let first = drafts.first().map(|first| &first.bytes[geometry.key_at(0)]);
            next_has_changed = first.is_none_or(|first| !same_origin(first, node.key(at)));
            (next, changes, end) = (first.map(Key::from_slice).or(next), earlier, at);
            merged.push((at, drafts));
        }

        let (mut draft, mut done) = (Draft::new(geometry, node.level, node.count + 1), 0);
        for (at, drafts) in merged.into_iter().rev() {
            draft.bytes.extend_from_slice(node.entries(done..at));
            done = at + 1;
            draft.extends &= drafts.first().is_some_and(|first| {
                let stays = same_origin(&first.bytes[geometry.key_at(0)], node.key(at));
                stays && (drafts.len() == 1 || (first.extends && done == node.count))
            });
            drafts.into_iter().for_each(|child| draft.adopt(geometry, child, Some(node.key(at))));
        }
        draft.bytes.extend_from_slice(node.entries(done..node.count));
        Ok(draft)
    }

    /// The key that ends a level.
    fn last_key(&self, draft: &Draft, old: Option<&[u8]>) -> Key {
        let (geometry, last) = (self.geometry, draft.filled(self.geometry) - 1);
        if draft.level() == 0 {
            return geometry.past(&draft.bytes[geometry.key_at(last)]);
        }
        let child = draft.children.last().filter(|(number, _)| *number == last);
        match (child.map(|(_, child)| &child.bytes[geometry.key_at(child.count())]), old) {
            // With room to spare, most appends change the leaf alone.
            (Some(needed), Some(old)) if origin(needed).gt(origin(old)) => {
                let spare = geometry.chunk_shape[0].saturating_mul(geometry.capacity as u64);
                advanced(needed, [spare].into_iter().chain(std::iter::repeat(0)))
            }
            (needed, old) => old.or(needed).expect("a new branch has only new children").into(),
        }
    }

    /// Ends a draft with `last_key`, in as many nodes as it needs. Appending fills each before it starts the next.
    fn split(&self, mut whole: Draft, last_key: &[u8], old_count: usize) -> Drafts {
        let (geometry, count) = (self.geometry, whole.filled(self.geometry));
        let (mut drafts, nodes) = (Drafts::new(), count.div_ceil(geometry.capacity));
        let appends = whole.at_edge && whole.extends;
        let mut key = Key::from_slice(last_key);
        for number in (1..nodes).rev() {
            let start = if appends { number * geometry.capacity } else { number * count / nodes };
            let mut part = Draft::new(geometry, whole.level(), whole.filled(geometry) - start);
            part.bytes.extend(whole.bytes.drain(geometry.key_at(start).start..));
            let moved = whole.children.drain(whole.children.partition_point(|(at, _)| *at < start)..);
            part.children = moved.map(|(at, child)| (at - start, child)).collect();
            part.at_edge = whole.at_edge;
            part.end_with(geometry, &key);
            key = part.bytes[geometry.key_at(0)].into();
            whole.extends &= start >= old_count;
            drafts.push(part);
        }
        whole.end_with(geometry, &key);
        drafts.push(whole);
        drafts.reverse();
        drafts
    }
}
