//! Adding to fractal heaps.
//!
//! Objects are only ever appended, so nothing that a commit refers to changes. The space of removed objects is
//! counted, and the owner builds a new heap when it outweighs the rest.

use esker_error::{Result, ensure};

use super::fractal::{FractalHeap, INDIRECT};
use super::shape;
use crate::format::fractal_heap::{EncodedId, Header, Id};
use crate::format::{Encoder, Extent, btree2, get_address, get_uint, put_address, seal};
use crate::journal::{Arena, Placement, Stage};
use crate::pager::Pager;
use crate::structures::btree::Editor;

/// The unused end of the last direct block. The file does not record it, so a new writer starts a new block.
#[derive(Clone, Copy)]
pub struct Tail {
    block: u64,
    /// The block's offset in the heap.
    offset: u64,
    used: u64,
    len: u64,
}

pub struct Appender {
    pub heap: FractalHeap,
    tail: Option<Tail>,
}

impl Appender {
    /// A new heap, shaped for objects of these lengths.
    pub fn create(
        pager: &mut Pager,
        id_len: usize,
        lens: impl Iterator<Item = usize> + Clone,
    ) -> Result<Self> {
        let header = shape::choose(pager, id_len, lens);
        let len = Header::unfiltered_len(pager.sizes) as u64;
        let address = pager.allocate(len, Placement::Patched(Arena::IndexHeaders))?;
        Ok(Self { heap: FractalHeap { address, header }, tail: None })
    }

    /// Continues a heap for objects of these lengths, unless another library manages its space, too much of it is
    /// unused, or they would outgrow its shape.
    pub fn resume(
        pager: &Pager,
        tails: &Tails,
        heap: FractalHeap,
        lens: impl Iterator<Item = usize>,
    ) -> Option<Self> {
        let (header, tail) = (&heap.header, tails.get(&heap.address).copied());
        // Damaged counts would overflow.
        let Header { allocated, managed_count, last_huge_id, huge_bytes, huge_count, .. } = *header;
        let appendable = (allocated | managed_count | last_huge_id | huge_bytes | huge_count) < 1 << 62
            && header.free_space_manager.is_none()
            && header.filters.is_empty()
            && header.unused <= header.allocated / 2 + 4096
            && shape::keeps(pager, header, tail.map_or(0, |tail| tail.len - tail.used), lens);
        appendable.then_some(Self { heap, tail })
    }

    /// Stores an object and returns its id.
    pub fn append(&mut self, pager: &mut Pager, object: &[u8]) -> Result<EncodedId> {
        if object.len() > self.heap.header.max_managed as usize {
            return self.append_huge(pager, object);
        }
        let len = object.len() as u64;
        let tail = match self.tail {
            Some(tail) if tail.used + len <= tail.len => tail,
            _ => self.add_block(pager, len)?,
        };
        pager.blocks.remove(tail.block);
        pager.write(tail.block + tail.used, object, Stage::Leaf)?;
        self.tail = Some(Tail { used: tail.used + len, ..tail });
        self.heap.header.unused -= len;
        self.heap.header.managed_count += 1;
        Ok(self.heap.header.managed_id(tail.offset + tail.used, object.len()))
    }

    /// Counts an object as removed. A huge one cannot be: its tree is shared with the last commit.
    pub fn forget(&mut self, id: &[u8]) -> Result<()> {
        let header = &mut self.heap.header;
        if let Id::Managed { len, .. } = header.decode_id(id)? {
            header.unused += len as u64;
            header.managed_count = header.managed_count.saturating_sub(1);
        }
        Ok(())
    }

    fn append_huge(&mut self, pager: &mut Pager, object: &[u8]) -> Result<EncodedId> {
        let header = &mut self.heap.header;
        let place = header.huge_place_len();
        ensure!(
            place >= header.id_len,
            Unsupported,
            "a file with such short addresses cannot hold so large a message"
        );
        header.last_huge_id += 1;
        header.huge_bytes += object.len() as u64;
        header.huge_count += 1;
        let key = header.last_huge_id;
        let mut record = Encoder::new(pager.sizes);
        record.address(Some(pager.store(object)?));
        record.length(object.len() as u64);
        record.length(key);
        let mut tree = match header.huge_tree {
            Some(address) => Editor::open(pager, address, record.len())?,
            None => Editor::new(btree2::Header::new(1, 512, record.len(), pager.sizes)?),
        };
        tree.put(pager, &record.finish(), |other: &[u8]| Ok(key.cmp(&get_uint(&other[place..]))))?;
        header.huge_tree = Some(tree.finish(pager)?);
        Ok([&[0x10], &key.to_le_bytes()[..header.id_len - 1]].concat().into())
    }

