//! Changing a classic header, within what it can hold.

use bstr::BString;
use esker_error::Result;

use super::header::{Dimension, MAX_RANK, Variable};
use super::lookup::{id, key};
use super::state::State;
use crate::attribute::AttributeList;
use crate::model::{Key, Owner};
use crate::status::require;
use crate::{Attribute, FILL_VALUE, Kind, Layout, Storage, Type};

impl State {
    pub fn set_fill(&mut self, fill: bool) -> Result<bool> {
        let former = !std::mem::replace(&mut self.no_fill, !fill);
        if self.header.variables.iter().any(|variable| variable.no_fill == fill) {
            let change = |state: &mut Self| state.header.variables.iter_mut().for_each(|v| v.no_fill = !fill);
            self.change_fill(change)?;
        }
        Ok(former)
    }

    pub fn add_dimension(&mut self, name: BString, len: Option<u64>) -> Result<Key> {
        let (header, len, era) = (&self.header, len.unwrap_or(0), self.era);
        let most = match header.kind {
            Kind::Classic => i32::MAX as u64 - 3,
            Kind::Offset64 => u64::from(u32::MAX) - 3,
            _ => u64::MAX - 3,
        };
        require!(
            len <= most,
            Limit,
            EDIMSIZE,
            "dimension {name} is too long for a {} file",
            header.kind.name()
        );
        let lone = len > 0 || header.dimensions.iter().all(|dimension| dimension.len > 0);
        require!(
            lone,
            Misuse,
            EUNLIMIT,
            "{name} would be a second unlimited dimension, which needs netCDF-4"
        );
        let free = !header.dimension_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a dimension {name}");
        self.edit().push_dimension(Dimension { name, len, era });
        Ok(key(self.header.dimensions.len() - 1, era))
    }

    pub fn rename_dimension(&mut self, at: Key, name: BString) -> Result<()> {
        self.dimension(at)?;
        let free = !self.header.dimension_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a dimension {name}");
        let header = self.edit();
        header.dimension_ids.remove(&std::mem::replace(&mut header.dimensions[id(at)].name, name.clone()));
        header.dimension_ids.insert(name, id(at));
        Ok(())
    }

    pub fn add_variable(
        &mut self,
        name: BString,
        datatype: &Type,
        axes: &[Key],
        storage: &Storage,
    ) -> Result<Key> {
        self.check_type(datatype)?;
        check_storage(storage)?;
        require!(
            axes.len() <= MAX_RANK,
            Limit,
            EMAXDIMS,
            "a variable can have at most {MAX_RANK} dimensions"
        );
        let free = !self.header.variable_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a variable of this name");
        let dimensions =
            axes.iter().map(|&at| self.dimension(at).map(|_| id(at))).collect::<Result<Vec<_>>>()?;
        let variable = Variable {
            name,
            shape: self.header.shape_over(&dimensions)?,
            dimensions,
            attributes: AttributeList::default(),
            datatype: datatype.clone(),
            begin: 0,
            no_fill: self.no_fill || storage.no_fill,
            era: self.era,
        };
        self.edit().push_variable(variable);
        Ok(key(self.header.variables.len() - 1, self.era))
    }

    pub fn rename_variable(&mut self, at: Key, name: BString) -> Result<()> {
        self.variable(at)?;
        let free = !self.header.variable_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a variable {name}");
        let header = self.edit();
        header.variable_ids.remove(&std::mem::replace(&mut header.variables[id(at)].name, name.clone()));
        header.variable_ids.insert(name, id(at));
        Ok(())
    }

    pub fn set_storage(&mut self, at: Key, storage: &Storage) -> Result<()> {
        check_storage(storage)?;
        let change = |state: &mut Self| state.header.variables[id(at)].no_fill = storage.no_fill;
        if self.variable(at)?.no_fill != storage.no_fill && id(at) < self.body.placement.count {
            return self.change_fill(change);
        }
        change(self);
        Ok(())
    }

    pub fn set_attribute(&mut self, owner: Owner, attribute: Attribute) -> Result<()> {
        self.check_type(attribute.datatype())?;
        let fits = attribute.len() <= i32::MAX as usize;
        require!(fits, Limit, EINVAL, "attribute {} has too many elements", attribute.name());
        self.edit_attributes(owner, attribute.name() == FILL_VALUE, |list| list.set(attribute))
    }

    pub fn edit_attributes(
        &mut self,
        owner: Owner,
        is_fill: bool,
        edit: impl FnOnce(&mut AttributeList),
    ) -> Result<()> {
        self.attributes(owner)?;
        match owner {
            Owner::Group(_) => edit(&mut self.edit().attributes),
            Owner::Variable(at) if is_fill && id(at) < self.body.placement.count => {
                self.change_fill(|state| edit(&mut state.edit().variables[id(at)].attributes))?;
            }
            Owner::Variable(at) => edit(&mut self.edit().variables[id(at)].attributes),
        }
        Ok(())
    }

    fn check_type(&self, datatype: &Type) -> Result<()> {
        let kind = self.header.kind;
        require!(
            kind.holds(datatype),
            WrongType,
            EBADTYPE,
            "a {} file cannot hold {}",
            kind.name(),
            datatype.name()
        );
        Ok(())
    }
}

fn check_storage(storage: &Storage) -> Result<()> {
    let layout = if storage.layout == Layout::Contiguous { Layout::Contiguous } else { Layout::Default };
    let plain = *storage == Storage { layout, no_fill: storage.no_fill, ..Storage::default() };
    require!(
        plain,
        Unsupported,
        ENOTNC4,
        "only netCDF-4 has chunks, filters, quantization and a choice of byte order"
    );
    Ok(())
}
