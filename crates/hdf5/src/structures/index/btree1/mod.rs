//! The version 1 B-tree of chunks, which every reader of HDF5 knows.
//!
//! A change has three steps: `merge` works out the nodes in memory, `store` writes each in place or as a copy, and
//! `link` mends the pointers between siblings. `docs/protocol-hdf5.md` says why a kill leaves a valid tree.

mod edge;
mod link;
mod merge;
mod store;

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use esker_array::Dims;
use esker_error::{Result, ensure};
use smallvec::SmallVec;

pub use edge::Edge;
pub use link::check_siblings;

use super::{Change, Grid, Recent, Record};
use crate::format::btree1::{self, Node};
use crate::format::{Sizes, get_uint, put_uint};
use crate::pager::{Pager, Walk};
use crate::structures::btree::old::OldTree;

/// What the nodes of one tree have in common.
///
/// A key is a chunk's size and filter mask, then its origin: its first element, with one more axis of zero.
#[derive(Clone, Copy)]
struct Geometry<'a> {
    sizes: Sizes,
    chunk_shape: &'a [u64],
    element_size: u64,
    key_len: usize,
    /// The most children in a node, for all of which it has room.
    capacity: usize,
}

type Key = SmallVec<[u8; 64]>;

/// Where a key's origin begins.
const ORIGIN: usize = 8;

