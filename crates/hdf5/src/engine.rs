//! One open file's state, and how structures are fetched from it and stored in it.
//!
//! Reads take `&Engine` and may run on many threads. Edits take `&mut Engine`: they change an object's
//! [`Node`](crate::node::Node) in memory, and reach the journal when the object is settled.

use std::sync::Arc;
use std::time::Duration;

use esker_error::{Result, error};

use crate::ahead::Ahead;
use crate::cache::Cache;
use crate::format::global_heap::Collection;
use crate::format::mappings::Mappings;
use crate::format::superblock::Superblock;
use crate::format::{Extent, Libver, Sizes, is_sealed};
use crate::journal::{Journal, Placement, Stage};
use crate::linked::Neighbourhood;
use crate::node::Slots;
use crate::transaction::Staging;

/// A structure of unknown length is first read this far, which is usually all of it.
const GUESS: usize = 512;

pub struct Engine {
    pub journal: Journal,
    pub sizes: Sizes,
    pub libver: Libver,
    /// Half of the most children in a node of a version 1 B-tree of chunks.
    pub chunk_tree_k: u16,
    /// The same for a group's symbol table nodes, and for the nodes of its tree.
    pub group_tree_k: [u16; 2],
    /// As it was when the file was opened.
    pub superblock: Superblock,
    /// The table of shared messages' heaps.
    pub shared_table: Option<Extent>,
    ahead: Ahead,
    pub blocks: Cache<[u8]>,
    pub collections: Cache<Collection>,
    /// Decoded mappings, by the address of their collection, with their index in it.
    pub mappings: Cache<(u32, Arc<Mappings>)>,
    /// Decoded chunks, by stored address.
    pub chunks: Cache<Vec<u8>>,
    pub slots: Slots,
    pub staging: Staging,
    /// What the staging may hold before it spills.
    pub working_memory: usize,
    pub neighbourhood: Neighbourhood,
    /// Whether the superblock extension records paging or free space.
    pub has_space_strategy: bool,
    /// Counts refreshes and rollbacks.
    pub generation: u64,
    /// Counts the links that were removed or moved, after which a path may lead elsewhere.
    pub unlinks: u64,
    /// An edit has failed or panicked half way, and the nodes still hold what it did.
    pub must_roll_back: bool,
}

/// A kind of structure: its name in messages, how it begins, and whether it ends in a checksum.
#[derive(Clone, Copy)]
pub struct Structure {
    pub name: &'static str,
    pub signature: &'static [u8],
    pub sealed: bool,
}

impl Structure {
    pub const fn sealed(name: &'static str, signature: &'static [u8]) -> Self {
        Self { name, signature, sealed: true }
    }

    pub const fn unsealed(name: &'static str, signature: &'static [u8]) -> Self {
        Self { name, signature, sealed: false }
    }

    fn fault(self, bytes: &[u8]) -> Option<&'static str> {
        if !bytes.starts_with(self.signature) {
            return Some("its signature is wrong");
        }
        (self.sealed && !is_sealed(bytes)).then_some("its checksum is wrong")
    }
}

impl Engine {
    pub fn new(
        mut journal: Journal,
        superblock: Superblock,
        neighbourhood: Neighbourhood,
        libver: Libver,
        chunk_cache: usize,
        working_memory: usize,
    ) -> Self {
        if let Journal::Writer(writer) = &mut journal {
            writer.limit_pending(working_memory / 4);
        }
        Self {
            journal,
            sizes: superblock.sizes,
            libver,
            chunk_tree_k: superblock.chunk_tree_k(),
            group_tree_k: superblock.group_tree_k(),
            superblock,
            shared_table: None,
            ahead: Ahead::default(),
            blocks: Cache::new(working_memory / 4),
            collections: Cache::new(working_memory / 4),
            mappings: Cache::new(working_memory / 4),
            chunks: Cache::new(chunk_cache),
            slots: Slots::default(),
            staging: Staging::default(),
            working_memory,
            neighbourhood,
            has_space_strategy: false,
            generation: 0,
            unlinks: 0,
            must_roll_back: false,
        }
    }

