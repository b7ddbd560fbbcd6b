//! A region laid on an array, with its elements numbered in row-major order.

use esker_error::{Result, ensure, fail};
use smallvec::SmallVec;

use crate::{Axis, Blocks, Dims, Region, Selection, Span, element_count};

/// The most indices of an axis that are listed to make a selection. Past that, elements move as runs.
pub(crate) const MOST_LISTED: u64 = 1 << 20;

/// Increasing indices along one axis. An index's place among them is its ordinal.
#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    /// Neighbours have a stride and a `len` of 1.
    Even(Blocks),
    Runs(Vec<Run>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    start: u64,
    len: u64,
    /// How many indices, or in a tree how many elements, come before this run.
    before: u64,
}

/// Runs along one axis, each with what it selects along the later axes. Past the last axis it has no runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    branches: Vec<(Run, Tree)>,
    count: u64,
}

#[derive(Clone, Debug)]
pub enum Footprint {
    /// Every combination of the axes' indices.
    Product(SmallVec<[Line; 4]>),
    Tree(Tree),
}

impl Line {
    /// The first `len` indices of `span`.
    pub fn new(span: &Span, len: u64) -> Self {
        let (stride, block) =
            if span.is_dense() || len <= span.block { (1, 1) } else { (span.stride, span.block) };
        Self::Even(Blocks { start: span.start, stride, len: block, count: len })
    }

    /// The indices of `span` below `extent`, if it is unlimited; else all of them.
    fn clipped(span: &Span, extent: u64) -> Self {
        let room = extent.saturating_sub(span.start);
        let len = match span.is_unlimited() {
            false => span.count * span.block,
            true if span.is_dense() => room,
            true => room / span.stride * span.block + (room % span.stride).min(span.block),
        };
        Self::new(span, len)
    }

    fn from_runs(runs: impl Iterator<Item = Run>) -> Self {
        let mut len = 0;
        let number = |run: Run| {
            len += run.len;
            Run { before: len - run.len, ..run }
        };
        let runs: Vec<Run> = runs.map(number).collect();
        let (start, block) = (runs[0].start, runs[0].len);
        let stride = runs.get(1).map_or(block, |second| second.start - start);
        match runs.windows(2).all(|pair| pair[1].len == block && pair[1].start - pair[0].start == stride) {
            true => Self::new(&Span { start, stride, count: runs.len() as u64, block }, len),
            false => Self::Runs(runs),
        }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Even(blocks) => blocks.count,
            Self::Runs(runs) => runs.last().map_or(0, |last| last.before + last.len),
        }
    }

    pub fn index(&self, ordinal: u64) -> u64 {
        self.run_from(ordinal).0
    }

    /// The index that has this ordinal, and how many neighbours begin with it.
    #[inline]
    fn run_from(&self, ordinal: u64) -> (u64, u64) {
        match self {
            Self::Even(blocks) => {
                let block = if blocks.stride == 1 { u64::MAX } else { blocks.len - ordinal % blocks.len };
                (blocks.index(ordinal), block.min(blocks.count.saturating_sub(ordinal)))
            }
            Self::Runs(runs) => {
                let run = runs[runs.partition_point(|run| run.before <= ordinal) - 1];
                (run.start + (ordinal - run.before), run.len.saturating_sub(ordinal - run.before))
            }
        }
    }

    pub fn ordinal(&self, index: u64) -> Option<u64> {
        match *self {
            Self::Even(Blocks { start, stride, len: block, count: len }) => {
                let past = index.checked_sub(start)?;
                (past % stride < block).then(|| past / stride * block + past % stride).filter(|&n| n < len)
            }
            Self::Runs(ref runs) => {
                let run = runs[runs.partition_point(|run| run.start <= index).checked_sub(1)?];
                (index - run.start < run.len).then(|| run.before + (index - run.start))
            }
        }
    }

    /// The first and the last index, unless there is none.
    pub fn bounds(&self) -> Option<(u64, u64)> {
        self.count().checked_sub(1).map(|last| (self.index(0), self.index(last)))
    }

    /// [`Line::select`], if arithmetic gives it.
    fn select_evenly(&self, ordinals: &Axis) -> Option<Axis> {
        match (self, ordinals) {
            (&Self::Even(Blocks { stride, len: 1, .. }), &Axis::Slice { start, step, count }) => {
                Some(Axis::Slice { start: self.index(start), step: step.saturating_mul(stride), count })
            }
            (&Self::Even(Blocks { stride, len: block, .. }), &Axis::Slice { start, step: 1, count })
                if start % block == 0 || count <= block - start % block =>
            {
                Some(Axis::blocks(self.index(start), stride, block, count))
            }
            _ => None,
        }
    }

    /// The indices that have these ordinals.
    pub fn select(&self, ordinals: &Axis) -> Axis {
        self.select_evenly(ordinals)
            .unwrap_or_else(|| Axis::simplest(ordinals.indices().map(|n| self.index(n)).collect::<Vec<_>>()))
    }

    /// The same, unless that makes a very long list out of none.
    pub fn select_cheaply(&self, ordinals: &Axis) -> Option<Axis> {
        let may_list = matches!(ordinals, Axis::List(_)) || ordinals.count() <= MOST_LISTED;
        if may_list { Some(self.select(ordinals)) } else { self.select_evenly(ordinals) }
    }

    /// All the indices, unless they make a very long list.
    pub fn axis(&self) -> Option<Axis> {
        self.select_cheaply(&Axis::range(0, self.count()))
    }
}

