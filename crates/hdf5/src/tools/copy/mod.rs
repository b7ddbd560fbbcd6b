//! Copying objects, within a file or between files.
//!
//! A copy goes in two stages, each a loop over a queue, so no file is too deep for it. First every object is
//! created empty and linked. Attributes and values follow, when the references in them have somewhere to point.

mod cloud;
#[cfg(test)]
mod tests;
mod values;

use std::collections::VecDeque;
use std::sync::Arc;

use bstr::BString;
use esker_array::{Datatype, parallel};
use esker_codec::Filter;
use esker_error::{ErrorKind, Result, ensure};
use foldhash::{HashMap, HashSet};

pub use cloud::repack_for_cloud;

use crate::tools::scales::{self, REFERENCE_LIST, User};
use crate::{
    Creation, Dataset, DatasetSpec, File, Group, Kind, Layout, Link, Object, Order, Target, TypeSpec,
};

/// What [`Object::copy_to`] takes along, beside all that hard links reach.
#[derive(Clone, Copy, Debug, Default)]
pub struct CopyOptions {
    /// Leave the groups inside a group empty.
    pub shallow: bool,
    /// Copy what soft links point to, where that exists.
    pub expand_soft: bool,
    /// Copy what external links point to, where that exists.
    pub expand_external: bool,
    /// Copy what references point to, where that exists. Otherwise a reference that leaves its file is null,
    /// unless its object is copied anyway.
    pub expand_references: bool,
    pub without_attributes: bool,
}

/// How a dataset's copy is to be stored, if not as the dataset is.
#[derive(Clone)]
pub struct Recoding {
    /// It must be the dataset's own unless [`Dataset::has_plain_values`].
    pub layout: Layout,
    pub filters: Vec<Filter>,
}

/// An object's identity across files: its store's place in memory, and its address.
type Key = (usize, u64);

fn file_key(file: &File) -> Result<usize> {
    Ok(Arc::as_ptr(&file.store()?).addr())
}

fn key(object: &Object) -> Result<Key> {
    Ok((file_key(object.file())?, object.address()))
}

/// The most originals that wait with their headers in memory. The rest are read again.
const MOST_HELD: usize = 4096;

/// An original and its copy.
#[derive(Clone)]
struct Pending {
    original: Key,
    path: Option<BString>,
    copy: u64,
    _held: Option<Object>,
}

struct Copier {
    target: File,
    options: CopyOptions,
    /// Each copy's address. It is `None` while the copy is being created.
    copies: HashMap<Key, Option<u64>>,
    /// The files that keys stand for, held so that no other takes their place in memory.
    files: HashMap<usize, File>,
    /// Originals and their copies: the groups that lack links, and all that lack attributes and values.
    unlinked: VecDeque<Pending>,
    unfilled: VecDeque<Pending>,
    /// Scales and their copies, whose lists of users wait until it is known which of those are copied.
    unlisted: Vec<Pending>,
    /// Copies that were made for a reference's sake, and those that some link names.
    referred: Vec<Object>,
    linked: HashSet<u64>,
    depth: usize,
    /// Whether all of the source is copied, so that any object may be copied early.
    is_whole: bool,
    /// By the original's address.
    recodings: HashMap<u64, Recoding>,
    /// If values are to wait until all else is copied, the datasets that lack them, each with its stored size.
    postponed: Option<Vec<(u64, Pending)>>,
}

impl Object {
    /// Copies this object, and all under it, to `name` in `group`. What is shared stays shared, cycles too.
    pub fn copy_to(&self, group: &Group, name: &[u8], options: CopyOptions) -> Result<Object> {
        ensure!(group.link(name)?.is_none(), Exists, "the name {:?} is taken", bstr::BStr::new(name));
        let mut copier = Copier::new(group.file(), options);
        let copy = copier.copy_of(self, true)?;
        copier.finish()?;
        // Linking comes last, so a group can be copied into itself.
        group.insert(name, &copy)?;
        copier.linked.insert(copy.address());
        for orphan in copier.referred.iter().filter(|object| !copier.linked.contains(&object.address())) {
            // The stock library's name for an object that only a reference keeps.
            group.file().root().insert(format!("~obj_pointed_by_{}", orphan.address()).as_bytes(), orphan)?;
        }
        Ok(copy)
    }
}

/// Copies all of `source` into `target`, a new file with a user block of the same size. References point to the
/// copies, and one to an object that was deleted becomes null.
pub fn repack(source: &File, target: &File) -> Result<()> {
    repack_recoding(source, target, HashMap::default()).map(drop)
}

