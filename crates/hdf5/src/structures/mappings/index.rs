//! Finding the mappings that a selection touches, without looking at the others.

use std::ops::Range;

use esker_array::footprint::Footprint;
use esker_array::probe::Probe;
use esker_array::{Dims, Region, Span, element_count};
use esker_error::{Result, ensure};

use super::phases::{Bounds, Phases};
use crate::structures::mappings::Mappings;

/// The most mappings in a leaf of the tree.
const LEAF: usize = 8;
const EMPTY: u32 = u32::MAX;

/// What is known of a dataset's mappings without opening their sources.
pub struct Index {
    rank: usize,
    /// The box around each mapping's target: `rank` entries a mapping, then one for each of `phases`.
    bounds: Vec<Bounds>,
    phases: Phases,
    /// The mappings whose target has no end.
    pub unlimited: Vec<u32>,
    /// The shape that holds every target, unlimited axes aside.
    pub least_shape: Dims,
    lookup: Lookup,
}

enum Lookup {
    Grid(Grid),
    /// A hierarchy of boxes. Node `n` has the children `2n + 1` and `2n + 2`, which halve its part of `order`.
    Tree {
        order: Vec<u32>,
        boxes: Vec<Bounds>,
    },
}

/// Targets that are boxes, each at the origin of its own cell of a grid.
pub struct Grid {
    pub cell: Dims,
    /// The cells along each axis.
    pub counts: Dims,
    /// The mapping in each cell, in row-major order.
    table: Vec<u32>,
    /// Set when every mapping takes a box of its target's shape from one and the same dataset.
    pub tiling: Option<Tiling>,
}

pub struct Tiling {
    /// Where each mapping's box starts in the source, `rank` entries a mapping.
    pub origins: Vec<u64>,
    /// The greatest common divisor of the origins along each axis.
    pub alignment: Dims,
    /// The least shape of a source that holds every box.
    pub reach: Dims,
    /// The largest shape of the virtual dataset in which every box fills its cell.
    pub filled: Dims,
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while a != 0 {
        (a, b) = (b % a, a);
    }
    b
}

impl Grid {
    /// The mapping in a cell.
    pub fn mapping(&self, cell: &[u64]) -> Option<usize> {
        let place = |place, (&number, &count): (&u64, &u64)| (number < count).then(|| place * count + number);
        let found = self.table[cell.iter().zip(&self.counts).try_fold(0, place)? as usize];
        (found != EMPTY).then_some(found as usize)
    }

    fn new(bounds: &[Bounds], rank: usize) -> Option<Self> {
        let (mut cell, mut counts) = (Dims::from_elem(1, rank), Dims::from_elem(0, rank));
        for target in bounds.chunks_exact(rank) {
            for (axis, &(first, last)) in target.iter().enumerate() {
                cell[axis] = cell[axis].max(last - first + 1);
                counts[axis] = counts[axis].max(first);
            }
        }
        counts.iter_mut().zip(&cell).for_each(|(count, cell)| *count = *count / cell + 1);
        // A sparse grid would make a read walk mostly empty cells.
        let cells =
            element_count(&counts).ok().filter(|&cells| cells <= 16 * (bounds.len() / rank) as u64 + 64)?;
        let mut table = vec![EMPTY; cells as usize];
        for (number, target) in bounds.chunks_exact(rank).enumerate() {
            let mut place = 0;
            for ((&(first, _), cell), count) in target.iter().zip(&cell).zip(&counts) {
                place = place * count + (first % cell == 0).then(|| first / cell)?;
            }
            if std::mem::replace(&mut table[place as usize], number as u32) != EMPTY {
                return None;
            }
        }
        Some(Self { cell, counts, table, tiling: None })
    }

    fn tile(&mut self, bounds: &[Bounds], origins: Vec<u64>) {
        let rank = self.cell.len();
        let (zeros, filled) = (Dims::from_elem(0, rank), Dims::from_elem(u64::MAX, rank));
        let mut tiling = Tiling { origins, alignment: zeros.clone(), reach: zeros, filled };
        for (target, origin) in bounds.chunks_exact(rank).zip(tiling.origins.chunks_exact(rank)) {
            for (axis, (&(first, last), &start)) in target.iter().zip(origin).enumerate() {
                if start != 0 {
                    tiling.alignment[axis] = gcd(tiling.alignment[axis], start);
                }
                tiling.reach[axis] = tiling.reach[axis].max(start + (last - first + 1));
                if last - first + 1 < self.cell[axis] {
                    tiling.filled[axis] = tiling.filled[axis].min(last + 1);
                }
            }
        }
        self.tiling = Some(tiling);
    }

    fn search(&self, probes: &[Probe], found: &mut Vec<u32>) {
        let mut places = vec![0];
        for ((probe, &cell), &count) in probes.iter().zip(&self.cell).zip(&self.counts) {
            let (mut touched, mut next) = (Vec::new(), 0);
            while let Some(n) = probe.within((next, (cell.saturating_mul(count)) - 1)).next() {
                touched.push(probe.pick(n).0 / cell);
                next = (probe.pick(n).0 / cell + 1).saturating_mul(cell);
            }
            places = places.iter().flat_map(|place| touched.iter().map(move |n| place * count + n)).collect();
        }
        found.extend(places.into_iter().map(|place| self.table[place as usize]).filter(|&n| n != EMPTY));
    }
}

/// The axes of a region that is one box.
fn as_box(region: &Region) -> Option<&[Span]> {
    let Region::Hyperslab(spans) = region else { return None };
    spans.iter().all(|span| span.is_dense() && !span.is_unlimited()).then_some(spans)
}

