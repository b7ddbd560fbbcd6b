//! References: the old kinds, which are the file's own bytes, and `H5R_ref_t`, which points to a [`Referred`].

use std::sync::{Arc, OnceLock};

use esker_array::convert::Converter;
use esker_array::datatype::ReferenceKind;
use esker_array::{Datatype, Elements};
use esker_hdf5::{Reference, Referent};

use super::layout::{REFERENCE_SIZE, word};
use super::route::Route;
use crate::c::*;
use crate::datasets::Space;
use crate::files::{self, Location, Opened};
use crate::plists::{self, Class, Properties};

/// `H5R_type_t`.
const OLD_OBJECT: c_int = 0;
const OLD_REGION: c_int = 1;
const OBJECT: c_int = 2;
const REGION: c_int = 3;
const ATTRIBUTE: c_int = 4;

/// `H5R_ref_t`. Its first word points to a [`Referred`], and its second is the complement of that. All zeros is the
/// null reference.
type Opaque = [u8; REFERENCE_SIZE];

#[derive(Clone)]
struct Referred {
    reference: Reference,
    /// The file that the reference was made in or read from.
    home: Arc<Opened>,
    /// The file that it names, once that has been opened.
    other: OnceLock<Arc<Opened>>,
}

fn pointer(element: &[u8]) -> Result<*mut Referred> {
    let (pointer, check) = (word(element), word(&element[size_of::<usize>()..]));
    ensure!(pointer == !check || pointer | check == 0, ARGS, BADVALUE, "invalid reference type");
    Ok(pointer as *mut Referred)
}

impl Referred {
    fn new(reference: Reference, place: &Location) -> Self {
        Self { reference, home: place.file.clone(), other: OnceLock::new() }
    }

    fn kind(&self) -> c_int {
        match self.reference.referent {
            Referent::Object => OBJECT,
            Referent::Region(_) => REGION,
            Referent::Attribute(_) => ATTRIBUTE,
        }
    }

    /// # Safety
    /// `element` is an `H5R_ref_t` that is not destroyed during `'a`.
    unsafe fn at<'a>(element: &[u8]) -> Result<Option<&'a Self>> {
        // SAFETY: by this function's contract.
        Ok(unsafe { pointer(element)?.as_ref() })
    }

    /// # Safety
    /// As for [`Self::at`].
    unsafe fn of<'a>(pointer: In<Opaque>) -> Result<&'a Self> {
        // SAFETY: by this function's contract.
        unsafe { Self::at(&pointer.slice(1)?[0]) }?
            .ok_or_else(|| failure!(REFERENCE, BADVALUE, "the reference is null"))
    }

    fn lend(referred: Option<Self>, element: &mut [u8]) {
        element.fill(0);
        if let Some(referred) = referred {
            let pointer = Box::into_raw(Box::new(referred)) as usize;
            let words = [pointer, !pointer].map(usize::to_ne_bytes);
            element[..size_of_val(&words)].copy_from_slice(words.as_flattened());
        }
    }

    fn file_name(&self) -> &[u8] {
        self.reference.file.as_ref().unwrap_or(&self.home.name)
    }

    /// `access` is the list for another file.
    fn open(&self, access: hid_t) -> Result<Location> {
        let file = match (&self.reference.file, self.other.get()) {
            (None, _) => &self.home,
            (_, Some(other)) => other,
            (Some(name), None) => {
                let mut links = Properties::default();
                if access != DEFAULT {
                    links.external_link_access =
                        Some(Arc::new((*plists::read(access, Class::FileAccess)?).clone()));
                }
                let other = self.home.root().linked_file(name, &links)?;
                self.other.get_or_init(|| other)
            }
        };
        file.root().at_address(self.reference.address)
    }

    fn region(&self, access: hid_t) -> Result<hid_t> {
        let Referent::Region(region) = &self.reference.referent else {
            return fail!(ARGS, BADVALUE, "invalid reference type");
        };
        Space::register(self.open(access)?.object.into_dataset()?.space()?, region.clone())
    }

    fn attribute_name(&self) -> Result<&[u8]> {
        let Referent::Attribute(name) = &self.reference.referent else {
            return fail!(ARGS, BADVALUE, "invalid reference type");
        };
        Ok(name)
    }

    /// `H5O_type_t`.
    fn object_kind(&self, access: hid_t) -> Result<c_int> {
        Ok(match self.open(access)?.object.kind()? {
            esker_hdf5::Kind::Group => 0,
            esker_hdf5::Kind::Dataset => 1,
            _ => 2,
        })
    }

    /// # Safety
    /// `out` is good for `room` bytes.
    unsafe fn object_name(&self, access: hid_t, out: TextOut, room: usize) -> Result<isize> {
        let name = self.open(access)?.path()?.unwrap_or_default();
        // SAFETY: by this function's contract.
        Ok(unsafe { out.set_cut(&name, room) })
    }
}

