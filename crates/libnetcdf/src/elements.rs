//! Elements as a C program holds them: a string is a pointer, and a list is a length and a pointer.

#![allow(non_camel_case_types, reason = "the headers take these names")]

use std::ffi::{c_int, c_void};

use esker_array::{Elements, Slot, zeroed};
use esker_netcdf::status::{EINVAL, ENOMEM};
use esker_netcdf::{Type, TypeClass};

use crate::boundary::{Result, calls, require};
use crate::place::Place;
use crate::pointers::{In, Out, TextOut, allocate, duplicate_text, nc_type};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct nc_vlen_t {
    len: usize,
    p: Out<c_void>,
}

/// What the one pointer-bearing part of an element is.
enum Part<'a> {
    String,
    List(&'a Type),
}

/// A run of an element's bytes, at its offsets in C and in [`Elements`]. A run that is no part is copied as it is.
struct Run<'a> {
    in_c: usize,
    in_slots: usize,
    len: usize,
    part: Option<Part<'a>>,
}

/// Lays an element out as runs, once for all the elements of a call.
fn runs(datatype: &Type) -> Vec<Run<'_>> {
    fn add<'a>(datatype: &'a Type, count: usize, in_c: usize, in_slots: usize, all: &mut Vec<Run<'a>>) {
        let (len, size) = (datatype.c_size(), datatype.size());
        if !datatype.has_slots() {
            return all.push(Run { in_c, in_slots, len: count * len, part: None });
        }
        for (in_c, in_slots) in (0..count).map(|at| (in_c + at * len, in_slots + at * size)) {
            let Type::User(user) = datatype else {
                all.push(Run { in_c, in_slots, len, part: Some(Part::String) });
                continue;
            };
            match user.class() {
                TypeClass::Vlen { base } => {
                    all.push(Run { in_c, in_slots, len, part: Some(Part::List(base)) })
                }
                TypeClass::Compound { fields, .. } => {
                    for (at, field) in fields.iter().enumerate() {
                        let (count, offset) = (field.shape.iter().product::<u64>(), user.field_offset(at));
                        add(
                            &field.datatype,
                            count as usize,
                            in_c + field.offset,
                            in_slots + offset.unwrap_or(0),
                            all,
                        );
                    }
                }
                TypeClass::Enum { .. } | TypeClass::Opaque { .. } => {}
            }
        }
    }
    let mut all = Vec::new();
    add(datatype, 1, 0, 0, &mut all);
    all
}

/// The pointer or the list at the start of `bytes`.
///
/// # Safety
/// Any bits are a `T`.
unsafe fn load<T: Copy>(bytes: &[u8]) -> T {
    // SAFETY: the bytes are enough for a `T`, and any bits are one.
    unsafe { bytes[..size_of::<T>()].as_ptr().cast::<T>().read_unaligned() }
}

fn store<T>(bytes: &mut [u8], value: T) {
    // SAFETY: the bytes are enough for a `T`.
    unsafe { bytes[..size_of::<T>()].as_mut_ptr().cast::<T>().write_unaligned(value) }
}

/// # Safety
/// `values` is good for `count` elements, which nothing changes during `'a`.
pub unsafe fn bytes_of<'a>(datatype: &Type, values: In<c_void>, count: usize) -> Result<&'a [u8]> {
    // SAFETY: by this function's contract.
    unsafe { values.cast().slice(count.checked_mul(datatype.c_size()).ok_or(ENOMEM)?) }
}

/// # Safety
/// The strings and lists of the elements in `source` are good.
unsafe fn gather(datatype: &Type, source: &[u8], heap: &mut Vec<u8>) -> Result<Vec<u8>> {
    if !datatype.has_slots() {
        return Ok(source.to_vec());
    }
    let (runs, size) = (runs(datatype), datatype.size());
    let mut bytes = zeroed(source.len() / datatype.c_size() * size)?;
    // SAFETY: by this function's contract.
    unsafe {
        for (source, target) in source.chunks_exact(datatype.c_size()).zip(bytes.chunks_exact_mut(size)) {
            for run in &runs {
                let (source, target) = (&source[run.in_c..][..run.len], &mut target[run.in_slots..]);
                let mut put = |count: usize, items: &[u8], heap: &mut Vec<u8>| {
                    require(u32::try_from(count).is_ok(), EINVAL)?;
                    Slot { count, offset: heap.len() }.put(&mut target[..Type::String.size()]);
                    heap.extend_from_slice(items);
                    Result::Ok(())
                };
                match run.part {
                    None => target[..run.len].copy_from_slice(source),
                    Some(Part::String) => {
                        load::<TextOut>(source)
                            .as_in()
                            .bytes()
                            .map_or(Ok(()), |text| put(text.len(), text, heap))?;
                    }
                    Some(Part::List(base)) => match load(source) {
                        nc_vlen_t { len: 0, .. } => {}
                        nc_vlen_t { len, p } => {
                            put(len, &gather(base, bytes_of(base, p.as_in(), len)?, heap)?, heap)?
                        }
                    },
                }
            }
        }
        Ok(bytes)
    }
}

/// # Safety
/// `values` is good for `count` elements. Their strings and lists are good too.
pub unsafe fn from_c(datatype: &Type, values: In<c_void>, count: usize) -> Result<Elements> {
    let mut heap = Vec::new();
    // SAFETY: by this function's contract.
    Ok(Elements { bytes: unsafe { gather(datatype, bytes_of(datatype, values, count)?, &mut heap) }?, heap })
}

