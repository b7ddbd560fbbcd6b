//! Which elements a read or a write touches.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use esker_array::Dims;
use esker_error::{Result, ensure, error};

/// The indices selected along one axis: an index, a range, or a `Vec` of indices in any order.
///
/// It converts from `u64` alone, so that the compiler takes a plain number for one. With a second integer type, a
/// literal or the counter in `for i in 0..3` would become an `i32`. [`at!`](crate::at) takes `usize`.
#[derive(Clone, Debug)]
pub struct Axis(Indices);

/// A negative index counts from the end.
#[derive(Clone, Debug)]
enum Indices {
    One(i128),
    /// `last` says whether the range includes its end.
    Slice {
        start: i128,
        end: Option<i128>,
        last: bool,
        step: u64,
    },
    List(Vec<i128>, u64),
}

impl Axis {
    /// Every `step`th of the indices in `axis`, from the first.
    pub fn every(step: u64, axis: impl Into<Self>) -> Self {
        let mut axis = axis.into();
        match &mut axis.0 {
            Indices::One(index) if step == 0 => axis.0 = Indices::List(vec![*index], step),
            Indices::One(_) => {}
            Indices::Slice { step: old, .. } | Indices::List(_, old) => *old = old.saturating_mul(step),
        }
        axis
    }

    fn is_open(&self) -> bool {
        matches!(self.0, Indices::Slice { end: None, .. })
    }

    fn range<I: Integer>(range: impl RangeBounds<I>) -> Self {
        let value = |bound: Bound<&I>| match bound {
            Bound::Included(index) | Bound::Excluded(index) => Some(index.widen_index()),
            Bound::Unbounded => None,
        };
        let (start, end) = (value(range.start_bound()).unwrap_or(0), value(range.end_bound()));
        Self(Indices::Slice { start, end, last: matches!(range.end_bound(), Bound::Included(_)), step: 1 })
    }
}

/// `usize`, `u64` or another integer type, as an index or a length.
#[expect(private_bounds, reason = "it is sealed")]
pub trait Integer: Sealed {}

trait Sealed: Copy {
    fn widen_index(self) -> i128;
}

