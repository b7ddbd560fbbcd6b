//! Which conversions between a Rust type and a file's type are allowed. The engine carries them out.

use esker_array::convert::Converter;
use esker_array::datatype::{Member, Padding};
use esker_array::{Class, Datatype, Elements};
use esker_error::{Result, ensure, error, fail};

use crate::datatype::{Type, is_bool};
use crate::element::{Decoder, Element, Encoder};

/// How a handle converts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules<'a> {
    /// Whether numbers may be rounded and clamped.
    pub lossy: bool,
    /// The file that references point into.
    pub file: Option<&'a esker_hdf5::File>,
}

impl Rules<'_> {
    /// The way from the file's type to a Rust type.
    pub fn reader(self, stored: &Datatype, own: &Datatype) -> Result<Converter> {
        self.check(stored, own, false).and_then(|()| Converter::new(stored, own))
    }

    /// The way from a Rust type to the file's type.
    pub fn writer(self, own: &Datatype, stored: &Datatype) -> Result<Converter> {
        self.check(own, stored, true).and_then(|()| Converter::new(own, stored))
    }

    /// `values` as elements of type `stored`.
    pub fn encode<T: Element>(self, values: &[T], stored: &Datatype) -> Result<Elements> {
        let own = T::stored_form().datatype;
        let (converter, mut out) =
            (self.writer(&own, stored)?, Encoder { elements: Elements::default(), file: self.file });
        out.put_all(values)?;
        convert(&converter, out.elements, &own, stored)
    }

    /// Reads elements of type `stored`, once it is clear that they convert, and hands them to `take`.
    pub fn decode_with<T: Element, R>(
        self,
        stored: &Datatype,
        read: impl FnOnce() -> Result<Elements>,
        take: impl FnOnce(&mut Decoder<'_>, usize) -> Result<R>,
    ) -> Result<R> {
        let own = T::stored_form().datatype;
        if matches!(stored.class, Class::Opaque { .. }) && own == Datatype::sequence(Datatype::U8) {
            let mut lists = Elements::default();
            read()?.bytes.chunks(stored.size).for_each(|bytes| lists.push_slot(bytes.len(), bytes));
            let count = lists.bytes.len() / own.size;
            let Elements { bytes, heap } = &lists;
            return take(&mut Decoder { bytes, heap, file: None, references: None }, count);
        }
        // The engine does not convert between the kinds of reference, but decodes each.
        let is_bare = matches!((&stored.class, &own.class), (Class::Reference(_), Class::Reference(_)));
        let converter = (!is_bare).then(|| self.reader(stored, &own)).transpose()?;
        let mut elements = read()?;
        let count = elements.bytes.len() / stored.size;
        if let Some(converter) = converter {
            elements = convert(&converter, elements, stored, &own)?;
        }
        let Elements { bytes, heap } = &elements;
        take(&mut Decoder { bytes, heap, file: self.file, references: is_bare.then_some(stored) }, count)
    }

    pub fn decode<T: Element>(
        self,
        stored: &Datatype,
        read: impl FnOnce() -> Result<Elements>,
    ) -> Result<Vec<T>> {
        self.decode_with::<T, _>(stored, read, |input, count| input.take_all(count))
    }

    /// Elements of one stored type as another.
    pub fn convert(self, elements: Elements, from: &Datatype, to: &Datatype) -> Result<Elements> {
        convert(&self.reader(from, to)?, elements, from, to)
    }

    fn check(self, from: &Datatype, to: &Datatype, writing: bool) -> Result<()> {
        let check = |from, to| self.check(from, to, writing);
        let is_number =
            |it: &Datatype| matches!(it.class, Class::Integer { .. } | Class::Float(_) | Class::Bitfield(_));
        match (&from.class, &to.class) {
            (Class::Enum { .. }, Class::Enum { .. })
            | (Class::Text(_) | Class::String(_), Class::Text(_) | Class::String(_)) => Ok(()),
            (Class::Reference(a), Class::Reference(b)) if a == b => Ok(()),
            (Class::Enum { .. }, _) if is_bool(from) && is_number(to) => Ok(()),
            // Any other value than 0 or 1 stays another value when it is clamped, and fails to load.
            (Class::Integer { .. } | Class::Bitfield(_), Class::Enum { .. }) if is_bool(to) && !writing => {
                Ok(())
            }
            (Class::Enum { base, .. }, _) if is_number(to) => check(base, to),
            // Clamping could turn a number into the wrong variant.
            (_, Class::Enum { base, .. }) if is_number(from) => {
                ensure!(
                    holds(base, from),
                    WrongType,
                    "{} does not hold every value of {}",
                    Type::of(to),
                    Type::of(from)
                );
                Ok(())
            }
            (Class::Opaque { .. }, Class::Opaque { .. }) if from.size == to.size => Ok(()),
            (Class::Opaque { .. }, _) if !writing => {
                fail!(
                    WrongType,
                    "{} reads only as Opaque<{}>, or by itself as Vec<u8>",
                    Type::of(from),
                    from.size
                )
            }
            (Class::Sequence(a), Class::Sequence(b)) | (Class::Complex(a), Class::Complex(b)) => check(a, b),
            (Class::Array { shape, base: a }, Class::Array { shape: wanted, base: b }) if shape == wanted => {
                check(a, b)
            }
            (Class::Compound(a), Class::Compound(b)) => {
                // A write would drop a field that the file lacks, and wipe one that the struct lacks.
                if let Some(extra) = a.iter().find(|it| writing && field(b, it).is_none()) {
                    fail!(WrongType, "the stored type has no field {}", extra.name);
                }
                b.iter().try_for_each(|it| {
                    let side = if writing { "the struct" } else { "the stored type" };
                    let source =
                        field(a, it).ok_or_else(|| error!(WrongType, "{side} has no field {}", it.name))?;
                    check(&source.datatype, &it.datatype)
                        .map_err(|error| error.context(format_args!("field {}", it.name)))
                })
            }
            (Class::Compound(parts), Class::Complex(b)) => {
                parts.iter().try_for_each(|a| check(&a.datatype, b))
            }
            (Class::Complex(a), Class::Compound(parts)) => {
                parts.iter().try_for_each(|b| check(a, &b.datatype))
            }
            (_, Class::Complex(part)) if is_number(from) => check(from, part),
            _ if is_number(from) && is_number(to) => {
                ensure!(
                    self.lossy || holds(to, from),
                    WrongType,
                    "{} does not hold every value of {}, and the conversion is not lossy()",
                    Type::of(to),
                    Type::of(from)
                );
                Ok(())
            }
            _ => fail!(WrongType, "{} does not convert to {}", Type::of(from), Type::of(to)),
        }
    }
}

