//! Datatypes, conversion, variable-length memory and references.

mod pending;
mod predefined;

use std::sync::Arc;

use esker_array::{Datatype, Elements};
use parking_lot::RwLock;

pub use self::predefined::Predefined;
use crate::c::*;
use crate::files::Location;
use crate::plists::Properties;

/// What a datatype's id stands for.
pub struct Type(RwLock<State>);

struct State {
    datatype: Arc<Datatype>,
    committed: Option<Location>,
    locked: bool,
}

impl Payload for Type {
    const KIND: Kind = Kind::DATATYPE;
    const NOUN: &str = "datatype";
}

impl Type {
    /// The id that `H5Dget_type` and its like give for a type in a file, or `H5Oopen` for a committed one.
    pub fn register(stored: Arc<Datatype>, committed: Option<Location>) -> Result<hid_t> {
        ids::register(Self(RwLock::new(State { datatype: stored, committed, locked: true })))
    }

    /// The type as a new dataset or attribute stores it.
    pub fn stored(&self) -> Result<Arc<Datatype>> {
        Ok(self.0.read().datatype.clone())
    }

    pub fn committed(&self) -> Option<Location> {
        self.0.read().committed.clone()
    }

    /// The size of an element in a program's memory.
    pub fn size(&self) -> usize {
        self.0.read().datatype.size
    }
}

/// Moves elements between a type in a program's memory and a type in a file.
pub struct Conversion<'a> {
    pub memory: &'a Type,
    pub stored: &'a Arc<Datatype>,
    /// Any place in the file, for references.
    pub location: &'a Location,
    pub transfer: &'a Properties,
}

impl Conversion<'_> {
    /// Whether the bytes are the same on both sides, so that the engine can use the program's buffer.
    pub fn is_plain(&self) -> bool {
        false
    }

    /// Whether a write leaves part of each stored element as it was, so that it needs the old ones.
    pub fn needs_old(&self) -> bool {
        false
    }

    /// Fills packed elements of the memory type. What they held is the background.
    ///
    /// # Safety
    /// Any conversion that the program registered keeps its contract.
    pub unsafe fn to_memory(&self, _elements: Elements, _buffer: &mut [u8]) -> Result {
        fail!(DATATYPE, UNSUPPORTED, "no appropriate function for conversion path")
    }

    /// # Safety
    /// `buffer` holds packed elements of the memory type, and each pointer in them is good.
    pub unsafe fn to_stored(&self, _buffer: &[u8], _old: Option<Elements>) -> Result<Elements> {
        fail!(DATATYPE, UNSUPPORTED, "no appropriate function for conversion path")
    }
}
