//! What a user is told of the type of the elements in a file.

use std::fmt;

use bstr::BString;
use esker_array::datatype::ReferenceKind;
use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, error};

/// The type of the elements in a file, in either byte order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the numbers are named as in Rust")]
pub enum Type {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    /// Strings, of fixed or variable length.
    String,
    /// An enum of `FALSE` and `TRUE`, as h5py stores a boolean.
    Bool,
    /// A complex number, with the type of each of its parts.
    Complex(Box<Type>),
    /// An enum's integer type, and the name and the value of each variant.
    Enum(Box<Type>, Vec<(BString, i128)>),
    /// The name and the type of each field.
    Compound(Vec<(BString, Type)>),
    /// An array inside each element: the type of its items, and its shape.
    Array(Box<Type>, Vec<u64>),
    /// A list of variable length, with the type of its items.
    List(Box<Type>),
    /// A reference to an object.
    Reference,
    /// A reference to part of a dataset.
    RegionReference,
    /// So many bytes without a meaning.
    Opaque(usize),
    /// Any other type, with a description that is meant for people. A later release may give it a variant.
    Other(String),
}

impl Type {
    pub(crate) fn of(datatype: &Datatype) -> Self {
        let boxed = |inner| Box::new(Self::of(inner));
        match (&datatype.class, datatype.size) {
            (Class::Integer { signed: true, .. }, 1) => Self::I8,
            (Class::Integer { signed: true, .. }, 2) => Self::I16,
            (Class::Integer { signed: true, .. }, 4) => Self::I32,
            (Class::Integer { signed: true, .. }, 8) => Self::I64,
            (Class::Integer { .. }, 1) => Self::U8,
            (Class::Integer { .. }, 2) => Self::U16,
            (Class::Integer { .. }, 4) => Self::U32,
            (Class::Integer { .. }, 8) => Self::U64,
            (Class::Float(float), 2) if float.exponent_bits == 5 => Self::F16,
            (Class::Float(_), 4) => Self::F32,
            (Class::Float(_), 8) => Self::F64,
            (Class::Text(_) | Class::String(_), _) => Self::String,
            (Class::Enum { .. }, 1) if is_bool(datatype) => Self::Bool,
            (Class::Enum { base, members }, ..=8) => {
                let variant = |(name, value): &(BString, Vec<u8>)| (name.clone(), integer(value, base));
                Self::Enum(boxed(base), members.iter().map(variant).collect())
            }
            (Class::Complex(part), _) => Self::Complex(boxed(part)),
            (Class::Compound(members), _) => match &members[..] {
                [r, i]
                    if r.name == "r"
                        && i.name == "i"
                        && r.datatype == i.datatype
                        && matches!(r.datatype.class, Class::Float(_)) =>
                {
                    Self::Complex(boxed(&r.datatype))
                }
                _ => Self::Compound(
                    members.iter().map(|it| (it.name.clone(), Self::of(&it.datatype))).collect(),
                ),
            },
            (Class::Array { shape, base }, _) => Self::Array(boxed(base), shape.clone()),
            (Class::Sequence(item), _) => Self::List(boxed(item)),
            (Class::Reference(ReferenceKind::Region), _) => Self::RegionReference,
            (Class::Reference(_), _) => Self::Reference,
            (Class::Opaque { .. }, size) => Self::Opaque(size),
            _ => Self::Other(datatype.to_string()),
        }
    }
}

pub(crate) fn is_bool(datatype: &Datatype) -> bool {
    let Class::Enum { members, .. } = &datatype.class else { return false };
    let has = |name: &str, value: u8| members.iter().any(|it| it.0 == name && it.1 == [value]);
    members.len() == 2 && has("FALSE", 0) && has("TRUE", 1)
}

/// The openPMD type that stores a Rust type's values.
pub(crate) fn in_openpmd(own: &Datatype) -> Result<esker_series::Type> {
    let found = if is_bool(own) {
        Some(esker_series::Type::Bool)
    } else {
        esker_series::Type::all().find(|it| it.datatype() == *own)
    };
    found.ok_or_else(|| error!(Unsupported, "openPMD has no type for {}", Type::of(own)))
}

/// The value of one element of the integer type `base`.
pub(crate) fn integer(element: &[u8], base: &Datatype) -> i128 {
    let shift_in = |value: i128, &byte: &u8| value << 8 | i128::from(byte);
    let value = match base.order() {
        Some(ByteOrder::Big) => element.iter().fold(0, shift_in),
        _ => element.iter().rev().fold(0, shift_in),
    };
    let unused = 128 - 8 * element.len().clamp(1, 16);
    if matches!(base.class, Class::Integer { signed: true, .. }) { value << unused >> unused } else { value }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(description) => f.pad(description),
            Self::Complex(part) => f.pad(&format!("complex<{part}>")),
            Self::Enum(base, _) => f.pad(&format!("enum<{base}>")),
            Self::Compound(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, it)| format!("{name}: {it}")).collect();
                f.pad(&format!("{{{}}}", fields.join(", ")))
            }
            Self::Array(item, shape) => f.pad(&format!("{item}{shape:?}")),
            Self::List(item) => f.pad(&format!("list<{item}>")),
            Self::RegionReference => f.pad("region reference"),
            known => f.pad(&format!("{known:?}").to_lowercase()),
        }
    }
}
