//! `H5A`: attributes. An id holds a name, and a transfer after any edit finds what the object then has under it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bstr::{BStr, BString};
use esker_array::{Datatype, Elements, Region};
use esker_hdf5::{Dataspace, Object, TypeSpec};
use parking_lot::Mutex;

use super::Location;
use super::links::encoding_of;
use super::listing::{Index, operator};
use crate::c::*;
use crate::datasets::Space;
use crate::plists::{self, Class, Properties};
use crate::types::{Conversion, Type};

pub struct Attribute {
    pub owner: Location,
    name: Mutex<BString>,
    named_type: Option<Object>,
    encoding: c_int,
    /// What it was when it was opened, and its owner's revision then.
    opened: (Arc<esker_hdf5::Attribute>, (u64, u64)),
}

impl Payload for Attribute {
    const KIND: Kind = Kind::ATTRIBUTE;
    const NOUN: &str = "attribute ID";

    fn close(&self) -> Result {
        self.owner.file.open_attributes.fetch_sub(1, Ordering::Relaxed);
        self.owner.close()
    }
}

/// `H5A_info_t`.
#[derive(Default)]
#[repr(C)]
pub struct Info {
    has_order: bool,
    order: u32,
    encoding: c_int,
    size: hsize_t,
}

type Callback = Option<unsafe extern "C" fn(hid_t, *const c_char, &Info, Address) -> herr_t>;

fn find(owner: &Location, name: &[u8]) -> Result<esker_hdf5::Attribute> {
    let found = owner.object.attribute(name)?;
    found.ok_or_else(|| failure!(ATTR, NOTFOUND, "can't locate attribute: '{}'", BStr::new(name)))
}

fn info_of(owner: &Location, name: &[u8]) -> Result<Info> {
    let (found, has_order) = (find(owner, name)?, owner.object.tracks_attribute_order()?);
    let order = if has_order { found.order } else { 0 };
    Ok(Info { has_order, order, encoding: encoding_of(name), size: found.data.len() as hsize_t })
}

/// The object that an id stands for, which must not be an attribute's.
fn owner(id: hid_t) -> Result<Location> {
    ensure!(Kind::of(id) != Kind::ATTRIBUTE, ARGS, BADTYPE, "location is not valid for an attribute");
    Location::of(id)
}

/// # Safety
/// `path` is good for a string.
unsafe fn owner_at(id: hid_t, path: Text, access: hid_t) -> Result<Location> {
    // SAFETY: by this function's contract.
    owner(id)?.resolve(unsafe { name_of(path, "object name") }?, &*plists::read(access, Class::LinkAccess)?)
}

/// The object and the name that the arguments of a call `by_idx` lead to.
///
/// # Safety
/// `path` is good for a string.
unsafe fn numbered(
    id: hid_t,
    path: Text,
    index: c_int,
    order: c_int,
    number: hsize_t,
    access: hid_t,
) -> Result<(Location, BString)> {
    // SAFETY: by this function's contract.
    let owner = unsafe { owner_at(id, path, access) }?;
    let name = owner.attribute_names(Index::new(index, order)?)?.get(number)?.clone();
    Ok((owner, name))
}

fn open(owner: Location, name: &[u8], access: hid_t, encoding: c_int) -> Result<hid_t> {
    plists::read(access, Class::AttributeAccess)?;
    let (revision, found) = (owner.object.revision()?, Arc::new(find(&owner, name)?));
    let named_type = found.named_type.map(|address| owner.file.engine.object_at(address)).transpose()?;
    owner.file.open_attributes.fetch_add(1, Ordering::Relaxed);
    let encoding = encoding.max(encoding_of(name));
    let name = found.name.clone().into();
    ids::register(Attribute { owner, name, named_type, encoding, opened: (found, revision) })
}

/// An id for one of an object's attributes.
pub fn open_attribute(owner: Location, name: &[u8]) -> Result<hid_t> {
    open(owner, name, DEFAULT, 0)
}

fn type_spec(datatype: &Datatype, named: Option<Object>) -> TypeSpec {
    named.map_or_else(|| datatype.clone().into(), TypeSpec::Named)
}

fn byte_count(space: &Dataspace, size: usize) -> usize {
    (space.element_count() as usize).saturating_mul(size)
}

