//! Choosing how one type converts to another.

use std::collections::HashMap;

use bstr::BString;
use esker_error::{Error, Result, error};

use super::bitwise::Format;
use super::machine::Cast;
use super::{Converter, Part, Step};
use crate::datatype::{Member, ReferenceKind};
use crate::{ByteOrder, Class, Datatype};

type Names = [(BString, Vec<u8>)];

fn no_path(from: &Datatype, to: &Datatype) -> Error {
    error!(WrongType, "cannot convert {from} to {to}")
}

pub fn find(from: &Datatype, to: &Datatype) -> Result<Step> {
    if from == to && !from.has_slots() {
        return Ok(Step::Copy);
    }
    Ok(match (&from.class, &to.class) {
        (
            Class::Enum { base: from_base, members: from_names },
            Class::Enum { base: to_base, members: to_names },
        ) => by_name(from_base, from_names, to_base, to_names)?,
        (Class::Enum { base, .. }, _) => find(base, to).map_err(|_| no_path(from, to))?,
        (_, Class::Enum { base, .. }) => find(from, base).map_err(|_| no_path(from, to))?,
        (Class::Text(a), Class::Text(b)) if from.size == to.size && a.padding == b.padding => Step::Copy,
        (Class::Text(a), Class::Text(b)) => Step::Text { from: Some(a.padding), to: Some(b.padding) },
        (Class::Text(a), Class::String(_)) => Step::Text { from: Some(a.padding), to: None },
        (Class::String(_), Class::Text(b)) => Step::Text { from: None, to: Some(b.padding) },
        (Class::String(_), Class::String(_)) => Step::Text { from: None, to: None },
        (Class::Opaque { .. }, Class::Opaque { .. }) if from.size == to.size => Step::Copy,
        (Class::Sequence(a), Class::Sequence(b)) => Step::Sequence(Box::new(Converter::new(a, b)?)),
        (Class::Array { shape, base: a }, Class::Array { shape: wanted, base: b }) if shape == wanted => {
            repeat(a, b)?
        }
        (Class::Complex(a), Class::Complex(b)) => repeat(a, b)?,
        (Class::Compound(a), Class::Compound(b)) => {
            let by_name: HashMap<_, _> = a.iter().map(|member| (&member.name, member)).collect();
            let pairs = b.iter().filter_map(|member| Some((*by_name.get(&member.name)?, member)));
            let named = |(a, b): (&Member, &Member)| {
                part(a.offset, &a.datatype, b.offset, &b.datatype)
                    .map_err(|error| error.context(format_args!("member {:?}", a.name)))
            };
            let parts = pairs.map(named).collect::<Result<Vec<_>>>()?;
            let complete = parts.len() == b.len();
            join(parts, complete && from.size == to.size)
        }
        (Class::Complex(_) | Class::Compound(_), Class::Complex(_) | Class::Compound(_)) => {
            let (a, b) = halves(from).zip(halves(to)).ok_or_else(|| no_path(from, to))?;
            let parts = a.into_iter().zip(b).map(|(a, b)| part(a.0, a.1, b.0, b.1));
            join(parts.collect::<Result<_>>()?, from.size == to.size)
        }
        (Class::Complex(base), _) => join(vec![part(0, base, 0, to).map_err(|_| no_path(from, to))?], false),
        (_, Class::Complex(base)) => {
            Step::Real(part(0, from, 0, base).map_err(|_| no_path(from, to))?.into())
        }
        (Class::Reference(a), Class::Reference(b)) if a == b => match a {
            ReferenceKind::Object => find(&address(from.size), &address(to.size))?,
            ReferenceKind::Region => {
                let (a, b) = (from.size - 4, to.size - 4);
                join(
                    vec![part(0, &address(a), 0, &address(b))?, part(a, &Datatype::U32, b, &Datatype::U32)?],
                    false,
                )
            }
            ReferenceKind::Revised(_) => return Err(no_path(from, to)),
        },
        _ => number(from, to).ok_or_else(|| no_path(from, to))?,
    })
}

