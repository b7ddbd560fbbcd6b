//! What a user is told of the type of the elements in a file.

use std::fmt;

use esker_array::{Class, Datatype};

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
    F32,
    F64,
    /// Strings, of fixed or variable length.
    String,
    /// Any other type, with a description that is meant for people. A later release may give it a variant.
    Other(String),
}

impl Type {
    pub(crate) fn of(datatype: &Datatype) -> Self {
        match (&datatype.class, datatype.size) {
            (Class::Integer { signed: true, .. }, 1) => Self::I8,
            (Class::Integer { signed: true, .. }, 2) => Self::I16,
            (Class::Integer { signed: true, .. }, 4) => Self::I32,
            (Class::Integer { signed: true, .. }, 8) => Self::I64,
            (Class::Integer { .. }, 1) => Self::U8,
            (Class::Integer { .. }, 2) => Self::U16,
            (Class::Integer { .. }, 4) => Self::U32,
            (Class::Integer { .. }, 8) => Self::U64,
            (Class::Float(_), 4) => Self::F32,
            (Class::Float(_), 8) => Self::F64,
            (Class::Text(_) | Class::String(_), _) => Self::String,
            _ => Self::Other(datatype.to_string()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(description) => f.pad(description),
            known => f.pad(&format!("{known:?}").to_lowercase()),
        }
    }
}
