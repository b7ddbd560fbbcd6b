//! The type of a new dataset or attribute, and how this file stores it.

use std::sync::Arc;

use esker_array::convert::Converter;
use esker_array::{Datatype, Elements};
use esker_error::{Result, ensure};

use crate::format::header::flag;
use crate::format::{Cursor, Libver, Sizes, datatype, shared};
use crate::transaction::Engine;
use crate::{File, Object};

#[derive(Clone)]
pub enum TypeSpec {
    Inline(Datatype),
    /// A named datatype. One in another file is copied.
    Named(Object),
}

impl From<Datatype> for TypeSpec {
    fn from(datatype: Datatype) -> Self {
        Self::Inline(datatype)
    }
}

/// A type's message, as a file with 8-byte addresses would hold it.
pub fn encode_datatype(datatype: &Datatype) -> Result<Vec<u8>> {
    datatype::encode(datatype, Libver::default())
}

/// The type whose message starts `bytes`, with the sizes that 8-byte addresses give it.
pub fn decode_datatype(bytes: &[u8]) -> Result<Datatype> {
    datatype::decode(&mut Cursor::new(bytes, Sizes::EIGHT, "datatype"))
}

impl File {
    /// The type with the sizes that this file's addresses give it.
    pub fn fitted(&self, datatype: &Datatype) -> Datatype {
        datatype::for_file(datatype, self.sizes())
    }
}

pub struct StoredType {
    /// As the caller's values have it.
    given: Arc<Datatype>,
    pub datatype: Datatype,
    /// The datatype message, or the pointer to a named datatype's.
    pub message: Vec<u8>,
    pub named: Option<u64>,
}

impl TypeSpec {
    pub(crate) fn stored_in(&self, file: &File) -> Result<StoredType> {
        let (given, named) = match self {
            Self::Inline(datatype) => (Arc::new(datatype.clone()), None),
            Self::Named(object) => {
                (object.named_datatype()?, (object.file() == file).then(|| object.address()))
            }
        };
        let datatype = file.fitted(&given);
        let message = match named {
            Some(address) => shared::encode_pointer(address, file.sizes()),
            None => datatype::encode(&datatype, file.libver())?,
        };
        Ok(StoredType { given, datatype, message, named })
    }
}

impl StoredType {
    pub fn flags(&self) -> u8 {
        if self.named.is_some() { flag::SHARED } else { 0 }
    }

    /// The stored form of `count` elements, whose strings and lists go to the global heap.
    pub fn store(&self, engine: &mut Engine, values: &Elements, count: u64) -> Result<Vec<u8>> {
        let (given, needed) = (values.bytes.len() as u64, count.saturating_mul(self.given.size as u64));
        ensure!(given == needed, Misuse, "the values have {given} bytes where {needed} are needed");
        if *self.given != self.datatype {
            let mut converted = Converter::new(&self.given, &self.datatype)?.convert(values)?;
            return engine
                .heap
                .store_slots(&mut engine.pager, &self.datatype, &mut converted.bytes, &converted.heap)
                .map(|()| converted.bytes);
        }
        let mut bytes = values.bytes.clone();
        if self.datatype.has_slots() {
            engine.heap.store_slots(&mut engine.pager, &self.datatype, &mut bytes, &values.heap)?;
        }
        Ok(bytes)
    }
}
