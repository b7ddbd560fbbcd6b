//! Which elements a read or a write touches.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use esker_array::Dims;
use esker_error::{Result, ensure};

/// The indices selected along one axis: an index, a range, or a `Vec` of indices in any order.
#[derive(Clone, Debug)]
pub struct Axis(Indices);

#[derive(Clone, Debug)]
enum Indices {
    Slice { start: u64, end: Option<u64>, step: u64 },
    List(Vec<u64>),
}

impl Indices {
    fn of(range: impl RangeBounds<u64>) -> Self {
        let start = if let Bound::Included(&start) = range.start_bound() { start } else { 0 };
        let end = match range.end_bound() {
            // No array has that index, and the error names it.
            Bound::Included(&u64::MAX) => return Self::List(vec![u64::MAX]),
            Bound::Included(last) => Some(last + 1),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        Self::Slice { start, end, step: 1 }
    }
}

impl Axis {
    /// Every `step`th of the indices in `axis`, from the first.
    pub fn every(step: u64, axis: impl Into<Self>) -> Self {
        Self(match axis.into().0 {
            Indices::Slice { start, end, step: old } => {
                Indices::Slice { start, end, step: old.saturating_mul(step) }
            }
            Indices::List(_) if step == 0 => Indices::Slice { start: 0, end: None, step },
            Indices::List(indices) => Indices::List(indices.into_iter().step_by(step as usize).collect()),
        })
    }
}

impl From<u64> for Axis {
    fn from(index: u64) -> Self {
        (index..=index).into()
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl From<$range> for Axis {
            fn from(range: $range) -> Self {
                Self(Indices::of(range))
            }
        }
    )*};
}

ranges!(Range<u64>, RangeInclusive<u64>, RangeTo<u64>, RangeToInclusive<u64>, RangeFrom<u64>, RangeFull);

impl From<Vec<u64>> for Axis {
    fn from(indices: Vec<u64>) -> Self {
        Self(Indices::List(indices))
    }
}

/// Every combination of the indices selected along each axis, in row-major order.
///
/// It is made from one [`Axis`] or a tuple of them, or collected from any number. The axes left out at the end are
/// taken whole, so `..` is everything and `(3, 10..20)` is part of the fourth plane.
#[derive(Clone, Debug)]
pub struct Selection(Vec<Axis>);

impl<A: Into<Axis>> From<A> for Selection {
    fn from(axis: A) -> Self {
        Self(vec![axis.into()])
    }
}

impl<A: Into<Axis>> FromIterator<A> for Selection {
    fn from_iter<I: IntoIterator<Item = A>>(axes: I) -> Self {
        Self(axes.into_iter().map(Into::into).collect())
    }
}

macro_rules! tuples {
    ($(($($axis:ident $at:tt),*))*) => {$(
        impl<$($axis: Into<Axis>),*> From<($($axis,)*)> for Selection {
            fn from(axes: ($($axis,)*)) -> Self {
                Self(vec![$(axes.$at.into()),*])
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

impl Selection {
    /// Closes the open ranges. `len` is asked for no other axis, since an unlimited dimension's costs a scan.
    pub(crate) fn resolve(mut self, rank: usize, len: impl Fn(usize) -> Result<u64>) -> Result<Resolved> {
        if rank == 0 && matches!(self.0[..], [Axis(Indices::Slice { start: 0, end: None, step: 1 })]) {
            self.0.clear();
        }
        let given = self.0.len();
        ensure!(given <= rank, Misuse, "the selection has {given} axes but the array has {rank}");
        self.0.resize(rank, Axis::from(..));
        let close = |(number, axis): (usize, Axis)| match axis.0 {
            Indices::List(indices) => Ok(esker_array::Axis::List(indices.into())),
            Indices::Slice { start, end, step } => {
                let end = end.map_or_else(|| len(number), Ok)?;
                ensure!(step > 0, Misuse, "the step on axis {number} is 0");
                ensure!(
                    start <= end,
                    OutOfBounds,
                    "the range on axis {number} starts at {start}, after its end"
                );
                Ok(esker_array::Axis::Slice { start, step, count: (end - start).div_ceil(step) })
            }
        };
        self.0.into_iter().enumerate().map(close).collect::<Result<_>>().map(Resolved)
    }

    pub(crate) fn within(self, shape: &Dims) -> Result<Resolved> {
        let resolved = self.resolve(shape.len(), |axis| Ok(shape[axis]))?;
        resolved.0.check(shape).map(|()| resolved)
    }
}

pub(crate) struct Resolved(pub esker_array::Selection);

impl Resolved {
    pub fn count(&self) -> Result<usize> {
        esker_array::byte_len(&self.0.shape(), 1)
    }

    pub fn check_len(&self, len: usize) -> Result<()> {
        let count = self.count()?;
        ensure!(count == len, Misuse, "the selection has {count} elements but the slice has {len}");
        Ok(())
    }
}
