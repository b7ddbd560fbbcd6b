//! One attribute, decoded.

use std::sync::Arc;

use bstr::{BStr, BString};
use esker_array::{Datatype, Elements};
use esker_error::{Error, Result, error};

use super::catalog::Entry;
use super::messages;
use crate::format::attribute::AttributeMessage;
use crate::format::dataspace::Dataspace;
use crate::format::header::kind;
use crate::pager::Pager;
use crate::structures::heap::global::GlobalHeap;
use crate::structures::heap::vlen::Resolver;

/// The attribute by which a dataset names its scales, and that by which they name it in turn.
pub const DIMENSION_LIST: &[u8] = b"DIMENSION_LIST";
pub const REFERENCE_LIST: &[u8] = b"REFERENCE_LIST";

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
    pub(crate) is_shared: bool,
}

/// An [`Attribute`] whose name and elements are still in the file's own blocks.
pub struct AttributeRef<'a> {
    pub name: &'a [u8],
    pub datatype: Datatype,
    pub space: Dataspace,
    pub data: &'a [u8],
    named_type: Option<u64>,
    order: u32,
    is_shared: bool,
}

impl<'a> AttributeRef<'a> {
    #[inline]
    pub(crate) fn decode(
        pager: &Pager,
        message: &AttributeMessage<'a>,
        order: u64,
        is_shared: bool,
    ) -> Result<Self> {
        let decode = || {
            let (datatype, named_type) =
                messages::own_datatype(pager, message.datatype, message.datatype_is_shared)?;
            let space = match message.dataspace_is_shared {
                true => Dataspace::decode(
                    &messages::shared_message(pager, kind::DATASPACE, message.dataspace)?.0,
                    pager.sizes,
                )?,
                false => Dataspace::decode(message.dataspace, pager.sizes)?,
            };
            let data =
                message.data.get(..space.element_count().saturating_mul(datatype.size as u64) as usize);
            let data = data.ok_or_else(|| error!(Damaged, "its data is shorter than its shape"))?;
            Ok(Self { name: message.name, datatype, space, data, named_type, order: order as u32, is_shared })
        };
        decode().map_err(|error: Error| error.context(format_args!("attribute {}", BStr::new(message.name))))
    }
}

impl From<AttributeRef<'_>> for Attribute {
    fn from(
        AttributeRef { name, datatype, space, data, named_type, order, is_shared }: AttributeRef<'_>,
    ) -> Self {
        Self {
            name: name.into(),
            datatype: datatype.into(),
            named_type,
            space,
            order,
            data: data.into(),
            is_shared,
        }
    }
}

impl Attribute {
    pub(crate) fn decode(pager: &Pager, entry: Entry) -> Result<Self> {
        let message = AttributeMessage::decode(&entry.bytes)?;
        AttributeRef::decode(pager, &message, entry.order, entry.is_shared()).map(Self::from)
    }

    /// Releases the heap objects of an attribute that is going. Returns the named datatype that loses a use.
    pub(crate) fn release(&self, pager: &Pager, heap: &mut GlobalHeap) -> Result<Option<u64>> {
        if self.is_shared {
            return Ok(None);
        }
        if self.datatype.has_slots() {
            let ids = heap.owned_objects(pager, &self.datatype, &self.data, &[])?;
            heap.release(ids);
        }
        Ok(self.named_type)
    }

    pub(crate) fn values(&self, pager: &Pager, heap: &GlobalHeap) -> Result<Elements> {
        let mut values = Elements::from(self.data.clone());
        if self.datatype.has_slots() {
            Resolver::new(pager, heap).resolve(&self.datatype, &mut values.bytes, &mut values.heap)?;
        }
        Ok(values)
    }
}
