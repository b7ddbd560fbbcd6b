//! A version while it is put together. Nothing in the file names any of it until it is finished.

use std::collections::BTreeMap;

use bstr::{BStr, BString, ByteSlice};
use esker_array::{Class, Selection};
use esker_error::{Result, ensure, error, fail};
use esker_hdf5::{Group, Kind, Object};

use crate::attributes;
use crate::draft::Draft;
use crate::history::{History, require_group, walk};
use crate::pool::{Pool, Template};

/// The most bytes of changed chunks that a stage keeps in memory, unless it is told otherwise.
pub const BUDGET: usize = 256 << 20;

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

/// What finishing a version stored for one dataset.
pub struct Stored {
    pub path: BString,
    pub new_chunks: u64,
    pub reused_chunks: u64,
}

pub struct Stage {
    history: History,
    name: BString,
    parent: BString,
    /// By path from the version's group, which itself has the empty path.
    entries: BTreeMap<BString, Entry>,
    pub budget: usize,
    memory: usize,
    finished: bool,
}

fn normal(path: &[u8]) -> BString {
    bstr::join("/", path.split_str("/").filter(|name| !matches!(*name, b"" | b"."))).into()
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

impl Stage {
    /// Starts version `name` as a copy of `parent`, or else of the current version.
    pub fn new(history: &History, name: &[u8], parent: Option<&[u8]>) -> Result<Self> {
        ensure!(history.file().is_writable(), ReadOnly, "{} is open for reading only", history.file().name());
        let valid = !name.is_empty() && !name.contains(&b'/') && !name.contains(&0) && name != b".";
        ensure!(valid, Misuse, "{:?} cannot be a version's name", BStr::new(name));
        let layout = history.data_version()?;
        ensure!(
            !matches!(layout, 2 | 3),
            Misuse,
            "data_version {layout} has corrupted hash tables: rebuild them before adding a version"
        );
        let parent = parent.map_or_else(|| history.current(), |parent| Ok(parent.into()))?;
        let (history, entries) =
            (history.clone(), BTreeMap::from([(BString::default(), Entry::new(Member::Group, None))]));
        let mut stage =
            Self { history, name: name.into(), parent, entries, budget: BUDGET, memory: 0, finished: false };
        stage.check_names()?;
        walk(&stage.history.group(&stage.parent)?, |path, object| {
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

    fn check_names(&self) -> Result<()> {
        let Self { history, name, parent, .. } = self;
        ensure!(
            history.versions.link(name)?.is_none(),
            Exists,
            "There is already a version with the name {name}"
        );
        ensure!(history.versions.link(parent)?.is_some(), Misuse, "Previous version '{parent}' not found");
        Ok(())
    }

    fn check_open(&self) -> Result<()> {
        ensure!(!self.finished, Misuse, "version '{}' has already been committed", self.name);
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
        self.check_open()?;
        let path = normal(path);
        ensure!(!path.contains(&0), Misuse, "{path:?} cannot be a name");
        ensure!(!self.entries.contains_key(&path), Exists, "name already exists: {path}");
        let reserved = entry.kind == Member::Dataset && path.split_str("/").next() == Some(b"versions");
        ensure!(!reserved, Misuse, "versions is a forbidden dataset or group name; aborting.");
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

    /// Makes a dataset that holds the fill value. Where an earlier version had one at `path`, `template` must
    /// agree with it, though it may leave out the filters.
    pub fn create_dataset(&mut self, path: &[u8], mut template: Template, shape: &[u64]) -> Result<()> {
        if let Some(raw_data) = self.history.raw_data(&normal(path))? {
            template = agreed(Template::of(&raw_data)?, &template)?;
        }
        let draft = Some(Draft::new(&self.history, template, shape)?);
        self.add(path, Entry { draft, ..Entry::new(Member::Dataset, None) })
    }

    pub fn remove(&mut self, path: &[u8]) -> Result<()> {
        self.check_open()?;
        self.entry(path)?;
        let path = normal(path);
        ensure!(!path.is_empty(), Misuse, "a version's own group cannot be removed");
        for path in self.below(&path).cloned().chain([path.clone()]).collect::<Vec<_>>() {
            self.memory -=
                self.entries.remove(&path).and_then(|entry| entry.draft).map_or(0, |draft| draft.memory());
        }
        Ok(())
    }

    /// An object whose attributes are those of the member at `path`. Changing them changes the member's.
    pub fn attributes(&mut self, path: &[u8]) -> Result<Object> {
        let (file, finished) = (self.history.file().clone(), self.finished);
        let entry = self.entry(path)?;
        if entry.attributes.is_none() && !finished {
            let holder = file.create_group(false)?;
            entry.source.iter().try_for_each(|source| attributes::copy(source, &holder))?;
            entry.attributes = Some(holder);
        }
        Ok(entry.attribute_source().expect("a finished member has its object").clone())
    }

    pub fn dataset(&mut self, path: &[u8]) -> Result<&mut Draft> {
        let history = self.history.clone();
        let entry = self.entry(path)?;
        ensure!(entry.kind == Member::Dataset, WrongType, "'{}' is not a dataset", BStr::new(path));
        if let (None, Some(source)) = (&entry.draft, &entry.source) {
            entry.draft = Some(Draft::over(&history, source.clone().into_dataset()?)?);
        }
        Ok(entry.draft.as_mut().expect("a dataset is new or has a source"))
    }

    fn change(&mut self, path: &[u8], change: impl FnOnce(&mut Draft, usize) -> Result<()>) -> Result<()> {
        self.check_open()?;
        let budget = self.budget;
        let draft = self.dataset(path)?;
        let before = draft.memory();
        let result = change(draft, budget);
        let after = draft.memory();
        self.memory = self.memory - before + after;
        if self.memory > self.budget {
            let mut drafts = self.entries.values_mut().filter_map(|entry| entry.draft.as_mut());
            let spilled = drafts.try_for_each(Draft::spill);
            self.memory =
                self.entries.values().filter_map(|entry| entry.draft.as_ref()).map(Draft::memory).sum();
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

    /// Adds the version to the history. After an error, the file's transaction must be rolled back.
    pub fn finish(&mut self, timestamp: &str, make_current: bool) -> Result<Vec<Stored>> {
        self.check_open()?;
        self.check_names()?;
        let (history, mut stored) = (self.history.clone(), Vec::new());
        let mut made: BTreeMap<BString, Object> = BTreeMap::new();
        for path in self.entries.keys().cloned().collect::<Vec<_>>() {
            let object = match self.entries[&path].kind {
                Member::Dataset => {
                    self.finish_dataset(&path, &mut stored).map_err(|error| error.in_object(&path))?
                }
                Member::Group => {
                    let group = history.file().create_group(false)?;
                    self.entries[&path]
                        .attribute_source()
                        .map_or(Ok(()), |source| attributes::copy(source, &group))?;
                    (*group).clone()
                }
            };
            if path.is_empty() {
                attributes::set_text(&object, "prev_version", &self.parent)?;
                attributes::set_true(&object, "committed")?;
                attributes::set_text(&object, "timestamp", timestamp.as_bytes())?;
                history.versions.insert(&self.name, &object)?;
            } else {
                made[BStr::new(split(&path).0)].clone().into_group()?.insert(split(&path).1, &object)?;
            }
            made.insert(path, object);
        }
        if make_current {
            history.set_current(&self.name)?;
        }
        for (entry, object) in self.entries.values_mut().zip(made.into_values()) {
            *entry = Entry::new(entry.kind, Some(object));
        }
        (self.finished, self.memory) = (true, 0);
        Ok(stored)
    }

    fn finish_dataset(&mut self, path: &BString, stored: &mut Vec<Stored>) -> Result<Object> {
        let (history, entry) = (self.history.clone(), &self.entries[path]);
        if let Some(source) = &entry.source {
            ensure!(
                source.link_count()? > 0,
                Misuse,
                "versions were deleted or rewritten while this one was staged"
            );
            let same_attributes =
                entry.attributes.as_ref().map_or(Ok(true), |holder| attributes::are_equal(holder, source))?;
            if same_attributes && entry.draft.as_ref().is_none_or(|draft| draft.unchanged().is_some()) {
                return Ok(source.clone());
            }
        }
        let like = entry.attribute_source().cloned();
        let draft = self.dataset(path)?;
        let mut pool = match history.take_pool(path)? {
            Some(pool) => agreed(pool.template.clone(), draft.template()).map(|_| pool)?,
            None => {
                let pool = Pool::create(history.file(), draft.template(), history.raw_data_path(path))?;
                let group = require_group(&history.data, path)?;
                ensure!(
                    group.link(b"raw_data")?.is_none(),
                    Misuse,
                    "an earlier version has a dataset {path}/raw_data, which takes the name of its chunks"
                );
                pool.link(&group).map(|()| pool)?
            }
        };
        ensure!(draft.draws_on(&pool), Unsupported, "its chunks are stored under another dataset's name");
        let map = draft.store(&mut pool)?;
        let new_chunks = pool.flush()?;
        let dataset = map.create(&pool, like.as_ref())?;
        stored.push(Stored {
            path: path.clone(),
            new_chunks,
            reused_chunks: (map.cells().len() as u64).saturating_sub(new_chunks),
        });
        history.keep(path, pool, &dataset, map);
        Ok((*dataset).clone())
    }
}

/// Checks a new dataset against what earlier versions have fixed, and returns the latter.
fn agreed(fixed: Template, new: &Template) -> Result<Template> {
    let strings = [&fixed, new].iter().all(|template| matches!(template.datatype.class, Class::String(_)));
    ensure!(
        fixed.datatype == new.datatype || strings,
        Misuse,
        "dtypes are not compatible ({} != {})",
        new.datatype,
        fixed.datatype
    );
    ensure!(
        fixed.chunk == new.chunk,
        Misuse,
        "Chunk size specified but doesn't match already existing chunk size"
    );
    let zero = |fill: &[u8]| fill.iter().all(|&byte| byte == 0);
    ensure!(
        fixed.fill == new.fill || (zero(&fixed.fill) && zero(&new.fill)),
        Misuse,
        "fillvalues do not match those of earlier versions"
    );
    let ids = |template: &Template| template.filters.iter().map(|filter| filter.id).collect::<Vec<_>>();
    let same = new.filters.is_empty() || ids(&fixed) == ids(new);
    ensure!(
        same,
        Misuse,
        "Compression options and other filters can only be specified for the first version of a dataset"
    );
    Ok(fixed)
}
