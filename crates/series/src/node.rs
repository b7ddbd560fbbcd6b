//! The handle on one group or array of a series: its attributes and its members.

use bstr::{BString, ByteSlice};
use esker_error::{Result, ensure, error};

use crate::role::{CONTAINERS, PATCHES};
use crate::standard::{self, trimmed};
use crate::state::{Shared, State};
use crate::tree::{Id, TOP, Tree};
use crate::{Format, Node, Role, Series, Value, bp5};

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        let place =
            |node: &Self| (std::sync::Arc::as_ptr(&node.series.0), node.tree.as_ref().map(Shared::as_ptr));
        place(self) == place(other) && self.id == other.id
    }
}

fn check_name(name: &[u8]) -> Result<()> {
    ensure!(!name.is_empty() && !name.contains(&0), Misuse, "{:?} cannot be a name", name.as_bstr());
    Ok(())
}

fn check_open(tree: &Tree) -> Result<()> {
    ensure!(!tree.is_frozen, Closed, "the iteration is closed, and BP5 cannot change what it has committed");
    ensure!(!tree.is_closed, Closed, "the iteration is closed: open() it again to change it");
    Ok(())
}

impl Node {
    pub fn series(&self) -> &Series {
        &self.series
    }

    fn at(&self, id: Id) -> Self {
        Self { id, ..self.clone() }
    }

    /// Calls with the node's iteration. The root has no use for the state, which holds it.
    #[inline]
    fn enter<T>(
        &self,
        call: impl FnOnce(Option<&mut State>, &mut Tree) -> Result<T>,
        edits: bool,
    ) -> Result<T> {
        self.series.with(|state| {
            let allowed = if edits { state.check_writable() } else { Ok(()) };
            let Some(tree) = &self.tree else { return allowed.and_then(|()| call(None, state.root()?)) };
            let tree = &mut *tree.lock();
            ensure!(!tree[self.id].is_removed, Closed, "the object was removed from its series");
            let allowed = allowed.and_then(|()| if edits { check_open(tree) } else { Ok(()) });
            let allowed = allowed.and_then(|()| tree[self.id].fault.clone().map_or(Ok(()), Err));
            state.unflushed.extend(tree.index.filter(|_| edits && allowed.is_ok()));
            allowed.and_then(|()| call(Some(state), tree)).map_err(|error| tree.blame(self.id, error))
        })
    }

