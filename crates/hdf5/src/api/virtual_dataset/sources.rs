//! Opening the datasets that mappings name, and laying the mappings on them.

use std::rc::Rc;

use esker_array::footprint::{Footprint, Line};
use esker_array::probe::Probe;
use esker_array::{Dims, Region, Span, element_count};
use esker_error::{ErrorKind, Result, ensure};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::source::Source;
use crate::structures::mappings::Mappings;
use crate::structures::mappings::check::{expand, is_numbered};
use crate::{Dataset, View};

/// The most sources that one call keeps open.
const KEPT: usize = 32;

/// A mapping, or one block of a numbered one, whose source exists. The two footprints' elements pair off in order.
/// They differ in number only if one is "all" of a dataset that has been resized.
pub struct Placement {
    pub source: Rc<Source>,
    pub from: Footprint,
    pub to: Footprint,
}

/// The sources of one virtual dataset, for the length of one call.
pub struct Sources<'a> {
    dataset: &'a Dataset,
    mappings: &'a Mappings,
    open: HashMap<([u32; 2], u64), Option<Rc<Source>>>,
    pub to_write: bool,
    pub view: View,
}

/// The lines of a hyperslab, with `line` in place of its unlimited `axis`.
fn with_line(spans: &[Span], axis: usize, line: Line) -> Footprint {
    let finite = |span: &Span| Line::new(span, span.count.saturating_mul(span.block));
    let mut lines: SmallVec<_> = spans.iter().map(finite).collect();
    lines[axis] = line;
    Footprint::Product(lines)
}

/// How many indices `source` has along the unlimited axis of `region`.
fn available(region: &Region, source: &Source) -> Result<u64> {
    Ok(match (Footprint::new(region, &source.shape)?, region.unlimited_axis()) {
        (Footprint::Product(lines), Some(axis)) => lines[axis].count(),
        _ => 0,
    })
}

/// The leading rows of an array of `shape` that hold its first `count` elements, or all that it has.
fn leading(shape: &[u64], count: u64) -> Result<Footprint> {
    let mut shape = Dims::from_slice(shape);
    for axis in 0..shape.len() {
        shape[axis] = shape[axis].min(count.div_ceil(element_count(&shape[axis + 1..])?.max(1)));
        if shape[axis] > 1 {
            break;
        }
    }
    Footprint::new(&Region::All, &shape)
}

impl<'a> Sources<'a> {
    pub fn new(dataset: &'a Dataset, mappings: &'a Mappings) -> Self {
        Self { dataset, mappings, open: HashMap::default(), to_write: false, view: *dataset.slot.view.lock() }
    }

    /// The source of a mapping's block, if it exists.
    pub fn get(&mut self, number: usize, block: u64) -> Result<Option<Rc<Source>>> {
        let key = (self.mappings.source_key(number), block);
        if let Some(known) = self.open.get(&key) {
            return Ok(known.clone());
        }
        if self.open.len() == KEPT {
            self.open.clear();
        }
        let [file, path] = self.mappings.names(number).map(|name| expand(name, block));
        let source = self.find(&file?, &path?)?.map(Rc::new);
        self.open.insert(key, source.clone());
        Ok(source)
    }

    fn find(&self, file: &[u8], path: &[u8]) -> Result<Option<Source>> {
        let Some(file) = self.dataset.source_file(file, self.to_write)? else { return Ok(None) };
        let dataset = match file.root().get(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found?.into_dataset()?.under(self.dataset),
        };
        // The path may pass an external link.
        if *dataset.file() != file {
            self.dataset.keep_open(dataset.file());
        }
        Ok(Some(Source {
            name: path.into(),
            datatype: dataset.datatype()?,
            shape: dataset.shape()?,
            dataset,
        }))
    }

