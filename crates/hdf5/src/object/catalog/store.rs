//! Storing what a transaction has done to a catalog.

use esker_error::{Result, ensure, error};

use super::dense::Record;
use super::{Catalog, Changes, DenseCatalog, Entry, MOST_IN_NEW_HEADER, old_style};
use crate::format::header::{Header, MAX_MESSAGE, Message, flag, kind};
use crate::format::info::{DEFAULT_GROUP_INFO, Dense, GroupInfo, Info, MAX_COMPACT};
use crate::format::{Extent, btree2, lookup3};
use crate::object::Metadata;
use crate::pager::{Pager, Walk};
use crate::structures::btree::{self, Editor};
use crate::structures::heap::append::{Appender, Tails};

/// Small nodes keep small the path that each commit copies.
const NODE_SIZE: u32 = 512;
/// netCDF-Java reads a node's count in one byte and a subtree's in two. With small nodes, a tree outgrows that at
/// about 150,000 entries.
const LARGE_NODE_SIZE: u32 = 2048;
/// Up to this many entries, changing dense storage can take as much space again as building it did.
const FEW: u64 = 128;

/// A header holds more than the usual number of attributes only up to this size, since a change of one copies all.
const MOST_IN_ROOMY_HEADER: usize = 8192;

/// How many entries a header may hold.
#[derive(Clone, Copy)]
struct Room {
    most: usize,
    /// Whether it may hold more, while they are short.
    is_roomy: bool,
}

impl Room {
    fn holds(self, lens: impl Iterator<Item = usize>) -> bool {
        let (count, sum, longest) =
            lens.fold((0, 0, 0), |(count, sum, longest), len| (count + 1, sum + len, len.max(longest)));
        (count <= self.most && longest <= MAX_MESSAGE)
            || (self.is_roomy && count <= MOST_IN_NEW_HEADER && sum <= MOST_IN_ROOMY_HEADER)
    }
}

impl Catalog {
    /// Puts the attribute `messages` in the header of an object that has none, and lets more join them there.
    pub fn fill_header(
        pager: &Pager,
        object: &mut Metadata,
        messages: impl ExactSizeIterator<Item = Message>,
    ) -> Result<()> {
        let is_new = object.changes[Self::Attributes as usize].is_none()
            && !object.header.old_version
            && Self::Attributes.total(pager, object)? == 0;
        ensure!(is_new, Misuse, "the object is not new");
        let (mut info, header) = (Self::Attributes.info(pager, object)?, &mut object.header);
        info.next_order = info.next_order.map(|_| messages.len() as u64);
        header.messages.reserve_exact(messages.len() + 3);
        Self::Attributes.set_info(pager, header, info);
        header.messages.extend(messages.zip(0..).map(|(message, order)| Message { order, ..message }));
        (object.is_roomy, object.header_changed) = (true, true);
        Ok(())
    }

    /// Puts an attribute whose name is free straight into the header, if the others are there and it has room.
    /// Otherwise it gives the `message` back.
    pub fn add_to_header(pager: &Pager, object: &mut Metadata, message: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let this = Self::Attributes;
        let mut info = this.info(pager, object)?;
        let lens = this.messages(&object.header).map(|(message, _)| message.data.len());
        if object.changes[this as usize].is_some()
            || object.header.old_version
            || info.dense.is_some()
            || !this.room_in_header(object).holds(lens.chain([message.len()]))
        {
            return Ok(Some(message));
        }
        let order = info.next_order.unwrap_or(0) as u16;
        info.next_order = info.next_order.map(|order| order + 1);
        this.set_info(pager, &mut object.header, info);
        object.header.messages.push(Message { order, ..Message::owning(kind::ATTRIBUTE, message) });
        (object.gained_attribute, object.header_changed) = (true, true);
        Ok(None)
    }