fn field<'a>(members: &'a [Member], like: &Member) -> Option<&'a Member> {
    members.iter().find(|it| it.name == like.name)
}

/// Whether the number type `to` has every value of the number type `from`.
pub(crate) fn holds(to: &Datatype, from: &Datatype) -> bool {
    let integer = |it: &Datatype| match it.class {
        Class::Integer { bits, signed } => Some((bits.precision.saturating_sub(signed.into()), signed)),
        Class::Bitfield(bits) => Some((bits.precision, false)),
        _ => None,
    };
    match (integer(from), integer(to), &from.class, &to.class) {
        (Some((digits, signed)), Some((room, takes_sign)), ..) => signed <= takes_sign && digits <= room,
        (Some((digits, _)), _, _, Class::Float(to)) => digits <= u16::from(to.mantissa_bits) + 1,
        (.., Class::Float(from), Class::Float(to)) => {
            from.exponent_bits <= to.exponent_bits && from.mantissa_bits <= to.mantissa_bits
        }
        _ => false,
    }
}

fn convert(converter: &Converter, elements: Elements, from: &Datatype, to: &Datatype) -> Result<Elements> {
    if converter.is_identity() {
        return Ok(elements);
    }
    if to.contains(&|class| matches!(class, Class::Text(_) | Class::Enum { .. })) {
        check_values(&elements, &elements.bytes, from, to)?;
    }
    converter.convert(&elements)
}

/// Refuses what the engine would change in silence: a string that is too long, and an enum's value without a name.
fn check_values(all: &Elements, bytes: &[u8], from: &Datatype, to: &Datatype) -> Result<()> {
    let mut values = bytes.chunks_exact(from.size);
    match (&from.class, &to.class) {
        _ if from == to => Ok(()),
        (Class::Text(_) | Class::String(_), Class::Text(encoding)) => values.try_for_each(|value| {
            let len = match from.class {
                Class::Text(it) if it.padding == Padding::Spaces => {
                    value.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)
                }
                Class::Text(_) => value.iter().position(|&byte| byte == 0).unwrap_or(value.len()),
                _ => all.items(value, 1).unwrap_or_default().len(),
            };
            let room = to.size - usize::from(encoding.padding == Padding::NullTerminated);
            ensure!(len <= room, WrongType, "a string is over {room} bytes");
            Ok(())
        }),
        (Class::Enum { members, .. }, Class::Enum { .. }) => {
            let is_named = values.all(|value| members.iter().any(|member| member.1 == value));
            ensure!(is_named, WrongType, "a value is no variant of its enum: read it as an integer");
            Ok(())
        }
        (Class::Array { base: a, .. }, Class::Array { base: b, .. }) => check_values(all, bytes, a, b),
        (Class::Sequence(a), Class::Sequence(b)) => {
            values.try_for_each(|list| check_values(all, all.items(list, a.size).unwrap_or_default(), a, b))
        }
        (Class::Compound(a), Class::Compound(b)) => {
            let pairs = b.iter().filter_map(|to| Some((field(a, to)?, to)));
            pairs.filter(|(from, to)| from.datatype != to.datatype).try_for_each(|(from, to)| {
                let check = |whole: &[u8]| {
                    check_values(
                        all,
                        &whole[from.offset..][..from.datatype.size],
                        &from.datatype,
                        &to.datatype,
                    )
                };
                values
                    .clone()
                    .try_for_each(check)
                    .map_err(|error| error.context(format_args!("field {}", to.name)))
            })
        }
        _ => Ok(()),
    }
}