/// As [`repack`], but the datasets at these addresses are stored in another way. Those with plain values are left
/// empty, for the caller to fill. Returns the address of each, with that of its copy.
pub fn repack_recoding(
    source: &File,
    target: &File,
    recodings: HashMap<u64, Recoding>,
) -> Result<Vec<[u64; 2]>> {
    copy_user_block(source, target)?;
    let mut copier = Copier { recodings, ..Copier::of_whole(source, target)? };
    copier.finish()?;
    let (home, mut empty) = (file_key(source)?, Vec::new());
    for &address in copier.recodings.keys() {
        if let Some(&Some(copy)) = copier.copies.get(&(home, address))
            && target.object_at(copy)?.into_dataset()?.has_plain_values()?
        {
            empty.push([address, copy]);
        }
    }
    empty.sort_unstable_by_key(|pair| pair[1]);
    Ok(empty)
}

fn copy_user_block(source: &File, target: &File) -> Result<()> {
    ensure!(source.user_block() == target.user_block(), Misuse, "the two files' user blocks differ in size");
    let (from, to) = (source.store()?, target.store()?);
    let mut buffer = vec![0; source.user_block().min(1 << 20) as usize];
    for offset in (0..source.user_block()).step_by(1 << 20) {
        from.read_at(offset, &mut buffer)?;
        to.write_at(offset, &buffer)?;
    }
    Ok(())
}

impl Copier {
    fn of_whole(source: &File, target: &File) -> Result<Self> {
        ensure!(target.root().link_total()? == 0, Misuse, "the file to repack into must be empty");
        let mut copier = Self { is_whole: true, ..Self::new(target, CopyOptions::default()) };
        copier.adopt(&source.root(), &target.root(), true).map(|()| copier)
    }

    fn new(target: &File, options: CopyOptions) -> Self {
        Self {
            target: target.clone(),
            options,
            copies: HashMap::default(),
            files: HashMap::default(),
            unlinked: VecDeque::new(),
            unfilled: VecDeque::new(),
            unlisted: Vec::new(),
            referred: Vec::new(),
            linked: HashSet::default(),
            depth: 0,
            is_whole: false,
            recodings: HashMap::default(),
            postponed: None,
        }
    }

    /// The copy of `original`, which is created empty if there is none yet.
    fn copy_of(&mut self, original: &Object, with_links: bool) -> Result<Object> {
        let key = key(original)?;
        if let Some(Some(address)) = self.copies.get(&key) {
            return self.target.object_at(*address);
        }
        original.slot.check_not_revoked().map_err(|error| original.blame(error))?;
        // Only fill values that refer to other datasets lead back here.
        let circular = self.copies.insert(key, None).is_some() || self.depth == 64;
        ensure!(!circular, Unsupported, "fill values refer to each other's datasets in a circle");
        self.depth += 1;
        let alike = |copy: Object| {
            copy.set_creation(&Creation { tracks_times: false, ..original.creation()? }).map(|()| copy)
        };
        let copy = match original.kind()? {
            Kind::Group => {
                alike(Object::clone(&*self.target.create_group(original.tracks_attribute_order()?)?))?
            }
            Kind::Datatype => alike(self.target.create_datatype(&*original.named_datatype()?)?)?,
            Kind::Dataset => Object::clone(&*self.create_dataset(&original.clone().into_dataset()?)?),
        };
        self.depth -= 1;
        self.adopt(original, &copy, with_links)?;
        Ok(copy)
    }

    /// Records that `copy` stands for `original`, and queues what it still lacks.
    fn adopt(&mut self, original: &Object, copy: &Object, with_links: bool) -> Result<()> {
        let key = key(original)?;
        self.copies.insert(key, Some(copy.address()));
        self.files.entry(key.0).or_insert_with(|| original.file().clone());
        let path = original.path().map(BString::from);
        let _held = (self.unfilled.len() < MOST_HELD).then(|| original.clone());
        let pending = Pending { original: key, path, copy: copy.address(), _held };
        if with_links && original.kind()? == Kind::Group {
            self.unlinked.push_back(pending.clone());
        }
        self.unfilled.push_back(pending);
        Ok(())
    }

    fn reopen(
        &self,
        Pending { original: (file, address), path, copy, _held }: Pending,
    ) -> Result<(Object, Object)> {
        let original = self.files[&file].object_at(address)?;
        if let Some(path) = path {
            original.slot.path.get_or_init(|| path);
        }
        Ok((original, self.target.object_at(copy)?))
    }

