//! The objects that a transaction has changed, and how they reach the journal. A commit walks only this list.

use std::sync::Arc;

use esker_error::{Error, ErrorKind, Result, ensure};
use foldhash::HashMap;
use parking_lot::MappedRwLockWriteGuard;

use crate::catalog::Catalog;
use crate::dataset::Decoded;
use crate::engine::Engine;
use crate::follow::Touched;
use crate::format::Extent;
use crate::format::header::{Header, MAX_MESSAGE, kind};
use crate::heap::append::Tail;
use crate::heap::global::GlobalHeap;
use crate::journal::{Arena, Journal, Placement, Stage};
use crate::messages::CONTINUATION;
use crate::node::{Node, Slot};

#[derive(Default)]
pub struct Staging {
    pub changed: Vec<Arc<Slot>>,
    /// Objects that no link names. Each goes at the first commit at which no handle has it either.
    pub orphans: HashMap<u64, Arc<Slot>>,
    /// What the commit's record will say of the objects that have been settled.
    notes: Vec<u64>,
    pub raw_bytes: usize,
    /// Whether the transaction has held any chunk decoded.
    pub has_decoded: bool,
    pub items: usize,
    pub heap_tails: HashMap<u64, Tail>,
    pub global_heap: GlobalHeap,
    /// Whether the transaction has changed anything.
    pub active: bool,
}

