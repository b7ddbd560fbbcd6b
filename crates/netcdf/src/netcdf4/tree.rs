//! What is known so far of a netCDF-4 file's groups, dimensions and variables.
//!
//! Knowledge comes in three steps, each only when a call needs it: one link by its name, a scan of one group, and
//! the survey of the whole file. Definitions and renames survey first, and from then on this tree is the truth
//! and the file follows it at each commit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bstr::BString;
use esker_error::Result;
use esker_hdf5::{AttributeForm, Dataset, Link, Object};
use foldhash::{HashMap, HashSet};

use super::datatypes::TypeTable;
use super::values::Codec;
use crate::attribute::AttributeList;
use crate::model::{Key, ROOT};
use crate::status::{refusal, require};
use crate::{Kind, Quantize, Storage, Type, UserType};

/// What the next commit has to do to one dimension's list.
#[derive(Default)]
pub struct Listing {
    /// The addresses of datasets, by variable and axis.
    pub joined: BTreeMap<(Key, usize), u64>,
    pub left: HashSet<u64>,
}

/// What one link is to netCDF.
#[derive(Clone)]
pub enum Member {
    Group(Key),
    /// A coordinate variable is both.
    Dataset {
        dimension: Option<Key>,
        variable: Option<Key>,
    },
    Type(Object),
    Skipped,
}

/// The groups, the dimensions or the variables of one group.
#[derive(Default)]
pub struct Roll {
    pub keys: Vec<Key>,
    /// Filled by the survey.
    pub named: HashMap<BString, Key>,
}

impl Roll {
    pub fn push(&mut self, name: BString, key: Key) {
        self.keys.push(key);
        self.named.insert(name, key);
    }
}

/// When a node was made, and whether it still stands for something in the file.
#[derive(Clone, Copy, Default)]
pub struct Life {
    /// The transaction that defined it, or 0 if it was read.
    pub born: u64,
    /// It has not been found again since a rollback or a refresh.
    pub stale: bool,
}

pub struct GroupNode {
    pub life: Life,
    pub parent: Option<Key>,
    pub name: BString,
    pub object: esker_hdf5::Group,
    pub contents: Contents,
}

#[derive(Default)]
pub struct Contents {
    pub id: i32,
    /// By link name, until the survey.
    pub members: HashMap<BString, Member>,
    /// Every link's name in order, once the group is scanned.
    pub scan: Option<Vec<BString>>,
    /// The first links, as far as an id needed them.
    pub outline: Option<Box<Outline>>,
    /// Whether `variables` is complete, and their ids are set.
    pub numbered: bool,
    pub groups: Roll,
    pub dimensions: Roll,
    pub variables: Roll,
    /// The variables that the survey has yet to find dimensions for, some of them hidden.
    pub unmatched: Vec<Key>,
    pub types: Vec<UserType>,
    /// The names of the types, and of the objects that netCDF does not show.
    pub other_names: HashSet<BString>,
    /// The names of the first `links_read` links by their addresses, to find scales with.
    pub link_names: HashMap<u64, BString>,
    pub links_read: u64,
    pub attributes: Option<AttributeList>,
}

/// What is known of a group's first links.
#[derive(Default)]
pub struct Outline {
    pub rest: std::vec::IntoIter<Link>,
    /// For the first of those, whether its header showed it to be a variable.
    pub plain: VecDeque<bool>,
    /// The ids of the variables by their links, up to the first whose type only the survey knows.
    pub variables: HashMap<BString, usize>,
    pub stopped_counting: bool,
    pub children: Vec<Key>,
    /// How far the first children's ids lie beyond the group's, and how many groups are in and below those.
    pub offsets: HashMap<Key, usize>,
    pub below: usize,
}

/// The dataset that stands for a dimension in the file.
#[derive(Clone)]
pub enum Scale {
    /// A phony dimension has none, and nor has a new one.
    Missing,
    Bare {
        dataset: Dataset,
        link: BString,
    },
    Coordinate(Key),
}

pub struct DimensionNode {
    pub life: Life,
    pub group: Key,
    pub name: BString,
    /// The id by which the file's variables name it. Without `_Netcdf4Dimid`, only the survey knows it.
    pub stated_id: Option<i32>,
    /// The id that callers see. It is the same, unless another dimension has that: then the survey picks one.
    pub id: Option<i32>,
    /// Another dimension was found to state the same id.
    pub repeats: bool,
    /// If it is unlimited, this is only what phony dimensions are matched against.
    pub len: u64,
    pub unlimited: bool,
    /// An unlimited dimension's length, once measured.
    pub longest: Option<u64>,
    pub scale: Scale,
}

