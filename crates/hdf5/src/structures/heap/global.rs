//! Objects in the global heap: reading them, adding them, and reclaiming those that nothing names any more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use esker_error::{Result, error};

use crate::format::Extent;
use crate::format::global_heap::{Collection, HeapId};
use crate::journal::{Arena, Placement, Stage};
use crate::pager::{Cache, Pager, unless_damaged};

pub struct GlobalHeap {
    collections: Cache<Collection>,
    /// The collection that is being filled, and whether the journal lacks some of it.
    open: Option<(u64, Arc<Collection>, bool)>,
    /// Objects that commits have released, in collections that still hold others.
    dead: BTreeMap<u64, BTreeSet<u32>>,
    /// Objects that the open transaction has released.
    released: Vec<HeapId>,
}

impl GlobalHeap {
    /// It keeps at most `cache` bytes of the collections that it has read.
    pub fn new(cache: usize) -> Self {
        Self { collections: Cache::new(cache), open: None, dead: BTreeMap::new(), released: Vec::new() }
    }

    /// Forgets what was read, and what the open transaction did.
    pub fn forget(&mut self) {
        self.collections.clear();
        self.open = None;
        self.released.clear();
    }

    pub fn release(&mut self, ids: impl IntoIterator<Item = HeapId>) {
        self.released.extend(ids);
    }

    pub fn collection(&self, pager: &Pager, address: u64) -> Result<Arc<Collection>> {
        if let Some((_, open, _)) = self.open.as_ref().filter(|open| open.0 == address) {
            return Ok(open.clone());
        }
        if let Some(collection) = self.collections.get(address) {
            return Ok(collection);
        }
        let bytes = pager.read_sized(address, |prefix| Collection::decode_len(prefix, pager.sizes))?;
        let collection = Arc::new(Collection::decode(bytes, pager.sizes)?);
        self.collections.insert(address, collection.clone(), collection.len + 24 * collection.count());
        Ok(collection)
    }

    pub fn with_heap_object<T>(
        &self,
        pager: &Pager,
        id: HeapId,
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let HeapId { collection, index } = id;
        let objects = self.collection(pager, collection)?;
        read(objects.get(index).ok_or_else(|| {
            error!(Damaged, "the global heap at address {collection} has no object {index}")
        })?)
    }

    pub fn add_heap_object(&mut self, pager: &mut Pager, object: &[u8]) -> Result<HeapId> {
        let sizes = pager.sizes;
        if let Some((address, collection, changed)) = &mut self.open
            && let Some(index) = Arc::make_mut(collection).push(object, sizes)
        {
            *changed = true;
            return Ok(HeapId { collection: *address, index });
        }
        let mut collection = Collection::new(object.len(), sizes);
        let index = collection.push(object, sizes).expect("the collection was sized for it");
        // A collection that one object mostly fills is never added to.
        if 2 * object.len() > collection.len {
            let address = pager.allocate(collection.len as u64, Placement::Heap)?;
            pager.write(address, &collection.encode(sizes), Stage::Leaf)?;
            self.collections.remove(address);
            return Ok(HeapId { collection: address, index });
        }
        self.flush(pager)?;
        let address = pager.allocate(collection.len as u64, Placement::Patched(Arena::Heaps))?;
        self.open = Some((address, Arc::new(collection), true));
        Ok(HeapId { collection: address, index })
    }

    /// In a file that has its metadata first, the objects that are added from now on are values.
    pub fn begin_values(&mut self, pager: &mut Pager) -> Result<()> {
        self.flush(pager)?;
        self.open = None;
        pager.journal.writer().map(|writer| writer.begin_values())
    }

    fn flush(&mut self, pager: &mut Pager) -> Result<()> {
        let Some((address, collection, changed @ true)) = &mut self.open else {
            return Ok(());
        };
        *changed = false;
        let (address, bytes) = (*address, collection.encode(pager.sizes));
        self.collections.remove(address);
        // Before the data that names its new objects.
        pager.write(address, &bytes, Stage::Heap)
    }

    /// Stores the open collection, and frees each one whose objects have all been released, and tells `freed` of it.
    pub fn store(&mut self, pager: &mut Pager, mut freed: impl FnMut(u64)) -> Result<()> {
        self.flush(pager)?;
        // A paged file may have had no place for it in which a patch is safe.
        let volume = pager.journal.volume();
        self.open.take_if(|open| !volume.is_in_one_page(Extent::new(open.0, open.1.len as u64)));
        let mut released = std::mem::take(&mut self.released);
        released.sort_unstable_by_key(|id| id.collection);
        for ids in released.chunk_by(|a, b| a.collection == b.collection) {
            let address = ids[0].collection;
            let Some(collection) = unless_damaged(self.collection(pager, address))? else {
                continue;
            };
            let dead = self.dead.entry(address).or_default();
            dead.extend(ids.iter().map(|id| id.index).filter(|&index| collection.get(index).is_some()));
            if dead.len() == collection.count() {
                self.dead.remove(&address);
                self.open.take_if(|open| open.0 == address);
                self.collections.remove(address);
                pager.forget(address);
                pager.journal.writer()?.free_values(Extent::new(address, collection.len as u64));
                freed(address);
            }
        }
        Ok(())
    }

    /// Takes released objects out of their collections, so that a later writer can tell when those are empty.
    /// It needs a commit of its own, after the last that named them.
    pub fn compact(&mut self, pager: &mut Pager) -> Result<()> {
        self.open = None;
        for (address, dead) in std::mem::take(&mut self.dead) {
            let collection = self.collection(pager, address)?;
            if pager.journal.volume().is_in_one_page(Extent::new(address, collection.len as u64)) {
                let bytes =
                    collection.retain(|index| !dead.contains(&index), pager.sizes).encode(pager.sizes);
                self.collections.remove(address);
                pager.write(address, &bytes, Stage::Heap)?;
            }
        }
        Ok(())
    }
}
