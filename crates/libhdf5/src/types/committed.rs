//! Types that are objects in a file.

use super::{Access, Type};
use crate::c::*;
use crate::files::{self, Location, Opened};
use crate::plists::{self, Class, Properties};

/// Without a path, the object has no name.
fn commit(place: hid_t, path: Option<&[u8]>, id: hid_t, [links, creation, access]: [hid_t; 3]) -> Result {
    let datatype = ids::get::<Type>(id)?;
    ensure!(datatype.committed().is_none(), ARGS, CANTSET, "datatype is already committed");
    let (links, access) =
        (plists::read(links, Class::LinkCreate)?, plists::read(access, Class::DatatypeAccess)?);
    let creation = files::creation_of(&*plists::read(creation, Class::DatatypeCreate)?, false);
    let place = Location::of(place)?;
    ensure!(datatype.access() != Access::Locked, ARGS, BADVALUE, "datatype is immutable");
    let stored = datatype.stored()?;
    let make = |file: &Opened| {
        file.check_writable()?;
        let object = file.engine.create_datatype(&stored)?;
        Ok(object.set_creation(&creation).map(|()| object)?)
    };
    let location = match path {
        Some(path) => place.create(path, &links, &access, |file| make(file))?,
        None => place.unnamed(make(&place.file)?),
    };
    datatype.change_state(|state| (state.committed, state.access) = (Some(location), Access::ReadOnly));
    Ok(())
}

fn open(place: hid_t, path: &[u8], access: hid_t) -> Result<hid_t> {
    let location = Location::of(place)?.resolve(path, &*plists::read(access, Class::DatatypeAccess)?)?;
    Type::register(location.object.named_datatype()?, Some(location))
}

fn require_committed(id: hid_t) -> Result {
    ensure!(ids::get::<Type>(id)?.committed().is_some(), ARGS, BADTYPE, "not a committed datatype");
    Ok(())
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
        let properties = match ids::get::<Type>(id)?.committed() {
            Some(location) => files::properties_of(&location.object)?,
            None => Properties::default(),
        };
        plists::create(Class::DatatypeCreate, properties)
    }

    fn H5Tflush(id: hid_t) {
        require_committed(id).and_then(|()| files::flush_object(id))
    }

    fn H5Trefresh(id: hid_t) {
        require_committed(id).and_then(|()| files::refresh_object(id))
    }
}
