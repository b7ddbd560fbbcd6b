//! What a copy is asked to do. The meanings and the defaults are nccopy's.

use std::ffi::OsStr;

use bstr::{BString, ByteSlice};
use esker_array::parallel;
pub use esker_array::parse_size;
use esker_error::{Result, ensure, error};
use esker_netcdf::Kind;

use crate::chunk_goal::ChunkGoal;
use crate::plan::Budget;
use crate::rounding::Precision;

/// The most that the program and the files' definitions are taken to need of the budget.
const OVERHEAD: u64 = 32 << 20;
/// No smaller budget could be kept, so it is more likely a number that lacks its unit.
const LEAST_MEMORY: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Options {
    /// `-k`. Without it the kind is the input's, or the least that can hold what is asked for.
    pub kind: Option<Kind>,
    /// `-d`. Level 0 removes compression; `None` keeps the input's.
    pub deflate: Option<u32>,
    /// `-s`, which counts beside any compressor.
    pub shuffle: bool,
    /// Each `-c`, as it is typed.
    pub chunks: Vec<BString>,
    /// Chooses the lengths that `-c` leaves open.
    pub chunk_goal: Option<ChunkGoal>,
    /// Write a paged file with its metadata first.
    pub cloud: bool,
    /// Each `-F`, as it is typed.
    pub filters: Vec<BString>,
    /// Each `--significant-digits` and `--significant-bits`, in order.
    pub precisions: Vec<Precision>,
    /// `-M`.
    pub min_chunk_bytes: u64,
    /// `-u`.
    pub fix_unlimited: bool,
    /// `-v` or `-V`.
    pub variables: Option<Subset>,
    /// `-g` or `-G`.
    pub groups: Option<Subset>,
    /// 0 is one for each core.
    pub threads: usize,
    /// In bytes.
    pub memory: u64,
    /// Read both files again and compare their values before the target is replaced.
    pub verify: bool,
    /// Allow a copy onto one of its inputs that is a join or a subset, and a join of grids or limits that differ.
    pub force: bool,
    /// The dimension to join along, if not the unlimited one or the time.
    pub join_along: Option<BString>,
    /// An output that is no smaller than its input gets the input's bytes.
    pub only_if_smaller: bool,
    /// The file is one of many. It need not have each name that the options give, and its output gets its time and
    /// permissions.
    pub in_a_tree: bool,
    /// For a repack: use the structures of HDF5 1.10.
    pub latest: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            kind: None,
            deflate: None,
            shuffle: false,
            chunks: Vec::new(),
            chunk_goal: None,
            cloud: false,
            filters: Vec::new(),
            precisions: Vec::new(),
            min_chunk_bytes: 8192,
            fix_unlimited: false,
            variables: None,
            groups: None,
            threads: 0,
            memory: 512_000_000,
            verify: false,
            force: false,
            join_along: None,
            only_if_smaller: false,
            in_a_tree: false,
            latest: false,
        }
    }
}

impl Options {
    /// Refuses what is wrong for any files, if there are so many `sources`.
    pub fn check(&self, sources: usize) -> Result<()> {
        let level = self.deflate.unwrap_or(0);
        ensure!(level <= 9, Misuse, "the deflate level is {level}, not 0 to 9");
        let is_whole = sources <= 1 && !self.is_subset();
        let why = "--only-if-smaller may keep the input, which cannot stand in for a join or a subset";
        ensure!(is_whole || !self.only_if_smaller, Misuse, "{why}");
        Ok(())
    }

    pub(crate) fn is_subset(&self) -> bool {
        self.variables.is_some() || self.groups.is_some()
    }

    /// Whether a copy turns into a repack for an HDF5 file that netCDF cannot describe whole.
    pub(crate) fn may_repack(&self) -> bool {
        let keeps_kind = self.kind.is_none_or(|kind| kind == Kind::Netcdf4);
        self.in_a_tree && keeps_kind && !self.is_subset() && !self.fix_unlimited
    }

    /// What each file may hold. Plans need no chunk cache, but for the sources of a virtual dataset.
    fn file_memory(&self) -> u64 {
        self.memory / 16
    }

    /// How to open a file so that its caches stay within the budget, and it gives nothing from outside its folder.
    pub fn for_files(&self) -> esker_netcdf::Options {
        esker_netcdf::Options {
            memory: Some(self.file_memory() as usize),
            embeds: true,
            ..Default::default()
        }
    }

    /// What is left for blocks and for coding chunks.
    pub fn budget(&self) -> Budget {
        let threads = if self.threads == 0 { parallel::threads() } else { self.threads };
        Budget { bytes: self.memory - 2 * self.file_memory() - OVERHEAD.min(self.memory / 4), threads }
    }
}

/// The variables or the groups whose values are copied.
#[derive(Clone, Debug)]
pub struct Subset {
    pub names: Vec<BString>,
    /// Whether the others are defined, without values, or left out.
    pub define_others: bool,
}

impl Subset {
    /// From the names, with commas between them, of `-v` and `-V` or of `-g` and `-G`.
    pub fn parse(some: Option<&OsStr>, only: Option<&OsStr>) -> Option<Self> {
        let names = only.or(some)?.as_encoded_bytes().split_str(",");
        Some(Self { names: names.map(BString::from).collect(), define_others: only.is_none() })
    }
}

pub fn parse_memory(text: &str) -> Result<u64> {
    let bytes = parse_size(text)?;
    ensure!(bytes >= LEAST_MEMORY, Misuse, "{bytes} bytes are too few; give a unit, as in 512M");
    Ok(bytes)
}

/// Any of the names that nccopy's `-k` takes.
pub fn parse_kind(name: &str) -> Result<Kind> {
    Ok(match name {
        "classic" | "nc3" | "1" => Kind::Classic,
        "64-bit offset" | "64-bit-offset" | "nc6" | "2" => Kind::Offset64,
        "64-bit data" | "64-bit-data" | "cdf5" | "nc5" | "5" => Kind::Data64,
        "netCDF-4" | "netCDF4" | "nc4" | "hdf5" | "enhanced" | "3" => Kind::Netcdf4,
        "netCDF-4 classic model"
        | "netCDF-4-classic"
        | "netCDF-4_classic"
        | "netCDF4_classic"
        | "nc7"
        | "hdf5-nc3"
        | "enhanced-nc3"
        | "4" => Kind::Netcdf4Classic,
        _ => return Err(error!(Misuse, "the kinds are nc3, nc6, nc5, nc4 and nc7, or their long names")),
    })
}

/// Cuts `text` at each `separator` that has no backslash before it.
pub(crate) fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut escaped = false;
    text.split(move |&byte| {
        let cuts = byte == separator && !escaped;
        escaped = byte == b'\\' && !escaped;
        cuts
    })
}

pub(crate) fn unescape(text: &[u8]) -> BString {
    let mut bytes = text.iter().copied();
    std::iter::from_fn(|| {
        bytes.next().map(|byte| if byte == b'\\' { bytes.next().unwrap_or(byte) } else { byte })
    })
    .collect::<Vec<u8>>()
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        let sizes = [("12", 12), ("1e3", 1000), ("5k", 5000), ("1.5 GB", 1_500_000_000), ("64MiB", 64 << 20)];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text).unwrap(), bytes);
        }
        for text in ["", "MB", "-1", "5x", "5i", "nan", "1,5G"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
