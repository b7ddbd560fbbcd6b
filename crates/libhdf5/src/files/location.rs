//! Where an id or a path leads.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bstr::{BStr, BString};
use esker_hdf5::{Creation, Link, Object, Target};

use super::drivers::Driver;
use super::flags::{SWMR_READ, SWMR_WRITE, WRITE};
use super::opening::path_of;
use super::{Attribute, File, Group, Opened, creation};
use crate::c::*;
use crate::datasets::Dataset;
use crate::plists::{self, Class, Properties};
use crate::types::Type;

/// `H5F_ACC_DEFAULT`.
const AS_PARENT: c_uint = 0xffff;

type OnExternalLink = unsafe extern "C" fn(Text, Text, Text, Text, *mut c_uint, hid_t, Address) -> herr_t;

/// An object, and how it was reached.
#[derive(Clone)]
pub struct Location {
    pub file: Arc<Opened>,
    pub object: Object,
    /// The path that it was opened by, if it has one. See [`Location::path`].
    pub name: Option<BString>,
}

/// A link's name, and the group that has it or will.
pub struct Place<'a> {
    pub parent: Location,
    pub group: esker_hdf5::Group,
    pub name: &'a [u8],
}

fn is_step(name: &&[u8]) -> bool {
    !matches!(*name, b"" | b".")
}

pub fn join(path: &[u8], name: &[u8]) -> BString {
    [path.strip_suffix(b"/").unwrap_or(path), b"/", name].concat().into()
}

/// One path's traversal, with the soft and external links that it may still pass.
struct Walk<'a> {
    access: &'a Properties,
    links_left: usize,
    creates_groups: bool,
}

impl<'a> Walk<'a> {
    fn new(access: &'a Properties) -> Self {
        Self { access, links_left: access.max_links, creates_groups: false }
    }