fn create(
    owner: Location,
    name: &[u8],
    datatype: hid_t,
    space: hid_t,
    creation: hid_t,
    access: hid_t,
) -> Result<hid_t> {
    let (datatype, space) = (ids::get::<Type>(datatype)?, ids::get::<Space>(space)?.extent());
    let (encoding, stored) = (plists::read(creation, Class::AttributeCreate)?.encoding, datatype.stored()?);
    plists::read(access, Class::AttributeAccess)?;
    owner.file.check_writable()?;
    ensure!(owner.object.attribute(name)?.is_none(), ATTR, ALREADYEXISTS, "attribute already exists");
    let zeros = Elements::from(esker_array::zeroed(byte_count(&space, stored.size))?);
    owner.object.set_attribute(
        name,
        &type_spec(&stored, datatype.committed().map(|it| it.object)),
        &space,
        &zeros,
    )?;
    open(owner, name, DEFAULT, encoding)
}

fn delete(owner: &Location, name: &[u8]) -> Result {
    owner.file.listings.attributes.remove(
        &owner.object,
        |it| it == name,
        || {
            ensure!(owner.object.delete_attribute(name)?, ATTR, NOTFOUND, "can't locate attribute");
            Ok(())
        },
    )
}

fn rename(owner: &Location, old: &[u8], new: &[u8]) -> Result {
    if old == new {
        return Ok(());
    }
    owner.object.rename_attribute(old, new)?;
    if owner.file.open_attributes.load(Ordering::Relaxed) > 0 {
        let open = ids::list(Kind::ATTRIBUTE).into_iter().filter_map(ids::find::<Attribute>);
        for attribute in open.filter(|it| it.owner.object == owner.object && *it.name.lock() == old) {
            *attribute.name.lock() = new.into();
        }
    }
    Ok(())
}

/// # Safety
/// The pointers are as `H5Aiterate2` takes them.
unsafe fn iterate(
    id: hid_t,
    owner: &Location,
    index: Index,
    next: Out<hsize_t>,
    callback: Callback,
    data: Address,
) -> Result<herr_t> {
    let (callback, names) = (operator(callback)?, owner.attribute_names(index)?);
    // SAFETY: by this function's contract.
    unsafe {
        let mut at = next.as_in().optional(1).map_or(0, |next| next[0]);
        // An attribute that cannot be read, or that a callback has deleted, does not hide the others.
        let each = |name: &BString| {
            callback(id, terminated(name).as_ptr(), &info_of(owner, name).unwrap_or_default(), data)
        };
        let status = names.iterate(&mut at, |name| Ok(each(name)));
        next.set(at);
        status
    }
}

impl Attribute {
    fn current(&self) -> Result<Arc<esker_hdf5::Attribute>> {
        let (opened, revision) = &self.opened;
        if self.owner.object.revision()? == *revision {
            return Ok(opened.clone());
        }
        let name = self.name.lock().clone();
        let found = find(&self.owner, &name)?;
        let is_same = found.space == opened.space && found.datatype == opened.datatype;
        ensure!(is_same, ATTR, NOTFOUND, "the attribute '{name}' was deleted, and another has its name");
        Ok(found.into())
    }
}

