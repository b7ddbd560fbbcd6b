//! Defining and renaming. Groups and types go to the file at once; dimensions and variables wait for the commit.

use bstr::BString;
use esker_array::MAX_RANK;
use esker_error::Result;

use super::members::{MAX_DEPTH, NON_COORDINATE};
use super::tree::{Contents, DimensionNode, GroupNode, Scale, Tree, VariableNode};
use crate::model::Key;
use crate::status::{refusal, require};
use crate::{Kind, Storage, Type, TypeClass, UserType};

/// A dimension and a variable may share a name. Nothing else in a group may.
#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Dimension,
    Variable,
    Other,
}

impl Tree {
    /// Readies the group for a new name.
    fn claim(&mut self, group: Key, name: &BString, sort: Sort) -> Result<()> {
        self.survey()?;
        self.group(group)?;
        let own = self.holds(&self.groups[group].object);
        require!(own, Unsupported, ECANTWRITE, "a group behind an external link cannot be changed");
        let plain = sort == Sort::Other || !name.starts_with(NON_COORDINATE);
        require!(plain, Misuse, EBADNAME, "netCDF-4 reserves the name {name}");
        let contents = self.contents(group);
        let taken = contents.groups.named.contains_key(name)
            || contents.other_names.contains(name)
            || (sort != Sort::Variable && contents.dimensions.named.contains_key(name))
            || (sort != Sort::Dimension && contents.variables.named.contains_key(name));
        require!(!taken, Exists, ENAMEINUSE, "the name {name} is in use");
        // What was renamed away keeps its link until it is stored.
        if sort == Sort::Other && self.groups[group].object.link(name)?.is_some() {
            self.store_definitions()?;
        }
        Ok(())
    }

    fn check_enhanced(&mut self, what: &str) -> Result<()> {
        require!(self.kind()? == Kind::Netcdf4, Unsupported, ESTRICTNC3, "the classic model has no {what}");
        Ok(())
    }

    pub fn check_type(&mut self, datatype: &Type) -> Result<()> {
        if !Kind::Netcdf4Classic.holds(datatype) {
            self.check_enhanced(&format!("type {}", datatype.name()))?;
        }
        if let Type::User(_) = datatype {
            self.survey()?;
        }
        self.found.types.check(datatype)
    }

    /// Notes that the dimension and the variable of this name may need other links or scales.
    pub fn touch(&mut self, group: Key, name: &BString) {
        let contents = &self.groups[group].contents;
        self.found.edits.dimensions.extend(contents.dimensions.named.get(name));
        self.found.edits.variables.extend(contents.variables.named.get(name));
    }

    pub fn add_group(&mut self, parent: Key, name: BString) -> Result<Key> {
        self.check_enhanced("groups")?;
        self.claim(parent, &name, Sort::Other)?;
        require!(
            self.lineage(parent).count() < MAX_DEPTH,
            Limit,
            EINVAL,
            "groups nest at most {MAX_DEPTH} deep"
        );
        let object = self.file.create_group(true)?;
        self.groups[parent].object.insert(&name, &object)?;
        let (key, id) = (self.groups.len(), self.found.groups_by_id.len() as i32);
        let contents = Contents { id, scan: Some(Vec::new()), numbered: true, ..Contents::default() };
        self.groups.push(GroupNode {
            life: self.newborn(),
            parent: Some(parent),
            name: name.clone(),
            object,
            contents,
        });
        self.found.groups_by_id.push(key);
        self.contents(parent).groups.push(name, key);
        Ok(key)
    }

    pub fn rename_group(&mut self, key: Key, name: BString) -> Result<()> {
        let parent =
            self.group(key)?.parent.ok_or_else(|| refusal!(Misuse, EBADGRPID, "the root has no name"))?;
        self.claim(parent, &name, Sort::Other)?;
        let GroupNode { object, contents, .. } = &self.groups[parent];
        object.move_link(&self.groups[key].name, object, &name)?;
        // The moved link went last, so the later groups follow it to keep their order.
        for &later in contents.groups.keys.iter().skip_while(|&&other| other != key).skip(1) {
            let (name, aside) = (&self.groups[later].name, super::store::aside(0));
            object.move_link(name, object, &aside)?;
            object.move_link(&aside, object, name)?;
        }
        let old = std::mem::replace(&mut self.groups[key].name, name.clone());
        self.contents(parent).groups.named.remove(&old);
        self.contents(parent).groups.named.insert(name, key);
        Ok(())
    }

    pub fn add_type(&mut self, group: Key, name: BString, class: TypeClass) -> Result<UserType> {
        self.check_enhanced("user-defined types")?;
        self.claim(group, &name, Sort::Other)?;
        match &class {
            TypeClass::Compound { fields, .. } => {
                fields.iter().try_for_each(|f| self.found.types.check(&f.datatype))?
            }
            TypeClass::Vlen { base } => self.found.types.check(base)?,
            TypeClass::Enum { .. } | TypeClass::Opaque { .. } => {}
        }
        let datatype = class.datatype();
        self.groups[group].object.insert(&name, &self.file.create_datatype(&datatype)?)?;
        let user = self.found.types.add(group, name.clone(), Some(class), datatype);
        let contents = self.contents(group);
        contents.other_names.insert(name);
        contents.types.extend(user.clone());
        user.ok_or_else(|| refusal!(WrongType, EBADCLASS, "the type has no class"))
    }

