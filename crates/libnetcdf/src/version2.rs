//! The interface of netCDF version 2. A failure sets `ncerr` and returns -1, after whatever `ncopts` asks for.

#![allow(non_upper_case_globals, reason = "the names are netCDF-C's")]

use std::ffi::{OsStr, c_int, c_long, c_void};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};

use esker_netcdf::Type;
use esker_netcdf::status::EDIMSIZE;

use crate::attributes::*;
use crate::boundary::{Result, calls, status_of};
use crate::constants::{NC_FATAL, NC_SYSERR, NC_VERBOSE};
use crate::copying::nc_copy_att;
use crate::dimensions::*;
use crate::files::*;
use crate::groups::{nc_inq, unlimited_ids};
use crate::messages::nc_strerror;
use crate::place::Place;
use crate::pointers::{In, Out, Text, TextOut, nc_type};
use crate::slab::Slab;
use crate::transfer;
use crate::variables::*;

#[unsafe(no_mangle)]
static ncopts: AtomicI32 = AtomicI32::new(NC_FATAL | NC_VERBOSE);
#[unsafe(no_mangle)]
static ncerr: AtomicI32 = AtomicI32::new(0);

fn advise(routine: &[u8], status: c_int, message: &[u8]) {
    ncerr.store(if status > 0 { NC_SYSERR } else { status }, Ordering::Relaxed);
    let options = ncopts.load(Ordering::Relaxed);
    if options & NC_VERBOSE != 0 {
        // SAFETY: `nc_strerror` takes any number, and gives a string that it keeps.
        let words = unsafe { nc_strerror(status).bytes() }.filter(|_| status != 0);
        let line = bstr::join(": ", [routine, message].into_iter().chain(words));
        // Nobody is left to hear that the message could not be written.
        let _ = std::io::stderr().write_all(&[&line[..], b"\n"].concat());
    }
    if options & NC_FATAL != 0 && status != 0 {
        std::process::exit(options);
    }
}

esker_ffi::variadic!(nc_advise => esker_nc_advise);

/// What a failure's message names.
enum Subject<'a> {
    Ncid(c_int),
    Path(Option<&'a [u8]>),
}

impl From<c_int> for Subject<'_> {
    fn from(ncid: c_int) -> Self {
        Self::Ncid(ncid)
    }
}

/// Makes a call of version 3 that may give a number in the place of `value`, and returns that.
fn call<'a>(
    routine: &str,
    subject: impl Into<Subject<'a>>,
    mut value: c_int,
    call: impl FnOnce(Out<c_int>) -> c_int,
) -> c_int {
    let status = call(Out::from(&raw mut value));
    if status == 0 {
        return value;
    }
    let message = match subject.into() {
        Subject::Ncid(ncid) => format!("ncid {ncid}"),
        Subject::Path(path) => {
            let path = Path::new(OsStr::from_bytes(path.unwrap_or_default()));
            format!("filename \"{}\"", esker_store::shown(path))
        }
    };
    advise(routine.as_bytes(), status, message.as_bytes());
    -1
}

/// Version 2's maps count bytes, and its indices are `long`.
///
/// # Safety
/// `lists` are good for one item for each of the variable's dimensions.
unsafe fn with_slab(
    ncid: c_int,
    varid: c_int,
    lists: [In<c_long>; 4],
    act: impl FnOnce(Slab) -> Result,
) -> Result {
    let [start, count, stride, map] = lists;
    let (start, count, stride) = (start.cast(), count.cast(), stride.cast());
    if map.is_null() {
        return act(if stride.is_null() {
            Slab::Block(start, count)
        } else {
            Slab::Strided(start, count, stride)
        });
    }
    let variable = Place::of(ncid)?.variable(varid)?;
    let size = variable.datatype()?.c_size() as isize;
    // SAFETY: by this function's contract.
    let map: Vec<isize> =
        unsafe { map.slice(variable.extent()?.len()) }?.iter().map(|&bytes| bytes as isize / size).collect();
    act(Slab::Mapped(start, count, stride, map.as_ptr().into()))
}

