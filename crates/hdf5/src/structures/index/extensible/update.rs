//! Changing an extensible array in place.

use esker_error::{Result, ensure};

use super::{DATA_BLOCK, INDEX_BLOCK, SUPER_BLOCK, open};
use crate::format::extensible_array::{Header, Parameters, Run};
use crate::journal::{Arena, Placement, Stage};
use crate::pager::{Pager, Structure};
use crate::structures::index::Recent;
use crate::structures::index::array::{Draft, Numbered, PAGE, bit, pointer, prefix};
use crate::structures::index::record::{Codec, Record};

struct Update<'a> {
    pager: &'a mut Pager,
    recent: &'a mut Recent,
    address: u64,
    header: Header,
    codec: Codec,
    replaced: &'a mut Vec<Record>,
}

/// Changes the array at `address`, or makes one. Returns its address.
pub fn update(
    pager: &mut Pager,
    recent: &mut Recent,
    address: Option<u64>,
    parameters: Parameters,
    codec: Codec,
    changes: &[Numbered],
    replaced: &mut Vec<Record>,
) -> Result<u64> {
    let (header, address) = match address {
        Some(address) => (open(pager, recent, address)?, address),
        None => (
            Header::new(codec.is_filtered(), codec.len(), parameters, pager.sizes)?,
            pager.allocate(Header::len(pager.sizes) as u64, Placement::Patched(Arena::IndexHeaders))?,
        ),
    };
    codec.check_len(header.element_len)?;
    let (last, bits) = (changes[changes.len() - 1].0, header.parameters.max_bits);
    ensure!(last >> bits == 0, Damaged, "the chunk index holds 2^{bits} chunks, so not chunk {last}");
    Update { pager, recent, address, header, codec, replaced }.run(changes)?;
    Ok(address)
}

impl Update<'_> {
    fn run(mut self, changes: &[Numbered]) -> Result<()> {
        let (codec, before) = (self.codec, self.header);
        let direct = u64::from(before.parameters.index_elements);
        let mut index = match before.index_block {
            Some(address) => self.recent.load(self.pager, INDEX_BLOCK, address, before.index_block_len())?,
            None => {
                let address = self
                    .pager
                    .allocate(before.index_block_len() as u64, Placement::Patched(Arena::IndexRoots))?;
                self.header.capacity = self.header.capacity.saturating_add(direct);
                let start = prefix(self.pager, INDEX_BLOCK, codec, self.address).finish();
                Draft::new(address, start, codec, direct as usize, before.index_block_len())
            }
        };
        let (first, rest) = changes.split_at(changes.partition_point(|change| change.0 < direct));
        if !first.is_empty() {
            index.set_records(codec, (before.index_prefix_len(), 0), first, self.replaced);
        }
        for changes in rest.chunk_by(|a, b| before.run_of(a.0 - direct) == before.run_of(b.0 - direct)) {
            let run = before.run_of(changes[0].0 - direct);
            let at = before.pointer_at(run.number);
            if before.has_super_block(run) {
                let mut parent = self.super_block(run, pointer(self.pager, &index.bytes, at))?;
                self.data_blocks(run, &mut parent, before.super_pointers_at(run), changes)?;
                let address = self.recent.store(self.pager, parent, Stage::Branch)?;
                index.set_pointer(self.pager, at, address);
            } else {
                self.data_blocks(run, &mut index, at, changes)?;
            }
        }
        self.header.index_block = Some(self.recent.store(self.pager, index, Stage::Root)?);
        self.header.end = before.end.max(changes[changes.len() - 1].0 + 1);
        self.recent.header = Some(self.header);
        if (self.header.end, self.header.capacity) == (before.end, before.capacity)
            && self.header.super_blocks == before.super_blocks
        {
            return Ok(());
        }
        self.pager.write(self.address, &self.header.encode(), Stage::IndexHeader)
    }

    /// Allocates a super block or a data block, and begins its bytes.
    fn begin(&mut self, what: Structure, len: u64, offset: u64) -> Result<(u64, Vec<u8>)> {
        let mut start = prefix(self.pager, what, self.codec, self.address);
        start.uint(offset, self.header.prefix_len() - start.len());
        let arena =
            if what.signature == SUPER_BLOCK.signature { Arena::IndexRoots } else { Arena::IndexBlocks };
        Ok((self.pager.allocate(len, Placement::Patched(arena))?, start.finish()))
    }

    fn super_block(&mut self, run: Run, address: Option<u64>) -> Result<Draft> {
        let len = self.header.super_block_len(run);
        if let Some(address) = address {
            return self.recent.load(self.pager, SUPER_BLOCK, address, len);
        }
        let [count, bytes] = self.header.super_blocks;
        self.header.super_blocks = [count.saturating_add(1), bytes.saturating_add(len as u64)];
        let (address, mut start) = self.begin(SUPER_BLOCK, len as u64, run.first)?;
        start.resize(self.header.super_pointers_at(run), 0);
        Ok(Draft::new(address, start, self.codec, 0, len))
    }

    /// Applies `changes` to the data blocks of `run`, whose pointers begin at byte `at` of `parent`.
    fn data_blocks(&mut self, run: Run, parent: &mut Draft, at: usize, changes: &[Numbered]) -> Result<()> {
        let (codec, header) = (self.codec, self.header);
        let first = u64::from(header.parameters.index_elements) + run.first;
        let count = run.block_elements / run.pages.max(1);
        let len = header.data_block_len(run);
        for changes in changes.chunk_by(|a, b| (a.0 - first) / count == (b.0 - first) / count) {
            let (block, leaf) = ((changes[0].0 - first) / run.block_elements, (changes[0].0 - first) / count);
            let at = at + block as usize * header.sizes.of_address();
            let stored_len = if run.pages == 0 { len as usize } else { header.prefix_len() + 4 };
            let mut draft = match pointer(self.pager, &parent.bytes, at) {
                Some(address) => self.recent.load(self.pager, DATA_BLOCK, address, stored_len)?,
                None => {
                    let [blocks, bytes] = self.header.data_blocks;
                    self.header.data_blocks = [blocks.saturating_add(1), bytes.saturating_add(len)];
                    self.header.capacity = self.header.capacity.saturating_add(run.block_elements);
                    let (address, start) =
                        self.begin(DATA_BLOCK, len, run.first + block * run.block_elements)?;
                    Draft::new(
                        address,
                        start,
                        codec,
                        if run.pages == 0 { count as usize } else { 0 },
                        stored_len,
                    )
                }
            };
            if run.pages == 0 {
                draft.set_records(codec, (header.prefix_len(), first + leaf * count), changes, self.replaced);
                draft.move_if_unsafe(self.pager)?;
            } else {
                let (address, len) =
                    (draft.address + header.page_offset(leaf % run.pages), count as usize * codec.len() + 4);
                let (byte, mask) = bit(leaf);
                let mut page = if parent.bytes[header.prefix_len() + byte] & mask != 0 {
                    Draft::load(self.pager, PAGE, address, len)?
                } else {
                    parent.edit()[header.prefix_len() + byte] |= mask;
                    Draft::new(address, Vec::new(), codec, count as usize, len)
                };
                page.set_records(codec, (0, first + leaf * count), changes, self.replaced);
                page.store(self.pager, Stage::Leaf)?;
            }
            let address = self.recent.store(self.pager, draft, Stage::Leaf)?;
            parent.set_pointer(self.pager, at, address);
        }
        Ok(())
    }
}