fn address(size: usize) -> Datatype {
    Datatype::integer(size, false).with_order(ByteOrder::Little)
}

fn number(from: &Datatype, to: &Datatype) -> Option<Step> {
    let orders = [from.order()?, to.order()?];
    if !orders.contains(&ByteOrder::Vax) && from.clone().with_order(orders[1]) == *to {
        return Some(if from.size == 1 { Step::Copy } else { Step::Swap(from.size) });
    }
    let (source, target) = (Format::of(from)?, Format::of(to)?);
    if let (Class::Bitfield(_), Class::Bitfield(bits)) = (&from.class, &to.class) {
        return Some(Step::Bitwise { from: source, to: target, keep: Some(bits.precision) });
    }
    let plain = |size, format| match format {
        Format::Integer { bits, signed } => Datatype { size, class: Class::Integer { bits, signed } },
        Format::Float(float) => Datatype { size, class: Class::Float(float) },
    };
    let (plain_from, plain_to) = (plain(from.size, source), plain(to.size, target));
    if (&plain_from, &plain_to) != (from, to) {
        return find(&plain_from, &plain_to).ok();
    }
    Some(Cast::new(from, to).map_or(Step::Bitwise { from: source, to: target, keep: None }, Step::Cast))
}

fn by_name(from: &Datatype, from_names: &Names, to: &Datatype, to_names: &Names) -> Result<Step> {
    let targets: HashMap<_, _> = to_names.iter().map(|(name, value)| (name, value)).collect();
    let mut table = Vec::with_capacity(from_names.len());
    for (name, value) in from_names {
        let target = targets.get(name).ok_or_else(|| error!(WrongType, "the target enum has no {name:?}"))?;
        table.push((value.clone(), (*target).clone()));
    }
    // The same enum in another byte order keeps even the values that have no name.
    let numeric = Converter::new(from, to)?;
    if matches!(numeric.step, Step::Copy | Step::Swap(_)) && from_names.len() == to_names.len() {
        let swapped = matches!(numeric.step, Step::Swap(_));
        if table.iter().all(|(a, b)| if swapped { a.iter().rev().eq(b) } else { a == b }) {
            return Ok(numeric.step);
        }
    }
    table.sort_unstable();
    Ok(Step::Lookup(table))
}

fn repeat(from: &Datatype, to: &Datatype) -> Result<Step> {
    let inner = Converter::new(from, to)?;
    Ok(if matches!(inner.step, Step::Copy) { Step::Copy } else { Step::Repeat(Box::new(inner)) })
}

fn part(from_offset: usize, from: &Datatype, to_offset: usize, to: &Datatype) -> Result<Part> {
    Ok(Part { from_offset, to_offset, converter: Converter::new(from, to)? })
}

/// `whole` says that the parts fill every member of the target, which has the source's size.
fn join(parts: Vec<Part>, whole: bool) -> Step {
    let stays = |part: &Part| part.from_offset == part.to_offset && matches!(part.converter.step, Step::Copy);
    if whole && parts.iter().all(stays) { Step::Copy } else { Step::Parts { parts, whole } }
}

/// The offset and type of the real and the imaginary part of a complex number, or of a compound that spells one.
fn halves(datatype: &Datatype) -> Option<[(usize, &Datatype); 2]> {
    match &datatype.class {
        Class::Complex(base) => Some([(0, base), (base.size, base)]),
        Class::Compound(members) if members.len() == 2 => {
            let half = |names: &[&str]| {
                let named = |member: &&Member| {
                    names.iter().any(|name| member.name.eq_ignore_ascii_case(name.as_bytes()))
                };
                members.iter().find(named).map(|member| (member.offset, &member.datatype))
            };
            Some([half(&["r", "re", "real"])?, half(&["i", "im", "imag", "imaginary"])?])
        }
        _ => None,
    }
}
