//! An object's attributes.

use std::sync::Arc;

use bstr::{BStr, BString};
use esker_array::{Datatype, Elements};
use esker_error::{Result, ensure, error};

use crate::catalog::{Catalog, Entry};
use crate::engine::Engine;
use crate::format::attribute::AttributeMessage;
use crate::format::dataspace::Dataspace;
use crate::format::header::kind;
use crate::format::{datatype, shared};
use crate::heap::vlen::Resolver;
use crate::node::Node;
use crate::transaction::unless_damaged;
use crate::types::TypeSpec;
use crate::{Object, Order};

/// Creation order is stored in two bytes.
const LAST_ORDER: u64 = 65_534;

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: BString,
    pub datatype: Arc<Datatype>,
    /// The address of the named datatype that it uses, if it uses one.
    pub named_type: Option<u64>,
    pub space: Dataspace,
    /// Creation order if the object tracks it, else the order in storage.
    pub order: u32,
    /// The elements as stored.
    pub data: Vec<u8>,
    /// Whether other objects may have the very same message.
    is_shared: bool,
}

impl Attribute {
    pub(crate) fn decode(engine: &Engine, entry: Entry) -> Result<Self> {
        let decode = || {
            let message = AttributeMessage::decode(&entry.bytes)?;
            let (datatype, named_type) = engine.datatype(message.datatype, message.datatype_is_shared)?;
            let space = match message.dataspace_is_shared {
                true => Dataspace::decode(
                    &engine.shared_message(kind::DATASPACE, message.dataspace)?.0,
                    engine.sizes,
                )?,
                false => Dataspace::decode(message.dataspace, engine.sizes)?,
            };
            let data =
                message.data.get(..space.element_count().saturating_mul(datatype.size as u64) as usize);
            let data = data.ok_or_else(|| error!(Damaged, "its data is shorter than its shape"))?.to_vec();
            Ok((datatype, named_type, space, data))
        };
        let (datatype, named_type, space, data) = decode()
            .map_err(|error: esker_error::Error| error.context(format_args!("attribute {}", entry.name)))?;
        Ok(Self {
            is_shared: entry.is_shared(),
            name: entry.name,
            datatype,
            named_type,
            space,
            order: entry.order as u32,
            data,
        })
    }

    /// Releases the heap objects of an attribute that is going. Returns the named datatype that loses a use.
    pub(crate) fn release(&self, engine: &mut Engine) -> Result<Option<u64>> {
        if self.is_shared {
            return Ok(None);
        }
        if self.datatype.has_slots() {
            let ids = engine.owned_objects(&self.datatype, &self.data, &[])?;
            engine.staging.global_heap.release(ids);
        }
        Ok(self.named_type)
    }

    fn values(&self, engine: &Engine) -> Result<Elements> {
        let mut values = Elements::from(self.data.clone());
        if self.datatype.has_slots() {
            Resolver::new(engine).resolve(&self.datatype, &mut values.bytes, &mut values.heap)?;
        }
        Ok(values)
    }
}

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
    let changes = Catalog::Attributes.changes(engine, node)?;
    if changes.tracks_order() && changes.next_order() > LAST_ORDER {
        let entries = Catalog::Attributes.list(engine, node)?;
        ensure!(
            entries.len() as u64 <= LAST_ORDER,
            Limit,
            "an object that tracks order has at most 65,535 attributes"
        );
        Catalog::Attributes.changes(engine, node)?.renumber(entries);
    }
    Ok(())
}

/// Gives up what a removed attribute held.
fn release(engine: &mut Engine, entry: Entry) -> Result<()> {
    let named =
        unless_damaged(Attribute::decode(engine, entry))?.map(|old| old.release(engine)).transpose()?;
    named.flatten().map_or(Ok(()), |address| engine.count_link(address, -1))
}

impl Object {
    /// Finds one attribute through the index of names.
    pub fn attribute(&self, name: &[u8]) -> Result<Option<Attribute>> {
        self.view(|engine, node| {
            Catalog::Attributes
                .find(engine, node, name)?
                .map(|entry| Attribute::decode(engine, entry))
                .transpose()
        })
    }

