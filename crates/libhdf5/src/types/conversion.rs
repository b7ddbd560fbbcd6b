//! Converting whole buffers: to a file, from a file, and in place.

use std::sync::Arc;

use esker_array::{Class, Datatype, Elements, byte_len, zeroed};

use super::foreign::{self, Function, Shared};
use super::layout::has_pointers;
use super::path::Path;
use super::route::{Heaps, Route};
use super::{Type, datatype};
use crate::c::*;
use crate::files::Location;
use crate::plists::{self, Properties};

/// Moves elements between a type in a program's memory and a type in a file.
pub struct Conversion<'a> {
    pub memory: &'a Type,
    pub stored: &'a Arc<Datatype>,
    /// Any place in the file, for references.
    pub location: &'a Location,
    pub transfer: &'a Properties,
}

fn route<'a>(location: Option<&'a Location>, transfer: &'a Properties) -> Route<'a> {
    let transfer_id = plists::Class::Transfer.default_list();
    Route { from_file: false, to_file: false, location, transfer, transfer_id }
}

/// # Safety
/// As for [`Path::find`].
unsafe fn find<'a>(from: &'a Datatype, to: &'a Datatype, route: &Route<'_>) -> Result<Path<'a>> {
    // SAFETY: by this function's contract.
    unsafe { Path::find(from, to, route) }.under(
        Code::DATATYPE,
        Code::UNSUPPORTED,
        "unable to convert between src and dest datatype",
    )
}

/// # Safety
/// As for [`Path::run`].
unsafe fn load(
    stored: &Datatype,
    elements: &Elements,
    memory: &Type,
    buffer: &mut [u8],
    route: Route<'_>,
) -> Result {
    let (memory, route) = (memory.datatype(), Route { from_file: true, ..route });
    let fits = elements.bytes.len() / stored.size == buffer.len() / memory.size;
    ensure!(fits, ARGS, BADVALUE, "the buffer does not have the size of the elements");
    let mut heaps = Heaps { from: &elements.heap, to: &mut Vec::new() };
    // SAFETY: by this function's contract.
    unsafe { find(stored, &memory, &route)?.run(&elements.bytes, buffer, &route, &mut heaps) }
}

/// # Safety
/// As for [`Path::run`].
unsafe fn store(
    memory: &Type,
    buffer: &[u8],
    stored: &Datatype,
    old: Option<Elements>,
    route: Route<'_>,
) -> Result<Elements> {
    let (memory, route) = (memory.datatype(), Route { to_file: true, ..route });
    // SAFETY: by this function's contract.
    let path = unsafe { find(&memory, stored, &route) }?;
    let len = byte_len(&[(buffer.len() / memory.size) as u64], stored.size)?;
    let mut elements = old.map_or_else(|| zeroed(len).map(Elements::from), Ok)?;
    ensure!(elements.bytes.len() == len, ARGS, BADVALUE, "the buffer does not have the size of the elements");
    // SAFETY: likewise.
    unsafe {
        path.run(buffer, &mut elements.bytes, &route, &mut Heaps { from: &[], to: &mut elements.heap })
    }?;
    Ok(elements)
}

/// Whether the target has a member, at any depth, that the source lacks.
fn leaves_members(from: &Datatype, to: &Datatype) -> bool {
    match (&from.class, &to.class) {
        (Class::Compound(sources), Class::Compound(targets)) => {
            targets.iter().enumerate().any(|(number, target)| {
                // Most programs keep the order.
                let source =
                    sources.get(number).into_iter().chain(sources).find(|source| source.name == target.name);
                source.is_none_or(|source| leaves_members(&source.datatype, &target.datatype))
            })
        }
        (Class::Array { base: from, .. }, Class::Array { base: to, .. }) => leaves_members(from, to),
        _ => false,
    }
}

impl Conversion<'_> {
    /// Whether the bytes are the same on both sides, so that the engine can use the program's buffer.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.memory.with(|memory| memory == self.stored && !has_pointers(memory))
    }

    /// Whether a write leaves part of each stored element as it was, so that it needs the old ones.
    pub fn needs_old(&self) -> bool {
        self.memory.with(|memory| leaves_members(memory, self.stored))
    }

    /// Fills packed elements of the memory type. What they held is the background.
    ///
    /// # Safety
    /// Any conversion that the program registered keeps its contract.
    pub unsafe fn to_memory(&self, elements: Elements, buffer: &mut [u8]) -> Result {
        // SAFETY: by this function's contract.
        unsafe {
            load(self.stored, &elements, self.memory, buffer, route(Some(self.location), self.transfer))
        }
    }

    /// # Safety
    /// `buffer` holds packed elements of the memory type, and each pointer in them is good.
    pub unsafe fn to_stored(&self, buffer: &[u8], old: Option<Elements>) -> Result<Elements> {
        // SAFETY: by this function's contract.
        unsafe { store(self.memory, buffer, self.stored, old, route(Some(self.location), self.transfer)) }
    }
}

