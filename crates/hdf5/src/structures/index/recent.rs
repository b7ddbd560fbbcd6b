//! The path through an extensible array or a version 1 B-tree that its last change took.
//!
//! The next append takes the same one. An open dataset holds it apart from the file's cache, so that a commit
//! costs the same for each dataset however many there are.

use std::sync::Arc;

use esker_error::Result;

use super::array::Draft;
use super::btree1::Edge;
use crate::format::extensible_array::Header;
use crate::journal::Stage;
use crate::pager::{Pager, Structure};

/// A larger block goes to the file's cache, which is bounded.
const LARGEST: usize = 4096;

#[derive(Default)]
pub struct Recent {
    pub header: Option<Header>,
    pub(super) edge: Option<Box<Edge>>,
    /// A block of each level from the leaves up, with its address.
    blocks: [Option<(u64, Arc<[u8]>)>; 3],
}

fn is_block((at, bytes): &(u64, Arc<[u8]>), what: Structure, address: u64, len: usize) -> bool {
    *at == address && bytes.len() == len && bytes.starts_with(what.signature)
}

impl Recent {
    pub fn block(&self, pager: &Pager, what: Structure, address: u64, len: usize) -> Result<Arc<[u8]>> {
        let held = self.blocks.iter().flatten().find(|block| is_block(block, what, address, len));
        held.map_or_else(|| pager.block(what, address, len), |(_, bytes)| Ok(bytes.clone()))
    }

    /// A node of a B-tree, if it is held.
    pub fn node(&self, address: u64) -> Option<Arc<[u8]>> {
        self.blocks.iter().flatten().find(|(at, _)| *at == address).map(|(_, bytes)| bytes.clone())
    }

    pub fn forget_node(&mut self, pager: &mut Pager, address: u64) {
        self.blocks.iter_mut().for_each(|held| drop(held.take_if(|(at, _)| *at == address)));
        pager.blocks.remove(address);
    }

    /// Notes what a node of a B-tree now holds. Only the right edge is kept apart from the file's cache.
    pub fn keep_node(&mut self, pager: &mut Pager, address: u64, bytes: Arc<[u8]>, edge: Option<u8>) {
        self.forget_node(pager, address);
        let len = bytes.len();
        match edge.and_then(|level| self.blocks.get_mut(usize::from(level))).filter(|_| len <= LARGEST) {
            Some(held) => *held = Some((address, bytes)),
            None => pager.blocks.insert(address, bytes, len),
        }
    }

    /// A block to change, which must come back through [`Recent::store`].
    pub fn load(&mut self, pager: &Pager, what: Structure, address: u64, len: usize) -> Result<Draft> {
        let held =
            self.blocks.iter_mut().find_map(|held| held.take_if(|block| is_block(block, what, address, len)));
        held.map_or_else(
            || Draft::load(pager, what, address, len),
            |(_, bytes)| Ok(Draft::of(address, bytes)),
        )
    }

    /// Stores a leaf, a branch or the root, and returns its address.
    pub fn store(&mut self, pager: &mut Pager, mut draft: Draft, stage: Stage) -> Result<u64> {
        if draft.bytes.len() > LARGEST {
            return draft.store(pager, stage);
        }
        if draft.seal() {
            pager.write(draft.address, &draft.bytes, stage)?;
        }
        let level = usize::from(stage > Stage::Leaf) + usize::from(stage > Stage::Branch);
        self.blocks[level] = Some((draft.address, draft.bytes));
        Ok(draft.address)
    }
}
