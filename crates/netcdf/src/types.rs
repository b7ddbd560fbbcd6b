//! netCDF's element types.

use std::sync::Arc;

use bstr::{BStr, BString, ByteSlice};
use esker_array::datatype::{Member, Padding};
use esker_array::{Class, Datatype, Elements};
use esker_error::Result;

use crate::name;
use crate::status::require;

/// The id of a file's first user-defined type.
pub const FIRST_USER_TYPE: i32 = 32;

/// The type of a variable's or an attribute's elements.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Byte,
    Char,
    Short,
    Int,
    Float,
    Double,
    UByte,
    UShort,
    UInt,
    Int64,
    UInt64,
    String,
    User(UserType),
}

impl Type {
    /// The atomic types, in the order of their ids from 1.
    pub const ATOMIC: [Self; 12] = [
        Self::Byte,
        Self::Char,
        Self::Short,
        Self::Int,
        Self::Float,
        Self::Double,
        Self::UByte,
        Self::UShort,
        Self::UInt,
        Self::Int64,
        Self::UInt64,
        Self::String,
    ];

    /// The atomic type with netCDF-C's `id`.
    pub fn atomic(id: i32) -> Option<Self> {
        Self::ATOMIC.get(usize::try_from(id).ok()?.checked_sub(1)?).cloned()
    }

    /// The id, the name in CDL and the size in memory.
    fn facts(&self) -> (i32, &[u8], usize) {
        match self {
            Self::Byte => (1, b"byte", 1),
            Self::Char => (2, b"char", 1),
            Self::Short => (3, b"short", 2),
            Self::Int => (4, b"int", 4),
            Self::Float => (5, b"float", 4),
            Self::Double => (6, b"double", 8),
            Self::UByte => (7, b"ubyte", 1),
            Self::UShort => (8, b"ushort", 2),
            Self::UInt => (9, b"uint", 4),
            Self::Int64 => (10, b"int64", 8),
            Self::UInt64 => (11, b"uint64", 8),
            Self::String => (12, b"string", 16),
            Self::User(user) => (user.0.id, &user.0.name, user.0.datatype.size),
        }
    }

    /// netCDF-C's `nc_type`.
    pub fn id(&self) -> i32 {
        self.facts().0
    }

    /// The name in CDL, without a path.
    pub fn name(&self) -> &BStr {
        self.facts().1.as_bstr()
    }

    /// Bytes of one element in [`Elements`]. A string or a list is a slot of 16 bytes.
    pub fn size(&self) -> usize {
        self.facts().2
    }

    /// Bytes of one element in a C program, where a string is a pointer.
    pub fn c_size(&self) -> usize {
        match self {
            Self::String => size_of::<*const u8>(),
            Self::User(UserType(user)) => match user.class {
                TypeClass::Compound { size, .. } => size,
                _ => user.datatype.size,
            },
            _ => self.size(),
        }
    }

    /// The layout of one element in [`Elements`], in native byte order.
    pub fn datatype(&self) -> Datatype {
        match self {
            Self::Char => Datatype::text(1, Padding::NullTerminated, false),
            Self::Float => Datatype::F32,
            Self::Double => Datatype::F64,
            Self::Byte | Self::Short | Self::Int | Self::Int64 => Datatype::integer(self.size(), true),
            Self::UByte | Self::UShort | Self::UInt | Self::UInt64 => Datatype::integer(self.size(), false),
            Self::String => Datatype::string(true),
            Self::User(user) => user.0.datatype.clone(),
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.id(), 1 | 3 | 4 | 7..=11)
    }

    pub fn is_number(&self) -> bool {
        matches!(self.id(), 1 | 3..=11)
    }

    /// Whether elements have parts of variable length, in [`Elements::heap`].
    pub fn has_slots(&self) -> bool {
        match self {
            Self::String => true,
            Self::User(user) => user.0.datatype.has_slots(),
            _ => false,
        }
    }

