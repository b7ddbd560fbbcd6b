//! Reversing the byte order of numbers.

/// Reverses each run of `size` bytes in place.
pub fn swap_bytes(bytes: &mut [u8], size: usize) {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { swap_avx2(bytes, size) };
    }
    swap(bytes, size);
}

/// The same loops, which the compiler turns into byte shuffles that baseline x86-64 lacks.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn swap_avx2(bytes: &mut [u8], size: usize) {
    swap(bytes, size);
}

#[inline(always)]
fn swap(bytes: &mut [u8], size: usize) {
    macro_rules! swap_as {
        ($word:ty) => {
            for word in bytes.as_chunks_mut().0 {
                *word = <$word>::from_le_bytes(*word).to_be_bytes();
            }
        };
    }
    match size {
        0 | 1 => {}
        2 => swap_as!(u16),
        4 => swap_as!(u32),
        8 => swap_as!(u64),
        _ => bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse),
    }
}
