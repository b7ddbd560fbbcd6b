//! Checking a selection against a variable's shape, with netCDF-C's statuses.

use esker_array::{Axis, Dims, Selection, byte_len};
use esker_error::Result;

use crate::status::require;

/// The longest that any dimension can be.
pub(crate) const LONGEST: u64 = i64::MAX as u64;

/// Checks that the selection lies inside `shape`. An empty range may start just past the end.
pub(crate) fn check(selection: &Selection, shape: &[u64]) -> Result<()> {
    let (given, rank) = (selection.0.len(), shape.len());
    require!(
        given == rank,
        Misuse,
        EINVALCOORDS,
        "the selection has {given} axes but the variable has {rank}"
    );
    for (number, (axis, &len)) in selection.0.iter().zip(shape).enumerate() {
        require!(
            !matches!(axis, Axis::Slice { step: 0, .. }),
            Misuse,
            ESTRIDE,
            "the step on axis {number} is 0"
        );
        let (first, inside) = match axis {
            Axis::Slice { start, count: 0, .. } => (*start, *start <= len),
            Axis::Slice { start, .. } => (*start, *start < len),
            _ => axis.bounds().map_or((0, true), |(_, last)| (last, last < len)),
        };
        require!(
            inside,
            OutOfBounds,
            EINVALCOORDS,
            "index {first} is outside axis {number}, of length {len}"
        );
    }
    for (number, (axis, &len)) in selection.0.iter().zip(shape).enumerate() {
        if let (Axis::Slice { .. }, Some((_, last))) = (axis, axis.bounds()) {
            require!(
                last < len,
                OutOfBounds,
                EEDGE,
                "index {last} is outside axis {number}, of length {len}"
            );
        }
    }
    Ok(())
}

/// Whether every selected index lies inside `extent`, and so does the start of an empty range.
pub(crate) fn within(selection: &Selection, extent: &[u64]) -> bool {
    let inside = |(axis, &len): (&Axis, &u64)| match axis {
        Axis::Slice { step: 0, .. } => false,
        Axis::Slice { start, count: 0, .. } => *start <= len,
        _ => axis.bounds().is_none_or(|(_, last)| last < len),
    };
    selection.0.len() == extent.len() && selection.0.iter().zip(extent).all(inside)
}

/// The least shape that holds the selection.
pub(crate) fn reach(selection: &Selection) -> Dims {
    selection.0.iter().map(|axis| axis.bounds().map_or(0, |(_, last)| last.saturating_add(1))).collect()
}

/// Checks that the selected elements take exactly `len` bytes.
pub(crate) fn check_buffer(selection: &Selection, element_size: usize, len: usize) -> Result<()> {
    let needed = byte_len(&selection.shape(), element_size)?;
    require!(len == needed, Misuse, EINVAL, "the selection takes {needed} bytes but the buffer has {len}");
    Ok(())
}
