//! Attributes.

use std::ffi::{c_int, c_void};

use esker_array::Elements;
use esker_netcdf::status::*;
use esker_netcdf::{Attribute, Attributes, FILL_VALUE, Kind, Type, checked_name};

use crate::boundary::{Result, calls, require};
use crate::constants::{NC_DOUBLE, NC_GLOBAL, NC_MAX_NAME};
use crate::place::Place;
use crate::pointers::{In, NameOut, Out, Strings, Text, TextOut, nc_type};
use crate::session::Namespace;
use crate::{convert, elements, table};

/// A longer list has an index, which is quicker than a search.
const SHORT_LIST: usize = 32;

/// The short way to the attributes that were listed last. `None` leaves the call to the usual way.
fn with_listed<T>(ncid: c_int, varid: c_int, call: impl FnOnce(&[Attribute]) -> Option<T>) -> Option<T> {
    table::borrow(ncid, |session| {
        session.state().listed.as_ref().filter(|it| it.0 == (ncid & 0xffff, varid)).and_then(|it| call(&it.1))
    })?
}

/// The same for one of them, whose name needs no normalising.
///
/// # Safety
/// `name` is good for a string.
unsafe fn with_named<T>(
    ncid: c_int,
    varid: c_int,
    name: Text,
    call: impl FnOnce(&Attribute) -> Option<T>,
) -> Option<T> {
    // SAFETY: by this function's contract.
    let name = unsafe { name.bytes() }.filter(|name| name.is_ascii())?;
    with_listed(ncid, varid, |list| call(list.iter().take(SHORT_LIST).find(|it| it.name() == name)?))
}

/// # Safety
/// `name` is good for a string.
pub unsafe fn find(place: &Place, varid: c_int, name: Text) -> Result<Attribute> {
    // SAFETY: by this function's contract.
    let (attributes, name) = (place.attributes(varid)?, unsafe { name.bytes() }.ok_or(EBADNAME)?);
    Ok(attributes.get(name)?.ok_or_else(|| place.absent(name, ENOTATT))?)
}

/// Gives the values as `memory`, or in their own type.
///
/// # Safety
/// `name` is good for a string, and `out` for the attribute's values.
pub unsafe fn get(ncid: c_int, varid: c_int, name: Text, memory: Option<Type>, out: Out<c_void>) -> Result {
    // SAFETY: by this function's contract.
    unsafe {
        let as_it_is = |it: &Attribute| {
            let is_plain = !it.is_empty()
                && !out.is_null()
                && memory.as_ref().is_none_or(|memory| memory == it.datatype());
            is_plain.then(|| elements::to_c(it.datatype(), it.values(), out))
        };
        if let Some(given) = with_named(ncid, varid, name, as_it_is) {
            return given;
        }
        let place = Place::of(ncid)?;
        let attribute = find(&place, varid, name)?;
        let stored = attribute.datatype();
        if attribute.is_empty() || out.is_null() {
            return Ok(());
        }
        match memory {
            Some(memory) if convert::is_needed(stored, &memory, || Ok(place.file.kind()?))? => {
                let fill = place.is_classic().then(|| memory.default_fill().bytes);
                let out = out.cast().slice(attribute.len() * memory.size())?;
                convert::convert(stored, &attribute.values().bytes, &memory, out, fill.as_deref())
            }
            _ => elements::to_c(stored, attribute.values(), out),
        }
    }
}

/// Data mode allows a new value that needs no more of the header than the old one.
fn make_room(place: &Place, attributes: &Attributes, name: &[u8], bytes: usize) -> Result {
    if place.is_defining() {
        return Ok(());
    }
    let room = |bytes: usize| bytes.next_multiple_of(if place.is_classic() { 4 } else { 1 });
    let fits = attributes.get(name)?.is_some_and(|old| room(bytes) <= room(old.values().bytes.len()));
    if fits { Ok(()) } else { place.begin_defining() }
}

pub fn store(place: &Place, varid: c_int, name: &[u8], datatype: &Type, values: &Elements) -> Result {
    place.require_writable()?;
    let attributes = place.attributes(varid)?;
    make_room(place, &attributes, name, values.bytes.len())?;
    if name == FILL_VALUE.as_bytes() && varid != NC_GLOBAL && !place.is_classic() {
        require(values.bytes.len() == datatype.size(), EINVAL)?;
        require(
            place.state().unended.get(&place.group_id()).is_some_and(|ids| ids.contains(&varid)),
            ELATEFILL,
        )?;
    }
    attributes.set(name, datatype, values)?;
    place.changed()
}

