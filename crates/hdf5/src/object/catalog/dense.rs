//! Entries in a fractal heap, under a B-tree by the hash of their names and perhaps one by creation order.

use std::cmp::Ordering;

use esker_error::Result;

use super::{Catalog, Entry, Visitor};
use crate::format::header::{flag, kind};
use crate::format::info::Dense;
use crate::format::{get_uint, lookup3};
use crate::object::messages;
use crate::pager::{Pager, Walk};
use crate::structures::btree::Tree;
use crate::structures::heap::fractal::{FractalHeap, Visited};

pub struct DenseCatalog {
    catalog: Catalog,
    pub heap: FractalHeap,
    pub by_name: Tree,
    by_order: Option<u64>,
}

pub type Record = smallvec::SmallVec<[u8; 24]>;

/// One of the four kinds of B-tree record (specification III.A.2, types 5, 6, 8 and 9).
#[derive(Clone, Copy)]
pub struct Records {
    pub kind: u8,
    pub len: usize,
    id: (usize, usize),
    /// The hash or the order.
    key: (usize, usize),
}

impl Records {
    pub fn id(self, record: &[u8]) -> &[u8] {
        &record[self.id.0..self.id.1]
    }

    pub fn key(self, record: &[u8]) -> u64 {
        get_uint(&record[self.key.0..self.key.1])
    }
}

impl Catalog {
    pub(super) fn by_name(self) -> Records {
        match self {
            Self::Links => Records { kind: 5, len: 11, id: (4, 11), key: (0, 4) },
            Self::Attributes => Records { kind: 8, len: 17, id: (0, 8), key: (13, 17) },
        }
    }

    pub(super) fn by_order(self) -> Records {
        match self {
            Self::Links => Records { kind: 6, len: 15, id: (8, 15), key: (0, 8) },
            Self::Attributes => Records { kind: 9, len: 13, id: (0, 8), key: (9, 13) },
        }
    }

    pub(super) fn id_len(self) -> usize {
        self.by_name().id.1 - self.by_name().id.0
    }

    /// An entry's record by name, and by order.
    pub(super) fn encode_records(self, entry: &Entry, id: &[u8], tracked: bool) -> [Record; 2] {
        let join = |parts: &[&[u8]]| {
            let mut record = Record::new();
            parts.iter().for_each(|part| record.extend_from_slice(part));
            record
        };
        let hash = lookup3(&entry.name).to_le_bytes();
        if self == Self::Links {
            return [join(&[&hash, id]), join(&[&entry.order.to_le_bytes(), id])];
        }
        let flags = if entry.shared.is_some() { flag::SHARED } else { 0 };
        let by_order =
            join(&[id, &[flags], &(if tracked { entry.order as u32 } else { 0xffff }).to_le_bytes()]);
        [join(&[&by_order, &hash]), by_order]
    }

    /// The entry that a record names.
    pub(super) fn dense_entry(
        self,
        pager: &Pager,
        (heap, visited): (&FractalHeap, &mut Visited),
        records: Records,
        record: &[u8],
    ) -> Result<Entry> {
        let id = records.id(record);
        let shared =
            id.first_chunk().copied().filter(|_| self == Self::Attributes && record[8] & flag::SHARED != 0);
        let bytes = match shared {
            Some(_) => messages::shared_message(pager, kind::ATTRIBUTE, &[&[3, 1], id].concat())?.0,
            None => heap.next_object(pager, id, visited)?.into_owned(),
        };
        let (name, order) = self.name_and_order(pager, &bytes)?;
        let order = if self == Self::Attributes { self.by_order().key(record) } else { order.unwrap_or(0) };
        Ok(Entry { name: name.into(), order, bytes, shared })
    }

