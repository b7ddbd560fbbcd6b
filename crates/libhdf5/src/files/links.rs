//! `H5L`: links, and the calls of `H5G` that came before it.

use bstr::{BString, ByteSlice};
use esker_hdf5::{Link, Target};

use super::Location;
use super::listing::{Index, operator, visit};
use super::location::Place;
use crate::c::*;
use crate::plists::{self, Class};

const HARD: c_int = 0;
const SOFT: c_int = 1;
const EXTERNAL: c_int = 64;

/// `H5L_info1_t` with one word, for an address or a size, and `H5L_info2_t` with two.
#[repr(C)]
pub struct Info<const WORDS: usize> {
    class: c_int,
    has_order: bool,
    order: i64,
    encoding: c_int,
    value: [u64; WORDS],
}

type Callback<const WORDS: usize> =
    Option<unsafe extern "C" fn(hid_t, *const c_char, &Info<WORDS>, Address) -> herr_t>;

/// `H5T_cset_t` of a link's or an attribute's name.
pub fn encoding_of(name: &[u8]) -> c_int {
    (!name.is_ascii() && name.is_utf8()).into()
}

/// What `H5Lget_val` gives. A hard link has none.
pub fn value_of(link: &Link) -> Option<Vec<u8>> {
    match &link.target {
        Target::Hard(_) => None,
        Target::Soft(path) => Some([path, &[0][..]].concat()),
        Target::External { file, path } => Some([&[0][..], file, &[0], path, &[0]].concat()),
        Target::UserDefined { data, .. } => Some(data.clone()),
    }
}

impl<const WORDS: usize> Info<WORDS> {
    fn of(link: &Link) -> Self {
        let (mut value, size) = ([0; WORDS], value_of(link).map_or(0, |value| value.len() as u64));
        let class;
        (class, value[0]) = match link.target {
            Target::Hard(address) => (HARD, address),
            Target::Soft(_) => (SOFT, size),
            Target::External { .. } => (EXTERNAL, size),
            Target::UserDefined { class, .. } => (class.into(), size),
        };
        let (has_order, order) = (link.order.is_some(), link.order.unwrap_or(0) as i64);
        Self { class, has_order, order, encoding: encoding_of(&link.name), value }
    }
}

/// Without doubled slashes, or one at the end.
fn tidy(path: &[u8]) -> BString {
    let mut path = path.to_vec();
    path.dedup_by(|a, b| (*a, *b) == (b'/', b'/'));
    if path.len() > 1 && path.ends_with(b"/") {
        path.pop();
    }
    path.into()
}

/// Two locations, either of which may be `H5L_SAME_LOC`.
fn pair(from: hid_t, to: hid_t) -> Result<(hid_t, hid_t)> {
    ensure!((from, to) != (0, 0), ARGS, BADVALUE, "source and destination should not both be H5L_SAME_LOC");
    Ok((if from == 0 { to } else { from }, if to == 0 { from } else { to }))
}

/// The arguments that name a link: a location, a path from it and a link access list.
#[derive(Clone, Copy)]
pub struct Named<'a>(hid_t, &'a [u8], hid_t);

/// # Safety
/// `path` is good for a string, which nothing changes during `'a`.
pub unsafe fn named<'a>(id: hid_t, path: Text, access: hid_t) -> Result<Named<'a>> {
    // SAFETY: by this function's contract.
    Ok(Named(id, unsafe { name_of(path, "name") }?, access))
}

impl<'a> Named<'a> {
    pub fn find(self) -> Result<Option<Place<'a>>> {
        Location::of(self.0)?.place(self.1, &*plists::read(self.2, Class::LinkAccess)?)
    }

    fn place(self) -> Result<Place<'a>> {
        self.find()?.ok_or_else(|| failure!(SYM, NOTFOUND, "name doesn't exist"))
    }

    pub fn vacancy(self, creation: hid_t) -> Result<Place<'a>> {
        let (creation, access) =
            (plists::read(creation, Class::LinkCreate)?, plists::read(self.2, Class::LinkAccess)?);
        Location::of(self.0)?.vacancy(self.1, &creation, &access)
    }

    fn create(self, creation: hid_t, target: Target) -> Result {
        let place = self.vacancy(creation)?;
        Ok(place.group.insert_link(place.name, target)?)
    }

    fn link_to(self, creation: hid_t, object: &Location) -> Result {
        self.vacancy(creation)?.insert(object.object.clone()).map(drop)
    }

    /// Gives the link another name, and perhaps takes its own.
    fn transfer(self, to: Self, creation: hid_t, moves: bool) -> Result {
        let from = self.place()?;
        let (link, to) = (from.link()?, to.vacancy(creation)?);
        let is_local = from.group.file() == to.group.file();
        ensure!(
            is_local || !matches!(link.target, Target::Hard(_)),
            SYM,
            CANTINIT,
            "moving a link across files is not allowed"
        );
        if !moves {
            return Ok(to.group.insert_link(to.name, link.target)?);
        }
        // The engine moves no group into itself, but one that has another name is not lost by that.
        if is_local
            && !(matches!(link.target, Target::Hard(_)) && from.group.follow(&link)?.link_count()? > 1)
        {
            from.parent.file.note_stale_paths();
            from.group.move_link(from.name, &to.group, to.name)?;
        } else {
            from.parent.file.engine.as_one_step(|| {
                to.group.insert_link(to.name, link.target)?;
                remove(&from.parent, from.name)
            })?;
        }
        if let (Some(old), Some(new)) = (from.path(), to.path()) {
            from.parent.file.note_move(old, new);
        }
        Ok(())
    }

    fn remove(self) -> Result {
        let place = self.place()?;
        place.link().and_then(|_| remove(&place.parent, place.name))
    }
}