/// A variable whose first dimension is the unlimited one.
struct RecordVariable {
    varid: c_int,
    /// Of one element.
    size: usize,
    /// Of one record.
    shape: Vec<usize>,
}

fn record_variables(ncid: c_int) -> Result<Vec<RecordVariable>> {
    let group = Place::of(ncid)?.group;
    let unlimited = unlimited_ids(&group)?.first().copied();
    let mut found = Vec::new();
    for (varid, variable) in (0..).zip(group.variables()?) {
        if unlimited.is_some() && ids(&variable.dimensions()?)?.first().copied() == unlimited {
            let shape =
                [1].into_iter().chain(variable.shape()?[1..].iter().map(|&len| len as usize)).collect();
            found.push(RecordVariable { varid, size: variable.datatype()?.c_size(), shape });
        }
    }
    Ok(found)
}

/// Runs `act` on one record of each record variable that has a buffer.
///
/// # Safety
/// `buffers` is good for one pointer for each record variable.
unsafe fn each_record(
    ncid: c_int,
    record: usize,
    buffers: In<Out<c_void>>,
    act: impl Fn(c_int, Slab, Out<c_void>) -> Result,
) -> Result {
    let variables = record_variables(ncid)?;
    // SAFETY: by this function's contract.
    let buffers = unsafe { buffers.slice(variables.len()) }?;
    for (RecordVariable { varid, shape, .. }, &buffer) in variables.iter().zip(buffers) {
        let mut start = vec![0; shape.len()];
        start[0] = record;
        if !buffer.is_null() {
            act(*varid, Slab::Block(start.as_ptr().into(), shape.as_ptr().into()), buffer)?;
        }
    }
    Ok(())
}

/// Exported by netCDF-C, but in none of its headers.
mod undeclared {
    use super::*;

    calls! {
        fn esker_advise(routine: Text, status: c_int, message: Text) -> () = () => {
            advise(routine.bytes().unwrap_or_default(), status, message.bytes().unwrap_or_default());
        }

        fn nc_inq_rec(ncid: c_int, count: Out<usize>, varids: Out<c_int>, sizes: Out<usize>) {
            let variables = record_variables(ncid)?;
            count.set(variables.len());
            varids.fill(variables.iter().map(|variable| variable.varid));
            sizes.fill(
                variables.iter().map(|variable| variable.shape.iter().product::<usize>() * variable.size),
            );
            Ok(())
        }

        fn nc_put_rec(ncid: c_int, record: usize, buffers: In<Out<c_void>>) {
            each_record(ncid, record, buffers, |varid, slab, values| {
                transfer::put(ncid, varid, slab, None, values.as_in())
            })
        }

        fn nc_get_rec(ncid: c_int, record: usize, buffers: In<Out<c_void>>) {
            each_record(ncid, record, buffers, |varid, slab, values| {
                transfer::get(ncid, varid, slab, None, values)
            })
        }
    }
}

/// # Safety
/// As for [`transfer::put`], with `lists` as the slab's.
unsafe fn put_slab(ncid: c_int, varid: c_int, lists: [In<c_long>; 4], values: In<c_void>) -> c_int {
    // SAFETY: by this function's contract.
    status_of(|| unsafe {
        with_slab(ncid, varid, lists, |slab| transfer::put(ncid, varid, slab, None, values))
    })
}

/// # Safety
/// As for [`transfer::get`], with `lists` as the slab's.
unsafe fn get_slab(ncid: c_int, varid: c_int, lists: [In<c_long>; 4], values: Out<c_void>) -> c_int {
    // SAFETY: by this function's contract.
    status_of(|| unsafe {
        with_slab(ncid, varid, lists, |slab| transfer::get(ncid, varid, slab, None, values))
    })
}