#[derive(Default)]
pub struct VariableNode {
    pub life: Life,
    pub group: Key,
    pub name: BString,
    pub id: usize,
    /// Its name in the file. A new variable is linked at the commit.
    pub link: Option<BString>,
    /// A new variable's dataset is made when it is first needed.
    pub dataset: Option<Dataset>,
    /// The dataset of a stale node. It stays valid unless its address may have become another object's.
    pub former_dataset: Option<Dataset>,
    /// The settings of a variable that was defined through this handle and never written.
    pub draft: Option<Storage>,
    /// Only the survey knows a user-defined type.
    pub datatype: Option<Type>,
    pub axes: Option<Vec<Key>>,
    /// The dimension whose scale the dataset is.
    pub scale_of: Option<Key>,
    pub attributes: Option<AttributeList>,
    pub codec: Option<Arc<Codec>>,
    /// Looked up at the first write.
    pub quantize: Option<Option<Quantize>>,
    /// The ids in `_Netcdf4Coordinates` are not the stated ones of `axes`.
    pub misnumbered: bool,
}

/// How an object is recognised after a rollback or a refresh, so that its handles go on working. After a deletion an
/// address counts only along with the name.
#[derive(PartialEq, Eq, Hash)]
pub enum Identity {
    Group(u64),
    Variable(u64),
    DimensionId(i32),
    DimensionName(BString),
}

/// What the next commit has to do.
#[derive(Default)]
pub struct Edits {
    /// New or renamed, or with a namesake that is.
    pub dimensions: BTreeSet<Key>,
    pub variables: BTreeSet<Key>,
    /// Dimensions whose users must be attached to another scale, and the addresses of the former scales.
    pub rescaled: HashSet<Key>,
    pub retired: HashSet<u64>,
    pub unattached: BTreeSet<Key>,
}

/// The forms of new variables' short attributes, by the id of their type and their size in bytes.
pub type Forms = HashMap<(i32, usize), Option<AttributeForm>>;

/// What holds for the whole file, until a rollback or a refresh.
#[derive(Default)]
pub struct Findings {
    pub kind: Option<Kind>,
    pub surveyed: bool,
    /// Every dimension has, or will get at the commit, a scale with its id.
    pub pinned: bool,
    pub groups_by_id: Vec<Key>,
    pub dimensions_by_id: HashMap<i32, Key>,
    pub dimensions_by_stated_id: HashMap<(Key, i32), Vec<Key>>,
    pub next_dimension_id: i32,
    pub types: TypeTable,
    /// Datasets that netCDF does not show, which may yet use scales.
    pub hidden: Vec<Dataset>,
    /// The groups that were scanned, and how many links were met in groups that had been scanned by another name.
    pub scanned: HashSet<(String, u64)>,
    pub repeated_links: usize,
    pub outlined: HashSet<(String, u64)>,
    pub edits: Edits,
    /// By dimension.
    pub listings: BTreeMap<Key, Listing>,
    /// Some scale's list of users is out of date in a way that `listings` does not tell.
    pub lists_are_wrong: bool,
    pub sought_mark: bool,
    pub forms: Forms,
}

pub struct Tree {
    pub file: esker_hdf5::File,
    pub groups: Vec<GroupNode>,
    pub dimensions: Vec<DimensionNode>,
    pub variables: Vec<VariableNode>,
    pub found: Findings,
    pub no_fill: bool,
    /// Counts from 1.
    pub transaction: u64,
    /// The scales whose lists of users have room to grow, by their addresses.
    pub roomy_scales: BTreeMap<u64, Dataset>,
    former: HashMap<(Key, Identity), Key>,
}

/// Puts a node in the place of the stale one at `former`, or else at the end.
pub fn seat<T>(nodes: &mut Vec<T>, former: Option<Key>, life: impl Fn(&T) -> Life, node: T) -> Key {
    if let Some(key) = former.filter(|&key| life(&nodes[key]).stale) {
        nodes[key] = node;
        return key;
    }
    nodes.push(node);
    nodes.len() - 1
}

impl Tree {
    pub fn new(file: esker_hdf5::File) -> Self {
        let (life, contents) = Default::default();
        Self {
            groups: vec![GroupNode { life, parent: None, name: "/".into(), object: file.root(), contents }],
            file,
            dimensions: Vec::new(),
            variables: Vec::new(),
            found: Findings::default(),
            no_fill: false,
            transaction: 1,
            roomy_scales: BTreeMap::new(),
            former: HashMap::default(),
        }
    }

