//! Reading an array that is made of blocks.

use std::collections::BTreeMap;

use esker_array::parallel::{self, check_interrupt};
use esker_array::{Axis, Plan, Selection, byte_len, zeroed};
use esker_error::{Result, ensure};
use esker_store::{Held, WINDOW, Window};

use crate::subfiles::Subfiles;
use crate::{Block, Kind, Variable};

/// The most blocks in a batch, however small they are.
const MOST_BLOCKS: usize = 4096;
/// The fewest decoded bytes that are worth a thread.
const THREAD_BYTES: u64 = 128 << 10;

/// What one block adds to a selection.
struct Part<'a> {
    block: &'a Block,
    /// The same elements in the block, and among the selected.
    inside: Selection,
    among: Selection,
    /// Those elements, if they were decoded ahead.
    elements: Option<Vec<u8>>,
}

impl<'a> Part<'a> {
    fn of(block: &'a Block, selection: &Selection) -> Option<Self> {
        let axes = selection.0.iter().zip(&block.start).zip(&block.count);
        let axes = axes.map(|((axis, &start), &count)| intersect(axis, start, count));
        let (inside, among): (Vec<_>, Vec<_>) = axes.collect::<Option<_>>()?;
        let (inside, among) = (inside.into_iter().collect(), among.into_iter().collect());
        Some(Self { block, inside, among, elements: None })
    }

    fn is_packed(&self) -> bool {
        self.block.place().is_some_and(|place| place.has_operator)
    }

    /// The bytes of all its block's elements.
    fn weight(&self, variable: &Variable) -> u64 {
        self.block.count.iter().fold(variable.element.size() as u64, |len, &count| len.saturating_mul(count))
    }

    fn read(&self, subfiles: &Subfiles, variable: &Variable) -> Result<Vec<u8>> {
        let mut elements = zeroed(byte_len(&self.inside.shape(), variable.element.size())?)?;
        subfiles.read_block(variable.element, self.block, &self.inside, &mut elements).map(|()| elements)
    }
}

/// Blocks are fetched and decoded in batches, and put in place in their order, since they may overlap.
pub fn read(subfiles: &Subfiles, variable: &Variable, selection: &Selection, out: &mut [u8]) -> Result<()> {
    let Variable { element, kind, ref shape, ref blocks, .. } = *variable;
    ensure!(kind != Kind::LocalArray, WrongType, "a local array can only be read block by block");
    selection.check_with_buffer(shape, element.size(), out.len())?;
    let selected = selection.shape();
    // Every writer's copy of a global value is meant to be the same, and stock takes the first.
    let blocks = blocks.iter().take(if kind == Kind::GlobalValue { 1 } else { usize::MAX });
    let mut parts = blocks.filter_map(|block| Part::of(block, selection)).peekable();
    while let Some(first) = parts.next() {
        let (mut weight, mut batch) = (first.weight(variable), vec![first]);
        while batch.len() < MOST_BLOCKS
            && let Some(part) = parts.next_if(|part| weight.saturating_add(part.weight(variable)) <= WINDOW)
        {
            weight += part.weight(variable);
            batch.push(part);
        }
        let _held = if batch.len() > 1 { prepare(subfiles, variable, &mut batch)? } else { Vec::new() };
        for mut part in batch {
            for tile in Plan::new(&part.among, &selected, element.size()).tiles() {
                let span = tile.span();
                let span = &mut out[span.start as usize..span.end as usize];
                match part.elements.take() {
                    Some(elements) => tile.scatter(&elements, span),
                    None if tile.run().is_some() => {
                        subfiles.read_block(element, part.block, &part.inside, span)?
                    }
                    None => tile.scatter(&part.read(subfiles, variable)?, span),
                }
            }
        }
        check_interrupt()?;
    }
    Ok(())
}

/// Fetches together the blocks that are needed whole, and undoes operators on threads.
fn prepare(subfiles: &Subfiles, variable: &Variable, batch: &mut [Part<'_>]) -> Result<Vec<Held>> {
    let mut windows = BTreeMap::<u64, Window>::new();
    let whole = |part: &&Part<'_>| part.is_packed() || part.inside == Selection::all(&part.block.count);
    for place in
        batch.iter().filter(|_| subfiles.is_remote).filter(whole).filter_map(|part| part.block.place())
    {
        let window = windows.entry(place.subfile).or_default();
        if !window.is_full() && place.len <= WINDOW {
            window.push(place.range());
        }
    }
    let held = windows.iter().map(|(&subfile, window)| subfiles.get(subfile)?.hold(&window.ranges));
    let held = held.collect::<Result<_>>()?;

    let packed: Vec<_> = batch.iter_mut().filter(|part| part.is_packed()).collect();
    let threads = (packed.iter().map(|part| part.weight(variable)).sum::<u64>() / THREAD_BYTES) as usize;
    if packed.len() > 1 && threads > 1 {
        parallel::for_each(packed.into_iter(), threads, |(), part| {
            part.elements = Some(part.read(subfiles, variable)?);
            Ok(())
        })?;
    }
    Ok(held)
}

/// The selected indices that lie in a block: where they are in the block, and where among the selected.
fn intersect(axis: &Axis, origin: u64, extent: u64) -> Option<(Axis, Axis)> {
    let end = origin.saturating_add(extent);
    match *axis {
        Axis::Slice { start, step, count } => {
            let [first, last] =
                [origin, end].map(|index| index.saturating_sub(start).div_ceil(step).min(count));
            let count = last - first;
            (count > 0).then(|| {
                (Axis::Slice { start: start + first * step - origin, step, count }, Axis::range(first, count))
            })
        }
        _ => {
            let picks = axis.indices().zip(0u64..).filter(|(index, _)| (origin..end).contains(index));
            let (inside, places): (Vec<_>, Vec<_>) =
                picks.map(|(index, place)| (index - origin, place)).unzip();
            (!inside.is_empty()).then(|| (Axis::List(inside.into()), Axis::List(places.into())))
        }
    }
}
