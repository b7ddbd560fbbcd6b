//! Ids, and the counted objects behind them.
//!
//! An id holds its kind where HDF5's does, then a generation and the number of a slot. Each slot has its own lock and
//! cache line, and each thread its own spare slots, so threads that use different ids share nothing. Generation 0
//! marks a predefined id, which is a constant, has no slot and is never counted.

mod calls;
mod slots;

use std::any::Any;
use std::ffi::c_int;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use self::slots::{Entry, GENERATIONS, NUMBER_BITS};
use crate::errors::{Failure, Result, fail, failure};

pub type hid_t = i64;

/// `H5I_type_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Kind(pub c_int);

const KIND_SHIFT: u32 = 56;

impl Kind {
    pub const FILE: Self = Self(1);
    pub const GROUP: Self = Self(2);
    pub const DATATYPE: Self = Self(3);
    pub const DATASPACE: Self = Self(4);
    pub const DATASET: Self = Self(5);
    pub const ATTRIBUTE: Self = Self(7);
    pub const DRIVER: Self = Self(8);
    pub const CONNECTOR: Self = Self(9);
    pub const LIST_CLASS: Self = Self(10);
    pub const LIST: Self = Self(11);
    pub const ERROR_CLASS: Self = Self(12);
    pub const ERROR_MESSAGE: Self = Self(13);
    pub const ERROR_STACK: Self = Self(14);
    pub const SELECTION_ITERATOR: Self = Self(15);
    pub const EVENT_SET: Self = Self(16);
    /// The first that a program can register.
    pub const USER: Self = Self(17);

    /// What the id's bits say, whether or not it is open.
    pub const fn of(id: hid_t) -> Self {
        Self((id >> KIND_SHIFT) as c_int)
    }

    pub const fn predefined(self, number: usize) -> hid_t {
        (self.0 as hid_t) << KIND_SHIFT | number as hid_t
    }
}

/// What stands behind the ids of one kind.
pub trait Payload: Any + Send + Sync + Sized {
    const KIND: Kind;
    /// Ends the message "not a ...".
    const NOUN: &str;

    fn predefined(_number: usize) -> Option<&'static Self> {
        None
    }

    /// Runs when the id has gone, with no lock held. Calls on other threads may still hold the object.
    fn close(&self) -> Result {
        Ok(())
    }
}

/// An object that lasts at least as long as this does. Holding a predefined one writes to no shared memory.
pub enum Held<T: 'static> {
    Forever(&'static T),
    Counted(Arc<T>),
}

impl<T> Clone for Held<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Forever(object) => Self::Forever(object),
            Self::Counted(object) => Self::Counted(object.clone()),
        }
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Forever(object) => object,
            Self::Counted(object) => object,
        }
    }
}

/// Exports predefined ids as variables, and numbers them by an enum of the same names. The values are constants, so
/// they hold before any call, and in the copies that the loader makes for a program.
macro_rules! predefined {
    ($kind:expr, enum $enum:ident { $($name:ident)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $enum { $($name),* }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub const fn id(self) -> $crate::ids::hid_t {
                $kind.predefined(self as usize)
            }
        }

        const _: () = {$(
            #[unsafe(export_name = concat!(stringify!($name), "_g"))]
            static $name: $crate::ids::hid_t = $enum::$name.id();
        )*};
    };
}

pub(crate) use predefined;

pub fn predefined_number(id: hid_t) -> Option<usize> {
    let number = (id & ((1 << KIND_SHIFT) - 1)) as usize;
    (id > 0 && number < 1 << NUMBER_BITS).then_some(number)
}

/// A new id, with a count of 1.
pub fn register<T: Payload>(object: T) -> Result<hid_t> {
    register_shared(Arc::new(object))
}

pub fn register_shared<T: Payload>(object: Arc<T>) -> Result<hid_t> {
    register_as(T::KIND, object)
}

fn register_as<T: Payload>(kind: Kind, object: Arc<T>) -> Result<hid_t> {
    const { assert!(GENERATIONS << NUMBER_BITS == 1 << KIND_SHIFT) };
    static CLOCK: AtomicU64 = AtomicU64::new(0);
    // Loops that read and write make these by the million, and nobody lists them in order.
    let fleeting = matches!(kind, Kind::DATASPACE | Kind::LIST | Kind::DATATYPE);
    let born = if fleeting { 0 } else { CLOCK.fetch_add(1, Ordering::Relaxed) };
    let close = |object: &(dyn Any + Send + Sync)| object.downcast_ref().map_or(Ok(()), T::close);
    slots::insert(kind.predefined(0), Entry { object, close, count: 1, born })
}

pub fn find<T: Payload>(id: hid_t) -> Option<Held<T>> {
    if Kind::of(id).min(Kind::USER) != T::KIND {
        return None;
    }
    match predefined_number(id) {
        Some(number) => T::predefined(number).map(Held::Forever),
        None => slots::with(id, |entry| entry.object.clone())?.downcast().ok().map(Held::Counted),
    }
}

pub fn get<T: Payload>(id: hid_t) -> Result<Held<T>> {
    find(id).ok_or_else(|| failure!(ARGS, BADTYPE, "not a {}", T::NOUN))
}

fn unknown() -> Failure {
    failure!(ID, BADID, "can't locate ID")
}

/// Adds to an id's count, and gives the new one.
pub fn retain(id: hid_t) -> Result<c_int> {
    if calls::is_predefined(id) {
        return Ok(1);
    }
    let count = slots::with(id, |entry| {
        entry.count = entry.count.saturating_add(1);
        entry.count
    });
    count.ok_or_else(unknown)
}

/// Takes from an id's count, closes it at 0, and gives the new count.
pub fn release(id: hid_t) -> Result<c_int> {
    if calls::is_predefined(id) {
        return Ok(0);
    }
    let mut left = 0;
    let gone = slots::remove_if(id, |entry| {
        entry.count -= 1;
        left = entry.count;
        left == 0
    });
    gone.ok_or_else(unknown)?.map_or(Ok(()), Entry::close).map(|()| left)
}

/// The whole of `H5Xclose`: releases an id that must be of this kind.
pub fn close<T: Payload>(id: hid_t) -> Result {
    if Kind::of(id) != T::KIND {
        return fail!(ARGS, BADTYPE, "not a {}", T::NOUN);
    }
    release(id).map(drop)
}

/// Closes an id whatever its count, if it is still open.
pub fn destroy(id: hid_t) -> Result {
    slots::remove_if(id, |_| true).flatten().map_or(Ok(()), Entry::close)
}

pub fn count(id: hid_t) -> Option<c_int> {
    slots::with(id, |entry| entry.count)
}

/// The open ids of a kind, oldest first but for types, spaces and lists. This looks at every slot.
pub fn list(kind: Kind) -> Vec<hid_t> {
    let ids = slots::ids().filter(|&id| Kind::of(id) == kind);
    let mut ids: Vec<_> = ids.filter_map(|id| slots::with(id, |entry| (entry.born, id))).collect();
    ids.sort_by_key(|&(born, _)| born);
    ids.into_iter().map(|(_, id)| id).collect()
}

/// Closes every id: a program's own kinds first, since they may hold others, and files after their objects.
pub fn destroy_all() -> Result {
    let mut ids: Vec<_> = slots::ids().collect();
    ids.sort_by_key(|&id| (Kind::of(id) < Kind::USER, Kind::of(id) > Kind::ATTRIBUTE, -id));
    let outcomes: Vec<_> = ids.into_iter().map(destroy).collect();
    calls::forget_kinds();
    outcomes.into_iter().collect()
}
