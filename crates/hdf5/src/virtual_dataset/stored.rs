//! Mappings in the global heap. They stay decoded and indexed for a while after their dataset's last handle has gone,
//! so that opening it for each small read does not cost all of them each time.

use std::sync::Arc;

use esker_error::Result;

use crate::engine::Engine;
use crate::format::global_heap::HeapId;
use crate::format::mappings::Mappings;

impl Engine {
    pub fn stored_mappings(&self, id: HeapId) -> Result<Arc<Mappings>> {
        if let Some(known) = self.mappings.get(id.collection).filter(|known| known.0 == id.index) {
            return Ok(known.1.clone());
        }
        self.with_heap_object(id, |bytes| {
            let mappings = Arc::new(Mappings::decode(bytes, self.sizes)?);
            self.keep_mappings(id, &mappings, bytes.len());
            Ok(mappings)
        })
    }

    pub fn add_mappings(&mut self, mappings: &Arc<Mappings>) -> Result<HeapId> {
        let bytes = mappings.encode(self.sizes)?;
        self.add_heap_object(&bytes).inspect(|&id| self.keep_mappings(id, mappings, bytes.len()))
    }

    fn keep_mappings(&self, id: HeapId, mappings: &Arc<Mappings>, stored_len: usize) {
        // The index takes about as much again.
        self.mappings.insert(id.collection, Arc::new((id.index, mappings.clone())), 2 * stored_len);
    }
}
