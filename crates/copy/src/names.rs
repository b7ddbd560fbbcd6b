//! Finding the groups, variables and dimensions that options name.

use bstr::{BString, ByteSlice};
use esker_error::{ErrorKind, Result, ensure};
use esker_netcdf::{Group, Variable};
use foldhash::HashSet;

use crate::options::Subset;

/// The group that a path from the root leads to, and the last name in the path.
pub fn locate<'a>(root: &Group, path: &'a [u8]) -> Result<Option<(Group, &'a [u8])>> {
    let (folder, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
    Ok(descend(root, folder)?.map(|group| (group, name)))
}

pub fn variable_at(root: &Group, path: &[u8]) -> Result<Option<Variable>> {
    locate(root, path)?.map_or(Ok(None), |(group, name)| group.variable(name))
}

/// What [`variable_at`] finds the variable by.
pub fn path_from_root(variable: &Variable) -> Result<BString> {
    Ok(bstr::join("/", [variable.group().path()?.trim_end_with(|c| c == '/'), &variable.name()?]).into())
}

/// What to call a variable in messages.
pub fn shown_name(variable: &Variable) -> Result<String> {
    Ok(if variable.group().parent().is_some() { path_from_root(variable)? } else { variable.name()? }
        .to_string())
}

fn descend(from: &Group, path: &[u8]) -> Result<Option<Group>> {
    let mut group = from.clone();
    for name in path.split_str("/").filter(|name| !name.is_empty()) {
        let Some(child) = group.group(name)? else { return Ok(None) };
        group = child;
    }
    Ok(Some(group))
}

/// The names in the options that a file does not have.
#[derive(Default)]
pub struct Lacking {
    /// Whether the options are for many files, so that one need not have them all.
    pub is_allowed: bool,
    pub names: Vec<String>,
}

impl Lacking {
    pub fn note<T>(&mut self, found: Option<T>, sort: &str, name: &BString) -> Result<Option<T>> {
        if found.is_none() {
            ensure!(self.is_allowed, NotFound, "there is no {sort} {name:?}");
            // One folder may hold both netCDF and plain HDF5.
            self.names.push(format!("{} {name:?}", sort.replace("dataset", "variable")));
        }
        Ok(found)
    }
}

/// Tells one variable from the others of its file.
pub type VariableId = (i32, i32);

pub fn id_of(variable: &Variable) -> Result<VariableId> {
    Ok((variable.group().id()?, variable.id()?))
}

/// Every group of a file, parents first.
pub fn all_groups(root: &Group) -> Result<Vec<Group>> {
    let (mut groups, mut waiting) = (Vec::new(), vec![root.clone()]);
    while let Some(group) = waiting.pop() {
        waiting.extend(group.groups()?.into_iter().rev());
        groups.push(group);
    }
    Ok(groups)
}

/// A [`Subset`], resolved.
pub struct Chosen<T> {
    members: Option<HashSet<T>>,
    pub define_others: bool,
}

impl<T: Eq + std::hash::Hash> Chosen<T> {
    /// A path that starts with a slash counts from the root, and any other from each of `groups`.
    fn new(
        subset: Option<&Subset>,
        groups: &[Group],
        sort: &str,
        find: impl Fn(&Group, &[u8]) -> Result<Option<T>>,
    ) -> Result<Self> {
        let Some(subset) = subset else { return Ok(Self { members: None, define_others: true }) };
        let mut members = HashSet::default();
        for name in &subset.names {
            let starts = if name.first().is_none_or(|&first| first == b'/') { &groups[..1] } else { groups };
            let found = starts.iter().filter_map(|start| find(start, name).transpose());
            let found: Vec<T> = found.collect::<Result<_>>()?;
            ensure!(!found.is_empty(), NotFound, "there is no {sort} {name:?}");
            members.extend(found);
        }
        Ok(Self { members: Some(members), define_others: subset.define_others })
    }

    pub fn has_values(&self, member: &T) -> bool {
        self.members.as_ref().is_none_or(|members| members.contains(member))
    }

    pub fn is_defined(&self, member: &T) -> bool {
        self.define_others || self.has_values(member)
    }
}

pub fn choose_groups(subset: Option<&Subset>, groups: &[Group]) -> Result<Chosen<i32>> {
    Chosen::new(subset, groups, "group", |start, path| descend(start, path)?.map(|it| it.id()).transpose())
}

pub fn choose_variables(subset: Option<&Subset>, groups: &[Group]) -> Result<Chosen<VariableId>> {
    Chosen::new(subset, groups, "variable", |start, path| {
        variable_at(start, path)?.as_ref().map(id_of).transpose()
    })
}

/// The address of the dataset that `path` names in `file` itself.
pub fn dataset_at(file: &esker_hdf5::File, path: &[u8]) -> Result<Option<u64>> {
    match file.root().get(path) {
        Ok(found) => {
            Ok((found.file() == file && found.kind()? == esker_hdf5::Kind::Dataset).then(|| found.address()))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
