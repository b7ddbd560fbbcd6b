//! Destroying the objects that no link names any more.

use std::sync::Arc;

use esker_error::Result;
use foldhash::HashSet;

use super::references::LostUsers;
use crate::dataset::external_names;
use crate::format::Extent;
use crate::format::link::{Link, Target};
use crate::object::catalog::Catalog;
use crate::object::{Attribute, DIMENSION_LIST, Kind};
use crate::pager::unless_damaged;
use crate::transaction::{Engine, Node, Slot};

impl Engine {
    /// Frees an object's space, and drops the links that it holds.
    fn destroy(&mut self, address: u64, mut node: Node, lost: &mut LostUsers) -> Result<()> {
        let mut targets = Vec::new();
        for entry in Catalog::Attributes.list(&self.pager, &node)? {
            let attribute = Attribute::decode(&self.pager, entry)?;
            if attribute.name == DIMENSION_LIST {
                let mut lose = |scale| _ = lost.entry(scale).or_default().insert(address);
                unless_damaged(self.for_each_address(&attribute.datatype, &attribute.data, &mut lose))?;
            }
            targets.extend(attribute.release(&self.pager, &mut self.heap)?);
        }
        if node.kind()? == Kind::Group {
            for entry in Catalog::Links.list(&self.pager, &node)? {
                if let Target::Hard(target) = Link::decode(&entry.bytes, self.pager.sizes)?.target {
                    targets.push(target);
                }
            }
        } else if node.kind()? == Kind::Dataset {
            targets.extend(node.description(&self.pager)?.named_type);
        }
        for target in targets.into_iter().filter(|&target| target != address) {
            unless_damaged(self.count_link(target, -1))?;
        }
        // The index of shared messages may point into this header.
        if self.pager.superblock.shared_table.is_none() {
            node.dataset.get_mut().map_or(Ok(()), |description| description.destroy(&mut self.writing()))?;
            external_names(&self.pager, &node.header)?
                .into_iter()
                .try_for_each(|extent| self.pager.free(extent))?;
            Catalog::Links.free(&mut self.pager, &mut self.staging.tails, &node.header)?;
            Catalog::Attributes.free(&mut self.pager, &mut self.staging.tails, &node.header)?;
            node.header.continuations.iter().try_for_each(|&extent| self.pager.free(extent))?;
            // References hold the address, and a header that outlived its object would lead them to reused space.
            self.pager.journal.writer()?.erase(Extent::new(address, node.header.first_len as u64))?;
        }
        Ok(())
    }

    /// Destroys the orphans that no handle has, or all of them. Says whether there were any.
    pub fn destroy_orphans(&mut self, all: bool) -> Result<bool> {
        let (mut any, mut lost, mut gone) = (false, LostUsers::new(), HashSet::default());
        loop {
            let is_due =
                |slot: &Arc<Slot>| all || Arc::strong_count(slot) == 1 + usize::from(slot.is_listed());
            let mut due: Vec<_> = self.staging.orphans.extract_if(|_, slot| is_due(slot)).collect();
            if due.is_empty() {
                for (scale, users) in lost.iter().filter(|(scale, _)| !gone.contains(*scale)) {
                    unless_damaged(self.drop_users(*scale, users))?;
                }
                if any {
                    self.collect_tombstones()?;
                }
                self.staging.changed.retain(|slot| !any || !slot.is_gone());
                return Ok(any);
            }
            due.sort_unstable_by_key(|&(address, _)| address);
            for (address, slot) in due {
                let node = std::mem::take(&mut *slot.write(&self.pager)?);
                self.slots.retire(&slot);
                unless_damaged(self.destroy(address, node, &mut lost))?;
                self.overwritten.remove(&address);
                gone.insert(address);
                any = true;
            }
        }
    }
}
