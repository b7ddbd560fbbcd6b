//! Reading, patching, allocating and freeing a file's blocks, and the caches that go by address.

mod cache;
mod chunks;
mod read_ahead;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use esker_error::{ErrorKind, Result, error};
use esker_store::DecodedChunks;

pub use cache::Cache;
pub use chunks::Chunks;

use crate::format::superblock::Superblock;
use crate::format::{Extent, Libver, Sizes, is_sealed};
use crate::journal::{Content, Journal, Placement, Stage};
use read_ahead::ReadAhead;

/// A structure of unknown length is first read this far, which is usually all of it.
const GUESS: usize = 512;

pub struct Pager {
    pub journal: Journal,
    /// As it was when the file was opened, with what its extension says.
    pub superblock: Superblock,
    pub sizes: Sizes,
    pub libver: Libver,
    read_ahead: ReadAhead,
    pub blocks: Cache<[u8]>,
    /// Decoded chunks, by stored address.
    pub chunks: Chunks,
    /// A read has failed for longer than a stock writer takes, so the file is damaged and waiting is of little use.
    has_waited_in_vain: AtomicBool,
}

/// `None` if what was to be read is damaged or unsupported. That must not stop it from being replaced or deleted:
/// its space is merely not reclaimed.
pub fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported | ErrorKind::Limit) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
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

impl Pager {
    /// It keeps at most `blocks` bytes of the blocks that it has read.
    pub fn new(
        journal: Journal,
        superblock: Superblock,
        libver: Libver,
        blocks: usize,
        chunks: DecodedChunks,
    ) -> Self {
        let (sizes, blocks) = (superblock.sizes, Cache::new(blocks));
        let chunks = Chunks::new(chunks.into());
        Self {
            journal,
            superblock,
            sizes,
            libver,
            read_ahead: ReadAhead::default(),
            blocks,
            chunks,
            has_waited_in_vain: false.into(),
        }
    }

    /// Runs `read`, again if it fails while a stock writer may be changing the same bytes.
    pub fn retrying<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        let mut result = read();
        if matches!(&self.journal, Journal::Reader(snapshot) if snapshot.has_stock_writer()) {
            for pause in 0..if self.has_waited_in_vain.load(Relaxed) { 2 } else { 12 } {
                if result.is_ok() {
                    break;
                }
                std::thread::sleep(Duration::from_micros(if cfg!(fuzzing) { 0 } else { 50 << pause }));
                result = read();
            }
            self.has_waited_in_vain.fetch_or(result.is_err(), Relaxed);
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
        cached.map_or_else(
            || self.fetch(what, address, || self.read_exactly(Extent::new(address, len as u64))),
            Ok,
        )
    }

    /// The bytes of a structure, neither verified nor cached.
    pub fn read_exactly(&self, extent: Extent) -> Result<Vec<u8>> {
        self.read_ahead.read(&self.journal, extent)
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
            self.retrying(|| read().and_then(|bytes| Self::verify(what, address, &bytes).map(|()| bytes)))?;
        let block: Arc<[u8]> = bytes.into();
        self.blocks.insert(address, block.clone(), block.len());
        Ok(block)
    }

    /// The bytes of a structure whose first bytes tell its length.
    pub fn read_sized(&self, address: u64, len: impl Fn(&[u8]) -> Result<usize>) -> Result<Vec<u8>> {
        let mut prefix = self.read_ahead.read_up_to(&self.journal, address, GUESS)?;
        if prefix.is_empty() {
            self.journal.check(Extent::new(address, 1))?;
        }
        let len = len(&prefix).map_err(|error| error.context(format_args!("at address {address}")))?;
        if len > prefix.len() {
            return self.read_exactly(Extent::new(address, len as u64));
        }
        prefix.truncate(len);
        Ok(prefix)
    }

    /// How long to make an object header or a local heap of `len` bytes. The stock library reads 512 bytes of one and
    /// then the rest, which its page buffer cuts short at the end of a page unless it is as long as a page.
    pub fn readable_len(&mut self, len: usize) -> Result<usize> {
        let page = self.journal.writer()?.page().map_or(len, |page| page as usize);
        Ok(if len > page { len.max(page + 512) } else { len })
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

    /// Frees metadata.
    pub fn free(&mut self, extent: Extent) -> Result<()> {
        self.forget(extent.address);
        let writer = self.journal.writer()?;
        writer.learn(extent, Content::Metadata);
        writer.free(extent);
        Ok(())
    }

    /// Frees a whole chunk or contiguous array.
    pub fn free_values(&mut self, extent: Extent) -> Result<()> {
        self.forget(extent.address);
        let writer = self.journal.writer()?;
        writer.learn(extent, Content::Values);
        writer.free_values(extent);
        Ok(())
    }

    pub fn forget(&mut self, address: u64) {
        self.blocks.remove(address);
        self.chunks.remove(address);
    }

    pub fn forget_all(&mut self) {
        self.read_ahead = ReadAhead::default();
        self.has_waited_in_vain = false.into();
        self.blocks.clear();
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

    pub fn free(self, pager: &mut Pager) -> Result<()> {
        self.blocks.into_iter().try_for_each(|block| pager.free(block))
    }
}