fn remove(parent: &Location, name: &[u8]) -> Result {
    parent.file.note_stale_paths();
    parent.file.listings.links.forget_short();
    parent.file.listings.attributes.forget_short();
    parent.file.listings.links.remove(
        &parent.object,
        |link| link.name == name,
        || Ok(parent.group()?.remove(name)?),
    )
}

/// # Safety
/// `group` is good for a string.
unsafe fn numbered(
    id: hid_t,
    group: Text,
    index: c_int,
    order: c_int,
    number: hsize_t,
    access: hid_t,
) -> Result<Link> {
    // SAFETY: by this function's contract.
    unsafe { Location::at(id, group, access) }?.links(Index::new(index, order)?)?.get(number).cloned()
}

/// # Safety
/// `buffer` is good for `size` bytes.
unsafe fn give_value(link: &Link, buffer: TextOut, size: usize) -> Result {
    let value = value_of(link)
        .ok_or_else(|| failure!(LINK, BADTYPE, "object is not a symbolic or user-defined link"))?;
    // SAFETY: by this function's contract.
    unsafe {
        match &link.target {
            Target::Soft(path) => _ = buffer.set_cut(path, size),
            _ => buffer.cast().fill(value.into_iter().take(size)),
        }
    }
    Ok(())
}

/// The file's name and the path in an external link's value.
fn unpack(value: &[u8]) -> Result<(&[u8], &[u8])> {
    let names = value.strip_prefix(&[0]).and_then(|rest| rest.strip_suffix(&[0])?.split_once_str(&[0]));
    names.ok_or_else(|| failure!(ARGS, BADVALUE, "not a valid external link buffer"))
}

/// # Safety
/// The pointers are as `H5Glink2` takes them.
unsafe fn link_old(from: hid_t, old: Text, class: c_int, to: hid_t, new: Text) -> Result {
    let (from, to) = pair(from, to)?;
    // SAFETY: by this function's contract.
    unsafe {
        match class {
            HARD => named(to, new, DEFAULT)?.link_to(DEFAULT, &Location::at(from, old, DEFAULT)?),
            SOFT => named(to, new, DEFAULT)?.create(DEFAULT, Target::Soft(tidy(name_of(old, "cur_name")?))),
            _ => fail!(ARGS, BADVALUE, "not a valid link type"),
        }
    }
}

/// # Safety
/// The pointers are as `H5Literate` takes them.
unsafe fn iterate<const WORDS: usize>(
    group: &Location,
    index: Index,
    next: Out<hsize_t>,
    callback: Callback<WORDS>,
    data: Address,
) -> Result<herr_t> {
    let (callback, links) = (operator(callback)?, group.links(index)?);
    // SAFETY: by this function's contract.
    unsafe {
        let mut at = next.as_in().optional(1).map_or(0, |next| next[0]);
        let each = |id, link: &Link| Ok(callback(id, terminated(&link.name).as_ptr(), &Info::of(link), data));
        let status = group.with_id(|id| links.iterate(&mut at, |link| each(id, link)));
        next.set(at);
        status
    }
}

/// # Safety
/// The callback takes this datum.
unsafe fn visit_links<const WORDS: usize>(
    group: &Location,
    index: Index,
    callback: Callback<WORDS>,
    data: Address,
) -> Result<herr_t> {
    let callback = operator(callback)?;
    group.with_id(|id| {
        // SAFETY: by this function's contract.
        visit(group, index, |path, link, _| Ok(unsafe { callback(id, path.as_ptr(), &Info::of(link), data) }))
    })
}