macro_rules! integers {
    ($($rust:ty),*) => {$(
        impl Integer for $rust {}
        impl Sealed for $rust {
            fn widen_index(self) -> i128 {
                self as i128
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

/// A shape or a position as the engine takes it.
pub(crate) fn lengths<I: Integer>(given: &[I]) -> Result<Vec<u64>> {
    let length =
        |it: i128| u64::try_from(it).map_err(|_| error!(Misuse, "a length or an offset cannot be {it}"));
    given.iter().map(|it| length(it.widen_index())).collect()
}

/// What [`at!`](crate::at) takes for one axis.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an index, a range or a list of indices")]
pub trait AnyAxis {
    /// The same indices as an axis.
    fn any_axis(self) -> Axis;
}

impl AnyAxis for Axis {
    fn any_axis(self) -> Axis {
        self
    }
}

macro_rules! axes {
    ($($generic:ty, $wide:ty => $make:expr;)*) => {$(
        impl<I: Integer> AnyAxis for $generic {
            fn any_axis(self) -> Axis {
                $make(self)
            }
        }

        impl From<$wide> for Axis {
            fn from(indices: $wide) -> Self {
                indices.any_axis()
            }
        }
    )*};
}

axes! {
    I, u64 => |index: I| Axis(Indices::One(index.widen_index()));
    Range<I>, Range<u64> => Axis::range;
    RangeInclusive<I>, RangeInclusive<u64> => Axis::range;
    RangeTo<I>, RangeTo<u64> => Axis::range;
    RangeToInclusive<I>, RangeToInclusive<u64> => Axis::range;
    RangeFrom<I>, RangeFrom<u64> => Axis::range;
    Vec<I>, Vec<u64> => |list: Vec<I>| Axis(Indices::List(list.into_iter().map(I::widen_index).collect(), 1));
}

impl AnyAxis for RangeFull {
    fn any_axis(self) -> Axis {
        Axis::range::<u64>(self)
    }
}

impl From<RangeFull> for Axis {
    fn from(all: RangeFull) -> Self {
        all.any_axis()
    }
}

/// Makes a [`Selection`] from `usize` or any other integers, much as NumPy's brackets do.
///
/// Each axis takes an index, a range or a `Vec` of indices. A negative number counts from the end, and `;` adds a step.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let file = esker::hdf5::File::create(folder.path().join("a.h5"))?;
/// use esker::at;
///
/// let grid = file.root().new_dataset().shape([2, 3]).create_from("grid", &[0, 1, 2, 3, 4, 5])?;
/// let row: usize = 1;
/// assert_eq!(grid.read::<i32>(at![row, ..;2])?, [3, 5]);
/// assert_eq!(grid.read::<i32>(at![..=row, -1])?, [2, 5]);
/// # Ok::<(), esker::Error>(())
/// ```
#[macro_export]
macro_rules! at {
    ($($axis:expr $(; $step:expr)?),* $(,)?) => {
        $crate::__private::selection([$({
            #[allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the end of the axis")]
            let axis = $crate::__private::AnyAxis::any_axis($axis);
            $(let axis = $crate::__private::every($step, axis);)?
            axis
        }),*])
    };
}

/// A step below 1 is reported when the selection is used.
pub fn every(step: impl Integer, axis: Axis) -> Axis {
    Axis::every(step.widen_index().try_into().unwrap_or(0), axis)
}

/// The selection of these axes. Its signature gives an empty list its type.
pub fn selection<const N: usize>(axes: [Axis; N]) -> Selection {
    Selection(axes.into())
}

/// Every combination of the indices selected along each axis, in row-major order.
///
/// It is made from one [`Axis`] or a tuple of them, or collected from any number. The axes left out at the end are
/// taken whole, so `..` is everything and `(3, 10..20)` is part of the fourth plane. Those numbers are `u64`;
/// [`at!`](crate::at) takes `usize` and negative ones too.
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
    /// An open range may start past the end of an axis that `can_grow`, and is then empty.
    pub(crate) fn resolve(
        mut self,
        rank: usize,
        len: impl Fn(usize) -> Result<u64>,
        can_grow: impl Fn(usize) -> Result<bool>,
    ) -> Result<Resolved> {
        if rank == 0 && matches!(self.0[..], [Axis(Indices::Slice { start: 0, end: None, step: 1, .. })]) {
            self.0.clear();
        }
        let given = self.0.len();
        ensure!(given <= rank, Misuse, "the selection has {given} axes but the array has {rank}");
        self.0.resize(rank, Axis::from(..));
        let close = |(number, axis): (usize, &Axis)| {
            let place = |index: i128| {
                let place = if index < 0 { index + i128::from(len(number)?) } else { index };
                u64::try_from(place)
                    .map_err(|_| error!(OutOfBounds, "index {index} is outside axis {number}"))
            };
            match axis.0 {
                Indices::One(index) => Ok(esker_array::Axis::range(place(index)?, 1)),
                Indices::Slice { step: 0, .. } | Indices::List(_, 0) => {
                    Err(error!(Misuse, "the step on axis {number} is not 1 or more"))
                }
                Indices::List(ref indices, step) => {
                    let kept = indices.iter().step_by(step.try_into().unwrap_or(usize::MAX));
                    kept.map(|&index| place(index)).collect::<Result<_>>().map(esker_array::Axis::List)
                }
                Indices::Slice { start, end, last, step } => {
                    let (start, end) = (place(start)?, end.map_or_else(|| len(number), place)?);
                    let end = end.checked_add(last.into());
                    let end = end
                        .ok_or_else(|| error!(OutOfBounds, "index {} is outside axis {number}", u64::MAX))?;
                    ensure!(
                        start <= end || (axis.is_open() && can_grow(number)?),
                        OutOfBounds,
                        "the range on axis {number} starts at {start}, after its end"
                    );
                    Ok(esker_array::Axis::Slice {
                        start,
                        step,
                        count: end.saturating_sub(start).div_ceil(step),
                    })
                }
            }
        };
        let indices = self.0.iter().enumerate().map(close).collect::<Result<_>>()?;
        Ok(Resolved { indices, given: self })
    }

    pub(crate) fn within(self, shape: &Dims) -> Result<Resolved> {
        let resolved = self.resolve(shape.len(), |axis| Ok(shape[axis]), |_| Ok(false))?;
        resolved.indices.check(shape).map(|()| resolved)
    }
}

pub(crate) struct Resolved {
    pub indices: esker_array::Selection,
    given: Selection,
}

impl Resolved {
    pub fn count(&self) -> Result<usize> {
        esker_array::byte_len(&self.indices.shape(), 1)
    }

    pub fn check_len(&self, len: usize) -> Result<()> {
        let count = self.count()?;
        ensure!(count == len, Misuse, "the selection has {count} elements but the slice has {len}");
        Ok(())
    }

    /// The shape of the selected elements, without the axes that have a single index, as in NumPy.
    #[cfg(feature = "ndarray")]
    pub fn shape(&self) -> Vec<usize> {
        self.kept_axes().map(|axis| self.indices.0[axis].count().try_into().unwrap_or(usize::MAX)).collect()
    }

    /// The axes that were not given a single index.
    pub fn kept_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.given.0.len()).filter(|&axis| !matches!(self.given.0[axis].0, Indices::One(_)))
    }

    /// Whether the axis was given a range without an end.
    pub fn is_open(&self, axis: usize) -> bool {
        self.given.0[axis].is_open()
    }

    /// Lengthens the ranges that have no end and `can_grow`, to take values of `shape`. If that does not have an axis
    /// for each, only the first range grows.
    pub fn stretch(&mut self, shape: &[usize], can_grow: impl Fn(usize) -> Result<bool>) -> Result<()> {
        let (len, kept) = (shape.iter().product::<usize>(), Vec::from_iter(self.kept_axes()));
        for (at, &axis) in kept.iter().enumerate() {
            if self.count()? >= len || !self.is_open(axis) || !can_grow(axis)? {
                continue;
            }
            let mut others = self.indices.shape();
            others.remove(axis);
            let whole = (len as u64).checked_div(esker_array::element_count(&others)?);
            let esker_array::Axis::Slice { count, .. } = &mut self.indices.0[axis] else { continue };
            if shape.len() == kept.len() {
                *count = (shape[at] as u64).max(*count);
            } else if let Some(whole) = whole {
                *count = whole;
                break;
            }
        }
        Ok(())
    }
}
