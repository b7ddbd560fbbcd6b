//! An object's links or its attributes. The format keeps both alike: a few in the header, more in a heap
//! under B-trees. Old groups have a symbol table instead.

mod dense;
mod old_style;
mod store;
mod symbol_table;

use bstr::BString;
use esker_error::Result;
use foldhash::HashMap;

use crate::format::attribute::AttributeMessage;
use crate::format::header::{Header, Message, flag, kind};
use crate::format::info::Info;
use crate::format::{Cursor, Extent, link};
use crate::object::{Metadata, messages};
use crate::pager::{Pager, Walk};
pub use dense::DenseCatalog;
use symbol_table::SymbolTable;

/// The most attributes that a new object may have in its header. Past that, a heap with an index is better.
pub const MOST_IN_NEW_HEADER: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Catalog {
    Links,
    Attributes,
}

/// One link or attribute, still encoded.
#[derive(Clone)]
pub struct Entry {
    pub name: BString,
    /// Creation order if it is tracked, else the order in storage.
    pub order: u64,
    pub bytes: Vec<u8>,
    /// The id of an attribute that is in the file's heap of shared messages.
    shared: Option<[u8; 8]>,
}

impl Entry {
    pub fn new(name: &[u8], order: u64, bytes: Vec<u8>) -> Self {
        Self { name: name.into(), order, bytes, shared: None }
    }

    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }
}

/// What a transaction has done to one catalog.
pub struct Changes {
    info: Info,
    /// `None` is a removal.
    entries: HashMap<BString, Option<Entry>>,
    total: u64,
    /// Orders new entries after the stored ones, where order is not tracked.
    sequence: u64,
    /// Whether a new link leads to a group that has another name.
    pub may_close_cycle: bool,
}

pub type Visitor<'a> = dyn FnMut(&[u8], u64, bool) -> Result<()> + 'a;

/// Where a catalog's entries are.
enum Place {
    Header,
    Dense(Box<DenseCatalog>),
    Symbols(SymbolTable),
}

impl Catalog {
    fn entry_kind(self) -> u16 {
        [kind::LINK, kind::ATTRIBUTE][self as usize]
    }

    fn info_kind(self) -> u16 {
        [kind::LINK_INFO, kind::ATTRIBUTE_INFO][self as usize]
    }

    fn order_width(self) -> usize {
        [8, 2][self as usize]
    }

    fn stored_info(self, pager: &Pager, header: &Header) -> Result<Info> {
        if let Some(message) = header.find(self.info_kind()) {
            return Info::decode(&message.data, pager.sizes, self.order_width());
        }
        let tracked = self == Self::Attributes && header.tracks_order;
        Ok(Info {
            next_order: tracked.then_some(0),
            indexes_order: tracked && header.indexes_order,
            dense: None,
        })
    }

    pub fn info(self, pager: &Pager, object: &Metadata) -> Result<Info> {
        object.changes[self as usize]
            .as_ref()
            .map_or_else(|| self.stored_info(pager, &object.header), |changes| Ok(changes.info))
    }

    fn place(self, pager: &Pager, header: &Header) -> Result<Place> {
        if let Some(dense) = self.stored_info(pager, header)?.dense {
            return Ok(Place::Dense(Box::new(DenseCatalog::open(pager, self, dense)?)));
        }
        Ok(self.symbols(pager, header)?.map_or(Place::Header, Place::Symbols))
    }

