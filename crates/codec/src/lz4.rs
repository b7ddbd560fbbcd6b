//! The LZ4 filter: the chunk's size and the block size, then each block after its stored size, all
//! big-endian. A block that did not shrink is stored as it is.

use esker_error::{Result, ensure};

use crate::Filter;
use crate::buffer::{Cursor, claim, room};
use crate::compressors::{Compressors, Method, bound};

const HEADER: usize = 12;
const LARGEST_BLOCK: usize = 1 << 30;

pub fn encode(
    compressors: &mut Compressors,
    filter: &Filter,
    input: &[u8],
    out: &mut Vec<u8>,
) -> Result<usize> {
    let asked = filter.parameter(0).filter(|&size| size != 0).map_or(usize::MAX, |size| size as usize);
    let block_size = asked.min(LARGEST_BLOCK).min(input.len()).max(1);
    let out = room(
        out,
        HEADER + input.len() + 4 * input.len().div_ceil(block_size) + bound(block_size) - block_size,
    );
    out[..8].copy_from_slice(&(input.len() as u64).to_be_bytes());
    out[8..HEADER].copy_from_slice(&(block_size as u32).to_be_bytes());
    let mut at = HEADER;
    for block in input.chunks(block_size) {
        let (size, body) = out[at..].split_at_mut(4);
        let length = compressors.compress(Method::Lz4, 1, block, body)?.min(block.len());
        if length == block.len() {
            body[..length].copy_from_slice(block);
        }
        size.copy_from_slice(&(length as u32).to_be_bytes());
        at += 4 + length;
    }
    Ok(at)
}

pub fn decode(compressors: &mut Compressors, input: &[u8], out: &mut [u8]) -> Result<usize> {
    let mut input = Cursor(input);
    let out = claim(out, input.u64_be()?)?;
    let block_size = input.u32_be()? as usize;
    ensure!(block_size > 0, Damaged, "its block size is 0");
    for block in out.chunks_mut(block_size) {
        let length = input.u32_be()? as usize;
        match input.take(length)? {
            stored if length == block.len() => block.copy_from_slice(stored),
            stored => compressors.fill(Method::Lz4, stored, block)?,
        }
    }
    Ok(out.len())
}
