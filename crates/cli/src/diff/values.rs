//! Comparing the elements of two arrays.

use std::ops::Range;

use esker_array::{Dims, Selection};
use esker_error::Result;

use super::blocks::{Blocks, Wanted};
use super::element::Meanings;
use super::gauge::{Gauge, numbers_in};
use super::object::Array;
use super::regions::{Region, Regions};

/// The most cells that were never written to list one by one, where the fill values differ.
const MOST_UNWRITTEN: usize = 1 << 16;

/// The elements of `block` whose row-major places are in `run`, which lies in one row.
fn region_of(block: &Region, shape: &[u64], run: &Range<u64>) -> Region {
    let (mut start, mut rest) = (block.start.clone(), run.start);
    for (at, len) in start.iter_mut().zip(shape).rev() {
        *at += rest % len;
        rest /= len;
    }
    let mut end: Dims = start.iter().map(|at| at + 1).collect();
    end.last_mut().into_iter().for_each(|last| *last += run.end - run.start - 1);
    Region { start, end }
}

fn read<'a>(array: &'a Array, block: &Region) -> Result<Meanings<'a>> {
    Meanings::new(&array.form, (array.read)(&Selection::block(&block.start, &block.shape()))?)
}

/// Returns whether the block's errors were measured.
fn compare_block(
    a: &Array,
    b: &Array,
    block: &Region,
    gauge: &mut Gauge,
    found: &mut Regions,
) -> Result<bool> {
    let (shape, ours, theirs) = (block.shape(), read(a, block)?, read(b, block)?);
    let row = shape.last().copied().unwrap_or(1);
    let (mut run, mut row_end) = (0..0, 0);
    let mut add = |run: &Range<u64>| {
        if !run.is_empty() {
            found.add(region_of(block, &shape, run));
        }
    };
    let is_measured = gauge.compare(&ours, &theirs, |place| {
        let place = place as u64;
        if place != run.end || place == row_end {
            add(&run);
            (run.start, row_end) = (place, (place / row + 1) * row);
        }
        run.end = place + 1;
    })?;
    add(&run);
    Ok(is_measured)
}

/// The elements that differ within `shape`, which both arrays cover. With `first_only`, at least one if there is any.
pub fn compare(a: &Array, b: &Array, shape: Dims, gauge: &mut Gauge, first_only: bool) -> Result<Regions> {
    let mut found = Regions::default();
    if shape.contains(&0) {
        return Ok(found);
    }
    let blocks = Blocks::new(a, b, shape, gauge.trusts_bytes())?;
    let cells: Box<dyn Iterator<Item = Dims>> = match &blocks.wanted {
        Wanted::All => Box::new(blocks.cells()),
        Wanted::Changed(cells) => Box::new(cells.iter().cloned()),
        Wanted::Written(cells) => Box::new(cells.iter().cloned()),
    };
    // Each block that is equal, with for how many elements each of its own stands.
    let (mut unread, mut equal) = (blocks.whole().count(), Vec::new());
    for cell in cells {
        let block = blocks.region(&cell);
        unread = unread.saturating_sub(block.count());
        if block.count() > 0
            && (blocks.is_stored_alike(&cell)? || !compare_block(a, b, &block, gauge, &mut found)?)
        {
            equal.push((block, 1));
        }
        if first_only && found.count > 0 {
            return Ok(found);
        }
    }
    if let Wanted::Written(written) = &blocks.wanted
        && let Some(cell) = blocks.cells().find(|cell| !written.contains(cell))
    {
        let (start, mut fills) = (blocks.region(&cell).start, Regions::default());
        let first = Region { end: start.iter().map(|at| at + 1).collect(), start };
        gauge.repeats = unread.saturating_sub(1);
        if !compare_block(a, b, &first, gauge, &mut fills)? {
            equal.push((first, unread.max(1)));
        }
        if fills.count > 0 {
            let mut rest = blocks.cells().filter(|cell| !written.contains(cell));
            for block in rest.by_ref().take(MOST_UNWRITTEN).map(|cell| blocks.region(&cell)) {
                unread = unread.saturating_sub(block.count());
                found.add(block);
            }
            if rest.next().is_some() {
                found.add_scattered(unread, &blocks.whole());
            }
        }
    }
    let datatype = &a.form.datatype;
    if let Wanted::Changed(_) = blocks.wanted {
        gauge.assume_equal(datatype, unread);
    }
    // The mean is over the numbers that are not missing, so where there is an error the equal ones are counted too.
    if gauge.errors.largest > 0. && numbers_in(datatype) > 0 && !first_only {
        for (block, times) in equal {
            if gauge.may_miss(datatype) {
                let values = read(a, &block)?;
                gauge.repeats = times - 1;
                gauge.measure(&values, &values, |_| ())?;
            } else {
                gauge.assume_equal(datatype, block.count().saturating_mul(times));
            }
        }
    }
    Ok(found)
}