/// The calls that come in a version for each form of [`Info`].
macro_rules! versions {
    ($($words:literal: $info:ident $info_by_number:ident $iterate:ident $iterate_by_name:ident $visit:ident $visit_by_name:ident;)*) => {$(calls! {
        fn $info(id: hid_t, name: Text, info: Out<Info<$words>>, access: hid_t) [LINK CANTGET "unable to get link info"] {
            named(id, name, access)?.place()?.link().map(|link| info.set(Info::of(&link)))
        }

        fn $info_by_number(id: hid_t, group: Text, index: c_int, order: c_int, number: hsize_t, info: Out<Info<$words>>, access: hid_t)
        [LINK CANTGET "unable to get link info"] {
            numbered(id, group, index, order, number, access).map(|link| info.set(Info::of(&link)))
        }

        fn $iterate(id: hid_t, index: c_int, order: c_int, next: Out<hsize_t>, callback: Callback<$words>, data: Address) -> herr_t
        [LINK BADITER "synchronous link iteration failed"] {
            iterate(&Location::of(id)?, Index::new(index, order)?, next, callback, data)
        }

        fn $iterate_by_name(
            id: hid_t, group: Text, index: c_int, order: c_int, next: Out<hsize_t>, callback: Callback<$words>, data: Address, access: hid_t,
        ) -> herr_t [LINK BADITER "link iteration failed"] {
            iterate(&Location::at(id, group, access)?, Index::new(index, order)?, next, callback, data)
        }

        fn $visit(id: hid_t, index: c_int, order: c_int, callback: Callback<$words>, data: Address) -> herr_t
        [LINK BADITER "link visitation failed"] {
            visit_links(&Location::of(id)?, Index::new(index, order)?, callback, data)
        }

        fn $visit_by_name(id: hid_t, group: Text, index: c_int, order: c_int, callback: Callback<$words>, data: Address, access: hid_t) -> herr_t
        [LINK BADITER "link visitation failed"] {
            visit_links(&Location::at(id, group, access)?, Index::new(index, order)?, callback, data)
        }
    })*};
}

versions! {
    1: H5Lget_info1 H5Lget_info_by_idx1 H5Literate1 H5Literate_by_name1 H5Lvisit1 H5Lvisit_by_name1;
    2: H5Lget_info2 H5Lget_info_by_idx2 H5Literate2 H5Literate_by_name2 H5Lvisit2 H5Lvisit_by_name2;
}

