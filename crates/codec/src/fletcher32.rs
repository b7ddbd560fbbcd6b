//! The Fletcher-32 filter: a checksum of big-endian 16-bit words, stored little-endian after the chunk.

use esker_error::{Result, ensure, fail};

pub const SIZE: usize = 4;

const LANES: usize = 16;
/// The most rows whose sum of sums fits 32 bits.
const ROWS: usize = 360;

pub fn checksum(data: &[u8]) -> u32 {
    // Modulo 65535, swapping a word's bytes multiplies it by 256, so the words are summed as little-endian.
    let (mut sum, mut weighted) = (0u64, 0u64);
    let mut nonzero = false;
    let (rows, tail) = data.as_chunks::<{ 2 * LANES }>();
    for batch in rows.chunks(ROWS) {
        let (sums, sums_of_sums) = sum_lanes(batch);
        weighted += sum * (batch.len() * LANES) as u64;
        for lane in 0..LANES {
            weighted += u64::from(sums_of_sums[lane]) * LANES as u64 - u64::from(sums[lane]) * lane as u64;
            sum += u64::from(sums[lane]);
        }
        nonzero |= sum != 0;
        (sum, weighted) = (sum % 65535, weighted % 65535);
    }
    for word in tail.chunks(2) {
        sum += u64::from(u16::from_le_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        weighted += sum;
    }
    nonzero |= sum != 0;
    // libhdf5 adds with an end-around carry, which gives 0 only for a chunk of zeros.
    let fold = |total: u64| match total * 256 % 65535 {
        0 if nonzero => 65535,
        rest => rest as u32,
    };
    fold(weighted) << 16 | fold(sum)
}

#[inline(never)]
fn sum_lanes(rows: &[[u8; 2 * LANES]]) -> ([u32; LANES], [u32; LANES]) {
    let (mut sums, mut sums_of_sums) = ([0u32; LANES], [0u32; LANES]);
    for row in rows {
        for lane in 0..LANES {
            let word = u16::from_le_bytes([row[2 * lane], row[2 * lane + 1]]);
            sums[lane] = sums[lane].wrapping_add(word.into());
            sums_of_sums[lane] = sums_of_sums[lane].wrapping_add(sums[lane]);
        }
    }
    (sums, sums_of_sums)
}

/// Puts the checksum of a buffer's first `length` bytes after them, and returns the new length.
pub fn append(buffer: &mut Vec<u8>, length: usize) -> usize {
    let (sum, end) = (checksum(&buffer[..length]), length + SIZE);
    buffer.reserve_exact(end.saturating_sub(buffer.len()));
    buffer.resize(buffer.len().max(end), 0);
    buffer[length..end].copy_from_slice(&sum.to_le_bytes());
    end
}

/// Returns the length of the data before the checksum.
pub fn verify(stored: &[u8]) -> Result<usize> {
    let Some((data, &[a, b, c, d])) = stored.split_last_chunk::<SIZE>() else {
        fail!(Damaged, "it is shorter than its checksum");
    };
    // HDF5 before 1.6.3 swapped the bytes of each half on little-endian machines.
    let accepted = [[a, b, c, d], [b, a, d, c]];
    ensure!(accepted.contains(&checksum(data).to_le_bytes()), Damaged, "the checksum does not match");
    Ok(data.len())
}