/// # Safety
/// `out` is good for as many elements as `source` has.
unsafe fn scatter(datatype: &Type, source: &[u8], all: &Elements, out: Out<c_void>) -> Result {
    // SAFETY: by this function's contract.
    let out = unsafe { out.cast().slice(source.len() / datatype.size() * datatype.c_size()) }?;
    if !datatype.has_slots() {
        out.copy_from_slice(source);
        return Ok(());
    }
    let runs = runs(datatype);
    for (source, target) in source.chunks_exact(datatype.size()).zip(out.chunks_exact_mut(datatype.c_size()))
    {
        for run in &runs {
            let (source, target) = (&source[run.in_slots..], &mut target[run.in_c..][..run.len]);
            match run.part {
                None => target.copy_from_slice(&source[..run.len]),
                Some(Part::String) => {
                    store(target, all.items(source, 1).map_or(Ok(Out::NULL), duplicate_text)?)
                }
                Some(Part::List(base)) => {
                    let items = all.items(source, base.size()).unwrap_or_default();
                    let len = items.len() / base.size();
                    let p = if len == 0 { Out::NULL } else { allocate::<u8>(len * base.c_size())?.cast() };
                    store(target, nc_vlen_t { len, p });
                    // SAFETY: `p` was allocated for these items.
                    unsafe { scatter(base, items, all, p) }?;
                }
            }
        }
    }
    Ok(())
}

/// Strings and lists go to memory from `malloc`, which the caller frees.
///
/// # Safety
/// `out` is good for as many elements as `values` has.
pub unsafe fn to_c(datatype: &Type, values: &Elements, out: Out<c_void>) -> Result {
    // SAFETY: by this function's contract.
    unsafe { scatter(datatype, &values.bytes, values, out) }
}

/// Frees what elements point to.
///
/// # Safety
/// `values` is good for `count` elements. Their strings and lists come from `malloc`, and are not used again.
unsafe fn reclaim(datatype: &Type, values: Out<c_void>, count: usize) -> Result {
    // SAFETY: by this function's contract.
    unsafe {
        let (bytes, runs) = (bytes_of(datatype, values.as_in(), count)?, runs(datatype));
        for element in bytes.chunks_exact(datatype.c_size()).take_while(|_| datatype.has_slots()) {
            for run in &runs {
                match run.part {
                    None => {}
                    Some(Part::String) => load::<TextOut>(&element[run.in_c..]).free(),
                    Some(Part::List(base)) => {
                        let nc_vlen_t { len, p } = load(&element[run.in_c..]);
                        if len > 0 {
                            reclaim(base, p, len)?;
                            p.free();
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

fn datatype(ncid: c_int, xtype: nc_type) -> Result<Type> {
    Place::of(ncid)?.datatype(xtype)
}

calls! {
    fn nc_free_string(count: usize, strings: Out<TextOut>) {
        reclaim(&Type::String, strings.cast(), count)
    }

    fn nc_free_vlen(list: Out<nc_vlen_t>) {
        list.get().map(|list| list.p.free())
    }

    fn nc_free_vlens(count: usize, lists: Out<nc_vlen_t>) {
        lists.slice(count).map(|lists| lists.iter().for_each(|list| list.p.free()))
    }

    /// Frees what the elements point to, at any depth.
    fn nc_reclaim_data(ncid: c_int, xtype: nc_type, values: Out<c_void>, count: usize) {
        reclaim(&datatype(ncid, xtype)?, values, count)
    }

    /// Frees the elements too.
    fn nc_reclaim_data_all(ncid: c_int, xtype: nc_type, values: Out<c_void>, count: usize) {
        reclaim(&datatype(ncid, xtype)?, values, count).map(|()| values.free())
    }

    /// Copies the elements and what they point to.
    fn nc_copy_data(ncid: c_int, xtype: nc_type, values: In<c_void>, count: usize, copy: Out<c_void>) {
        let datatype = datatype(ncid, xtype)?;
        to_c(&datatype, &from_c(&datatype, values, count)?, copy)
    }

    /// Allocates the copy too.
    fn nc_copy_data_all(
        ncid: c_int, xtype: nc_type, values: In<c_void>, count: usize, copy: Out<Out<c_void>>,
    ) {
        let datatype = datatype(ncid, xtype)?;
        let elements = from_c(&datatype, values, count)?;
        copy.set_with(|| {
            let memory =
                if count == 0 { Out::NULL } else { allocate::<u8>(count * datatype.c_size())?.cast() };
            to_c(&datatype, &elements, memory).map(|()| memory)
        })
    }

    /// For Fortran, which cannot make an nc_vlen_t. The items are not copied.
    fn nc_put_vlen_element(ncid: c_int, xtype: c_int, element: Out<c_void>, len: usize, items: In<c_void>) {
        Place::of(ncid)?.require_netcdf4()?;
        element.cast().set(nc_vlen_t { len, p: items.raw().cast_mut().into() });
        Ok(())
    }

    fn nc_get_vlen_element(
        ncid: c_int, xtype: c_int, element: In<c_void>, len: Out<usize>, items: Out<c_void>,
    ) {
        Place::of(ncid)?.require_netcdf4()?;
        let (datatype, list) =
            (datatype(ncid, xtype)?, load::<nc_vlen_t>(element.cast().slice(size_of::<nc_vlen_t>())?));
        let [Run { part: Some(Part::List(base)), .. }] = runs(&datatype)[..] else {
            return Err(esker_netcdf::status::EBADTYPE.into());
        };
        len.set(list.len);
        items.cast().fill(bytes_of(base, list.p.as_in(), list.len)?.iter().copied());
        Ok(())
    }
}