    fn add_block(&mut self, pager: &mut Pager, room: u64) -> Result<Tail> {
        let header = &self.heap.header;
        let used = header.block_prefix_len() as u64;
        let (offset, len) = header.block_for(header.frontier(), room);
        ensure!(
            offset + len < 1 << header.offset_bits,
            Limit,
            "the object's links or attributes have outgrown their heap"
        );
        let mut bytes = header.block_prefix(b"FHDB", self.heap.address, offset);
        bytes.resize(len as usize, 0);
        let block = pager.store(&bytes)?;
        if offset == 0 {
            (self.heap.header.root, self.heap.header.span) = (Some(block), len);
        } else {
            self.widen_root(pager, offset)?;
            let Header { root, root_rows, .. } = self.heap.header;
            self.heap.header.root = Some(self.attach(pager, root, root_rows, 0, offset, block)?);
            self.heap.header.next_block = offset + len;
        }
        self.heap.header.allocated += len;
        self.heap.header.unused += len - used;
        Ok(Tail { block, offset, used, len })
    }

    fn new_indirect(&self, pager: &mut Pager, rows: u64, start: u64) -> Result<(u64, Vec<u8>)> {
        let mut bytes = self.heap.header.block_prefix(b"FHIB", self.heap.address, start);
        bytes.resize(self.heap.header.indirect_len(rows), 0xff);
        Ok((pager.allocate(bytes.len() as u64, Placement::Patched(Arena::IndexRoots))?, bytes))
    }

    /// Makes the root an indirect block that covers `offset`.
    fn widen_root(&mut self, pager: &mut Pager, offset: u64) -> Result<()> {
        let header = &self.heap.header;
        let needed = header.cell_at(offset).number / header.width + 1;
        if needed <= header.root_rows {
            return Ok(());
        }
        // A wide table never gains a row.
        let rows = if header.width > 4 { needed } else { needed.next_power_of_two() };
        let rows = rows.min(header.rows_for(1 << header.offset_bits));
        let (address, mut bytes) = self.new_indirect(pager, rows, 0)?;
        let first = header.entry_at(0);
        match header.root {
            Some(old) if header.root_rows > 0 => {
                let block = pager.block(INDIRECT, old, header.indirect_len(header.root_rows))?;
                bytes[first..block.len() - 4].copy_from_slice(&block[first..block.len() - 4]);
                pager.free(Extent::of(old, &block))?;
            }
            direct => put_address(&mut bytes[first..header.entry_at(1)], direct),
        }
        seal(&mut bytes);
        pager.write(address, &bytes, Stage::Root)?;
        let header = &mut self.heap.header;
        (header.root, header.root_rows) = (Some(address), rows);
        header.span = (header.width * header.first_block_len) << (rows - 1);
        Ok(())
    }

    /// Enters a direct block under the indirect block that starts at `start`, and returns the latter's address.
    fn attach(
        &self,
        pager: &mut Pager,
        at: Option<u64>,
        rows: u64,
        start: u64,
        offset: u64,
        block: u64,
    ) -> Result<u64> {
        let header = &self.heap.header;
        let (address, mut bytes) = match at {
            Some(address) => (address, pager.block(INDIRECT, address, header.indirect_len(rows))?.to_vec()),
            None => self.new_indirect(pager, rows, start)?,
        };
        let cell = header.cell_at(offset - start);
        let entry = &mut bytes[header.entry_at(cell.number)..header.entry_at(cell.number + 1)];
        let child = match cell.len > header.max_block_len {
            true => self.attach(
                pager,
                get_address(entry),
                header.rows_for(cell.len),
                start + cell.offset,
                offset,
                block,
            )?,
            false => block,
        };
        put_address(entry, Some(child));
        seal(&mut bytes);
        // A kill could tear a patch to a block that crosses a page.
        if !pager.journal.volume().is_in_one_page(Extent::of(address, &bytes)) {
            pager.free(Extent::of(address, &bytes))?;
            return pager.store(&bytes);
        }
        pager.write(address, &bytes, Stage::Root).map(|()| address)
    }

    /// Stores the header, and returns its address.
    pub fn finish(self, pager: &mut Pager, tails: &mut Tails) -> Result<u64> {
        if tails.len() > 16_384 {
            tails.clear();
        }
        match self.tail {
            Some(tail) => tails.insert(self.heap.address, tail),
            None => tails.remove(&self.heap.address),
        };
        pager
            .write_and_keep(self.heap.address, self.heap.header.encode().into(), Stage::IndexHeader)
            .map(|()| self.heap.address)
    }
}

/// The block that each heap was last added to, by the address of its header.
pub type Tails = foldhash::HashMap<u64, Tail>;
