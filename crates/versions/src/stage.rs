//! A version while it is put together. Nothing in the file names any of it until it is finished.

mod finish;

use std::collections::BTreeMap;
use std::time::SystemTime;

use bstr::{BStr, BString, ByteSlice};
use esker_array::Selection;
use esker_error::{Result, ensure, error, fail};
use esker_hdf5::{Group, Kind, Object};

pub use finish::Stored;

use crate::attributes;
use crate::draft::Draft;
use crate::history::{History, is_reserved, split, timestamp, walk};
use crate::template::Template;

/// The most bytes of changed chunks that a stage keeps in memory, unless it is told otherwise.
pub const BUDGET: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    Group,
    Dataset,
}

struct Entry {
    kind: Member,
    /// The object in the earlier version.
    source: Option<Object>,
    /// A group with no name that holds the attributes, once they have been asked for.
    attributes: Option<Group>,
    draft: Option<Draft>,
}

impl Entry {
    fn new(kind: Member, source: Option<Object>) -> Self {
        Self { kind, source, attributes: None, draft: None }
    }

    fn attribute_source(&self) -> Option<&Object> {
        self.attributes.as_deref().or(self.source.as_ref())
    }
}

pub struct Stage {
    history: History,
    name: BString,
    /// `None` if the members are to be put into a version that exists.
    parent: Option<BString>,
    /// By path from the version's group, which itself has the empty path.
    entries: BTreeMap<BString, Entry>,
    pub budget: usize,
    /// Whether a dataset that has not changed becomes a hard link to the parent's, not a copy of its mappings.
    /// Stock's `modify_metadata` sees only one name of each object, and would ruin the versions with the others.
    pub link_unchanged: bool,
    memory: usize,
}

fn normal(path: &[u8]) -> BString {
    bstr::join("/", path.split_str("/").filter(|name| !matches!(*name, b"" | b"."))).into()
}

fn memory_of(entries: &BTreeMap<BString, Entry>) -> usize {
    entries.values().filter_map(|entry| entry.draft.as_ref()).map(Draft::memory).sum()
}

impl Stage {
    fn empty(history: &History, name: &[u8], parent: Option<BString>) -> Result<Self> {
        history.check_writable()?;
        let valid = !name.is_empty() && !name.contains(&b'/') && !name.contains(&0) && name != b".";
        ensure!(valid, Misuse, "{:?} cannot be a version's name", BStr::new(name));
        let layout = history.data_version()?;
        ensure!(
            !matches!(layout, 2 | 3),
            Misuse,
            "the hash tables of data_version {layout} are unsound: rebuild them before adding a version"
        );
        let entries = BTreeMap::from([(BString::default(), Entry::new(Member::Group, None))]);
        let (history, name) = (history.clone(), name.into());
        let stage = Self { history, name, parent, entries, budget: BUDGET, link_unchanged: false, memory: 0 };
        stage.check_names().map(|()| stage)
    }

    /// Starts version `name` as a copy of `parent`, or else of the current version.
    pub fn new(history: &History, name: &[u8], parent: Option<&[u8]>) -> Result<Self> {
        let parent = parent.map_or_else(|| history.current(), |parent| Ok(parent.into()))?;
        let mut stage = Self::empty(history, name, Some(parent.clone()))?;
        walk(&history.group(&parent)?, |path, object| {
            let kind = match object.kind()? {
                Kind::Group => Member::Group,
                Kind::Dataset => Member::Dataset,
                Kind::Datatype => {
                    fail!(Unsupported, "{path} is a named datatype, which a version cannot hold")
                }
            };
            stage.entries.insert(path.clone(), Entry::new(kind, Some(object.clone())));
            Ok(true)
        })?;
        Ok(stage)
    }

    /// Starts with nothing. The datasets that are made will be put into version `name`, which exists.
    pub fn amending(history: &History, name: &[u8]) -> Result<Self> {
        Self::empty(history, name, None)
    }

    fn check_names(&self) -> Result<()> {
        let Self { history, name, parent, .. } = self;
        let Some(parent) = parent else { return history.group(name).map(drop) };
        ensure!(
            history.versions.link(name)?.is_none(),
            Exists,
            "There is already a version with the name {name}"
        );
        ensure!(history.versions.link(parent)?.is_some(), Misuse, "Previous version '{parent}' not found");
        Ok(())
    }

    pub fn member(&self, path: &[u8]) -> Option<Member> {
        self.entries.get(&normal(path)).map(|entry| entry.kind)
    }

    fn entry(&mut self, path: &[u8]) -> Result<&mut Entry> {
        self.entries
            .get_mut(&normal(path))
            .ok_or_else(|| error!(NotFound, "'{}' is not in the version", BStr::new(path)))
    }

    fn below(&self, path: &[u8]) -> impl Iterator<Item = &BString> {
        let prefix = if path.is_empty() { BString::default() } else { [path, b"/"].concat().into() };
        self.entries
            .range(prefix.clone()..)
            .map(|(path, _)| path)
            .take_while(move |path| path.starts_with(&prefix))
            .filter(|path| !path.is_empty())
    }

    /// The names in a group, sorted.
    pub fn names(&self, group: &[u8]) -> Vec<BString> {
        let group = normal(group);
        self.below(&group)
            .map(|path| split(path))
            .filter(|(parent, _)| *parent == group)
            .map(|(_, name)| name.into())
            .collect()
    }

