//! What deletion does about the references that may still name an object.

use std::collections::BTreeMap;

use esker_array::{Class, Datatype, Dims, Selection, Slot, byte_len, parallel, zeroed};
use esker_error::{Result, ensure, error};
use foldhash::HashSet;

use super::Engine;
use crate::dataset::{Description, read};
use crate::format::attribute::AttributeMessage;
use crate::format::dataspace::Dataspace;
use crate::format::layout::Storage;
use crate::format::link::{Link, Target};
use crate::object::catalog::{Catalog, Entry};
use crate::object::reference::{Reference, is_pinned};
use crate::object::{Attribute, Kind, REFERENCE_LIST};
use crate::pager::{Walk, unless_damaged};
use crate::structures::heap::vlen::Resolver;

/// A search may take this many steps, and so many more for each tombstone. A step is a link, an attribute, or
/// a chunk or [`STEP_BYTES`] of stored elements that hold references.
const STEPS: (u64, u64) = (64, 16);
const STEP_BYTES: u64 = 1024;

/// The addresses of deleted datasets, by that of each scale that they had.
pub type LostUsers = BTreeMap<u64, HashSet<u64>>;

fn is_reference(class: &Class) -> bool {
    matches!(class, Class::Reference(_))
}

impl Engine {
    /// Calls `visit` with the address of each reference in stored elements.
    pub(super) fn for_each_address(
        &self,
        datatype: &Datatype,
        stored: &[u8],
        visit: &mut dyn FnMut(u64),
    ) -> Result<()> {
        if !datatype.contains(&is_reference) {
            return Ok(());
        }
        let (mut element, mut heap) = (Vec::new(), Vec::new());
        stored.chunks_exact(datatype.size).try_for_each(|stored| {
            stored.clone_into(&mut element);
            heap.clear();
            Resolver::new(&self.pager, &self.heap).resolve(datatype, &mut element, &mut heap)?;
            self.addresses_in(datatype, &element, &heap, visit)
        })
    }

    fn addresses_in(
        &self,
        datatype: &Datatype,
        element: &[u8],
        heap: &[u8],
        visit: &mut dyn FnMut(u64),
    ) -> Result<()> {
        let heap_object = |id| self.heap.with_heap_object(&self.pager, id, |object| Ok(object.to_vec()));
        let wanted = |class: &Class| matches!(class, Class::Reference(_) | Class::Sequence(_));
        datatype.for_each_leaf(0, &wanted, &mut |offset, leaf| {
            let part = &element[offset..][..leaf.size];
            match &leaf.class {
                &Class::Reference(kind) => {
                    let found =
                        unless_damaged(Reference::decode(self.pager.sizes, &heap_object, kind, part))?;
                    found.flatten().into_iter().for_each(|reference| visit(reference.address));
                    Ok(())
                }
                Class::Sequence(base) if base.contains(&is_reference) => {
                    let items = Slot::get(part).map(|slot| &heap[slot.offset..][..slot.count * base.size]);
                    let mut items = items.unwrap_or_default().chunks_exact(base.size);
                    items.try_for_each(|item| self.addresses_in(base, item, heap, visit))
                }
                _ => Ok(()),
            }
        })
    }

    /// Calls `visit` with each part of a dataset that may have been written.
    fn for_each_stored_part(
        &self,
        description: &Description,
        visit: &mut dyn FnMut(&Selection) -> Result<()>,
    ) -> Result<()> {
        let shape = &description.space.shape;
        match &description.storage {
            Storage::Virtual(_) => Ok(()),
            Storage::Contiguous { address: None, .. } if description.external.is_empty() => Ok(()),
            Storage::Chunked(chunking) => {
                let mut visit = |chunk: &Dims| {
                    let start: Dims =
                        chunk.iter().zip(&chunking.shape).map(|(at, &len)| at.saturating_mul(len)).collect();
                    visit(&Selection::block(&start, &description.extent_of(chunk, shape)))
                };
                description.staged.chunks().try_for_each(&mut visit)?;
                description.index(&self.pager)?.walk(&mut Walk::default(), &mut |chunk, _| visit(&chunk))
            }
            _ => visit(&Selection::all(shape)),
        }
    }

