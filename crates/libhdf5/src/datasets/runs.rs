//! A selection as runs of neighbours in a buffer, and the iterators that give those to a program.

use std::ops::Range;

use esker_array::footprint::Footprint;
use esker_array::{Dims, Region, element_count, strides};
use parking_lot::Mutex;

use super::space::{Selected, with};
use crate::c::*;

/// Gives the place of each run's first element in a row-major array, and its length.
pub struct Runs {
    elements: Listing,
    strides: Dims,
    /// The numbers of the selected elements that are still to come.
    pub(super) ordinals: Range<u64>,
    point: Vec<u64>,
}

enum Listing {
    Points(Vec<u64>),
    Footprint(Footprint),
}

impl Runs {
    /// The region lies inside an array of `shape`.
    pub fn new(region: Region, shape: &[u64]) -> Result<Self> {
        element_count(shape)?;
        let (count, elements) = match region {
            Region::Points { rank, coordinates } => {
                ((coordinates.len() / rank) as u64, Listing::Points(coordinates))
            }
            other => {
                Footprint::new(&other, shape).and_then(|all| Ok((all.count()?, Listing::Footprint(all))))?
            }
        };
        Ok(Self { elements, strides: strides(shape, 1), ordinals: 0..count, point: Vec::new() })
    }

    pub(super) fn of(selected: &Selected) -> Result<Self> {
        Self::new(selected.checked()?, &selected.extent.shape)
    }

    /// For a region of this space that may reach outside it.
    pub(super) fn unchecked(region: Region, selected: &Selected) -> Result<Self> {
        Self::new(if selected.extent.null { Region::None } else { region }, &selected.extent.shape)
    }

    /// Takes up to `most` neighbours along the last axis, and leaves the first one's coordinates in `point`.
    pub(super) fn next_in_row(&mut self, most: u64, point: &mut Vec<u64>) -> Option<u64> {
        let (Range { start, end }, rank) = (self.ordinals.clone(), self.strides.len());
        point.clear();
        let len = match &self.elements {
            _ if start >= end || most == 0 => return None,
            Listing::Footprint(footprint) => footprint.push_point(start, point).min(end - start).min(most),
            Listing::Points(coordinates) => {
                point.extend(&coordinates[start as usize * rank..][..rank]);
                1
            }
        };
        self.ordinals.start += len;
        Some(len)
    }

    pub(super) fn place(&self, point: &[u64]) -> u64 {
        point
            .iter()
            .zip(&self.strides)
            .fold(0, |sum, (at, stride)| sum.wrapping_add(at.wrapping_mul(*stride)))
    }

    /// The next run, or as much of it as has `most` elements.
    pub(super) fn next_up_to(&mut self, most: u64) -> Option<(u64, u64)> {
        let mut point = std::mem::take(&mut self.point);
        let run = self.next_in_row(most, &mut point).map(|len| (self.place(&point), len));
        self.point = point;
        run
    }
}

impl Iterator for Runs {
    type Item = (u64, u64);

    fn next(&mut self) -> Option<Self::Item> {
        self.next_up_to(u64::MAX)
    }
}

struct Cursor {
    runs: Mutex<Runs>,
    element_size: u64,
    is_sorted: bool,
}

impl Payload for Cursor {
    const KIND: Kind = Kind::SELECTION_ITERATOR;
    const NOUN: &str = "dataspace selection iterator";
}

fn runs_of(space: hid_t) -> Result<Runs> {
    with(space, |selected| Runs::unchecked(selected.moved()?, selected))
}

calls! {
    fn H5Ssel_iter_create(space: hid_t, element_size: usize, flags: c_uint) -> hid_t {
        ensure!(element_size > 0, DATASPACE, BADVALUE, "element size must be greater than 0");
        ensure!(flags <= 3, DATASPACE, BADVALUE, "invalid selection iterator flag");
        let runs = runs_of(space)?.into();
        ids::register(Cursor { runs, element_size: element_size as u64, is_sorted: flags & 1 != 0 })
    }

    fn H5Ssel_iter_reset(id: hid_t, space: hid_t) {
        *ids::get::<Cursor>(id)?.runs.lock() = runs_of(space)?;
        Ok(())
    }

    fn H5Ssel_iter_close(id: hid_t) {
        ids::close::<Cursor>(id)
    }

    fn H5Ssel_iter_get_seq_list(
        id: hid_t, most_runs: usize, most_elements: usize, run_count: Out<usize>, element_count: Out<usize>,
        offsets: Out<hsize_t>, lengths: Out<usize>,
    ) {
        let (cursor, run_count, element_count) = (ids::get::<Cursor>(id)?, run_count.get()?, element_count.get()?);
        ensure!(!offsets.is_null() && !lengths.is_null(), DATASPACE, BADVALUE, "an array pointer is NULL");
        let (mut runs, mut found, mut taken) = (cursor.runs.lock(), Vec::<Range<u64>>::new(), 0);
        while let Some((start, len)) = runs.next_up_to(most_elements as u64 - taken) {
            let is_full = found.len() == most_runs;
            match found.last_mut() {
                Some(last) if last.end == start => last.end += len,
                last if is_full || cursor.is_sorted && last.as_ref().is_some_and(|last| start < last.end) => {
                    runs.ordinals.start -= len;
                    break;
                }
                _ => found.push(start..start + len),
            }
            taken += len;
        }
        offsets.fill(found.iter().map(|run| run.start.wrapping_mul(cursor.element_size)));
        lengths.fill(found.iter().map(|run| (run.end - run.start).wrapping_mul(cursor.element_size) as usize));
        (*run_count, *element_count) = (found.len(), taken as usize);
        Ok(())
    }
}