/// Gives as an `int` the count that a call of version 3 gives, and returns its status.
///
/// # Safety
/// `count` is good for one value.
unsafe fn counted(count: Out<c_int>, call: impl FnOnce(Out<usize>) -> c_int) -> c_int {
    let mut found = 0;
    let status = call(Out::from(&raw mut found));
    if status == 0 {
        // SAFETY: by this function's contract.
        unsafe { count.set(found as c_int) };
    }
    status
}

/// Exports functions that are each one [`call`], of which they give the other arguments.
macro_rules! old_calls {
    ($(fn $name:ident($($argument:ident: $type:ty),*) = $subject:expr, $value:expr, $call:expr;)*) => {
        calls! {
            fn nctypelen(xtype: nc_type) -> c_int = -1 => {
                Type::atomic(xtype).map_or(-1, |atomic| atomic.c_size() as c_int)
            }

            $(fn $name($($argument: $type),*) -> c_int = -1 => {
                call(stringify!($name), $subject, $value, $call)
            })*
        }
    };
}

old_calls! {
    fn nccreate(path: Text, mode: c_int) = Subject::Path(path.bytes()), 0, |ncid| nc_create(path, mode, ncid);
    fn ncopen(path: Text, mode: c_int) = Subject::Path(path.bytes()), 0, |ncid| nc_open(path, mode, ncid);
    fn ncsetfill(ncid: c_int, mode: c_int) = ncid, 0, |old| nc_set_fill(ncid, mode, old);
    fn ncredef(ncid: c_int) = ncid, 0, |_| nc_redef(ncid);
    fn ncendef(ncid: c_int) = ncid, 0, |_| nc_enddef(ncid);
    fn ncsync(ncid: c_int) = ncid, 0, |_| nc_sync(ncid);
    fn ncabort(ncid: c_int) = ncid, 0, |_| nc_abort(ncid);
    fn ncclose(ncid: c_int) = ncid, 0, |_| nc_close(ncid);
    fn ncinquire(ncid: c_int, ndims: Out<c_int>, nvars: Out<c_int>, natts: Out<c_int>, unlimited: Out<c_int>)
        = ncid, ncid, |_| nc_inq(ncid, ndims, nvars, natts, unlimited);
    fn ncdimdef(ncid: c_int, name: Text, len: c_long)
        = ncid, 0, |id| if len < 0 { EDIMSIZE } else { nc_def_dim(ncid, name, len as usize, id) };
    fn ncdimid(ncid: c_int, name: Text) = ncid, 0, |dimid| nc_inq_dimid(ncid, name, dimid);
    fn ncdiminq(ncid: c_int, dimid: c_int, name: TextOut, len: Out<c_long>)
        = ncid, dimid, |_| nc_inq_dim(ncid, dimid, name, len.cast());
    fn ncdimrename(ncid: c_int, dimid: c_int, name: Text) = ncid, dimid, |_| nc_rename_dim(ncid, dimid, name);
    fn ncattput(ncid: c_int, varid: c_int, name: Text, xtype: nc_type, len: c_int, values: In<c_void>)
        = ncid, 0, |_| nc_put_att(ncid, varid, name, xtype, len as usize, values);
    fn ncattinq(ncid: c_int, varid: c_int, name: Text, xtype: Out<nc_type>, len: Out<c_int>)
        = ncid, 1, |_| counted(len, |len| nc_inq_att(ncid, varid, name, xtype, len));
    fn ncattget(ncid: c_int, varid: c_int, name: Text, values: Out<c_void>)
        = ncid, 1, |_| status_of(|| get(ncid, varid, name, None, values));
    fn ncattcopy(ncid_in: c_int, varid_in: c_int, name: Text, ncid_out: c_int, varid_out: c_int)
        = ncid_in, 0, |_| nc_copy_att(ncid_in, varid_in, name, ncid_out, varid_out);
    fn ncattname(ncid: c_int, varid: c_int, attnum: c_int, name: TextOut)
        = ncid, attnum, |_| nc_inq_attname(ncid, varid, attnum, name);
    fn ncattrename(ncid: c_int, varid: c_int, name: Text, new_name: Text)
        = ncid, 1, |_| nc_rename_att(ncid, varid, name, new_name);
    fn ncattdel(ncid: c_int, varid: c_int, name: Text) = ncid, 1, |_| nc_del_att(ncid, varid, name);
    fn ncvardef(ncid: c_int, name: Text, xtype: nc_type, ndims: c_int, dimids: In<c_int>)
        = ncid, 0, |varid| nc_def_var(ncid, name, xtype, ndims, dimids, varid);
    fn ncvarid(ncid: c_int, name: Text) = ncid, 0, |varid| nc_inq_varid(ncid, name, varid);
    fn ncvarinq(
        ncid: c_int, varid: c_int, name: TextOut, xtype: Out<nc_type>, ndims: Out<c_int>, dimids: Out<c_int>,
        natts: Out<c_int>
    ) = ncid, varid, |_| nc_inq_var(ncid, varid, name, xtype, ndims, dimids, natts);
    fn ncvarrename(ncid: c_int, varid: c_int, name: Text) = ncid, varid, |_| nc_rename_var(ncid, varid, name);
    fn ncvarput1(ncid: c_int, varid: c_int, index: In<c_long>, value: In<c_void>)
        = ncid, 0, |_| status_of(|| transfer::put(ncid, varid, Slab::One(index.cast()), None, value));
    fn ncvarget1(ncid: c_int, varid: c_int, index: In<c_long>, value: Out<c_void>)
        = ncid, 0, |_| status_of(|| transfer::get(ncid, varid, Slab::One(index.cast()), None, value));
    fn ncvarput(ncid: c_int, varid: c_int, start: In<c_long>, count: In<c_long>, values: In<c_void>)
        = ncid, 0, |_| put_slab(ncid, varid, [start, count, In::NULL, In::NULL], values);
    fn ncvarget(ncid: c_int, varid: c_int, start: In<c_long>, count: In<c_long>, values: Out<c_void>)
        = ncid, 0, |_| get_slab(ncid, varid, [start, count, In::NULL, In::NULL], values);
    fn ncvarputs(
        ncid: c_int, varid: c_int, start: In<c_long>, count: In<c_long>, stride: In<c_long>,
        values: In<c_void>
    ) = ncid, 0, |_| put_slab(ncid, varid, [start, count, stride, In::NULL], values);
    fn ncvargets(
        ncid: c_int, varid: c_int, start: In<c_long>, count: In<c_long>, stride: In<c_long>,
        values: Out<c_void>
    ) = ncid, 0, |_| get_slab(ncid, varid, [start, count, stride, In::NULL], values);
    fn ncvarputg(
        ncid: c_int, varid: c_int, start: In<c_long>, count: In<c_long>, stride: In<c_long>, map: In<c_long>,
        values: In<c_void>
    ) = ncid, 0, |_| put_slab(ncid, varid, [start, count, stride, map], values);
    fn ncvargetg(
        ncid: c_int, varid: c_int, start: In<c_long>, count: In<c_long>, stride: In<c_long>, map: In<c_long>,
        values: Out<c_void>
    ) = ncid, 0, |_| get_slab(ncid, varid, [start, count, stride, map], values);
    fn ncrecinq(ncid: c_int, count: Out<c_int>, varids: Out<c_int>, sizes: Out<c_long>)
        = ncid, 0, |found| {
            let status = counted(found, |found| undeclared::nc_inq_rec(ncid, found, varids, sizes.cast()));
            found.get().into_iter().filter(|_| status == 0).for_each(|found| count.set(*found));
            status
        };
    fn ncrecget(ncid: c_int, record: c_long, buffers: Out<Out<c_void>>)
        = ncid, 0, |_| undeclared::nc_get_rec(ncid, record as usize, buffers.as_in());
    fn ncrecput(ncid: c_int, record: c_long, buffers: In<Out<c_void>>)
        = ncid, 0, |_| undeclared::nc_put_rec(ncid, record as usize, buffers);
}