/// [`Conversion::to_memory`] for elements that belong to no file.
///
/// # Safety
/// As there.
pub unsafe fn fill_to_memory(
    stored: &Datatype,
    elements: &Elements,
    memory: &Type,
    buffer: &mut [u8],
) -> Result {
    // SAFETY: by this function's contract.
    unsafe { load(stored, elements, memory, buffer, route(None, &plists::defaults())) }
}

/// [`Conversion::to_stored`] for elements that belong to no file.
///
/// # Safety
/// As there.
pub unsafe fn fill_to_stored(memory: &Type, buffer: &[u8], stored: &Datatype) -> Result<Elements> {
    // SAFETY: by this function's contract.
    unsafe { store(memory, buffer, stored, None, route(None, &plists::defaults())) }
}

/// # Safety
/// `buffer` is good for `count` elements of both types, and `background` for as many of the target.
unsafe fn convert(
    types: [hid_t; 2],
    count: usize,
    buffer: Out<u8>,
    background: In<u8>,
    transfer: hid_t,
) -> Result {
    let (from, to, list) =
        (datatype(types[0])?, datatype(types[1])?, plists::read(transfer, plists::Class::Transfer)?);
    let mut route = route(None, &list);
    if transfer != DEFAULT {
        route.transfer_id = transfer;
    }
    let (from_len, to_len) = (byte_len(&[count as u64], from.size)?, byte_len(&[count as u64], to.size)?);
    // SAFETY: by this function's contract.
    unsafe {
        let path = Path::find(&from, &to, &route).under(
            Code::DATATYPE,
            Code::CANTINIT,
            "unable to convert between src and dst data types",
        )?;
        if path.is_copy() {
            return Ok(());
        }
        let input = buffer.as_in().slice(from_len)?.to_vec();
        if path.needs_background() && background.raw() != buffer.raw() {
            match background.optional(to_len) {
                Some(background) => buffer.slice(to_len)?.copy_from_slice(background),
                None => buffer.slice(to_len)?.fill(0),
            }
        }
        let output = buffer.slice(to_len)?;
        path.run(&input, output, &route, &mut Heaps { from: &[], to: &mut Vec::new() }).under(
            Code::DATATYPE,
            Code::CANTINIT,
            "data type conversion failed",
        )
    }
}

/// What `H5Tfind` gives for each of the library's own conversions.
unsafe extern "C" fn built_in(
    from: hid_t,
    to: hid_t,
    _: *mut Shared,
    count: usize,
    stride: usize,
    background_stride: usize,
    buffer: *mut u8,
    background: *mut u8,
    transfer: hid_t,
) -> herr_t {
    crate::boundary::enter(
        "H5Tconvert",
        true,
        -1,
        |failure| failure,
        || {
            ensure!(
                stride == 0 && background_stride == 0,
                FUNC,
                UNSUPPORTED,
                "Esker does not support strides here"
            );
            // SAFETY: the caller keeps the contract of a conversion function.
            unsafe { convert([from, to], count, buffer.into(), background.cast_const().into(), transfer) }
                .map(|()| 0)
        },
    )
}

calls! {
    fn H5Tconvert(from: hid_t, to: hid_t, count: usize, buffer: Out<u8>, background: In<u8>, transfer: hid_t) {
        convert([from, to], count, buffer, background, transfer)
    }

    fn H5Tfind(from: hid_t, to: hid_t, shared: Out<*mut Shared>) -> Address {
        let (from, to, shared, list) = (datatype(from)?, datatype(to)?, shared.get()?, plists::defaults());
        let path = Path::find(&from, &to, &route(None, &list))
            .under(Code::DATATYPE, Code::NOTFOUND, "conversion function not found")?;
        let function;
        (function, *shared) = match path.foreign() {
            Some(foreign) => foreign.parts(),
            None => (built_in as Function, foreign::built_in_data(path.needs_background())),
        };
        Ok(function as Address)
    }

    fn H5Tcompiler_conv(from: hid_t, to: hid_t) -> htri_t {
        let (from, to) = (datatype(from)?, datatype(to)?);
        Ok(match Path::find(&from, &to, &route(None, &plists::defaults()))?.foreign() {
            Some(foreign) => foreign.is_hard(),
            None => super::native::is_native(&from) && super::native::is_native(&to),
        }
        .into())
    }
}