    pub fn store(self, pager: &mut Pager, tails: &mut Tails, object: &mut Metadata) -> Result<()> {
        // A group that has gained a second name may need a symbol table, though its own links are the same.
        if self == Self::Links
            && object.changes[self as usize].is_none()
            && object.header.link_count > 1
            && object.header_changed
            && object.header.find(kind::LINK_INFO).is_some()
        {
            self.changes(pager, object)?;
            object.changes[self as usize]
                .take_if(|none| !old_style::is_possible(pager, &object.header, none));
        }
        let Some(changes) = object.changes[self as usize].take() else { return Ok(()) };
        let (room, open) = (self.room_in_header(object), object.dense[self as usize].take());
        let header = &mut object.header;
        let mut info = changes.info;
        object.header_changed = true;
        let was_table = header.find(kind::SYMBOL_TABLE).is_some() && changes.total <= old_style::MOST_KEPT;
        let wants_table = was_table || header.link_count > 1 || changes.may_close_cycle;
        let may_be_table = self == Self::Links && old_style::is_possible(pager, header, &changes);
        info.dense =
            match may_be_table && old_style::suits(pager, wants_table, changes.entries.values().flatten()) {
                true => None,
                false => self.amend(pager, tails, open, &changes)?,
            };
        if info.dense.is_none() {
            let entries = self.take_all(pager, tails, header, *changes)?;
            if may_be_table && old_style::suits(pager, wants_table, entries.iter()) {
                return old_style::store(pager, header, &entries);
            }
            header.remove(self.entry_kind());
            if self == Self::Links {
                header.remove(kind::SYMBOL_TABLE);
            }
            if room.holds(entries.iter().map(|entry| entry.bytes.len())) {
                self.put_in_header(pager, header, entries, info);
            } else {
                info.dense = Some(self.store_dense(pager, tails, &entries, info)?);
            }
        }
        if self == Self::Links && header.find(kind::GROUP_INFO).is_none() {
            header.set(kind::GROUP_INFO, flag::CONSTANT, &DEFAULT_GROUP_INFO);
        }
        self.set_info(pager, header, info);
        Ok(())
    }

    fn set_info(self, pager: &Pager, header: &mut Header, info: Info) {
        let flags = if self == Self::Attributes { flag::DO_NOT_SHARE } else { 0 };
        header.set(self.info_kind(), flags, &info.encode(pager.sizes, self.order_width()));
    }

    /// Adds the info message that a version 2 header needs beside attributes, and a version 1 header lacks.
    pub fn upgrade(pager: &Pager, header: &mut Header) {
        if header.find(kind::ATTRIBUTE).is_some() && header.find(kind::ATTRIBUTE_INFO).is_none() {
            Self::Attributes.set_info(pager, header, Info::default());
        }
    }

    /// Changes dense storage at the cost of the changes alone, where that can be done and pays.
    fn amend(
        self,
        pager: &mut Pager,
        tails: &mut Tails,
        stored: Option<Box<DenseCatalog>>,
        changes: &Changes,
    ) -> Result<Option<Dense>> {
        let Some(dense) = changes.info.dense.filter(|_| 2 * (changes.entries.len() as u64) < changes.total)
        else {
            return Ok(None);
        };
        // What this transaction stored is free again at once, so storing a few entries anew wastes no space.
        if changes.total <= FEW && pager.journal.writer()?.is_fresh(Extent::new(dense.heap, 1)) {
            return Ok(None);
        }
        let stored = stored.map_or_else(|| DenseCatalog::open(pager, self, dense), |open| Ok(*open))?;
        let mut replaced = Vec::new();
        for name in changes.entries.keys() {
            replaced.extend(stored.find(pager, name)?);
        }
        let max_managed = stored.heap.header.max_managed as usize;
        let mut added: Vec<_> = changes.entries.values().flatten().collect();
        added.sort_by_key(|entry| entry.order);
        let lens = added.iter().map(|entry| entry.bytes.len());
        let heap = Appender::resume(pager, tails, stored.heap, lens)
            .filter(|heap| heap.heap.header.id_len == self.id_len());
        let Some(mut heap) = heap.filter(|_| replaced.iter().all(|entry| entry.bytes.len() <= max_managed))
        else {
            return Ok(None);
        };

        let (names, orders) = (self.by_name(), self.by_order());
        let mut by_name = Editor::open(pager, dense.by_name, names.len)?;
        let mut by_order = dense.by_order.map(|tree| Editor::open(pager, tree, orders.len)).transpose()?;
        let order_of = |entry: &Entry| {
            let order = entry.order;
            move |record: &[u8]| Ok(order.cmp(&orders.key(record)))
        };
        replaced.sort_by(|a, b| a.name.cmp(&b.name));
        for entry in &replaced {
            let key = (entry.name.as_slice(), lookup3(&entry.name));
            let record = by_name
                .remove(pager, |record: &[u8]| self.compare(pager, &heap.heap, key, record, &mut None))?;
            let record = record
                .ok_or_else(|| error!(Damaged, "damaged name index: {:?} is out of order", entry.name))?;
            if entry.shared.is_none() {
                heap.forget(names.id(&record))?;
            }
            by_order.as_mut().map(|tree| tree.remove(pager, order_of(entry))).transpose()?;
        }
        for entry in added {
            let [named, ordered] = self.store_entry(pager, &mut heap, entry, changes.tracks_order())?;
            let key = (entry.name.as_slice(), lookup3(&entry.name));
            by_name.put(pager, &named, |record: &[u8]| {
                self.compare(pager, &heap.heap, key, record, &mut None)
            })?;
            by_order.as_mut().map(|tree| tree.put(pager, &ordered, order_of(entry))).transpose()?;
        }
        let by_order = by_order.map(|tree| tree.finish(pager)).transpose()?;
        Ok(Some(Dense { heap: heap.finish(pager, tails)?, by_name: by_name.finish(pager)?, by_order }))
    }

