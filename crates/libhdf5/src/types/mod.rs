//! Datatypes, conversion, variable-length memory and references.

mod building;
mod committed;
mod conversion;
mod exceptions;
mod foreign;
mod layout;
mod lent;
mod native;
mod path;
mod predefined;
mod properties;
mod references;
mod route;

use std::sync::{Arc, LazyLock};

use esker_array::{Class, Datatype};
use parking_lot::RwLock;

pub use self::building::{decode_type, encode_fill_type};
pub use self::conversion::{Conversion, fill_to_memory, fill_to_stored};
pub use self::foreign::forget_conversions;
pub use self::predefined::Predefined;
use crate::c::*;
use crate::files::Location;

/// What a datatype's id stands for. Its sizes and offsets are those in a program's memory.
pub struct Type(Inner);

enum Inner {
    /// It is read without a lock, so that threads share no cache line that they write.
    Predefined(Arc<Datatype>),
    Made(RwLock<State>),
}

struct State {
    datatype: Arc<Datatype>,
    committed: Option<Location>,
    access: Access,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Editable,
    ReadOnly,
    /// It cannot be closed either.
    Locked,
}

impl Payload for Type {
    const KIND: Kind = Kind::DATATYPE;
    const NOUN: &str = "datatype";

    fn predefined(number: usize) -> Option<&'static Self> {
        static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
            Predefined::ALL.iter().map(|name| Type(Inner::Predefined(name.datatype().into()))).collect()
        });
        TYPES.get(number)
    }

    fn close(&self) -> Result {
        let location = self.change_state(|state| state.committed.take()).flatten();
        location.map_or(Ok(()), |location| location.close())
    }
}

impl Type {
    /// The id that `H5Dget_type` and its like give for a type in a file, or `H5Oopen` for a committed one.
    pub fn register(stored: Arc<Datatype>, committed: Option<Location>) -> Result<hid_t> {
        Self::make(layout::in_memory(stored), committed, Access::ReadOnly)
    }

    /// The id of a type that the program may change.
    fn editable(datatype: impl Into<Arc<Datatype>>) -> Result<hid_t> {
        Self::make(datatype.into(), None, Access::Editable)
    }

    fn make(datatype: Arc<Datatype>, committed: Option<Location>, access: Access) -> Result<hid_t> {
        ids::register(Self(Inner::Made(State { datatype, committed, access }.into())))
    }

    /// The type as a new dataset or attribute stores it.
    pub fn stored(&self) -> Result<Arc<Datatype>> {
        let datatype = self.datatype();
        let is_empty = match &datatype.class {
            Class::Compound(members) => members.is_empty(),
            Class::Enum { members, .. } => members.is_empty(),
            _ => false,
        };
        ensure!(!is_empty, ARGS, BADTYPE, "datatype is not sensible");
        Ok(layout::in_file(datatype))
    }

    pub fn committed(&self) -> Option<Location> {
        self.state(|state| state.committed.clone()).flatten()
    }

    /// The size of an element in a program's memory.
    pub fn size(&self) -> usize {
        self.with(|datatype| datatype.size)
    }

    /// `look` runs under the type's lock.
    #[inline]
    fn with<T>(&self, look: impl FnOnce(&Arc<Datatype>) -> T) -> T {
        match &self.0 {
            Inner::Predefined(datatype) => look(datatype),
            Inner::Made(state) => look(&state.read().datatype),
        }
    }

    fn datatype(&self) -> Arc<Datatype> {
        self.with(Arc::clone)
    }

    fn state<T>(&self, look: impl FnOnce(&State) -> T) -> Option<T> {
        if let Inner::Made(state) = &self.0 { Some(look(&state.read())) } else { None }
    }

    fn change_state<T>(&self, change: impl FnOnce(&mut State) -> T) -> Option<T> {
        if let Inner::Made(state) = &self.0 { Some(change(&mut state.write())) } else { None }
    }

    fn access(&self) -> Access {
        self.state(|state| state.access).unwrap_or(Access::Locked)
    }
}

fn datatype(id: hid_t) -> Result<Arc<Datatype>> {
    Ok(ids::get::<Type>(id)?.datatype())
}

fn look<T>(id: hid_t, look: impl FnOnce(&Datatype) -> Result<T>) -> Result<T> {
    ids::get::<Type>(id)?.with(|datatype| look(datatype))
}

/// `change` must check before it changes anything.
fn edit(id: hid_t, change: impl FnOnce(&mut Datatype) -> Result) -> Result {
    let edited = ids::get::<Type>(id)?.change_state(|state| {
        (state.access == Access::Editable).then(|| change(Arc::make_mut(&mut state.datatype)))
    });
    edited.flatten().unwrap_or_else(|| fail!(ARGS, CANTINIT, "datatype is read-only"))
}
