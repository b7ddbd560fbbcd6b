//! Destroying the objects that no link names any more.

use std::collections::hash_map::Entry;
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

/// What a transaction has destroyed so far.
#[derive(Default)]
pub struct Deletions {
    gone: HashSet<u64>,
    lost: LostUsers,
    /// The objects that it made, and that the present edit has unlinked.
    pub temporaries: Vec<u64>,
}

fn has_no_handle(orphan: &Arc<Slot>) -> bool {
    Arc::strong_count(orphan) == 1 + usize::from(orphan.is_listed())
}

impl Engine {
    /// Frees an object's space, and drops the links that it holds.
    fn destroy(&mut self, address: u64, mut node: Node) -> Result<()> {
        let mut targets = Vec::new();
        for entry in Catalog::Attributes.list(&self.pager, &node)? {
            let attribute = Attribute::decode(&self.pager, entry)?;
            if attribute.name == DIMENSION_LIST {
                let mut scales = Vec::new();
                unless_damaged(
                    self.for_each_address(&attribute.datatype, &attribute.data, &mut |it| scales.push(it)),
                )?;
                for scale in scales {
                    self.staging.deletions.lost.entry(scale).or_default().insert(address);
                }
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

    fn destroy_orphan(&mut self, slot: &Slot) -> Result<()> {
        let node = std::mem::take(&mut *slot.write(&self.pager)?);
        self.slots.retire(slot);
        self.overwritten.remove(&slot.address);
        self.staging.deletions.gone.insert(slot.address);
        unless_damaged(self.destroy(slot.address, node)).map(drop)
    }

    /// After an edit: destroys the objects that it has unlinked, if they are new and no handle has them. So temporary
    /// ones take no more room in a long transaction than in many.
    pub fn destroy_temporaries(&mut self) -> Result<()> {
        while let Some(address) = self.staging.deletions.temporaries.pop() {
            if let Entry::Occupied(orphan) = self.staging.orphans.entry(address)
                && has_no_handle(orphan.get())
            {
                let slot = orphan.remove();
                self.destroy_orphan(&slot).map_err(|error| self.fail(error))?;
            }
        }
        Ok(())
    }

    /// Destroys the orphans that no handle has, or all of them. Says whether the transaction has destroyed any.
    pub fn destroy_orphans(&mut self, all: bool) -> Result<bool> {
        loop {
            let mut due: Vec<_> =
                self.staging.orphans.extract_if(|_, slot| all || has_no_handle(slot)).collect();
            if due.is_empty() {
                break;
            }
            due.sort_unstable_by_key(|&(address, _)| address);
            due.into_iter().try_for_each(|(_, slot)| self.destroy_orphan(&slot))?;
        }
        self.unlist_destroyed();
        let Deletions { lost, gone, .. } = std::mem::take(&mut self.staging.deletions);
        for (scale, users) in lost.iter().filter(|(scale, _)| !gone.contains(*scale)) {
            unless_damaged(self.drop_users(*scale, users))?;
        }
        if !gone.is_empty() {
            self.collect_tombstones()?;
        }
        Ok(!gone.is_empty())
    }

    pub(super) fn unlist_destroyed(&mut self) {
        if !self.staging.deletions.gone.is_empty() {
            self.staging.changed.retain(|slot| !slot.is_gone());
        }
    }
}
