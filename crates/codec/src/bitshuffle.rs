//! The bitshuffle filter. Its parameters are two version numbers, the element size, the elements in a block, the
//! compressor and its level. A compressed chunk is framed as the LZ4 filter's is, but never has a raw block.

use esker_error::{Result, ensure, fail};

use crate::buffer::{Cursor, claim, room};
use crate::compressors::{Compressors, Method, bound};
use crate::{Filter, bitplanes};

const VERSION: [u32; 2] = [0, 4];
const HEADER: usize = 12;

/// A user gives only the parameters after the element size.
pub fn prepare(filter: &mut Filter, element_size: u32) -> Result<()> {
    let given = match filter.parameters[..] {
        [_, _, _, _, ..] | [_, 4..=u32::MAX, _] => &filter.parameters[3..],
        _ => &filter.parameters[..],
    };
    filter.parameters = [&VERSION[..], &[element_size], given].concat();
    let block = filter.parameter(3).unwrap_or(0);
    ensure!(block.is_multiple_of(8), Misuse, "a bitshuffle block of {block} elements is no multiple of 8");
    Settings::of(filter).map(drop)
}

struct Settings {
    size: usize,
    block_bytes: usize,
    method: Option<Method>,
}

impl Settings {
    fn of(filter: &Filter) -> Result<Self> {
        let size = filter.required(2)? as usize;
        ensure!(size > 0, Damaged, "the element size is 0");
        let block = match filter.parameter(3) {
            None | Some(0) => (8192 / size / 8 * 8).max(128),
            Some(block) => block as usize,
        };
        let method = match filter.parameter(4) {
            None | Some(0) => None,
            Some(2) => Some(Method::Lz4),
            Some(3) => Some(Method::Zstd),
            Some(other) => fail!(Unsupported, "bitshuffle's compressor {other} is not supported"),
        };
        Ok(Self { size, block_bytes: block.saturating_mul(size), method })
    }

    /// How many of `length` bytes lie in blocks. The rest follows them as it is.
    fn blocked(&self, length: usize) -> Result<usize> {
        let (block, group) = (self.block_bytes, 8 * self.size);
        ensure!(block > 0 && block.is_multiple_of(group), Damaged, "a block is no multiple of 8 elements");
        ensure!(length.is_multiple_of(self.size), Damaged, "it holds part of an element");
        Ok(length - length % group)
    }
}

#[derive(Default)]
pub struct Bitshuffle {
    planes: Vec<u8>,
    scratch: Vec<u8>,
}

impl Bitshuffle {
    pub fn encode(
        &mut self,
        compressors: &mut Compressors,
        filter: &Filter,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let settings = Settings::of(filter)?;
        let (blocks, tail) = input.split_at(settings.blocked(input.len())?);
        let Settings { size, block_bytes, method } = settings;
        let Some(method) = method else {
            let block_pairs = input.chunks(block_bytes).zip(room(out, input.len()).chunks_mut(block_bytes));
            block_pairs.for_each(|(from, to)| bitplanes::split(from, size, to, &mut self.scratch));
            return Ok(input.len());
        };
        ensure!(block_bytes < 1 << 31, Limit, "a bitshuffle block of {block_bytes} bytes is too large");
        let level = if method == Method::Zstd { filter.parameter(5).unwrap_or(0) as i32 } else { 1 };
        let out = room(
            out,
            HEADER + tail.len() + blocks.chunks(block_bytes).map(|b| 4 + bound(b.len())).sum::<usize>(),
        );
        out[..8].copy_from_slice(&(input.len() as u64).to_be_bytes());
        out[8..HEADER].copy_from_slice(&(block_bytes as u32).to_be_bytes());
        let mut at = HEADER;
        for block in blocks.chunks(block_bytes) {
            let planes = room(&mut self.planes, block.len());
            bitplanes::split(block, size, planes, &mut self.scratch);
            let length = compressors.compress(method, level, planes, &mut out[at + 4..])?;
            out[at..at + 4].copy_from_slice(&(length as u32).to_be_bytes());
            at += 4 + length;
        }
        out[at..at + tail.len()].copy_from_slice(tail);
        Ok(at + tail.len())
    }

    pub fn decode(
        &mut self,
        compressors: &mut Compressors,
        filter: &Filter,
        input: &[u8],
        out: &mut [u8],
    ) -> Result<usize> {
        let mut settings = Settings::of(filter)?;
        let Some(method) = settings.method else {
            settings.blocked(input.len())?;
            let out = claim(out, input.len() as u64)?;
            for (from, to) in input.chunks(settings.block_bytes).zip(out.chunks_mut(settings.block_bytes)) {
                bitplanes::join(from, settings.size, to, &mut self.scratch);
            }
            return Ok(input.len());
        };
        let mut input = Cursor(input);
        let out = claim(out, input.u64_be()?)?;
        // Detectors that write chunks themselves may leave the block size at 0, for the default.
        if let stated @ 1.. = input.u32_be()? {
            settings.block_bytes = stated as usize;
        }
        let (blocks, tail) = out.split_at_mut(settings.blocked(out.len())?);
        for block in blocks.chunks_mut(settings.block_bytes) {
            let length = input.u32_be()? as usize;
            let planes = room(&mut self.planes, block.len());
            compressors.fill(method, input.take(length)?, planes)?;
            bitplanes::join(planes, settings.size, block, &mut self.scratch);
        }
        tail.copy_from_slice(input.take(tail.len())?);
        Ok(out.len())
    }
}
