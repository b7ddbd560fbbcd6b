//! Strings and lists: between their stored form, which names a global heap object, and a [`Slot`] in memory.

use std::sync::Arc;

use esker_array::{Class, Datatype, Slot};
use esker_error::{Result, ensure, error};
use foldhash::{HashMap, HashSet};

use super::global::GlobalHeap;
use crate::format::get_uint;
use crate::format::global_heap::{Collection, HeapId};
use crate::pager::{Pager, unless_damaged};

/// A string or list of this many bytes is read once, however many elements name it.
const LARGE: usize = 4096;

fn is_slot(class: &Class) -> bool {
    matches!(class, Class::Sequence(_) | Class::String(_))
}

/// The size of a string's or list's items, and their type if they hold slots themselves.
fn item_of(leaf: &Datatype) -> (usize, Option<&Datatype>) {
    match &leaf.class {
        Class::Sequence(base) => (base.size, base.has_slots().then_some(base)),
        _ => (1, None),
    }
}

/// Calls `visit` with the range and type of each slot in `len` bytes of elements.
fn for_each_slot<'a>(
    datatype: &'a Datatype,
    len: usize,
    mut visit: impl FnMut(std::ops::Range<usize>, &'a Datatype) -> Result<()>,
) -> Result<()> {
    (0..len).step_by(datatype.size).try_for_each(|element| {
        datatype.for_each_leaf(element, &is_slot, &mut |offset, leaf| visit(offset..offset + leaf.size, leaf))
    })
}

/// Reads stored slots, keeping hold of the last collection since neighbours mostly share one.
pub struct Resolver<'a> {
    pager: &'a Pager,
    global: &'a GlobalHeap,
    collection: Option<(u64, Arc<Collection>)>,
    /// The last slot and its result. Elements that were never written all name the fill value's object.
    last: Option<(HeapId, *const Datatype, Slot)>,
    large: HashMap<(HeapId, *const Datatype, usize), Slot>,
    /// The objects inside the list that is being read. No library shares one, and each level of sharing could
    /// double the list's size.
    inner: HashSet<HeapId>,
    /// Every object that was read.
    pub ids: Option<Vec<HeapId>>,
}

impl<'a> Resolver<'a> {
    pub fn new(pager: &'a Pager, global: &'a GlobalHeap) -> Self {
        Self {
            pager,
            global,
            collection: None,
            last: None,
            large: HashMap::default(),
            inner: HashSet::default(),
            ids: None,
        }
    }

    /// Turns the stored elements in `bytes` into elements whose slots point into `heap`.
    pub fn resolve(&mut self, datatype: &Datatype, bytes: &mut [u8], heap: &mut Vec<u8>) -> Result<()> {
        self.for_each_id(datatype, bytes, |this, id, count, leaf| {
            let last = this.last.filter(|last| (last.0, last.1, last.2.count) == (id, leaf, count));
            let known = last.map(|last| last.2).or_else(|| this.large.get(&(id, leaf, count)).copied());
            if let Some(slot) = known {
                return Ok(slot);
            }
            let before = heap.len();
            let slot = this.slot(id, count, leaf, heap);
            if !this.inner.is_empty() {
                this.inner = HashSet::default();
            }
            let slot = slot?;
            if heap.len() - before >= LARGE {
                this.large.insert((id, leaf, count), slot);
            }
            this.last = Some((id, leaf, slot));
            Ok(slot)
        })
    }

    /// Replaces each stored slot by what `find` gives for its object, its count of items and its type.
    fn for_each_id(
        &mut self,
        datatype: &Datatype,
        bytes: &mut [u8],
        mut find: impl FnMut(&mut Self, HeapId, usize, &Datatype) -> Result<Slot>,
    ) -> Result<()> {
        for_each_slot(datatype, bytes.len(), |range, leaf| {
            let element = &mut bytes[range];
            match HeapId::get(&element[4..], self.pager.sizes) {
                Some(id) => find(self, id, get_uint(&element[..4]) as usize, leaf)?.put(element),
                None => element.fill(0),
            }
            Ok(())
        })
    }

