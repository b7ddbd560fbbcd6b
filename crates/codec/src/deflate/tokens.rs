//! Literals and matches as a flat list in which each entry stands for one string of bits, so that counting and
//! writing them takes no branches. A literal is one token. A match is four: its length, its distance symbol, and the
//! distance's extra bits in two halves (RFC 1951, 3.2.5).

use super::Table;

pub const SHORTEST_MATCH: usize = 3;
pub const LONGEST_MATCH: usize = 258;

/// The first token of each kind. Literals are 0 to 255.
pub const LENGTHS: usize = 256;
pub const DISTANCES: usize = 512;
/// `RAW + (1 << n) + v` stands for the `n` bits `v`, with `n` at most 7.
pub const RAW: usize = 768;
pub const TOKEN_VALUES: usize = 1024;

/// Room for the largest block, the segment after it and the overshoot of a copy.
pub const CAPACITY: usize = 1 << 17;

/// Both of deflate's alphabets in one array: literals and lengths, and from here distances.
pub const FIRST_DISTANCE: usize = 288;
pub const SYMBOLS: usize = 320;
pub const END_OF_BLOCK: usize = 256;
pub type Counts = [u32; SYMBOLS];

/// The symbol for a match of `SHORTEST_MATCH + excess` bytes.
pub const fn length_symbol(excess: usize) -> usize {
    match excess {
        0..8 => 257 + excess,
        255 => 285,
        _ => {
            let extra = excess.ilog2() as usize - 2;
            257 + 4 * extra + (excess >> extra)
        }
    }
}

/// How many extra bits follow each symbol.
pub static EXTRA_BITS: [u8; SYMBOLS] = {
    let mut bits = [0; SYMBOLS];
    let mut symbol = 0;
    while symbol < SYMBOLS {
        bits[symbol] = match symbol {
            265..285 => (symbol - 261) / 4,
            292..318 => (symbol - 290) / 2,
            _ => 0,
        } as u8;
        symbol += 1;
    }
    bits
};

pub static LENGTH_SYMBOLS: [u16; 256] = {
    let mut symbols = [0; 256];
    let mut excess = 0;
    while excess < 256 {
        symbols[excess] = length_symbol(excess) as u16;
        excess += 1;
    }
    symbols
};

#[derive(Default)]
pub struct Tokens {
    list: Table<u16, CAPACITY>,
    len: usize,
}

impl Tokens {
    pub fn as_slice(&self) -> &[u16] {
        &self.list.0[..self.len]
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn remove_first(&mut self, count: usize) {
        self.list.0.copy_within(count..self.len, 0);
        self.len -= count;
    }

    #[inline(always)]
    pub fn push_literals(&mut self, input: &[u8], from: usize, to: usize) {
        let count = to - from;
        // A copy of fixed size spares the usual short stretch a mispredicted loop.
        if let (Some(bytes), ..=32) = (input[from..].first_chunk::<32>(), count) {
            let bytes = *bytes;
            for (token, byte) in self.list.0[self.len..self.len + 32].iter_mut().zip(bytes) {
                *token = byte.into();
            }
        } else {
            for (token, &byte) in self.list.0[self.len..self.len + count].iter_mut().zip(&input[from..to]) {
                *token = byte.into();
            }
        }
        self.len += count;
    }

    #[inline(always)]
    pub fn push_match(&mut self, length: usize, distance: usize) {
        let offset = distance - 1;
        let extra = (offset | 2).ilog2() as usize - 1;
        let symbol = 2 * extra + (offset >> extra);
        let low = extra / 2;
        let raw = |value: usize, width: usize| (RAW + (1 << width) + (value & ((1 << width) - 1))) as u16;
        self.list.0[self.len..self.len + 4].copy_from_slice(&[
            (LENGTHS + length - SHORTEST_MATCH) as u16,
            (DISTANCES + symbol) as u16,
            raw(offset, low),
            raw(offset >> low, extra - low),
        ]);
        self.len += 4;
    }
}

/// How often each symbol occurs in `tokens`.
#[inline(always)]
pub fn count(tokens: &[u16]) -> Counts {
    let mut counts = [0; SYMBOLS];
    if tokens.len() < 400 {
        for &token in tokens {
            match usize::from(token) {
                token @ ..LENGTHS => counts[token] += 1,
                token @ ..DISTANCES => counts[usize::from(LENGTH_SYMBOLS[token - LENGTHS])] += 1,
                token @ ..RAW => counts[FIRST_DISTANCE + token - DISTANCES] += 1,
                _ => {}
            }
        }
        return counts;
    }
    // Four tallies, so that a repeated token does not wait for its own last increment. The padding keeps them from
    // lying a multiple of 4096 bytes apart, which processors mistake for the same address.
    let mut tallies = [[0u32; TOKEN_VALUES + 16]; 4];
    let (fours, rest) = tokens.as_chunks::<4>();
    for four in fours {
        for (tally, &token) in tallies.iter_mut().zip(four) {
            tally[usize::from(token) % TOKEN_VALUES] += 1;
        }
    }
    for &token in rest {
        tallies[0][usize::from(token)] += 1;
    }
    let mut sums = [0; DISTANCES + 32];
    for (token, sum) in sums.iter_mut().enumerate() {
        *sum = tallies[0][token] + tallies[1][token] + tallies[2][token] + tallies[3][token];
    }
    counts[..LENGTHS].copy_from_slice(&sums[..LENGTHS]);
    counts[FIRST_DISTANCE..].copy_from_slice(&sums[DISTANCES..]);
    let mut first = LENGTHS;
    for symbol in 257..285 {
        let end = (first + (1 << EXTRA_BITS[symbol])).min(DISTANCES - 1);
        counts[symbol] = sums[first..end].iter().sum();
        first = end;
    }
    counts[285] = sums[DISTANCES - 1];
    counts
}
