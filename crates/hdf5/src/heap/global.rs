//! Objects in the global heap: reading them, adding them, and reclaiming those that nothing names any more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use esker_error::{Result, error};

use crate::engine::Engine;
use crate::format::Extent;
use crate::format::global_heap::{Collection, HeapId};
use crate::journal::{Arena, Placement, Stage};

/// A writer's view of the global heap.
#[derive(Default)]
pub struct GlobalHeap {
    /// The collection that is being filled, and whether the journal lacks some of it.
    open: Option<(u64, Arc<Collection>, bool)>,
    /// Objects that commits have released, in collections that still hold others.
    dead: BTreeMap<u64, BTreeSet<u32>>,
    /// Objects that the open transaction has released.
    released: Vec<HeapId>,
}

impl GlobalHeap {
    pub fn rollback(&mut self) {
        self.open = None;
        self.released.clear();
    }

    pub fn release(&mut self, ids: impl IntoIterator<Item = HeapId>) {
        self.released.extend(ids);
    }
}

impl Engine {
    pub fn collection(&self, address: u64) -> Result<Arc<Collection>> {
        if let Some((_, open, _)) = self.staging.global_heap.open.as_ref().filter(|open| open.0 == address) {
            return Ok(open.clone());
        }
        if let Some(collection) = self.collections.get(address) {
            return Ok(collection);
        }
        let bytes = self.read_sized(address, |prefix| Collection::decode_len(prefix, self.sizes))?;
        let collection = Arc::new(Collection::decode(bytes, self.sizes)?);
        self.collections.insert(address, collection.clone(), collection.len + 24 * collection.count());
        Ok(collection)
    }

    pub fn with_heap_object<T>(&self, id: HeapId, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let HeapId { collection, index } = id;
        let objects = self.collection(collection)?;
        read(objects.get(index).ok_or_else(|| {
            error!(Damaged, "the global heap at address {collection} has no object {index}")
        })?)
    }

    pub fn add_heap_object(&mut self, object: &[u8]) -> Result<HeapId> {
        let sizes = self.sizes;
        if let Some((address, collection, changed)) = &mut self.staging.global_heap.open
            && let Some(index) = Arc::make_mut(collection).push(object, sizes)
        {
            *changed = true;
            return Ok(HeapId { collection: *address, index });
        }
        let mut collection = Collection::new(object.len(), sizes);
        let index = collection.push(object, sizes).expect("the collection was sized for it");
        // A collection that one object mostly fills is never added to.
        if 2 * object.len() > collection.len {
            return Ok(HeapId { collection: self.store(&collection.encode(sizes))?, index });
        }
        self.flush_global_heap()?;
        let address = self.allocate(collection.len as u64, Placement::Patched(Arena::Heaps))?;
        self.staging.global_heap.open = Some((address, Arc::new(collection), true));
        Ok(HeapId { collection: address, index })
    }

    fn flush_global_heap(&mut self) -> Result<()> {
        let Some((address, collection, changed @ true)) = &mut self.staging.global_heap.open else {
            return Ok(());
        };
        *changed = false;
        let (address, bytes) = (*address, collection.encode(self.sizes));
        self.collections.remove(address);
        // Before the data that names its new objects.
        self.write(address, &bytes, Stage::Heap)
    }

    /// Stores the open collection, and frees each one whose objects have all been released.
    pub fn settle_global_heap(&mut self) -> Result<()> {
        self.flush_global_heap()?;
        let mut released = std::mem::take(&mut self.staging.global_heap.released);
        released.sort_unstable_by_key(|id| id.collection);
        for ids in released.chunk_by(|a, b| a.collection == b.collection) {
            let address = ids[0].collection;
            let Some(collection) = crate::transaction::unless_damaged(self.collection(address))? else {
                continue;
            };
            let heap = &mut self.staging.global_heap;
            let dead = heap.dead.entry(address).or_default();
            dead.extend(ids.iter().map(|id| id.index).filter(|&index| collection.get(index).is_some()));
            if dead.len() == collection.count() {
                heap.dead.remove(&address);
                heap.open.take_if(|open| open.0 == address);
                self.free(Extent::new(address, collection.len as u64))?;
            }
        }
        Ok(())
    }

    /// Takes released objects out of their collections, so that a later writer can tell when those are empty.
    /// It needs a commit of its own, after the last that named them.
    pub fn compact_global_heap(&mut self) -> Result<()> {
        self.staging.global_heap.open = None;
        for (address, dead) in std::mem::take(&mut self.staging.global_heap.dead) {
            let collection = self.collection(address)?;
            if self.journal.volume().is_in_one_page(Extent::new(address, collection.len as u64)) {
                let bytes = collection.retain(|index| !dead.contains(&index), self.sizes).encode(self.sizes);
                self.collections.remove(address);
                self.write(address, &bytes, Stage::Heap)?;
            }
        }
        Ok(())
    }
}
