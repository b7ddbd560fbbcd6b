//! One element of any type as text, and whether it is the fill value.

use esker_array::Elements;
use esker_error::{Result, fail};
use esker_netcdf::{Field, Type, TypeClass, UserType, enum_value};

use crate::Options;
use crate::escape::{Quoting, until_null};
use crate::number::{push_general, push_integer};

/// One element, with the elements whose heap its slots point into.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub bytes: &'a [u8],
    owner: &'a Elements,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn each(elements: &'a Elements, datatype: &Type) -> impl ExactSizeIterator<Item = Self> + use<'a> {
        Self { bytes: &elements.bytes, owner: elements }.split(datatype.size())
    }

    #[inline]
    fn split(self, size: usize) -> impl ExactSizeIterator<Item = Self> {
        self.bytes.chunks_exact(size).map(move |bytes| Self { bytes, ..self })
    }

    #[inline]
    pub fn float(self) -> f32 {
        f32::from_ne_bytes(self.bytes.try_into().expect("a float has four bytes"))
    }

    #[inline]
    pub fn double(self) -> f64 {
        f64::from_ne_bytes(self.bytes.try_into().expect("a double has eight bytes"))
    }

    /// A `uint64` above `i64::MAX` wraps.
    #[inline]
    pub fn integer(self, datatype: &Type) -> i64 {
        match (datatype, self.bytes) {
            (Type::Byte, &[a]) => (a as i8).into(),
            (Type::Short, &[a, b]) => i16::from_ne_bytes([a, b]).into(),
            (Type::Int, &[a, b, c, d]) => i32::from_ne_bytes([a, b, c, d]).into(),
            _ => enum_value(self.bytes, datatype),
        }
    }

    /// The value of a number of any type.
    pub fn real(self, datatype: &Type) -> f64 {
        match datatype {
            Type::Float => self.float().into(),
            Type::Double => self.double(),
            Type::UInt64 => self.integer(datatype) as u64 as f64,
            _ => self.integer(datatype) as f64,
        }
    }

    /// `None` is the null string.
    pub fn string(self) -> Option<&'a [u8]> {
        self.owner.items(self.bytes, 1).map(until_null)
    }

    fn items(self, base: &Type) -> impl ExactSizeIterator<Item = Self> + use<'a> {
        Self { bytes: self.owner.items(self.bytes, base.size()).unwrap_or_default(), ..self }
            .split(base.size())
    }

    /// All the elements of a compound's field.
    fn field(self, compound: &UserType, index: usize, field: &Field) -> Self {
        let offset = compound.field_offset(index).expect("the compound has the field");
        let len = field.shape.iter().product::<u64>() as usize * field.datatype.size();
        Self { bytes: &self.bytes[offset..][..len], ..self }
    }

    /// Whether ncdump prints this as `_`.
    #[inline]
    pub fn is_fill(self, fill: Self, datatype: &Type) -> bool {
        // Reals match to within one rounding error, and any NaN matches any other.
        macro_rules! close {
            ($value:expr, $fill:expr, $epsilon:expr) => {{
                let (value, fill) = ($value, $fill);
                value == fill
                    || (value.is_finite() && (fill - value).abs() <= ($epsilon * value).abs())
                    || (value.is_nan() && fill.is_nan())
            }};
        }
        match datatype {
            Type::Float => close!(self.float(), fill.float(), f32::EPSILON),
            Type::Double => close!(self.double(), fill.double(), f64::EPSILON),
            Type::String => self.string() == fill.string(),
            Type::User(user) => self.is_user_fill(fill, user),
            _ => self.integer(datatype) == fill.integer(datatype),
        }
    }

    fn is_user_fill(self, fill: Self, user: &UserType) -> bool {
        match user.class() {
            TypeClass::Vlen { base } => {
                let (ours, theirs) = (self.items(base), fill.items(base));
                ours.len() == theirs.len() && ours.zip(theirs).all(|(item, fill)| item.is_fill(fill, base))
            }
            TypeClass::Compound { fields, .. } => fields.iter().enumerate().all(|(index, field)| {
                let items = |of: Self| of.field(user, index, field).split(field.datatype.size());
                // ncdump compares only the first element of an array field.
                items(self).zip(items(fill)).take(1).all(|(item, fill)| item.is_fill(fill, &field.datatype))
            }),
            TypeClass::Enum { .. } | TypeClass::Opaque { .. } => self.bytes == fill.bytes,
        }
    }
}

