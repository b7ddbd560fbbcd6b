//! Sets of elements that need not form a grid: hyperslabs, unions of blocks, and points.

use esker_error::{Result, ensure, error, fail};
use smallvec::SmallVec;

use crate::footprint::{Footprint, Line};
use crate::{Axis, Blocks, Dims, MAX_RANK, Selection, byte_len, element_count};

const UNLIMITED: u64 = u64::MAX;

/// One axis of a hyperslab: `count` blocks of `block` indices, `stride` apart. On one axis of a virtual
/// dataset's mapping, `count` or `block` may be `u64::MAX`, for unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub stride: u64,
    pub count: u64,
    pub block: u64,
}

/// A set of elements of an array, whose shape it does not know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Region {
    None,
    All,
    /// `rank` coordinates for each point, in the order given.
    Points {
        rank: usize,
        coordinates: Vec<u64>,
    },
    Hyperslab(SmallVec<[Span; 4]>),
    /// For each block, the `rank` coordinates of its first element and then those of its last.
    Blocks {
        rank: usize,
        corners: Vec<u64>,
    },
}

/// Which elements of two regions to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersection,
    /// Those of the first that the second lacks.
    Difference,
    SymmetricDifference,
}

impl Span {
    /// `len` neighbours from `start`.
    pub fn range(start: u64, len: u64) -> Self {
        Self { start, stride: 1, count: 1, block: len }
    }

    pub fn is_unlimited(&self) -> bool {
        self.count == UNLIMITED || self.block == UNLIMITED
    }

    /// Whether it selects neighbours only.
    pub fn is_dense(&self) -> bool {
        self.count == 1 || self.stride == self.block
    }

    /// One past the last index, unless that is unlimited or overflows.
    pub fn end(&self) -> Option<u64> {
        let end = self.count.checked_sub(1)?.checked_mul(self.stride)?.checked_add(self.block)?;
        end.checked_add(self.start).filter(|_| !self.is_unlimited())
    }

    fn is_valid(&self) -> bool {
        (self.count == 1 || (self.stride >= self.block && self.block != UNLIMITED))
            && (self.is_unlimited() || self.end().is_some())
    }
}

impl Region {
    /// A box of `count` elements from `start`.
    pub fn block(start: &[u64], count: &[u64]) -> Self {
        Self::hyperslab(start.iter().zip(count).map(|(&start, &len)| Span::range(start, len)))
    }

    /// A hyperslab, or the simpler region that equals it if it is empty or has no axes.
    pub fn hyperslab(spans: impl IntoIterator<Item = Span>) -> Self {
        let spans: SmallVec<[Span; 4]> = spans.into_iter().collect();
        match spans.iter().any(|span| span.count == 0 || span.block == 0) {
            true => Self::None,
            false if spans.is_empty() => Self::All,
            false => Self::Hyperslab(spans),
        }
    }

