//! Which variables have their data printed.

use bstr::ByteSlice;
use esker_error::{Result, ensure};
use esker_netcdf::{Group, Variable};

use crate::Options;

/// Fails if a variable or a group that the options name is nowhere in the file.
pub fn check(root: &Group, options: &Options) -> Result<()> {
    for name in &options.variables {
        let found = anywhere(root, &|group| Ok(variable_named(group, name)?.is_some()))?;
        ensure!(found, NotFound, "there is no variable {:?}", name.as_bstr());
    }
    for name in &options.groups {
        let found = anywhere(root, &|group| is_named(group, name))?;
        ensure!(found, NotFound, "there is no group {:?}", name.as_bstr());
    }
    Ok(())
}

pub fn wants_group(group: &Group, options: &Options) -> Result<bool> {
    for name in &options.groups {
        if is_named(group, name)? {
            return Ok(true);
        }
    }
    Ok(options.groups.is_empty())
}

/// The group's chosen variables, in the file's order.
pub fn variables(group: &Group, options: &Options) -> Result<Vec<Variable>> {
    let mut named = foldhash::HashSet::default();
    for name in &options.variables {
        named.extend(variable_named(group, name)?.map(|variable| variable.name()).transpose()?);
    }
    let mut chosen = Vec::new();
    for variable in group.variables()? {
        if (options.variables.is_empty() || named.contains(&variable.name()?))
            && (!options.coordinates_only || is_coordinate(&variable)?)
        {
            chosen.push(variable);
        }
    }
    Ok(chosen)
}

/// For ncdump it is enough to have one axis and the name of some dimension.
fn is_coordinate(variable: &Variable) -> Result<bool> {
    Ok(variable.dimensions()?.len() == 1 && variable.group().visible_dimension(variable.name()?)?.is_some())
}

/// A relative path matches wherever the group's path ends with it.
fn variable_named(group: &Group, path: &[u8]) -> Result<Option<Variable>> {
    let Some((place, name)) = path.rsplit_once_str("/") else { return group.variable(path) };
    let here = match place {
        [] => group.parent().is_none(),
        [b'/', ..] => group.path()? == place,
        _ => group.path()?.ends_with(place),
    };
    if here { group.variable(name) } else { Ok(None) }
}

fn is_named(group: &Group, name: &[u8]) -> Result<bool> {
    if !matches!(name, [] | [b'/', ..]) {
        let sibling = group.parent().map(|parent| parent.group(name)).transpose()?;
        return Ok(sibling.flatten().as_ref() == Some(group));
    }
    let mut found = Some(group.file().root());
    for part in name.split_str("/").filter(|part| !part.is_empty()) {
        found = found.map(|parent| parent.group(part)).transpose()?.flatten();
    }
    Ok(found.as_ref() == Some(group))
}

fn anywhere(root: &Group, test: &dyn Fn(&Group) -> Result<bool>) -> Result<bool> {
    let mut pending = vec![root.clone()];
    while let Some(group) = pending.pop() {
        if test(&group)? {
            return Ok(true);
        }
        pending.extend(group.groups()?);
    }
    Ok(false)
}
