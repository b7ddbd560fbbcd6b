//! An object's attributes.

use bstr::{BStr, BString};
use esker_array::Elements;
use esker_error::{Result, ensure, error};

use crate::api::types::TypeSpec;
use crate::format::attribute::AttributeMessage;
use crate::format::dataspace::Dataspace;
use crate::format::{datatype, shared};
use crate::object::catalog::{Catalog, Entry};
use crate::object::{Attribute, AttributeRef};
use crate::pager::unless_damaged;
use crate::transaction::{Engine, Node};
use crate::{Object, Order};

/// Creation order is stored in two bytes.
const LAST_ORDER: u64 = 65_534;

pub(crate) fn check_name(name: &[u8]) -> Result<()> {
    ensure!(
        !name.is_empty() && !name.contains(&0),
        Misuse,
        "{:?} cannot be an attribute's name",
        BStr::new(name)
    );
    Ok(())
}

/// Makes sure that one more attribute can have a creation order.
fn make_room(engine: &Engine, node: &mut Node) -> Result<()> {
    if Catalog::Attributes.info(&engine.pager, node)?.next_order > Some(LAST_ORDER) {
        let entries = Catalog::Attributes.list(&engine.pager, node)?;
        ensure!(
            entries.len() as u64 <= LAST_ORDER,
            Limit,
            "an object that tracks order has at most 65,535 attributes"
        );
        Catalog::Attributes.changes(&engine.pager, node)?.renumber(entries);
    }
    Ok(())
}

/// Gives up what a removed attribute held.
fn release(engine: &mut Engine, entry: Entry) -> Result<()> {
    let named = unless_damaged(Attribute::decode(&engine.pager, entry))?
        .map(|old| old.release(&engine.pager, &mut engine.heap))
        .transpose()?;
    named.flatten().map_or(Ok(()), |address| engine.count_link(address, -1))
}

impl Object {
    /// Finds one attribute through the index of names.
    pub fn attribute(&self, name: &[u8]) -> Result<Option<Attribute>> {
        self.view(|engine, node| {
            Catalog::Attributes
                .find(&engine.pager, node, name)?
                .map(|entry| Attribute::decode(&engine.pager, entry))
                .transpose()
        })
    }

