//! An iteration in memory, or a series' root: groups and arrays with their attributes. It holds no file open.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use esker_array::Dims;
use esker_bp5::{Staged, Variable};
use esker_error::{Error, Result, ensure};
use smallvec::SmallVec;

use crate::options::DatasetOptions;
use crate::role::Role;
use crate::{Type, Value};

/// The most groups and arrays in one iteration, and the most levels of them.
const MOST_ENTRIES: usize = 1 << 20;
pub const MOST_LEVELS: usize = 32;

pub type Id = usize;
/// The iteration's own group, or the series'.
pub const TOP: Id = 0;
/// In a series' root, the group that holds the iterations.
pub const ITERATIONS: Id = 1;

pub type Name = Cow<'static, [u8]>;

#[derive(Clone)]
pub struct Attribute {
    pub name: Name,
    /// An error if the file has it in a type that openPMD lacks.
    pub value: Result<Value>,
    /// Whether it is yet to be written.
    pub is_changed: bool,
    /// Whether it came from a file, and has not been set since.
    pub is_loaded: bool,
}

/// Elements that stay with their owner until they are written.
pub type Buffer = Box<dyn AsRef<[u8]> + Send>;

pub struct Pending {
    pub start: Dims,
    pub count: Dims,
    pub buffer: Buffer,
}

/// A box of an array's elements.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub start: &'a [u64],
    pub count: &'a [u64],
    pub bytes: &'a [u8],
}

impl Pending {
    pub fn chunk(&self) -> Chunk<'_> {
        Chunk { start: &self.start, count: &self.count, bytes: (*self.buffer).as_ref() }
    }
}

/// Where an array's elements are.
#[derive(Clone, Default)]
pub enum Storage {
    #[default]
    Nowhere,
    /// In a dataset at the array's path.
    Hdf5 {
        is_resizable: bool,
    },
    /// In a BP5 subfile, in blocks that no step lists yet.
    Staged(Vec<Staged>),
    Bp5(Arc<Variable>),
}

/// A record component, apart from its attributes.
pub struct Array {
    pub element: Type,
    pub shape: Dims,
    /// A constant has no elements of its own: it is a group with the attributes `value` and `shape`.
    pub is_constant: bool,
    /// An array with no elements is kept as a constant, until it is given some.
    pub is_placeholder: bool,
    /// Whether any chunk has been stored, after which the array can only grow.
    pub has_chunks: bool,
    /// The axis along which each stored chunk follows the last.
    pub joined_axis: Option<usize>,
    pub options: Option<Arc<DatasetOptions>>,
    pub storage: Storage,
    pub pending: Vec<Pending>,
}

impl Array {
    pub fn new(element: Type, shape: Dims, storage: Storage) -> Self {
        let has_chunks = !matches!(storage, Storage::Nowhere);
        let (is_constant, is_placeholder, joined_axis, options, pending) = Default::default();
        Self {
            element,
            shape,
            is_constant,
            is_placeholder,
            has_chunks,
            joined_axis,
            options,
            storage,
            pending,
        }
    }

    /// Whether it was asked to be able to grow.
    pub fn is_resizable(&self) -> bool {
        self.joined_axis.is_some()
            || self.options.as_ref().is_some_and(|options| options.resizable == Some(true))
    }
}

#[derive(Default)]
pub struct Entry {
    /// It has slashes only where `meshesPath` or `particlesPath` does.
    pub name: Name,
    pub parent: Id,
    pub role: Role,
    /// In order of name.
    pub children: SmallVec<[Id; 4]>,
    pub attributes: Vec<Attribute>,
    pub array: Option<Array>,
    /// Why it cannot be read, if it cannot.
    pub fault: Option<Error>,
    pub is_written: bool,
    /// Whether it, or anything in it, has changes that are yet to be written.
    pub is_changed: bool,
    pub is_removed: bool,
    /// What the file has and must lose.
    pub removed_attributes: Vec<Name>,
    pub removed_children: Vec<Name>,
}

impl Entry {
    pub fn attribute(&self, name: &[u8]) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| *attribute.name == *name)
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.attribute(name.as_bytes())?.value.as_ref().ok()
    }

    /// Sets an attribute, and says whether there was one of that name.
    pub fn set(&mut self, name: impl Into<Name>, value: Value) -> bool {
        let new = Attribute { name: name.into(), value: Ok(value), is_changed: true, is_loaded: false };
        let place = self.attributes.iter().position(|old| old.name == new.name);
        match place {
            Some(place) => self.attributes[place] = new,
            None => self.attributes.push(new),
        }
        place.is_some()
    }

    pub fn set_default(&mut self, name: &'static str, value: impl FnOnce() -> Value) {
        if self.attribute(name.as_bytes()).is_none() {
            let (name, value) = (name.as_bytes().into(), Ok(value()));
            self.attributes.push(Attribute { name, value, is_changed: true, is_loaded: false });
        }
    }

    /// Removes an attribute, and says whether there was one of that name.
    pub fn unset(&mut self, name: &[u8]) -> bool {
        let place = self.attributes.iter().position(|attribute| *attribute.name == *name);
        let removed = place.map(|place| self.attributes.remove(place).name);
        self.removed_attributes.extend(removed.filter(|_| self.is_written));
        place.is_some()
    }

    /// Takes in an attribute from a file.
    pub fn load(&mut self, name: &[u8], value: Result<Value>) {
        self.attributes.push(Attribute {
            name: name.to_vec().into(),
            value,
            is_changed: false,
            is_loaded: true,
        });
    }

    /// The array, unless it is a constant.
    pub fn stored_array(&mut self) -> Option<&mut Array> {
        self.array.as_mut().filter(|array| !array.is_constant)
    }

    pub fn is_group(&self) -> bool {
        self.array.as_ref().is_none_or(|array| array.is_constant)
    }

    /// Notes that the file has the entry as it stands.
    pub fn mark_stored(&mut self) {
        (self.is_written, self.is_changed) = (true, false);
        self.attributes.iter_mut().for_each(|attribute| attribute.is_changed = false);
    }
}