    /// The one element that stands for a value never written, in a variable without `_FillValue`.
    pub fn default_fill(&self) -> Elements {
        const REAL: f64 = 9.969_209_968_386_869e36;
        Elements::from(match self {
            Self::Byte => (-127i8).to_ne_bytes().to_vec(),
            Self::Short => (-32767i16).to_ne_bytes().to_vec(),
            Self::Int => (-2_147_483_647i32).to_ne_bytes().to_vec(),
            Self::Float => (REAL as f32).to_ne_bytes().to_vec(),
            Self::Double => REAL.to_ne_bytes().to_vec(),
            Self::UByte | Self::UShort | Self::UInt => vec![0xff; self.size()],
            Self::Int64 => (i64::MIN + 2).to_ne_bytes().to_vec(),
            Self::UInt64 => (u64::MAX - 1).to_ne_bytes().to_vec(),
            Self::String => return Elements::from_strings([""]),
            Self::User(user) => match user.class() {
                TypeClass::Enum { base, .. } => return base.default_fill(),
                _ => vec![0; self.size()],
            },
            Self::Char => vec![0; self.size()],
        })
    }
}

/// A type that a netCDF-4 file defines. It never changes.
#[derive(Clone, Debug)]
pub struct UserType(pub(crate) Arc<Definition>);

#[derive(Debug)]
pub(crate) struct Definition {
    pub id: i32,
    pub name: BString,
    pub class: TypeClass,
    pub datatype: Datatype,
}

/// What a user-defined type is made of.
#[derive(Clone, Debug, PartialEq)]
pub enum TypeClass {
    /// `size` and the fields' offsets are a C program's.
    Compound {
        size: usize,
        fields: Vec<Field>,
    },
    /// An unsigned value above `i64::MAX` wraps.
    Enum {
        base: Type,
        members: Vec<(BString, i64)>,
    },
    Opaque {
        size: usize,
    },
    Vlen {
        base: Type,
    },
}

/// One member of a compound type.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: BString,
    /// In a C program. In [`Elements`] a field lies at [`UserType::field_offset`], which differs after a string.
    pub offset: usize,
    pub datatype: Type,
    /// Empty unless the field is an array.
    pub shape: Vec<u64>,
}

impl Field {
    fn count(&self) -> usize {
        self.shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent as usize))
    }
}

impl PartialEq for UserType {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.0.id == other.0.id && self.0.datatype == other.0.datatype)
    }
}

impl UserType {
    pub fn id(&self) -> i32 {
        self.0.id
    }

    pub fn name(&self) -> &BStr {
        self.0.name.as_bstr()
    }

    pub fn class(&self) -> &TypeClass {
        &self.0.class
    }

    /// The layout of one element in [`Elements`]. A compound's members are in the order of its fields.
    pub fn datatype(&self) -> &Datatype {
        &self.0.datatype
    }

    /// Where a compound's field lies in an element of [`Elements`].
    pub fn field_offset(&self, field: usize) -> Option<usize> {
        match &self.0.datatype.class {
            Class::Compound(members) => members.get(field).map(|member| member.offset),
            _ => None,
        }
    }
}

