//! The short way for a `get` or a `put` of one value, or a few neighbours, in a classic file.
//!
//! Each function declines with `None`, having changed nothing in the file, unless the call is plainly right.
//! `transfer.rs` then makes it, and finds the status of one that is not.

use std::ffi::{c_int, c_void};

use esker_netcdf::Type;

use crate::boundary::{Result, Status};
use crate::convert::convert;
use crate::pointers::{In, Out};
use crate::session::Session;
use crate::slab::Slab;
use crate::table;

/// The most bytes in a row. A longer one pays for the long way's start.
const LONGEST: usize = 256;

/// The first index and the count of a slab that is one row.
///
/// # Safety
/// `slab`'s lists are good for `rank` items, which nothing changes during `'a`.
#[inline(always)]
unsafe fn span<'a>(slab: Slab, rank: usize) -> Option<(&'a [usize], usize)> {
    // SAFETY: by this function's contract.
    unsafe {
        let (start, counts) = match slab {
            Slab::One(start) => return Some((start.optional(rank)?, 1)),
            Slab::Block(start, counts) => (start, counts),
            Slab::Strided(start, counts, steps)
                if steps.optional(rank).unwrap_or(&[]).iter().all(|&it| it == 1) =>
            {
                (start, counts)
            }
            _ => return None,
        };
        let (&count, others) = counts.optional(rank)?.split_last().unwrap_or((&1, &[]));
        (count <= LONGEST && others.iter().all(|&it| it == 1)).then_some((start.optional(rank)?, count))
    }
}

/// The type in memory, unless the pair has rules of its own.
fn in_memory<'a>(stored: &'a Type, memory: Option<&'a Type>) -> Option<&'a Type> {
    let Some(memory) = memory.filter(|&memory| memory != stored) else { return Some(stored) };
    (stored.is_number() && memory.is_number() && *memory != Type::UByte).then_some(memory)
}

#[inline(always)]
fn with_classic(ncid: c_int, call: impl FnOnce(&Session) -> Option<Result>) -> Option<Result> {
    table::borrow(ncid, |session| {
        (ncid & 0xffff == 0 && session.is_classic() && !session.is_defining()).then(|| call(session))?
    })?
}

/// # Safety
/// As for [`crate::transfer::get`].
pub unsafe fn get(
    ncid: c_int,
    varid: c_int,
    slab: Slab,
    memory: Option<&Type>,
    out: Out<c_void>,
) -> Option<Result> {
    // SAFETY: by this function's contract.
    unsafe {
        with_classic(ncid, |session| {
            let rows = session.file.rows(varid as usize, false)?;
            let ((start, count), stored) = (span(slab, rows.rank())?, rows.datatype());
            let (row, memory, mut buffer) =
                (rows.find(start, count)?, in_memory(stored, memory)?, [0; LONGEST]);
            let (values, out) =
                (buffer.get_mut(..count * stored.size())?, out.cast().slice(count * memory.size()).ok()?);
            match rows.read(row, values)? {
                Ok(()) => convert_row(stored, values, memory, out).map(Ok),
                Err(error) => Some(Err(error.into())),
            }
        })
    }
}

/// # Safety
/// As for [`crate::transfer::put`].
pub unsafe fn put(
    ncid: c_int,
    varid: c_int,
    slab: Slab,
    memory: Option<&Type>,
    given: In<c_void>,
) -> Option<Result> {
    // SAFETY: by this function's contract.
    unsafe {
        with_classic(ncid, |session| {
            // A shared file is committed after each write.
            let mut rows = session.file.rows(varid as usize, true).filter(|_| !session.is_shared())?;
            let ((start, count), stored) = (span(slab, rows.rank())?, rows.datatype());
            let (row, memory, mut buffer) =
                (rows.find(start, count)?, in_memory(stored, memory)?, [0; LONGEST]);
            let values = buffer.get_mut(..count * stored.size())?;
            convert_row(memory, given.cast().optional(count * memory.size())?, stored, values)?;
            Some(session.file.edit(|| rows.write(row, values)).map_err(Status::from))
        })
    }
}

/// Declines if a value is out of range.
fn convert_row(from: &Type, source: &[u8], to: &Type, target: &mut [u8]) -> Option<()> {
    if from != to {
        return convert(from, source, to, target, None).ok();
    }
    target.copy_from_slice(source);
    Some(())
}
