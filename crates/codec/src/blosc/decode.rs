//! Reads a Blosc chunk: a table of block offsets, then blocks of one or more streams.

use esker_error::{Result, ensure, fail};

use super::header::{Header, VERSION_1, can_split, flag, stage};
use super::{Blosc, Method};
use crate::bitplanes;
use crate::buffer::{Cursor, claim, repeat, room};
use crate::compressors::Compressors;
use crate::shuffle::unshuffle;

impl Blosc {
    /// Decodes the chunk that `input` starts with, and returns its decoded length.
    pub fn decode(&mut self, input: &[u8], out: &mut [u8]) -> Result<usize> {
        let header = Header::read(input)?;
        let chunk = &input[..header.stored_size];
        let out = claim(out, header.decoded_size as u64)?;
        let mut body = Cursor(&chunk[header.size..]);
        if header.special != 0 {
            fill_special(header.special, header.element_size, body.0, out)?;
        } else if header.flags & flag::VERBATIM != 0 {
            out.copy_from_slice(body.take(out.len())?);
        } else if !out.is_empty() {
            ensure!(header.block_size > 0, Damaged, "its block size is 0");
            let (first, rest) = out.split_at_mut(header.block_size.min(out.len()));
            self.decode_block(&header, Cursor::at(chunk, body.u32_le()?.into())?, None, first)?;
            for block in rest.chunks_mut(header.block_size) {
                self.decode_block(&header, Cursor::at(chunk, body.u32_le()?.into())?, Some(first), block)?;
            }
        }
        Ok(out.len())
    }

    fn decode_block(
        &mut self,
        header: &Header,
        input: Cursor,
        first: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<()> {
        let size = header.element_size;
        let moves = |&(stage, argument): &(u8, u8)| match stage {
            stage::SHUFFLE => size > 1 || argument > 1,
            // Blosc 1 leaves a block alone unless all of it is groups of eight elements.
            stage::BITSHUFFLE => header.version > VERSION_1 || (out.len() / size).is_multiple_of(8),
            _ => false,
        };
        let moving = header.stages.map(|stage| moves(&stage));
        // Start in whichever buffer makes the last stage end in `out`.
        let (mut data, mut spare) = (room(&mut self.block, out.len()), out);
        if moving.iter().filter(|&&moves| moves).count() % 2 == 0 {
            std::mem::swap(&mut data, &mut spare);
        }
        read_streams(&mut self.compressors, header, input, data)?;
        for (&(stage, argument), moves) in header.stages.iter().zip(moving).rev() {
            let width = if argument == 0 { size } else { argument.into() };
            match stage {
                stage::SHUFFLE if moves => unshuffle(data, width, spare),
                stage::BITSHUFFLE if moves => bitplanes::join(data, size, spare, &mut self.scratch),
                stage::DELTA => undo_delta(data, size, first),
                stage::BYTE_DELTA => undo_byte_delta(data, width),
                stage::NONE..=stage::TRUNCATE_FLOATS | stage::TRUNCATE_INTEGERS => {}
                _ => fail!(Unsupported, "Blosc2's filter {stage} is not supported"),
            }
            if moves {
                std::mem::swap(&mut data, &mut spare);
            }
        }
        Ok(())
    }
}

fn read_streams(
    compressors: &mut Compressors,
    header: &Header,
    mut input: Cursor,
    out: &mut [u8],
) -> Result<()> {
    let split = header.flags & flag::UNSPLIT == 0
        && out.len() == header.block_size
        && (header.version > VERSION_1 || can_split(header.element_size, out.len()));
    let streams = if split { header.element_size } else { 1 };
    ensure!(out.len().is_multiple_of(streams), Damaged, "a block holds part of an element");
    for stream in out.chunks_mut(out.len() / streams) {
        match input.u32_le()? as i32 {
            0 => stream.fill(0),
            run @ -255..0 if input.byte()? & 1 != 0 => stream.fill(-run as u8),
            ..0 => fail!(Damaged, "a stream has a negative size"),
            length if length as usize == stream.len() => stream.copy_from_slice(input.take(stream.len())?),
            length => compressors.fill(method(header)?, input.take(length as usize)?, stream)?,
        }
    }
    Ok(())
}

fn method(header: &Header) -> Result<Method> {
    Ok(match header.flags >> 5 {
        0 => Method::BloscLz,
        1 => Method::Lz4,
        2 => Method::Snappy,
        3 => Method::Zlib,
        4 => Method::Zstd,
        6 => fail!(Unsupported, "Blosc2's plugin codec {} is not supported", header.plugin_codec),
        other => fail!(Unsupported, "Blosc's compressor format {other} is not supported"),
    })
}

/// Fills a chunk whose elements are all the same. `value` is what follows its header.
pub(super) fn fill_special(kind: u8, element_size: usize, value: &[u8], out: &mut [u8]) -> Result<()> {
    let value = match (kind, element_size) {
        // Zeros, or never written.
        (1 | 4, _) => {
            out.fill(0);
            return Ok(());
        }
        (2, 4) => &f32::NAN.to_le_bytes()[..],
        (2, 8) => &f64::NAN.to_le_bytes()[..],
        (3, _) if !value.is_empty() => value,
        _ => fail!(Damaged, "special value {kind} is not defined for elements of {element_size} bytes"),
    };
    ensure!(out.len().is_multiple_of(value.len()), Damaged, "it holds part of an element");
    repeat(value, out);
    Ok(())
}

/// In the first block each word was XORed with the one before it; in the others, with the first block's.
fn undo_delta(block: &mut [u8], element_size: usize, first: Option<&[u8]>) {
    let word = match element_size {
        2 | 4 => element_size,
        _ if element_size.is_multiple_of(8) => 8,
        _ => 1,
    };
    let length = block.len() - block.len() % word;
    match first {
        Some(first) => block[..length].iter_mut().zip(first).for_each(|(byte, base)| *byte ^= base),
        None => (word..length).for_each(|i| block[i] ^= block[i - word]),
    }
}

fn undo_byte_delta(block: &mut [u8], planes: usize) {
    for plane in block.chunks_exact_mut((block.len() / planes).max(1)).take(planes) {
        let mut sum = 0u8;
        for byte in plane {
            sum = sum.wrapping_add(*byte);
            *byte = sum;
        }
    }
}
