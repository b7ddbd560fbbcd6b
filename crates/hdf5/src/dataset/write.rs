//! Writing a selection.
//!
//! A chunk with filters stays decoded until the commit, or until it is complete and memory is short, so it is
//! encoded once however it is written. One without filters is copied if much of it changes, and else patched.

use esker_array::flat::Slabs;
use esker_array::{Axis, Dims, Plan, Selection, Tile, repeat_into, strides, zeroed};
use esker_codec::{Anchor, Coder};
use esker_error::{Result, ensure, fail};

use super::description::Description;
use super::external::{self, Lookup};
use super::reindex::make_editable;
use super::staged::Staged;
use super::{Writing, read};
use crate::format::Extent;
use crate::format::layout::Storage;
use crate::journal::Stage;
use crate::pager::{Pager, unless_damaged};
use crate::structures::index::Record;

/// A new chunk without filters is not held in memory if its first write is one piece of this many bytes.
const LEAST_FRAME: u64 = 16 << 10;

impl Description {
    fn is_filled_with_zeros(&self) -> bool {
        self.unwritten().iter().all(|&byte| byte == 0)
    }

    /// Notes whether `chunk`, which is about to be written, replaces a committed one. The end of an array that grows
    /// does not count.
    pub fn note_replacement(&self, to: &mut Writing<'_>, chunk: &[u64]) -> Result<()> {
        if !to.held.replaces && !self.space_changed && !self.staged.contains(chunk) {
            to.held.replaces = unless_damaged(self.record(to.pager, chunk))?.flatten().is_some();
        }
        Ok(())
    }

    pub fn check_selection(&self, selection: &Selection, len: usize) -> Result<()> {
        if self.space.null {
            ensure!(len == 0, Misuse, "the dataset has a null dataspace, which holds no element");
            return Ok(());
        }
        selection.check_with_buffer(&self.space.shape, self.datatype.size, len)
    }

    /// Fails now for a filter that would fail the commit.
    pub fn check_filters(&self) -> Result<()> {
        if self.encodes.get().is_none() {
            Coder::check_encodes(&self.filters, self.chunk_len)?;
            self.encodes.get_or_init(|| ());
        }
        Ok(())
    }
}

/// Makes the storage ready to take the selection.
pub fn prepare(to: &mut Writing<'_>, description: &mut Description, selection: &Selection) -> Result<()> {
    match description.storage {
        Storage::Chunked(ref chunking) => {
            description.check_filters()?;
            let last = |(axis, len): (&Axis, &u64)| axis.bounds().map_or(0, |(_, last)| last / len);
            description
                .grid()?
                .check_capacity(&selection.0.iter().zip(&chunking.shape).map(last).collect::<Dims>())?;
            make_editable(to, description)
        }
        Storage::Contiguous { address: None, .. } if description.external.is_empty() => {
            allocate(to, description, !is_everything(description, selection) || description.has_slots)
        }
        _ => Ok(()),
    }
}

fn is_everything(description: &Description, selection: &Selection) -> bool {
    selection.0.iter().zip(&description.space.shape).all(|(axis, &extent)| *axis == Axis::range(0, extent))
}

/// Gives a contiguous dataset new space, and sets it to the fill value if `fill`.
pub fn allocate(to: &mut Writing<'_>, description: &mut Description, fill: bool) -> Result<()> {
    let len = esker_array::byte_len(&description.space.shape, description.datatype.size)?;
    to.held.replaces |= matches!(description.storage, Storage::Contiguous { address: Some(_), .. });
    let placement = to.placement();
    let address = match fill {
        true => allocate_filled(to, description, len)?,
        false => to.pager.journal.writer()?.allocate_to_write(len as u64, placement)?,
    };
    description.storage = Storage::Contiguous { address: Some(address), len: Some(len as u64) };
    description.storage_changed = true;
    Ok(())
}

/// New space that holds the fill value.
fn allocate_filled(to: &mut Writing<'_>, description: &Description, len: usize) -> Result<u64> {
    let (size, value, placement) = (description.datatype.size, description.unwritten(), to.placement());
    let (address, zeros) = to.pager.journal.writer()?.allocate(len as u64, placement)?;
    if !(zeros && description.is_filled_with_zeros()) {
        let mut block = zeroed(len.min(size * ((1 << 20) / size).max(1)))?;
        for offset in (0..len).step_by(block.len()) {
            block.truncate(len - offset);
            repeat_into(&mut block, value);
            to.heap.unshare_fill(to.pager, &description.datatype, &mut block, value)?;
            to.pager.write(address + offset as u64, &block, Stage::Data)?;
        }
    }
    if !description.has_slots {
        to.pager.journal.writer()?.note_blank(Extent::new(address, len as u64), value);
    }
    Ok(address)
}

