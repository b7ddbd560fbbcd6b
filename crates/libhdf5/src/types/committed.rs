//! Types that are objects in a file.

use super::{Access, Type};
use crate::c::*;
use crate::files::Location;
use crate::plists::{self, Class, Properties};

/// Without a path, the object has no name.
fn commit(place: hid_t, path: Option<&[u8]>, id: hid_t, [links, creation, access]: [hid_t; 3]) -> Result {
    let datatype = ids::get::<Type>(id)?;
    ensure!(datatype.committed().is_none(), ARGS, CANTSET, "datatype is already committed");
    let (links, access) =
        (plists::read(links, Class::LinkCreate)?, plists::read(access, Class::DatatypeAccess)?);
    plists::read(creation, Class::DatatypeCreate)?;
    let place = Location::of(place)?;
    ensure!(datatype.access() != Access::Locked, ARGS, BADVALUE, "datatype is immutable");
    let stored = datatype.stored()?;
    let location = match path {
        Some(path) => {
            place.create(path, &links, &access, |file| Ok(file.engine.create_datatype(&stored)?))?
        }
        None => place.unnamed(place.file.engine.create_datatype(&stored)?),
    };
    datatype.change_state(|state| (state.committed, state.access) = (Some(location), Access::ReadOnly));
    Ok(())
}

fn open(place: hid_t, path: &[u8], access: hid_t) -> Result<hid_t> {
    let location = Location::of(place)?.resolve(path, &*plists::read(access, Class::DatatypeAccess)?)?;
    Type::register(location.object.named_datatype()?, Some(location))
}

fn location(id: hid_t) -> Result<Location> {
    ids::get::<Type>(id)?.committed().ok_or_else(|| failure!(ARGS, BADTYPE, "not a committed datatype"))
}

calls! {
    fn H5Tcommit1(place: hid_t, name: Text, id: hid_t) [DATATYPE CANTINIT "unable to commit datatype"] {
        commit(place, Some(name_of(name, "name")?), id, [DEFAULT; 3])
    }

    fn H5Tcommit2(place: hid_t, name: Text, id: hid_t, links: hid_t, creation: hid_t, access: hid_t)
    [DATATYPE CANTINIT "unable to commit datatype synchronously"] {
        commit(place, Some(name_of(name, "name")?), id, [links, creation, access])
    }

    fn H5Tcommit_anon(place: hid_t, id: hid_t, creation: hid_t, access: hid_t)
    [DATATYPE CANTINIT "unable to commit datatype"] {
        commit(place, None, id, [DEFAULT, creation, access])
    }

    fn H5Tcommitted(id: hid_t) -> htri_t {
        Ok(ids::get::<Type>(id)?.committed().is_some().into())
    }

    fn H5Topen1(place: hid_t, name: Text) -> hid_t [DATATYPE CANTOPENOBJ "unable to open named datatype"] {
        open(place, name_of(name, "name")?, DEFAULT)
    }

    fn H5Topen2(place: hid_t, name: Text, access: hid_t) -> hid_t
    [DATATYPE CANTOPENOBJ "unable to open named datatype synchronously"] {
        open(place, name_of(name, "name")?, access)
    }

    fn H5Tget_create_plist(id: hid_t) -> hid_t {
        let mut properties = Properties::default();
        if let Some(Location { object, .. }) = ids::get::<Type>(id)?.committed() {
            properties.tracks_times = object.tracks_times()?;
            properties.attribute_order = if object.tracks_attribute_order()? { 3 } else { 0 };
        }
        plists::create(Class::DatatypeCreate, properties)
    }

    fn H5Tflush(id: hid_t) {
        let engine = &location(id)?.file.engine;
        Ok(if engine.is_writable() { engine.commit() } else { Ok(()) }?)
    }

    fn H5Trefresh(id: hid_t) {
        let engine = &location(id)?.file.engine;
        Ok(if engine.is_writable() { Ok(()) } else { engine.refresh().map(drop) }?)
    }
}
