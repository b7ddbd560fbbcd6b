//! Bit streams with the most significant bit first, as n-bit, scale-offset and szip pack them.

use esker_error::Result;

use crate::buffer::cut_short;

/// Reads zeros past the end, which [`check`](Self::check) then reports.
pub struct BitReader<'a> {
    bytes: &'a [u8],
    position: u64,
}

impl<'a> BitReader<'a> {
    /// The bits of a window that are there wherever in a byte it starts.
    const WINDOW: u32 = 56;

    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    #[inline(always)]
    fn window(&self) -> u64 {
        let rest = self.bytes.get((self.position / 8) as usize..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        u64::from_be_bytes(word) << (self.position % 8)
    }

    #[inline(always)]
    fn read_short(&mut self, count: u32) -> u64 {
        let value = self.window() >> 1 >> (63 - count);
        self.position += u64::from(count);
        value
    }

    /// Reads 0 to 64 bits.
    #[inline(always)]
    pub fn read(&mut self, count: u32) -> u64 {
        if count <= Self::WINDOW {
            self.read_short(count)
        } else {
            self.read_short(count - 32) << 32 | self.read_short(32)
        }
    }

    /// Counts the zeros before the next one.
    #[inline(always)]
    pub fn read_unary(&mut self) -> u64 {
        let start = self.position;
        loop {
            let zeros = self.window().leading_zeros();
            if zeros < Self::WINDOW || self.overran() {
                self.position += u64::from(zeros) + 1;
                return self.position - start - 1;
            }
            self.position += u64::from(Self::WINDOW);
        }
    }

    /// Reads many unary numbers, taking as many from each window as it holds.
    #[inline(always)]
    pub fn read_unaries(&mut self, mut numbers: &mut [u32]) {
        while !numbers.is_empty() {
            // Reversed, the next one is cleared in a single step.
            let (mut ones, mut used) = (self.window().reverse_bits(), 0);
            if ones == 0 {
                numbers[0] = self.read_unary() as u32;
                numbers = &mut numbers[1..];
            }
            while ones != 0
                && let Some(number) = numbers.split_off_first_mut()
            {
                *number = ones.trailing_zeros() - used;
                used = ones.trailing_zeros() + 1;
                ones &= ones - 1;
            }
            self.position += u64::from(used);
        }
    }

    fn overran(&self) -> bool {
        self.position > self.bytes.len() as u64 * 8
    }

    pub fn check(&self) -> Result<()> {
        if self.overran() { Err(cut_short()) } else { Ok(()) }
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 8] {
    std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0))
}

/// Writes into a buffer that has [`SLACK`](Self::SLACK) bytes more than the stream needs.
pub struct BitWriter<'a> {
    bytes: &'a mut [u8],
    length: usize,
    pending: u64,
    pending_bits: u32,
}

impl<'a> BitWriter<'a> {
    pub const SLACK: usize = 8;

    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, length: 0, pending: 0, pending_bits: 0 }
    }

    #[inline(always)]
    fn write_short(&mut self, value: u64, count: u32) {
        self.pending = self.pending << count | value & ((1 << count) - 1);
        self.pending_bits += count;
        self.store();
        self.length += self.pending_bits as usize / 8;
        self.pending_bits %= 8;
    }

    #[inline(always)]
    fn store(&mut self) {
        let word = self.pending << 1 << (63 - self.pending_bits);
        self.bytes[self.length..self.length + 8].copy_from_slice(&word.to_be_bytes());
    }

    /// Writes the low 0 to 64 bits of `value`.
    #[inline(always)]
    pub fn write(&mut self, value: u64, count: u32) {
        if count <= 56 {
            self.write_short(value, count);
        } else {
            self.write_short(value >> 32, count - 32);
            self.write_short(value, 32);
        }
    }

    #[inline(always)]
    pub fn write_unary(&mut self, mut zeros: u32) {
        while zeros >= 56 {
            self.write_short(0, 56);
            zeros -= 56;
        }
        self.write_short(1, zeros + 1);
    }

    /// Pads with zeros, to the end of the byte after the last whole one, and returns the bits written.
    pub fn finish(mut self) -> usize {
        self.store();
        self.length * 8 + self.pending_bits as usize
    }
}

/// An unsigned integer of up to 8 bytes.
#[inline(always)]
pub fn load(bytes: &[u8], big_endian: bool) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    if big_endian { u64::from_be_bytes(word) >> (64 - 8 * bytes.len()) } else { u64::from_le_bytes(word) }
}

#[inline(always)]
pub fn store(value: u64, bytes: &mut [u8], big_endian: bool) {
    let word = if big_endian { (value << (64 - 8 * bytes.len())).to_be_bytes() } else { value.to_le_bytes() };
    bytes.copy_from_slice(&word[..bytes.len()]);
}
