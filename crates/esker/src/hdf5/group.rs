//! A group's members and links.

use std::path::Path;

use bstr::{BString, ByteSlice};
use esker_error::{ErrorKind, Result, error, fail};
use esker_hdf5::{Kind, Order, Target};

use super::{Dataset, Group, Object, target_name};
use crate::attribute::{Attributes, Owner};
use crate::element::{Element, portable};

/// How a name leads to its object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    /// Directly. The object lives for as long as it has such a name.
    Hard,
    /// Through a path in the same file, which need not exist.
    Soft(BString),
    /// Through a path in another file.
    External {
        /// The other file's name.
        file: BString,
        /// The path in it.
        path: BString,
    },
}

impl Group {
    /// The path by which it was first opened. It has none if that was through a reference.
    pub fn path(&self) -> Option<BString> {
        self.0.path().map(BString::from)
    }

    /// The names in it, in the order of creation where the file keeps it, and otherwise sorted.
    pub fn names(&self) -> Result<Vec<BString>> {
        Ok(self.0.links(Order::Creation)?.into_iter().map(|link| link.name).collect())
    }

    /// The groups in it with their names, ordered as [`Self::names`]. A link whose target is missing is left out.
    pub fn groups(&self) -> Result<Vec<(BString, Self)>> {
        self.members(Kind::Group, |object| object.into_group().map(Self))
    }

    /// The datasets in it with their names, ordered as [`Self::names`]. A link whose target is missing is left out.
    pub fn datasets(&self) -> Result<Vec<(BString, Dataset)>> {
        self.members(Kind::Dataset, |object| object.into_dataset().map(Dataset::of))
    }

    fn members<T>(
        &self,
        kind: Kind,
        open: impl Fn(esker_hdf5::Object) -> Result<T>,
    ) -> Result<Vec<(BString, T)>> {
        let mut members = Vec::new();
        for link in self.0.links_to_follow(Order::Creation)? {
            if let Some(object) = present(self.0.follow(&link))?
                && object.kind()? == kind
            {
                members.push((link.name, open(object)?));
            }
        }
        Ok(members)
    }

    /// Whether `path` leads to an object. A link whose target is missing does not.
    pub fn contains(&self, path: impl AsRef<[u8]>) -> Result<bool> {
        Ok(present(self.0.get(path.as_ref()))?.is_some())
    }

    /// Opens whatever is at `path`.
    pub fn get(&self, path: impl AsRef<[u8]>) -> Result<Object> {
        Object::of(self.0.get(path.as_ref())?)
    }

    /// Opens the group at `path`.
    pub fn group(&self, path: impl AsRef<[u8]>) -> Result<Self> {
        self.0.get(path.as_ref())?.into_group().map(Self)
    }

    /// Opens the dataset at `path`.
    pub fn dataset(&self, path: impl AsRef<[u8]>) -> Result<Dataset> {
        self.0.get(path.as_ref())?.into_dataset().map(Dataset::of)
    }

