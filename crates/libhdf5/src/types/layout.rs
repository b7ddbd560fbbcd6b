//! How HDF5's interface sees a type: its class, its base, its size in memory, and when two are equal.

use std::sync::Arc;

use esker_array::datatype::{Member, ReferenceKind};
use esker_array::{Class, Datatype};
use esker_hdf5::resize_leaves;

use crate::c::c_int;

/// `sizeof(H5R_ref_t)`.
pub const REFERENCE_SIZE: usize = 64;
/// `H5R_OBJECT2`, which `H5T_STD_REF` records whatever its elements name.
pub const OBJECT_KIND: u8 = 2;

/// `H5T_class_t`.
pub mod class {
    use crate::c::c_int;

    pub const INTEGER: c_int = 0;
    pub const FLOAT: c_int = 1;
    pub const TIME: c_int = 2;
    pub const STRING: c_int = 3;
    pub const BITFIELD: c_int = 4;
    pub const OPAQUE: c_int = 5;
    pub const COMPOUND: c_int = 6;
    pub const REFERENCE: c_int = 7;
    pub const ENUM: c_int = 8;
    pub const VLEN: c_int = 9;
    pub const ARRAY: c_int = 10;
    pub const COMPLEX: c_int = 11;
    pub const COUNT: usize = 12;
}

/// The class by which conversions are chosen, in which a string of any length is a list.
pub fn inner_class(datatype: &Datatype) -> c_int {
    match datatype.class {
        Class::Integer { .. } => class::INTEGER,
        Class::Float(_) => class::FLOAT,
        Class::Time(_) => class::TIME,
        Class::Text(_) => class::STRING,
        Class::Bitfield(_) => class::BITFIELD,
        Class::Opaque { .. } => class::OPAQUE,
        Class::Compound(_) => class::COMPOUND,
        Class::Reference(_) => class::REFERENCE,
        Class::Enum { .. } => class::ENUM,
        Class::Sequence(_) | Class::String(_) => class::VLEN,
        Class::Array { .. } => class::ARRAY,
        Class::Complex(_) => class::COMPLEX,
    }
}

pub fn class_of(datatype: &Datatype) -> c_int {
    if let Class::String(_) = datatype.class { class::STRING } else { inner_class(datatype) }
}

/// The type that this one is derived from.
pub fn base(datatype: &Datatype) -> Option<&Datatype> {
    static BYTE: Datatype = Datatype::U8;
    match &datatype.class {
        Class::Enum { base, .. }
        | Class::Array { base, .. }
        | Class::Sequence(base)
        | Class::Complex(base) => Some(base),
        Class::String(_) => Some(&BYTE),
        _ => None,
    }
}

/// Whether an element of this class points outside itself.
pub fn is_pointer(class: &Class) -> bool {
    matches!(class, Class::String(_) | Class::Sequence(_) | Class::Reference(ReferenceKind::Revised(_)))
}

/// The pointer or the count at the start of some bytes.
pub fn word(bytes: &[u8]) -> usize {
    bytes.first_chunk().map_or(0, |word| usize::from_ne_bytes(*word))
}

pub fn has_pointers(datatype: &Datatype) -> bool {
    datatype.contains(&is_pointer)
}

/// Whether an element's size depends on where it is.
fn varies(datatype: &Datatype) -> bool {
    datatype.contains(&|class| matches!(class, Class::String(_) | Class::Sequence(_) | Class::Reference(_)))
}

/// Like HDF5, this orders by offset the members of each compound that it may have moved.
fn resized(mut datatype: Arc<Datatype>, string: usize, reference: usize) -> Arc<Datatype> {
    fn sort(datatype: &mut Datatype) {
        if !varies(datatype) {
            return;
        }
        match &mut datatype.class {
            Class::Compound(members) => {
                members.sort_by_key(|member| member.offset);
                members.iter_mut().for_each(|member| sort(&mut member.datatype));
            }
            Class::Array { base, .. } | Class::Sequence(base) => sort(base),
            _ => {}
        }
    }
    if varies(&datatype) {
        let datatype = Arc::make_mut(&mut datatype);
        sort(datatype);
        resize_leaves(datatype, &|class| match class {
            Class::String(_) => string,
            Class::Reference(ReferenceKind::Object) => 8,
            Class::Reference(ReferenceKind::Region) => 12,
            Class::Reference(ReferenceKind::Revised(_)) => reference,
            _ => 16,
        });
    }
    datatype
}

pub fn in_memory(datatype: Arc<Datatype>) -> Arc<Datatype> {
    resized(datatype, size_of::<usize>(), REFERENCE_SIZE)
}

/// The type in a file whose addresses have 8 bytes.
pub fn in_file(datatype: Arc<Datatype>) -> Arc<Datatype> {
    resized(datatype, 16, 18)
}

fn sorted<'a, T, K: Ord>(items: &'a [T], key: impl Fn(&&'a T) -> K) -> Vec<&'a T> {
    let mut items: Vec<_> = items.iter().collect();
    items.sort_unstable_by_key(key);
    items
}

/// `H5Tequal`, to which the order of members and the encoding of a string of any length make no difference.
pub fn equal(one: &Datatype, other: &Datatype) -> bool {
    let same_member = |(a, b): (&Member, &Member)| {
        a.name == b.name && a.offset == b.offset && equal(&a.datatype, &b.datatype)
    };
    one.size == other.size
        && match (&one.class, &other.class) {
            (a, b) if a == b => true,
            (Class::String(_), Class::String(_)) => true,
            (Class::Compound(a), Class::Compound(b)) if a.len() == b.len() => {
                let [a, b] = [a, b].map(|members| sorted(members, |member| &member.name));
                a.into_iter().zip(b).all(same_member)
            }
            (Class::Enum { members: a, .. }, Class::Enum { members: b, .. }) => {
                a.len() == b.len() && is_subset(one, other)
            }
            (Class::Sequence(a), Class::Sequence(b)) => equal(a, b),
            (Class::Array { shape, base: a }, Class::Array { shape: other, base: b }) => {
                shape == other && equal(a, b)
            }
            _ => false,
        }
}

/// Whether both are enums, and each name of the first has the same bytes in the second.
pub fn is_subset(one: &Datatype, other: &Datatype) -> bool {
    let (Class::Enum { base: a, members: few }, Class::Enum { base: b, members: many }) =
        (&one.class, &other.class)
    else {
        return false;
    };
    a == b && {
        let many = sorted(many, |member| *member);
        few.iter().all(|member| many.binary_search(&member).is_ok())
    }
}