    pub fn add_dimension(&mut self, group: Key, name: BString, len: Option<u64>) -> Result<Key> {
        self.claim(group, &name, Sort::Dimension)?;
        let classic = self.kind()? == Kind::Netcdf4Classic;
        let most = if classic { u32::MAX.into() } else { crate::bounds::LONGEST };
        require!(
            len.is_none_or(|len| len <= most),
            Limit,
            EDIMSIZE,
            "dimension {name} is longer than {most}"
        );
        if classic && len.is_none() {
            let lone = !self.groups[group]
                .contents
                .dimensions
                .keys
                .iter()
                .any(|&key| self.dimensions[key].unlimited);
            require!(
                lone,
                Misuse,
                EUNLIMIT,
                "the classic model has one unlimited dimension, so {name} cannot be"
            );
        }
        self.pin_dimensions()?;
        let key = self.dimensions.len();
        self.dimensions.push(DimensionNode {
            life: self.newborn(),
            group,
            name: name.clone(),
            stated_id: None,
            id: None,
            repeats: false,
            len: len.unwrap_or(0),
            unlimited: len.is_none(),
            longest: Some(0),
            scale: Scale::Missing,
        });
        self.number_dimension(key)?;
        self.contents(group).dimensions.push(name.clone(), key);
        self.touch(group, &name);
        Ok(key)
    }

    pub fn rename_dimension(&mut self, key: Key, name: BString) -> Result<()> {
        let group = self.dimension(key)?.group;
        self.claim(group, &name, Sort::Dimension)?;
        self.pin_dimensions()?;
        let old = std::mem::replace(&mut self.dimensions[key].name, name.clone());
        let contents = self.contents(group);
        contents.dimensions.named.remove(&old);
        contents.dimensions.named.insert(name.clone(), key);
        // A scale that is hidden as a variable moves with its dimension.
        if contents.other_names.remove(&old) {
            contents.other_names.insert(name.clone());
        }
        [old, name].iter().for_each(|name| self.touch(group, name));
        Ok(())
    }

    /// Checks storage settings for a variable, and makes the choices that were left open.
    fn complete_storage(&mut self, storage: Storage, datatype: &Type, axes: &[Key]) -> Result<Storage> {
        let mut lens = Vec::with_capacity(axes.len());
        for &axis in axes {
            // Default chunks must not depend on how far an unlimited dimension happens to have grown.
            lens.push(
                self.dimension(axis)
                    .map(|axis| (if axis.unlimited { 0 } else { axis.len }, axis.unlimited))?,
            );
        }
        storage.with_defaults(datatype, &lens)
    }

    pub fn add_variable(
        &mut self,
        group: Key,
        name: BString,
        datatype: &Type,
        axes: &[Key],
        mut storage: Storage,
    ) -> Result<Key> {
        require!(
            axes.len() <= MAX_RANK,
            Limit,
            EMAXDIMS,
            "a variable can have at most {MAX_RANK} dimensions"
        );
        self.check_type(datatype)?;
        self.claim(group, &name, Sort::Variable)?;
        storage.no_fill |= self.no_fill && !matches!(datatype, Type::User(_));
        let storage = self.complete_storage(storage, datatype, axes)?;
        storage.try_filters(datatype)?;
        let own = axes.iter().all(|&axis| self.holds(&self.groups[self.dimensions[axis].group].object));
        require!(own, Unsupported, EBADDIM, "a dimension behind an external link cannot be used");
        if !axes.is_empty() {
            self.pin_dimensions()?;
        }
        let (key, id) = (self.variables.len(), self.contents(group).variables.keys.len());
        self.variables.push(VariableNode {
            life: self.newborn(),
            group,
            name: name.clone(),
            id,
            quantize: Some(storage.quantize),
            draft: Some(storage),
            datatype: Some(datatype.clone()),
            axes: Some(axes.to_vec()),
            attributes: Some(Default::default()),
            ..VariableNode::default()
        });
        self.contents(group).variables.push(name.clone(), key);
        self.touch(group, &name);
        Ok(key)
    }

    pub fn set_storage(&mut self, key: Key, storage: Storage) -> Result<()> {
        let open = self.variable(key)?.dataset.is_none();
        require!(open, Misuse, ELATEDEF, "storage cannot change once the variable is in the file");
        let (datatype, axes) = (self.variable_type(key)?, self.axes(key)?.to_vec());
        let storage = self.complete_storage(storage, &datatype, &axes)?;
        let node = &mut self.variables[key];
        (node.quantize, node.draft) = (Some(storage.quantize), Some(storage));
        Ok(())
    }

    pub fn rename_variable(&mut self, key: Key, name: BString) -> Result<()> {
        let group = self.variable(key)?.group;
        self.claim(group, &name, Sort::Variable)?;
        if self.variables[key].scale_of.is_some() || self.contents(group).dimensions.named.contains_key(&name)
        {
            self.pin_dimensions()?;
        }
        let old = std::mem::replace(&mut self.variables[key].name, name.clone());
        self.contents(group).variables.named.remove(&old);
        self.contents(group).variables.named.insert(name.clone(), key);
        [old, name].iter().for_each(|name| self.touch(group, name));
        Ok(())
    }
}
