//! A selection, made ready to be intersected with many footprints.

use std::ops::Range;

use crate::footprint::{Line, MOST_LISTED};
use crate::{Axis, Blocks, Selection};

/// One axis of a selection, in increasing order. A selected index's position is its place in the buffer.
pub enum Probe {
    Slice {
        start: u64,
        step: u64,
        count: u64,
    },
    Blocks(Blocks),
    /// (index, position), sorted.
    List(Vec<(u64, u64)>),
}

impl Probe {
    pub fn all(selection: &Selection) -> Vec<Self> {
        let probe = |axis: &Axis| match *axis {
            Axis::Slice { start, step, count } => Self::Slice { start, step, count },
            Axis::Blocks(blocks) => Self::Blocks(blocks),
            Axis::List(_) => {
                let mut pairs: Vec<_> = axis.indices().zip(0..).collect();
                pairs.sort_unstable();
                Self::List(pairs)
            }
        };
        selection.0.iter().map(probe).collect()
    }

    /// Which of the sorted indices lie from `first` to `last`.
    pub fn within(&self, (first, last): (u64, u64)) -> Range<u64> {
        match *self {
            Self::Slice { start, step, count } => {
                let end =
                    last.checked_sub(start).map_or(0, |past| (past / step).saturating_add(1).min(count));
                first.saturating_sub(start).div_ceil(step).min(end)..end
            }
            Self::Blocks(blocks) => blocks.count_below(first)..blocks.count_below(last.saturating_add(1)),
            Self::List(ref pairs) => {
                let below = pairs.partition_point(|pair| pair.0 < first);
                below as u64..pairs.partition_point(|pair| pair.0 <= last) as u64
            }
        }
    }

    /// The `n`th smallest index, and its position.
    pub fn pick(&self, n: u64) -> (u64, u64) {
        match *self {
            Self::Slice { start, step, .. } => (start + n * step, n),
            Self::Blocks(blocks) => (blocks.index(n), n),
            Self::List(ref pairs) => pairs[n as usize],
        }
    }

    /// How many indices from the `n`th on are sure to be neighbours, in the array and in the buffer.
    pub fn neighbours(&self, n: u64) -> u64 {
        match *self {
            Self::Slice { step: 1, count, .. } => count - n,
            Self::Blocks(Blocks { len, count, .. }) => (len - n % len).min(count - n),
            _ => 1,
        }
    }

    /// Whether [`Probe::cut`] could list very many indices, where the selection itself lists none.
    pub fn is_costly_to_cut(&self, line: &Line) -> bool {
        let is_cheap = matches!(
            (self, line),
            (Self::List(_), _) | (Self::Slice { .. }, Line::Even(Blocks { len: 1, .. }))
        );
        let near = || line.bounds().map_or(0..0, |bounds| self.within(bounds));
        !is_cheap && near().end - near().start > MOST_LISTED
    }

    /// The positions of the indices that `line` has too, and their ordinals in it, unless there are none.
    pub fn cut(&self, line: &Line) -> Option<(Axis, Axis)> {
        let near = self.within(line.bounds()?);
        let mut hits = near.clone().filter_map(|n| {
            let (index, position) = self.pick(n);
            Some((position, line.ordinal(index)?))
        });
        let first = hits.next()?;
        if let (Self::Slice { .. }, Line::Even(Blocks { len: 1, .. })) = (self, line) {
            // Two arithmetic progressions meet in a third.
            let second = hits.next().unwrap_or((near.end, first.1 + 1));
            let count = (near.end - first.0).div_ceil(second.0 - first.0);
            let slice = |start, next: u64| Axis::Slice {
                start,
                step: if count > 1 { next - start } else { 1 },
                count,
            };
            return Some((slice(first.0, second.0), slice(first.1, second.1)));
        }
        let (positions, ordinals): (Vec<_>, Vec<_>) = std::iter::once(first).chain(hits).unzip();
        Some((Axis::simplest(positions), Axis::simplest(ordinals)))
    }
}
