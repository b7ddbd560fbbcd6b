//! Blosc2's contiguous frame, which the HDF5 filter stores for each chunk (C-Blosc2, "Blosc2 Contiguous Frame
//! Format" and "b2nd metalayer"). Its header is MessagePack with fixed widths, so fields have fixed offsets.

use esker_error::{Result, ensure, error};

use super::Blosc;
use super::decode::fill_special;
use crate::buffer::{Cursor, claim, room, too_long};

const MAGIC: &[u8] = b"\xa8b2frame\0";
const HEADER_SIZE_AT: u64 = 11;
const DECODED_SIZE_AT: u64 = 30;
const STORED_SIZE_AT: u64 = 39;
const ELEMENT_SIZE_AT: u64 = 48;
const METALAYER_COUNT_AT: u64 = 92;

const MAX_RANK: usize = 16;

struct Frame<'a> {
    /// The chunks, then their index.
    body: &'a [u8],
    index: &'a [u8],
    element_size: usize,
}

/// One axis of a b2nd array, which is cut into chunks, and each chunk into blocks. Both are padded at the edges.
#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    chunk: usize,
    block: usize,
}

impl Axis {
    fn chunks(&self) -> usize {
        self.length.div_ceil(self.chunk)
    }

    fn blocks(&self) -> usize {
        self.chunk.div_ceil(self.block)
    }
}

impl Blosc {
    pub(crate) fn decode_frame(&mut self, input: &[u8], out: &mut [u8]) -> Result<usize> {
        ensure!(input.get(1..10) == Some(MAGIC), Damaged, "it is not a Blosc2 frame");
        let field = |offset| Cursor::at(input, offset);
        let body = field(field(HEADER_SIZE_AT)?.u32_be()?.into())?.0;
        let frame = Frame {
            body,
            index: Cursor::at(body, field(STORED_SIZE_AT)?.u64_be()?)?.0,
            element_size: field(ELEMENT_SIZE_AT)?.u32_be()? as usize,
        };
        match array_metalayer(input)? {
            Some(metalayer) => self.decode_array(&frame, &read_axes(metalayer)?, out),
            None => self.decode_only_chunk(&frame, claim(out, field(DECODED_SIZE_AT)?.u64_be()?)?),
        }
    }

    fn decode_only_chunk(&mut self, frame: &Frame, out: &mut [u8]) -> Result<usize> {
        let mut entry = [0; 8];
        self.fill(frame.index, &mut entry)?;
        self.decode_entry(frame, entry, out)?;
        Ok(out.len())
    }

    /// An index entry is an offset, or has its top bit set and names a special value.
    fn decode_entry(&mut self, frame: &Frame, entry: [u8; 8], out: &mut [u8]) -> Result<()> {
        match entry[7] {
            kind @ 0x80.. => fill_special(kind & 7, frame.element_size, &[], out),
            _ => self.fill(Cursor::at(frame.body, u64::from_le_bytes(entry))?.0, out),
        }
    }

    fn fill(&mut self, chunk: &[u8], out: &mut [u8]) -> Result<()> {
        ensure!(self.decode(chunk, out)? == out.len(), Damaged, "a chunk of the frame is too short");
        Ok(())
    }