/// # Safety
/// `element` is an `H5R_ref_t` that is not used again.
pub unsafe fn destroy(element: &[u8]) -> Result {
    let pointer = pointer(element)?;
    if pointer.is_null() {
        return Ok(());
    }
    // SAFETY: by this function's contract.
    let referred = unsafe { Box::from_raw(pointer) };
    referred
        .other
        .get()
        .into_iter()
        .chain([&referred.home])
        .try_for_each(|file| file.close_if_last().map(drop))
}

/// Converts one reference of any kind to one of the revised kind.
///
/// # Safety
/// A source in memory is a good reference.
pub unsafe fn convert(
    source: (ReferenceKind, &[u8]),
    target: (ReferenceKind, &mut [u8]),
    route: &Route<'_>,
) -> Result {
    let place =
        || route.location.ok_or_else(|| failure!(REFERENCE, BADVALUE, "the reference belongs to no file"));
    let referred = match source.0 {
        _ if source.1.iter().all(|&byte| byte == 0) => None,
        // SAFETY: by this function's contract.
        ReferenceKind::Revised(_) if !route.from_file => unsafe { Referred::at(source.1) }?.cloned(),
        kind => {
            let place = place()?;
            place.file.engine.decode_reference(kind, source.1)?.map(|found| Referred::new(found, place))
        }
    };
    match referred {
        Some(referred) if route.to_file => {
            let (file, mut reference) = (&place()?.file, referred.reference.clone());
            let engine = &file.engine;
            if *engine != referred.home.engine {
                let is_here = reference.file.as_ref().is_some_and(|name| *name == file.name);
                reference.file = (!is_here).then(|| referred.file_name().into());
            }
            let element = engine.encode_reference(target.0, &reference)?;
            target.1.fill(0);
            target.1[..element.len()].copy_from_slice(&element);
        }
        referred => Referred::lend(referred, target.1),
    }
    Ok(())
}

/// In the order of their numbers.
static OLD_KINDS: [(ReferenceKind, Datatype); 2] = [
    (ReferenceKind::Object, Datatype::OBJECT_REFERENCE),
    (ReferenceKind::Region, Datatype::REGION_REFERENCE),
];

fn old_kind(kind: c_int) -> Result<&'static (ReferenceKind, Datatype)> {
    OLD_KINDS.get(kind as usize).ok_or_else(|| failure!(ARGS, BADVALUE, "invalid reference type"))
}

/// # Safety
/// `element` is good for a reference of that old kind.
unsafe fn old(place: hid_t, kind: c_int, element: In<u8>) -> Result<Referred> {
    let ((kind, in_memory), place) = (old_kind(kind)?, Location::of(place)?);
    // SAFETY: by this function's contract.
    let element = Elements::from(unsafe { element.slice(in_memory.size) }?.to_vec());
    let engine = &place.file.engine;
    let stored = Converter::new(in_memory, &engine.fitted(in_memory))?.convert(&element)?;
    let reference = engine
        .decode_reference(*kind, &stored.bytes)
        .map_err(Failure::from)
        .and_then(|found| found.ok_or_else(|| failure!(ARGS, BADVALUE, "undefined reference pointer")));
    Ok(Referred::new(
        reference.under(Code::REFERENCE, Code::CANTDECODE, "unable to get object token")?,
        &place,
    ))
}

fn region_of(space: hid_t) -> Result<Referent> {
    Ok(Referent::Region(ids::get::<Space>(space)?.region()?))
}

/// # Safety
/// `name` is good for a string.
unsafe fn refer(place: hid_t, name: Text, access: hid_t, referent: Referent) -> Result<Referred> {
    // SAFETY: by this function's contract.
    let (name, access) = (unsafe { name_of(name, "name") }?, plists::read(access, Class::LinkAccess)?);
    let location = Location::of(place)?.resolve(name, &access).under(
        Code::REFERENCE,
        Code::CANTGET,
        "unable to retrieve object token",
    )?;
    Ok(Referred::new(Reference::to(&location.object, referent), &location))
}

/// # Safety
/// `out` is good for an `H5R_ref_t`.
unsafe fn give(referred: Referred, out: Out<Opaque>) -> Result {
    // SAFETY: by this function's contract.
    unsafe { out.get() }.map(|out| Referred::lend(Some(referred), out))
}

