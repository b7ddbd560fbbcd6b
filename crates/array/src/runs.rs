//! Points and irregular unions as runs along the last axis, taken a row of one chunk at a time, chunk after chunk.

use std::ops::Range;

use esker_error::Result;

use crate::footprint::Footprint;
use crate::{Axis, Selection, parallel};

/// The most runs and listed indices that are held at once, and the most elements in a run.
const BATCH: u64 = 1 << 20;
/// A run of this many elements moves on its own. Shorter ones in a row move together, as a list.
const LONG: usize = 256;

/// Takes a selection, and the places that its elements have, in order, among all that are moved.
pub type Visit<'a> = &'a mut dyn FnMut(&Selection, &[Range<usize>]) -> Result<()>;

/// Visits the points whose coordinates follow each other. `chunk` has at least one axis.
pub fn of_points(coordinates: &[u64], chunk: &[u64], visit: Visit<'_>) -> Result<()> {
    by_rows(coordinates, |n| n..n + 1, chunk, visit)
}

/// Visits the elements of a footprint that have these numbers. Their runs are found a batch at a time. `chunk` has at
/// least one axis.
pub fn of_footprint(
    footprint: &Footprint,
    ordinals: &[Range<u64>],
    chunk: &[u64],
    visit: Visit<'_>,
) -> Result<()> {
    let (width, mut done, mut held) = (chunk[chunk.len() - 1], 0, 0);
    let (mut starts, mut places) = (Vec::new(), Vec::new());
    for Range { start: mut next, end } in ordinals.iter().cloned() {
        while next < end {
            if held >= BATCH {
                by_rows(&starts, |n| Range::clone(&places[n]), chunk, visit)?;
                parallel::check_interrupt()?;
                (starts, places, held) = Default::default();
            }
            let neighbours = footprint.push_point(next, &mut starts).min(end - next);
            let len = neighbours.min(width - starts[starts.len() - 1] % width).min(BATCH);
            places.push(done..done + len as usize);
            held += if len < LONG as u64 { len } else { 1 };
            (next, done) = (next + len, done + len as usize);
        }
    }
    by_rows(&starts, |n| places[n].clone(), chunk, visit)
}

/// Visits runs that each lie in one chunk, given the coordinates of their first elements.
fn by_rows(
    starts: &[u64],
    place: impl Fn(usize) -> Range<usize>,
    chunk: &[u64],
    visit: Visit<'_>,
) -> Result<()> {
    let rank = chunk.len();
    let start = |n: usize| &starts[n * rank..][..rank];
    let leading = |n: usize| start(n)[..rank - 1].iter().copied();
    let cells: Vec<u64> = starts.iter().zip(chunk.iter().cycle()).map(|(at, len)| at / len).collect();
    let key = |n: usize| (&cells[n * rank..][..rank], &start(n)[..rank - 1]);
    let indices = |n: usize| start(n)[rank - 1]..start(n)[rank - 1] + place(n).len() as u64;
    let mut order: Vec<usize> = (0..starts.len() / rank).collect();
    order.sort_by_key(|&n| key(n));
    order.chunk_by(|&a, &b| place(a).len().max(place(b).len()) < LONG && key(a) == key(b)).try_for_each(
        |row| {
            let last = match *row {
                [only] => Axis::range(indices(only).start, place(only).len() as u64),
                _ => Axis::List(row.iter().flat_map(|&n| indices(n)).collect()),
            };
            let selection = leading(row[0]).map(|at| Axis::range(at, 1)).chain([last]).collect();
            visit(&selection, &row.iter().map(|&n| place(n)).collect::<Vec<_>>())
        },
    )
}
