//! The adaptive Rice coder of CCSDS 121.0-B, for one reference interval of unsigned samples at a time.
//!
//! The crates that have it either need cmake, or allocate for each interval and cannot hold 17 to 24 bits in
//! four bytes as szip does.

use esker_error::{Result, ensure};

use crate::bits::{BitReader, BitWriter};

/// A run of zero blocks ends where a segment of this many blocks does.
const SEGMENT: usize = 64;
/// The code for a run of zero blocks that fills the rest of its segment.
const REST_OF_SEGMENT: u64 = 4;
/// The largest sum of a pair that stock decoders accept in the second extension.
const MAX_PAIR_SUM: u64 = 12;

#[derive(Clone, Copy)]
pub struct Rice {
    pub sample_bits: u32,
    /// Samples in a block. Even.
    pub block: usize,
    /// Whether each sample is coded as its difference from the one before. The first is then stored as it is.
    pub predict: bool,
}

impl Rice {
    fn option_bits(&self) -> u32 {
        match self.sample_bits {
            ..=8 => 3,
            9..=16 => 4,
            _ => 5,
        }
    }

    fn uncoded_option(&self) -> u64 {
        (1 << self.option_bits()) - 1
    }

    pub fn largest(&self) -> u32 {
        u32::MAX >> (32 - self.sample_bits)
    }

    /// The most bytes that an interval of `blocks` takes.
    pub fn bound(&self, blocks: usize) -> usize {
        (blocks * (self.block * self.sample_bits as usize + 8)).div_ceil(8)
    }

    /// Decodes whole blocks until `wanted` of the interval's samples are there.
    pub fn decode(&self, bits: &mut BitReader, interval: &mut [u32], wanted: usize) -> Result<()> {
        let (blocks, mut done) = (interval.len() / self.block, 0);
        while done * self.block < wanted {
            let option = bits.read(self.option_bits());
            let paired = option == 0 && bits.read(1) == 1;
            let mut start = done * self.block;
            if self.predict && done == 0 {
                interval[0] = bits.read(self.sample_bits) as u32;
                start = 1;
            }
            let mut count = 1;
            let block = &mut interval[start..(done + 1) * self.block];
            if paired {
                read_pairs(bits, block)?;
            } else if option == 0 {
                count = match bits.read_unary() {
                    REST_OF_SEGMENT => (blocks - done).min(SEGMENT - done % SEGMENT),
                    short @ ..REST_OF_SEGMENT => short as usize + 1,
                    long => long as usize,
                };
                bits.check()?;
                ensure!(count <= blocks - done, Damaged, "a run of zeros overruns its scanline");
                interval[start..(done + count) * self.block].fill(0);
            } else if option == self.uncoded_option() {
                block.fill_with(|| bits.read(self.sample_bits) as u32);
            } else {
                let split = option as u32 - 1;
                bits.read_unaries(block);
                if split > 0 {
                    block.iter_mut().for_each(|sample| *sample = *sample << split | bits.read(split) as u32);
                }
            }
            done += count;
        }
        if self.predict {
            self.undo_prediction(&mut interval[..wanted]);
        }
        bits.check()
    }

    fn undo_prediction(&self, samples: &mut [u32]) {
        let (largest, mut last) = (self.largest(), samples[0]);
        for sample in &mut samples[1..] {
            let code = *sample;
            // All ones in the upper half of the range, where the nearer bound is the largest sample.
            let mirror = if last > largest / 2 { largest } else { 0 };
            let stepped = last.wrapping_add((code >> 1) ^ (code & 1).wrapping_neg());
            last = if code.div_ceil(2) <= last ^ mirror { stepped } else { code ^ mirror };
            *sample = last;
        }
    }

    /// Maps the differences to 0, -1, 1, -2 and so on, leaving out those that would pass a bound.
    fn predict(&self, samples: &mut [u32]) {
        let (largest, mut last) = (self.largest(), samples[0]);
        for sample in &mut samples[1..] {
            let (step, headroom) = (sample.abs_diff(last), last.min(largest - last));
            let code = if step <= headroom { 2 * step - u32::from(*sample < last) } else { headroom + step };
            last = std::mem::replace(sample, code);
        }
    }

