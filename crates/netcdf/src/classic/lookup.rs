//! Finding what a handle's key names in a classic header.

use esker_error::Result;

use super::header::{Dimension, Variable};
use super::state::State;
use crate::attribute::AttributeList;
use crate::model::{Key, Owner};
use crate::status::refusal;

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
}