impl Index {
    /// The index of `mappings`, built on first use, for a virtual dataset of `rank` axes.
    pub fn of(mappings: &Mappings, rank: usize) -> Result<&Self> {
        let index =
            mappings.index.get_or_init(|| Self::new(mappings, rank)).as_ref().map_err(Clone::clone)?;
        ensure!(index.rank == rank, Misuse, "mappings of {} axes do not fit a dataset of {rank}", index.rank);
        Ok(index)
    }

    fn new(mappings: &Mappings, rank: usize) -> Result<Self> {
        ensure!(mappings.len() < EMPTY as usize, Limit, "a virtual dataset has more than 2^32 mappings");
        let mut bounds = Vec::with_capacity(mappings.len() * rank);
        let mut origins = Some(Vec::with_capacity(mappings.len() * rank));
        let (mut order, mut unlimited) = (Vec::with_capacity(mappings.len()), Vec::new());
        let (mut least_shape, endless) = (Dims::from_elem(0, rank), Dims::from_elem(u64::MAX, rank));
        let (mut boxes_only, mut strided) = (rank > 0 && !mappings.is_empty(), Vec::new());
        for number in 0..mappings.len() {
            let (source, target) = mappings.regions(number)?;
            if let Some(spans) = as_box(&target).filter(|spans| spans.len() == rank) {
                let len = |span: &Span| span.count * span.block;
                bounds.extend(spans.iter().map(|span| (span.start, span.start + len(span) - 1)));
                let alike = as_box(&source).filter(|from| from.iter().map(len).eq(spans.iter().map(len)));
                match (&mut origins, alike) {
                    (Some(origins), Some(from)) if mappings.source_key(number) == mappings.source_key(0) => {
                        origins.extend(from.iter().map(|span| span.start));
                    }
                    _ => origins = None,
                }
            } else {
                boxes_only = false;
                unlimited.extend(target.unlimited_axis().map(|_| number as u32));
                let footprint = Footprint::new(&target, &endless)?;
                let Some(around) = footprint.bounds() else {
                    bounds.resize(bounds.len() + rank, (0, 0));
                    continue;
                };
                bounds.extend(around);
                strided.extend(Phases::strided(number, &footprint));
            }
            order.push(number as u32);
            let open_axis = target.unlimited_axis();
            for (axis, &(_, last)) in bounds[number * rank..].iter().enumerate() {
                if !matches!(target, Region::All) && open_axis != Some(axis) {
                    least_shape[axis] = least_shape[axis].max(last + 1);
                }
            }
        }
        let phases = Phases::new(&strided, rank, &mut bounds);
        let lookup = match boxes_only.then(|| Grid::new(&bounds, rank)).flatten() {
            Some(mut grid) => {
                if let Some(origins) = origins {
                    grid.tile(&bounds, origins);
                }
                Lookup::Grid(grid)
            }
            None => {
                let mut boxes = Vec::new();
                split(&bounds, rank + phases.len(), &mut order, 0, &mut boxes);
                Lookup::Tree { order, boxes }
            }
        };
        Ok(Self { rank, bounds, phases, unlimited, least_shape, lookup })
    }

    pub fn grid(&self) -> Option<&Grid> {
        match &self.lookup {
            Lookup::Grid(grid) => Some(grid),
            Lookup::Tree { .. } => None,
        }
    }

    /// The mappings whose target's box holds a selected element, in their order.
    pub fn touched(&self, probes: &[Probe]) -> Vec<u32> {
        let phases = self.phases.probes(probes);
        let meets = |all: &[Bounds], number: usize| {
            (probes.iter().chain(&phases))
                .zip(&all[number * (self.rank + phases.len())..])
                .all(|(probe, &bounds)| !probe.within(bounds).is_empty())
        };
        let mut found = Vec::new();
        match &self.lookup {
            Lookup::Grid(grid) => grid.search(probes, &mut found),
            Lookup::Tree { order, boxes } => {
                let mut pending: Vec<(usize, Range<usize>)> = vec![(0, 0..order.len())];
                while let Some((node, part)) = pending.pop() {
                    if part.len() <= LEAF {
                        found.extend(&order[part]);
                    } else if meets(boxes, node) {
                        let middle = part.start + part.len() / 2;
                        pending
                            .extend([(2 * node + 1, part.start..middle), (2 * node + 2, middle..part.end)]);
                    }
                }
            }
        }
        found.retain(|&number| meets(&self.bounds, number as usize));
        found.sort_unstable();
        found
    }
}

/// Records the box around the mappings in `order`, and halves them along the axis where they lie farthest apart
/// for their size.
fn split(bounds: &[Bounds], rank: usize, order: &mut [u32], node: usize, boxes: &mut Vec<Bounds>) {
    if order.len() <= LEAF || rank == 0 {
        return;
    }
    boxes.resize(boxes.len().max((node + 1) * rank), (0, 0));
    let (mut best, mut widest) = (0, 0.0);
    for axis in 0..rank {
        let (mut around, mut last_start, mut lengths) = ((u64::MAX, 0), 0, 0.0);
        for (first, last) in order.iter().map(|&number| bounds[number as usize * rank + axis]) {
            around = (around.0.min(first), around.1.max(last));
            last_start = last_start.max(first);
            lengths += (last - first) as f64 + 1.0;
        }
        boxes[node * rank + axis] = around;
        let spread = (last_start - around.0) as f64 / lengths;
        if spread > widest {
            (best, widest) = (axis, spread);
        }
    }
    let middle = order.len() / 2;
    order.select_nth_unstable_by_key(middle, |&number| bounds[number as usize * rank + best]);
    let (low, high) = order.split_at_mut(middle);
    split(bounds, rank, low, 2 * node + 1, boxes);
    split(bounds, rank, high, 2 * node + 2, boxes);
}