    fn entries(engine: &Engine, node: &Node, order: Order) -> Result<Vec<Entry>> {
        let mut entries = Catalog::Attributes.list(&engine.pager, node)?;
        if order == Order::Name {
            entries.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(entries)
    }

    pub fn attributes(&self, order: Order) -> Result<Vec<Attribute>> {
        let mut attributes = Vec::<Attribute>::new();
        self.visit_attributes(|_| true, |attribute| attributes.push(attribute.into()))?;
        if order == Order::Name {
            attributes.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(attributes)
    }

    /// Gives `visit` each attribute whose name is `wanted`, in creation order. It must not call on the file.
    pub fn visit_attributes(
        &self,
        wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(AttributeRef<'_>),
    ) -> Result<()> {
        self.view(|engine, node| {
            Catalog::visit_attributes(&engine.pager, node, &mut |bytes, order, is_shared| {
                let message = AttributeMessage::decode(bytes)?;
                if wanted(message.name) {
                    visit(AttributeRef::decode(&engine.pager, &message, order, is_shared)?);
                }
                Ok(())
            })
        })
    }

    /// The names alone, which can be had even if an attribute's type cannot.
    pub fn attribute_names(&self, order: Order) -> Result<Vec<BString>> {
        self.view(|engine, node| {
            Ok(Self::entries(engine, node, order)?.into_iter().map(|entry| entry.name).collect())
        })
    }

    pub fn attribute_count(&self) -> Result<u64> {
        self.view(|engine, node| Catalog::Attributes.total(&engine.pager, node))
    }

    pub fn tracks_attribute_order(&self) -> Result<bool> {
        self.view(|_, node| Ok(node.header.tracks_order))
    }

    /// The elements of an attribute that was read since the last commit or refresh, in the file's own type.
    pub fn attribute_values(&self, attribute: &Attribute) -> Result<Elements> {
        self.view(|engine, _| attribute.values(&engine.pager, &engine.heap))
    }

    /// Adds an attribute. One that it replaces goes last in creation order.
    pub fn set_attribute(
        &self,
        name: &[u8],
        datatype: &TypeSpec,
        space: &Dataspace,
        values: &Elements,
    ) -> Result<()> {
        self.put_attribute(name, datatype, space, values, false)
    }

    /// Adds an attribute. One that it replaces keeps its place.
    pub fn modify_attribute(
        &self,
        name: &[u8],
        datatype: &TypeSpec,
        space: &Dataspace,
        values: &Elements,
    ) -> Result<()> {
        self.put_attribute(name, datatype, space, values, true)
    }

    fn put_attribute(
        &self,
        name: &[u8],
        datatype: &TypeSpec,
        space: &Dataspace,
        values: &Elements,
        in_place: bool,
    ) -> Result<()> {
        let stored_type = datatype.stored_in(&self.file)?;
        self.edit(|engine| {
            check_name(name)?;
            space.check(engine.pager.sizes)?;
            let mut node = engine.change(&self.slot)?;
            make_room(engine, &mut node)?;
            let old = Catalog::Attributes.find(&engine.pager, &node, name)?;
            let message = AttributeMessage {
                name,
                datatype: &stored_type.message,
                datatype_is_shared: stored_type.named.is_some(),
                dataspace: &space.encode(engine.pager.sizes, engine.pager.libver.low),
                dataspace_is_shared: false,
                data: &stored_type.store(engine, values, space.element_count())?,
            };
            let bytes = message.encode(engine.pager.libver.low)?;
            let left = if old.is_some() {
                Some(bytes)
            } else {
                Catalog::add_to_header(&engine.pager, &mut node, bytes)?
            };
            if let Some(bytes) = left {
                let changes = Catalog::Attributes.changes(&engine.pager, &mut node)?;
                let order = old.as_ref().filter(|_| in_place).map_or(changes.next_order(), |old| old.order);
                if old.is_some() {
                    changes.remove(name);
                }
                changes.insert(Entry::new(name, order, bytes));
            }
            engine.hold(1 + values.bytes.len() / 256);
            drop(node);
            stored_type.named.map_or(Ok(()), |address| engine.count_link(address, 1))?;
            old.map_or(Ok(()), |old| release(engine, old))
        })
    }

    /// Says whether there was such an attribute.
    pub fn delete_attribute(&self, name: &[u8]) -> Result<bool> {
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            let Some(old) = Catalog::Attributes.find(&engine.pager, &node, name)? else { return Ok(false) };
            Catalog::Attributes.changes(&engine.pager, &mut node)?.remove(name);
            drop(node);
            release(engine, old).map(|()| true)
        })
    }

    /// The attribute keeps its place in creation order.
    pub fn rename_attribute(&self, old: &[u8], new: &[u8]) -> Result<()> {
        self.edit(|engine| {
            check_name(new)?;
            let mut node = engine.change(&self.slot)?;
            let entry = Catalog::Attributes.find(&engine.pager, &node, old)?;
            let entry = entry.ok_or_else(|| error!(NotFound, "there is no attribute {}", BStr::new(old)))?;
            let taken = old != new && Catalog::Attributes.find(&engine.pager, &node, new)?.is_some();
            ensure!(!taken, Exists, "there is already an attribute {}", BStr::new(new));
            let (order, mut attribute) = (entry.order, Attribute::decode(&engine.pager, entry)?);
            if attribute.is_shared {
                let values = attribute.values(&engine.pager, &engine.heap)?;
                attribute.data = values.bytes;
                engine.heap.store_slots(
                    &mut engine.pager,
                    &attribute.datatype,
                    &mut attribute.data,
                    &values.heap,
                )?;
            }
            let stored_type = match attribute.named_type {
                Some(address) => shared::encode_pointer(address, engine.pager.sizes),
                None => datatype::encode(&attribute.datatype, engine.pager.libver)?,
            };
            let message = AttributeMessage {
                name: new,
                datatype: &stored_type,
                datatype_is_shared: attribute.named_type.is_some(),
                dataspace: &attribute.space.encode(engine.pager.sizes, engine.pager.libver.low),
                dataspace_is_shared: false,
                data: &attribute.data,
            };
            let (bytes, changes) = (
                message.encode(engine.pager.libver.low)?,
                Catalog::Attributes.changes(&engine.pager, &mut node)?,
            );
            changes.remove(old);
            changes.insert(Entry::new(new, order, bytes));
            drop(node);
            attribute
                .named_type
                .filter(|_| attribute.is_shared)
                .map_or(Ok(()), |address| engine.count_link(address, 1))
        })
    }
}