    /// The object's dense storage, if it has any. It stays open until the catalog is next stored.
    fn dense<'a>(self, pager: &Pager, object: &'a Metadata) -> Result<Option<&'a DenseCatalog>> {
        let open = &object.dense[self as usize];
        if open.get().is_none()
            && let Some(dense) = self.stored_info(pager, &object.header)?.dense
        {
            let dense = Box::new(DenseCatalog::open(pager, self, dense)?);
            open.get_or_init(|| dense);
        }
        Ok(open.get().map(Box::as_ref))
    }

    fn symbols(self, pager: &Pager, header: &Header) -> Result<Option<SymbolTable>> {
        let may_have = self == Self::Links && header.find(kind::LINK_INFO).is_none();
        let table = may_have.then(|| header.find(kind::SYMBOL_TABLE)).flatten();
        table.map(|message| SymbolTable::open(pager, &message.data)).transpose()
    }

    /// The name in an encoded entry, and the creation order if it holds that too.
    fn name_and_order<'a>(self, pager: &Pager, bytes: &'a [u8]) -> Result<(&'a [u8], Option<u64>)> {
        match self {
            Self::Links => link::decode_name(&mut Cursor::new(bytes, pager.sizes, "link"))
                .map(|(_, order, name)| (name, order)),
            Self::Attributes => Ok((AttributeMessage::decode(bytes)?.name, None)),
        }
    }

    fn messages(self, header: &Header) -> impl Iterator<Item = (&Message, u64)> {
        header.messages.iter().filter(move |message| message.kind == self.entry_kind()).zip(0..)
    }

    /// The entry in a header message, if its name is `wanted`.
    fn compact_entry(
        self,
        pager: &Pager,
        header: &Header,
        (message, position): (&Message, u64),
        wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<Entry>> {
        let bytes = messages::message(pager, message)?;
        let (name, order) = self.name_and_order(pager, &bytes)?;
        if !wanted(name) {
            return Ok(None);
        }
        let tracked = self == Self::Attributes && header.tracks_order;
        let order = order.unwrap_or(if tracked { message.order.into() } else { position });
        let shared = message.data.strip_prefix(&[3, 1]).filter(|_| message.flags & flag::SHARED != 0);
        Ok(Some(Entry {
            name: name.into(),
            order,
            shared: shared.and_then(|id| id.first_chunk().copied()),
            bytes: bytes.into_owned(),
        }))
    }

    pub fn find(self, pager: &Pager, object: &Metadata, name: &[u8]) -> Result<Option<Entry>> {
        if let Some(changed) = object.changes[self as usize]
            .as_ref()
            .and_then(|changes| changes.entries.get(bstr::BStr::new(name)))
        {
            return Ok(changed.clone());
        }
        if let Some(dense) = self.dense(pager, object)? {
            return dense.find(pager, name);
        }
        match self.symbols(pager, &object.header)? {
            Some(table) => table.find(pager, name),
            None => {
                let is_likely = |(message, _): &(&Message, u64)| {
                    self == Self::Links
                        || message.flags & flag::SHARED != 0
                        || AttributeMessage::may_be_named(&message.data, name)
                };
                let entry = |message| {
                    self.compact_entry(pager, &object.header, message, |found| found == name).transpose()
                };
                self.messages(&object.header).filter(is_likely).find_map(entry).transpose()
            }
        }
    }

    /// The entry whose creation order is `order`.
    pub fn find_by_order(self, pager: &Pager, object: &Metadata, order: u64) -> Result<Option<Entry>> {
        if let (None, Some(dense)) = (&object.changes[self as usize], self.dense(pager, object)?)
            && let Some(found) = dense.find_by_order(pager, order)?
        {
            return Ok(found);
        }
        Ok(self.list(pager, object)?.into_iter().find(|entry| entry.order == order))
    }

    fn list_stored(self, pager: &Pager, header: &Header, walk: &mut Walk) -> Result<Vec<Entry>> {
        match self.place(pager, header)? {
            Place::Dense(dense) => {
                dense.list(pager, walk, self.stored_info(pager, header)?.next_order.is_some())
            }
            Place::Symbols(table) => table.list(pager, walk),
            Place::Header => {
                let entry = |message| self.compact_entry(pager, header, message, |_| true).transpose();
                self.messages(header).filter_map(entry).collect()
            }
        }
    }

    /// Every entry, by [`Entry::order`].
    pub fn list(self, pager: &Pager, object: &Metadata) -> Result<Vec<Entry>> {
        let mut entries = self.list_stored(pager, &object.header, &mut Walk::default())?;
        if let Some(changes) = &object.changes[self as usize] {
            entries.retain(|entry| !changes.entries.contains_key(&entry.name));
            entries.extend(changes.entries.values().flatten().cloned());
        }
        entries.sort_by_key(|entry| entry.order);
        Ok(entries)
    }

    /// A group's links, in the order of [`Self::list`].
    pub fn links(pager: &Pager, object: &Metadata) -> Result<Vec<link::Link>> {
        if object.changes[Self::Links as usize].is_none()
            && object.header.find(kind::SYMBOL_TABLE).is_some()
            && let Place::Symbols(table) = Self::Links.place(pager, &object.header)?
        {
            return table.links(pager, &mut Walk::default());
        }
        Self::Links
            .list(pager, object)?
            .into_iter()
            .map(|it| link::Link::decode(&it.bytes, pager.sizes))
            .collect()
    }

    /// Gives `visit` what [`Self::list`] would give of each attribute, mostly without a copy: its bytes, its order,
    /// and whether it is shared.
    pub fn visit_attributes(pager: &Pager, object: &Metadata, visit: &mut Visitor<'_>) -> Result<()> {
        let (this, header) = (Self::Attributes, &object.header);
        if object.changes[this as usize].is_none() {
            if let Some(dense) = this.dense(pager, object)? {
                return dense.visit_attributes(
                    pager,
                    this.stored_info(pager, header)?.next_order.is_some(),
                    visit,
                );
            }
            let order = |(message, position): (&Message, u64)| {
                if header.tracks_order { message.order.into() } else { position }
            };
            let is_own = |(message, _): (&Message, u64)| message.flags & flag::SHARED == 0;
            if this.messages(header).all(is_own) && this.messages(header).map(order).is_sorted() {
                return this.messages(header).try_for_each(|it| visit(&it.0.data, order(it), false));
            }
        }
        this.list(pager, object)?
            .iter()
            .try_for_each(|entry| visit(&entry.bytes, entry.order, entry.is_shared()))
    }

    /// Where the attribute whose name has this hash lies, if it lies by itself and will stay there.
    pub fn huge_attribute(pager: &Pager, object: &Metadata, hash: u32) -> Result<Option<Extent>> {
        let stored = object.changes[Self::Attributes as usize].is_none();
        let (true, Place::Dense(dense)) = (stored, Self::Attributes.place(pager, &object.header)?) else {
            return Ok(None);
        };
        let records = Self::Attributes.by_name();
        let compare = |record: &[u8]| Ok(u64::from(hash).cmp(&records.key(record)));
        // Flags follow the id, and a shared attribute's id is of another heap.
        let own_id = |record: &[u8]| (record[8] == 0).then(|| records.id(record).to_vec());
        let id = dense.by_name.find(pager, compare, own_id)?.flatten();
        id.map_or(Ok(None), |id| dense.heap.plain_huge_extent(pager, &id))
    }

    pub fn total(self, pager: &Pager, object: &Metadata) -> Result<u64> {
        if let Some(changes) = &object.changes[self as usize] {
            return Ok(changes.total);
        }
        if let Some(dense) = self.dense(pager, object)? {
            return Ok(dense.by_name.header.total());
        }
        let in_header = || Ok(self.messages(&object.header).count() as u64);
        self.symbols(pager, &object.header)?.map_or_else(in_header, |table| table.total(pager))
    }

    /// Reads every structure that holds the stored entries, and adds its blocks to `walk`.
    pub fn walk(self, pager: &Pager, header: &Header, walk: &mut Walk) -> Result<()> {
        match self.place(pager, header)? {
            Place::Dense(dense) => dense.walk(pager, walk),
            Place::Symbols(table) => table.list(pager, walk).map(drop),
            Place::Header => Ok(()),
        }
    }

    pub fn changes<'a>(self, pager: &Pager, object: &'a mut Metadata) -> Result<&'a mut Changes> {
        if object.changes[self as usize].is_none() {
            let (info, total) = (self.info(pager, object)?, self.total(pager, object)?);
            object.changes[self as usize] = Some(Box::new(Changes {
                info,
                entries: HashMap::default(),
                total,
                sequence: total,
                may_close_cycle: false,
            }));
        }
        Ok(object.changes[self as usize].as_mut().expect("it was just made"))
    }
}

