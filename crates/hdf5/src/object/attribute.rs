//! One attribute, decoded.

use std::sync::Arc;

use bstr::BString;
use esker_array::{Datatype, Elements};
use esker_error::{Result, error};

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

impl Attribute {
    pub(crate) fn decode(pager: &Pager, entry: Entry) -> Result<Self> {
        let decode = || {
            let message = AttributeMessage::decode(&entry.bytes)?;
            let (datatype, named_type) =
                messages::datatype(pager, message.datatype, message.datatype_is_shared)?;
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
            let start = entry.bytes.len() - message.data.len();
            Ok((datatype, named_type, space, start..start + data.len()))
        };
        let (datatype, named_type, space, range) = decode()
            .map_err(|error: esker_error::Error| error.context(format_args!("attribute {}", entry.name)))?;
        let (is_shared, mut data) = (entry.is_shared(), entry.bytes);
        data.truncate(range.end);
        data.drain(..range.start);
        Ok(Self { is_shared, name: entry.name, datatype, named_type, space, order: entry.order as u32, data })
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
