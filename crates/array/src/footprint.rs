//! A region laid on an array, with its elements numbered in row-major order.

use std::ops::Range;

use esker_error::{Result, ensure, error, fail};
use smallvec::SmallVec;

use crate::{Axis, Blocks, Dims, Region, Selection, Span, element_count};

/// The most indices of an axis that are listed to make a selection. Past that, elements move as runs.
pub(crate) const MOST_LISTED: u64 = 1 << 20;

/// The most runs that a set operation passes.
const MOST_RUNS: u64 = 1 << 24;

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
#[derive(Clone, Debug, Default, PartialEq)]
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

    /// The first index from `index` on, its ordinal, and how many neighbours begin with it.
    #[inline]
    fn seek(&self, index: u64) -> Option<(u64, u64, u64)> {
        let ordinal = match self {
            Self::Even(blocks) => Some(blocks.count_below(index)).filter(|&below| below < blocks.count)?,
            Self::Runs(runs) => {
                let run = runs.get(runs.partition_point(|run| run.start + run.len <= index))?;
                run.before + index.saturating_sub(run.start)
            }
        };
        let (index, len) = self.run_from(ordinal);
        Some((index, ordinal, len))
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
            tree.push(start, last - start + 1, Self::new(level, axis + 1, rank)?)?;
        }
        Ok(tree)
    }

    /// Appends a run, unless it selects nothing. One that continues the last joins it.
    fn push(&mut self, start: u64, len: u64, inner: Self) -> Result<()> {
        let before = self.count;
        let count = len.checked_mul(inner.count).and_then(|more| more.checked_add(before));
        self.count = count.ok_or_else(|| error!(Limit, "a selection has more than 2^64 elements"))?;
        match self.branches.last_mut() {
            _ if inner.count == 0 => {}
            Some((run, last)) if run.start + run.len == start && *last == inner => run.len += len,
            _ => self.branches.push((Run { start, len, before }, inner)),
        }
        Ok(())
    }

    /// The first branch that ends after `index`.
    fn reaching(&self, index: u64) -> Option<&(Run, Self)> {
        self.branches.get(self.branches.partition_point(|(run, _)| run.start + run.len <= index))
    }

    fn corners(&self, outer: &mut Vec<(u64, u64)>, corners: &mut Vec<u64>) {
        if self.branches.is_empty() {
            corners.extend(outer.iter().map(|ends| ends.0).chain(outer.iter().map(|ends| ends.1)));
        }
        for (run, inner) in &self.branches {
            outer.push((run.start, run.start + run.len - 1));
            inner.corners(outer, corners);
            outer.pop();
        }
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

/// What is left of a footprint once an index is chosen along each of its first axes.
#[derive(Clone, Copy)]
enum Rest<'a> {
    Lines(&'a [Line]),
    Tree(&'a Tree),
}

impl Rest<'_> {
    /// The first indices from `index` on that are alike along the later axes, and what they select there.
    fn next(self, index: u64) -> Option<(Range<u64>, Self)> {
        match self {
            Self::Lines(lines) => {
                let (start, _, len) = lines.first()?.seek(index)?;
                Some((start..start + len, Self::Lines(&lines[1..])))
            }
            Self::Tree(tree) => {
                let (run, inner) = tree.reaching(index)?;
                Some((run.start.max(index)..run.start + run.len, Self::Tree(inner)))
            }
        }
    }
}

/// Sweeps the next of `axes` axes. `keep` says whether an element stays, given which of the sides have it.
fn combine(
    sides: [Option<Rest<'_>>; 2],
    axes: usize,
    keep: fn(bool, bool) -> bool,
    room: &mut u64,
) -> Result<Tree> {
    let count = u64::from(axes == 0 && keep(sides[0].is_some(), sides[1].is_some()));
    let (mut tree, mut index) = (Tree { branches: Vec::new(), count }, 0);
    loop {
        let next = sides.map(|side| side?.next(index));
        let Some(start) = next.iter().flatten().map(|(run, _)| run.start).min() else { return Ok(tree) };
        let edges =
            next.iter().flatten().map(|(run, _)| if run.start == start { run.end } else { run.start });
        index = edges.fold(u64::MAX, u64::min);
        *room = room.checked_sub(1).ok_or_else(|| error!(Limit, "the regions have over {MOST_RUNS} runs"))?;
        let inner = next.map(|side| side.filter(|(run, _)| run.start == start).map(|(_, rest)| rest));
        tree.push(start, index - start, combine(inner, axes - 1, keep, room)?)?;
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
            Region::None | Region::Blocks { .. } => Self::Tree(Tree::default()),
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

    /// The first element from `index` on in the `row` that has these indices along all axes but the last: its index,
    /// its number, and how many neighbours begin with it.
    pub fn seek(&self, row: &[u64], index: u64) -> Option<(u64, u64, u64)> {
        match self {
            Self::Product(lines) => {
                let before = |sum, (line, &at): (&Line, _)| Some(sum * line.count() + line.ordinal(at)?);
                let sum = lines.iter().zip(row).try_fold(0, before)?;
                let Some(last) = lines.last() else { return Some((0, 0, 1)) };
                last.seek(index).map(|(index, ordinal, len)| (index, sum * last.count() + ordinal, len))
            }
            Self::Tree(tree) => {
                let (mut tree, mut sum) = (tree, 0);
                for &at in row {
                    let (run, inner) = tree.reaching(at)?;
                    (tree, sum) = (inner, sum + run.before + at.checked_sub(run.start)? * inner.count);
                }
                let (run, _) = tree.reaching(index)?;
                let past = index.saturating_sub(run.start);
                Some((run.start + past, sum + run.before + past, run.len - past))
            }
        }
    }

    /// The elements that `keep` accepts, given which of the two have them.
    pub(crate) fn combine(both: [&Self; 2], rank: usize, keep: fn(bool, bool) -> bool) -> Result<Region> {
        let sides = both.map(|side| match side {
            Self::Product(lines) => Some(Rest::Lines(lines)),
            Self::Tree(tree) => (tree.count > 0).then_some(Rest::Tree(tree)),
        });
        let tree = combine(sides, rank, keep, &mut { MOST_RUNS })?;
        let span = |line: Line| match line {
            Line::Even(Blocks { start, stride: 1, count, .. }) => Some(Span::range(start, count)),
            Line::Even(Blocks { start, stride, len, count }) => {
                Some(Span { start, stride, count: count / len, block: len })
            }
            Line::Runs(_) => None,
        };
        Ok(
            match tree.as_product().and_then(|lines| lines.into_iter().map(span).collect::<Option<Vec<_>>>())
            {
                _ if tree.count == 0 => Region::None,
                Some(spans) => Region::hyperslab(spans),
                None => {
                    let mut corners = Vec::new();
                    tree.corners(&mut Vec::new(), &mut corners);
                    Region::Blocks { rank, corners }
                }
            },
        )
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
