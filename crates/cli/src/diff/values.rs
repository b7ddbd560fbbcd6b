//! Comparing the elements of two arrays.

use std::ops::Range;

use esker_array::{Dims, Selection};
use esker_error::Result;

use super::blocks::{Blocks, Wanted};
use super::element::Meanings;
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

fn compare_block(a: &Array, b: &Array, block: &Region, found: &mut Regions) -> Result<()> {
    let shape = block.shape();
    let (selection, row) = (Selection::block(&block.start, &shape), shape.last().copied().unwrap_or(1));
    let ours = Meanings::new(&a.form, (a.read)(&selection)?)?;
    let theirs = Meanings::new(&b.form, (b.read)(&selection)?)?;
    let (mut run, mut row_end) = (0..0, 0);
    let mut add = |run: &Range<u64>| {
        if !run.is_empty() {
            found.add(region_of(block, &shape, run));
        }
    };
    ours.compare(&theirs, |place| {
        let place = place as u64;
        if place != run.end || place == row_end {
            add(&run);
            (run.start, row_end) = (place, (place / row + 1) * row);
        }
        run.end = place + 1;
    })?;
    add(&run);
    Ok(())
}

/// The elements that differ within `shape`, which both arrays cover. With `first_only`, at least one if there is any.
pub fn compare(a: &Array, b: &Array, shape: Dims, first_only: bool) -> Result<Regions> {
    let mut found = Regions::default();
    if shape.contains(&0) {
        return Ok(found);
    }
    let blocks = Blocks::new(a, b, shape)?;
    let cells: Box<dyn Iterator<Item = Dims>> = match &blocks.wanted {
        Wanted::All => Box::new(blocks.cells()),
        Wanted::Changed(cells) => Box::new(cells.iter().cloned()),
        Wanted::Written(cells) => Box::new(cells.iter().cloned()),
    };
    let mut unread = blocks.whole().count();
    for cell in cells {
        let block = blocks.region(&cell);
        unread = unread.saturating_sub(block.count());
        if block.count() > 0 && !blocks.is_stored_alike(&cell)? {
            compare_block(a, b, &block, &mut found)?;
        }
        if first_only && found.count > 0 {
            return Ok(found);
        }
    }
    if let Wanted::Written(written) = &blocks.wanted
        && let Some(cell) = blocks.cells().find(|cell| !written.contains(cell))
    {
        let (start, mut fills) = (blocks.region(&cell).start, Regions::default());
        compare_block(a, b, &Region { end: start.iter().map(|at| at + 1).collect(), start }, &mut fills)?;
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
    Ok(found)
}
