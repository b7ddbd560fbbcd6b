//! Comparisons of many bytes at once, written so that the compiler makes vector code of them.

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
    let mut mask = 0;
    for (i, sixteen) in flags.as_chunks::<16>().0.iter().enumerate() {
        mask |= u64::from(top_bits(sixteen)) << (16 * i);
    }
    mask
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn top_bits(flags: &[u8; 16]) -> u16 {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
    // SAFETY: every x86-64 processor has SSE2, and the load covers `flags` exactly.
    unsafe { _mm_movemask_epi8(_mm_loadu_si128(flags.as_ptr().cast())) as u16 }
}

#[cfg(not(target_arch = "x86_64"))]
use top_bits_portable as top_bits;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
pub fn top_bits_portable(flags: &[u8; 16]) -> u16 {
    let gather =
        |at| ((word(flags, at) & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u16;
    gather(0) | gather(8) << 8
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
        if same != u16::MAX {
            at += same.trailing_ones() as usize;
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
        at -= same.leading_ones() as usize;
        if same != u16::MAX || at <= limit {
            break;
        }
    }
    at.max(limit)
}

#[inline(always)]
fn equal_bytes(a: &[u8; 16], b: &[u8; 16]) -> u16 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and the loads cover `a` and `b` exactly.
    unsafe {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8};
        _mm_movemask_epi8(_mm_cmpeq_epi8(
            _mm_loadu_si128(a.as_ptr().cast()),
            _mm_loadu_si128(b.as_ptr().cast()),
        )) as u16
    }
    #[cfg(not(target_arch = "x86_64"))]
    top_bits(&std::array::from_fn(|i| if a[i] == b[i] { 0xff } else { 0 }))
}
