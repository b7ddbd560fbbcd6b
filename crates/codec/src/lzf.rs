//! LZF, and BloscLZ, which extends it. A control byte below 32 starts a run of literals; any other holds a
//! match's length in its top three bits and the high part of its distance in the rest.
//!
//! The `lzf` crate allocates for each call, and no crate has BloscLZ.

use std::ops::Range;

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

/// A stretch in which the search must save an eighth, or else rest for longer each time.
struct Trial {
    start: usize,
    end: usize,
    /// The bytes saved before it.
    saved: isize,
    rest: usize,
}

impl Trial {
    const LENGTH: usize = 2048;

    fn new(may_skim: bool) -> Self {
        Self { start: 0, end: if may_skim { Self::LENGTH } else { usize::MAX }, saved: 0, rest: 0 }
    }

    /// Starts the next trial, and returns where. A rest ends early at a run of one element, such as a fill value.
    fn judge(&mut self, input: &[u8], at: usize, saved: isize) -> usize {
        let has_paid = 8 * (saved - self.saved) >= (at - self.start) as isize;
        let rest = if has_paid { 0 } else { (4 * self.rest).clamp(Self::LENGTH, 32 * Self::LENGTH) };
        let passed = input[at..].as_chunks::<64>().0.iter().take(rest / 64);
        let start = at + 64 * passed.take_while(|bytes| bytes[..16] != bytes[8..24]).count();
        *self = Self { start, end: start + Self::LENGTH, saved, rest };
        start
    }
}

/// The last position of each hash.
#[derive(Default)]
pub struct Encoder(Vec<u32>);

impl Encoder {
    /// `out` holds at least [`bound`](crate::compressors::bound) bytes. If it `may_skim`, it hurries through what
    /// hardly shrinks, as the stock BloscLZ gives up on it.
    #[inline(always)]
    pub fn compress(&mut self, dialect: Dialect, may_skim: bool, input: &[u8], out: &mut [u8]) -> usize {
        let blosc = dialect == Dialect::BloscLz;
        // LZF's matches of three bytes matter to its ratio; BloscLZ's far ones would cost more than that.
        let (reach, longest, ignored_bits) =
            if blosc { (NEAR + 65535, usize::MAX, 0) } else { (NEAR, 264, 8) };
        let hash_bits = input.len().max(256).ilog2().min(if may_skim { 14 } else { 15 });
        self.0.clear();
        self.0.resize(1 << hash_bits, 0);
        let table = &mut self.0[..];
        let key = |at: usize| u32::from_le_bytes(*input[at..].first_chunk().unwrap()) << ignored_bits;
        let slot = |key: u32| (key.wrapping_mul(0x9E37_79B1) >> (32 - hash_bits)) as usize;

        // BloscLZ's stock decoder needs literals at the end.
        let end = input.len().saturating_sub(4);
        let (mut at, mut literals, mut written) = (1, 0, 0);
        let mut trial = Trial::new(may_skim);
        while at < end {
            if at >= trial.end {
                at = trial.judge(input, at, literals as isize - written as isize);
                continue;
            }
            let earlier = std::mem::replace(&mut table[slot(key(at))], at as u32) as usize;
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
            written = put_literals(input, literals..at, out, written);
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
                table[slot(key(recent))] = recent as u32;
            }
        }
        put_literals(input, literals..input.len(), out, written)
    }
}

#[inline(always)]
fn put_literals(input: &[u8], span: Range<usize>, out: &mut [u8], mut written: usize) -> usize {
    // Copies of a fixed size need no call.
    for start in span.clone().step_by(MAX_RUN) {
        let length = MAX_RUN.min(span.end - start);
        out[written] = length as u8 - 1;
        match (input[start..].first_chunk::<MAX_RUN>(), out[written + 1..].first_chunk_mut()) {
            (Some(from), Some(to)) => *to = *from,
            _ => out[written + 1..][..length].copy_from_slice(&input[start..][..length]),
        }
        written += 1 + length;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compressors::bound;

    #[test]
    fn skimming_passes_over_noise_but_not_over_the_fill_values_after_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut input: Vec<u8> = (0..50_000).map(|_| rng.u8(..)).collect();
        input.extend(1e35f32.to_le_bytes().repeat(20_000));
        let (mut out, mut back) = (vec![0; bound(input.len())], vec![0; input.len()]);
        let length = Encoder::default().compress(Dialect::BloscLz, true, &input, &mut out);
        assert!(length < 53_000, "{length}");
        assert_eq!(decompress(Dialect::BloscLz, &out[..length], &mut back).unwrap(), input.len());
        assert!(back == input);
    }
}
