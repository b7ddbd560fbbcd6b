//! Resolving an index as Python spells it. Which terms are allowed, and how a fault is worded, is up to the caller.

use std::iter::{repeat, repeat_n};

use crate::Axis;

/// The index for one axis. A negative number counts from the end.
#[derive(Clone, Debug)]
pub enum Term {
    Ellipsis,
    At(i128),
    /// Its ends are clamped to the axis. `step` is not 0.
    Slice {
        start: Option<i64>,
        stop: Option<i64>,
        step: i64,
    },
    List(Vec<i64>),
    /// The length of a mask, and where it is true.
    Mask(u64, Vec<i64>),
    /// Without a count, as many blocks as fit.
    Blocks {
        start: u64,
        stride: u64,
        count: Option<u64>,
        block: u64,
    },
}

/// Why terms do not fit a number of axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    Ellipses,
    /// How many there are, besides an ellipsis.
    Terms(usize),
}

/// One term for each of `rank` axes. An ellipsis stands for each axis that is left out, at the end if there is none.
#[inline]
pub fn spread(terms: &[Term], rank: usize) -> Result<impl Iterator<Item = &Term>, Excess> {
    let is_gap = |term: &Term| matches!(term, Term::Ellipsis);
    let given = terms.iter().filter(|term| !is_gap(term)).count();
    if terms.len() - given > 1 {
        return Err(Excess::Ellipses);
    }
    let spare = rank.checked_sub(given).ok_or(Excess::Terms(given))?;
    let terms = terms.iter().flat_map(move |term| repeat_n(term, if is_gap(term) { spare } else { 1 }));
    Ok(terms.chain(repeat(&Term::Ellipsis)).take(rank))
}

impl Term {
    /// What it selects from an axis of `len`, unless it does not fit. If the axis `grows`, an integer, a list or a
    /// mask may reach past the end. A slice with a negative step gives its indices in rising order.
    #[inline]
    pub fn axis(&self, len: u64, grows: bool) -> Option<Axis> {
        let from_end = |at: i128| if at < 0 { at + i128::from(len) } else { at };
        let place = |at: i128| u64::try_from(from_end(at)).ok().filter(|&place| grows || place < len);
        Some(match *self {
            Self::Ellipsis => Axis::range(0, len),
            Self::At(at) => Axis::range(place(at)?, 1),
            Self::Slice { start, stop, step } => {
                // Going down, an end is the gap above its index.
                let gap = |at: i64| (from_end(at.into()) + i128::from(step < 0)).clamp(0, len.into()) as u64;
                let (low, high) = if step > 0 { (start, stop) } else { (stop, start) };
                let (low, high, stride) = (low.map_or(0, gap), high.map_or(len, gap), step.unsigned_abs());
                let count = high.saturating_sub(low).div_ceil(stride);
                let start = if step < 0 && count > 0 { high - 1 - (count - 1) * stride } else { low };
                Axis::Slice { start, step: stride, count }
            }
            Self::Mask(given, _) if !grows && given != len => return None,
            Self::List(ref indices) | Self::Mask(_, ref indices) => {
                if indices.is_empty() {
                    return Some(Axis::range(0, 0));
                }
                indices.iter().try_for_each(|&at| place(at.into()).map(drop))?;
                Axis::List(indices.iter().map(|&at| from_end(at.into()) as u64).collect())
            }
            Self::Blocks { stride, block, .. } if block == 0 || stride < block => return None,
            Self::Blocks { start, stride, count, block } => {
                let room = len.checked_sub(start.saturating_add(block))? / stride + 1;
                let count = Some(count.unwrap_or(room)).filter(|count| (1..=room).contains(count))?;
                Axis::blocks(start, stride, block, count * block)
            }
        })
    }
}
