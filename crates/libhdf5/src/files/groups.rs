//! `H5G`: groups. The old calls on links that have its prefix are with the links and the objects.

use esker_hdf5::LinkStorage;

use super::listing::Index;
use super::{Location, creation, creation_of, flush_object, objects, properties_of, refresh_object};
use crate::c::*;
use crate::plists::{self, Class, Properties};

pub struct Group(pub Location);

impl Payload for Group {
    const KIND: Kind = Kind::GROUP;
    const NOUN: &str = "group ID";

    fn close(&self) -> Result {
        self.0.close()
    }
}

/// `H5G_info_t`.
#[repr(C)]
pub struct Info {
    storage: c_int,
    links: hsize_t,
    next_order: i64,
    is_covered: bool,
}

impl Info {
    fn of(location: &Location) -> Result<Self> {
        let group = location.group()?;
        Ok(Self {
            storage: match group.link_storage()? {
                LinkStorage::SymbolTable => 0,
                LinkStorage::Compact => 1,
                LinkStorage::Dense => 2,
            },
            links: group.link_total()?,
            next_order: group.next_link_order()?.unwrap_or(0) as i64,
            is_covered: location.file.mounts.on(&location.object).is_some(),
        })
    }
}

fn create(
    id: hid_t,
    name: &[u8],
    link_creation: &Properties,
    list: &Properties,
    access: &Properties,
) -> Result<hid_t> {
    let make = |file: &_| creation::group(std::sync::Arc::as_ref(file), &creation_of(list, true));
    ids::register(Group(Location::of(id)?.create(name, link_creation, access, make)?))
}

fn open(id: hid_t, name: &[u8], access: &Properties) -> Result<hid_t> {
    let location = Location::of(id)?.resolve(name, access)?;
    location.group()?;
    ids::register(Group(location))
}

calls! {
    fn H5Gcreate2(id: hid_t, name: Text, link_creation: hid_t, creation: hid_t, access: hid_t) -> hid_t
    [SYM CANTCREATE "unable to synchronously create group"] {
        let link_creation = plists::read(link_creation, Class::LinkCreate)?;
        let (creation, access) = (plists::read(creation, Class::GroupCreate)?, plists::read(access, Class::GroupAccess)?);
        create(id, name_of(name, "name")?, &link_creation, &creation, &access)
    }

    fn H5Gcreate1(id: hid_t, name: Text, size_hint: usize) -> hid_t [SYM CANTINIT "unable to create group"] {
        let defaults = plists::defaults();
        create(id, name_of(name, "name")?, &defaults, &defaults, &defaults)
    }

    fn H5Gcreate_anon(id: hid_t, list: hid_t, access: hid_t) -> hid_t [SYM CANTINIT "unable to create group"] {
        let (location, list) = (Location::of(id)?, plists::read(list, Class::GroupCreate)?);
        plists::read(access, Class::GroupAccess)?;
        ids::register(Group(location.unnamed(creation::group(&location.file, &creation_of(&list, true))?)))
    }

    fn H5Gopen2(id: hid_t, name: Text, access: hid_t) -> hid_t [SYM CANTCREATE "unable to synchronously open group"] {
        open(id, name_of(name, "name")?, &*plists::read(access, Class::GroupAccess)?)
    }

    fn H5Gopen1(id: hid_t, name: Text) -> hid_t [SYM CANTOPENOBJ "unable to open group"] {
        open(id, name_of(name, "name")?, &plists::defaults())
    }

    fn H5Gclose(id: hid_t) {
        ids::close::<Group>(id)
    }

    fn H5Gget_create_plist(id: hid_t) -> hid_t {
        plists::create(Class::GroupCreate, properties_of(&ids::get::<Group>(id)?.0.object)?)
    }

    fn H5Gget_info(id: hid_t, info: Out<Info>) [SYM CANTGET "unable to synchronously get group info"] {
        *info.get()? = Info::of(&Location::of(id)?)?;
        Ok(())
    }

    fn H5Gget_info_by_name(id: hid_t, name: Text, info: Out<Info>, access: hid_t)
    [SYM CANTGET "can't synchronously retrieve group info"] {
        *info.get()? = Info::of(&Location::at(id, name, access)?)?;
        Ok(())
    }

    fn H5Gget_info_by_idx(id: hid_t, name: Text, index: c_int, order: c_int, number: hsize_t, info: Out<Info>, access: hid_t)
    [SYM CANTGET "can't synchronously retrieve group info"] {
        *info.get()? = Info::of(&objects::numbered(id, name, Index::new(index, order)?, number, access)?)?;
        Ok(())
    }

    fn H5Gget_num_objs(id: hid_t, count: Out<hsize_t>) [SYM CANTGET "unable to get group info"] {
        *count.get()? = Location::of(id)?.group()?.link_total()?;
        Ok(())
    }

    fn H5Gflush(id: hid_t) [SYM CANTFLUSH "unable to flush group"] {
        ids::get::<Group>(id).and_then(|_| flush_object(id))
    }

    fn H5Grefresh(id: hid_t) [SYM CANTLOAD "unable to refresh group"] {
        ids::get::<Group>(id).and_then(|_| refresh_object(id))
    }
}
