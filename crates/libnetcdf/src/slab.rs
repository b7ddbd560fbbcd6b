//! The start, count, stride and map of a `get` or a `put`.

use std::ffi::c_int;

use esker_array::{Axis, Dims, Selection};
use esker_netcdf::Variable;
use esker_netcdf::status::{EINVALCOORDS, ESTRIDE};

use crate::boundary::{Result, require};
use crate::pointers::In;

/// Which values a call means, and where they lie in memory.
#[derive(Clone, Copy)]
pub enum Slab {
    Whole,
    One(In<usize>),
    Block(In<usize>, In<usize>),
    Strided(In<usize>, In<usize>, In<isize>),
    Mapped(In<usize>, In<usize>, In<isize>, In<isize>),
}

/// # Safety
/// `slab`'s lists are good for `rank` items.
pub unsafe fn select(variable: &Variable, rank: usize, slab: Slab, classic: bool) -> Result<Selection> {
    let (start, count, stride) = match slab {
        Slab::Whole => return Ok(Selection::all(&variable.shape()?)),
        Slab::One(start) => (start, None, In::NULL),
        Slab::Block(start, count) => (start, Some(count), In::NULL),
        Slab::Strided(start, count, stride) | Slab::Mapped(start, count, stride, _) => {
            (start, Some(count), stride)
        }
    };
    // SAFETY: by this function's contract.
    unsafe {
        let (start, stride) = (start.optional(rank).ok_or(EINVALCOORDS)?, stride.optional(rank));
        let (counts, shape) = match count.map(|count| count.optional(rank)) {
            Some(None) => (None, variable.shape()?),
            counts => (counts.flatten(), Dims::new()),
        };
        let most = if classic { c_int::MAX as isize - 1 } else { isize::MAX };
        require(stride.iter().copied().flatten().all(|step| (1..=most).contains(step)), ESTRIDE)?;
        let mut selection = Selection(Default::default());
        for axis in 0..rank {
            let count = counts.map_or(shape.get(axis).copied().unwrap_or(1), |counts| counts[axis] as u64);
            let step = stride.map_or(1, |stride| stride[axis] as u64);
            selection.0.push(Axis::Slice { start: start[axis] as u64, step, count });
        }
        Ok(selection)
    }
}