    fn decode_array(&mut self, frame: &Frame, axes: &[Axis], out: &mut [u8]) -> Result<usize> {
        let size = frame.element_size;
        ensure!(size > 0, Damaged, "the element size is 0");
        let bytes = |extent: fn(&Axis) -> usize| {
            axes.iter().try_fold(size, |total, axis| total.checked_mul(extent(axis))).ok_or_else(too_long)
        };
        let out = claim(out, bytes(|axis| axis.length)? as u64)?;
        let chunk_bytes = bytes(|axis| axis.blocks() * axis.block)?;
        let chunks: usize = axes.iter().map(Axis::chunks).product();
        if chunks == 1
            && chunk_bytes == out.len()
            && axes.iter().skip(1).all(|axis| axis.block == axis.length)
        {
            return self.decode_only_chunk(frame, out);
        }
        let padded = chunk_bytes.saturating_add(8).saturating_mul(chunks);
        ensure!(padded / 16 <= out.len() + (1 << 20), Damaged, "its blocks are far larger than its array");

        let mut index = vec![[0; 8]; chunks];
        self.fill(frame.index, index.as_flattened_mut())?;
        let mut tiles = std::mem::take(&mut self.tiles);
        for (number, &entry) in index.iter().enumerate() {
            let tiles = room(&mut tiles, chunk_bytes);
            self.decode_entry(frame, entry, tiles)?;
            for (block, tile) in tiles.chunks(bytes(|axis| axis.block)?).enumerate() {
                place(axes, number, block, tile, out);
            }
        }
        self.tiles = tiles;
        Ok(out.len())
    }
}

fn array_metalayer(frame: &[u8]) -> Result<Option<Cursor<'_>>> {
    let mut names = Cursor::at(frame, METALAYER_COUNT_AT)?;
    for _ in 0..u16::from_be_bytes(names.array()?) {
        let length = names.byte()? & 31;
        let name = names.take(length.into())?;
        let offset = untag(&mut names)?.u32_be()?;
        if matches!(name, b"b2nd" | b"caterva") {
            // The content follows its tag and its length.
            return Cursor::at(frame, u64::from(offset) + 5).map(Some);
        }
    }
    Ok(None)
}

/// Skips a MessagePack type tag.
fn untag<'a, 'b>(input: &'a mut Cursor<'b>) -> Result<&'a mut Cursor<'b>> {
    input.byte().map(|_| input)
}

fn read_axes(mut input: Cursor) -> Result<Vec<Axis>> {
    let [_, _version, rank] = input.array()?;
    ensure!(usize::from(rank) <= MAX_RANK, Damaged, "its array has {rank} dimensions");
    let mut shape = |wide: bool| -> Result<Vec<usize>> {
        untag(&mut input)?;
        let extent = |_| {
            let field = untag(&mut input)?;
            let extent = if wide { field.u64_be()? } else { field.u32_be()?.into() };
            let extent = usize::try_from(extent).ok().filter(|&extent| extent > 0);
            extent.ok_or_else(|| error!(Damaged, "its array has an empty dimension"))
        };
        (0..rank).map(extent).collect()
    };
    let (length, chunk, block) = (shape(true)?, shape(false)?, shape(false)?);
    Ok((0..rank.into()).map(|i| Axis { length: length[i], chunk: chunk[i], block: block[i] }).collect())
}

/// Copies the part of a block that is not padding to its place in the array.
fn place(axes: &[Axis], mut chunk: usize, mut block: usize, tile: &[u8], out: &mut [u8]) {
    let mut spans = [(0, 0); MAX_RANK];
    for (axis, span) in axes.iter().zip(&mut spans).rev() {
        let chunk_start = chunk % axis.chunks() * axis.chunk;
        let start = chunk_start + block % axis.blocks() * axis.block;
        let end = (start + axis.block).min(chunk_start + axis.chunk).min(axis.length);
        if start >= end {
            return;
        }
        *span = (start, end - start);
        (chunk, block) = (chunk / axis.chunks(), block / axis.blocks());
    }
    copy_box(axes, &spans, tile, out);
}

fn copy_box(axes: &[Axis], spans: &[(usize, usize)], tile: &[u8], out: &mut [u8]) {
    let (start, count) = spans[0];
    let (tile_step, out_step) = (tile.len() / axes[0].block, out.len() / axes[0].length);
    let out = &mut out[start * out_step..][..count * out_step];
    if axes.len() == 1 {
        return out.copy_from_slice(&tile[..out.len()]);
    }
    for (from, to) in tile.chunks(tile_step).zip(out.chunks_mut(out_step)) {
        copy_box(&axes[1..], &spans[1..], from, to);
    }
}