    /// How `name`, which has `hash`, compares with a record by name. The entry is kept in `found` if it is read.
    pub(super) fn compare(
        self,
        pager: &Pager,
        heap: &FractalHeap,
        (name, hash): (&[u8], u32),
        record: &[u8],
        found: &mut Option<Entry>,
    ) -> Result<Ordering> {
        match u64::from(hash).cmp(&self.by_name().key(record)) {
            Ordering::Equal => {
                let entry =
                    self.dense_entry(pager, (heap, &mut Visited::default()), self.by_name(), record)?;
                Ok(name.cmp(&found.insert(entry).name))
            }
            unequal => Ok(unequal),
        }
    }
}

impl DenseCatalog {
    pub fn open(pager: &Pager, catalog: Catalog, dense: Dense) -> Result<Self> {
        let by_name = Tree::open(pager, dense.by_name, catalog.by_name().len)?;
        Ok(Self { catalog, heap: FractalHeap::open(pager, dense.heap)?, by_name, by_order: dense.by_order })
    }

    pub fn find(&self, pager: &Pager, name: &[u8]) -> Result<Option<Entry>> {
        let (key, mut entry) = ((name, lookup3(name)), None);
        let compare = |record: &[u8]| self.catalog.compare(pager, &self.heap, key, record, &mut entry);
        Ok(self.by_name.find(pager, compare, |_| ())?.and(entry))
    }

    /// `None` if there is no index by order.
    pub fn find_by_order(&self, pager: &Pager, order: u64) -> Result<Option<Option<Entry>>> {
        let (Some(tree), records) = (self.by_order, self.catalog.by_order()) else { return Ok(None) };
        let compare = |record: &[u8]| Ok(order.cmp(&records.key(record)));
        let entry = |record: &[u8]| {
            self.catalog.dense_entry(pager, (&self.heap, &mut Visited::default()), records, record)
        };
        Tree::open(pager, tree, records.len)?.find(pager, compare, entry)?.transpose().map(Some)
    }

    pub fn list(&self, pager: &Pager, walk: &mut Walk, tracked: bool) -> Result<Vec<Entry>> {
        let total = self.by_name.header.root.map_or(0, |root| root.total);
        let mut entries = Vec::with_capacity(total.min(1024) as usize);
        let (records, mut visited) = (self.catalog.by_name(), Visited::default());
        self.by_name.walk(pager, walk, &mut |record| {
            entries.push(self.catalog.dense_entry(pager, (&self.heap, &mut visited), records, record)?);
            Ok(())
        })?;
        if !tracked {
            // The stock library sorts by the field all the same, and leaves 0 in some entries that it moves here.
            entries.sort_by_key(|entry| entry.order);
            entries.iter_mut().zip(0..).for_each(|(entry, place)| entry.order = place);
        }
        Ok(entries)
    }

    pub fn visit_attributes(&self, pager: &Pager, tracked: bool, visit: &mut Visitor<'_>) -> Result<()> {
        let (records, mut visited) = (self.catalog.by_name(), Visited::default());
        let mut found = Vec::with_capacity(self.by_name.header.total().min(1024) as usize);
        self.by_name.walk(pager, &mut Walk::default(), &mut |record| {
            found.push((self.catalog.by_order().key(record), Record::from_slice(&record[..records.len])));
            Ok(())
        })?;
        found.sort_by_key(|found| found.0);
        for ((order, record), place) in found.iter().zip(0..) {
            let order = if tracked { *order } else { place };
            if record[8] & flag::SHARED == 0 {
                visit(&self.heap.next_object(pager, records.id(record), &mut visited)?, order, false)?;
            } else {
                let entry = self.catalog.dense_entry(pager, (&self.heap, &mut visited), records, record)?;
                visit(&entry.bytes, order, true)?;
            }
        }
        Ok(())
    }

    pub fn walk(&self, pager: &Pager, walk: &mut Walk) -> Result<()> {
        self.by_name.walk(pager, walk, &mut |_| Ok(()))?;
        if let Some(tree) = self.by_order {
            Tree::open(pager, tree, self.catalog.by_order().len)?.walk(pager, walk, &mut |_| Ok(()))?;
        }
        self.heap.walk(pager, walk)
    }
}