fn origin(key: &[u8]) -> impl Iterator<Item = u64> {
    key[ORIGIN..].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// A key whose origin lies further along each axis, where that can be.
fn advanced(key: &[u8], steps: impl Iterator<Item = u64>) -> Key {
    let mut advanced = Key::from_elem(0, key.len());
    for (word, (at, step)) in advanced[ORIGIN..].as_chunks_mut().0.iter_mut().zip(origin(key).zip(steps)) {
        *word = at.checked_add(step).unwrap_or(at).to_le_bytes();
    }
    advanced
}

fn record(key: &[u8], address: u64) -> Record {
    Record { address, size: get_uint(&key[..4]), skipped: get_uint(&key[4..8]) as u32 }
}

impl<'a> Geometry<'a> {
    fn new(pager: &Pager, grid: &Grid<'a>) -> Self {
        Self {
            sizes: pager.sizes,
            chunk_shape: &grid.chunking.shape,
            element_size: grid.chunking.element_size,
            key_len: ORIGIN + 8 * (grid.chunking.shape.len() + 1),
            capacity: 2 * usize::from(pager.superblock.chunk_tree_k),
        }
    }

    fn stride(self) -> usize {
        self.key_len + self.sizes.of_address()
    }

    /// Where a node has key `n`, after which comes child `n`.
    fn key_at(self, n: usize) -> Range<usize> {
        let start = btree1::header_len(self.sizes) + n * self.stride();
        start..start + self.key_len
    }

    fn child_at(self, n: usize) -> Range<usize> {
        self.key_at(n).end..self.key_at(n + 1).start
    }

    fn node_len(self) -> u64 {
        self.key_at(self.capacity).end as u64
    }

    fn chunk(self, key: &[u8]) -> Dims {
        origin(key).zip(self.chunk_shape).map(|(origin, len)| origin / len).collect()
    }

    /// A leaf's key and child for a chunk.
    fn entry(self, chunk: &[u64], Record { address, size, skipped }: Record) -> Key {
        let mut entry = Key::from_elem(0, self.stride());
        let (key, child) = entry.split_at_mut(self.key_len);
        let (first, origin) = key.as_chunks_mut().0.split_at_mut(1);
        first[0] = (size | u64::from(skipped) << 32).to_le_bytes();
        for (word, (at, len)) in origin.iter_mut().zip(chunk.iter().zip(self.chunk_shape)) {
            *word = at.saturating_mul(*len).to_le_bytes();
        }
        put_uint(child, address);
        entry
    }

    /// The key that ends the last leaf. As in the stock library, it is one chunk past the last along every axis.
    fn past(self, last: &[u8]) -> Key {
        advanced(last, self.chunk_shape.iter().copied().chain([self.element_size]))
    }

    /// The bytes of a node that are in use.
    fn load(self, pager: &Pager, recent: &Recent, address: u64) -> Result<Arc<[u8]>> {
        let stored = || OldTree { address, key_len: self.key_len }.bytes(pager, address);
        recent.node(address).map_or_else(stored, Ok)
    }

    fn node(self, bytes: &[u8], parent: Option<u8>) -> Result<Node<'_>> {
        Node::decode(bytes, self.sizes, self.key_len, parent)
    }

    fn compare(self, key: &[u8], chunk: &[u64]) -> Ordering {
        let wanted = chunk.iter().zip(self.chunk_shape).map(|(at, len)| at.saturating_mul(*len));
        let mut axes = origin(key).zip(wanted).map(|(stored, wanted)| stored.cmp(&wanted));
        axes.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Which of some keys is that of `chunk`, or else where that would go.
    fn search(self, node: &Node<'_>, mut keys: Range<usize>, chunk: &[u64]) -> Result<usize, usize> {
        while !keys.is_empty() {
            let middle = keys.start.midpoint(keys.end);
            match self.compare(node.key(middle), chunk) {
                Ordering::Less => keys.start = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => keys.end = middle,
            }
        }
        Err(keys.start)
    }

    /// Which of the first `count` children `chunk` belongs to. The first takes whatever precedes the second.
    fn route(self, node: &Node<'_>, count: usize, chunk: &[u64]) -> usize {
        self.search(node, 1..count, chunk).unwrap_or_else(|next| next - 1)
    }
}

/// Looks chunks up. A read takes them in order, so it starts from the last that it found.
pub struct Search {
    root: u64,
    last: Option<(Arc<[u8]>, usize)>,
}

impl Search {
    pub fn new(root: u64) -> Self {
        Self { root, last: None }
    }

    pub fn find(
        &mut self,
        pager: &Pager,
        grid: &Grid<'_>,
        recent: &Recent,
        chunk: &[u64],
    ) -> Result<Option<Record>> {
        if let Some(edge) = recent.edge.as_ref().filter(|edge| *chunk >= *edge.chunk) {
            return Ok((*chunk == *edge.chunk).then_some(edge.record));
        }
        let geometry = Geometry::new(pager, grid);
        if let Some((leaf, at)) = &mut self.last {
            let node = geometry.node(leaf, None)?;
            let is_next = *at + 1 < node.count && geometry.compare(node.key(*at + 1), chunk).is_eq();
            match if is_next { Ok(*at + 1) } else { geometry.search(&node, 0..node.count, chunk) } {
                Ok(found) => {
                    *at = found;
                    return Ok(Some(record(node.key(found), node.child(found))));
                }
                Err(next) if (1..node.count).contains(&next) => return Ok(None),
                Err(_) => {}
            }
        }
        let (mut address, mut parent) = (self.root, None);
        loop {
            let bytes = geometry.load(pager, recent, address)?;
            let node = geometry.node(&bytes, parent)?;
            if node.level == 0 || node.count == 0 {
                let at = geometry.search(&node, 0..node.count, chunk);
                let found = at.ok().map(|at| record(node.key(at), node.child(at)));
                self.last = Some((bytes, at.unwrap_or(0)));
                return Ok(found);
            }
            (address, parent) = (node.child(geometry.route(&node, node.count, chunk)), Some(node.level));
        }
    }
}

pub fn walk(
    pager: &Pager,
    grid: &Grid<'_>,
    address: u64,
    walk: &mut Walk,
    visit: &mut dyn FnMut(Dims, Record) -> Result<()>,
) -> Result<()> {
    let (geometry, first) = (Geometry::new(pager, grid), walk.blocks.len());
    OldTree { address, key_len: geometry.key_len }
        .walk(pager, walk, &mut |_, key, address| visit(geometry.chunk(key), record(key, address)))?;
    walk.blocks[first..].iter_mut().for_each(|node| node.len = node.len.max(geometry.node_len()));
    Ok(())
}

/// Applies `changes`, which are in row-major order, and returns the root's address if any chunk is left.
pub fn update(
    pager: &mut Pager,
    grid: &Grid<'_>,
    recent: &mut Recent,
    changes: &[Change],
    replaced: &mut Vec<Record>,
) -> Result<Option<u64>> {
    let geometry = Geometry::new(pager, grid);
    let sound = (2..=usize::from(u16::MAX)).contains(&geometry.capacity);
    ensure!(sound, Damaged, "damaged superblock: a B-tree node cannot have {} children", geometry.capacity);
    if let Some(edge) = &mut recent.edge
        && edge.append(pager, geometry, changes)?
    {
        let leaf = edge.address;
        recent.forget_node(pager, leaf);
        return Ok(grid.chunking.address);
    }
    recent.edge = None;
    let mut merger = merge::Merger { pager, recent, geometry, replaced, dropped: Vec::new() };
    let (root, dropped) = (merger.merge_root(grid.chunking.address, changes)?, merger.dropped);
    let mut storer = store::Storer {
        pager,
        recent,
        geometry,
        had_root: grid.chunking.address.is_some(),
        seams: Vec::new(),
    };
    dropped.iter().try_for_each(|&address| storer.free(address))?;
    let Some(root) = root else { return Ok(None) };
    let (address, mut seams) = (storer.store(root, false)?.address, storer.seams);
    if !dropped.is_empty() {
        seams.extend([[None, Some(address)], [Some(address), None]]);
    }
    seams.into_iter().try_for_each(|seam| link::link(pager, geometry, seam))?;
    Ok(Some(address))
}
