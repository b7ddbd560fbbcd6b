//! Which elements of an array a read or a write touches.

use std::sync::Arc;

use esker_error::{Result, ensure};
use smallvec::SmallVec;

use crate::Dims;

/// The indices selected along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    /// `step` is at least 1.
    Slice {
        start: u64,
        step: u64,
        count: u64,
    },
    Blocks(Blocks),
    /// In any order, with repeats. When a write repeats an index, the last value stays.
    List(Arc<[u64]>),
}

/// The first `count` indices of blocks of `len` neighbours, which begin `stride` apart. `len` is 1 to `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    pub start: u64,
    pub stride: u64,
    pub len: u64,
    pub count: u64,
}

impl Blocks {
    /// The `n`th index.
    pub fn index(&self, n: u64) -> u64 {
        (n / self.len).saturating_mul(self.stride).saturating_add(self.start).saturating_add(n % self.len)
    }

    /// How many of the indices are less than `index`.
    pub fn count_below(&self, index: u64) -> u64 {
        let past = index.saturating_sub(self.start);
        (past / self.stride * self.len + (past % self.stride).min(self.len)).min(self.count)
    }
}

impl Axis {
    /// The first `count` indices of blocks of `len` neighbours, as a slice if they make one.
    pub fn blocks(start: u64, stride: u64, len: u64, count: u64) -> Self {
        match len {
            1 => Self::Slice { start, step: stride, count },
            _ if len == stride || count <= len => Self::range(start, count),
            _ => Self::Blocks(Blocks { start, stride, len, count }),
        }
    }

    /// A slice if `indices` rise evenly, else a list.
    pub fn simplest(indices: impl AsRef<[u64]> + Into<Arc<[u64]>>) -> Self {
        let all = indices.as_ref();
        match *all {
            [] => Self::range(0, 0),
            [only] => Self::range(only, 1),
            [start, next, ..]
                if next > start && all.windows(2).all(|p| p[1].checked_sub(p[0]) == Some(next - start)) =>
            {
                Self::Slice { start, step: next - start, count: all.len() as u64 }
            }
            _ => Self::List(indices.into()),
        }
    }

    /// The selected indices, in order.
    pub fn indices(&self) -> impl Iterator<Item = u64> {
        (0..self.count()).map(|n| self.index(n))
    }

    /// `count` neighbours from `start`.
    pub fn range(start: u64, count: u64) -> Self {
        Self::Slice { start, step: 1, count }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Slice { count, .. } | Self::Blocks(Blocks { count, .. }) => *count,
            Self::List(indices) => indices.len() as u64,
        }
    }

    /// The `n`th selected index.
    pub fn index(&self, n: u64) -> u64 {
        match self {
            Self::Slice { start, step, .. } => start + n * step,
            Self::Blocks(blocks) => blocks.index(n),
            Self::List(indices) => indices[n as usize],
        }
    }

    /// The least and the greatest selected index, unless there is none.
    pub fn bounds(&self) -> Option<(u64, u64)> {
        match self {
            Self::Slice { start, step, count } => {
                Some((*start, start.saturating_add(count.checked_sub(1)?.saturating_mul(*step))))
            }
            Self::Blocks(blocks) => Some((blocks.start, blocks.index(blocks.count.checked_sub(1)?))),
            Self::List(indices) => Some((*indices.iter().min()?, *indices.iter().max()?)),
        }
    }
}

/// Every combination of the indices selected along each axis, in row-major order. No axes is a scalar.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection(pub SmallVec<[Axis; 4]>);

impl Selection {
    /// The whole of an array of `shape`.
    pub fn all(shape: &[u64]) -> Self {
        shape.iter().map(|&extent| Axis::range(0, extent)).collect()
    }

    /// A box of `count` elements from `start`.
    pub fn block(start: &[u64], count: &[u64]) -> Self {
        start.iter().zip(count).map(|(&start, &count)| Axis::range(start, count)).collect()
    }

    /// The shape of the selected elements.
    pub fn shape(&self) -> Dims {
        self.0.iter().map(Axis::count).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().any(|axis| axis.count() == 0)
    }

    /// The numbers of its elements in an array of `shape`, if they are neighbours there. It has been checked.
    #[inline]
    pub fn run(&self, shape: &[u64]) -> Option<std::ops::Range<u64>> {
        let (mut first, mut len) = (0u64, 1);
        for (axis, &extent) in self.0.iter().zip(shape) {
            let &Axis::Slice { start, step, count } = axis else { return None };
            if (step != 1 && count > 1) || (len > 1 && count != extent) {
                return None;
            }
            (first, len) = (first.checked_mul(extent)?.checked_add(start)?, count.checked_mul(len)?);
        }
        Some(first..first.checked_add(len)?)
    }

    /// Checks that the selection lies inside an array of `shape`.
    pub fn check(&self, shape: &[u64]) -> Result<()> {
        let (given, rank) = (self.0.len(), shape.len());
        ensure!(given == rank, Misuse, "the selection has {given} axes but the array has {rank}");
        for (number, (axis, &extent)) in self.0.iter().zip(shape).enumerate() {
            ensure!(!matches!(axis, Axis::Slice { step: 0, .. }), Misuse, "the step on axis {number} is 0");
            if let Axis::Blocks(Blocks { stride, len, .. }) = axis {
                ensure!(
                    (1..=*stride).contains(len),
                    Misuse,
                    "the blocks on axis {number} are empty or overlap"
                );
            }
            if let Some((_, last)) = axis.bounds() {
                ensure!(
                    last < extent,
                    OutOfBounds,
                    "index {last} is outside axis {number}, of length {extent}"
                );
            }
        }
        Ok(())
    }

    /// Checks the selection against `shape`, and that it fills a buffer of `len` bytes exactly.
    pub fn check_with_buffer(&self, shape: &[u64], element_size: usize, len: usize) -> Result<()> {
        self.check(shape)?;
        if self.0.iter().try_fold(element_size as u64, |len, axis| len.checked_mul(axis.count()))
            == Some(len as u64)
        {
            return Ok(());
        }
        let needed = crate::byte_len(&self.shape(), element_size)?;
        ensure!(len == needed, Misuse, "the selection takes {needed} bytes but the buffer has {len}");
        Ok(())
    }
}

impl FromIterator<Axis> for Selection {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        Self(axes.into_iter().collect())
    }
}
