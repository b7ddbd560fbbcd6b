//! One open file's state, and the transaction that changes it.
//!
//! Reads take `&Engine` and may run on many threads. Edits take `&mut Engine`: they change an object's [`Node`] in
//! memory and list it. A commit stores the listed objects in the journal, and walks nothing else.

mod compaction;
mod deletion;
mod elements;
mod encoding;
mod node;
mod opening;
mod references;
mod refresh;
mod sources;

use std::sync::Arc;

use esker_error::{Error, Result, ensure};
use foldhash::{HashMap, HashSet};
use parking_lot::MappedRwLockWriteGuard;

pub use node::{Node, Slot, Slots};
pub use opening::{GROUP_SPARE, Options, group_header};
pub use refresh::{Touched, components};
pub use sources::View;

use crate::dataset::{Decoded, Description, Held, SearchPath, Writing};
use crate::format::Extent;
use crate::format::file_space::FileSpace;
use crate::format::header::{Header, MAX_MESSAGE, kind};
use crate::format::layout::Storage;
use crate::journal::{Arena, Journal, Placement, Stage};
use crate::object::Metadata;
use crate::object::reference::{Home, is_pinned};
use crate::pager::Pager;
use crate::structures::heap::append::Tails;
use crate::structures::heap::global::GlobalHeap;
use crate::structures::mappings::Mappings;
use crate::structures::mappings::stored::StoredMappings;

/// The parts of an open file. The layers below are given only the parts that they use.
pub struct Engine {
    pub pager: Pager,
    pub heap: GlobalHeap,
    pub slots: Slots,
    pub search_path: SearchPath,
    pub home: Home,
    mappings: StoredMappings,
    held: Held,
    staging: Staging,
    /// The datasets that were written since data was first replaced.
    overwritten: HashSet<u64>,
    /// What a transaction may hold before it spills.
    working_memory: usize,
    pub space: FileSpace,
    /// Whether the superblock extension names a stock writer's records of free space.
    has_space_managers: bool,
    /// Counts refreshes and rollbacks.
    generation: u64,
    /// Counts the links that were removed or moved, after which a path may lead elsewhere.
    unlinks: u64,
    /// An edit has failed or panicked half way, and the nodes still hold what it did.
    must_roll_back: bool,
}

/// The objects that the open transaction has changed.
#[derive(Default)]
struct Staging {
    changed: Vec<Arc<Slot>>,
    /// Objects that no link names. Each goes at the first commit at which no handle has it either.
    orphans: HashMap<u64, Arc<Slot>>,
    /// Those that the last commit left.
    unlinked: Vec<u64>,
    deletions: deletion::Deletions,
    /// What the commit's record will say of the objects that have been stored.
    notes: Vec<u64>,
    tails: Tails,
    active: bool,
}

