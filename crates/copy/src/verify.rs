//! Checking a finished copy by reading both files again.
//!
//! Each side is boiled down to a sum over its elements of a hash of the index and the value. A sum can be taken
//! in any order, so each file is read along its own chunks, once, however differently the two are cut.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use esker_array::{Class, Datatype, Dims, Elements, Selection, strides};
use esker_error::{Result, ensure, error};
use esker_netcdf::{File, Variable};

use crate::gaps::stored_regions;
use crate::names::{path_from_root, variable_at};
use crate::pair::{Pair, geometry};
use crate::plan::{Budget, Geometry, Region};
use crate::report::Verified;
use crate::rounding::Rounded;
use crate::run::{Job, Progress, Route, Sink, Source, run};
use crate::variable::{Form, Reader};

/// Each step is a bijection, so two values that differ in one word never hash alike.
fn mix(state: u64, word: u64) -> u64 {
    let state = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ state >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    state ^ state >> 29
}

#[inline(always)]
fn hash_bytes(state: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let state = words.iter().fold(state, |state, word| mix(state, u64::from_le_bytes(*word)));
    if rest.is_empty() {
        state
    } else {
        mix(state, rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    }
}

/// Leaves out the padding between members, and where in the heap a string or a list lies.
fn hash(state: u64, datatype: &Datatype, element: &[u8], heap: &Elements) -> u64 {
    let each = |state, base: &Datatype, items: &[u8]| {
        items
            .chunks_exact(base.size)
            .fold(mix(state, items.len() as u64), |state, it| hash(state, base, it, heap))
    };
    match &datatype.class {
        Class::Compound(members) => members.iter().fold(state, |state, member| {
            hash(state, &member.datatype, &element[member.offset..][..member.datatype.size], heap)
        }),
        Class::Array { base, .. } if !matches!(base.class, Class::Text(_)) => each(state, base, element),
        Class::Sequence(base) => each(state, base, heap.items(element, base.size).unwrap_or_default()),
        Class::String(_) => {
            let text = heap.items(element, 1).unwrap_or_default();
            hash_bytes(mix(state, text.len() as u64), text)
        }
        _ => hash_bytes(state, element),
    }
}

/// One variable of one file.
pub struct Side {
    source: Box<dyn Source>,
    geometry: Geometry,
    datatype: Datatype,
    /// Where there are gaps, they are not read, and the fill value counts for nothing.
    written: Option<Vec<Region>>,
    ignored: Option<u64>,
    sum: AtomicU64,
}

impl Side {
    fn new(variable: &Variable, values: (Geometry, Box<dyn Source>), has_gaps: bool) -> Result<Self> {
        let datatype = variable.datatype()?.datatype();
        let (mut written, mut gap) = (None, None);
        if has_gaps {
            written = stored_regions(variable)?;
            let filled = !variable.storage()?.no_fill;
            gap = Some(if filled { variable.fill_value()? } else { vec![0; datatype.size].into() });
        }
        Ok(Self::of(values, datatype, written, gap.as_ref()))
    }

    /// `gap` is what the elements outside the `written` regions hold.
    pub fn of(
        (geometry, source): (Geometry, Box<dyn Source>),
        datatype: Datatype,
        written: Option<Vec<Region>>,
        gap: Option<&Elements>,
    ) -> Self {
        let ignored = gap.map(|gap| hash(0, &datatype, &gap.bytes, gap));
        Self { source, geometry, datatype, written, ignored, sum: AtomicU64::new(0) }
    }

    #[inline(always)]
    fn row(&self, first: u64, row: &[u8], size: usize, hash: impl Fn(&[u8]) -> u64) -> u64 {
        let counted = (first..).zip(row.chunks_exact(size).map(hash)).filter(|it| Some(it.1) != self.ignored);
        counted.fold(0, |sum, (index, value)| sum.wrapping_add(mix(value, mix(1, index))))
    }

    fn add(&self, selection: &Selection, values: &[u8], heap: &Elements) {
        let (size, count) = (self.datatype.size, selection.shape());
        let strides: Dims = strides(&self.geometry.shape, 1);
        let (&row_len, outer) = count.split_last().unwrap_or((&1, &[]));
        let corner: u64 = selection.0.iter().zip(&strides).map(|(axis, stride)| axis.index(0) * stride).sum();
        let mut sum = 0u64;
        for (mut number, row) in (0u64..).zip(values.chunks_exact(row_len as usize * size)) {
            let mut first = corner;
            for (count, stride) in outer.iter().zip(&strides[..outer.len()]).rev() {
                first += number % count * stride;
                number /= count;
            }
            // A constant size unrolls the hash of a number.
            sum = sum.wrapping_add(match (&self.datatype.class, size) {
                (Class::Integer { .. } | Class::Float(_), 4) => {
                    self.row(first, row, 4, |it| hash_bytes(0, it))
                }
                (Class::Integer { .. } | Class::Float(_), 8) => {
                    self.row(first, row, 8, |it| hash_bytes(0, it))
                }
                _ => self.row(first, row, size, |it| hash(0, &self.datatype, it, heap)),
            });
        }
        self.sum.fetch_add(sum, Relaxed);
    }

    fn job<'a>(&'a self, name: &'a str) -> Job<'a> {
        let route = if self.datatype.has_slots() { Route::Elements } else { Route::Bytes };
        let (geometry, written) = (self.geometry.clone(), self.written.as_deref());
        Job {
            name,
            geometry,
            route,
            written,
            interleaved: false,
            source: &*self.source,
            sink: self,
            delegate: None,
        }
    }
}

impl Sink for Side {
    fn write(&self, selection: &Selection, values: &[u8]) -> Result<()> {
        self.add(selection, values, &Elements::default());
        Ok(())
    }

    fn write_elements(&self, selection: &Selection, values: &Elements) -> Result<()> {
        self.add(selection, &values.bytes, values);
        Ok(())
    }

    fn write_chunk(&self, _: &[u64], _: &[u8], _: u32) -> Result<()> {
        unreachable!("verifying encodes nothing")
    }
}

/// Reads both sides of each named array, and fails if they differ.
pub fn compare(sides: &[(&String, [Side; 2])], budget: Budget, progress: Progress<'_>) -> Result<()> {
    let jobs: Vec<_> = sides.iter().flat_map(|(name, both)| both.iter().map(|side| side.job(name))).collect();
    // With the same chunks on both sides of each job, none needs an intermediate file.
    run(&jobs, budget, Path::new("."), progress)?;
    for (name, [input, output]) in sides {
        let same = input.sum.load(Relaxed) == output.sum.load(Relaxed) && input.ignored == output.ignored;
        ensure!(same, Damaged, "verification failed: the values of {name} differ");
    }
    Ok(())
}

/// Compares the input variables of `pairs` with those at the same paths in `copy`. Those that are quantised are rounded
/// again, and each value is checked against the promised error on the way.
pub fn verify(pairs: &[Pair], copy: &File, budget: Budget, progress: Progress<'_>) -> Result<Verified> {
    let (mut sides, mut rounded) = (Vec::new(), Vec::new());
    for pair @ Pair { name, input, written, .. } in pairs {
        let output = variable_at(&copy.root(), &path_from_root(input)?)?;
        let output = output.ok_or_else(|| error!(Damaged, "verification failed: the copy lacks {name}"))?;
        let mut original = pair.source(Form::default())?;
        if let Some(rounding) = pair.rounding.clone() {
            let errors = Arc::default();
            rounded.push((name, Arc::clone(&errors)));
            original.1 = Box::new(Rounded { source: original.1, rounding, swap: None, errors: Some(errors) });
        }
        ensure!(
            original.0.shape == output.shape()?,
            Damaged,
            "verification failed: {name} has another shape"
        );
        let copied =
            (geometry(&output)?, Box::new(Reader::new(&output, &Form::default())?) as Box<dyn Source>);
        let has_gaps = written.is_some();
        // A join may widen the type of times.
        let input =
            if pair.span.as_ref().is_some_and(|span| span.widened().is_some()) { &output } else { input };
        sides.push((name, [Side::new(input, original, has_gaps)?, Side::new(&output, copied, has_gaps)?]));
    }
    compare(&sides, budget, progress)?;
    let rounded = rounded.into_iter().map(|(name, errors)| (name.clone(), *errors.lock())).collect();
    Ok(Verified { variables: pairs.len(), rounded })
}

#[cfg(test)]
mod tests {
    use esker_netcdf::{Kind, Type};

    use super::*;

    fn file(values: &[&str]) -> (File, Variable, Variable) {
        let store = std::sync::Arc::new(esker_store::Memory::default());
        let file = File::create_in(store, Kind::Netcdf4, &Default::default()).unwrap();
        let axes = ["y", "x"].map(|name| file.root().add_dimension(name, Some(2)).unwrap());
        let lengths: Vec<u8> = values.iter().flat_map(|it| (it.len() as i32).to_ne_bytes()).collect();
        let [words, numbers] =
            [("w", Type::String, Elements::from_strings(values)), ("n", Type::Int, lengths.into())].map(
                |(name, datatype, values)| {
                    let variable = file.root().add_variable(name, &datatype, &axes).unwrap();
                    variable.write(&Selection::all(&[2, 2]), &values).unwrap();
                    variable
                },
            );
        (file, words, numbers)
    }

    #[test]
    fn changed_and_moved_values_are_found() {
        let (_, words, numbers) = file(&["", "a", "bb", "ccc"]);
        for input in [words, numbers] {
            let pairs = [Pair {
                name: "v".into(),
                output: input.clone(),
                input,
                written: None,
                span: None,
                rounding: None,
            }];
            let budget = Budget { bytes: 1 << 20, threads: 1 };
            let passes = |values| verify(&pairs, &file(values).0, budget, &|_, _| Ok(())).is_ok();
            assert!(passes(&["", "a", "bb", "ccc"]));
            assert!(!passes(&["", "a", "bb", "cccc"]));
            assert!(!passes(&["", "bb", "a", "ccc"]));
        }
    }
}
