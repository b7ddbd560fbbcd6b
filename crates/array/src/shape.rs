//! Arithmetic on shapes, and buffers sized by them.

use esker_error::{Result, error};
use smallvec::SmallVec;

/// One number for each axis.
pub type Dims = SmallVec<[u64; 4]>;

/// The most axes that an HDF5 dataspace can have.
pub const MAX_RANK: usize = 32;

/// How many elements an array of `shape` has.
pub fn element_count(shape: &[u64]) -> Result<u64> {
    if shape.contains(&0) {
        return Ok(0);
    }
    let count = shape.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent));
    count.ok_or_else(|| error!(Limit, "an array of shape {shape:?} has more than 2^64 elements"))
}

/// How many bytes an array of `shape` takes.
pub fn byte_len(shape: &[u64], element_size: usize) -> Result<usize> {
    let bytes = element_count(shape)?.checked_mul(element_size as u64);
    let bytes = bytes.and_then(|bytes| isize::try_from(bytes).ok()).map(|bytes| bytes as usize);
    bytes.ok_or_else(|| error!(Limit, "an array of shape {shape:?} has more than 2^63 bytes"))
}

/// The bytes between neighbours along each axis of a row-major array.
pub fn strides(shape: &[u64], element_size: usize) -> Dims {
    let mut strides = Dims::from_slice(shape);
    let mut stride = element_size as u64;
    for entry in strides.iter_mut().rev() {
        let extent = std::mem::replace(entry, stride);
        stride = stride.saturating_mul(extent);
    }
    strides
}

/// A buffer of zeros. Memory that cannot be had is an error, not an abort.
pub fn zeroed(len: usize) -> Result<Vec<u8>> {
    if len < 1 << 20 {
        return Ok(vec![0; len]);
    }
    let refused = || error!(Limit, "cannot allocate {len} bytes of memory").out_of_memory();
    let layout = std::alloc::Layout::array::<u8>(len).map_err(|_| refused())?;
    // SAFETY: the layout is not empty.
    let pointer = unsafe { std::alloc::alloc_zeroed(layout) };
    if pointer.is_null() {
        return Err(refused());
    }
    // SAFETY: the global allocator gave `len` initialised bytes with the layout of a `Vec<u8>`.
    Ok(unsafe { Vec::from_raw_parts(pointer, len, len) })
}

/// Fills `out` with copies of `element`. An empty `element` means zeros.
pub fn repeat_into(out: &mut [u8], element: &[u8]) {
    if element.iter().all(|&byte| byte == element[0]) {
        return out.fill(element.first().copied().unwrap_or(0));
    }
    let mut done = element.len().min(out.len());
    out[..done].copy_from_slice(&element[..done]);
    let most = element.len() * (16384 / element.len()).max(1);
    while done < out.len() {
        let len = done.min(most).min(out.len() - done);
        out.copy_within(..len, done);
        done += len;
    }
}

/// A number of bytes, with or without a unit: `K`, `MB` or `G` count in thousands, `KiB` or `Mi` in 1024s.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.to_ascii_lowercase();
    let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = &lower[number.len()..];
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) =
        unit.strip_suffix('i').filter(|it| !it.is_empty()).map_or((unit, 1e3f64), |it| (it, 1024.0));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix);
    let value = number.trim().parse::<f64>().ok().filter(|value| *value >= 0.0);
    let bytes = value.zip(power).map(|(value, power)| (value * base.powi(power as i32)) as u64);
    bytes.ok_or_else(|| error!(Misuse, "a size is a number and a unit, such as 500M, 1.5GB or 64MiB"))
}
