//! Making a tree of the names in a BP5 dataset.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bstr::{BStr, BString, ByteSlice};
use esker_bp5::{Attributes, Kind, Step};
use esker_error::{Result, ensure, error};

use super::names::{BOOLEAN, GROUPS};
use crate::standard::Outline;
use crate::tree::{Array, ITERATIONS, Id, MOST_LEVELS, Storage, TOP, Tree};
use crate::{Encoding, Type, Value};

/// The members of `map` whose names go on from `path` and a slash, each with the rest of its name.
fn below<'a, T>(
    map: &'a BTreeMap<BString, T>,
    path: &[u8],
) -> impl Iterator<Item = (&'a [u8], &'a T)> + use<'a, T> {
    let prefix = [path, b"/"].concat();
    let later = map.range::<BStr, _>((Bound::Included(prefix.as_bstr()), Bound::Unbounded));
    later.map_while(move |(name, item)| Some((name.strip_prefix(&prefix[..])?, item)))
}

pub fn outline(attributes: &Attributes) -> Result<Outline> {
    Outline::read(|name| attributes.get(["/", name].concat().as_bytes().as_bstr()).cloned().map(Value::from))
}

fn value(attributes: &Attributes, path: [&[u8]; 2], stored: &esker_bp5::Value) -> Value {
    let is_boolean = || {
        let mark = attributes.get([BOOLEAN, path[0], b"/", path[1]].concat().as_bstr());
        mark.is_some_and(|mark| mark.unsigned().eq([1]))
    };
    if stored.element() == Type::U8 && is_boolean() {
        return Value::new(Type::Bool, stored.bytes(), stored.is_array());
    }
    stored.clone().into()
}

pub fn root(attributes: &Attributes) -> Result<Tree> {
    let (mut tree, has_groups) = (Tree::new(None), outline(attributes)?.encoding != Encoding::VariableBased);
    for (path, stored) in below(attributes, b"") {
        let (id, name) = match path.split_once_str("/") {
            None => (TOP, path),
            Some((b"data", name)) if has_groups && !name.contains(&b'/') && name != b"snapshot" => {
                (ITERATIONS, name)
            }
            Some((b"data", _)) => continue,
            Some((other, _)) => {
                tree.child_or_new(TOP, other)?;
                continue;
            }
        };
        tree[id].load(name, Ok(value(attributes, [b"", path], stored)));
    }
    (tree[TOP].is_written, tree[ITERATIONS].is_written) = (true, true);
    Ok(tree)
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

fn make_path(tree: &mut Tree, path: &[u8]) -> Result<Id> {
    ensure!(names(path).nth(MOST_LEVELS).is_none(), Limit, "groups are nested more than {MOST_LEVELS} deep");
    names(path).try_fold(TOP, |id, name| tree.child_or_new(id, name))
}

/// Adds the iteration's arrays that one step has.
pub fn variables(tree: &mut Tree, step: &Step) -> Result<()> {
    let location = tree.location.clone();
    for (path, variable) in below(&step.variables, &location) {
        let (id, storage) = (make_path(tree, path)?, Storage::Bp5(Arc::new(variable.clone())));
        if variable.kind == Kind::LocalArray || variable.element == Type::String {
            let (kind, element) = (variable.kind.name(), variable.element.name());
            tree[id].fault =
                Some(error!(Unsupported, "openPMD has no dataset that is a {kind} of type {element}"));
        } else {
            tree[id].array = Some(Array::new(variable.element, variable.shape.clone(), storage));
        }
    }
    for (path, error) in below(&step.unsupported, &location) {
        let id = make_path(tree, path)?;
        tree[id].fault = Some(error.clone());
    }
    Ok(())
}

/// Adds the groups and the attributes, once the arrays are in.
pub fn finish(mut tree: Tree, attributes: &Attributes) -> Result<Tree> {
    let (outline, location) = (outline(attributes)?, tree.location.clone());
    let table = [GROUPS, &location].concat();
    // In a variable-based series an attribute outlives its group, and only the table says which groups are left.
    let current = attributes.get(table.as_bstr()).filter(|_| outline.encoding == Encoding::VariableBased);
    for (path, step) in below(attributes, &table) {
        if current.is_none_or(|current| current == step) {
            make_path(&mut tree, path)?;
        }
    }
    for (path, stored) in below(attributes, &location) {
        let (owner, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        let id = match current {
            Some(_) => names(owner).try_fold(TOP, |id, name| tree.child(id, name)),
            None => Some(make_path(&mut tree, owner)?),
        };
        if let Some(id) = id {
            tree[id].load(name, Ok(value(attributes, [&location, path], stored)));
        }
    }
    outline.interpret(&mut tree);
    tree.is_frozen = true;
    Ok(tree)
}