impl Engine {
    pub fn writing(&mut self) -> Writing<'_> {
        Writing { pager: &mut self.pager, heap: &mut self.heap, held: &mut self.held }
    }

    /// Whether the transaction has changed anything.
    pub fn has_changes(&self) -> bool {
        self.staging.active
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// While it stays the same, a path leads where it did.
    pub fn stamp(&self) -> sources::Stamp {
        (self.generation, self.unlinks)
    }

    pub fn note_unlink(&mut self) {
        self.unlinks += 1;
    }

    /// Counts changed links or attributes towards the transaction's memory.
    pub fn hold(&mut self, items: usize) {
        self.held.items += items;
    }

    /// The mappings of a virtual dataset.
    pub fn mappings_of(&self, description: &Description) -> Result<Option<Arc<Mappings>>> {
        let Storage::Virtual(id) = description.storage else { return Ok(None) };
        if description.mappings.get().is_none() {
            let stored = id.map(|id| self.mappings.get(&self.pager, &self.heap, id)).transpose()?;
            description.mappings.get_or_init(|| stored.unwrap_or_default());
        }
        Ok(description.mappings.get().cloned())
    }

    pub fn add_mappings(&mut self, mappings: &Arc<Mappings>) -> Result<crate::format::global_heap::HeapId> {
        self.mappings.add(&mut self.pager, &mut self.heap, mappings)
    }

    fn forget_all(&mut self) {
        self.pager.forget_all();
        self.heap.forget();
        self.mappings.0.clear();
    }

    /// Rolls back, if an edit has failed half way.
    pub fn roll_back_if_failed(&mut self) {
        if std::mem::take(&mut self.must_roll_back) {
            self.rollback();
        }
    }

    /// An object's node, to change it.
    pub fn change<'a>(&mut self, slot: &'a Arc<Slot>) -> Result<MappedRwLockWriteGuard<'a, Node>> {
        let mut node = slot.write(&self.pager)?;
        node.edits += 1;
        if !node.listed {
            node.header.allow_writing()?;
            node.listed = true;
            self.staging.changed.push(slot.clone());
            self.held.items += 1;
            self.staging.active = true;
        }
        Ok(node)
    }

    /// Makes an object that has no link yet, with `spare` bytes in its header for later messages.
    pub fn create_object(&mut self, mut header: Header, spare: usize) -> Result<Arc<Slot>> {
        let fits = header.messages.iter().all(|message| message.data.len() <= MAX_MESSAGE);
        ensure!(fits, Limit, "the object's type, fill value or filters take more than {MAX_MESSAGE} bytes");
        let changing = header.fix_first_len(self.pager.sizes, spare);
        let padding = self.pager.readable_len(header.first_len)? - header.first_len;
        header.first_len += padding;
        let address = self.allocate_header(header.first_len as u64, (changing + padding) as u64)?;
        self.pager.journal.writer()?.tombstones.created.push(address);
        let slot = self.slots.create(address);
        slot.replace(Some(Metadata { header, header_changed: true, ..Metadata::default() }.into()));
        drop(self.change(&slot)?);
        self.staging.orphans.insert(address, slot.clone());
        Ok(slot)
    }

    /// Places a header so that its last `changing` bytes lie in one page.
    fn allocate_header(&mut self, len: u64, changing: u64) -> Result<u64> {
        if changing == len {
            return self.pager.allocate(len, Placement::Patched(Arena::ObjectHeaders));
        }
        // One that spans pages has no choice of place, and the rest of its last page must stay unused.
        if self.space.page().is_some_and(|page| len >= page) {
            return self.pager.allocate(len, Placement::Anywhere);
        }
        let start = self.pager.allocate(len + changing, Placement::Anywhere)?;
        let is_safe =
            self.pager.journal.volume().is_in_one_page(Extent::new(start + len - changing, changing));
        let must_begin_page = self.space.page().is_some_and(|page| len + changing >= page);
        let (address, unused) =
            if is_safe || must_begin_page { (start, start + len) } else { (start + changing, start) };
        self.pager.free(Extent::new(unused, changing)).map(|()| address)
    }

    /// Counts one more or one fewer link to an object.
    pub fn count_link(&mut self, address: u64, change: i32) -> Result<()> {
        let slot = self.slots.get(address);
        let mut node = self.change(&slot)?;
        let old = node.header.link_count;
        node.header.link_count = old.saturating_add_signed(change);
        if node.header.link_count == 0 && self.pager.journal.writer()?.is_undone(address) {
            self.staging.deletions.temporaries.push(address);
        } else {
            self.held.replaces |= node.header.link_count == 0;
        }
        node.recounted |= old.max(node.header.link_count) > 1;
        node.header_changed |= node.recounted && !node.header.old_version;
        match node.header.link_count {
            0 if address != self.pager.superblock.root => self.staging.orphans.insert(address, slot.clone()),
            _ => self.staging.orphans.remove(&address),
        };
        Ok(())
    }

    /// The most bytes of decoded chunks that a transaction keeps in memory.
    fn most_raw_bytes(&self) -> usize {
        self.working_memory / 2
    }

    /// The most objects, links, attributes and chunks that it keeps apart from the journal.
    fn most_items(&self) -> usize {
        self.working_memory / 512
    }

    pub fn is_full(&self) -> bool {
        self.held.raw_bytes > self.most_raw_bytes() || self.held.items > self.most_items()
    }

    /// Brings memory back within its bounds, without committing.
    pub fn spill(&mut self) -> Result<()> {
        self.unlist_destroyed();
        let mut spill = || {
            if self.held.raw_bytes > self.most_raw_bytes() {
                let slots = self.staging.changed.clone();
                self.store_decoded(&slots, Decoded::Complete)?;
                if self.held.raw_bytes > self.most_raw_bytes() / 2 {
                    self.spill_decoded(&slots)?;
                }
            }
            if self.held.items > self.most_items() { self.store_all() } else { Ok(()) }
        };
        spill().map_err(|error| self.fail(error))
    }

    fn store_all(&mut self) -> Result<()> {
        self.held.items = 0;
        for slot in std::mem::take(&mut self.staging.changed) {
            let mut node = slot.write(&self.pager)?;
            self.store(slot.address, &mut node).map_err(|error| slot.blame(error))?;
            if node.written && self.held.replaces {
                self.overwritten.insert(slot.address);
            }
            self.staging
                .notes
                .push(Touched { address: slot.address, written: std::mem::take(&mut node.written) }.note());
            node.listed = node.dataset.get().is_some_and(|description| !description.staged.is_empty());
            if node.listed {
                self.staging.changed.push(slot.clone());
            }
        }
        Ok(())
    }

    /// Writes an object's changes to the journal, but for chunks that are still decoded.
    pub fn store(&mut self, address: u64, node: &mut Node) -> Result<()> {
        let mut stage = Stage::ObjectHeader;
        if let Some(description) = node.dataset.get_mut() {
            if std::mem::take(&mut description.shrank) && !node.metadata.has_changed_entries() {
                stage = Stage::Shrink;
            }
            node.metadata.shape_changed |=
                description.store(&mut self.writing(), &mut node.metadata.header)?;
        }
        node.metadata.store(&mut self.pager, &mut self.staging.tails, address, stage)
    }

    /// Commits. When `closing`, handles no longer keep unlinked objects.
    pub fn commit(&mut self, closing: bool) -> Result<()> {
        self.pager.journal.writer()?;
        let mut commit = || {
            let deletes = self.destroy_orphans(closing)?;
            if self.staging.active {
                self.forget_space_managers()?;
            }
            let slots = std::mem::take(&mut self.staging.changed);
            self.store_decoded(&slots, Decoded::All)?;
            self.staging.changed = slots;
            self.store_all()?;
            self.heap.store(&mut self.pager, |freed| self.mappings.0.remove(freed))?;
            let notes = std::mem::take(&mut self.staging.notes);
            self.pager.journal.writer()?.commit(deletes, &notes, closing)?;
            self.staging.unlinked = self.staging.orphans.keys().copied().collect();
            (self.staging.active, self.held.has_decoded, self.held.raw_bytes) = (false, false, 0);
            Ok(())
        };
        commit().map_err(|error| self.fail(error))
    }

    /// Gives up a stock writer's records of free space. Some of its releases take those for the last things in the
    /// file, and would cut off what follows them.
    fn forget_space_managers(&mut self) -> Result<()> {
        let Some(extension) = self.pager.superblock.extension.filter(|_| self.has_space_managers) else {
            return Ok(());
        };
        let slot = self.slots.get(extension);
        let mut node = self.change(&slot)?;
        for message in node.header.messages.iter_mut().filter(|it| it.kind == kind::FILE_SPACE_INFO) {
            let blank = FileSpace::without_managers(&message.data, self.pager.sizes)?;
            message.data.copy_from_slice(&blank);
        }
        (node.header_changed, self.has_space_managers) = (true, false);
        Ok(())
    }

    pub fn remove_message(&mut self, address: u64, kind: u16) -> Result<()> {
        let slot = self.slots.get(address);
        let mut node = self.change(&slot)?;
        node.header.remove(kind);
        node.header_changed = true;
        Ok(())
    }

    pub fn rollback(&mut self) {
        let Journal::Writer(writer) = &mut self.pager.journal else { return };
        for slot in self.slots.open() {
            if writer.is_undone(slot.address) {
                self.slots.retire(&slot);
            } else {
                slot.replace(None);
            }
        }
        self.overwritten.retain(|&address| !writer.is_undone(address));
        writer.bury_undone(|address| is_pinned(address, self.home));
        writer.rollback();
        let unlinked = std::mem::take(&mut self.staging).unlinked;
        self.held = Held::default();
        self.forget_all();
        // A header does not say that no link names it. One that cannot be read just keeps its space.
        for slot in unlinked.iter().map(|&address| self.slots.get(address)) {
            if slot.write(&self.pager).map(|mut node| node.header.link_count = 0).is_ok() {
                self.staging.orphans.insert(slot.address, slot);
            }
        }
        self.staging.unlinked = unlinked;
        self.generation += 1;
    }

    /// Drops the transaction and refuses any other, because `error` has left it half done.
    pub fn fail(&mut self, error: Error) -> Error {
        if let Journal::Writer(writer) = &mut self.pager.journal {
            writer.fail(error.clone());
            self.must_roll_back = true;
        }
        error
    }
}
