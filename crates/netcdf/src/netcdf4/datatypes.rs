//! How netCDF-C sees HDF5's types.

use std::sync::Arc;

use bstr::BString;
use esker_array::datatype::{Encoding, Member, Padding};
use esker_array::{Class, Datatype};
use esker_error::Result;
use foldhash::HashMap;

use crate::model::Key;
use crate::status::require;
use crate::types::Definition;
use crate::{FIRST_USER_TYPE, Field, Type, TypeClass, UserType, enum_value};

/// The layout that a C compiler would give the type, as `H5Tget_native_type` does, and its alignment.
fn aligned(stored: &Datatype) -> (Datatype, usize) {
    let whole = |datatype: Datatype| (datatype.size, datatype);
    let (align, datatype) = match &stored.class {
        Class::Integer { bits, signed } => whole(Datatype::integer(
            usize::from(bits.precision).div_ceil(8).next_power_of_two().min(8),
            *signed,
        )),
        Class::Float(_) if stored.size <= 4 => whole(Datatype::F32),
        Class::Float(_) if stored.size <= 8 => whole(Datatype::F64),
        Class::String(_) => (8, Datatype { size: 16, class: stored.class.clone() }),
        Class::Sequence(base) => (8, Datatype::sequence(native(base))),
        Class::Text(_) | Class::Opaque { .. } => (1, stored.clone()),
        Class::Enum { base, .. } => {
            (base.size.clamp(1, 8), stored.clone().with_order(esker_array::ByteOrder::NATIVE))
        }
        Class::Array { shape, base } => {
            let (item, align) = aligned(base);
            let size = (stored.size / base.size.max(1)).saturating_mul(item.size);
            (align, Datatype { size, class: Class::Array { shape: shape.clone(), base: Box::new(item) } })
        }
        Class::Compound(members) => {
            let (mut size, mut widest) = (0usize, 1);
            let mut place = |member: &Member| {
                let (datatype, align) = aligned(&member.datatype);
                let offset = size.next_multiple_of(align);
                (size, widest) = (offset + datatype.size, widest.max(align));
                Member { name: member.name.clone(), offset, datatype }
            };
            let class = Class::Compound(members.iter().map(&mut place).collect());
            (widest, Datatype { size: size.next_multiple_of(widest).max(1), class })
        }
        _ => (stored.size.clamp(1, 8), stored.clone()),
    };
    (datatype, align)
}

pub fn native(stored: &Datatype) -> Datatype {
    aligned(stored).0
}

/// The form in which types that `H5Tequal` takes as equal are equal.
fn canonical(mut datatype: Datatype) -> Datatype {
    fn normalise(datatype: &mut Datatype) {
        match &mut datatype.class {
            Class::String(encoding) => *encoding = Encoding { padding: Padding::NullTerminated, utf8: true },
            Class::Enum { members, .. } => members.sort(),
            Class::Array { base, .. } | Class::Sequence(base) => normalise(base),
            Class::Compound(members) => {
                members.sort_by(|a, b| a.name.cmp(&b.name));
                members.iter_mut().for_each(|member| normalise(&mut member.datatype));
            }
            _ => {}
        }
    }
    normalise(&mut datatype);
    datatype
}

/// The atomic type that holds a number or a string. A string of fixed length is `char`.
pub fn atomic(stored: &Datatype) -> Option<Type> {
    Some(match &stored.class {
        Class::Text(_) => Type::Char,
        Class::String(_) => Type::String,
        Class::Float(_) if stored.size <= 4 => Type::Float,
        Class::Float(_) if stored.size <= 8 => Type::Double,
        Class::Integer { bits, signed } => match (bits.precision, signed) {
            (..=8, true) => Type::Byte,
            (..=16, true) => Type::Short,
            (..=32, true) => Type::Int,
            (_, true) => Type::Int64,
            (..=8, false) => Type::UByte,
            (..=16, false) => Type::UShort,
            (..=32, false) => Type::UInt,
            (_, false) => Type::UInt64,
        },
        _ => return None,
    })
}

/// Whether only the file's user-defined types can say what netCDF type this is.
pub fn is_user_class(stored: &Datatype) -> bool {
    matches!(
        stored.class,
        Class::Compound(_) | Class::Enum { .. } | Class::Opaque { .. } | Class::Sequence(_)
    )
}

/// A file's user-defined types. A dataset or an attribute has the first one that is equal to its own.
#[derive(Default)]
pub struct TypeTable {
    /// With the group of each. A type that netCDF cannot describe still takes an id.
    by_id: Vec<Option<(UserType, Key)>>,
    first_equal: HashMap<Datatype, Option<UserType>>,
    anonymous: u32,
}