calls! {
    fn H5Lcreate_hard(from: hid_t, old: Text, to: hid_t, new: Text, creation: hid_t, access: hid_t)
    [LINK CANTCREATE "unable to synchronously create hard link"] {
        let (from, to) = pair(from, to)?;
        named(to, new, access)?.link_to(creation, &Location::at(from, old, access)?)
    }

    fn H5Olink(object: hid_t, id: hid_t, name: Text, creation: hid_t, access: hid_t) [OHDR CANTCREATE "unable to create link"] {
        named(id, name, access)?.link_to(creation, &Location::of(object)?)
    }

    fn H5Lcreate_soft(target: Text, id: hid_t, name: Text, creation: hid_t, access: hid_t)
    [LINK CANTCREATE "unable to synchronously create soft link"] {
        named(id, name, access)?.create(creation, Target::Soft(tidy(name_of(target, "link_target")?)))
    }

    fn H5Lcreate_external(file: Text, path: Text, id: hid_t, name: Text, creation: hid_t, access: hid_t)
    [LINK CANTINIT "unable to create external link"] {
        let target = Target::External { file: name_of(file, "file_name")?.into(), path: tidy(name_of(path, "obj_name")?) };
        named(id, name, access)?.create(creation, target)
    }

    fn H5Lcreate_ud(id: hid_t, name: Text, class: c_int, value: In<u8>, size: usize, creation: hid_t, access: hid_t)
    [LINK CANTINIT "unable to create link"] {
        ensure!(class == EXTERNAL, LINK, UNSUPPORTED, "Esker does not support user-defined links");
        let (file, path) = unpack(value.slice(size)?)?;
        named(id, name, access)?.create(creation, Target::External { file: file.into(), path: path.into() })
    }

    fn H5Lis_registered(class: c_int) -> htri_t {
        ensure!((0..=255).contains(&class), ARGS, BADVALUE, "invalid link type id number");
        Ok((class == EXTERNAL).into())
    }

    fn H5Lmove(from: hid_t, old: Text, to: hid_t, new: Text, creation: hid_t, access: hid_t) [LINK CANTMOVE "unable to move link"] {
        let (from, to) = pair(from, to)?;
        named(from, old, access)?.transfer(named(to, new, access)?, creation, true)
    }

    fn H5Lcopy(from: hid_t, old: Text, to: hid_t, new: Text, creation: hid_t, access: hid_t) [LINK CANTMOVE "unable to copy link"] {
        let (from, to) = pair(from, to)?;
        named(from, old, access)?.transfer(named(to, new, access)?, creation, false)
    }

    fn H5Ldelete(id: hid_t, name: Text, access: hid_t) [LINK CANTDELETE "unable to synchronously delete link"] {
        named(id, name, access)?.remove()
    }

    fn H5Ldelete_by_idx(id: hid_t, group: Text, index: c_int, order: c_int, number: hsize_t, access: hid_t)
    [LINK CANTDELETE "unable to synchronously delete link"] {
        remove(&Location::at(id, group, access)?, &numbered(id, group, index, order, number, access)?.name)
    }

    fn H5Lexists(id: hid_t, name: Text, access: hid_t) -> htri_t [LINK CANTGET "unable to synchronously check link existence"] {
        let link = named(id, name, access)?;
        Ok(match link.find()? {
            Some(place) => place.group.link(place.name)?.is_some().into(),
            None => link.1.starts_with(b"/").into(),
        })
    }

    fn H5Lget_val(id: hid_t, name: Text, buffer: TextOut, size: usize, access: hid_t) [LINK CANTGET "unable to get link value"] {
        give_value(&named(id, name, access)?.place()?.link()?, buffer, size)
    }

    fn H5Lget_val_by_idx(id: hid_t, group: Text, index: c_int, order: c_int, number: hsize_t, buffer: TextOut, size: usize, access: hid_t)
    [LINK CANTGET "unable to get link value"] {
        give_value(&numbered(id, group, index, order, number, access)?, buffer, size)
    }

    fn H5Lget_name_by_idx(id: hid_t, group: Text, index: c_int, order: c_int, number: hsize_t, name: TextOut, size: usize, access: hid_t) -> isize
    [LINK CANTGET "unable to get link name"] {
        Ok(name.set_cut(&numbered(id, group, index, order, number, access)?.name, size))
    }

    fn H5Lunpack_elink_val(value: In<u8>, size: usize, flags: Out<c_uint>, file: Out<In<u8>>, path: Out<In<u8>>) {
        let (name, _) = unpack(value.slice(size)?)?;
        flags.set(0);
        file.set(value.offset(1));
        path.set(value.offset(name.len() as isize + 2));
        Ok(())
    }

    fn H5Glink(id: hid_t, class: c_int, old: Text, new: Text) [SYM CANTINIT "unable to create link"] {
        link_old(id, old, class, id, new)
    }

    fn H5Glink2(from: hid_t, old: Text, class: c_int, to: hid_t, new: Text) [SYM CANTINIT "unable to create link"] {
        link_old(from, old, class, to, new)
    }

    fn H5Gmove(id: hid_t, old: Text, new: Text) [SYM CANTMOVE "couldn't move link"] {
        named(id, old, DEFAULT)?.transfer(named(id, new, DEFAULT)?, DEFAULT, true)
    }

    fn H5Gmove2(from: hid_t, old: Text, to: hid_t, new: Text) [SYM CANTMOVE "unable to move link"] {
        let (from, to) = pair(from, to)?;
        named(from, old, DEFAULT)?.transfer(named(to, new, DEFAULT)?, DEFAULT, true)
    }

    fn H5Gunlink(id: hid_t, name: Text) [SYM CANTDELETE "couldn't delete link"] {
        named(id, name, DEFAULT)?.remove()
    }

    fn H5Gget_linkval(id: hid_t, name: Text, size: usize, buffer: TextOut) [SYM CANTGET "unable to get link value"] {
        give_value(&named(id, name, DEFAULT)?.place()?.link()?, buffer, size)
    }

    fn H5Gget_objname_by_idx(id: hid_t, number: hsize_t, name: TextOut, size: usize) -> isize [SYM CANTGET "can't get object name"] {
        Ok(name.set_cut(&Location::of(id)?.links(Index::BY_NAME)?.get(number)?.name, size))
    }

    fn H5Giterate(
        id: hid_t, name: Text, next: Out<c_int>, callback: Option<unsafe extern "C" fn(hid_t, *const c_char, Address) -> herr_t>, data: Address,
    ) -> herr_t [SYM BADITER "error iterating over group's links"] {
        let (group, callback) = (Location::at(id, name, DEFAULT)?, operator(callback)?);
        let (links, mut at) = (group.links(Index::BY_NAME)?, next.as_in().optional(1).map_or(0, |next| next[0] as hsize_t));
        let status = group.with_id(|id| links.iterate(&mut at, |link| Ok(callback(id, terminated(&link.name).as_ptr(), data))));
        next.set(at as c_int);
        status
    }
}
