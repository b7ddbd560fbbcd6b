//! The shuffle filter: byte `k` of every element, for each `k` in turn. Bytes past the last whole element stay put.

use esker_array::parallel;
use esker_error::Result;

use crate::buffer::room;

/// Elements moved at a time by the portable code, so that the strided side stays in the first-level cache.
const TILE: usize = 512;
/// Elements that a thread takes at a time.
const SHARE: usize = 1 << 15;
const WORTH_A_THREAD: usize = 4 << 20;

/// Splits `input` into byte planes. `out` has the same length.
pub fn shuffle(input: &[u8], element_size: usize, out: &mut [u8]) {
    let Some((input, out)) = whole_elements(input, element_size, out) else { return };
    match element_size {
        2 => split::<2>(input, out),
        4 => split::<4>(input, out),
        8 => split::<8>(input, out),
        16 => split::<16>(input, out),
        _ => split_from(0, input, element_size, out),
    }
}

/// As [`shuffle`], on threads if the input is large.
pub(crate) fn shuffle_on_threads(input: &[u8], element_size: usize, out: &mut [u8]) -> Result<()> {
    let threads = (input.len() / WORTH_A_THREAD).min(parallel::threads());
    if threads < 2 || !(2..=16).contains(&element_size) {
        shuffle(input, element_size, out);
        return Ok(());
    }
    let Some((input, out)) = whole_elements(input, element_size, out) else { return Ok(()) };
    let mut planes: Vec<_> =
        out.chunks_mut(input.len() / element_size).map(|plane| plane.chunks_mut(SHARE)).collect();
    let shares = input
        .chunks(SHARE * element_size)
        .map(|elements| (elements, planes.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()));
    parallel::for_each(shares, threads, |scratch: &mut Vec<u8>, (elements, parts)| {
        let scratch = room(scratch, elements.len());
        shuffle(elements, element_size, scratch);
        let sources = scratch.chunks(elements.len() / element_size);
        parts.into_iter().zip(sources).for_each(|(part, source)| part.copy_from_slice(source));
        Ok(())
    })
}

/// Joins byte planes into elements again. `out` has the same length.
pub fn unshuffle(input: &[u8], element_size: usize, out: &mut [u8]) {
    let Some((input, out)) = whole_elements(input, element_size, out) else { return };
    match element_size {
        2 => join::<2>(input, out),
        4 => join::<4>(input, out),
        8 => join::<8>(input, out),
        16 => join::<16>(input, out),
        _ => join_from(0, input, element_size, out),
    }
}

/// Copies the bytes that keep their place, and returns the others if there are any.
fn whole_elements<'a>(input: &'a [u8], size: usize, out: &'a mut [u8]) -> Option<(&'a [u8], &'a mut [u8])> {
    assert_eq!(input.len(), out.len());
    let moved = if size > 1 && input.len() / size > 1 { input.len() / size * size } else { 0 };
    out[moved..].copy_from_slice(&input[moved..]);
    (moved > 0).then(|| (&input[..moved], &mut out[..moved]))
}

fn split<const N: usize>(input: &[u8], out: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        let done = unsafe { avx2::split::<N>(input, out) };
        return split_from(done, input, N, out);
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has NEON.
        let done = unsafe { neon::split::<N>(input, out) };
        return split_from(done, input, N, out);
    }
    split_from(0, input, N, out);
}

fn join<const N: usize>(input: &[u8], out: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        let done = unsafe { avx2::join::<N>(input, out) };
        return join_from(done, input, N, out);
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has NEON.
        let done = unsafe { neon::join::<N>(input, out) };
        return join_from(done, input, N, out);
    }
    join_from(0, input, N, out);
}

#[inline(always)]
fn split_from(first: usize, input: &[u8], size: usize, out: &mut [u8]) {
    let count = input.len() / size;
    for start in (first..count).step_by(TILE) {
        let end = count.min(start + TILE);
        let elements = &input[start * size..end * size];
        for (k, plane) in out.chunks_exact_mut(count).enumerate() {
            for (byte, element) in plane[start..end].iter_mut().zip(elements.chunks_exact(size)) {
                *byte = element[k];
            }
        }
    }
}

#[inline(always)]
fn join_from(first: usize, input: &[u8], size: usize, out: &mut [u8]) {
    let count = input.len() / size;
    for start in (first..count).step_by(TILE) {
        let end = count.min(start + TILE);
        let elements = &mut out[start * size..end * size];
        for (k, plane) in input.chunks_exact(count).enumerate() {
            for (byte, element) in plane[start..end].iter().zip(elements.chunks_exact_mut(size)) {
                element[k] = *byte;
            }
        }
    }
}