    pub fn contents(&mut self, group: Key) -> &mut Contents {
        &mut self.groups[group].contents
    }

    pub fn newborn(&self) -> Life {
        Life { born: self.transaction, stale: false }
    }

    pub fn former(&mut self, group: Key, identity: Identity) -> Option<Key> {
        if self.former.is_empty() { None } else { self.former.remove(&(group, identity)) }
    }

    /// Whether the object lies in this file, not behind an external link.
    pub fn holds(&self, object: &Object) -> bool {
        object.file().name() == self.file.name()
    }

    /// Forgets all that was read or defined, and notes how to recognise what was committed.
    pub fn forget(&mut self) {
        let transaction = self.transaction;
        let outlives =
            |life: &mut Life| !std::mem::replace(&mut life.stale, true) && life.born != transaction;
        for (key, node) in self.groups.iter_mut().enumerate() {
            node.contents = Contents::default();
            if let Some(parent) = node.parent.filter(|_| key != ROOT && outlives(&mut node.life)) {
                self.former.insert((parent, Identity::Group(node.object.address())), key);
            }
        }
        for (key, node) in self.dimensions.iter_mut().enumerate() {
            node.scale = Scale::Missing;
            if outlives(&mut node.life) {
                self.former.extend(node.stated_id.map(|id| ((node.group, Identity::DimensionId(id)), key)));
                self.former.insert((node.group, Identity::DimensionName(node.name.clone())), key);
            }
        }
        for (key, node) in self.variables.iter_mut().enumerate() {
            let dataset = node.dataset.take();
            if let (true, Some(dataset)) = (outlives(&mut node.life), dataset) {
                self.former.insert((node.group, Identity::Variable(dataset.address())), key);
                node.former_dataset = Some(dataset);
            }
        }
        self.found = Findings::default();
        self.transaction += 1;
    }

    /// Finds a stale node again: by its name if that is still its name, else by looking at everything.
    fn revive(&mut self, group: Key, name: &[u8], stale: impl Fn(&Self) -> bool) -> Result<bool> {
        self.group(group)?;
        if !self.found.surveyed {
            self.member(group, name)?;
        }
        if stale(self) {
            self.survey()?;
        }
        Ok(!stale(self))
    }

    /// The node behind a caller's handle.
    pub fn group(&mut self, key: Key) -> Result<&mut GroupNode> {
        if let GroupNode { life: Life { stale: true, .. }, parent: Some(parent), name, .. } =
            &self.groups[key]
        {
            let (parent, name) = (*parent, name.clone());
            let alive = self.revive(parent, &name, |tree| tree.groups[key].life.stale)?;
            require!(alive, Closed, EBADGRPID, "group {name} no longer exists");
        }
        Ok(&mut self.groups[key])
    }

    pub fn dimension(&mut self, key: Key) -> Result<&mut DimensionNode> {
        if let DimensionNode { life: Life { stale: true, .. }, group, name, .. } = &self.dimensions[key] {
            let (group, name) = (*group, name.clone());
            let alive = self.revive(group, &name, |tree| tree.dimensions[key].life.stale)?;
            require!(alive, Closed, EBADDIM, "dimension {name} no longer exists");
        }
        Ok(&mut self.dimensions[key])
    }

    pub fn variable(&mut self, key: Key) -> Result<&mut VariableNode> {
        if let VariableNode { life: Life { stale: true, .. }, group, name, .. } = &self.variables[key] {
            let (group, name) = (*group, name.clone());
            let alive = self.revive(group, &name, |tree| tree.variables[key].life.stale)?;
            require!(alive, Closed, ENOTVAR, "variable {name} no longer exists");
        }
        Ok(&mut self.variables[key])
    }

    pub fn variable_type(&mut self, key: Key) -> Result<Type> {
        if self.variable(key)?.datatype.is_none() {
            self.survey()?;
        }
        let datatype = self.variables[key].datatype.clone();
        datatype.ok_or_else(|| refusal!(Unsupported, EBADTYPID, "the variable has no netCDF type"))
    }

    /// The dataset of a dimension's scale, if it has one yet.
    pub fn scale(&self, dimension: Key) -> Option<&Dataset> {
        match &self.dimensions[dimension].scale {
            Scale::Missing => None,
            Scale::Bare { dataset, .. } => Some(dataset),
            Scale::Coordinate(variable) => self.variables[*variable].dataset.as_ref(),
        }
    }
}
