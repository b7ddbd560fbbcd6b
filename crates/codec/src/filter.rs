//! A filter's identity: its number, names and parameters.

use esker_error::{Error, Result, error};

use crate::id::*;
use crate::szip;

/// One stage of a pipeline, as the filter pipeline message stores it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub id: u16,
    /// A chunk on which an optional filter fails is stored without it.
    pub optional: bool,
    /// Empty for the filters that the format defines.
    pub name: String,
    pub parameters: Vec<u32>,
}

impl Filter {
    /// The parameters as netCDF-C reports them. Of szip's, those are only the coding and the pixels in a block.
    pub fn chosen_parameters(&self) -> Vec<u32> {
        match (self.id, &self.parameters[..]) {
            (SZIP, [options, pixels, _, ..]) => vec![options & szip::CODINGS, *pixels],
            (_, all) => all.to_vec(),
        }
    }

    /// A filter with the name and the optional flag that h5py stores. [`prepare`](crate::prepare) completes
    /// its parameters.
    pub fn new(id: u16, parameters: impl Into<Vec<u32>>) -> Self {
        Self { id, optional: id != FLETCHER32, name: registered_name(id), parameters: parameters.into() }
    }

    pub fn deflate(level: u32) -> Self {
        Self::new(DEFLATE, [level])
    }

    pub fn shuffle() -> Self {
        Self::new(SHUFFLE, [])
    }

    pub fn fletcher32() -> Self {
        Self::new(FLETCHER32, [])
    }

    /// A short name, for listings and errors.
    pub fn label(&self) -> String {
        let stored = self.name.split([';', ':', '\0']).next().unwrap_or_default().trim();
        match name(self.id) {
            Some(name) => name.into(),
            None if stored.is_empty() => format!("filter {}", self.id),
            None => stored.escape_debug().to_string(),
        }
    }

    /// The error for a filter that Esker cannot `verb`.
    pub(crate) fn unsupported(&self, verb: &str) -> Error {
        let name = match self.label() {
            label if label == format!("filter {}", self.id) => String::new(),
            label => format!(" ({label})"),
        };
        error!(Unsupported, "Esker cannot {verb} data with filter {}{name}", self.id)
    }

    pub(crate) fn parameter(&self, index: usize) -> Option<u32> {
        self.parameters.get(index).copied()
    }

    /// A parameter without which a chunk cannot be coded.
    pub(crate) fn required(&self, index: usize) -> Result<u32> {
        let count = self.parameters.len();
        self.parameter(index).ok_or_else(|| error!(Damaged, "the filter has only {count} parameters"))
    }
}

pub fn can_decode(id: u16) -> bool {
    can_encode(id) || matches!(id, ZFP | BLOSC2)
}

pub fn can_encode(id: u16) -> bool {
    matches!(id, DEFLATE..=SCALE_OFFSET | BZIP2 | LZF | BLOSC | LZ4 | BITSHUFFLE | ZSTD)
}

fn registered_name(id: u16) -> String {
    const REGISTRY: &str =
        "https://github.com/HDFGroup/hdf5_plugins/blob/master/docs/RegisteredFilterPlugins.md";
    match (id, name(id).unwrap_or_default()) {
        (BZIP2 | LZF | BLOSC | BLOSC2, name) => name.into(),
        (LZ4 | ZSTD, name) => format!("HDF5 {name} filter; see {REGISTRY}"),
        (BITSHUFFLE, name) => format!("{name}; see https://github.com/kiyo-masui/bitshuffle"),
        _ => String::new(),
    }
}