    /// Runs `read`, again if it fails while a stock writer may be changing the same bytes.
    pub fn steadily<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        let mut result = read();
        if matches!(&self.journal, Journal::Reader(snapshot) if snapshot.has_stock_writer()) {
            for pause in 0..12 {
                if result.is_ok() {
                    break;
                }
                std::thread::sleep(Duration::from_micros(50 << pause));
                result = read();
            }
        }
        result
    }

    pub fn verify(what: Structure, address: u64, bytes: &[u8]) -> Result<()> {
        what.fault(bytes).map_or(Ok(()), |fault| {
            Err(error!(Damaged, "damaged {} at address {address}: {fault}", what.name))
        })
    }

    /// A verified structure of `len` bytes.
    pub fn block(&self, what: Structure, address: u64, len: usize) -> Result<Arc<[u8]>> {
        let cached =
            self.blocks.get(address).filter(|block| block.len() == len && block.starts_with(what.signature));
        cached.map_or_else(|| self.fetch(what, address, || self.read_exactly(address, len)), Ok)
    }

    fn read_exactly(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let extent = Extent::new(address, len as u64);
        self.ahead.get(&self.journal, extent).map_or_else(|| self.journal.read_vec(extent), Ok)
    }

    /// A verified structure whose first bytes tell its length.
    pub fn sized_block(
        &self,
        what: Structure,
        address: u64,
        len: impl Fn(&[u8]) -> Result<usize>,
    ) -> Result<Arc<[u8]>> {
        let cached = self.blocks.get(address).filter(|block| len(block).is_ok_and(|len| len == block.len()));
        cached.map_or_else(|| self.fetch(what, address, || self.read_sized(address, &len)), Ok)
    }

    fn fetch(&self, what: Structure, address: u64, read: impl Fn() -> Result<Vec<u8>>) -> Result<Arc<[u8]>> {
        let bytes =
            self.steadily(|| read().and_then(|bytes| Self::verify(what, address, &bytes).map(|()| bytes)))?;
        let block: Arc<[u8]> = bytes.into();
        self.blocks.insert(address, block.clone(), block.len());
        Ok(block)
    }

    /// The bytes of a structure whose first bytes tell its length.
    pub fn read_sized(&self, address: u64, len: impl Fn(&[u8]) -> Result<usize>) -> Result<Vec<u8>> {
        let mut prefix = self.ahead.read_up_to(&self.journal, address, GUESS)?;
        if prefix.is_empty() {
            self.journal.check(Extent::new(address, 1))?;
        }
        let len = len(&prefix).map_err(|error| error.context(format_args!("at address {address}")))?;
        if len > prefix.len() {
            return self.read_exactly(address, len);
        }
        prefix.truncate(len);
        Ok(prefix)
    }

    pub fn allocate(&mut self, len: u64, placement: Placement) -> Result<u64> {
        let (address, _) = self.journal.writer()?.allocate(len, placement)?;
        self.forget(address);
        Ok(address)
    }

    /// Writes at `address`, in place. Unless the space is fresh, the commit does so at `stage`.
    pub fn write(&mut self, address: u64, bytes: &[u8], stage: Stage) -> Result<()> {
        if stage != Stage::Data {
            self.blocks.remove(address);
        }
        self.journal.writer()?.write(address, bytes, stage)
    }

    /// Writes a structure that the next commit is likely to change again.
    pub fn write_and_keep(&mut self, address: u64, block: Arc<[u8]>, stage: Stage) -> Result<()> {
        self.journal.writer()?.write(address, &block, stage)?;
        let len = block.len();
        self.blocks.insert(address, block, len);
        Ok(())
    }

    /// Stores a structure that is replaced, never patched.
    pub fn store(&mut self, bytes: &[u8]) -> Result<u64> {
        let address = self.allocate(bytes.len() as u64, Placement::Anywhere)?;
        self.write(address, bytes, Stage::Leaf).map(|()| address)
    }

    pub fn free(&mut self, extent: Extent) -> Result<()> {
        self.forget(extent.address);
        self.journal.writer().map(|writer| writer.free(extent))
    }

    fn forget(&mut self, address: u64) {
        self.blocks.remove(address);
        self.collections.remove(address);
        self.mappings.remove(address);
        self.chunks.remove(address);
    }

    pub fn forget_all(&mut self) {
        self.ahead = Ahead::default();
        self.blocks.clear();
        self.collections.clear();
        self.mappings.clear();
        self.chunks.clear();
    }
}

/// Counts the blocks of one walk. A tree whose nodes share children would otherwise take exponential time.
#[derive(Default)]
pub struct Walk {
    seen: foldhash::HashSet<u64>,
    /// Every block that the walk has passed.
    pub blocks: Vec<Extent>,
}

impl Walk {
    pub fn enter(&mut self, address: u64, len: u64) -> Result<()> {
        esker_error::ensure!(
            self.seen.insert(address),
            Damaged,
            "damaged index: it reaches address {address} twice"
        );
        self.blocks.push(Extent::new(address, len));
        Ok(())
    }

    pub fn free(self, engine: &mut Engine) -> Result<()> {
        self.blocks.into_iter().try_for_each(|block| engine.free(block))
    }
}
