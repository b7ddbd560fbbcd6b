//! The links of a group in the format before HDF5 1.8.

use std::borrow::Cow;
use std::sync::Arc;

use bstr::BString;
use esker_error::Result;

use super::Entry;
use crate::format::btree1::{Symbol, group_node_len, symbol_node_len, symbols, symbols_len};
use crate::format::link::{Link, Target};
use crate::format::{Cursor, Extent, get_uint, local_heap};
use crate::pager::{Pager, Structure, Walk};
use crate::structures::btree::old::OldTree;
use crate::structures::heap::local;

/// Reading this much of a heap costs as much as one search that reads it a name at a time.
const SEARCH: u64 = 32 << 10;
/// A larger heap would crowd the cache, so a search never reads it whole.
const MOST_HELD: u64 = 16 << 20;

pub struct SymbolTable {
    tree: OldTree,
    heap: u64,
    names: Extent,
}

impl SymbolTable {
    pub fn open(pager: &Pager, message: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(message, pager.sizes, "symbol table");
        let tree = OldTree { address: cursor.defined_address()?, key_len: pager.sizes.of_length() };
        let heap = cursor.defined_address()?;
        Ok(Self { tree, heap, names: local::data(pager, heap)? })
    }

    fn all_names(&self, pager: &Pager) -> Result<Arc<[u8]>> {
        pager.block(Structure::unsealed("local heap", b""), self.names.address, self.names.len as usize)
    }

    /// The whole heap, once searches have cost as much as reading it would.
    fn names_to_search(&self, pager: &Pager) -> Result<Option<Arc<[u8]>>> {
        let Extent { address, len } = self.names;
        // Until then its place in the cache holds a tally, of one byte for each search.
        let searches = pager.blocks.get(address).map_or(0, |held| held.len()) + 1;
        if searches as u64 > len || len <= (SEARCH * searches as u64).min(MOST_HELD) {
            return self.all_names(pager).map(Some);
        }
        if len <= MOST_HELD {
            pager.blocks.insert(address, vec![0; searches].into(), searches);
        }
        Ok(None)
    }

    fn name(&self, pager: &Pager, offset: u64) -> Result<BString> {
        if offset >= self.names.len {
            return Ok(local_heap::name(&self.all_names(pager)?, offset)?.into());
        }
        let mut len = 128;
        loop {
            let window =
                Extent::new(self.names.address.saturating_add(offset), (self.names.len - offset).min(len));
            let bytes = pager.journal.read_vec(window)?;
            if bytes.contains(&0) || window.len < len {
                return Ok(local_heap::name(&bytes, 0)?.into());
            }
            len *= 16;
        }
    }

    fn node(pager: &Pager, address: u64) -> Result<Arc<[u8]>> {
        pager.sized_block(Structure::unsealed("symbol table node", b"SNOD"), address, |prefix| {
            symbols_len(prefix, pager.sizes)
        })
    }

    fn link(symbol: &Symbol, name_at: impl Fn(u64) -> Result<BString>) -> Result<Link> {
        let target =
            symbol.soft.map_or(Ok(Target::Hard(symbol.header)), |value| name_at(value).map(Target::Soft))?;
        Ok(Link { name: name_at(symbol.name)?, order: None, target })
    }

    fn entry(pager: &Pager, link: Link, order: u64) -> Result<Entry> {
        Ok(Entry { bytes: link.encode(pager.sizes)?, name: link.name, order, shared: None })
    }

    pub fn find(&self, pager: &Pager, name: &[u8]) -> Result<Option<Entry>> {
        let names = self.names_to_search(pager)?;
        let name_at = |offset| match &names {
            Some(names) => local_heap::name(names, offset).map(Cow::Borrowed),
            None => self.name(pager, offset).map(|name| Cow::Owned(name.into())),
        };
        let precedes = |key: &[u8]| Ok(*name_at(get_uint(key))? < *name);
        self.tree.find(pager, precedes, |_, child| {
            for symbol in symbols(&Self::node(pager, child)?, pager.sizes) {
                if *name_at(symbol.name)? == *name {
                    let owned = |offset| Ok(name_at(offset)?.into_owned().into());
                    return Self::entry(pager, Self::link(&symbol, owned)?, 0).map(Some);
                }
            }
            Ok(None)
        })
    }

    /// Counts the links without reading their names.
    pub fn total(&self, pager: &Pager) -> Result<u64> {
        let mut total = 0;
        self.tree.walk(pager, &mut Walk::default(), &mut |walk, _, child| {
            let node = Self::node(pager, child)?;
            total += symbols(&node, pager.sizes).len() as u64;
            walk.enter(child, node.len() as u64)
        })?;
        Ok(total)
    }

    pub fn list(&self, pager: &Pager, walk: &mut Walk) -> Result<Vec<Entry>> {
        self.links(pager, walk)?
            .into_iter()
            .zip(0..)
            .map(|(link, order)| Self::entry(pager, link, order))
            .collect()
    }

    pub fn links(&self, pager: &Pager, walk: &mut Walk) -> Result<Vec<Link>> {
        let (names, mut links) = (self.all_names(pager)?, Vec::new());
        walk.blocks.extend([Extent::new(self.heap, local_heap::header_len(pager.sizes) as u64), self.names]);
        let (mut total, mut leaves, first) = (0, Walk::default(), walk.blocks.len());
        let [leaf_k, inner_k] = pager.superblock.group_tree_k;
        self.tree.walk(pager, walk, &mut |_, _, child| {
            let node = Self::node(pager, child)?;
            leaves.enter(child, node.len().max(symbol_node_len(leaf_k, pager.sizes)) as u64)?;
            for symbol in symbols(&node, pager.sizes) {
                let name_at = |offset| local_heap::name(&names, offset).map(BString::from);
                let link = Self::link(&symbol, name_at)?;
                total += link.name.len();
                esker_error::ensure!(
                    total <= names.len(),
                    Damaged,
                    "damaged symbol table: its names overlap"
                );
                links.push(link);
            }
            Ok(())
        })?;
        let full = group_node_len(inner_k, pager.sizes) as u64;
        walk.blocks[first..].iter_mut().for_each(|node| node.len = node.len.max(full));
        walk.blocks.extend(leaves.blocks);
        Ok(links)
    }
}