    /// The number of axes, where the region records it.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::None | Self::All => None,
            Self::Points { rank, .. } | Self::Blocks { rank, .. } => Some(*rank),
            Self::Hyperslab(spans) => Some(spans.len()),
        }
    }

    pub fn unlimited_axis(&self) -> Option<usize> {
        let Self::Hyperslab(spans) = self else { return None };
        spans.iter().position(Span::is_unlimited)
    }

    /// What makes it no region, if anything does.
    pub fn fault(&self) -> Option<&'static str> {
        if self.rank().is_some_and(|rank| !(1..=MAX_RANK).contains(&rank)) {
            return Some("a selection must have between 1 and 32 axes");
        }
        let valid = match self {
            Self::None | Self::All => true,
            Self::Points { rank, coordinates } => coordinates.len().is_multiple_of(*rank),
            Self::Hyperslab(spans) => {
                spans.iter().all(|span| span.count > 0 && span.block > 0 && span.is_valid())
                    && spans.iter().filter(|span| span.is_unlimited()).count() <= 1
            }
            Self::Blocks { rank, corners } => corners.chunks(2 * rank).all(|block| {
                block.len() == 2 * rank
                    && block
                        .iter()
                        .zip(&block[*rank..])
                        .all(|(first, last)| first <= last && *last < UNLIMITED)
            }),
        };
        (!valid).then_some("a selection's blocks overlap, run backwards or overflow")
    }

    /// The region of a selection whose lists rise strictly.
    pub fn from_selection(selection: &Selection) -> Result<Self> {
        let span = |axis: &Axis| match *axis {
            Axis::Slice { start, step: 1, count } => Some(Span::range(start, count)),
            Axis::Slice { start, step, count } => Some(Span { start, stride: step, count, block: 1 }),
            Axis::Blocks(Blocks { start, stride, len, count }) => {
                (count % len == 0).then_some(Span { start, stride, count: count / len, block: len })
            }
            Axis::List(_) => None,
        };
        if let Some(spans) = selection.0.iter().map(span).collect::<Option<Vec<_>>>() {
            return Ok(Self::hyperslab(spans));
        }
        if selection.is_empty() {
            return Ok(Self::None);
        }
        let runs = selection.0.iter().map(runs).collect::<Result<Vec<_>>>()?;
        let counts: Dims = runs.iter().map(|runs| runs.len() as u64).collect();
        Self::from_runs(&counts, |axis, n| runs[axis][n as usize])
    }

    /// Lists every combination of `counts` runs along each axis. `ends` gives the first and the last index of an
    /// axis's `n`th run.
    pub fn from_runs(counts: &[u64], ends: impl Fn(usize, u64) -> (u64, u64)) -> Result<Self> {
        let rank = counts.len();
        let mut corners = reserve(element_count(counts)?, 2 * rank)?;
        for mut block in 0..element_count(counts)? {
            let start = corners.len();
            corners.resize(start + 2 * rank, 0);
            for (axis, &count) in counts.iter().enumerate().rev() {
                (corners[start + axis], corners[start + rank + axis]) = ends(axis, block % count);
                block /= count;
            }
        }
        Ok(Self::Blocks { rank, corners })
    }

    /// The first and the last index along each axis of an array of `shape`, unless the region is empty.
    pub fn bounds(&self, shape: &[u64]) -> Result<Option<Vec<(u64, u64)>>> {
        let Self::Points { rank, coordinates } = self else {
            return Ok(Footprint::new(self, shape)?.bounds());
        };
        let along = |axis| coordinates.iter().copied().skip(axis).step_by(*rank);
        Ok((0..*rank).map(|axis| along(axis).min().zip(along(axis).max())).collect())
    }

    /// The shape of the region's elements in an array of `shape`: one axis, unless they form a grid.
    pub fn selected_shape(&self, shape: &[u64]) -> Result<Dims> {
        Ok(match self {
            Self::Points { rank, coordinates } => Dims::from_elem((coordinates.len() / rank) as u64, 1),
            Self::None => Dims::from_elem(0, shape.len().max(1)),
            _ => match Footprint::new(self, shape)? {
                Footprint::Product(lines) => lines.iter().map(Line::count).collect(),
                tree => Dims::from_elem(tree.count()?, 1),
            },
        })
    }

    /// Combines two regions of an array of `shape`, which limits "all" and an unlimited axis. The result is a
    /// hyperslab if it can be one. Points lose their order.
    pub fn combine(&self, operator: SetOperator, other: &Self, shape: &[u64]) -> Result<Self> {
        let checked = |region: &Self| match region.fault() {
            Some(fault) => Err(error!(Misuse, "{fault}")),
            None => Footprint::new(region, shape),
        };
        let footprint = |region: &Self| match *region {
            Self::Points { rank: rank @ 1.., ref coordinates } => {
                let corners = coordinates.chunks(rank).flat_map(|point| point.repeat(2)).collect();
                checked(&Self::Blocks { rank, corners })
            }
            _ => checked(region),
        };
        let keep: fn(bool, bool) -> bool = match operator {
            SetOperator::Union => |a, b| a | b,
            SetOperator::Intersection => |a, b| a & b,
            SetOperator::Difference => |a, b| a & !b,
            SetOperator::SymmetricDifference => |a, b| a ^ b,
        };
        Footprint::combine([&footprint(self)?, &footprint(other)?], shape.len(), keep)
    }

    /// Checks that the region lies inside an array of `shape`.
    pub fn check(&self, shape: &[u64]) -> Result<()> {
        let rank = shape.len();
        ensure!(
            self.rank().is_none_or(|given| given == rank),
            Misuse,
            "the region does not have {rank} axes"
        );
        let inside =
            self.bounds(shape)?.iter().flatten().zip(shape).all(|(&(_, last), &extent)| last < extent);
        ensure!(inside, OutOfBounds, "the region reaches outside the dataset, of shape {shape:?}");
        Ok(())
    }
}

/// Room for `count` rows of `width` items.
fn reserve<T>(count: u64, width: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let reserved = items.try_reserve_exact(byte_len(&[count], width)?);
    reserved.map(|()| items).map_err(|_| error!(Limit, "cannot hold a region of {count} parts in memory"))
}

/// The first and the last index of each run of neighbours.
fn runs(axis: &Axis) -> Result<Vec<(u64, u64)>> {
    let (count, len) = match *axis {
        Axis::Slice { step: 1, count, .. } => (count, count),
        Axis::Blocks(Blocks { len, count, .. }) => (count, len),
        _ => (axis.count(), 1),
    };
    let mut runs: Vec<(u64, u64)> = reserve(count.div_ceil(len), 1)?;
    for n in (0..count).step_by(len as usize) {
        let (first, end) = (axis.index(n), axis.index(n + len.min(count - n) - 1));
        match runs.last_mut() {
            Some((_, last)) if first <= *last => fail!(Misuse, "the indices of a region must increase"),
            Some((_, last)) if first == *last + 1 => *last = end,
            _ => runs.push((first, end)),
        }
    }
    Ok(runs)
}
