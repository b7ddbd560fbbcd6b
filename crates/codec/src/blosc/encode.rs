//! Writes Blosc 1 chunks, which Blosc2 reads too.

use esker_array::{Class, Datatype};
use esker_error::{Result, ensure, fail};

use super::header::{SIZE, VERSION_1, can_split, flag};
use super::{Blosc, Method, Shuffle};
use crate::buffer::room;
use crate::compressors::bound;
use crate::shuffle::shuffle;
use crate::{Filter, bitplanes};

const FILTER_VERSION: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub method: Method,
    /// From 0, which stores the data as it is, to 9.
    pub level: u32,
    pub shuffle: Shuffle,
    pub element_size: usize,
}

/// Blosc's compressors by name, in the order of their numbers.
pub const METHODS: [(&str, Method); 6] = [
    ("blosclz", Method::BloscLz),
    ("lz4", Method::Lz4),
    ("lz4hc", Method::Lz4Hc),
    ("snappy", Method::Snappy),
    ("zlib", Method::Zlib),
    ("zstd", Method::Zstd),
];

/// The filter's parameters are two version numbers, the element size and the chunk's size, then the user's
/// level, shuffle and compressor.
pub fn prepare(filter: &mut Filter, datatype: &Datatype, chunk_bytes: u32) -> Result<()> {
    let size = match &datatype.class {
        Class::Array { base, .. } => base.size,
        _ => datatype.size,
    };
    let local = [FILTER_VERSION, VERSION_1.into(), if size > 255 { 1 } else { size as u32 }, chunk_bytes];
    filter.parameters.splice(..filter.parameters.len().min(4), local);
    Settings::of(filter)?.format().map(drop)
}

impl Settings {
    pub(crate) fn of(filter: &Filter) -> Result<Self> {
        let shuffle = match filter.parameter(5) {
            Some(0) => Shuffle::None,
            Some(1) | None => Shuffle::Bytes,
            Some(2) => Shuffle::Bits,
            Some(other) => fail!(Misuse, "Blosc shuffle {other} is not 0, 1 or 2"),
        };
        let number = filter.parameter(6).unwrap_or(0);
        let Some(&(_, method)) = METHODS.get(number as usize) else {
            fail!(Unsupported, "Blosc's compressor {number} is not supported");
        };
        let level = filter.parameter(4).unwrap_or(5);
        Ok(Self { method, level, shuffle, element_size: filter.required(2)? as usize })
    }

    /// The compressor's code in a header, and the level on its own scale.
    fn format(&self) -> Result<(u8, i32)> {
        ensure!(self.level <= 9, Misuse, "Blosc level {} is not between 0 and 9", self.level);
        let level = self.level as i32;
        Ok(match self.method {
            Method::BloscLz => (0, level),
            Method::Lz4 => (1, 10 - level),
            Method::Lz4Hc => (1, level),
            Method::Snappy => (2, level),
            Method::Zlib => (3, level),
            Method::Zstd => (4, if level == 9 { 22 } else { 2 * level - 1 }),
            Method::Lzf => fail!(Misuse, "Blosc cannot hold LZF streams"),
        })
    }

    /// Streams grow with the level. A block is whole groups of eight elements, or it could not be bit-shuffled.
    fn block_size(&self, element_size: usize, split: bool, length: usize) -> usize {
        let thorough = matches!(self.method, Method::Lz4Hc | Method::Zlib | Method::Zstd);
        let stream =
            [8, 16, 32, 64, 128, 128, 256, 256, 256, 512][self.level as usize] << (10 + u32::from(thorough));
        let wanted = if split { (stream * element_size).clamp(1 << 16, 1 << 20) } else { stream };
        let group = if self.shuffle == Shuffle::Bits { 8 * element_size } else { element_size };
        match wanted.min(length) {
            size if size < group => size.max(1),
            size => size - size % group,
        }
    }
}

impl Blosc {
    /// Returns the length of the chunk at the start of `out`, which is at most a header more than the input's.
    pub fn encode(&mut self, settings: Settings, input: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        ensure!(input.len() <= i32::MAX as usize - SIZE, Limit, "a Blosc chunk holds less than 2 GiB");
        let (format, level) = settings.format()?;
        let size = if (1..=255).contains(&settings.element_size) { settings.element_size } else { 1 };
        let split = settings.method != Method::Zstd && can_split(size, input.len());
        let block_size = settings.block_size(size, split, input.len());
        let split = split && can_split(size, block_size);

        let verbatim = SIZE + input.len();
        let mut at = SIZE + 4 * input.len().div_ceil(block_size);
        // Coding stops once it has outgrown the input, which it can overshoot by one block.
        let out = room(out, verbatim.max(at) + bound(block_size) + 4 * size);
        for (index, block) in input.chunks(block_size).enumerate() {
            if settings.level == 0 || at >= verbatim {
                at = verbatim;
                break;
            }
            out[SIZE + 4 * index..][..4].copy_from_slice(&(at as u32).to_le_bytes());
            let block = rearrange(settings.shuffle, size, block, &mut self.block, &mut self.scratch);
            for stream in
                block.chunks(if split && block.len() == block_size { block_size / size } else { block_size })
            {
                let (stated, body) = out[at..].split_at_mut(4);
                let length =
                    self.compressors.compress(settings.method, level, stream, body)?.min(stream.len());
                if length == stream.len() {
                    body[..length].copy_from_slice(stream);
                }
                stated.copy_from_slice(&(length as u32).to_le_bytes());
                at += 4 + length;
            }
        }

        let mut flags = format << 5 | if split { 0 } else { flag::UNSPLIT };
        flags |= match settings.shuffle {
            Shuffle::None => 0,
            Shuffle::Bytes => flag::SHUFFLE,
            Shuffle::Bits => flag::BITSHUFFLE,
        };
        if at >= verbatim {
            (at, flags) = (verbatim, flags | flag::VERBATIM);
            out[SIZE..at].copy_from_slice(input);
        }
        let sizes = [input.len(), block_size, at].map(|size| (size as u32).to_le_bytes());
        out[..4].copy_from_slice(&[VERSION_1, 1, flags, size as u8]);
        out[4..SIZE].copy_from_slice(sizes.as_flattened());
        Ok(at)
    }
}

fn rearrange<'a>(
    how: Shuffle,
    size: usize,
    block: &'a [u8],
    out: &'a mut Vec<u8>,
    scratch: &mut Vec<u8>,
) -> &'a [u8] {
    match how {
        Shuffle::Bytes if size > 1 => shuffle(block, size, room(out, block.len())),
        Shuffle::Bits if (block.len() / size).is_multiple_of(8) => {
            bitplanes::split(block, size, room(out, block.len()), scratch);
        }
        _ => return block,
    }
    &out[..block.len()]
}
