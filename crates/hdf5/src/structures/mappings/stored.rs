//! Mappings in the global heap. They stay decoded and indexed for a while after their dataset's last handle has gone,
//! so that opening it for each small read does not cost all of them each time.

use std::sync::Arc;

use esker_error::Result;

use super::Mappings;
use crate::format::global_heap::HeapId;
use crate::pager::{Cache, Pager};
use crate::structures::heap::global::GlobalHeap;

/// By the address of their collection, with their index in it.
pub struct StoredMappings(pub Cache<(u32, Arc<Mappings>)>);

impl StoredMappings {
    pub fn get(&self, pager: &Pager, heap: &GlobalHeap, id: HeapId) -> Result<Arc<Mappings>> {
        if let Some(known) = self.0.get(id.collection).filter(|known| known.0 == id.index) {
            return Ok(known.1.clone());
        }
        heap.with_heap_object(pager, id, |bytes| {
            let mappings = Arc::new(Mappings::decode(bytes, pager.sizes)?);
            self.keep(id, &mappings, bytes.len());
            Ok(mappings)
        })
    }

    pub fn add(&self, pager: &mut Pager, heap: &mut GlobalHeap, mappings: &Arc<Mappings>) -> Result<HeapId> {
        let bytes = mappings.encode(pager.sizes)?;
        heap.add_heap_object(pager, &bytes).inspect(|&id| self.keep(id, mappings, bytes.len()))
    }

    fn keep(&self, id: HeapId, mappings: &Arc<Mappings>, stored_len: usize) {
        // The index takes about as much again.
        self.0.insert(id.collection, Arc::new((id.index, mappings.clone())), 2 * stored_len);
    }
}