    /// Its attributes.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(Owner::Hdf5(esker_hdf5::Object::clone(&self.0)))
    }

    /// Makes a group. It is an error if the name is taken.
    pub fn create_group(&self, path: impl AsRef<[u8]>) -> Result<Self> {
        let (holder, name) = self.new_place(path.as_ref())?;
        let group = holder.file().create_group(false)?;
        holder.insert(name, &group).map(|()| Self(group))
    }

    /// Stores the type of `T` as a named datatype, which HDF5 also calls committed. Datasets share it through
    /// [`named_type`](super::DatasetBuilder::named_type).
    pub fn create_datatype<T: Element>(&self, path: impl AsRef<[u8]>) -> Result<()> {
        let (holder, name) = self.new_place(path.as_ref())?;
        holder.insert(name, &holder.file().create_datatype(&portable(T::stored_form().datatype))?)
    }

    /// Opens the group at `path`, or makes it.
    pub fn require_group(&self, path: impl AsRef<[u8]>) -> Result<Self> {
        let path = path.as_ref();
        let start = if path.starts_with(b"/") { self.0.file().root() } else { self.0.clone() };
        let mut names = path.split_str("/").filter(|name| !matches!(*name, b"" | b"."));
        names.try_fold(start, |group, name| group.require_group(name, false)).map(Self)
    }

    /// Gives the object at `target`, which must be in this file, one more name.
    pub fn link_hard(&self, path: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Result<()> {
        let object = self.0.get(target.as_ref())?;
        let (holder, name) = self.new_place(path.as_ref())?;
        holder.insert(name, &object)
    }

    /// Makes a soft link. Unless `target` begins with a slash, it starts at the group that holds the link.
    pub fn link_soft(&self, path: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Result<()> {
        self.add_link(path.as_ref(), Target::Soft(target_name(target.as_ref())?))
    }

    /// Makes a link to `target` in another file. A relative `file` is looked for beside this one.
    pub fn link_external(
        &self,
        path: impl AsRef<[u8]>,
        file: impl AsRef<Path>,
        target: impl AsRef<[u8]>,
    ) -> Result<()> {
        let file = target_name(file.as_ref().as_os_str().as_encoded_bytes())?;
        self.add_link(path.as_ref(), Target::External { file, path: target_name(target.as_ref())? })
    }

    fn add_link(&self, path: &[u8], target: Target) -> Result<()> {
        let (holder, name) = self.new_place(path)?;
        holder.insert_link(name, target)
    }

    /// The link at `path` itself, which is not followed.
    pub fn link(&self, path: impl AsRef<[u8]>) -> Result<Link> {
        let ((holder, name), path) = (self.place(path.as_ref())?, path.as_ref().as_bstr());
        let missing = || error!(NotFound, "there is no link {path}").in_file(holder.file().name());
        Ok(match holder.link(name)?.ok_or_else(missing)?.target {
            Target::Hard(_) => Link::Hard,
            Target::Soft(path) => Link::Soft(path),
            Target::External { file, path } => Link::External { file, path },
            Target::UserDefined { class, .. } => {
                fail!(Unsupported, "{path} is a user-defined link, of class {class}")
            }
        })
    }

    /// Removes a link. An object's space is reused once it has no name and no handle.
    pub fn remove(&self, path: impl AsRef<[u8]>) -> Result<()> {
        let (holder, name) = self.place(path.as_ref())?;
        holder.remove(name)
    }

    /// Moves a link to `new_path` in `to`, which may be this group. A group cannot be moved below itself.
    pub fn rename(&self, path: impl AsRef<[u8]>, to: &Self, new_path: impl AsRef<[u8]>) -> Result<()> {
        let (holder, name) = self.place(path.as_ref())?;
        let (to, new_name) = to.new_place(new_path.as_ref())?;
        holder.move_link(name, &to, new_name)
    }

    /// Copies the object at `path`, and all below it, to `new_path` in `to`, which may be in another file.
    pub fn copy(&self, path: impl AsRef<[u8]>, to: &Self, new_path: impl AsRef<[u8]>) -> Result<()> {
        let object = self.0.get(path.as_ref())?;
        let (to, name) = to.new_place(new_path.as_ref())?;
        object.copy_to(&to, name, Default::default()).map(drop)
    }

    /// The group that holds the last name in `path`, and that name.
    fn place<'a>(&self, path: &'a [u8]) -> Result<(esker_hdf5::Group, &'a [u8])> {
        let (above, name) = split(path);
        Ok((self.group(above)?.0, name))
    }

    /// As [`Self::place`], but makes the groups that are missing.
    pub(super) fn new_place<'a>(&self, path: &'a [u8]) -> Result<(esker_hdf5::Group, &'a [u8])> {
        let (above, name) = split(path);
        Ok((self.require_group(above)?.0, name))
    }
}

fn present(found: Result<esker_hdf5::Object>) -> Result<Option<esker_hdf5::Object>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let path = path.trim_end_with(|it| it == '/');
    path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1))
}