    /// Calls `visit` with the address of every reference in the file, or fails if that takes more than `steps`.
    fn search(&self, mut steps: u64, visit: &mut dyn FnMut(u64)) -> Result<()> {
        let mut spend = |cost: u64| {
            let left = steps.checked_sub(cost).ok_or_else(|| error!(Limit, "the search is too long"));
            left.map(|left| steps = left)
        };
        let pager = &self.pager;
        spend(self.staging.orphans.len() as u64)?;
        let mut waiting: Vec<u64> =
            self.staging.orphans.keys().copied().chain([pager.superblock.root]).collect();
        let mut seen = HashSet::default();
        while let Some(address) = waiting.pop() {
            if !seen.insert(address) {
                continue;
            }
            let slot = self.slots.get(address);
            let node = slot.read(pager)?;
            spend(Catalog::Attributes.total(pager, &node)?)?;
            for entry in Catalog::Attributes.list(pager, &node)? {
                let attribute = Attribute::decode(pager, entry)?;
                waiting.extend(attribute.named_type);
                self.for_each_address(&attribute.datatype, &attribute.data, visit)?;
            }
            if node.kind()? == Kind::Group {
                spend(Catalog::Links.total(pager, &node)?)?;
                for entry in Catalog::Links.list(pager, &node)? {
                    if let Target::Hard(target) = Link::decode(&entry.bytes, pager.sizes)?.target {
                        waiting.push(target);
                    }
                }
            } else if node.kind()? == Kind::Dataset {
                let description = node.description(pager)?;
                let (datatype, space) = (&description.datatype, &description.space);
                waiting.extend(description.named_type);
                self.for_each_address(datatype, &description.fill.value, visit)?;
                if !space.null && datatype.contains(&is_reference) {
                    self.for_each_stored_part(description, &mut |part| {
                        let len = byte_len(&part.shape(), datatype.size)?;
                        spend(1 + len as u64 / STEP_BYTES)?;
                        let (mut stored, files) = (zeroed(len)?, slot.lookup(&self.search_path));
                        read::read(pager, files, description, part, &mut stored)?;
                        self.for_each_address(datatype, &stored, visit)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Frees the tombstones that no reference names, once they are enough to pay for the search. If that cannot
    /// read the whole file, they all stay.
    pub(super) fn collect_tombstones(&mut self) -> Result<()> {
        let Some(tombstones) = self.pager.journal.writer()?.tombstones.due() else { return Ok(()) };
        let steps = STEPS.0 + STEPS.1 * tombstones.len() as u64;
        let mut unnamed: HashSet<u64> =
            tombstones.into_iter().filter(|&address| !is_pinned(address, self.home)).collect();
        let search = || self.search(steps, &mut |address| _ = unnamed.remove(&address));
        if parallel::with_interrupt(None, search).is_ok() {
            self.pager.journal.writer()?.tombstones.keep_only(|address| !unnamed.contains(&address));
        }
        Ok(())
    }

    /// Takes deleted datasets off a scale's list of users. The stock library opens each one to detach any other.
    pub(super) fn drop_users(&mut self, scale: u64, gone: &HashSet<u64>) -> Result<()> {
        let slot = self.slots.get(scale);
        let found = Catalog::Attributes.find(&self.pager, &*slot.read(&self.pager)?, REFERENCE_LIST)?;
        let Some(entry) = found else { return Ok(()) };
        let list = Attribute::decode(&self.pager, entry.clone())?;
        let is_plain = !list.datatype.has_slots() && list.named_type.is_none();
        ensure!(is_plain, Damaged, "a scale's REFERENCE_LIST is not a list of datasets and axes");
        let mut data = Vec::new();
        for user in list.data.chunks_exact(list.datatype.size) {
            let mut is_gone = false;
            self.for_each_address(&list.datatype, user, &mut |address| is_gone |= gone.contains(&address))?;
            data.extend_from_slice(if is_gone { &[] } else { user });
        }
        if data.len() == list.data.len() {
            return Ok(());
        }
        let (low, count) = (self.pager.libver.low, (data.len() / list.datatype.size) as u64);
        let message = AttributeMessage {
            dataspace: &Dataspace::fixed(&[count]).encode(self.pager.sizes, low),
            dataspace_is_shared: false,
            data: &data,
            ..AttributeMessage::decode(&entry.bytes)?
        };
        let bytes = message.encode(low)?;
        let mut node = self.change(&slot)?;
        let changes = Catalog::Attributes.changes(&self.pager, &mut node)?;
        changes.remove(REFERENCE_LIST);
        if count > 0 {
            changes.insert(Entry::new(REFERENCE_LIST, entry.order, bytes));
        }
        Ok(())
    }
}
