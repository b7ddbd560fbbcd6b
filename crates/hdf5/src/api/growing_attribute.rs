//! An attribute that grows at its end, at the cost of what is added.
//!
//! A large attribute is a huge object of its owner's heap. That has no checksum, and readers ignore what follows
//! the elements in it. So new elements go into room that was left there, and then the dataspace admits them.

use esker_error::Result;

use crate::Object;
use crate::api::types::TypeSpec;
use crate::format::attribute::AttributeMessage;
use crate::format::dataspace::Dataspace;
use crate::format::header::MAX_MESSAGE;
use crate::format::{Extent, lookup3};
use crate::journal::Stage;
use crate::object::catalog::Catalog;

/// Enough for a name, a type and a dataspace.
const PREAMBLE: u64 = 512;
/// A kill cannot tear a write inside one sector, wherever a user block puts the pages.
const SECTOR: u64 = 512;

impl Object {
    /// Leaves room for an attribute to double. That also keeps it out of the header, which is copied when it changes.
    pub(crate) fn leave_room_in_attribute(&self, name: &[u8]) -> Result<()> {
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            let Some(mut entry) = Catalog::Attributes.find(&engine.pager, &node, name)? else {
                return Ok(());
            };
            entry.bytes.resize((2 * entry.bytes.len()).max(MAX_MESSAGE + 1), 0);
            let changes = Catalog::Attributes.changes(&engine.pager, &mut node)?;
            changes.remove(name);
            changes.insert(entry);
            Ok(())
        })
    }

    /// Adds elements, as they are stored, to a list of this type. Says whether there was room for them.
    pub(crate) fn extend_attribute(&self, name: &[u8], datatype: &TypeSpec, more: &[u8]) -> Result<bool> {
        let stored_type = datatype.stored_in(&self.file)?;
        self.edit(|engine| {
            let node = engine.change(&self.slot)?;
            let Some(whole) = Catalog::huge_attribute(&engine.pager, &node, lookup3(name))? else {
                return Ok(false);
            };
            drop(node);
            let start = engine.pager.journal.read_vec(Extent::new(whole.address, whole.len.min(PREAMBLE)))?;
            let Some(message) = AttributeMessage::decode(&start).ok().filter(|message| {
                message.name == name
                    && message.datatype == stored_type.message
                    && !message.dataspace_is_shared
            }) else {
                return Ok(false);
            };
            let offset = |part: &[u8]| (part.as_ptr().addr() - start.as_ptr().addr()) as u64;
            let size = stored_type.datatype.size as u64;
            let count = Dataspace::decode(message.dataspace, engine.pager.sizes)?.element_count();
            let end = count.saturating_mul(size).saturating_add(offset(message.data));
            if end.saturating_add(more.len() as u64) > whole.len {
                return Ok(false);
            }
            let space = Dataspace::fixed(&[count + more.len() as u64 / size])
                .encode(engine.pager.sizes, engine.pager.libver.low);
            let space_at = whole.address + offset(message.dataspace);
            if space.len() != message.dataspace.len() || space_at % SECTOR + space.len() as u64 > SECTOR {
                return Ok(false);
            }
            engine.pager.write(whole.address + end, more, Stage::Leaf)?;
            engine.pager.write(space_at, &space, Stage::IndexHeader).map(|()| true)
        })
    }
}