    pub(crate) fn view<T>(&self, read: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        self.enter(|_, tree| read(tree), false)
    }

    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Tree) -> Result<T>) -> Result<T> {
        self.enter(|_, tree| change(tree).inspect(|_| tree.touch(self.id)), true)
    }

    /// For what only a node in an iteration does.
    pub(crate) fn within<T>(
        &self,
        edits: bool,
        call: impl FnOnce(&mut State, &mut Tree) -> Result<T>,
    ) -> Result<T> {
        self.enter(
            |state, tree| call(state.ok_or_else(|| error!(WrongType, "it is not in an iteration"))?, tree),
            edits,
        )
    }

    pub fn role(&self) -> Result<Role> {
        self.view(|tree| Ok(tree[self.id].role))
    }

    /// The number of the node's iteration.
    pub fn index(&self) -> Option<u64> {
        self.tree.as_ref()?.lock().index
    }

    /// The roles and names of the nodes from below the iteration down to this one.
    pub fn route(&self) -> Result<Vec<(Role, BString)>> {
        self.view(|tree| {
            let ids =
                std::iter::successors(Some(self.id), |&id| Some(tree[id].parent)).take_while(|&id| id != TOP);
            let mut route: Vec<_> = ids.map(|id| (tree[id].role, BString::from(&*tree[id].name))).collect();
            route.reverse();
            Ok(route)
        })
    }

    pub fn attribute_names(&self) -> Result<Vec<BString>> {
        let names =
            |tree: &Tree| Ok(tree[self.id].attributes.iter().map(|one| BString::from(&*one.name)).collect());
        let mut names: Vec<_> = self.view(names)?;
        names.sort();
        Ok(names)
    }

    pub fn attribute(&self, name: &[u8]) -> Result<Option<Value>> {
        Ok(self.attribute_with_origin(name)?.map(|found| found.0))
    }

    /// Also says whether the value was read from a file.
    pub fn attribute_with_origin(&self, name: &[u8]) -> Result<Option<(Value, bool)>> {
        self.view(|tree| {
            tree[self.id].attribute(name).map(|one| Ok((one.value.clone()?, one.is_loaded))).transpose()
        })
    }

    /// Sets an attribute, and says whether there was one of that name.
    pub fn set_attribute(&self, name: &[u8], value: Value) -> Result<bool> {
        self.prepare_change(name, Some(&value))?;
        // A change to the root is written to many files, or costs a step.
        if self.tree.is_none() && self.attribute(name).is_ok_and(|old| old.as_ref() == Some(&value)) {
            return Ok(true);
        }
        self.edit(|tree| {
            check_name(name)?;
            value.check()?;
            if self.series.format() == Format::Bp5 {
                bp5::check_attribute(name, &value)?;
            }
            let entry = &mut tree[self.id];
            let known = entry.attribute(name).map(|old| old.name.clone());
            Ok(entry.set(known.unwrap_or_else(|| name.to_vec().into()), value))
        })
    }

    /// Removes an attribute, and says whether there was one of that name.
    pub fn remove_attribute(&self, name: &[u8]) -> Result<bool> {
        self.prepare_change(name, None)?;
        self.edit(|tree| Ok(tree[self.id].unset(name)))
    }

    /// Some of the root's attributes say where things are, and cannot change freely.
    fn prepare_change(&self, name: &[u8], value: Option<&Value>) -> Result<()> {
        if self.tree.is_some() {
            return Ok(());
        }
        self.series.with(|state| {
            state.check_writable()?;
            let old = state.root()?[self.id].attribute(name).and_then(|old| old.value.clone().ok());
            let (shown, is_fixed) = (name.as_bstr(), state.has_written && old.is_some());
            let is_lasting = is_fixed && value.is_none() && self.series.format() == Format::Bp5;
            ensure!(!is_lasting, Unsupported, "BP5 cannot remove the attribute {shown} once it is written");
            if self.id != TOP || old.as_ref() == value {
                return Ok(());
            }
            ensure!(
                !matches!(name, b"basePath" | b"iterationEncoding"),
                Misuse,
                "{shown} follows from the encoding"
            );
            if name == b"openPMD" {
                standard::check_version(value.and_then(Value::text).unwrap_or_default())?;
            }
            let Some(&(role, _, usual)) = CONTAINERS.iter().find(|entry| entry.1 == shown) else {
                return Ok(());
            };
            ensure!(!is_fixed, Misuse, "{shown} cannot change once the series has been written");
            let path = trimmed(value.map_or(Some(usual.as_bytes()), Value::text).unwrap_or_default());
            let is_sound = path.split_str("/").all(|name| !matches!(name, b"" | b"." | b".."));
            ensure!(is_sound, Misuse, "{shown} must name a group inside the iteration, as {usual} does");
            for mut tree in state.open_trees().map(|tree| tree.lock()) {
                standard::container(&tree, role).inspect(|&id| tree.rename(id, path));
            }
            Ok(())
        })
    }

    /// An iteration's meshes or particles, or a species' patches. These are always there, if only in memory.
    pub fn part(&self, role: Role) -> Result<Self> {
        let id = self.within(false, |state, tree| match role {
            Role::Patches => tree.child_or_new(self.id, PATCHES).inspect(|&id| tree[id].role = role),
            _ if state.access.is_reading() => standard::container_or_new(&Tree::new(None), tree, role),
            _ => standard::container_or_new(state.root()?, tree, role),
        });
        Ok(self.at(id?))
    }

    /// The names of the members, in order. A species' patches are not among them.
    pub fn names(&self) -> Result<Vec<BString>> {
        self.view(|tree| {
            let members = tree[self.id].children.iter().map(|&id| &tree[id]);
            Ok(members
                .filter(|entry| entry.role != Role::Patches)
                .map(|entry| BString::from(&*entry.name))
                .collect())
        })
    }

    pub fn find(&self, name: &[u8]) -> Result<Option<Self>> {
        Ok(self.view(|tree| Ok(tree.child(self.id, name)))?.map(|id| self.at(id)))
    }

    /// Finds a member. A writer makes it if it is new.
    pub fn member(&self, name: &[u8]) -> Result<Self> {
        let id = self.within(false, |state, tree| {
            if let Some(id) = tree.child(self.id, name) {
                return Ok(id);
            }
            ensure!(!state.access.is_reading(), NotFound, "it has no member {}", name.as_bstr());
            state.check_writable().and_then(|()| check_open(tree))?;
            check_name(name)?;
            ensure!(!name.contains(&b'/') && name != b".", Misuse, "{:?} cannot be a name", name.as_bstr());
            ensure!(tree[self.id].array.is_none(), Misuse, "a scalar record cannot have components too");
            let (role, id) = (tree[self.id].role.of_child(name), tree.child_or_new(self.id, name)?);
            tree[id].role = role;
            standard::set_defaults(&mut tree[id]);
            tree.touch(id);
            state.unflushed.extend(tree.index);
            Ok(id)
        });
        Ok(self.at(id?))
    }

    pub fn remove(&self, name: &[u8]) -> Result<()> {
        self.edit(|tree| {
            let missing = || error!(NotFound, "it has no member {}", name.as_bstr());
            tree.child(self.id, name).ok_or_else(missing).map(|id| tree.remove(id))
        })
    }

    /// Commits the node's iteration, and has the series forget it.
    pub fn close(&self) -> Result<()> {
        self.series.with(|state| self.tree.as_ref().map_or(Ok(()), |tree| state.close_iteration(tree)))
    }

    /// Opens the node's iteration again, if the format allows.
    pub fn open(&self) -> Result<()> {
        self.series.with(|state| self.tree.as_ref().map_or(Ok(()), |tree| state.reopen(tree)))
    }

    pub fn is_closed(&self) -> bool {
        self.tree.as_ref().is_some_and(|tree| tree.lock().is_closed)
    }
}