    fn add(&mut self, path: &[u8], entry: Entry) -> Result<()> {
        let path = normal(path);
        ensure!(!path.contains(&0), Misuse, "{path:?} cannot be a name");
        ensure!(!self.entries.contains_key(&path), Exists, "name already exists: {path}");
        let reserved = entry.kind == Member::Dataset && is_reserved(&path);
        ensure!(
            !reserved,
            Misuse,
            "{path} starts with a forbidden dataset or group name, which the layout uses"
        );
        for end in path.find_iter("/") {
            let parent =
                self.entries.entry(path[..end].into()).or_insert_with(|| Entry::new(Member::Group, None));
            ensure!(parent.kind == Member::Group, WrongType, "{} is not a group", BStr::new(&path[..end]));
        }
        self.entries.insert(path, entry);
        Ok(())
    }

    /// Makes a group, and any above it that are missing.
    pub fn create_group(&mut self, path: &[u8]) -> Result<()> {
        self.add(path, Entry::new(Member::Group, None))
    }

    /// Makes a dataset that holds the fill value, in place of any at `path`. Where an earlier version had one there,
    /// `template` must agree with it, though it may leave out the filters.
    pub fn create_dataset(&mut self, path: &[u8], template: Template, shape: &[u64]) -> Result<()> {
        self.replace_dataset(path, template, shape).map(drop)
    }

    /// As [`Stage::create_dataset`], and gives the dataset that was there as [`Stage::detach`] does.
    pub fn replace_dataset(
        &mut self,
        path: &[u8],
        mut template: Template,
        shape: &[u64],
    ) -> Result<Option<Self>> {
        if let Some(fixed) = self.history.template(&normal(path))? {
            fixed.admit(&template).map_err(|error| error.in_object(BStr::new(path)))?;
            template = fixed;
        }
        let draft = Some(Draft::new(&self.history, template, shape)?);
        let old = (self.member(path) == Some(Member::Dataset)).then(|| self.detach(path)).transpose()?;
        self.add(path, Entry { draft, ..Entry::new(Member::Dataset, None) }).map(|()| old)
    }

    pub fn remove(&mut self, path: &[u8]) -> Result<()> {
        self.detach(path).map(drop)
    }

    /// Removes a member, and gives a stage that has only that, at the same path. It is not to be finished.
    pub fn detach(&mut self, path: &[u8]) -> Result<Self> {
        self.entry(path)?;
        let path = normal(path);
        ensure!(!path.is_empty(), Misuse, "a version's own group cannot be removed");
        let paths: Vec<_> = self.below(&path).cloned().chain([path.clone()]).collect();
        let entries: BTreeMap<_, _> =
            paths.iter().filter_map(|path| self.entries.remove_entry(path)).collect();
        let memory = memory_of(&entries);
        self.memory -= memory;
        let (history, name, parent) = (self.history.clone(), self.name.clone(), self.parent.clone());
        Ok(Self { history, name, parent, entries, memory, ..*self })
    }

    /// An object whose attributes are those of the member at `path`. Changing them changes the member's.
    pub fn attributes(&mut self, path: &[u8]) -> Result<Object> {
        let (file, parent) = (self.history.file().clone(), self.parent.clone());
        let entry = self.entry(path)?;
        if let Some(holder) = &entry.attributes {
            return Ok(Object::clone(holder));
        }
        let holder = file.create_group(false)?;
        entry.source.iter().try_for_each(|source| attributes::copy(source, &holder))?;
        if let Some(parent) = parent.filter(|_| normal(path).is_empty()) {
            describe_version(&holder, &parent, &timestamp(SystemTime::now())?, false)?;
        }
        Ok(Object::clone(entry.attributes.insert(holder)))
    }

    pub fn dataset(&mut self, path: &[u8]) -> Result<&mut Draft> {
        let history = self.history.clone();
        let entry = self.entry(path)?;
        ensure!(entry.kind == Member::Dataset, WrongType, "'{}' is not a dataset", BStr::new(path));
        if let (None, Some(source)) = (&entry.draft, &entry.source) {
            let source = source.clone().into_dataset()?;
            let raw_data = attributes::raw_data_of(&source)?;
            entry.draft = Some(Draft::over(&history, source, raw_data)?);
        }
        Ok(entry.draft.as_mut().expect("a dataset is new or has a source"))
    }

    fn change(&mut self, path: &[u8], change: impl FnOnce(&mut Draft, usize) -> Result<()>) -> Result<()> {
        let budget = self.budget;
        let draft = self.dataset(path)?;
        let before = draft.memory();
        let result = change(draft, budget);
        let after = draft.memory();
        self.memory = self.memory - before + after;
        if self.memory > self.budget {
            let mut drafts = self.entries.values_mut().filter_map(|entry| entry.draft.as_mut());
            let spilled = drafts.try_for_each(Draft::spill);
            self.memory = memory_of(&self.entries);
            spilled?;
        }
        result
    }

    /// Writes elements in the dataset's own type, whose slots point into `heap`.
    pub fn write(&mut self, path: &[u8], selection: &Selection, values: &[u8], heap: &[u8]) -> Result<()> {
        self.change(path, |draft, budget| draft.write(selection, values, heap, budget))
    }

    pub fn resize(&mut self, path: &[u8], shape: &[u64]) -> Result<()> {
        self.change(path, |draft, budget| draft.resize(shape, budget))
    }
}

fn describe_version(group: &Object, parent: &[u8], timestamp: &str, committed: bool) -> Result<()> {
    attributes::set_text(group, "prev_version", parent)?;
    attributes::set_flag(group, "committed", committed)?;
    attributes::set_text(group, "timestamp", timestamp.as_bytes())
}
