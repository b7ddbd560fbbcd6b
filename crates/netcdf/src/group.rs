//! Groups.

use bstr::{BString, ByteVec};
use esker_error::Result;

use crate::handle::handle;
use crate::model::{Key, Owner};
use crate::status::require;
use crate::{Attributes, Dimension, Storage, Type, TypeClass, UserType, Variable, name};

handle! {
    /// A group. A classic file has only the root. Listings are in netCDF-C's order.
    Group
}

impl Group {
    fn group_at(&self, key: Key) -> Self {
        Self { file: self.file.clone(), key }
    }

    fn dimension_at(&self, key: Key) -> Dimension {
        Dimension { file: self.file.clone(), key }
    }

    fn variable_at(&self, key: Key) -> Variable {
        Variable { file: self.file.clone(), key }
    }

    /// The root's name is `/`.
    pub fn name(&self) -> Result<BString> {
        self.file.named(self.file.0.group_name(self.key))
    }

    /// `/`, `/a`, `/a/b`.
    pub fn path(&self) -> Result<BString> {
        let Some(parent) = self.parent() else { return Ok("/".into()) };
        let mut path = parent.path()?;
        if path.len() > 1 {
            path.push(b'/');
        }
        path.push_str(self.name()?);
        Ok(path)
    }

    /// The low 16 bits of netCDF-C's `ncid`. The root's is 0.
    pub fn id(&self) -> Result<i32> {
        self.file.named(self.file.0.group_id(self.key))
    }

    pub fn parent(&self) -> Option<Self> {
        self.file.0.parent(self.key).map(|key| self.group_at(key))
    }

    pub fn attributes(&self) -> Attributes {
        Attributes { file: self.file.clone(), owner: Owner::Group(self.key) }
    }

    pub fn rename(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.file.named(
            name::checked(name.as_ref())
                .and_then(|name| self.file.edit(|| self.file.0.rename_group(self.key, name))),
        )
    }

    pub fn groups(&self) -> Result<Vec<Self>> {
        Ok(self.file.named(self.file.0.groups(self.key))?.into_iter().map(|key| self.group_at(key)).collect())
    }

    /// A child, by its name.
    pub fn group(&self, name: impl AsRef<[u8]>) -> Result<Option<Self>> {
        let found = name::find(name.as_ref(), |name| self.file.0.find_group(self.key, name));
        Ok(self.file.named(found)?.map(|key| self.group_at(key)))
    }

    pub fn add_group(&self, name: impl AsRef<[u8]>) -> Result<Self> {
        let added = name::checked(name.as_ref())
            .and_then(|name| self.file.edit(|| self.file.0.add_group(self.key, name)));
        Ok(self.group_at(self.file.named(added)?))
    }

    /// The types that this group defines.
    pub fn types(&self) -> Result<Vec<UserType>> {
        self.file.named(self.file.0.types(self.key))
    }

    /// A type that this group defines.
    pub fn user_type(&self, name: impl AsRef<[u8]>) -> Result<Option<UserType>> {
        let types = self.types()?;
        name::find(name.as_ref(), |name| Ok(types.iter().find(|user| user.name() == name).cloned()))
    }

    /// The user-defined types in `class` must be this file's.
    pub fn add_type(&self, name: impl AsRef<[u8]>, class: TypeClass) -> Result<UserType> {
        let add = || {
            self.file.edit(|| self.file.0.add_type(self.key, name::checked(name.as_ref())?, class.checked()?))
        };
        self.file.named(add())
    }

    /// The dimensions that this group defines, in the order of their ids.
    pub fn dimensions(&self) -> Result<Vec<Dimension>> {
        let keys = self.file.named(self.file.0.dimensions(self.key))?;
        Ok(keys.into_iter().map(|key| self.dimension_at(key)).collect())
    }

    /// A dimension that this group defines.
    pub fn dimension(&self, name: impl AsRef<[u8]>) -> Result<Option<Dimension>> {
        let found = name::find(name.as_ref(), |name| self.file.0.find_dimension(self.key, name));
        Ok(self.file.named(found)?.map(|key| self.dimension_at(key)))
    }

    /// The dimension that `name` means here: this group's, or else the nearest ancestor's.
    pub fn visible_dimension(&self, name: impl AsRef<[u8]>) -> Result<Option<Dimension>> {
        match (self.dimension(name.as_ref())?, self.parent()) {
            (None, Some(parent)) => parent.visible_dimension(name.as_ref()),
            (found, _) => Ok(found),
        }
    }

    /// A length of `None` or 0 makes the dimension unlimited.
    pub fn add_dimension(&self, name: impl AsRef<[u8]>, len: Option<u64>) -> Result<Dimension> {
        let len = len.filter(|&len| len > 0);
        let added = name::checked(name.as_ref())
            .and_then(|name| self.file.edit(|| self.file.0.add_dimension(self.key, name, len)));
        Ok(self.dimension_at(self.file.named(added)?))
    }

    /// In the order of their ids.
    pub fn variables(&self) -> Result<Vec<Variable>> {
        let keys = self.file.named(self.file.0.variables(self.key))?;
        Ok(keys.into_iter().map(|key| self.variable_at(key)).collect())
    }

    pub fn variable_count(&self) -> Result<usize> {
        self.file.named(self.file.0.variable_count(self.key))
    }

    pub fn variable(&self, name: impl AsRef<[u8]>) -> Result<Option<Variable>> {
        let found = name::find(name.as_ref(), |name| self.file.0.find_variable(self.key, name));
        Ok(self.file.named(found)?.map(|key| self.variable_at(key)))
    }

    pub fn variable_by_id(&self, id: i32) -> Result<Option<Variable>> {
        let Ok(id) = usize::try_from(id) else { return Ok(None) };
        Ok(self.file.named(self.file.0.variable_by_id(self.key, id))?.map(|key| self.variable_at(key)))
    }

    /// Defines a variable with the default storage.
    pub fn add_variable(
        &self,
        name: impl AsRef<[u8]>,
        datatype: &Type,
        axes: &[Dimension],
    ) -> Result<Variable> {
        self.add_variable_with(name, datatype, axes, Storage::default())
    }

    pub fn add_variable_with(
        &self,
        name: impl AsRef<[u8]>,
        datatype: &Type,
        axes: &[Dimension],
        storage: Storage,
    ) -> Result<Variable> {
        let add = || {
            let name = name::checked(name.as_ref())?;
            let own = axes.iter().all(|axis| axis.file.is(&self.file));
            require!(own, Misuse, EBADDIM, "a dimension of {name} belongs to another file");
            let keys: Vec<Key> = axes.iter().map(|axis| axis.key).collect();
            let added =
                self.file.edit(|| self.file.0.add_variable(self.key, name.clone(), datatype, &keys, storage));
            added.map_err(|error| error.in_object(name))
        };
        Ok(self.variable_at(self.file.named(add())?))
    }
}