    /// Goes as far as the last name in the path. `Err` is where a path without names leads.
    fn approach<'p>(
        &mut self,
        start: &Location,
        path: &'p [u8],
    ) -> Result<std::result::Result<Place<'p>, Location>> {
        let mut here = if path.starts_with(b"/") { start.file.top().root() } else { start.clone() };
        let mut names = path.split(|&byte| byte == b'/').filter(is_step).peekable();
        while let Some(name) = names.next() {
            let place = Place { group: here.group()?, parent: here, name };
            if names.peek().is_none() {
                return Ok(Ok(place));
            }
            here = match place.group.link(name)? {
                Some(link) => self.follow(&place.parent, &place.group, &link)?,
                None if self.creates_groups => {
                    let Creation { link_order, links, .. } = place.group.creation()?;
                    let group = creation::group(
                        &place.parent.file,
                        &Creation { link_order, links, ..Default::default() },
                    )?;
                    place.insert(group)?
                }
                None => return fail!(SYM, NOTFOUND, "component not found"),
            };
        }
        Ok(Err(here))
    }

    fn resolve(&mut self, start: &Location, path: &[u8]) -> Result<Location> {
        let Place { parent, group, name } = match self.approach(start, path)? {
            Ok(place) => place,
            Err(location) => return Ok(location),
        };
        let link = group.link(name)?;
        let link =
            link.ok_or_else(|| failure!(SYM, NOTFOUND, "object '{}' doesn't exist", BStr::new(name)))?;
        self.follow(&parent, &group, &link)
    }

    fn follow(&mut self, parent: &Location, group: &esker_hdf5::Group, link: &Link) -> Result<Location> {
        let name = parent.name.as_ref().map(|path| join(path, &link.name));
        let (file, path) = match &link.target {
            Target::Soft(path) => (None, path),
            Target::External { file, path } => (Some(file), path),
            _ => {
                return Ok(
                    Location { file: parent.file.clone(), object: group.follow(link)?, name }.uncovered()
                );
            }
        };
        // Each link takes some of the stack.
        let depth = self.access.max_links - self.links_left;
        ensure!(self.links_left > 0 && depth < 256, LINK, NLINKS, "too many links");
        self.links_left -= 1;
        let creates_groups = std::mem::take(&mut self.creates_groups);
        let found = match file {
            Some(file) => {
                self.open_linked(parent, file, path).and_then(|file| self.resolve(&file.root(), path))
            }
            None => self.resolve(parent, path).map(|found| Location { name, ..found }),
        };
        self.creates_groups = creates_groups;
        found
    }

    fn open_linked(&self, parent: &Location, name: &[u8], path: &[u8]) -> Result<Arc<Opened>> {
        let mut access =
            self.access.external_link_access.clone().map_or(parent.file.access.clone(), Held::Counted);
        if self.access.external_link_access.is_none() && matches!(access.driver.driver, Driver::Foreign(_)) {
            // What the driver was given stands for the parent alone.
            access = plists::defaults();
        }
        let mut flags = match self.access.external_link_flags {
            AS_PARENT => parent.file.intent.load(Ordering::Relaxed),
            flags => flags,
        };
        if self.access.on_external_link != 0 {
            let names = [&parent.file.name, &parent.path()?.unwrap_or_default(), name, path].map(terminated);
            let [a, b, c, d] = names.each_ref().map(|name| name.as_ptr().into());
            let list = plists::create(Class::FileAccess, (*access).clone())?;
            // SAFETY: the program gave this function for this purpose, and the names are terminated.
            let status = unsafe {
                let call = std::mem::transmute::<Address, OnExternalLink>(self.access.on_external_link);
                call(a, b, c, d, &mut flags, list, self.access.on_external_link_data)
            };
            access = plists::read(list, Class::FileAccess)?;
            ids::release(list)?;
            ensure!(status >= 0, LINK, CALLBACK, "traversal operator failed");
            ensure!(
                flags & !(WRITE | SWMR_WRITE | SWMR_READ) == 0,
                ARGS,
                BADVALUE,
                "invalid file open flags"
            );
        }
        let prefix = Some(path_of(&self.access.external_link_prefix)).filter(|it| !it.as_os_str().is_empty());
        let Some(found) = parent.file.engine.locate_linked(prefix, name)? else {
            return fail!(
                FILE,
                CANTOPENFILE,
                "can't open file '{}', which an external link names",
                BStr::new(name)
            );
        };
        Opened::open(found.as_os_str().as_bytes(), flags, None, access)
    }
}

impl Place<'_> {
    pub fn link(&self) -> Result<Link> {
        self.group.link(self.name)?.ok_or_else(|| failure!(SYM, NOTFOUND, "name doesn't exist"))
    }

    pub fn insert(&self, object: Object) -> Result<Location> {
        ensure!(object.file() == self.group.file(), SYM, CANTINIT, "interfile hard links are not allowed");
        self.group.insert(self.name, &object)?;
        Ok(Location { file: self.parent.file.clone(), object, name: self.path() })
    }

    pub fn path(&self) -> Option<BString> {
        self.parent.name.as_ref().map(|path| join(path, self.name))
    }
}

impl Location {
    pub(super) fn find(id: hid_t) -> Option<Self> {
        match Kind::of(id) {
            Kind::FILE => ids::find::<File>(id).map(|file| file.0.root()),
            Kind::GROUP => ids::find::<Group>(id).map(|group| group.0.clone()),
            Kind::DATASET => ids::find::<Dataset>(id).map(|dataset| dataset.location.clone()),
            Kind::DATATYPE => ids::find::<Type>(id).and_then(|datatype| datatype.committed()),
            Kind::ATTRIBUTE => ids::find::<Attribute>(id).map(|attribute| attribute.owner.clone()),
            _ => None,
        }
    }

    /// The object of a group, dataset or committed type, a file's root, or an attribute's owner.
    pub fn of(id: hid_t) -> Result<Self> {
        Self::find(id).ok_or_else(|| failure!(ARGS, BADTYPE, "invalid location identifier"))
    }