calls! {
    fn H5Rcreate(out: Out<u8>, place: hid_t, name: Text, kind: c_int, space: hid_t) {
        let referent = if kind == OLD_REGION { region_of(space)? } else { Referent::Object };
        let ((kind, in_memory), referred) = (old_kind(kind)?, refer(place, name, DEFAULT, referent)?);
        let engine = &referred.home.engine;
        let stored = engine.encode_reference(*kind, &referred.reference)?;
        Ok(Converter::new(&engine.fitted(in_memory), in_memory)?.convert_into(&stored, out.slice(in_memory.size)?)?)
    }

    fn H5Rdereference1(place: hid_t, kind: c_int, element: In<u8>) -> hid_t
    [REFERENCE CANTOPENOBJ "unable to open object by token"] {
        old(place, kind, element)?.open(DEFAULT)?.register()
    }

    fn H5Rdereference2(place: hid_t, access: hid_t, kind: c_int, element: In<u8>) -> hid_t {
        let location = old(place, kind, element)?.open(DEFAULT);
        location.under(Code::REFERENCE, Code::CANTOPENOBJ, "unable to open object by token")?.register()
    }

    fn H5Rget_region(place: hid_t, kind: c_int, element: In<u8>) -> hid_t {
        old(place, kind, element)?.region(DEFAULT)
    }

    fn H5Rget_obj_type1(place: hid_t, kind: c_int, element: In<u8>) -> c_int {
        old(place, kind, element)?.object_kind(DEFAULT)
    }

    fn H5Rget_obj_type2(place: hid_t, kind: c_int, element: In<u8>, out: Out<c_int>) {
        old(place, kind, element)?.object_kind(DEFAULT).map(|kind| out.set(kind))
    }

    fn H5Rget_name(place: hid_t, kind: c_int, element: In<u8>, out: TextOut, room: usize) -> isize {
        old(place, kind, element)?.object_name(DEFAULT, out, room)
    }

    fn H5Rcreate_object(place: hid_t, name: Text, access: hid_t, out: Out<Opaque>) {
        give(refer(place, name, access, Referent::Object)?, out)
    }

    fn H5Rcreate_region(place: hid_t, name: Text, space: hid_t, access: hid_t, out: Out<Opaque>) {
        give(refer(place, name, access, region_of(space)?)?, out)
    }

    fn H5Rcreate_attr(place: hid_t, name: Text, attribute: Text, access: hid_t, out: Out<Opaque>) {
        give(refer(place, name, access, Referent::Attribute(name_of(attribute, "attr_name")?.into()))?, out)
    }

    fn H5Rdestroy(element: Out<Opaque>) {
        destroy(&std::mem::replace(element.get()?, [0; REFERENCE_SIZE]))
    }

    fn H5Rcopy(source: In<Opaque>, out: Out<Opaque>) {
        let copy = Referred::at(&source.slice(1)?[0])?.cloned();
        out.get().map(|out| Referred::lend(copy, out))
    }

    fn H5Rget_type(element: In<Opaque>) -> c_int {
        Ok(Referred::at(&element.slice(1)?[0])?.map_or(OLD_OBJECT, Referred::kind))
    }

    fn H5Requal(one: In<Opaque>, other: In<Opaque>) -> htri_t {
        let essence = |referred: &'static Referred| {
            (referred.reference.address, &referred.reference.referent, referred.file_name())
        };
        Ok((Referred::at(&one.slice(1)?[0])?.map(essence) == Referred::at(&other.slice(1)?[0])?.map(essence)).into())
    }

    fn H5Ropen_object(element: In<Opaque>, file_access: hid_t, access: hid_t) -> hid_t
    [REFERENCE CANTOPENOBJ "unable to open object synchronously"] {
        Referred::of(element)?.open(file_access)?.register()
    }

    fn H5Ropen_region(element: In<Opaque>, file_access: hid_t, access: hid_t) -> hid_t
    [REFERENCE CANTOPENOBJ "unable to open region synchronously"] {
        Referred::of(element)?.region(file_access)
    }

    fn H5Ropen_attr(element: In<Opaque>, file_access: hid_t, access: hid_t) -> hid_t
    [REFERENCE CANTOPENOBJ "unable to open attribute synchronously"] {
        let referred = Referred::of(element)?;
        files::open_attribute(referred.open(file_access)?, referred.attribute_name()?)
    }

    fn H5Rget_obj_type3(element: In<Opaque>, file_access: hid_t, out: Out<c_int>) {
        Referred::of(element)?.object_kind(file_access).map(|kind| out.set(kind))
    }

    fn H5Rget_file_name(element: In<Opaque>, out: TextOut, room: usize) -> isize {
        Ok(out.set_cut(Referred::of(element)?.file_name(), room))
    }

    fn H5Rget_obj_name(element: In<Opaque>, file_access: hid_t, out: TextOut, room: usize) -> isize {
        Referred::of(element)?.object_name(file_access, out, room)
    }

    fn H5Rget_attr_name(element: In<Opaque>, out: TextOut, room: usize) -> isize {
        Ok(out.set_cut(Referred::of(element)?.attribute_name()?, room))
    }
}