impl Tree {
    /// Builds the tree for `axis` and those after it. HDF5 lists blocks by walking just such a tree, so along
    /// an axis any two blocks with the same earlier axes are either level or apart.
    fn new(blocks: &mut [&[u64]], axis: usize, rank: usize) -> Result<Self> {
        let mut tree = Self { branches: Vec::new(), count: u64::from(axis == rank) };
        if axis == rank {
            return Ok(tree);
        }
        let ends = |block: &[u64]| (block[axis], block[rank + axis]);
        blocks.sort_by_key(|block| ends(block));
        for level in blocks.chunk_by_mut(|a, b| ends(a) == ends(b)) {
            let (start, last) = ends(level[0]);
            let apart = tree.branches.last().is_none_or(|(run, _)| run.start + run.len <= start);
            ensure!(apart, Unsupported, "a selection lists blocks that partly overlap along axis {axis}");
            let (run, inner) =
                (Run { start, len: last - start + 1, before: tree.count }, Self::new(level, axis + 1, rank)?);
            let count = run.len.checked_mul(inner.count).and_then(|more| more.checked_add(tree.count));
            let Some(count) = count else { fail!(Limit, "a selection has more than 2^64 elements") };
            tree.count = count;
            tree.branches.push((run, inner));
        }
        Ok(tree)
    }

    fn as_product(&self) -> Option<SmallVec<[Line; 4]>> {
        let (mut lines, mut tree) = (SmallVec::new(), self);
        while let Some((_, inner)) = tree.branches.first() {
            if tree.branches[1..].iter().any(|(_, other)| other != inner) {
                return None;
            }
            lines.push(Line::from_runs(tree.branches.iter().map(|(run, _)| *run)));
            tree = inner;
        }
        Some(lines)
    }

    fn widen(&self, bounds: &mut Vec<(u64, u64)>, axis: usize) {
        for (run, inner) in &self.branches {
            if bounds.len() == axis {
                bounds.push((run.start, run.start));
            }
            bounds[axis] = (bounds[axis].0.min(run.start), bounds[axis].1.max(run.start + run.len - 1));
            inner.widen(bounds, axis + 1);
        }
    }
}