    fn create_dataset(&mut self, original: &Dataset) -> Result<Dataset> {
        let (file, datatype) = (original.file(), original.datatype()?);
        let mut fill = original.fill()?;
        fill.value = fill.value.map(|value| self.translate(file, &datatype, value)).transpose()?;
        let mut spec = DatasetSpec {
            datatype: self.type_spec(file, &datatype, original.named_type()?)?,
            // As stored, so that the sources of a virtual dataset need not be there.
            space: original.describe(|_, description| Ok(description.space.clone()))?,
            layout: original.layout()?,
            filters: original.filters()?,
            filters_are_complete: true,
            fill,
            allocation: None,
            track_order: original.tracks_attribute_order()?,
            track_times: false,
        };
        if let Some(Recoding { layout, filters }) = self.recodings.get(&original.address()).cloned() {
            (spec.layout, spec.filters, spec.filters_are_complete) = (layout, filters, false);
        }
        if let Layout::External(files) = &spec.layout
            && !file.view(|engine| Ok(files.iter().all(|it| engine.search_path.is_defined(&it.name))))?
        {
            return self.target.create_foreign_dataset(&spec, Vec::new());
        }
        self.target.create_dataset(&spec)
    }

    fn type_spec(&mut self, file: &File, datatype: &Datatype, named: Option<u64>) -> Result<TypeSpec> {
        let Some(address) = named else { return Ok(TypeSpec::Inline(self.stored_type(datatype))) };
        self.copy_of(&file.object_at(address)?, false).map(TypeSpec::Named)
    }

    fn finish(&mut self) -> Result<()> {
        loop {
            parallel::check_interrupt()?;
            if let Some(pending) = self.unlinked.pop_front() {
                let (original, copy) = self.reopen(pending)?;
                let (original, copy) = (original.into_group()?, copy.into_group()?);
                for link in original.links_to_follow(Order::Creation)? {
                    self.copy_link(&original, &link, &copy).map_err(|error| error.in_object(&link.name))?;
                }
            } else if let Some(pending) = self.unfilled.pop_front() {
                let (original, copy) = self.reopen(pending.clone())?;
                self.fill(&original, &copy, pending).map_err(|error| original.blame(error))?;
            } else if let Some(pending) = self.unlisted.pop() {
                let (original, copy) = self.reopen(pending)?;
                self.list_users(&original, &copy).map_err(|error| original.blame(error))?;
            } else {
                return Ok(());
            }
        }
    }

    fn copy_link(&mut self, original: &Group, link: &Link, copy: &Group) -> Result<()> {
        parallel::check_interrupt()?;
        let expand = match link.target {
            Target::Soft(_) => self.options.expand_soft,
            Target::External { .. } => self.options.expand_external,
            _ => false,
        };
        let object = match link.target {
            Target::Hard(_) => original.follow(link)?,
            _ => match expand.then(|| original.follow(link)) {
                Some(Ok(object)) => object,
                Some(Err(error)) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => return copy.insert_link(&link.name, link.target.clone()),
            },
        };
        let child = self.copy_of(&object, !self.options.shallow)?;
        if self.options.expand_references {
            self.linked.insert(child.address());
        }
        copy.insert(&link.name, &child)
    }

    /// A scale's list is no reason to copy a user: it still names those that were deleted, whose space is free.
    fn list_users(&self, original: &Object, copy: &Object) -> Result<()> {
        let home = file_key(original.file())?;
        let copied = |user: User| Some(User { address: (*self.copies.get(&(home, user.address))?)?, ..user });
        scales::set_users(copy, &scales::users(original)?.into_iter().filter_map(copied).collect::<Vec<_>>())
    }

    fn fill(&mut self, original: &Object, copy: &Object, pending: Pending) -> Result<()> {
        let file = original.file();
        if let Some(comment) = original.comment()? {
            copy.set_comment(&comment)?;
        }
        if !self.options.without_attributes {
            for attribute in original.attributes(Order::Creation)? {
                if self.options.expand_references
                    && attribute.name == REFERENCE_LIST
                    && scales::is_scale(original)?
                {
                    self.unlisted.push(pending.clone());
                    continue;
                }
                let values =
                    self.translate(file, &attribute.datatype, original.attribute_values(&attribute)?)?;
                let datatype = self.type_spec(file, &attribute.datatype, attribute.named_type)?;
                copy.set_attribute(&attribute.name, &datatype, &attribute.space, &values)?;
            }
        }
        if original.kind()? != Kind::Dataset {
            return Ok(());
        }
        let original = original.clone().into_dataset()?;
        match &mut self.postponed {
            Some(postponed) => {
                original.stored_size().map(|size| postponed.push((size, Pending { _held: None, ..pending })))
            }
            None if self.recodings.contains_key(&original.address()) && original.has_plain_values()? => {
                Ok(())
            }
            None => self.copy_values(&original, &copy.clone().into_dataset()?),
        }
    }
}