    /// How many of a numbered mapping's blocks, up to `most`, come before too long a run of missing sources.
    fn blocks_present(&mut self, number: usize, most: u64) -> Result<u64> {
        let [file, path] = self.mappings.names(number);
        ensure!(
            is_numbered(file)? || is_numbered(path)?,
            Damaged,
            "an unlimited mapping has a limited source"
        );
        // As in the stock library, a source that has been found is not looked for again.
        let remember = |dataset: &Dataset, count: u64| {
            dataset.view(|engine, node| {
                Ok(*node
                    .sources
                    .at(engine.stamp())
                    .blocks_found
                    .entry(number)
                    .and_modify(|it| *it = count.max(*it))
                    .or_insert(count))
            })
        };
        let mut count = remember(self.dataset, 0)?;
        let (mut next, gap) = (count, if self.view.ends_at_first_missing { 0 } else { self.view.gap.into() });
        while next < most && next - count <= gap {
            esker_array::parallel::check_interrupt()?;
            next += 1;
            if self.get(number, next - 1)?.is_some() {
                count = next;
            }
        }
        remember(self.dataset, count).map(|_| count.min(most))
    }

    /// The unlimited axis of a mapping's target, and where the data that is there ends along it.
    pub fn unlimited_end(&mut self, number: usize) -> Result<(usize, u64)> {
        let (source, target) = self.mappings.regions(number)?;
        let (Some(axis), Region::Hyperslab(spans)) = (target.unlimited_axis(), &target) else {
            unreachable!("the index lists unlimited mappings only")
        };
        let len = match source.unlimited_axis() {
            Some(_) => self.get(number, 0)?.map_or(Ok(0), |found| available(&source, &found))?,
            None => self.blocks_present(number, u64::MAX)?.saturating_mul(spans[axis].block),
        };
        let end = match self.view.ends_at_first_missing {
            true => Line::new(&spans[axis], len.saturating_add(1)).index(len),
            false => Line::new(&spans[axis], len).bounds().map_or(0, |(_, last)| last.saturating_add(1)),
        };
        ensure!(end < u64::MAX, Damaged, "an unlimited mapping reaches past index 2^64");
        Ok((axis, end))
    }

    /// Calls `visit` for each part of a mapping that has a source, and that `probes` may touch. `shape` is the
    /// virtual dataset's.
    pub fn place(
        &mut self,
        number: usize,
        shape: &[u64],
        probes: &[Probe],
        visit: &mut dyn FnMut(&Placement) -> Result<()>,
    ) -> Result<()> {
        let (region, target) = self.mappings.regions(number)?;
        // `whole` is the shape that "all" of the source means.
        let mut place = |source: Rc<Source>, whole: Option<&[u64]>, to: Footprint| {
            let (whole, placed) = (whole.unwrap_or(&source.shape), to.count()?);
            let from = match region {
                Region::All => leading(whole, placed)?,
                _ => Footprint::new(&region, whole)?,
            };
            let taken = from.count()?;
            ensure!(
                taken == placed || region == Region::All || target == Region::All,
                Damaged,
                "mapping {number} takes {taken} elements but places {placed}"
            );
            visit(&Placement { source, from, to })
        };
        let (Some(axis), Region::Hyperslab(spans)) = (target.unlimited_axis(), &target) else {
            let Some(source) = self.get(number, 0)? else { return Ok(()) };
            return place(source, None, Footprint::new(&target, shape)?);
        };
        let span = spans[axis];
        if region.unlimited_axis().is_some() {
            let Some(source) = self.get(number, 0)? else { return Ok(()) };
            let line = Line::new(&span, available(&region, &source)?);
            return place(source, None, with_line(spans, axis, line));
        }
        ensure!(span.block < u64::MAX, Damaged, "an unlimited mapping has a limited source");
        let near = probes[axis].within((span.start, u64::MAX));
        let block_of = |n| (probes[axis].pick(n).0 - span.start) / span.stride;
        let (first, last) = (near.clone().next().map_or(0, block_of), near.last().map(block_of));
        for block in first..self.blocks_present(number, last.map_or(0, |last| last + 1))? {
            let line = Line::new(&Span::range(span.start + block * span.stride, span.block), span.block);
            if line.bounds().is_some_and(|bounds| !probes[axis].within(bounds).is_empty())
                && let Some(source) = self.get(number, block)?
            {
                let to = with_line(spans, axis, line);
                // The stock library takes the shape of the first source for all, so a last one may be short.
                let is_odd = region == Region::All && element_count(&source.shape)? != to.count()?;
                let first = if is_odd { self.get(number, 0)? } else { None };
                let first = first.as_ref().filter(|first| first.shape.len() == source.shape.len());
                place(source, first.map(|first| &first.shape[..]), to)?;
            }
        }
        Ok(())
    }
}