/// `None` if what was to be read is damaged or unsupported. That must not stop it from being replaced or deleted:
/// its space is merely not reclaimed.
pub fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported | ErrorKind::Limit) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl Engine {
    /// An object's node, to change it.
    pub fn change<'a>(&mut self, slot: &'a Arc<Slot>) -> Result<MappedRwLockWriteGuard<'a, Node>> {
        let mut node = slot.write(self)?;
        if !node.listed {
            node.header.allow_writing()?;
            node.listed = true;
            self.staging.changed.push(slot.clone());
            self.staging.items += 1;
            self.staging.active = true;
        }
        Ok(node)
    }

    /// Makes an object that has no link yet, with `spare` bytes in its header for later messages.
    pub fn create_object(&mut self, mut header: Header, spare: usize) -> Result<Arc<Slot>> {
        let fits = header.messages.iter().all(|message| message.data.len() <= MAX_MESSAGE);
        ensure!(fits, Limit, "the object's type, fill value or filters take more than {MAX_MESSAGE} bytes");
        let changing = header.fix_first_len(self.sizes, spare) as u64;
        let address = self.allocate_header(header.first_len as u64, changing)?;
        let slot = self.slots.create(address);
        slot.replace(Some(Node { header, header_changed: true, ..Node::default() }));
        drop(self.change(&slot)?);
        self.staging.orphans.insert(address, slot.clone());
        Ok(slot)
    }

    /// Places a header so that its last `changing` bytes lie in one page.
    fn allocate_header(&mut self, len: u64, changing: u64) -> Result<u64> {
        if changing == len {
            return self.allocate(len, Placement::Patched(Arena::ObjectHeaders));
        }
        let start = self.allocate(len + changing, Placement::Anywhere)?;
        let is_safe = self.journal.volume().is_in_one_page(Extent::new(start + len - changing, changing));
        let (address, unused) = if is_safe { (start, start + len) } else { (start + changing, start) };
        self.free(Extent::new(unused, changing)).map(|()| address)
    }

    /// Counts one more or one fewer link to an object.
    pub fn count_link(&mut self, address: u64, change: i32) -> Result<()> {
        let slot = self.slots.get(address);
        let mut node = self.change(&slot)?;
        let old = node.header.link_count;
        node.header.link_count = old.saturating_add_signed(change);
        node.recounted |= old.max(node.header.link_count) > 1;
        node.header_changed |= node.recounted && !node.header.old_version;
        match node.header.link_count {
            0 if address != self.superblock.root => self.staging.orphans.insert(address, slot.clone()),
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
        self.staging.raw_bytes > self.most_raw_bytes() || self.staging.items > self.most_items()
    }

    /// Brings memory back within its bounds, without committing.
    pub fn relieve(&mut self) -> Result<()> {
        let mut relieve = || {
            if self.staging.raw_bytes > self.most_raw_bytes() {
                let slots = self.staging.changed.clone();
                self.store_decoded(&slots, Decoded::Complete)?;
                if self.staging.raw_bytes > self.most_raw_bytes() / 2 {
                    self.spill_decoded(&slots)?;
                }
            }
            if self.staging.items > self.most_items() { self.settle_all() } else { Ok(()) }
        };
        relieve().map_err(|error| self.fail(error))
    }

    fn settle_all(&mut self) -> Result<()> {
        self.staging.items = 0;
        for slot in std::mem::take(&mut self.staging.changed) {
            let mut node = slot.write(self)?;
            self.settle(slot.address, &mut node).map_err(|error| slot.blame(error))?;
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
    pub fn settle(&mut self, address: u64, node: &mut Node) -> Result<()> {
        let mut stage = Stage::ObjectHeader;
        if let Some(description) = node.dataset.get_mut() {
            if std::mem::take(&mut description.shrank) && node.changes.iter().all(Option::is_none) {
                stage = Stage::Shrink;
            }
            node.header_changed |= description.settle(self, &mut node.header)?;
        }
        Catalog::Links.settle(self, node)?;
        Catalog::Attributes.settle(self, node)?;
        let recounted = std::mem::take(&mut node.recounted);
        if !std::mem::take(&mut node.header_changed) {
            return if recounted { self.patch_old_count(address, node.header.link_count) } else { Ok(()) };
        }
        let header = &mut node.header;
        let (was_old, mut old) =
            (std::mem::take(&mut header.old_version), std::mem::take(&mut header.continuations));
        if was_old {
            Catalog::upgrade(self, header);
        }
        header.touch();
        let mut continuation = None;
        let first = header.encode(self.sizes, |block| {
            let same = |extent: Extent| {
                self.block(CONTINUATION, extent.address, block.len()).is_ok_and(|stored| *stored == *block)
            };
            let address = match old[..] {
                [only] if !was_old && only.len == block.len() as u64 && same(only) => old.remove(0).address,
                _ => self.store(&block)?,
            };
            Ok(continuation.insert(Extent::of(address, &block)).address)
        })?;
        header.continuations.extend(continuation);
        old.into_iter().try_for_each(|extent| self.free(extent))?;
        self.write(address, &first, stage)
    }

    /// A version 1 header has its count in its prefix. As a message of version 2, the count could push a named
    /// type's own message out of the first block, where pyfive looks for it.
    fn patch_old_count(&mut self, address: u64, count: u32) -> Result<()> {
        let mut prefix = self.journal.read_vec(Extent::new(address, 8))?;
        prefix[4..].copy_from_slice(&count.max(1).to_le_bytes());
        self.write(address, &prefix, Stage::ObjectHeader)
    }

    /// Commits. When `closing`, handles no longer keep unlinked objects.
    pub fn commit(&mut self, closing: bool) -> Result<()> {
        self.journal.writer()?;
        let mut commit = || {
            let deletes = self.destroy_orphans(closing)?;
            if self.staging.active {
                self.drop_space_strategy()?;
            }
            let slots = std::mem::take(&mut self.staging.changed);
            self.store_decoded(&slots, Decoded::All)?;
            self.staging.changed = slots;
            self.settle_all()?;
            self.settle_global_heap()?;
            self.journal.writer()?.commit(deletes, &std::mem::take(&mut self.staging.notes))?;
            (self.staging.active, self.staging.has_decoded, self.staging.raw_bytes) = (false, false, 0);
            Ok(())
        };
        commit().map_err(|error| self.fail(error))
    }

    /// Takes out of the superblock extension a record of free space or of paging, which our allocations would make
    /// false. The file then has the default strategy.
    fn drop_space_strategy(&mut self) -> Result<()> {
        let Some(extension) = self.superblock.extension.filter(|_| self.has_space_strategy) else {
            return Ok(());
        };
        self.remove_message(extension, kind::FILE_SPACE_INFO)?;
        self.has_space_strategy = false;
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
        let Journal::Writer(writer) = &mut self.journal else { return };
        for slot in self.slots.open() {
            if writer.is_undone(slot.address) {
                self.slots.retire(&slot);
            } else if !self.staging.orphans.contains_key(&slot.address) || slot.is_listed() {
                slot.replace(None);
            }
        }
        writer.rollback();
        let Staging { mut orphans, mut global_heap, .. } = std::mem::take(&mut self.staging);
        // Only a node that this transaction never touched still knows that no link names it.
        orphans.retain(|_, slot| slot.is_unlinked());
        global_heap.rollback();
        self.staging = Staging { orphans, global_heap, ..Staging::default() };
        self.forget_all();
        self.generation += 1;
    }

    /// Drops the transaction and refuses any other, because `error` has left it half done.
    pub fn fail(&mut self, error: Error) -> Error {
        if let Journal::Writer(writer) = &mut self.journal {
            writer.fail(error.clone());
            self.must_roll_back = true;
        }
        error
    }
}
