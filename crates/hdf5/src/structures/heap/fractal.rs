//! Reading fractal heaps.

use std::borrow::Cow;
use std::sync::Arc;

use esker_codec::Coder;
use esker_error::{Result, ensure, error};

use crate::format::fractal_heap::{Header, Id};
use crate::format::{Cursor, Extent, get_uint, lookup3};
use crate::pager::{Pager, Structure, Walk};
use crate::structures::btree::Tree;

pub const INDIRECT: Structure = Structure::sealed("fractal heap block", b"FHIB");
/// No heap block or heap object decodes to more.
const MOST_FILTERED: u64 = 256 << 20;

pub struct FractalHeap {
    pub address: u64,
    pub header: Header,
}

/// A direct block, or a huge object: where it is stored, and how long it is once decoded.
#[derive(Clone, Copy)]
struct Stored {
    extent: Extent,
    skipped: u32,
    len: u64,
}

/// The direct blocks that one listing has met, in order, each with its offset in the heap.
#[derive(Default)]
pub struct Visited(smallvec::SmallVec<[(Arc<[u8]>, u64); 1]>);

impl Visited {
    const MOST: usize = 64;

    fn block_at(
        &mut self,
        offset: u64,
        find: impl FnOnce() -> Result<(Arc<[u8]>, u64)>,
    ) -> Result<&(Arc<[u8]>, u64)> {
        let mut at =
            self.0.partition_point(|(block, start)| start.saturating_add(block.len() as u64) <= offset);
        if self.0.get(at).is_none_or(|&(_, start)| start > offset) {
            if self.0.len() == Self::MOST {
                at = at.min(Self::MOST - 1);
                self.0.remove(at);
            }
            self.0.insert(at, find()?);
        }
        Ok(&self.0[at])
    }
}

impl FractalHeap {
    pub fn open(pager: &Pager, address: u64) -> Result<Self> {
        let what = Structure::sealed("fractal heap", b"FRHP");
        let bytes = pager.sized_block(what, address, |prefix| Header::len(prefix, pager.sizes))?;
        Ok(Self { address, header: Header::decode(&bytes, pager.sizes)? })
    }

    fn damaged(&self, cause: &str) -> esker_error::Error {
        error!(Damaged, "damaged fractal heap at address {}: {cause}", self.address)
    }

    pub fn object(&self, pager: &Pager, id: &[u8]) -> Result<Vec<u8>> {
        self.next_object(pager, id, &mut Visited::default()).map(Cow::into_owned)
    }

