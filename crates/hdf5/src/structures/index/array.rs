//! What the fixed and the extensible array share: blocks of records, read and changed.

use std::sync::Arc;

use esker_error::Result;

use super::record::{Codec, Record};
use crate::format::{Encoder, Extent, get_address, put_address, seal};
use crate::journal::{Arena, Placement, Stage};
use crate::pager::{Pager, Structure};

pub const PAGE: Structure = Structure::sealed("chunk index page", b"");

/// A chunk's number, and where it is now stored, if anywhere.
pub type Numbered = (u64, Option<Record>);

/// Bitmaps of pages count from the high bit.
pub fn bit(number: u64) -> (usize, u8) {
    (number as usize / 8, 0x80 >> (number % 8))
}

pub fn pointer(pager: &Pager, block: &[u8], at: usize) -> Option<u64> {
    get_address(&block[at..][..pager.sizes.of_address()])
}

/// A block or page that holds `count` records from byte `at`, the first for chunk `first`.
pub struct Leaf {
    pub bytes: Arc<[u8]>,
    pub at: usize,
    pub first: u64,
    pub count: u64,
}

impl Leaf {
    pub fn holds(&self, number: u64) -> bool {
        number.wrapping_sub(self.first) < self.count
    }

    pub fn get(&self, codec: Codec, number: u64) -> Option<Record> {
        codec.decode(&self.bytes[self.at + (number - self.first) as usize * codec.len()..])
    }

    pub fn records(&self, codec: Codec) -> impl Iterator<Item = (u64, Record)> {
        (self.first..self.first + self.count)
            .filter_map(move |number| Some((number, self.get(codec, number)?)))
    }
}

/// A block that is being changed.
pub struct Draft {
    pub address: u64,
    pub bytes: Arc<[u8]>,
    changed: bool,
}

/// The signature, version, record kind and header address that begin every block.
pub fn prefix(pager: &Pager, what: Structure, codec: Codec, header: u64) -> Encoder {
    let mut out = Encoder::new(pager.sizes);
    out.bytes(what.signature);
    out.bytes(&[0, codec.is_filtered().into()]);
    out.address(Some(header));
    out
}

impl Draft {
    pub fn load(pager: &Pager, what: Structure, address: u64, len: usize) -> Result<Self> {
        pager.block(what, address, len).map(|bytes| Self::of(address, bytes))
    }

    pub fn of(address: u64, bytes: Arc<[u8]>) -> Self {
        Self { address, bytes, changed: false }
    }

    /// A block of `len` bytes: `prefix`, then `records` empty records, then undefined addresses.
    pub fn new(address: u64, mut prefix: Vec<u8>, codec: Codec, records: usize, len: usize) -> Self {
        let start = prefix.len();
        prefix.resize(len, 0xff);
        if codec.is_filtered() {
            prefix[start..]
                .chunks_exact_mut(codec.len())
                .take(records)
                .for_each(|record| codec.encode(None, record));
        }
        Self { address, bytes: prefix.into(), changed: true }
    }

    pub fn edit(&mut self) -> &mut [u8] {
        self.changed = true;
        Arc::make_mut(&mut self.bytes)
    }

    pub fn set_pointer(&mut self, pager: &Pager, at: usize, address: u64) {
        if pointer(pager, &self.bytes, at) != Some(address) {
            put_address(&mut self.edit()[at..][..pager.sizes.of_address()], Some(address));
        }
    }

    /// Sets records, in a block that holds them from byte `at`, the first for chunk `first`.
    pub fn set_records(
        &mut self,
        codec: Codec,
        (at, first): (usize, u64),
        changes: &[Numbered],
        replaced: &mut Vec<Record>,
    ) {
        let bytes = self.edit();
        for &(number, record) in changes {
            let field = &mut bytes[at + (number - first) as usize * codec.len()..];
            replaced.extend(codec.decode(field));
            codec.encode(record, field);
        }
    }

    /// Moves the block if a kill could tear a patch to it. Stock SWMR readers retry a torn read, and would keep
    /// every old copy from reuse, so for them it stays.
    pub fn move_if_unsafe(&mut self, pager: &mut Pager) -> Result<()> {
        let (extent, writer) = (Extent::of(self.address, &self.bytes), pager.journal.writer()?);
        if !writer.swmr && !writer.volume.is_in_one_page(extent) && !writer.is_fresh(extent) {
            pager.free(extent)?;
            self.address = pager.allocate(extent.len, Placement::Patched(Arena::IndexBlocks))?;
        }
        Ok(())
    }

    /// Says whether the block has changed, and then gives it its checksum.
    pub fn seal(&mut self) -> bool {
        if self.changed {
            seal(self.edit());
        }
        self.changed
    }

    pub fn store(mut self, pager: &mut Pager, stage: Stage) -> Result<u64> {
        if self.seal() {
            pager.write_and_keep(self.address, self.bytes, stage)?;
        }
        Ok(self.address)
    }
}