/// Stores `len` values as `xtype`. They are of type `memory`, or else already of that type.
///
/// # Safety
/// `name` is good for a string, and `values` for `len` elements. Their strings and lists are good too.
pub unsafe fn put(
    (ncid, varid, name): (c_int, c_int, Text),
    xtype: nc_type,
    len: usize,
    memory: Option<Type>,
    values: In<c_void>,
) -> Result {
    let place = Place::of(ncid)?;
    require(place.file.is_writable() || !place.is_classic(), EPERM)?;
    place.attributes(varid)?;
    require(len <= c_int::MAX as usize && (len == 0 || !values.is_null()), EINVAL)?;
    place.require_writable()?;
    // SAFETY: by this function's contract.
    unsafe {
        let (name, kind) = (name.bytes().ok_or(EBADNAME)?, place.file.kind()?);
        require(name.len() <= NC_MAX_NAME as usize || place.is_classic(), EBADNAME)?;
        require(xtype <= NC_DOUBLE || kind != Kind::Netcdf4Classic, ESTRICTNC3)?;
        let stored = place.datatype(xtype)?;
        require(kind.holds(&stored), EBADTYPE)?;
        let memory = memory.unwrap_or_else(|| stored.clone());
        require((stored == Type::String) == (memory == Type::String), ECHAR)?;
        if !convert::is_needed(&stored, &memory, || Ok(kind))? {
            return store(&place, varid, name, &stored, &elements::from_c(&stored, values, len)?);
        }
        let (source, mut bytes) =
            (elements::bytes_of(&memory, values, len)?, esker_array::zeroed(len * stored.size())?);
        let fill = place.is_classic().then(|| stored.default_fill().bytes);
        let range = convert::convert(&memory, source, &stored, &mut bytes, fill.as_deref());
        store(&place, varid, name, &stored, &bytes.into()).and(range)
    }
}

/// # Safety
/// `name` is good for a string, and the other pointers for one value each.
unsafe fn inquire(ncid: c_int, varid: c_int, name: Text, xtype: Out<nc_type>, len: Out<usize>) -> Result {
    let atomic =
        |it: &Attribute| (!matches!(it.datatype(), Type::User(_))).then(|| (it.datatype().id(), it.len()));
    // SAFETY: by this function's contract.
    unsafe {
        let (id, count) = match with_named(ncid, varid, name, atomic) {
            Some(found) => found,
            None => {
                let place = Place::of(ncid)?;
                find(&place, varid, name).map(|it| (place.type_id(it.datatype()), it.len()))?
            }
        };
        xtype.set(id);
        len.set(count);
        Ok(())
    }
}

calls! {
    fn nc_put_att(ncid: c_int, varid: c_int, name: Text, xtype: nc_type, len: usize, values: In<c_void>) {
        put((ncid, varid, name), xtype, len, None, values)
    }

    fn nc_put_att_text(ncid: c_int, varid: c_int, name: Text, len: usize, text: Text) {
        put((ncid, varid, name), Type::Char.id(), len, None, text.cast())
    }

    fn nc_put_att_string(ncid: c_int, varid: c_int, name: Text, len: usize, strings: Strings) {
        put((ncid, varid, name), Type::String.id(), len, None, strings.cast())
    }

    fn nc_inq_att(ncid: c_int, varid: c_int, name: Text, xtype: Out<nc_type>, len: Out<usize>) {
        inquire(ncid, varid, name, xtype, len)
    }

    fn nc_inq_atttype(ncid: c_int, varid: c_int, name: Text, xtype: Out<nc_type>) {
        inquire(ncid, varid, name, xtype, Out::NULL)
    }

    fn nc_inq_attlen(ncid: c_int, varid: c_int, name: Text, len: Out<usize>) {
        inquire(ncid, varid, name, Out::NULL, len)
    }

    fn nc_inq_attid(ncid: c_int, varid: c_int, name: Text, attnum: Out<c_int>) {
        let place = Place::of(ncid)?;
        let attribute = find(&place, varid, name)?;
        attnum.set_with(|| {
            let list = place.attributes(varid)?.list()?;
            // No listing shows _NCProperties and its like.
            Ok(list.iter().position(|other| other.name() == attribute.name()).ok_or(EATTMETA)? as c_int)
        })
    }

    fn nc_inq_attname(ncid: c_int, varid: c_int, attnum: c_int, name: TextOut) {
        let give = |list: &[Attribute]| list.get(attnum as usize).map(|it| name.set_name(it.name()));
        if with_listed(ncid, varid, give).is_none() {
            give(&Place::of(ncid)?.attribute_list(varid)?).ok_or(ENOTATT)?;
        }
        Ok(())
    }

    fn nc_rename_att(ncid: c_int, varid: c_int, name: Text, new_name: Text) {
        let place = Place::of(ncid)?;
        place.require_writable()?;
        let (attributes, old, new) =
            (place.attributes(varid)?, name.required()?, checked_name(new_name.required()?)?);
        let (found, taken) = (attributes.get(old)?, attributes.get(&new)?.is_some());
        require(!taken || (found.is_none() && place.is_classic()), ENAMEINUSE)?;
        place.require_room(Namespace::AttributesOf(varid), found.ok_or(ENOTATT)?.name(), &new)?;
        attributes.rename(old, new)?;
        place.changed()
    }

    fn nc_del_att(ncid: c_int, varid: c_int, name: Text) {
        let place = Place::of(ncid)?;
        if !place.is_classic() {
            place.require_writable()?;
        }
        place.begin_defining()?;
        Ok(place.attributes(varid)?.delete(name.required()?)?)
    }
}
