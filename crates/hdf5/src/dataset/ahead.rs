//! Serving a loop over rows, columns or elements from a box that holds many of them. Chunks with filters
//! need none, since they are kept decoded.

use std::ops::Range;
use std::sync::Arc;

use esker_array::{Axis, Dims, Plan, Selection, zeroed};
use esker_error::Result;

use super::description::Description;
use super::habit::{Advice, Bounds};
use super::{external, read};
use crate::format::layout::Storage;
use crate::pager::{Pager, unless_damaged};

/// A box grows along the first axis until it has about this many bytes.
const SMALLEST: u64 = 64 << 10;
const LARGEST: usize = 32 << 20;
/// Where whole chunks or rows would make a box too large, it has runs of about this many bytes.
const NARROW: u64 = 4 << 10;
/// One read of the file takes as long as loading this many more bytes.
const CALL: u64 = 16 << 10;

/// Gives `take` the selected elements, as they are stored, if their box is held or is worth loading. The selection is
/// checked.
pub fn read(
    (pager, revision): (&Pager, [u64; 2]),
    files: external::Lookup<'_>,
    description: &Description,
    selection: &Selection,
    take: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<bool> {
    if pager.journal.volume().store.is_remote() {
        return Ok(false);
    }
    let (space, size) = (&description.space, description.datatype.size);
    let most = LARGEST.min(pager.chunks.limit() / 4) as u64;
    let fitting = |run| enclose(description, selection, run).filter(|&(_, len, _)| len <= most);
    let Some((mut bounds, mut len, mut cost)) = fitting(u64::MAX).or_else(|| fitting(NARROW)) else {
        return Ok(false);
    };
    let (total, mut habit) = (space.element_count().saturating_mul(size as u64), description.habit.lock());
    // Scattered reads have paid for the whole dataset, and for the fresh memory that it takes.
    if total <= most.min(habit.missed / 2) {
        (bounds, len, cost) = (space.shape.iter().map(|&extent| (0, extent)).collect(), total, total);
    }
    let advice = habit.advise(revision, &bounds, len, cost);
    drop(habit);
    let held = match advice {
        Advice::Pass => return Ok(false),
        Advice::Take(key) => pager.chunks.get(key),
        Advice::Load(passed) => {
            passed.inspect(|&passed| pager.chunks.remove(passed));
            let whole = bounds.iter().map(|&(start, count)| Axis::range(start, count)).collect();
            let mut bytes = zeroed(len as usize)?;
            // Damage to elements that were not asked for is no error.
            if unless_damaged(read::read(pager, files, description, &whole, &mut bytes))?.is_none() {
                return Ok(false);
            }
            let bytes = Arc::new(bytes);
            description.habit.lock().hold(&bounds, |key| pager.chunks.insert(key, bytes.clone()));
            Some(bytes)
        }
    };
    let Some(held) = held else {
        description.habit.lock().forget(&bounds);
        return Ok(false);
    };
    if let Some(run) = run(selection, &bounds) {
        return take(&held[run.start * size..run.end * size]).map(|()| true);
    }
    let mut inside = selection.clone();
    for (axis, (origin, _)) in inside.0.iter_mut().zip(&bounds) {
        if let Axis::Slice { start, .. } = axis {
            *start -= origin;
        }
    }
    let shape: Dims = bounds.iter().map(|&(_, count)| count).collect();
    let mut elements = zeroed(selection.shape().iter().product::<u64>() as usize * size)?;
    for mut sink in Plan::new(&inside, &shape, size).sinks(&mut elements) {
        let span = sink.tile().span();
        sink.gather(&held[span.start as usize..span.end as usize]);
    }
    take(&elements).map(|()| true)
}

/// The box around a selection of slices, its bytes, and what holding it saves one such read. It is widened to whole
/// chunks or rows, from the last axis on, as far as makes runs of `run` bytes.
fn enclose(description: &Description, selection: &Selection, run: u64) -> Option<(Bounds, u64, u64)> {
    let chunk = match &description.storage {
        Storage::Chunked(chunking) if description.filters.is_empty() => Some(&chunking.shape),
        Storage::Contiguous { address: Some(_), .. } if description.external.is_empty() => None,
        _ => return None,
    };
    let (shape, size) = (&description.space.shape, description.datatype.size as u64);
    let mut bounds = Bounds::from_elem((0, 0), shape.len());
    let (mut len, mut wanted, mut stride, mut calls) = (size, size, size, 1u64);
    for (n, axis) in selection.0.iter().enumerate().rev() {
        let (first, last) = axis.bounds().filter(|_| matches!(axis, Axis::Slice { .. }))?;
        let pieces = match chunk {
            Some(chunk) => last / chunk[n] - first / chunk[n] + 1,
            None => (last - first).saturating_mul(stride) / CALL + 1,
        };
        calls = calls.saturating_mul(pieces.min(axis.count()));
        let whole = chunk.map_or(if n == 0 { 1 } else { shape[n] }, |chunk| chunk[n]);
        let mut unit = whole.min(run.checked_div(len)?).max(1);
        if n == 0 {
            unit *= (SMALLEST / len.checked_mul(unit)?).max(1);
        }
        let (start, end) = (first - first % unit, (last - last % unit).saturating_add(unit).min(shape[n]));
        bounds[n] = (start, end - start);
        (len, wanted) = (len.checked_mul(end - start)?, wanted * axis.count());
        stride = stride.saturating_mul(shape[n]);
    }
    // A read that uses much of its box gains little.
    let is_small = !shape.is_empty() && (wanted <= len / 2 || len < CALL);
    calls.saturating_mul(CALL).checked_sub(wanted).filter(|_| is_small).map(|cost| (bounds, len, cost))
}

/// The numbers of the selected elements in their box, if they are neighbours.
fn run(selection: &Selection, bounds: &Bounds) -> Option<Range<usize>> {
    let (mut start, mut end, mut count) = (0, 0, 1);
    for (axis, (origin, extent)) in selection.0.iter().zip(bounds) {
        let (first, last) = axis.bounds()?;
        (start, end) = (start * extent + (first - origin), end * extent + (last - origin));
        count *= axis.count();
    }
    (end + 1 - start == count).then_some(start as usize..end as usize + 1)
}