impl TypeClass {
    /// Checks a definition that a caller gave, and normalises the names in it.
    pub(crate) fn checked(mut self) -> Result<Self> {
        let mut names = foldhash::HashSet::default();
        let mut claim = |name: &mut BString| -> Result<()> {
            *name = name::checked(name)?;
            require!(names.insert(name.clone()), Exists, ENAMEINUSE, "the type has two members named {name}");
            Ok(())
        };
        match &mut self {
            Self::Compound { size, fields } => {
                require!(!fields.is_empty(), Misuse, EINVAL, "a compound type needs a field");
                require!(*size < 1 << 31, Limit, EINVAL, "a compound type of {size} bytes is too large");
                let mut spans = Vec::new();
                for field in fields {
                    claim(&mut field.name)?;
                    let end =
                        field.count().saturating_mul(field.datatype.c_size()).saturating_add(field.offset);
                    let fits = end > field.offset && end <= *size;
                    require!(fits, Misuse, EINVAL, "field {} does not fit in {size} bytes", field.name);
                    spans.push((field.offset, end));
                }
                spans.sort_unstable();
                let apart = spans.windows(2).all(|pair| pair[0].1 <= pair[1].0);
                require!(apart, Misuse, EINVAL, "the fields of the compound type overlap");
            }
            Self::Enum { base, members } => {
                require!(base.is_integer(), WrongType, EBADTYPE, "an enum's base must be an integer type");
                require!(!members.is_empty(), Misuse, EINVAL, "an enum type needs a member");
                let mut values = foldhash::HashSet::default();
                for (name, value) in members {
                    claim(name)?;
                    let fits = enum_value(&enum_bytes(*value, base.size()), base) == *value;
                    require!(fits, Misuse, ERANGE, "{name} = {value} does not fit in {}", base.name());
                    require!(
                        values.insert(*value),
                        Misuse,
                        EINVAL,
                        "two enum members have the value {value}"
                    );
                }
            }
            Self::Opaque { size } => {
                require!(
                    (1..1 << 31).contains(size),
                    Misuse,
                    EINVAL,
                    "an opaque type cannot have {size} bytes"
                );
            }
            Self::Vlen { .. } => {}
        }
        Ok(self)
    }

    /// The layout in [`Elements`]: C's, with each string grown to a slot and the later fields moved up.
    pub(crate) fn datatype(&self) -> Datatype {
        match self {
            Self::Compound { size, fields } => {
                let mut by_offset: Vec<usize> = (0..fields.len()).collect();
                by_offset.sort_by_key(|&at| fields[at].offset);
                let (mut offsets, mut growth) = (vec![0; fields.len()], 0);
                for at in by_offset {
                    let field = &fields[at];
                    offsets[at] = field.offset + growth;
                    growth += field.count() * (field.datatype.size() - field.datatype.c_size());
                }
                let member = |(field, offset): (&Field, usize)| {
                    let mut datatype = field.datatype.datatype();
                    if !field.shape.is_empty() {
                        let size = datatype.size * field.count();
                        let class = Class::Array { shape: field.shape.clone(), base: Box::new(datatype) };
                        datatype = Datatype { size, class };
                    }
                    Member { name: field.name.clone(), offset, datatype }
                };
                let members = fields.iter().zip(offsets).map(member).collect();
                Datatype { size: size + growth, class: Class::Compound(members) }
            }
            Self::Enum { base, members } => {
                let size = base.size();
                let members = members.iter().map(|(name, value)| (name.clone(), enum_bytes(*value, size)));
                let class = Class::Enum { base: Box::new(base.datatype()), members: members.collect() };
                Datatype { size, class }
            }
            Self::Opaque { size } => {
                Datatype { size: *size, class: Class::Opaque { tag: BString::default() } }
            }
            Self::Vlen { base } => Datatype::sequence(base.datatype()),
        }
    }
}

/// An enum's value as one native element of `size` bytes.
pub fn enum_bytes(value: i64, size: usize) -> Vec<u8> {
    let start = if cfg!(target_endian = "big") { 8 - size } else { 0 };
    value.to_ne_bytes()[start..start + size].to_vec()
}

/// The value of one native element of the integer type `base`, as [`TypeClass::Enum`] holds it.
pub fn enum_value(element: &[u8], base: &Type) -> i64 {
    let size = base.size();
    let mut bytes = [0; 8];
    let start = if cfg!(target_endian = "big") { 8 - size } else { 0 };
    bytes[start..start + size].copy_from_slice(&element[..size]);
    let (value, unused) = (i64::from_ne_bytes(bytes), 64 - 8 * size as u32);
    if matches!(base, Type::Byte | Type::Short | Type::Int) { value << unused >> unused } else { value }
}