impl Footprint {
    /// Lays `region` on an array of `shape`, which gives the extent of "all" and of an unlimited axis. Other
    /// regions may reach outside the array. Points have their own order, and so no footprint.
    pub fn new(region: &Region, shape: &[u64]) -> Result<Self> {
        let (given, rank) = (region.rank().unwrap_or(shape.len()), shape.len());
        ensure!(given == rank, Damaged, "a stored selection has {given} axes but its dataset has {rank}");
        let from_zero = |len| Line::new(&Span::range(0, len), len);
        Ok(match region {
            Region::All => Self::Product(shape.iter().copied().map(from_zero).collect()),
            Region::Hyperslab(spans) => Self::Product(
                spans.iter().zip(shape).map(|(span, &extent)| Line::clipped(span, extent)).collect(),
            ),
            Region::Blocks { corners, .. } if !corners.is_empty() => {
                let tree = Tree::new(&mut corners.chunks_exact(2 * rank).collect::<Vec<_>>(), 0, rank)?;
                tree.as_product().map_or(Self::Tree(tree), Self::Product)
            }
            Region::None | Region::Blocks { .. } => Self::Tree(Tree { branches: Vec::new(), count: 0 }),
            Region::Points { .. } => fail!(Unsupported, "a virtual dataset cannot map a list of points"),
        })
    }

    pub fn count(&self) -> Result<u64> {
        match self {
            Self::Product(lines) => element_count(&lines.iter().map(Line::count).collect::<Dims>()),
            Self::Tree(tree) => Ok(tree.count),
        }
    }

    /// The first and the last index along each axis, unless it is empty.
    pub fn bounds(&self) -> Option<Vec<(u64, u64)>> {
        match self {
            Self::Product(lines) => lines.iter().map(Line::bounds).collect(),
            Self::Tree(tree) => {
                let mut bounds = Vec::new();
                tree.widen(&mut bounds, 0);
                (tree.count > 0).then_some(bounds)
            }
        }
    }

    /// The same elements as a selection, if they form a grid that needs no very long list.
    pub fn as_selection(&self) -> Option<Selection> {
        let Self::Product(lines) = self else { return None };
        lines.iter().map(Line::axis).collect()
    }

    /// The number of the element at `point`, if it is one of these.
    pub fn ordinal(&self, point: &[u64]) -> Option<u64> {
        match self {
            Self::Product(lines) => lines
                .iter()
                .zip(point)
                .try_fold(0, |sum, (line, &index)| Some(sum * line.count() + line.ordinal(index)?)),
            Self::Tree(tree) => {
                let (mut tree, mut sum) = (tree, 0);
                for &index in point {
                    let found =
                        tree.branches.partition_point(|(run, _)| run.start <= index).checked_sub(1)?;
                    let (run, inner) = &tree.branches[found];
                    sum += run.before + Some(index - run.start).filter(|&past| past < run.len)? * inner.count;
                    tree = inner;
                }
                Some(sum)
            }
        }
    }

    /// Appends the coordinates of the element that has this number. Returns how many neighbours along the last axis
    /// begin with it.
    pub fn push_point(&self, mut ordinal: u64, coordinates: &mut Vec<u64>) -> u64 {
        let mut neighbours = None;
        match self {
            Self::Product(lines) => {
                let start = coordinates.len();
                for line in lines.iter().rev() {
                    let (index, len) = line.run_from(ordinal % line.count());
                    coordinates.push(index);
                    neighbours.get_or_insert(len);
                    ordinal /= line.count();
                }
                coordinates[start..].reverse();
            }
            Self::Tree(tree) => {
                let mut tree = tree;
                while let Some(found) =
                    tree.branches.partition_point(|(run, _)| run.before <= ordinal).checked_sub(1)
                {
                    let (run, inner) = &tree.branches[found];
                    let past = (ordinal - run.before) / inner.count;
                    coordinates.push(run.start + past);
                    neighbours = Some(run.len - past);
                    ordinal = (ordinal - run.before) % inner.count;
                    tree = inner;
                }
            }
        }
        neighbours.unwrap_or(1)
    }
}
