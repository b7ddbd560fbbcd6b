//! The path through an extensible array that its last change took.
//!
//! The next append takes the same one. An open dataset holds it apart from the file's cache, so that a commit
//! costs the same for each dataset however many there are.

use std::sync::Arc;

use esker_error::Result;

use super::array::Draft;
use crate::engine::{Engine, Structure};
use crate::format::extensible_array::Header;
use crate::journal::Stage;

/// A larger block goes to the file's cache, which is bounded.
const LARGEST: usize = 4096;

#[derive(Default)]
pub struct Recent {
    pub header: Option<Header>,
    /// A data block, a super block and the index block, each with its address.
    blocks: [Option<(u64, Arc<[u8]>)>; 3],
}

fn is_block((at, bytes): &(u64, Arc<[u8]>), what: Structure, address: u64, len: usize) -> bool {
    *at == address && bytes.len() == len && bytes.starts_with(what.signature)
}

impl Recent {
    pub fn block(&self, engine: &Engine, what: Structure, address: u64, len: usize) -> Result<Arc<[u8]>> {
        let held = self.blocks.iter().flatten().find(|block| is_block(block, what, address, len));
        held.map_or_else(|| engine.block(what, address, len), |(_, bytes)| Ok(bytes.clone()))
    }

    /// A block to change, which must come back through [`Recent::store`].
    pub fn load(&mut self, engine: &Engine, what: Structure, address: u64, len: usize) -> Result<Draft> {
        let held =
            self.blocks.iter_mut().find_map(|held| held.take_if(|block| is_block(block, what, address, len)));
        held.map_or_else(
            || Draft::load(engine, what, address, len),
            |(_, bytes)| Ok(Draft::of(address, bytes)),
        )
    }

    /// Stores a leaf, a branch or the root, and returns its address.
    pub fn store(&mut self, engine: &mut Engine, mut draft: Draft, stage: Stage) -> Result<u64> {
        if draft.bytes.len() > LARGEST {
            return draft.store(engine, stage);
        }
        if draft.seal() {
            engine.write(draft.address, &draft.bytes, stage)?;
        }
        self.blocks[stage as usize - Stage::Leaf as usize] = Some((draft.address, draft.bytes));
        Ok(draft.address)
    }
}
