//! Comparisons of many bytes at once, written so that the compiler makes vector code of them.
//!
//! It needs help only to turn a vector into bits, so each kind of processor has a module for that.

#[cfg(target_arch = "aarch64")]
use neon::{Equal, equal_bytes, gather};
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
use portable::{Equal, equal_bytes, gather};
#[cfg(target_arch = "x86_64")]
use sse2::{Equal, equal_bytes, gather};

/// `equal_bytes` sets so many bits for each of sixteen bytes that is equal, those of the first byte lowest.
const BITS_PER_BYTE: u32 = Equal::BITS / 16;

/// Positions are tested in groups, one bit of a `u64` each.
pub const GROUP: usize = 64;
/// A group, the byte before it and the bytes after it.
pub type View = [u8; GROUP + 16];

/// The bytes from `at`, through `spare` and padded with zeros if the input ends first.
#[inline(always)]
pub fn view<'a>(input: &'a [u8], at: usize, spare: &'a mut View) -> &'a View {
    match input[at..].first_chunk() {
        Some(view) => view,
        None => {
            spare.fill(0);
            spare[..input.len() - at].copy_from_slice(&input[at..]);
            spare
        }
    }
}

/// Bit `i` is `test(i)`.
#[inline(always)]
pub fn mask(test: impl Fn(usize) -> bool) -> u64 {
    let mut flags = [0u8; GROUP];
    for (i, flag) in flags.iter_mut().enumerate() {
        *flag = if test(i) { 0xff } else { 0 };
    }
    gather(&flags)
}

#[inline(always)]
pub fn word(input: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(input[at..at + 8].try_into().expect("eight bytes"))
}

/// Where, from `at` up to `limit`, the input stops repeating what came `distance` before.
#[inline(always)]
pub fn match_end(input: &[u8], mut at: usize, distance: usize, limit: usize) -> usize {
    while at < limit {
        let Some(here) = input[at..].first_chunk::<16>() else {
            while at < limit && input[at] == input[at - distance] {
                at += 1;
            }
            break;
        };
        let same = equal_bytes(here, input[at - distance..].first_chunk().expect("earlier bytes"));
        if same != Equal::MAX {
            at += (same.trailing_ones() / BITS_PER_BYTE) as usize;
            break;
        }
        at += 16;
    }
    at.min(limit)
}

/// Where, from `at` back to `limit`, the input starts repeating what came `distance` before.
#[inline(always)]
pub fn match_start(input: &[u8], mut at: usize, distance: usize, limit: usize) -> usize {
    loop {
        let Some(there) = input[..at - distance].last_chunk::<16>() else {
            while at > limit.max(distance) && input[at - 1] == input[at - 1 - distance] {
                at -= 1;
            }
            break;
        };
        let same = equal_bytes(input[..at].last_chunk().expect("later bytes"), there);
        at -= (same.leading_ones() / BITS_PER_BYTE) as usize;
        if same != Equal::MAX || at <= limit {
            break;
        }
    }
    at.max(limit)
}

#[cfg(target_arch = "x86_64")]
mod sse2 {
    use std::arch::x86_64::*;

    pub type Equal = u16;

    #[inline(always)]
    pub fn gather(flags: &[u8; super::GROUP]) -> u64 {
        let mut mask = 0;
        for (i, sixteen) in flags.as_chunks::<16>().0.iter().enumerate() {
            // SAFETY: every x86-64 processor has SSE2, and the load covers `sixteen` exactly.
            let bits = unsafe { _mm_movemask_epi8(_mm_loadu_si128(sixteen.as_ptr().cast())) };
            mask |= u64::from(bits as u16) << (16 * i);
        }
        mask
    }

    #[inline(always)]
    pub fn equal_bytes(a: &[u8; 16], b: &[u8; 16]) -> Equal {
        // SAFETY: every x86-64 processor has SSE2, and the loads cover `a` and `b` exactly.
        unsafe {
            let (a, b) = (_mm_loadu_si128(a.as_ptr().cast()), _mm_loadu_si128(b.as_ptr().cast()));
            _mm_movemask_epi8(_mm_cmpeq_epi8(a, b)) as u16
        }
    }
}

/// NEON has no instruction that takes one bit from each byte.
#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::*;

    pub type Equal = u64;

    /// Each flag keeps the bit of its place among eight, and three rounds of adding neighbours join each eight.
    #[inline(always)]
    pub fn gather(flags: &[u8; super::GROUP]) -> u64 {
        // SAFETY: every AArch64 processor has NEON, and the four loads cover `flags` exactly.
        unsafe {
            let places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
            let row = |at| vandq_u8(vld1q_u8(flags.as_ptr().add(at)), places);
            let fours = vpaddq_u8(vpaddq_u8(row(0), row(16)), vpaddq_u8(row(32), row(48)));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)))
        }
    }

    /// One narrowing shift keeps half of each byte.
    #[inline(always)]
    pub fn equal_bytes(a: &[u8; 16], b: &[u8; 16]) -> Equal {
        // SAFETY: every AArch64 processor has NEON, and the loads cover `a` and `b` exactly.
        unsafe {
            let equal = vreinterpretq_u16_u8(vceqq_u8(vld1q_u8(a.as_ptr()), vld1q_u8(b.as_ptr())));
            vget_lane_u64::<0>(vreinterpret_u64_u8(vshrn_n_u16::<4>(equal)))
        }
    }
}

#[cfg(any(test, not(any(target_arch = "aarch64", target_arch = "x86_64"))))]
mod portable {
    pub type Equal = u16;

    #[inline(always)]
    pub fn gather<const N: usize>(flags: &[u8; N]) -> u64 {
        let eight = |at| (super::word(flags, at) & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081);
        (0..N).step_by(8).fold(0, |mask, at| mask | eight(at) >> 56 << at)
    }

    #[inline(always)]
    pub fn equal_bytes(a: &[u8; 16], b: &[u8; 16]) -> Equal {
        gather::<16>(&std::array::from_fn(|i| if a[i] == b[i] { 0xff } else { 0 })) as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flag_becomes_its_bit() {
        let mut rng = fastrand::Rng::with_seed(1);
        for bits in (0..64).map(|i| 1 << i).chain([0, u64::MAX]).chain((0..10_000).map(|_| rng.u64(..))) {
            let flags: [u8; GROUP] = std::array::from_fn(|i| if bits >> i & 1 == 1 { 0xff } else { 0 });
            assert_eq!([gather(&flags), portable::gather(&flags)], [bits; 2]);
        }
    }

    #[test]
    fn each_equal_byte_sets_its_bits() {
        let mut rng = fastrand::Rng::with_seed(2);
        for equal in 0..=u16::MAX {
            let a: [u8; 16] = std::array::from_fn(|_| rng.u8(..));
            let b = std::array::from_fn(|i| a[i] ^ if equal >> i & 1 == 1 { 0 } else { 1 << rng.u8(..8) });
            let widened = (0..Equal::BITS).filter(|bit| equal >> (bit / BITS_PER_BYTE) & 1 == 1);
            assert_eq!(equal_bytes(&a, &b), widened.map(|bit| 1 << bit).sum::<Equal>());
            assert_eq!(portable::equal_bytes(&a, &b), equal);
        }
    }
}
