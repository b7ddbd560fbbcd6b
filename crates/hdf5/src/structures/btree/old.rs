//! Searching and walking version 1 B-trees, of links or of chunks.

use std::sync::Arc;

use esker_error::Result;

use crate::format::btree1::Node;
use crate::pager::{Pager, Structure, Walk};

#[derive(Clone, Copy)]
pub struct OldTree {
    pub address: u64,
    pub key_len: usize,
}

/// Takes the key before a leaf's child, and the child's address.
type Visit<'a> = dyn FnMut(&mut Walk, &[u8], u64) -> Result<()> + 'a;

impl OldTree {
    pub fn bytes(&self, pager: &Pager, address: u64) -> Result<Arc<[u8]>> {
        let len = |prefix: &[u8]| Node::len(prefix, pager.sizes, self.key_len);
        pager.sized_block(Structure::unsealed("B-tree node", b"TREE"), address, len)
    }

    /// Follows the last child whose key passes `precedes`, and gives `found` that key and child at the leaf.
    pub fn find<T>(
        &self,
        pager: &Pager,
        mut precedes: impl FnMut(&[u8]) -> Result<bool>,
        found: impl FnOnce(&[u8], u64) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (mut address, mut parent) = (self.address, None);
        loop {
            let bytes = self.bytes(pager, address)?;
            let node = Node::decode(&bytes, pager.sizes, self.key_len, parent)?;
            if node.count == 0 {
                return Ok(None);
            }
            // The first key is never compared: whatever precedes the second belongs to the first child.
            let (mut low, mut high) = (0, node.count);
            while high - low > 1 {
                let middle = low.midpoint(high);
                if precedes(node.key(middle))? { low = middle } else { high = middle }
            }
            if node.level == 0 {
                return found(node.key(low), node.child(low));
            }
            (address, parent) = (node.child(low), Some(node.level));
        }
    }

    pub fn walk(&self, pager: &Pager, walk: &mut Walk, visit: &mut Visit<'_>) -> Result<()> {
        self.descend(pager, self.address, None, walk, visit)
    }

    fn descend(
        &self,
        pager: &Pager,
        address: u64,
        parent: Option<u8>,
        walk: &mut Walk,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let bytes = self.bytes(pager, address)?;
        walk.enter(address, bytes.len() as u64)?;
        let node = Node::decode(&bytes, pager.sizes, self.key_len, parent)?;
        (0..node.count).try_for_each(|n| match node.level {
            0 => visit(walk, node.key(n), node.child(n)),
            level => self.descend(pager, node.child(n), Some(level), walk, visit),
        })
    }
}