    fn entries(engine: &Engine, node: &Node, order: Order) -> Result<Vec<Entry>> {
        let mut entries = Catalog::Attributes.list(engine, node)?;
        if order == Order::Name {
            entries.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(entries)
    }

    pub fn attributes(&self, order: Order) -> Result<Vec<Attribute>> {
        self.view(|engine, node| {
            let entries = Self::entries(engine, node, order)?;
            let mut attributes = Vec::with_capacity(entries.len());
            for entry in entries {
                attributes.push(Attribute::decode(engine, entry)?);
            }
            Ok(attributes)
        })
    }

    /// The names alone, which can be had even if an attribute's type cannot.
    pub fn attribute_names(&self, order: Order) -> Result<Vec<BString>> {
        self.view(|engine, node| {
            Ok(Self::entries(engine, node, order)?.into_iter().map(|entry| entry.name).collect())
        })
    }

    pub fn attribute_count(&self) -> Result<u64> {
        self.view(|engine, node| Catalog::Attributes.total(engine, node))
    }

    pub fn tracks_attribute_order(&self) -> Result<bool> {
        self.view(|_, node| Ok(node.header.tracks_order))
    }

    /// The elements of an attribute that was read since the last commit or refresh, in the file's own type.
    pub fn attribute_values(&self, attribute: &Attribute) -> Result<Elements> {
        self.view(|engine, _| attribute.values(engine))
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
            space.check(engine.sizes)?;
            let mut node = engine.change(&self.slot)?;
            make_room(engine, &mut node)?;
            let old = Catalog::Attributes.find(engine, &node, name)?;
            let message = AttributeMessage {
                name,
                datatype: &stored_type.message,
                datatype_is_shared: stored_type.named.is_some(),
                dataspace: &space.encode(engine.sizes, engine.libver.low),
                dataspace_is_shared: false,
                data: &stored_type.store(engine, values, space.element_count())?,
            };
            let (bytes, changes) =
                (message.encode(engine.libver.low)?, Catalog::Attributes.changes(engine, &mut node)?);
            let order = old.as_ref().filter(|_| in_place).map_or(changes.next_order(), |old| old.order);
            if old.is_some() {
                changes.remove(name);
            }
            changes.insert(Entry::new(name, order, bytes));
            engine.staging.items += 1 + values.bytes.len() / 256;
            drop(node);
            stored_type.named.map_or(Ok(()), |address| engine.count_link(address, 1))?;
            old.map_or(Ok(()), |old| release(engine, old))
        })
    }

    /// Says whether there was such an attribute.
    pub fn delete_attribute(&self, name: &[u8]) -> Result<bool> {
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            let Some(old) = Catalog::Attributes.find(engine, &node, name)? else { return Ok(false) };
            Catalog::Attributes.changes(engine, &mut node)?.remove(name);
            drop(node);
            release(engine, old).map(|()| true)
        })
    }

    /// The attribute keeps its place in creation order.
    pub fn rename_attribute(&self, old: &[u8], new: &[u8]) -> Result<()> {
        self.edit(|engine| {
            check_name(new)?;
            let mut node = engine.change(&self.slot)?;
            let entry = Catalog::Attributes.find(engine, &node, old)?;
            let entry = entry.ok_or_else(|| error!(NotFound, "there is no attribute {}", BStr::new(old)))?;
            let taken = old != new && Catalog::Attributes.find(engine, &node, new)?.is_some();
            ensure!(!taken, Exists, "there is already an attribute {}", BStr::new(new));
            let (order, mut attribute) = (entry.order, Attribute::decode(engine, entry)?);
            if attribute.is_shared {
                let values = attribute.values(engine)?;
                attribute.data = values.bytes;
                engine.store_slots(&attribute.datatype, &mut attribute.data, &values.heap)?;
            }
            let stored_type = match attribute.named_type {
                Some(address) => shared::encode_pointer(address, engine.sizes),
                None => datatype::encode(&attribute.datatype, engine.libver)?,
            };
            let message = AttributeMessage {
                name: new,
                datatype: &stored_type,
                datatype_is_shared: attribute.named_type.is_some(),
                dataspace: &attribute.space.encode(engine.sizes, engine.libver.low),
                dataspace_is_shared: false,
                data: &attribute.data,
            };
            let (bytes, changes) =
                (message.encode(engine.libver.low)?, Catalog::Attributes.changes(engine, &mut node)?);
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