impl TypeTable {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn by_id(&self, id: i32) -> Option<(UserType, Key)> {
        self.by_id.get(usize::try_from(id.checked_sub(FIRST_USER_TYPE)?).ok()?)?.clone()
    }

    /// Checks that a type that a caller gave is atomic or this file's.
    pub fn check(&self, datatype: &Type) -> Result<()> {
        if let Type::User(user) = datatype {
            let own = self.by_id(user.id()).is_some_and(|found| found.0 == *user);
            require!(own, WrongType, EBADTYPE, "type {} is not one of this file's", user.name());
        }
        Ok(())
    }

    /// Whether an equal type was taken in, even if netCDF cannot describe it.
    fn has_met(&self, stored: &Datatype) -> bool {
        self.first_equal.contains_key(&canonical(native(stored)))
    }

    /// Whether netCDF-C would list a dataset of this type. It takes any type that it has met as a valid one.
    pub fn passes(&self, stored: &Datatype) -> bool {
        let known = |part: &Datatype| atomic(part).is_some() || self.has_met(part);
        known(stored)
            || match &stored.class {
                Class::Sequence(base) => known(base),
                Class::Compound(members) => members.iter().all(|member| match &member.datatype.class {
                    Class::Array { base, .. } => known(base),
                    _ => known(&member.datatype),
                }),
                _ => false,
            }
    }

    pub fn matching(&self, stored: &Datatype) -> Option<Type> {
        atomic(stored).or_else(|| self.first_equal.get(&canonical(native(stored)))?.clone().map(Type::User))
    }

    pub fn add(
        &mut self,
        group: Key,
        name: BString,
        class: Option<TypeClass>,
        datatype: Datatype,
    ) -> Option<UserType> {
        let (id, key) = (FIRST_USER_TYPE + self.by_id.len() as i32, canonical(native(&datatype)));
        let user = class.map(|class| UserType(Arc::new(Definition { id, name, class, datatype })));
        self.by_id.push(user.clone().map(|user| (user, group)));
        self.first_equal.entry(key).or_insert_with(|| user.clone());
        user
    }

    /// Takes in a named type, or a dataset's that equals none so far. Returns it, and whether all of it could be
    /// described: like netCDF-C, this keeps a compound's fields up to the first that has no netCDF type.
    pub fn read(&mut self, group: Key, name: Option<BString>, stored: &Datatype) -> (Option<UserType>, bool) {
        let datatype = native(stored);
        if (name.is_none() && self.has_met(stored)) || matches!(datatype.class, Class::Reference(_)) {
            return (None, false);
        }
        let mut whole = true;
        let (label, class) = match &datatype.class {
            Class::Opaque { .. } => ("Opaque", Some(TypeClass::Opaque { size: datatype.size })),
            Class::Sequence(base) => {
                let base = self.matching(base).filter(|item| item.size() == base.size);
                ("Vlen", base.map(|base| TypeClass::Vlen { base }))
            }
            Class::Enum { base, members } => {
                let base = atomic(base).filter(|item| item.is_integer() && item.size() == datatype.size);
                let class = base.map(|base| {
                    let members =
                        members.iter().map(|(name, value)| (name.clone(), enum_value(value, &base)));
                    TypeClass::Enum { members: members.collect(), base }
                });
                ("Enum", class)
            }
            Class::Compound(members) => {
                let (fields, growth) = self.fields(members);
                whole = fields.len() == members.len();
                ("Compound", Some(TypeClass::Compound { size: datatype.size - growth, fields }))
            }
            _ => ("Unknown", None),
        };
        let name = name.unwrap_or_else(|| {
            self.anonymous += 1;
            format!("_Anonymous{label}{}", self.anonymous).into()
        });
        (self.add(group, name, class, datatype), whole)
    }

    /// A native compound's fields at their offsets in C, and how much smaller it is there.
    fn fields(&self, members: &[Member]) -> (Vec<Field>, usize) {
        let (mut fields, mut growth) = (Vec::new(), 0);
        for Member { name, offset, datatype: member } in members {
            let (shape, item) = match &member.class {
                Class::Array { shape, base } => (shape.clone(), &**base),
                _ => (Vec::new(), member),
            };
            let Some(datatype) = self.matching(item) else { break };
            let grown = member.size / item.size * (datatype.size() - datatype.c_size());
            fields.push(Field { name: name.clone(), offset: offset - growth, datatype, shape });
            growth += grown;
        }
        (fields, growth)
    }
}