    fn store_entry(
        self,
        pager: &mut Pager,
        heap: &mut Appender,
        entry: &Entry,
        tracked: bool,
    ) -> Result<[Record; 2]> {
        let id = entry.shared.map_or_else(|| heap.append(pager, &entry.bytes), |id| Ok(id.into()))?;
        Ok(self.encode_records(entry, &id, tracked))
    }

    /// The entries with the changes made. The structures that held them are freed.
    fn take_all(
        self,
        pager: &mut Pager,
        tails: &mut Tails,
        header: &Header,
        changes: Changes,
    ) -> Result<Vec<Entry>> {
        let mut entries = self.list_stored(pager, header, &mut Walk::default())?;
        entries.retain(|entry| !changes.entries.contains_key(&entry.name));
        entries.extend(changes.entries.into_values().flatten());
        entries.sort_by_key(|entry| entry.order);
        self.free(pager, tails, header).map(|()| entries)
    }

    fn room_in_header(self, object: &Metadata) -> Room {
        let (header, mut is_roomy) = (&object.header, false);
        let most = match (self, header.phase_change) {
            (Self::Links, _) => header
                .find(kind::GROUP_INFO)
                .map_or(MAX_COMPACT, |it| GroupInfo::decode(&it.data).most_compact()),
            (Self::Attributes, Some([most, _])) => most.into(),
            (Self::Attributes, None) => {
                is_roomy = object.is_roomy || self.messages(header).count() > MAX_COMPACT;
                MAX_COMPACT
            }
        };
        Room { most, is_roomy }
    }

    fn put_in_header(self, pager: &Pager, header: &mut Header, entries: Vec<Entry>, info: Info) {
        // The info message goes first, so that it stays in the header's first block.
        self.set_info(pager, header, info);
        header.messages.extend(entries.into_iter().map(|entry| {
            let message = match entry.shared {
                Some(id) => Message::new(self.entry_kind(), flag::SHARED, &[&[3, 1][..], &id].concat()),
                None => Message::owning(self.entry_kind(), entry.bytes),
            };
            Message { order: if self == Self::Attributes { entry.order as u16 } else { 0 }, ..message }
        }));
    }

    fn store_dense(
        self,
        pager: &mut Pager,
        tails: &mut Tails,
        entries: &[Entry],
        info: Info,
    ) -> Result<Dense> {
        let mut heap = Appender::create(pager, self.id_len(), entries.iter().map(|entry| entry.bytes.len()))?;
        let node_size = if heap.heap.header.is_widest() { LARGE_NODE_SIZE } else { NODE_SIZE };
        let (names, orders) = (self.by_name(), self.by_order());
        let mut by_name = Vec::with_capacity(entries.len());
        let mut by_order = Vec::with_capacity(entries.len() * orders.len);
        for entry in entries {
            let [named, ordered] = self.store_entry(pager, &mut heap, entry, info.next_order.is_some())?;
            by_name.push((names.key(&named), &entry.name, named));
            by_order.extend_from_slice(&ordered);
        }
        by_name.sort_unstable();
        let mut build = |kind, len, records| {
            btree::build(pager, btree2::Header::new(kind, node_size, len, pager.sizes)?, records)
        };
        let mut sorted = Vec::with_capacity(entries.len() * names.len);
        by_name.iter().for_each(|(.., record)| sorted.extend_from_slice(record));
        let by_name = build(names.kind, names.len, sorted)?;
        let by_order = info.indexes_order.then(|| build(orders.kind, orders.len, by_order)).transpose()?;
        Ok(Dense { heap: heap.finish(pager, tails)?, by_name, by_order })
    }

    /// Frees the structures that hold the stored entries.
    pub fn free(self, pager: &mut Pager, tails: &mut Tails, header: &Header) -> Result<()> {
        let mut walk = Walk::default();
        self.walk(pager, header, &mut walk)?;
        if let Some(dense) = self.stored_info(pager, header)?.dense {
            tails.remove(&dense.heap);
        }
        walk.free(pager)
    }
}
