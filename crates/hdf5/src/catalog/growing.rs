//! An attribute that grows at its end, at the cost of what is added.
//!
//! A large attribute is a huge object of its owner's heap. That has no checksum, and readers ignore what follows
//! the elements in it. So new elements go into room that was left there, and then the dataspace admits them.

use esker_error::Result;

use super::{Catalog, Place};
use crate::Object;
use crate::engine::Engine;
use crate::format::attribute::AttributeMessage;
use crate::format::dataspace::Dataspace;
use crate::format::header::MAX_MESSAGE;
use crate::format::{Extent, lookup3};
use crate::journal::Stage;
use crate::node::Node;
use crate::types::TypeSpec;

/// Enough for a name, a type and a dataspace.
const PREAMBLE: u64 = 512;
/// A kill cannot tear a write inside one sector, wherever a user block puts the pages.
const SECTOR: u64 = 512;

/// Where the attribute whose name has this hash lies, if it lies by itself and will stay there.
fn place(engine: &Engine, node: &Node, hash: u32) -> Result<Option<Extent>> {
    let settled = node.changes[Catalog::Attributes as usize].is_none();
    let (true, Place::Dense(dense)) = (settled, Catalog::Attributes.place(engine, &node.header)?) else {
        return Ok(None);
    };
    let records = Catalog::Attributes.by_name();
    let compare = |record: &[u8]| Ok(u64::from(hash).cmp(&records.key(record)));
    // Flags follow the id, and a shared attribute's id is of another heap.
    let own_id = |record: &[u8]| (record[8] == 0).then(|| records.id(record).to_vec());
    let id = dense.by_name.find(engine, compare, own_id)?.flatten();
    id.map_or(Ok(None), |id| dense.heap.plain_huge_extent(engine, &id))
}

impl Object {
    /// Leaves room for an attribute to double. That also keeps it out of the header, which is copied when it changes.
    pub(crate) fn leave_room_in_attribute(&self, name: &[u8]) -> Result<()> {
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            let Some(mut entry) = Catalog::Attributes.find(engine, &node, name)? else { return Ok(()) };
            entry.bytes.resize((2 * entry.bytes.len()).max(MAX_MESSAGE + 1), 0);
            let changes = Catalog::Attributes.changes(engine, &mut node)?;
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
            let Some(whole) = place(engine, &node, lookup3(name))? else { return Ok(false) };
            drop(node);
            let start = engine.journal.read_vec(Extent::new(whole.address, whole.len.min(PREAMBLE)))?;
            let Some(message) = AttributeMessage::decode(&start).ok().filter(|message| {
                message.name == name
                    && message.datatype == stored_type.message
                    && !message.dataspace_is_shared
            }) else {
                return Ok(false);
            };
            let offset = |part: &[u8]| (part.as_ptr().addr() - start.as_ptr().addr()) as u64;
            let size = stored_type.datatype.size as u64;
            let count = Dataspace::decode(message.dataspace, engine.sizes)?.element_count();
            let end = count.saturating_mul(size).saturating_add(offset(message.data));
            if end.saturating_add(more.len() as u64) > whole.len {
                return Ok(false);
            }
            let space =
                Dataspace::fixed(&[count + more.len() as u64 / size]).encode(engine.sizes, engine.libver.low);
            let space_at = whole.address + offset(message.dataspace);
            if space.len() != message.dataspace.len() || space_at % SECTOR + space.len() as u64 > SECTOR {
                return Ok(false);
            }
            engine.write(whole.address + end, more, Stage::Leaf)?;
            engine.write(space_at, &space, Stage::IndexHeader).map(|()| true)
        })
    }
}
