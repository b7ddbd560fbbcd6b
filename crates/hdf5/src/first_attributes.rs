//! Giving a new object all of its attributes at once.

use esker_array::{Datatype, Elements};
use esker_error::{Result, ensure};

use crate::attribute::check_name;
use crate::catalog::Catalog;
use crate::format::attribute::AttributeMessage;
use crate::format::header::{Message, kind};
use crate::format::info::MAX_COMPACT;
use crate::format::{Encoder, datatype};
use crate::{Dataspace, Object};

/// Past this many attributes, or bytes in one, a heap with an index is better than the header.
const MOST_ATTRIBUTES: usize = 32;
const MOST_BYTES: usize = 4096;

impl Object {
    /// Adds attributes with distinct names to an object that has none. They go in its header even where there are
    /// more than the usual eight, which is several times quicker to write and to read.
    pub fn set_first_attributes<'a>(
        &self,
        attributes: impl Iterator<Item = (&'a [u8], (Datatype, Dataspace, Elements))>,
    ) -> Result<()> {
        let (attributes, sizes) = (Vec::from_iter(attributes), self.file.sizes());
        let is_plain = |(name, (datatype, space, values)): &(&[u8], (Datatype, Dataspace, Elements))| {
            name.len() + values.bytes.len() <= MOST_BYTES
                && space.element_count().checked_mul(datatype.size as u64) == Some(values.bytes.len() as u64)
                && datatype::for_file(datatype, sizes) == *datatype
                && !datatype.has_slots()
        };
        if attributes.len() > MOST_ATTRIBUTES || !attributes.iter().all(is_plain) {
            return attributes.into_iter().try_for_each(|(name, (datatype, space, values))| {
                self.set_attribute(name, &datatype.into(), &space, &values)
            });
        }
        let mut messages = Vec::with_capacity(attributes.len());
        for (name, (datatype, space, values)) in &attributes {
            check_name(name)?;
            space.check(sizes)?;
            let mut stored_type = Encoder::new(sizes);
            datatype::encode(datatype, &mut stored_type)?;
            let message = AttributeMessage {
                name,
                datatype: &stored_type.finish(),
                datatype_is_shared: false,
                dataspace: &space.encode(sizes),
                dataspace_is_shared: false,
                data: &values.bytes,
            };
            messages.push(Message {
                kind: kind::ATTRIBUTE,
                flags: 0,
                order: 0,
                data: message.encode()?.into(),
            });
        }
        if messages.is_empty() {
            return Ok(());
        }
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            let is_bare = !node.header.tracks_order
                && node.changes[Catalog::Attributes as usize].is_none()
                && Catalog::Attributes.total(engine, &node)? == 0;
            ensure!(is_bare, Misuse, "the object has attributes already, or tracks their order");
            if messages.len() > MAX_COMPACT {
                node.header.phase_change = Some([MOST_ATTRIBUTES as u16, 6]);
            }
            engine.staging.items += messages.len();
            node.header.messages.append(&mut messages);
            Catalog::upgrade(engine, &mut node.header);
            node.header_changed = true;
            Ok(())
        })
    }
}