/// Writes elements that are in their stored form, in a dataset that has no chunks.
pub fn put_whole(
    to: &mut Writing<'_>,
    description: &mut Description,
    files: Lookup<'_>,
    selection: &Selection,
    values: &[u8],
) -> Result<()> {
    let (shape, size) = (description.space.shape.clone(), description.datatype.size);
    let slabs = || Slabs::new(selection, &strides(&shape, size), size);
    match &mut description.storage {
        Storage::Compact(data) => {
            Plan::new(selection, &shape, size).tiles().for_each(|tile| scatter(&tile, values, data));
            description.storage_changed = true;
            Ok(())
        }
        Storage::Contiguous { address: None, .. } => {
            let mut files = external::Files::new(files, &description.external, true);
            slabs().write(
                values,
                &mut files,
                |files, at, buffer| files.read(at, buffer),
                |files, at, bytes| files.write(at, bytes),
            )?;
            files.close(to.pager.journal.writer()?.is_durable())
        }
        &mut Storage::Contiguous { address: Some(address), len } => {
            let old = Extent::new(address, len.unwrap_or(0));
            let writer = to.pager.journal.writer()?;
            // A new copy is cheaper than a log of the old and the new, and a kill cannot tear it.
            if is_everything(description, selection) && !writer.is_fresh(old) && !writer.swmr {
                allocate(to, description, false)?;
                to.pager.free_values(old)?;
            }
            let Storage::Contiguous { address: Some(address), .. } = description.storage else {
                unreachable!("it has space")
            };
            if let Some(run) = selection.run(&shape) {
                let at = address.saturating_add(run.start.saturating_mul(size as u64));
                return to.pager.write(at, values, Stage::Data);
            }
            let read = |pager: &mut Pager, at, buffer: &mut [u8]| {
                pager.journal.read(address.saturating_add(at), buffer)
            };
            slabs().write(values, to.pager, read, |pager, at, bytes| {
                pager.write(address.saturating_add(at), bytes, Stage::Data)
            })
        }
        Storage::Chunked(_) | Storage::Virtual(_) => {
            fail!(WrongType, "the dataset is not stored in one piece")
        }
    }
}

fn scatter(tile: &Tile<'_>, values: &[u8], chunk: &mut [u8]) {
    let span = tile.span();
    tile.scatter(values, &mut chunk[span.start as usize..span.end as usize]);
}

/// Writes a tile over its span in a decoded chunk in the file, which is `extent`.
fn patch(pager: &mut Pager, extent: Extent, tile: &Tile<'_>, values: &[u8]) -> Result<()> {
    if let Some(run) = tile.run() {
        return pager.write(extent.address, &values[run], Stage::Data);
    }
    let mut bytes =
        if tile.is_dense() { zeroed(extent.len as usize) } else { pager.journal.read_vec(extent) }?;
    tile.scatter(values, &mut bytes);
    pager.write(extent.address, &bytes, Stage::Data)
}

