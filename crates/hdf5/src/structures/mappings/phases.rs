//! Targets that take turns along an axis, as when frames are dealt out to several writers.
//!
//! Their boxes all overlap, so the index gets one more axis to tell them apart: an index modulo their stride.

use esker_array::Blocks;
use esker_array::footprint::{Footprint, Line};
use esker_array::probe::Probe;

/// The first and the last index along an axis.
pub type Bounds = (u64, u64);

/// One axis of one mapping's target, where it skips indices.
pub struct Strided {
    number: usize,
    axis: usize,
    stride: u64,
    /// Where its blocks start within a stride.
    first: u64,
    block: u64,
}

/// Each added axis: the real one, and the stride that most targets have along it.
pub struct Phases(Vec<(usize, u64)>);

impl Phases {
    pub fn strided(number: usize, target: &Footprint) -> impl Iterator<Item = Strided> {
        let lines = if let Footprint::Product(lines) = target { &lines[..] } else { &[] };
        lines.iter().enumerate().filter_map(move |(axis, line)| match *line {
            Line::Even(Blocks { start, stride, len: block, .. }) if block < stride => {
                Some(Strided { number, axis, stride, first: start % stride, block })
            }
            _ => None,
        })
    }

    /// Chooses the axes, and adds them to each mapping's `rank` entries in `bounds`.
    pub fn new(strided: &[Strided], rank: usize, bounds: &mut Vec<Bounds>) -> Self {
        let mut all: Vec<_> = strided.iter().map(|it| (it.axis, it.stride)).collect();
        all.sort_unstable();
        let commonest = |along: &[(usize, u64)]| {
            along.chunk_by(PartialEq::eq).max_by_key(|same| same.len()).map(|same| same[0])
        };
        let axes: Vec<_> = all.chunk_by(|a, b| a.0 == b.0).filter_map(commonest).collect();
        if !axes.is_empty() {
            let anywhere = axes.iter().map(|&(_, stride)| (0, stride - 1));
            *bounds = bounds
                .chunks_exact(rank)
                .flat_map(|own| own.iter().copied().chain(anywhere.clone()))
                .collect();
        }
        for &Strided { number, axis, stride, first, block } in strided {
            let place = axes.iter().position(|&added| added == (axis, stride));
            if let Some(place) = place.filter(|_| block <= stride - first) {
                bounds[number * (rank + axes.len()) + rank + place] = (first, first + block - 1);
            }
        }
        Self(axes)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// What a selection takes along the added axes.
    pub fn probes(&self, probes: &[Probe]) -> Vec<Probe> {
        let along = |&(axis, stride): &(usize, u64)| {
            let probe = &probes[axis];
            let count = match *probe {
                Probe::Slice { start, step: 1, count } if count <= stride - start % stride => {
                    return Probe::Slice { start: start % stride, step: 1, count };
                }
                // A slice's phases repeat.
                Probe::Slice { count, .. } => count.min(stride),
                Probe::Blocks(blocks) => blocks.count.min(stride.saturating_mul(blocks.len)),
                Probe::List(ref pairs) => pairs.len() as u64,
            };
            let mut phases: Vec<_> = (0..count).map(|n| (probe.pick(n).0 % stride, 0)).collect();
            phases.sort_unstable();
            Probe::List(phases)
        };
        self.0.iter().map(along).collect()
    }
}