    /// Overwrites `interval`.
    pub fn encode(&self, interval: &mut [u32], bits: &mut BitWriter) {
        let mut reference = None;
        if self.predict {
            self.predict(interval);
            reference = Some(std::mem::take(&mut interval[0]));
        }
        for mut segment in interval.chunks(SEGMENT * self.block) {
            while !segment.is_empty() {
                let zeros = segment.iter().take_while(|&&sample| sample == 0).count();
                if zeros < self.block {
                    self.encode_block(&segment[..self.block], reference.take(), bits);
                    segment = &segment[self.block..];
                    continue;
                }
                let run = zeros / self.block;
                segment = &segment[run * self.block..];
                bits.write(0, self.option_bits() + 1);
                self.write_reference(reference.take(), bits);
                bits.write_unary(match run {
                    ..=4 => run as u32 - 1,
                    _ if segment.is_empty() => REST_OF_SEGMENT as u32,
                    _ => run as u32,
                });
            }
        }
    }

    fn write_reference(&self, reference: Option<u32>, bits: &mut BitWriter) {
        if let Some(sample) = reference {
            bits.write(sample.into(), self.sample_bits);
        }
    }

    fn encode_block(&self, block: &[u32], reference: Option<u32>, bits: &mut BitWriter) {
        let samples = &block[reference.is_some().into()..];
        let count = samples.len() as u64;
        let high_parts = |split: u32| samples.iter().map(|&sample| u64::from(sample >> split)).sum::<u64>();
        let sum = high_parts(0);
        // The best split is within one of the mean's logarithm.
        let most = self.uncoded_option() as u32 - 2;
        let guess = (sum / count).max(1).ilog2().min(most);
        let cost = |split: u32| (high_parts(split) + count * u64::from(split + 1), split);
        let (split_cost, split) =
            (guess.saturating_sub(1)..most.min(guess + 1) + 1).map(cost).min().unwrap_or_default();
        let uncoded_cost = count * u64::from(self.sample_bits);
        let pairs = || block.as_chunks().0.iter().map(|&[a, b]| (u64::from(a) + u64::from(b), u64::from(b)));
        let pair_code = |(sum, second): (u64, u64)| sum * (sum + 1) / 2 + second;

        if sum <= count
            && pairs().all(|(sum, _)| sum <= MAX_PAIR_SUM)
            && 1 + pairs().map(|pair| pair_code(pair) + 1).sum::<u64>() < split_cost.min(uncoded_cost)
        {
            bits.write(1, self.option_bits() + 1);
            self.write_reference(reference, bits);
            pairs().for_each(|pair| bits.write_unary(pair_code(pair) as u32));
        } else if split_cost < uncoded_cost {
            bits.write((split + 1).into(), self.option_bits());
            self.write_reference(reference, bits);
            samples.iter().for_each(|&sample| bits.write_unary(sample >> split));
            if split > 0 {
                samples.iter().for_each(|&sample| bits.write(sample.into(), split));
            }
        } else {
            bits.write(self.uncoded_option(), self.option_bits());
            self.write_reference(reference, bits);
            samples.iter().for_each(|&sample| bits.write(sample.into(), self.sample_bits));
        }
    }
}

/// The second extension codes two samples as one. After a reference sample, the first pair has only its second.
fn read_pairs(bits: &mut BitReader, block: &mut [u32]) -> Result<()> {
    for pair in block.rchunks_mut(2).rev() {
        let code = bits.read_unary();
        ensure!(code < 1 << 16, Damaged, "a pair of samples is out of range");
        let (mut sum, mut second) = (0, code as u32);
        while second > sum {
            sum += 1;
            second -= sum;
        }
        pair[0] = sum - second;
        pair[pair.len() - 1] = second;
    }
    Ok(())
}