pub fn put_tile(
    to: &mut Writing<'_>,
    description: &mut Description,
    tile: &Tile<'_>,
    values: &[u8],
) -> Result<()> {
    let (chunk, count, len) = (tile.chunk(), tile.element_count(), description.chunk_len);
    let span = tile.span();
    let place = |address: u64| Extent::new(address.saturating_add(span.start), span.end - span.start);
    match description.staged.get_mut(chunk) {
        Some(Staged::Raw { bytes, written }) => {
            scatter(tile, values, bytes);
            *written += count;
            return Ok(());
        }
        Some(Staged::Spilled { address, written }) => {
            *written += count;
            return patch(to.pager, place(*address), tile, values);
        }
        _ => {}
    }
    description.note_replacement(to, chunk)?;
    let filtered = !description.filters.is_empty();
    if let Some(run) = tile.run().filter(|run| run.len() == len && !filtered) {
        let record = to.store_chunk(&values[run], 0)?;
        return description.stage(to, chunk, Staged::Stored(record));
    }
    let covers = tile.covers(&description.extent_of(chunk, &description.space.shape));
    let existing = if covers { None } else { description.record(to.pager, chunk)? };
    let mut bytes = match existing {
        Some(record) if !filtered && description.is_raw(record) => {
            let (extent, writer) = (place(record.address), to.pager.journal.writer()?);
            if writer.swmr
                || writer.is_fresh(record.extent())
                || 2 * extent.len < len as u64
                || writer.fillable(extent).is_some()
            {
                return patch(to.pager, extent, tile, values);
            }
            read::load_chunk(to.pager, description, chunk, record)?
        }
        Some(record) => description.load_to_edit(to.pager, chunk, record)?,
        None if tile.is_dense()
            && place(0).len >= LEAST_FRAME
            && !covers
            && !filtered
            && description.is_filled_with_zeros() =>
        {
            let address = allocate_filled(to, description, len)?;
            description.stage(to, chunk, Staged::Stored(Record { address, size: len as u64, skipped: 0 }))?;
            return patch(to.pager, place(address), tile, values);
        }
        None => {
            let mut bytes = zeroed(len)?;
            let whole = covers && count as usize * description.datatype.size == len;
            if !whole && !description.is_filled_with_zeros() {
                repeat_into(&mut bytes, description.unwritten());
            }
            bytes
        }
    };
    scatter(tile, values, &mut bytes);
    if existing.is_none() && filtered {
        description.anchor_replaced(to.pager, chunk, covers, &bytes)?;
    }
    description.stage(to, chunk, Staged::Raw { bytes, written: count })
}

impl Description {
    /// Makes a chunk of the fill value, unless the chunk exists.
    pub fn allocate_chunk(&mut self, to: &mut Writing<'_>, chunk: &[u64]) -> Result<()> {
        let is_decoded = matches!(self.staged.get(chunk), Some(Staged::Raw { .. } | Staged::Spilled { .. }));
        if is_decoded || self.record(to.pager, chunk)?.is_some() {
            return Ok(());
        }
        let mut bytes = zeroed(self.chunk_len)?;
        repeat_into(&mut bytes, self.unwritten());
        self.anchor_replaced(to.pager, chunk, false, &bytes)?;
        let written = (self.chunk_len / self.datatype.size) as u64;
        self.stage(to, chunk, Staged::Raw { bytes, written })
    }

    /// A stored chunk, decoded, that is to be changed in part.
    pub fn load_to_edit(&mut self, pager: &Pager, chunk: &[u64], record: Record) -> Result<Vec<u8>> {
        let bytes = read::load_chunk(pager, self, chunk, record)?;
        self.staged.set_anchor(chunk, Anchor::of(&self.filters, &bytes));
        Ok(bytes)
    }

    /// Chooses how a lossy filter rounds the `new` bytes of a chunk that is not loaded. They may still hold values that
    /// were read from it, or in a dataset that grows from another chunk. Only where neither can be, and no more are to
    /// come, is it left to round as the stock library does.
    fn anchor_replaced(&mut self, pager: &Pager, chunk: &[u64], covers: bool, new: &[u8]) -> Result<()> {
        // Values that were rounded elsewhere keep their grid. One alone does not show that.
        let is_run = covers && self.extent_of(chunk, &self.space.shape).iter().any(|&len| len > 1);
        let Some(own) = Anchor::of(&self.filters, if is_run { new } else { &[] }) else { return Ok(()) };
        let anchor = match self.record(pager, chunk)? {
            Some(record) => {
                let old = unless_damaged(read::load_chunk(pager, self, chunk, record))?;
                Some(own.unless_kept(&self.filters, &old.unwrap_or_default(), new))
            }
            None => (!covers || self.space.max_shape != self.space.shape).then_some(own),
        };
        self.staged.set_anchor(chunk, anchor);
        Ok(())
    }

    /// Records a chunk's new state, and gives up what its last staged state held.
    pub fn stage(&mut self, to: &mut Writing<'_>, chunk: &[u64], new: Staged) -> Result<()> {
        if let Staged::Raw { bytes, .. } = &new {
            to.held.raw_bytes += bytes.len() + 64;
            to.held.has_decoded = true;
        }
        match self.staged.insert(Dims::from_slice(chunk), new) {
            Some(old) => to.discard(old, self.chunk_len),
            None => {
                to.held.items += 1;
                Ok(())
            }
        }
    }
}
