//! The file between the two passes of a rechunk that does not fit in memory.
//!
//! It holds one variable, unfiltered, as the second pass's blocks end to end. Each of those is in turn its
//! overlaps with the first pass's blocks, end to end. So every overlap is one write and one read.

use std::fs::File;
use std::path::Path;

use esker_array::{Plan, Selection};
use esker_error::{Error, Result};
use esker_store::platform::{read_exact_at, write_all_at};

use super::{room, span};
use crate::plan::{Grid, Region};

pub struct Intermediate {
    file: File,
    folder: String,
}

impl Intermediate {
    /// The file has no name, so nothing is left behind however the process ends.
    pub fn create(folder: &Path) -> Result<Self> {
        let name = folder.display().to_string();
        let file = tempfile::tempfile_in(folder).map_err(|error| blame(&name, error))?;
        Ok(Self { file, folder: name })
    }

    /// A network file system may have dropped what it had no room for, and would read zeros there.
    pub fn check_written(&self) -> Result<()> {
        esker_store::check_close(&self.file).map_err(|error| blame(&self.folder, error))
    }
}

fn blame(folder: &str, error: std::io::Error) -> Error {
    Error::from(error).context("the intermediate file").in_file(folder)
}

/// One variable's place in the file.
pub struct Stage<'a> {
    pub file: &'a Intermediate,
    pub spill: &'a Grid,
    pub collect: &'a Grid,
    pub element_size: usize,
    /// The blocks that the first pass takes, in order. `None` is all.
    pub spilled: Option<Vec<u64>>,
}

impl Stage<'_> {
    fn offset(&self, piece: &Region, collected: &Region) -> u64 {
        (collected.packed_offset(&self.collect.whole()) + piece.packed_offset(collected))
            * self.element_size as u64
    }

    fn place_in(&self, piece: &Region, block: &Region) -> Plan {
        Plan::new(&piece.relative_to(block).selection(), &block.count, self.element_size)
    }

    /// Stores one block of the first pass.
    pub fn put(&self, block: &Region, values: &[u8], spare: &mut Vec<u8>) -> Result<()> {
        for place in self.collect.under(block) {
            let collected = self.collect.region(&place);
            let piece = collected.intersection(block);
            let bytes = room(spare, piece.elements() as usize * self.element_size)?;
            for mut sink in self.place_in(&piece, block).sinks(bytes) {
                let bytes = span(sink.tile());
                sink.gather(&values[bytes]);
            }
            let written = write_all_at(&self.file.file, bytes, self.offset(&piece, &collected));
            written.map_err(|error| blame(&self.file.folder, error))?;
        }
        Ok(())
    }

    /// Fills one block of the second pass. What the first pass left out comes from `unwritten`.
    pub fn get(
        &self,
        block: &Region,
        values: &mut [u8],
        spare: &mut Vec<u8>,
        unwritten: impl Fn(&Selection, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        for place in self.spill.under(block) {
            let piece = self.spill.region(&place).intersection(block);
            let bytes = room(spare, piece.elements() as usize * self.element_size)?;
            let number = self.spill.number(&place);
            if self.spilled.as_ref().is_none_or(|spilled| spilled.binary_search(&number).is_ok()) {
                let read = read_exact_at(&self.file.file, bytes, self.offset(&piece, block));
                read.map_err(|error| blame(&self.file.folder, error))?;
            } else {
                unwritten(&piece.selection(), bytes)?;
            }
            for tile in self.place_in(&piece, block).tiles() {
                tile.scatter(bytes, &mut values[span(&tile)]);
            }
        }
        Ok(())
    }
}