    fn slot(&mut self, id: HeapId, count: usize, leaf: &Datatype, heap: &mut Vec<u8>) -> Result<Slot> {
        let collection = match self.collection.take() {
            Some((address, collection)) if address == id.collection => collection,
            _ => self.global.collection(self.pager, id.collection)?,
        };
        let (item_size, nested) = item_of(leaf);
        let items = collection.get(id.index).and_then(|object| object.get(..count.checked_mul(item_size)?));
        let items = items.ok_or_else(|| {
            error!(
                Damaged,
                "the global heap at address {} lacks object {} of {count} items", id.collection, id.index
            )
        })?;
        heap.try_reserve(items.len())
            .map_err(|_| error!(Limit, "there is not enough memory for the strings or lists"))?;
        let mut offset = heap.len();
        if let Some(base) = nested {
            let mut items = items.to_vec();
            self.for_each_id(base, &mut items, |this, id, count, leaf| {
                let HeapId { collection, index } = id;
                ensure!(
                    count == 0 || this.inner.insert(id),
                    Damaged,
                    "a list holds object {index} of the global heap at address {collection} twice"
                );
                this.slot(id, count, leaf, heap)
            })?;
            offset = heap.len();
            heap.extend_from_slice(&items);
        } else {
            heap.extend_from_slice(items);
        }
        self.ids.iter_mut().for_each(|ids| ids.push(id));
        self.collection = Some((id.collection, collection));
        Ok(Slot { count, offset })
    }
}

impl GlobalHeap {
    /// Turns elements whose slots point into `heap` into stored ones, adding their items to the global heap.
    pub fn store_slots(
        &mut self,
        pager: &mut Pager,
        datatype: &Datatype,
        bytes: &mut [u8],
        heap: &[u8],
    ) -> Result<()> {
        for_each_slot(datatype, bytes.len(), |range, leaf| {
            let (element, (item_size, nested)) = (&mut bytes[range], item_of(leaf));
            let slot =
                Slot::get(element).filter(|slot| slot.count > 0 || matches!(leaf.class, Class::String(_)));
            element.fill(0);
            let Some(Slot { count, offset }) = slot else { return Ok(()) };
            let items = heap.get(offset..).and_then(|rest| rest.get(..count.checked_mul(item_size)?));
            let items =
                items.ok_or_else(|| error!(Misuse, "a string or list lies outside the values' heap"))?;
            let id = match nested {
                Some(base) => {
                    let mut items = items.to_vec();
                    self.store_slots(pager, base, &mut items, heap)?;
                    self.add_heap_object(pager, &items)?
                }
                None => self.add_heap_object(pager, items)?,
            };
            ensure!(
                element.len() == 8 + pager.sizes.of_address(),
                WrongType,
                "a string or list has the wrong size for this file"
            );
            element[..4].copy_from_slice(&(count as u32).to_le_bytes());
            id.put(&mut element[4..], pager.sizes);
            Ok(())
        })
    }

    /// The heap objects that stored elements own. Those equal to `fill` own none, and damaged ones are passed over.
    pub fn owned_objects(
        &self,
        pager: &Pager,
        datatype: &Datatype,
        stored: &[u8],
        fill: &[u8],
    ) -> Result<Vec<HeapId>> {
        let mut resolver = Resolver { ids: Some(Vec::new()), ..Resolver::new(pager, self) };
        let (mut element, mut heap) = (Vec::new(), Vec::new());
        let may_own = |stored: &&[u8]| *stored != fill && stored.iter().any(|&byte| byte != 0);
        for stored in stored.chunks_exact(datatype.size).filter(may_own) {
            stored.clone_into(&mut element);
            heap.clear();
            unless_damaged(resolver.resolve(datatype, &mut element, &mut heap))?;
        }
        Ok(resolver.ids.unwrap_or_default())
    }

    /// Gives each element equal to `fill` heap objects of its own. The stock library frees an element's objects
    /// when it is overwritten, so none may be shared.
    pub fn unshare_fill(
        &mut self,
        pager: &mut Pager,
        datatype: &Datatype,
        stored: &mut [u8],
        fill: &[u8],
    ) -> Result<()> {
        if !datatype.has_slots() || fill.iter().all(|&byte| byte == 0) {
            return Ok(());
        }
        let (mut value, mut heap) = (fill.to_vec(), Vec::new());
        Resolver::new(pager, self).resolve(datatype, &mut value, &mut heap)?;
        for element in stored.chunks_exact_mut(datatype.size).filter(|element| *element == fill) {
            element.copy_from_slice(&value);
            self.store_slots(pager, datatype, element, &heap)?;
        }
        Ok(())
    }
}
