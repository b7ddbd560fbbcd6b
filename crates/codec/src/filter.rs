//! A filter's identity: its number, names and parameters.

use esker_error::{Error, Result, error};

use crate::id::*;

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
        const SZIP_CODINGS: u32 = 2 | 4 | 32;
        match (self.id, &self.parameters[..]) {
            (SZIP, [options, pixels, _, ..]) => vec![options & SZIP_CODINGS, *pixels],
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
        match short_name(self.id) {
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
    let name = match id {
        BZIP2 => "bzip2",
        LZF => "lzf",
        BLOSC => "blosc",
        LZ4 => return format!("HDF5 lz4 filter; see {REGISTRY}"),
        BITSHUFFLE => "bitshuffle; see https://github.com/kiyo-masui/bitshuffle",
        ZSTD => return format!("HDF5 zstd filter; see {REGISTRY}"),
        BLOSC2 => "blosc2",
        _ => "",
    };
    name.into()
}

fn short_name(id: u16) -> Option<&'static str> {
    Some(match id {
        DEFLATE => "deflate",
        SHUFFLE => "shuffle",
        FLETCHER32 => "fletcher32",
        SZIP => "szip",
        NBIT => "nbit",
        SCALE_OFFSET => "scaleoffset",
        305 => "lzo",
        BZIP2 => "bzip2",
        LZF => "lzf",
        BLOSC => "blosc",
        32002 => "mafisc",
        32003 => "snappy",
        LZ4 => "lz4",
        32005 => "apax",
        32006 => "cbf",
        32007 => "jpeg-xr",
        BITSHUFFLE => "bitshuffle",
        32009 => "spdp",
        32010 => "lpc-rice",
        32011 => "ccsds-123",
        32012 => "jpeg-ls",
        ZFP => "zfp",
        32014 => "fpzip",
        ZSTD => "zstd",
        32016 => "b3d",
        32017 => "sz",
        32018 => "fcidecomp",
        32019 => "jpeg",
        32020 => "vbz",
        32021 => "fapec",
        32022 => "bitgroom",
        32023 => "granular-bitround",
        32024 => "sz3",
        32025 => "delta-rice",
        BLOSC2 => "blosc2",
        32027 => "flac",
        32028 => "sperr",
        _ => return None,
    })
}