/// Appends a NaN or an infinity.
pub fn push_non_finite(out: &mut Vec<u8>, value: f64, datatype: &Type) {
    let sign = if value < 0.0 { "-" } else { "" };
    let name = if value.is_nan() { "NaN" } else { "Infinity" };
    let suffix = if matches!(datatype, Type::Float) { "f" } else { "" };
    for part in [sign, name, suffix] {
        out.extend_from_slice(part.as_bytes());
    }
}

/// Spells values as they stand in the data section.
pub struct Speller {
    float_precision: u8,
    double_precision: u8,
    /// For each enum type that has been met, the member that each value names.
    members: foldhash::HashMap<i32, foldhash::HashMap<i64, usize>>,
}

impl Speller {
    pub fn new(options: &Options) -> Self {
        let (float_precision, double_precision) = (options.float_precision(), options.double_precision());
        Self { float_precision, double_precision, members: Default::default() }
    }

    /// With `point`, a whole real ends in a decimal point.
    #[inline(always)]
    pub fn push_number(&self, out: &mut Vec<u8>, value: Value, datatype: &Type, point: bool) {
        let (real, precision) = match datatype {
            Type::Float => (value.float().into(), self.float_precision),
            Type::Double => (value.double(), self.double_precision),
            Type::UInt64 => return push_integer(out, value.integer(datatype) as u64),
            _ => return push_integer(out, value.integer(datatype)),
        };
        if real.is_finite() {
            push_general(out, real, precision, point)
        } else {
            push_non_finite(out, real, datatype)
        }
    }

    pub fn push(&mut self, out: &mut Vec<u8>, value: Value, datatype: &Type) -> Result<()> {
        match datatype {
            Type::Char => out.extend_from_slice(until_null(value.bytes)),
            Type::String => push_string(out, value, Quoting::String),
            Type::User(user) => self.push_user(out, value, user)?,
            _ => self.push_number(out, value, datatype, false),
        }
        Ok(())
    }

    fn push_user(&mut self, out: &mut Vec<u8>, value: Value, user: &UserType) -> Result<()> {
        match user.class() {
            TypeClass::Enum { base, members } => {
                let by_value = self.members.entry(user.id()).or_insert_with(|| {
                    members.iter().enumerate().rev().map(|(index, member)| (member.1, index)).collect()
                });
                let number = value.integer(base);
                match by_value.get(&number) {
                    Some(&index) => out.extend_from_slice(&members[index].0),
                    None if number == 0 => out.extend_from_slice(b"_UNDEFINED"),
                    None => fail!(Damaged, "{number} is not a member of enum {}", user.name()),
                }
                Ok(())
            }
            TypeClass::Opaque { .. } => {
                let digit = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
                out.extend_from_slice(b"0X");
                out.extend(value.bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
                Ok(())
            }
            TypeClass::Vlen { base } => {
                push_list(out, value.items(base), |out, item| self.push(out, item, base))
            }
            TypeClass::Compound { fields, .. } => {
                push_list(out, fields.iter().enumerate(), |out, (index, field)| {
                    self.push_field(out, value.field(user, index, field), field)
                })
            }
        }
    }

    fn push_field(&mut self, out: &mut Vec<u8>, value: Value, field: &Field) -> Result<()> {
        let push_text = |out: &mut Vec<u8>, text: Value| {
            Quoting::Field.push_quoted(out, text.bytes);
            Ok(())
        };
        match (&field.datatype, field.shape.last()) {
            (Type::Char, None) => push_text(out, value),
            (Type::Char, Some(&len)) => push_list(out, value.split(len.max(1) as usize), push_text),
            (datatype, None) => self.push(out, value, datatype),
            (datatype, Some(_)) => {
                push_list(out, value.split(datatype.size()), |out, item| self.push(out, item, datatype))
            }
        }
    }
}

pub fn push_string(out: &mut Vec<u8>, value: Value, quoting: Quoting) {
    match value.string() {
        Some(text) => quoting.push_quoted(out, text),
        None => out.extend_from_slice(b"NIL"),
    }
}

fn push_list<T>(
    out: &mut Vec<u8>,
    items: impl Iterator<Item = T>,
    mut push: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<()> {
    out.push(b'{');
    for (n, item) in items.enumerate() {
        if n > 0 {
            out.extend_from_slice(b", ");
        }
        push(out, item)?;
    }
    out.push(b'}');
    Ok(())
}
