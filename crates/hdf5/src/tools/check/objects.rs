//! Checking an object's header, attributes and links.

use esker_array::Datatype;
use esker_error::{Result, ensure};

use super::Checker;
use crate::format::Extent;
use crate::format::header::{Header, flag, kind};
use crate::format::link::{Link, Target};
use crate::object::catalog::{Catalog, Entry};
use crate::object::{Attribute, Kind, Metadata, messages};
use crate::pager::Walk;
use crate::structures::heap::vlen::Resolver;
use crate::transaction::Node;

impl Checker<'_> {
    pub(super) fn header(&mut self, address: u64) -> Result<Header> {
        let header = messages::header(&self.engine.pager, address)?;
        self.claim(Extent::new(address, header.first_len as u64))?;
        header.continuations.iter().try_for_each(|&extent| self.claim(extent))?;
        Ok(header)
    }

    pub(super) fn object(&mut self, address: u64) -> Result<()> {
        let node = Node::from(Metadata { header: self.header(address)?, ..Metadata::default() });
        self.owners[self.current].stored_links = node.header.link_count;
        self.attempt(|this| this.catalog(Catalog::Attributes, &node, Self::attribute))?;
        match node.kind()? {
            Kind::Group => self.catalog(Catalog::Links, &node, Self::link),
            Kind::Dataset => {
                let description = node.description(&self.engine.pager)?;
                self.named_type(description.named_type);
                crate::dataset::external_names(&self.engine.pager, &node.header)?
                    .into_iter()
                    .try_for_each(|extent| self.claim_part(extent))?;
                description.check(self)
            }
            Kind::Datatype => node.header.find(kind::DATATYPE).map_or(Ok(()), |message| {
                messages::datatype(&self.engine.pager, &message.data, message.flags & flag::SHARED != 0)
                    .map(drop)
            }),
        }
    }

    fn named_type(&mut self, address: Option<u64>) {
        self.named_types.extend(address);
    }

    fn catalog(
        &mut self,
        catalog: Catalog,
        node: &Node,
        each: fn(&mut Self, Entry) -> Result<()>,
    ) -> Result<()> {
        let engine = self.engine;
        let entries = catalog.list(&engine.pager, node)?;
        self.attempt(|this| {
            let mut walk = Walk::default();
            catalog.walk(&engine.pager, &node.header, &mut walk)?;
            // A symbol table's local heap is listed in two parts, though it may be one block.
            let parts =
                if node.header.find(kind::SYMBOL_TABLE).is_some() { walk.blocks.len().min(2) } else { 0 };
            walk.blocks.drain(..parts).try_for_each(|part| this.claim_part(part))?;
            this.claim_all(walk)?;
            let info = catalog.info(&engine.pager, node)?;
            info.dense.map_or(Ok(()), |dense| this.heap_free_space(dense.heap))?;
            if info.dense.is_none() && node.header.find(kind::SYMBOL_TABLE).is_none() {
                return Ok(());
            }
            let total = catalog.total(&engine.pager, node)?;
            ensure!(
                total == entries.len() as u64,
                Damaged,
                "damaged name index: it counts {total} of {} names",
                entries.len()
            );
            for Entry { name, .. } in &entries {
                let found = catalog.find(&engine.pager, node, name)?.is_some();
                ensure!(found, Damaged, "damaged name index: {name:?} is listed but cannot be found");
            }
            Ok(())
        })?;
        entries.into_iter().try_for_each(|entry| self.attempt(|this| each(this, entry)))
    }

    fn attribute(&mut self, entry: Entry) -> Result<()> {
        let mut attribute = Attribute::decode(&self.engine.pager, entry)?;
        self.named_type(attribute.named_type);
        self.slots(&attribute.datatype, &mut attribute.data)
            .map_err(|error| error.context(format_args!("attribute {}", attribute.name)))
    }

    fn link(&mut self, entry: Entry) -> Result<()> {
        let link = Link::decode(&entry.bytes, self.engine.pager.sizes)?;
        if let Target::Hard(address) = link.target {
            let target = self.reach(address, Some(self.current), link.name);
            let owner = &mut self.owners[target];
            owner.links = owner.links.saturating_add(1);
        }
        Ok(())
    }

    /// Follows the strings and lists in stored elements.
    pub fn slots(&mut self, datatype: &Datatype, stored: &mut [u8]) -> Result<()> {
        if !datatype.has_slots() {
            return Ok(());
        }
        let (mut resolver, mut heap) = (Resolver::new(&self.engine.pager, &self.engine.heap), Vec::new());
        resolver.ids = Some(Vec::new());
        for element in stored.chunks_exact_mut(datatype.size) {
            heap.clear();
            resolver.resolve(datatype, element, &mut heap)?;
        }
        self.claim_collections(resolver.ids.unwrap_or_default())
    }
}
