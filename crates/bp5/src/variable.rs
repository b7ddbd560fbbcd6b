//! The variables of one step, and their blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use bstr::{BString, ByteSlice};
use esker_array::Dims;
use esker_error::{Error, Result, error};

use crate::{Statistics, Type, Value};

/// What was written in one step.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub number: u64,
    pub variables: BTreeMap<BString, Variable>,
    /// The variables that cannot be read, each with the reason.
    pub unsupported: BTreeMap<BString, Error>,
}

impl Step {
    pub fn variable(&self, name: impl AsRef<[u8]>) -> Result<&Variable> {
        let name = name.as_ref().as_bstr();
        self.variables.get(name).ok_or_else(|| {
            let missing = || error!(NotFound, "step {} has no such variable", self.number);
            self.unsupported.get(name).cloned().unwrap_or_else(missing).in_object(name)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    GlobalValue,
    /// One value for each writer, read as an array.
    LocalValue,
    GlobalArray,
    /// Blocks that have no place in a whole.
    LocalArray,
    /// Blocks that follow each other along one axis.
    JoinedArray,
}

impl Kind {
    pub(crate) fn is_value(self) -> bool {
        matches!(self, Self::GlobalValue | Self::LocalValue)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::GlobalValue => "value",
            Self::LocalValue => "local value",
            Self::GlobalArray => "array",
            Self::LocalArray => "local array",
            Self::JoinedArray => "joined array",
        }
    }
}

/// A variable in one step. Axes are in row-major order, whatever wrote them.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: BString,
    pub element: Type,
    pub kind: Kind,
    /// Empty for a global value or a local array.
    pub shape: Dims,
    /// In the order of the writers, then of their writes. Where two overlap, the later one counts.
    pub blocks: Vec<Block>,
    pub(crate) statistics: Statistics,
}

impl Variable {
    pub(crate) fn block(&self, number: usize) -> Result<&Block> {
        let missing = || error!(OutOfBounds, "there is no block {number}: it has {}", self.blocks.len());
        self.blocks.get(number).ok_or_else(missing)
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub writer: u32,
    /// Zeros in a local array.
    pub start: Dims,
    pub count: Dims,
    pub min_max: Option<(Value, Value)>,
    pub(crate) source: Source,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Value(Value),
    Stored(Place),
}

/// `len` bytes at `offset` in `data.{subfile}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub subfile: u64,
    pub offset: u64,
    pub len: u64,
    pub has_operator: bool,
}

impl Place {
    pub fn range(self) -> Range<u64> {
        self.offset..self.offset + self.len
    }
}

impl Block {
    /// The value, unless the block belongs to an array.
    pub fn value(&self) -> Option<&Value> {
        match &self.source {
            Source::Value(value) => Some(value),
            Source::Stored(_) => None,
        }
    }

    /// Where its elements are stored, if it has any.
    pub(crate) fn place(&self) -> Option<Place> {
        match self.source {
            Source::Stored(place) if !self.count.contains(&0) => Some(place),
            _ => None,
        }
    }
}