impl Changes {
    pub fn tracks_order(&self) -> bool {
        self.info.next_order.is_some()
    }

    /// The order that the next new entry gets.
    pub fn next_order(&self) -> u64 {
        self.info.next_order.unwrap_or(self.sequence)
    }

    /// Adds an entry whose name is free.
    pub fn insert(&mut self, entry: Entry) {
        let next = self.info.next_order.as_mut().unwrap_or(&mut self.sequence);
        *next = entry.order.saturating_add(1).max(*next);
        self.total += 1;
        self.entries.insert(entry.name.clone(), Some(entry));
    }

    /// Removes an entry that exists.
    pub fn remove(&mut self, name: &[u8]) {
        self.total = self.total.saturating_sub(1);
        // As in the stock library, creation order starts again once nothing is left.
        if self.total == 0 {
            self.info.next_order = self.info.next_order.map(|_| 0);
        }
        self.entries.insert(name.into(), None);
    }

    /// Closes the gaps in the order of `entries`, which are all that there are.
    pub fn renumber(&mut self, entries: Vec<Entry>) {
        self.info.next_order = Some(entries.len() as u64);
        let renumbered = entries
            .into_iter()
            .zip(0..)
            .map(|(entry, order)| (entry.name.clone(), Some(Entry { order, ..entry })));
        self.entries.extend(renumbered);
    }
}