    /// One of many objects. Finding its block again would cost more than all the rest.
    pub fn next_object<'a>(
        &self,
        pager: &Pager,
        id: &[u8],
        visited: &'a mut Visited,
    ) -> Result<Cow<'a, [u8]>> {
        match self.header.decode_id(id)? {
            Id::Tiny(bytes) => Ok(bytes.to_vec().into()),
            Id::Huge(key) => self.decode(pager, self.huge(pager, key)?).map(Cow::Owned),
            Id::Managed { offset, len } => {
                let (block, start) = visited.block_at(offset, || self.direct_block_at(pager, offset))?;
                let bytes = block.get((offset - start) as usize..).and_then(|rest| rest.get(..len));
                bytes.map(Cow::Borrowed).ok_or_else(|| self.damaged("an object lies outside its block"))
            }
        }
    }

    fn decode(&self, pager: &Pager, stored: Stored) -> Result<Vec<u8>> {
        let bytes = pager.journal.read_vec(stored.extent)?;
        if self.header.filters.is_empty() {
            return Ok(bytes);
        }
        ensure!(stored.len <= MOST_FILTERED, Limit, "a filtered heap block claims {} bytes", stored.len);
        let mut raw = esker_array::zeroed(stored.len as usize)?;
        Coder::default().decode(&self.header.filters, stored.skipped, &bytes, &mut raw)?;
        Ok(raw)
    }

    fn huge_record(&self, record: &[u8]) -> Result<Stored> {
        let mut cursor = Cursor::new(record, self.header.sizes, "fractal heap");
        let extent = Extent::new(cursor.defined_address()?, cursor.length()?);
        Ok(match self.header.filters.is_empty() {
            true => Stored { extent, skipped: 0, len: extent.len },
            false => Stored { extent, skipped: cursor.u32()?, len: cursor.length()? },
        })
    }

    fn huge(&self, pager: &Pager, key: &[u8]) -> Result<Stored> {
        let place = self.header.huge_place_len();
        if key.len() >= place {
            return self.huge_record(key);
        }
        let missing = || self.damaged("a large object is missing");
        let tree = Tree::open(pager, self.header.huge_tree.ok_or_else(missing)?, place + 1)?;
        let compare = |record: &[u8]| Ok(get_uint(key).cmp(&get_uint(&record[place..])));
        tree.find(pager, compare, |record| self.huge_record(record))?.ok_or_else(missing)?
    }

    /// Where a huge object lies, unless it is filtered.
    pub fn plain_huge_extent(&self, pager: &Pager, id: &[u8]) -> Result<Option<Extent>> {
        match self.header.decode_id(id)? {
            Id::Huge(key) if self.header.filters.is_empty() => Ok(Some(self.huge(pager, key)?.extent)),
            _ => Ok(None),
        }
    }

    fn root_block(&self, address: u64) -> Stored {
        let len = self.header.first_block_len;
        let (stored, skipped) =
            if self.header.filters.is_empty() { (len, 0) } else { self.header.filtered_root };
        Stored { extent: Extent::new(address, stored), skipped, len }
    }

    /// The child that entry `number` of an indirect block names, which covers `len` bytes of the heap.
    fn child(&self, block: &[u8], number: u64, len: u64) -> Result<Option<Stored>> {
        let entry = block.get(self.header.entry_at(number)..self.header.entry_at(number + 1));
        let entry = entry.filter(|_| self.header.entry_at(number + 1) + 4 <= block.len());
        let mut cursor = Cursor::new(
            entry.ok_or_else(|| self.damaged("an id is too large"))?,
            self.header.sizes,
            "fractal heap",
        );
        let Some(address) = cursor.address()? else { return Ok(None) };
        let (stored, skipped) =
            if cursor.rest().is_empty() { (len, 0) } else { (cursor.length()?, cursor.u32()?) };
        Ok(Some(Stored { extent: Extent::new(address, stored), skipped, len }))
    }

    /// The direct block that holds `offset`, and the offset at which it starts.
    fn direct_block_at(&self, pager: &Pager, offset: u64) -> Result<(Arc<[u8]>, u64)> {
        let missing = || self.damaged("an object's block is missing");
        let mut stored = self.root_block(self.header.root.ok_or_else(missing)?);
        let (mut rows, mut start) = (self.header.root_rows, 0);
        while rows > 0 {
            let block = pager.block(INDIRECT, stored.extent.address, self.header.indirect_len(rows))?;
            let cell = self.header.cell_at(offset - start);
            stored = self.child(&block, cell.number, cell.len)?.ok_or_else(missing)?;
            start += cell.offset;
            rows = if cell.len > self.header.max_block_len {
                self.header.rows_for(cell.len).min(rows - 1)
            } else {
                0
            };
        }
        Ok((self.direct_block(pager, stored, start)?, start))
    }

    fn direct_block(&self, pager: &Pager, stored: Stored, start: u64) -> Result<Arc<[u8]>> {
        let address = stored.extent.address;
        if let Some(block) = pager.blocks.get(address).filter(|block| self.header.is_block_at(block, start)) {
            return Ok(block);
        }
        let is_plain = self.header.filters.is_empty();
        let mut bytes =
            if is_plain { pager.read_exactly(stored.extent) } else { self.decode(pager, stored) }?;
        Pager::verify(Structure::unsealed("fractal heap block", b"FHDB"), address, &bytes)?;
        let mut sound = self.header.is_block_at(&bytes, start);
        if self.header.checksums_blocks {
            // The checksum follows the prefix, and covers the block with its own place zeroed.
            let sum =
                bytes.get_mut(self.header.block_prefix_len()..).and_then(|rest| rest.first_chunk_mut::<4>());
            let stored = sum.map(|sum| u32::from_le_bytes(std::mem::take(sum)));
            sound &= stored.is_some_and(|stored| crate::format::agrees(lookup3(&bytes), stored));
        }
        ensure!(
            sound,
            Damaged,
            "damaged fractal heap block at address {address}: its checksum or offset is wrong"
        );
        let block: Arc<[u8]> = bytes.into();
        pager.blocks.insert(address, block.clone(), block.len());
        Ok(block)
    }

    /// Passes every block and huge object. A stock writer's free-space manager is not among them.
    pub fn walk(&self, pager: &Pager, walk: &mut Walk) -> Result<()> {
        walk.enter(self.address, Header::unfiltered_len(pager.sizes) as u64)?;
        if let Some(tree) = self.header.huge_tree {
            let mut objects = Vec::new();
            let mut visit =
                |record: &[u8]| self.huge_record(record).map(|object| objects.push(object.extent));
            Tree::open(pager, tree, 1)?.walk(pager, walk, &mut visit)?;
            walk.blocks.extend(objects);
        }
        self.header
            .root
            .map_or(Ok(()), |root| self.descend(pager, self.root_block(root), self.header.root_rows, walk))
    }

    fn descend(&self, pager: &Pager, stored: Stored, rows: u64, walk: &mut Walk) -> Result<()> {
        if rows == 0 {
            return walk.enter(stored.extent.address, stored.extent.len);
        }
        let block = pager.block(INDIRECT, stored.extent.address, self.header.indirect_len(rows))?;
        walk.enter(stored.extent.address, block.len() as u64)?;
        for number in 0..rows * self.header.width {
            let len = self.header.first_block_len << (number / self.header.width).saturating_sub(1);
            let below =
                if len > self.header.max_block_len { self.header.rows_for(len).min(rows - 1) } else { 0 };
            self.child(&block, number, len)?
                .map_or(Ok(()), |child| self.descend(pager, child, below, walk))?;
        }
        Ok(())
    }
}
