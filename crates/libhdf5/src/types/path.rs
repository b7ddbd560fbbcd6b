//! The way from one type to another, where either may lie in a program's memory or in a file.
//!
//! The engine converts whatever holds no pointer and needs no function of the program's.

use std::collections::HashMap;

use esker_array::convert::Converter;
use esker_array::datatype::ReferenceKind;
use esker_array::{Class, Datatype, Slot, byte_len, zeroed};

use super::exceptions::Watched;
use super::foreign::{self, Foreign};
use super::layout::{self, class, equal, has_pointers, inner_class};
use super::route::{Heaps, Route};
use super::{lent, references};
use crate::c::*;

pub struct Path<'a> {
    from: &'a Datatype,
    to: &'a Datatype,
    step: Step<'a>,
}

enum Step<'a> {
    Copy,
    Engine(Converter),
    Watched(Box<Watched>),
    Foreign(Foreign),
    /// Each with its offset in the source and in the target.
    Members(Vec<(usize, usize, Path<'a>)>),
    Array(Box<Path<'a>>),
    List(Box<Path<'a>>),
    Reference(ReferenceKind, ReferenceKind),
}

fn no_path() -> Failure {
    failure!(DATATYPE, CANTINIT, "no appropriate function for conversion path")
}

/// Whether HDF5 converts between two types that are made of no others, or are complex.
fn converts(from: &Datatype, to: &Datatype) -> bool {
    use class::*;
    match (&from.class, &to.class) {
        (Class::Text(a), Class::Text(b)) => a.utf8 == b.utf8,
        (Class::Reference(a), Class::Reference(b)) => a == b,
        _ => matches!(
            (inner_class(from), inner_class(to)),
            (INTEGER | FLOAT | COMPLEX, INTEGER | FLOAT | COMPLEX)
                | (ENUM, ENUM | INTEGER | FLOAT)
                | (BITFIELD, BITFIELD)
                | (COMPLEX, COMPOUND)
                | (COMPOUND, COMPLEX)
        ),
    }
}

fn spells_complex(array: &Datatype, complex: &Datatype) -> bool {
    matches!((&array.class, &complex.class), (Class::Array { base: a, .. }, Class::Complex(b)) if a == b)
        && array.size == complex.size
}

impl<'a> Path<'a> {
    /// # Safety
    /// Any conversion that the program registered keeps its contract.
    pub unsafe fn find(from: &'a Datatype, to: &'a Datatype, route: &Route<'_>) -> Result<Self> {
        let step = |step| Ok(Self { from, to, step });
        if !has_pointers(from) && (equal(from, to) || layout::is_subset(from, to)) {
            return step(Step::Copy);
        }
        // The program's functions know nothing of the engine's slots.
        let hidden = route.from_file && has_pointers(from) || route.to_file && has_pointers(to);
        // SAFETY: by this function's contract.
        if !hidden && let Some(function) = unsafe { foreign::find(from, to) } {
            return step(Step::Foreign(function));
        }
        // SAFETY: likewise.
        let inner = |from, to| unsafe { Self::find(from, to, route) };
        let composed = match (&from.class, &to.class) {
            (Class::Compound(sources), Class::Compound(targets)) => {
                let targets: HashMap<_, _, foldhash::fast::RandomState> =
                    targets.iter().map(|member| (&member.name, member)).collect();
                let pairs = sources.iter().filter_map(|source| Some((source, *targets.get(&source.name)?)));
                let parts = pairs.map(|(a, b)| Ok((a.offset, b.offset, inner(&a.datatype, &b.datatype)?)));
                Step::Members(parts.collect::<Result<_>>()?)
            }
            (Class::Array { shape, base: a }, Class::Array { shape: wanted, base: b }) if shape == wanted => {
                Step::Array(inner(a, b)?.into())
            }
            (Class::String(_) | Class::Sequence(_), Class::String(_) | Class::Sequence(_)) => {
                let (a, b) = layout::base(from).zip(layout::base(to)).ok_or_else(no_path)?;
                Step::List(inner(a, b)?.into())
            }
            (&Class::Reference(a), &Class::Reference(b @ ReferenceKind::Revised(_))) => Step::Reference(a, b),
            _ if spells_complex(from, to) || spells_complex(to, from) => Step::Copy,
            _ if !converts(from, to) => return Err(no_path()),
            _ => {
                let converter = Converter::new(from, to).map_err(|_| no_path())?;
                match Watched::new(from, to, route.transfer, &converter) {
                    Some(watched) => Step::Watched(watched.into()),
                    None => Step::Engine(converter),
                }
            }
        };
        let is_engines =
            |path: &Path<'_>| matches!(path.step, Step::Engine(_)) || path.from == path.to && path.is_copy();
        // The engine copies whole elements where it can, and would put a member that the target lacks into its gaps.
        let may_spill =
            |kept| from.size == to.size && matches!(&from.class, Class::Compound(all) if all.len() > kept);
        match &composed {
            Step::Members(parts)
                if parts.iter().all(|part| is_engines(&part.2)) && !may_spill(parts.len()) =>
            {
                step(Step::Engine(Converter::new(from, to)?))
            }
            _ => step(composed),
        }
    }

    pub fn is_copy(&self) -> bool {
        matches!(self.step, Step::Copy)
    }

    pub fn foreign(&self) -> Option<&Foreign> {
        if let Step::Foreign(function) = &self.step { Some(function) } else { None }
    }

    /// Whether what the target held matters.
    pub fn needs_background(&self) -> bool {
        match &self.step {
            Step::Copy => false,
            Step::Foreign(function) => function.needs_background(),
            Step::Array(inner) => inner.needs_background(),
            _ => [self.from, self.to].map(inner_class) == [class::COMPOUND; 2],
        }
    }

    /// Converts packed elements over as many others.
    ///
    /// # Safety
    /// Each pointer in `input` is good, and the program's functions keep their contracts.
    pub unsafe fn run(
        &self,
        input: &[u8],
        output: &mut [u8],
        route: &Route<'_>,
        heaps: &mut Heaps<'_>,
    ) -> Result {
        let mut pairs = input.chunks_exact(self.from.size).zip(output.chunks_exact_mut(self.to.size));
        // SAFETY: by this function's contract.
        unsafe {
            match &self.step {
                Step::Copy => output.copy_from_slice(input),
                Step::Engine(converter) => converter.convert_into(input, output)?,
                Step::Watched(watched) => watched.run(input, output)?,
                Step::Foreign(function) => function.run(input, output, route.transfer_id)?,
                Step::Array(inner) => inner.run(input, output, route, heaps)?,
                Step::Members(parts) => {
                    let (mut before, mut after) = (Vec::new(), Vec::new());
                    for (from_offset, to_offset, path) in parts {
                        let (from, to) = (
                            *from_offset..from_offset + path.from.size,
                            *to_offset..to_offset + path.to.size,
                        );
                        if path.is_copy() {
                            let rows =
                                input.chunks_exact(self.from.size).zip(output.chunks_exact_mut(self.to.size));
                            rows.for_each(|(source, target)| {
                                target[to.clone()].copy_from_slice(&source[from.clone()])
                            });
                            continue;
                        }
                        column(input, self.from.size, from, &mut before);
                        column(output, self.to.size, to.clone(), &mut after);
                        path.run(&before, &mut after, route, heaps)?;
                        for (element, part) in
                            output.chunks_exact_mut(self.to.size).zip(after.chunks_exact(to.len()))
                        {
                            element[to.clone()].copy_from_slice(part);
                        }
                    }
                }
                Step::List(inner) => {
                    pairs.try_for_each(|(from, to)| self.run_list(inner, from, to, route, heaps))?
                }
                &Step::Reference(a, b) => {
                    pairs.try_for_each(|(from, to)| references::convert((a, from), (b, to), route))?
                }
            }
        }
        Ok(())
    }

    /// Converts one string or list.
    ///
    /// # Safety
    /// As for [`Self::run`].
    unsafe fn run_list(
        &self,
        inner: &Self,
        source: &[u8],
        target: &mut [u8],
        route: &Route<'_>,
        heaps: &mut Heaps<'_>,
    ) -> Result {
        let [from_string, to_string] =
            [self.from, self.to].map(|list| matches!(list.class, Class::String(_)));
        let items = match route.from_file {
            true => Slot::get(source).map(|slot| &heaps.from[slot.offset..][..slot.count * inner.from.size]),
            // SAFETY: by this function's contract.
            false => unsafe { lent::items(source, from_string, inner.from.size) }?,
        };
        let Some(mut items) = items else {
            target.fill(0);
            return Ok(());
        };
        let count = items.len() / inner.from.size;
        let mut converted;
        if !inner.is_copy() {
            converted = zeroed(byte_len(&[count as u64], inner.to.size)?)?;
            // SAFETY: likewise.
            unsafe { inner.run(items, &mut converted, route, heaps) }?;
            items = &converted;
        }
        if !route.to_file {
            // SAFETY: likewise.
            return unsafe { lent::lend(items, count, to_string, route.transfer, target) };
        }
        ensure!(
            u32::try_from(count).is_ok(),
            ARGS,
            BADRANGE,
            "a string or list has {count} items; 2^32 - 1 fit"
        );
        Slot { count, offset: heaps.to.len() }.put(target);
        heaps.to.extend_from_slice(items);
        Ok(())
    }
}

/// Gathers one part of each element.
fn column(elements: &[u8], size: usize, part: std::ops::Range<usize>, out: &mut Vec<u8>) {
    out.clear();
    elements.chunks_exact(size).for_each(|element| out.extend_from_slice(&element[part.clone()]));
}
