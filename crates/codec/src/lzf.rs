//! LZF, and BloscLZ, which extends it. A control byte below 32 starts a run of literals; any other holds a
//! match's length in its top three bits and the high part of its distance in the rest.
//!
//! The `lzf` crate allocates for each call, and no crate has BloscLZ.

use esker_error::{Result, ensure};

use crate::buffer::{Cursor, too_long};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Lzf,
    /// Matches may be of any length, and reach further back with two more bytes.
    BloscLz,
}

const MAX_RUN: usize = 32;
/// The largest distance that 13 bits hold. In BloscLZ it announces a far match.
const NEAR: usize = 1 << 13;

pub fn decompress(dialect: Dialect, input: &[u8], out: &mut [u8]) -> Result<usize> {
    let blosc = dialect == Dialect::BloscLz;
    let mut input = Cursor(input);
    let mut at = 0;
    while let Some(&control) = input.0.split_off_first() {
        // BloscLZ keeps a marker in the top bits of its first byte.
        let control = usize::from(if blosc && at == 0 { control & 31 } else { control });
        if control < MAX_RUN {
            let length = control + 1;
            match (input.0.first_chunk::<MAX_RUN>(), out[at..].first_chunk_mut()) {
                (Some(from), Some(to)) => (*to, input.0) = (*from, &input.0[length..]),
                _ => out.get_mut(at..at + length).ok_or_else(too_long)?.copy_from_slice(input.take(length)?),
            }
            at += length;
            continue;
        }
        let mut length = (control >> 5) + 2;
        let mut extended = length == 9;
        while extended {
            let more = input.byte()?;
            length += usize::from(more);
            extended = blosc && more == 255;
        }
        let mut distance = ((control & 31) << 8 | usize::from(input.byte()?)) + 1;
        if blosc && distance == NEAR {
            distance += usize::from(u16::from_be_bytes(input.array()?));
        }
        ensure!(distance <= at, Damaged, "a match starts before the data");
        if length > out.len() - at {
            return Err(too_long());
        }
        copy_match(out, at, distance, length);
        at += length;
    }
    Ok(at)
}

#[inline(always)]
fn copy_match(out: &mut [u8], mut at: usize, distance: usize, length: usize) {
    let (from, end) = (at - distance, at + length);
    if length <= distance.min(16) && at + 16 <= out.len() {
        return out.copy_within(from..from + 16, at);
    }
    // A match that overlaps itself is periodic, so each copy can be twice the last.
    while at < end {
        let step = (at - from).min(end - at);
        out.copy_within(from..from + step, at);
        at += step;
    }
}

/// The last position of each hash.
#[derive(Default)]
pub struct Encoder(Vec<u32>);

impl Encoder {
    /// `out` holds at least [`bound`](crate::compressors::bound) bytes.
    pub fn compress(&mut self, dialect: Dialect, input: &[u8], out: &mut [u8]) -> usize {
        let blosc = dialect == Dialect::BloscLz;
        // LZF's matches of three bytes matter to its ratio; BloscLZ's far ones would cost more than that.
        let (reach, longest, ignored_bits) =
            if blosc { (NEAR + 65535, usize::MAX, 0) } else { (NEAR, 264, 8) };
        let hash_bits = input.len().max(256).ilog2().min(15);
        self.0.clear();
        self.0.resize(1 << hash_bits, 0);
        let key = |at: usize| u32::from_le_bytes(*input[at..].first_chunk().unwrap()) << ignored_bits;
        let slot = |key: u32| (key.wrapping_mul(0x9E37_79B1) >> (32 - hash_bits)) as usize;

        // BloscLZ's stock decoder needs literals at the end.
        let end = input.len().saturating_sub(4);
        let (mut at, mut literals, mut written) = (1, 0, 0);
        while at < end {
            let earlier = std::mem::replace(&mut self.0[slot(key(at))], at as u32) as usize;
            let distance = at - earlier;
            if distance > reach || key(earlier) != key(at) {
                // The longer nothing has matched, the less is likely to.
                at += 1 + ((at - literals) >> if blosc { 6 } else { 7 }).min(48);
                continue;
            }
            let length = common_prefix(&input[earlier..], &input[at..end.min(at.saturating_add(longest))]);
            let far = blosc && distance >= NEAR;
            if length < if far { 6 } else { 3 } {
                at += 1;
                continue;
            }
            written = put_literals(&input[literals..at], out, written);
            let mut put = |byte: usize| {
                out[written] = byte as u8;
                written += 1;
            };
            let code = distance.min(NEAR) - 1;
            put((length - 2).min(7) << 5 | code >> 8);
            if let Some(mut rest) = length.checked_sub(9) {
                while blosc && rest >= 255 {
                    put(255);
                    rest -= 255;
                }
                put(rest);
            }
            put(code);
            if far {
                put((distance - NEAR) >> 8);
                put(distance - NEAR);
            }
            at += length;
            literals = at;
            for recent in [at - 2, at - 1] {
                self.0[slot(key(recent))] = recent as u32;
            }
        }
        put_literals(&input[literals..], out, written)
    }
}

#[inline(always)]
fn put_literals(literals: &[u8], out: &mut [u8], mut written: usize) -> usize {
    for run in literals.chunks(MAX_RUN) {
        out[written] = run.len() as u8 - 1;
        out[written + 1..][..run.len()].copy_from_slice(run);
        written += 1 + run.len();
    }
    written
}

/// `later` is the shorter.
#[inline(always)]
fn common_prefix(earlier: &[u8], later: &[u8]) -> usize {
    let mut length = 0;
    for (a, b) in earlier.as_chunks().0.iter().zip(later.as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if difference != 0 {
            return length + difference.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + earlier[length..].iter().zip(&later[length..]).take_while(|(a, b)| a == b).count()
}