pub struct Tree {
    /// The iteration's number. A series' root has none.
    pub index: Option<u64>,
    /// Of the iteration's group in its file. Empty if it is the usual one, `/data/N`.
    pub location: BString,
    entries: Vec<Entry>,
    pub is_closed: bool,
    /// Whether it is in a BP5 step, and so can never change.
    pub is_frozen: bool,
    /// Counts changes.
    pub revision: u64,
}

impl Index<Id> for Tree {
    type Output = Entry;

    fn index(&self, id: Id) -> &Entry {
        &self.entries[id]
    }
}

impl IndexMut<Id> for Tree {
    fn index_mut(&mut self, id: Id) -> &mut Entry {
        &mut self.entries[id]
    }
}

impl Tree {
    /// A tree with no attributes.
    pub fn new(index: Option<u64>) -> Self {
        let role = if index.is_some() { Role::Iteration } else { Role::Series };
        let mut entries = Vec::with_capacity(3);
        entries.push(Entry { role, ..Entry::default() });
        if index.is_none() {
            entries.push(Entry { name: b"data".into(), role: Role::Iterations, ..Entry::default() });
        }
        Self { index, location: BString::default(), entries, is_closed: false, is_frozen: false, revision: 0 }
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.entries.len()
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() == MOST_ENTRIES
    }

    fn search(&self, parent: Id, name: &[u8]) -> Result<usize, usize> {
        self[parent].children.binary_search_by(|&child| (*self[child].name).cmp(name))
    }

    pub fn child(&self, parent: Id, name: &[u8]) -> Option<Id> {
        self.search(parent, name).ok().map(|place| self[parent].children[place])
    }

    /// Finds a child, or adds one that has no role yet.
    pub fn child_or_new(&mut self, parent: Id, name: &[u8]) -> Result<Id> {
        let place = match self.search(parent, name) {
            Ok(place) => return Ok(self[parent].children[place]),
            Err(place) => place,
        };
        let id = self.entries.len();
        ensure!(!self.is_full(), Limit, "an iteration can have at most {MOST_ENTRIES} groups and arrays");
        self.entries.push(Entry { name: name.to_vec().into(), parent, ..Entry::default() });
        self[parent].children.insert(place, id);
        Ok(id)
    }

    pub fn rename(&mut self, id: Id, name: &[u8]) {
        self[id].name = name.to_vec().into();
        let parent = self[id].parent;
        let mut children = std::mem::take(&mut self[parent].children);
        children.sort_by(|&a, &b| self[a].name.cmp(&self[b].name));
        self[parent].children = children;
    }

    pub fn remove(&mut self, id: Id) {
        let (parent, name) = (self[id].parent, self[id].is_written.then(|| self[id].name.clone()));
        self[parent].children.retain(|child| *child != id);
        self[parent].removed_children.extend(name);
        self.touch(parent);
        let mut left = vec![id];
        while let Some(id) = left.pop() {
            left.extend(std::mem::take(&mut self[id]).children);
            self[id].is_removed = true;
        }
    }

    /// Ends every handle on an iteration that has been removed.
    pub fn clear(&mut self) {
        self.entries.fill_with(|| Entry { is_removed: true, ..Entry::default() });
        self.is_closed = true;
    }

    /// Notes that an entry has changed.
    pub fn touch(&mut self, mut id: Id) {
        while id != TOP {
            self[id].is_changed = true;
            id = self[id].parent;
        }
        self[TOP].is_changed = true;
        self.revision += 1;
    }

    /// Has an entry without children written anew, as it must be to turn from a group into an array or back.
    pub fn rewrite(&mut self, id: Id) {
        if std::mem::take(&mut self[id].is_written) {
            let (parent, name) = (self[id].parent, self[id].name.clone());
            self[parent].removed_children.push(name);
            self[id].removed_attributes.clear();
            self[id].removed_children.clear();
        }
    }

    /// Appends the names from below the top down to `id`, each after a slash.
    pub fn push_path(&self, id: Id, path: &mut Vec<u8>) {
        if id != TOP {
            self.push_path(self[id].parent, path);
            path.push(b'/');
            path.extend_from_slice(&self[id].name);
        }
    }

    /// Where an entry is in its file.
    pub fn path(&self, id: Id) -> BString {
        let mut path = match self.index {
            Some(index) if self.location.is_empty() => format!("/data/{index}").into(),
            _ => self.location.clone(),
        };
        self.push_path(id, &mut path);
        if path.is_empty() { "/".into() } else { path }
    }

    /// Names an entry in an error, with its iteration's number even where the file's own path lacks it.
    pub fn blame(&self, id: Id, error: Error) -> Error {
        let path = self.numbered_path(id);
        if path.is_empty() { error } else { error.in_object(path.as_bstr()) }
    }

    /// Where an entry would be in a group-based series.
    pub fn numbered_path(&self, id: Id) -> Vec<u8> {
        let mut path = self.index.map(|index| format!("/data/{index}").into_bytes()).unwrap_or_default();
        self.push_path(id, &mut path);
        path
    }
}