/// Thirty-two elements at a time, as log2(N) rounds that part even bytes from odd ones, or merge them.
/// Each function returns how many elements it moved.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx2")]
    pub fn split<const N: usize>(input: &[u8], out: &mut [u8]) -> usize {
        assert_eq!(input.len(), out.len());
        let count = input.len() / N;
        let low = _mm256_set1_epi16(0xff);
        for at in (0..count / 32).map(|i| i * 32) {
            let mut rows = [low; N];
            for (k, row) in rows.iter_mut().enumerate() {
                // SAFETY: the 32 elements from `at` lie inside `input`.
                *row = unsafe {
                    let first = input.as_ptr().add(at * N + k * 16);
                    _mm256_loadu2_m128i(first.add(16 * N).cast(), first.cast())
                };
            }
            for _ in 0..N.ilog2() {
                let old = rows;
                for k in 0..N / 2 {
                    let (a, b) = (old[2 * k], old[2 * k + 1]);
                    rows[k] = _mm256_packus_epi16(_mm256_and_si256(a, low), _mm256_and_si256(b, low));
                    rows[k + N / 2] =
                        _mm256_packus_epi16(_mm256_srli_epi16::<8>(a), _mm256_srli_epi16::<8>(b));
                }
            }
            for (k, row) in rows.into_iter().enumerate() {
                // SAFETY: `at + 32 <= count`, and `out` holds N planes of `count` bytes.
                unsafe { _mm256_storeu_si256(out.as_mut_ptr().add(k * count + at).cast(), row) };
            }
        }
        count / 32 * 32
    }

    #[target_feature(enable = "avx2")]
    pub fn join<const N: usize>(input: &[u8], out: &mut [u8]) -> usize {
        assert_eq!(input.len(), out.len());
        let count = input.len() / N;
        for at in (0..count / 32).map(|i| i * 32) {
            let mut rows = [_mm256_setzero_si256(); N];
            for (k, row) in rows.iter_mut().enumerate() {
                // SAFETY: `at + 32 <= count`, and `input` holds N planes of `count` bytes.
                *row = unsafe { _mm256_loadu_si256(input.as_ptr().add(k * count + at).cast()) };
            }
            for _ in 0..N.ilog2() {
                let old = rows;
                for k in 0..N / 2 {
                    rows[2 * k] = _mm256_unpacklo_epi8(old[k], old[k + N / 2]);
                    rows[2 * k + 1] = _mm256_unpackhi_epi8(old[k], old[k + N / 2]);
                }
            }
            for (k, row) in rows.into_iter().enumerate() {
                // SAFETY: the 32 elements from `at` lie inside `out`.
                unsafe {
                    let first = out.as_mut_ptr().add(at * N + k * 16);
                    _mm256_storeu2_m128i(first.add(16 * N).cast(), first.cast(), row);
                }
            }
        }
        count / 32 * 32
    }
}

/// The same rounds as with AVX2, on sixteen elements at a time.
#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::*;

    #[target_feature(enable = "neon")]
    pub fn split<const N: usize>(input: &[u8], out: &mut [u8]) -> usize {
        assert_eq!(input.len(), out.len());
        let count = input.len() / N;
        for at in (0..count / 16).map(|i| i * 16) {
            let mut rows = [vdupq_n_u8(0); N];
            for (k, row) in rows.iter_mut().enumerate() {
                // SAFETY: the 16 elements from `at` lie inside `input`.
                *row = unsafe { vld1q_u8(input.as_ptr().add(at * N + k * 16)) };
            }
            for _ in 0..N.ilog2() {
                let old = rows;
                for k in 0..N / 2 {
                    rows[k] = vuzp1q_u8(old[2 * k], old[2 * k + 1]);
                    rows[k + N / 2] = vuzp2q_u8(old[2 * k], old[2 * k + 1]);
                }
            }
            for (k, row) in rows.into_iter().enumerate() {
                // SAFETY: `at + 16 <= count`, and `out` holds N planes of `count` bytes.
                unsafe { vst1q_u8(out.as_mut_ptr().add(k * count + at), row) };
            }
        }
        count / 16 * 16
    }

    #[target_feature(enable = "neon")]
    pub fn join<const N: usize>(input: &[u8], out: &mut [u8]) -> usize {
        assert_eq!(input.len(), out.len());
        let count = input.len() / N;
        for at in (0..count / 16).map(|i| i * 16) {
            let mut rows = [vdupq_n_u8(0); N];
            for (k, row) in rows.iter_mut().enumerate() {
                // SAFETY: `at + 16 <= count`, and `input` holds N planes of `count` bytes.
                *row = unsafe { vld1q_u8(input.as_ptr().add(k * count + at)) };
            }
            for _ in 0..N.ilog2() {
                let old = rows;
                for k in 0..N / 2 {
                    rows[2 * k] = vzip1q_u8(old[k], old[k + N / 2]);
                    rows[2 * k + 1] = vzip2q_u8(old[k], old[k + N / 2]);
                }
            }
            for (k, row) in rows.into_iter().enumerate() {
                // SAFETY: the 16 elements from `at` lie inside `out`.
                unsafe { vst1q_u8(out.as_mut_ptr().add(at * N + k * 16), row) };
            }
        }
        count / 16 * 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_shuffle_as_one_does() {
        let mut input = vec![0; 2 * WORTH_A_THREAD + 11];
        fastrand::Rng::with_seed(2).fill(&mut input);
        for size in [3, 8] {
            let (mut alone, mut shared) = (vec![0; input.len()], vec![0; input.len()]);
            shuffle(&input, size, &mut alone);
            parallel::with_threads(2, || shuffle_on_threads(&input, size, &mut shared)).unwrap();
            assert!(alone == shared, "size {size}");
        }
    }

    #[test]
    fn every_size_and_length_follows_the_definition() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in 0..=24 {
            for length in (0..70).chain((0..40).map(|i| 70 + i * i * 13)) {
                let input: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
                let count = input.len().checked_div(size).unwrap_or(0);
                let mut expected = input.clone();
                for at in 0..count * size {
                    expected[at % size * count + at / size] = input[at];
                }
                let (mut planes, mut back) = (vec![0; length], vec![0; length]);
                shuffle(&input, size, &mut planes);
                assert!(planes == expected, "size {size}, length {length}");
                unshuffle(&planes, size, &mut back);
                assert!(back == input, "size {size}, length {length}");
            }
        }
    }
}