    /// What the arguments of a call `by_name` lead to.
    ///
    /// # Safety
    /// `path` is good for a string.
    pub unsafe fn at(id: hid_t, path: Text, access: hid_t) -> Result<Self> {
        // SAFETY: by this function's contract.
        let path = unsafe { name_of(path, "name") }?;
        Self::of(id)?.resolve(path, &*plists::read(access, Class::LinkAccess)?)
    }

    pub(super) fn group(&self) -> Result<esker_hdf5::Group> {
        self.object.clone().into_group().map_err(|error| match error.kind() {
            esker_error::ErrorKind::WrongType => failure!(SYM, BADTYPE, "not a group"),
            _ => error.into(),
        })
    }

    /// Follows a path from here, under a link access list.
    pub fn resolve(&self, path: &[u8], access: &Properties) -> Result<Self> {
        Walk::new(access).resolve(self, path)
    }

    /// Opens another file as an external link from here would.
    pub fn linked_file(&self, name: &[u8], access: &Properties) -> Result<Arc<Opened>> {
        Walk::new(access).open_linked(self, name, b"/")
    }

    /// Follows one of this group's links.
    pub(super) fn follow(&self, group: &esker_hdf5::Group, link: &Link, access: &Properties) -> Result<Self> {
        Walk::new(access).follow(self, group, link)
    }

    /// The place of a path's last link. `None` if the path has none, as `/` and `.` have not.
    pub(super) fn place<'a>(&self, path: &'a [u8], access: &Properties) -> Result<Option<Place<'a>>> {
        Ok(Walk::new(access).approach(self, path)?.ok())
    }

    /// The place of a new link, in a file that can be written.
    pub(super) fn vacancy<'a>(
        &self,
        path: &'a [u8],
        link_creation: &Properties,
        access: &Properties,
    ) -> Result<Place<'a>> {
        let mut walk = Walk { creates_groups: link_creation.creates_groups, ..Walk::new(access) };
        match walk.approach(self, path)? {
            Ok(place) if place.group.link(place.name)?.is_none() => {
                place.parent.file.check_writable().map(|()| place)
            }
            _ => fail!(LINK, EXISTS, "name already exists"),
        }
    }

    /// Links the object that `make` creates, in the file where the path ends.
    pub fn create(
        &self,
        path: &[u8],
        link_creation: &Properties,
        access: &Properties,
        make: impl FnOnce(&Arc<Opened>) -> Result<Object>,
    ) -> Result<Self> {
        let place = self.vacancy(path, link_creation, access)?;
        place.insert(make(&place.parent.file)?)
    }

    /// An object of the same file that was reached by no path.
    pub fn unnamed(&self, object: Object) -> Self {
        Self { file: self.file.clone(), object, name: None }
    }

    /// The object of the same file at an address. One that was deleted stays until a commit, but is not found.
    pub fn at_address(&self, address: u64) -> Result<Self> {
        let object = self.file.engine.object_at(address)?;
        let is_there = object.link_count()? > 0 || super::open_ids().any(|(_, open)| open.object == object);
        ensure!(is_there, OHDR, NOTFOUND, "the object at address {address} was deleted");
        Ok(self.unnamed(object))
    }

    /// An id of whichever kind the object is.
    pub fn register(self) -> Result<hid_t> {
        match self.object.kind()? {
            esker_hdf5::Kind::Group => ids::register(Group(self)),
            esker_hdf5::Kind::Dataset => Dataset::register(self, None),
            esker_hdf5::Kind::Datatype => Type::register(self.object.named_datatype()?, Some(self)),
        }
    }

    /// For the `close` of whatever holds a location: closes the file if this was the last hold on it.
    pub fn close(&self) -> Result {
        self.file.close_if_last().map(drop)
    }

    /// Lends an id of the object to `work`.
    pub(super) fn with_id<T>(&self, work: impl FnOnce(hid_t) -> Result<T>) -> Result<T> {
        let id = self.clone().register()?;
        let result = work(id);
        // A callback may have closed it.
        let _ = ids::release(id);
        result
    }
}
