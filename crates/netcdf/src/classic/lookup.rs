//! Finding what a handle's key names in a classic header, and what the header can hold.

use esker_array::Dims;
use esker_error::Result;

use super::header::{Dimension, Variable};
use super::transaction::State;
use crate::attribute::AttributeList;
use crate::model::{Key, Owner};
use crate::status::{refusal, require};
use crate::{Kind, Layout, Storage, Type, bounds};

/// A key holds an id, and above it the era of the definition.
pub fn key(id: usize, era: u32) -> Key {
    id | (era as usize) << 32
}

pub fn id(key: Key) -> usize {
    key & 0xffff_ffff
}

impl State {
    pub fn dimension(&self, at: Key) -> Result<&Dimension> {
        let found = self.header.dimensions.get(id(at)).filter(|found| key(id(at), found.era) == at);
        found.ok_or_else(|| refusal!(Closed, EBADDIM, "the dimension no longer exists"))
    }

    pub fn variable(&self, at: Key) -> Result<&Variable> {
        let found = self.header.variables.get(id(at)).filter(|found| key(id(at), found.era) == at);
        found.ok_or_else(|| refusal!(Closed, ENOTVAR, "the variable no longer exists"))
    }

    pub fn dimension_key(&self, id: usize) -> Option<Key> {
        self.header.dimensions.get(id).map(|found| key(id, found.era))
    }

    pub fn variable_key(&self, id: usize) -> Option<Key> {
        self.header.variables.get(id).map(|found| key(id, found.era))
    }

    pub fn attributes(&self, owner: Owner) -> Result<&AttributeList> {
        match owner {
            Owner::Group(_) => Ok(&self.header.attributes),
            Owner::Variable(at) => Ok(&self.variable(at)?.attributes),
        }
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

    /// The variable's shape with the most records that the format can count.
    pub fn limits(&self, variable: &Variable) -> Dims {
        let most = if self.header.kind == Kind::Data64 { bounds::LONGEST } else { u64::from(u32::MAX) - 1 };
        variable.shape.iter().map(|&len| if len == 0 { most } else { len }).collect()
    }

    pub fn check_type(&self, datatype: &Type) -> Result<()> {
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

pub fn check_storage(storage: &Storage) -> Result<()> {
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