calls! {
    fn H5Acreate2(id: hid_t, name: Text, datatype: hid_t, space: hid_t, creation: hid_t, access: hid_t) -> hid_t
    [ATTR CANTCREATE "unable to synchronously create attribute"] {
        create(owner(id)?, name_of(name, "attr_name")?, datatype, space, creation, access)
    }

    fn H5Acreate1(id: hid_t, name: Text, datatype: hid_t, space: hid_t, creation: hid_t) -> hid_t
    [ATTR CANTINIT "unable to create attribute"] {
        create(owner(id)?, name_of(name, "name")?, datatype, space, creation, DEFAULT)
    }

    fn H5Acreate_by_name(
        id: hid_t, path: Text, name: Text, datatype: hid_t, space: hid_t, creation: hid_t, access: hid_t, link_access: hid_t,
    ) -> hid_t [ATTR CANTCREATE "unable to synchronously create attribute"] {
        create(owner_at(id, path, link_access)?, name_of(name, "attr_name")?, datatype, space, creation, access)
    }

    fn H5Aopen(id: hid_t, name: Text, access: hid_t) -> hid_t [ATTR CANTCREATE "unable to synchronously open attribute"] {
        open(owner(id)?, name_of(name, "name")?, access, 0)
    }

    fn H5Aopen_name(id: hid_t, name: Text) -> hid_t [ATTR CANTOPENOBJ "unable to open attribute"] {
        open(owner(id)?, name_of(name, "name")?, DEFAULT, 0)
    }

    fn H5Aopen_by_name(id: hid_t, path: Text, name: Text, access: hid_t, link_access: hid_t) -> hid_t
    [ATTR CANTOPENOBJ "unable to synchronously open attribute"] {
        open(owner_at(id, path, link_access)?, name_of(name, "name")?, access, 0)
    }

    fn H5Aopen_by_idx(id: hid_t, path: Text, index: c_int, order: c_int, number: hsize_t, access: hid_t, link_access: hid_t) -> hid_t
    [ATTR CANTCREATE "unable to synchronously open attribute"] {
        let (owner, name) = numbered(id, path, index, order, number, link_access)?;
        open(owner, &name, access, 0)
    }

    fn H5Aopen_idx(id: hid_t, number: c_uint) -> hid_t [ATTR CANTOPENOBJ "unable to open attribute"] {
        let owner = owner(id)?;
        let names = owner.attribute_names(Index::BY_CREATION)?;
        open(owner, names.get(number.into())?, DEFAULT, 0)
    }

    fn H5Aclose(id: hid_t) {
        ids::close::<Attribute>(id)
    }

    fn H5Aread(id: hid_t, memory: hid_t, buffer: Out<u8>) [ATTR READERROR "can't synchronously read data"] {
        let (attribute, memory) = (ids::get::<Attribute>(id)?, ids::get::<Type>(memory)?);
        ensure!(!buffer.is_null(), ARGS, BADVALUE, "buf parameter can't be NULL");
        let (found, location) = (attribute.current()?, &attribute.owner);
        let conversion = Conversion { memory: &memory, stored: &found.datatype, location, transfer: &plists::defaults() };
        match buffer.slice(byte_count(&found.space, memory.size()))? {
            [] => {}
            buffer if conversion.is_plain() => buffer.copy_from_slice(&found.data),
            buffer => conversion.to_memory(location.object.attribute_values(&found)?, buffer)?,
        }
        Ok(())
    }

    fn H5Awrite(id: hid_t, memory: hid_t, buffer: In<u8>) [ATTR WRITEERROR "can't synchronously write data"] {
        let (attribute, memory) = (ids::get::<Attribute>(id)?, ids::get::<Type>(memory)?);
        ensure!(!buffer.is_null(), ARGS, BADVALUE, "buf parameter can't be NULL");
        let (found, location) = (attribute.current()?, &attribute.owner);
        let conversion = Conversion { memory: &memory, stored: &found.datatype, location, transfer: &plists::defaults() };
        location.file.check_writable()?;
        let values = match buffer.slice(byte_count(&found.space, memory.size()))? {
            [] => return Ok(()),
            buffer if conversion.is_plain() => buffer.to_vec().into(),
            buffer => {
                let old = conversion.needs_old().then(|| location.object.attribute_values(&found));
                conversion.to_stored(buffer, old.transpose()?)?
            }
        };
        let datatype = type_spec(&found.datatype, attribute.named_type.clone());
        Ok(location.object.modify_attribute(&found.name, &datatype, &found.space, &values)?)
    }

    fn H5Aget_space(id: hid_t) -> hid_t {
        Space::register(ids::get::<Attribute>(id)?.opened.0.space.clone(), Region::All)
    }

    fn H5Aget_type(id: hid_t) -> hid_t {
        let attribute = ids::get::<Attribute>(id)?;
        Type::register(attribute.opened.0.datatype.clone(), attribute.named_type.clone().map(|it| attribute.owner.unnamed(it)))
    }

    fn H5Aget_create_plist(id: hid_t) -> hid_t {
        let encoding = ids::get::<Attribute>(id)?.encoding;
        plists::create(Class::AttributeCreate, Properties { encoding, ..Properties::default() })
    }

    fn H5Aget_name(id: hid_t, size: usize, name: TextOut) -> isize {
        ensure!(size == 0 || !name.is_null(), ARGS, BADVALUE, "buf cannot be NULL if buf_size is non-zero");
        Ok(name.set_cut(&ids::get::<Attribute>(id)?.name.lock(), size))
    }

    fn H5Aget_name_by_idx(id: hid_t, path: Text, index: c_int, order: c_int, number: hsize_t, name: TextOut, size: usize, access: hid_t) -> isize
    [ATTR CANTGET "unable to get name"] {
        ensure!(size == 0 || !name.is_null(), ARGS, BADVALUE, "name cannot be NULL if size is non-zero");
        Ok(name.set_cut(&numbered(id, path, index, order, number, access)?.1, size))
    }

    fn H5Aget_storage_size(id: hid_t) -> hsize_t {
        let attribute = ids::get::<Attribute>(id)?;
        Ok(byte_count(&attribute.opened.0.space, attribute.opened.0.datatype.size) as hsize_t)
    }

    fn H5Aget_info(id: hid_t, info: Out<Info>) [ATTR CANTGET "unable to get attribute info"] {
        let attribute = ids::get::<Attribute>(id)?;
        let name = attribute.name.lock().clone();
        *info.get()? = Info { encoding: attribute.encoding, ..info_of(&attribute.owner, &name)? };
        Ok(())
    }

    fn H5Aget_info_by_name(id: hid_t, path: Text, name: Text, info: Out<Info>, access: hid_t) [ATTR CANTGET "unable to get attribute info"] {
        *info.get()? = info_of(&owner_at(id, path, access)?, name_of(name, "attr_name")?)?;
        Ok(())
    }

    fn H5Aget_info_by_idx(id: hid_t, path: Text, index: c_int, order: c_int, number: hsize_t, info: Out<Info>, access: hid_t)
    [ATTR CANTGET "unable to get attribute info"] {
        let (owner, name) = numbered(id, path, index, order, number, access)?;
        *info.get()? = info_of(&owner, &name)?;
        Ok(())
    }

    fn H5Aget_num_attrs(id: hid_t) -> c_int {
        Ok(Location::of(id)?.object.attribute_count()? as c_int)
    }

    fn H5Aexists(id: hid_t, name: Text) -> htri_t [ATTR CANTGET "can't synchronously check if attribute exists"] {
        Ok(owner(id)?.object.attribute(name_of(name, "attr_name")?)?.is_some().into())
    }

    fn H5Aexists_by_name(id: hid_t, path: Text, name: Text, access: hid_t) -> htri_t
    [ATTR CANTGET "can't synchronously determine if attribute exists by name"] {
        Ok(owner_at(id, path, access)?.object.attribute(name_of(name, "attr_name")?)?.is_some().into())
    }

    fn H5Arename(id: hid_t, old: Text, new: Text) [ATTR CANTRENAME "can't synchronously rename attribute"] {
        rename(&owner(id)?, name_of(old, "old_name")?, name_of(new, "new_name")?)
    }

    fn H5Arename_by_name(id: hid_t, path: Text, old: Text, new: Text, access: hid_t) [ATTR CANTRENAME "can't synchronously rename attribute"] {
        rename(&owner_at(id, path, access)?, name_of(old, "old_name")?, name_of(new, "new_name")?)
    }

    fn H5Adelete(id: hid_t, name: Text) [ATTR CANTDELETE "unable to delete attribute"] {
        delete(&owner(id)?, name_of(name, "name")?)
    }

    fn H5Adelete_by_name(id: hid_t, path: Text, name: Text, access: hid_t) [ATTR CANTDELETE "unable to delete attribute"] {
        delete(&owner_at(id, path, access)?, name_of(name, "attr_name")?)
    }

    fn H5Adelete_by_idx(id: hid_t, path: Text, index: c_int, order: c_int, number: hsize_t, access: hid_t)
    [ATTR CANTDELETE "unable to delete attribute"] {
        numbered(id, path, index, order, number, access).and_then(|(owner, name)| delete(&owner, &name))
    }

    fn H5Aiterate2(id: hid_t, index: c_int, order: c_int, next: Out<hsize_t>, callback: Callback, data: Address) -> herr_t
    [ATTR BADITER "error iterating over attributes"] {
        iterate(id, &owner(id)?, Index::new(index, order)?, next, callback, data)
    }

    fn H5Aiterate_by_name(
        id: hid_t, path: Text, index: c_int, order: c_int, next: Out<hsize_t>, callback: Callback, data: Address, access: hid_t,
    ) -> herr_t [ATTR BADITER "attribute iteration failed"] {
        let owner = owner_at(id, path, access)?;
        owner.with_id(|id| iterate(id, &owner, Index::new(index, order)?, next, callback, data))
    }

    fn H5Aiterate1(
        id: hid_t, next: Out<c_uint>, callback: Option<unsafe extern "C" fn(hid_t, *const c_char, Address) -> herr_t>, data: Address,
    ) -> herr_t [ATTR BADITER "error iterating over attributes"] {
        let (names, callback) = (owner(id)?.attribute_names(Index::BY_CREATION)?, operator(callback)?);
        let mut at = next.as_in().optional(1).map_or(0, |next| next[0].into());
        let status = names.iterate(&mut at, |name| Ok(callback(id, terminated(name).as_ptr(), data)));
        next.set(at as c_uint);
        status
    }
}
