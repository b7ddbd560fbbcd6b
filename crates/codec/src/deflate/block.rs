//! Groups tokens into blocks, and writes each as stored, fixed or dynamic, whichever is shortest (RFC 1951, 3.2.3).

use std::ops::Range;

use super::bits::{BitWriter, Codebook};
use super::huffman;
use super::tokens::{
    self, Counts, DISTANCES, END_OF_BLOCK, EXTRA_BITS, FIRST_DISTANCE, LENGTH_SYMBOLS, LENGTHS, RAW, SYMBOLS,
    TOKEN_VALUES, Tokens,
};

/// Fewer tokens than this say too little about whether the statistics have changed.
const SHORTEST_PIECE: usize = 2048;
const LONGEST_BLOCK: usize = 1 << 16;
/// In bits. A block that the fixed code holds in fewer cannot pay for a header.
const SHORTEST_DYNAMIC: usize = 128;
const LONGEST_STORED: usize = 65535;

type Lengths = [u8; SYMBOLS];

/// Holds one unwritten block, and after it the piece that may yet join it.
pub struct Blocks {
    tokens: Tokens,
    /// The input that the block covers.
    span: Range<usize>,
    block_tokens: usize,
    counts: Counts,
    entropy: u32,
    is_last: bool,
    book: Codebook,
    /// Set while `book` holds the fixed code, which tiny chunks use again and again.
    fixed_end: Option<(u32, u8)>,
}

impl Default for Blocks {
    fn default() -> Self {
        let mut book = Codebook { codes: [0; TOKEN_VALUES], widths: [0; TOKEN_VALUES] };
        for marked in 1..256usize {
            book.widths[RAW + marked] = marked.ilog2() as u8;
            book.codes[RAW + marked] = marked as u32 - (1 << marked.ilog2());
        }
        let tokens = Tokens::default();
        Self {
            tokens,
            span: 0..0,
            block_tokens: 0,
            counts: [0; SYMBOLS],
            entropy: 0,
            is_last: true,
            book,
            fixed_end: None,
        }
    }
}

impl Blocks {
    /// The first block starts at `start`. The last one ends the stream if `is_last`.
    pub fn reset(&mut self, start: usize, is_last: bool) {
        self.tokens.remove_first(self.tokens.len());
        (self.span, self.block_tokens, self.is_last) = (start..start, 0, is_last);
    }

    /// About how long the unwritten block will be.
    pub fn pending_bytes(&self) -> usize {
        if self.block_tokens > 0 { self.entropy as usize / 8 } else { 0 }
    }

    pub fn tokens(&mut self) -> &mut Tokens {
        &mut self.tokens
    }

    /// Called when the tokens cover the input up to `at`. The newest join the block, or start the next one.
    #[inline(always)]
    pub fn consider_split(&mut self, input: &[u8], at: usize, boundary: bool, bits: &mut BitWriter) {
        let piece = &self.tokens.as_slice()[self.block_tokens..];
        if piece.len() < if boundary { 1 } else { SHORTEST_PIECE } {
            return;
        }
        let counts = tokens::count(piece);
        let only_piece = self.block_tokens == 0 && at == input.len();
        let alone = if only_piece { 0 } else { entropy(&counts) };
        if self.block_tokens > 0 {
            let mut joined = self.counts;
            for (sum, count) in joined.iter_mut().zip(&counts) {
                *sum += count;
            }
            let together = entropy(&joined);
            // A new block has to pay for its header, and for the time that its code takes to build.
            let used = counts.iter().filter(|&&count| count > 0).count() as u32;
            let price = 120 + 3 * used;
            if together <= self.entropy + alone + price && self.block_tokens < LONGEST_BLOCK {
                (self.counts, self.entropy) = (joined, together);
                (self.span.end, self.block_tokens) = (at, self.tokens.len());
                return;
            }
            self.write(input, false, bits);
        }
        (self.counts, self.entropy) = (counts, alone);
        (self.span.end, self.block_tokens) = (at, self.tokens.len());
    }

    /// Writes what is pending, then `segment` as it is.
    #[inline(always)]
    pub fn store(&mut self, input: &[u8], segment: Range<usize>, bits: &mut BitWriter) {
        self.consider_split(input, segment.start, true, bits);
        if self.block_tokens > 0 {
            self.write(input, false, bits);
        }
        self.span = segment.end..segment.end;
        write_stored(&input[segment.clone()], self.is_last && segment.end == input.len(), bits);
    }

    /// Ends the stream, unless a stored segment has.
    #[inline(always)]
    pub fn finish(&mut self, input: &[u8], bits: &mut BitWriter) {
        if input.is_empty() {
            self.counts = [0; SYMBOLS];
        }
        if input.is_empty() || self.block_tokens > 0 {
            self.write(input, self.is_last, bits);
        }
    }

    #[inline(always)]
    fn write(&mut self, input: &[u8], last: bool, bits: &mut BitWriter) {
        if let Some(end_of_block) = self.start_block(&input[self.span.clone()], last, bits) {
            bits.put_tokens(&self.tokens.as_slice()[..self.block_tokens], &self.book);
            bits.put(end_of_block.0.into(), end_of_block.1.into());
        }
        self.tokens.remove_first(self.block_tokens);
        (self.span.start, self.block_tokens) = (self.span.end, 0);
    }

    /// Writes the header, fills the codebook and returns the code that ends the block. Or stores the block whole.
    fn start_block(&mut self, raw: &[u8], last: bool, bits: &mut BitWriter) -> Option<(u32, u8)> {
        self.counts[END_OF_BLOCK] = 1;
        let counts = &self.counts;
        let cost = |lengths: &Lengths| -> usize {
            let each = counts.iter().zip(lengths).zip(&EXTRA_BITS);
            each.map(|((count, length), extra)| count * u32::from(length + extra)).sum::<u32>() as usize
        };
        let (stored, fixed) = (8 * raw.len() + 36, cost(&FIXED_LENGTHS));
        if fixed > SHORTEST_DYNAMIC {
            let mut lengths = [0; SYMBOLS];
            huffman::code_lengths(&counts[..FIRST_DISTANCE], 15, &mut lengths[..FIRST_DISTANCE]);
            huffman::code_lengths(&counts[FIRST_DISTANCE..], 15, &mut lengths[FIRST_DISTANCE..]);
            let header = Header::new(&lengths);
            let dynamic = header.cost + cost(&lengths);
            if dynamic < fixed.min(stored) {
                bits.reserve(dynamic / 8);
                bits.put(4 | u64::from(last), 3);
                header.write(bits);
                self.fixed_end = None;
                return Some(self.fill_book(&lengths));
            }
        }
        if stored <= fixed {
            write_stored(raw, last, bits);
            return None;
        }
        bits.reserve(fixed / 8);
        bits.put(2 | u64::from(last), 3);
        if self.fixed_end.is_none() {
            self.fixed_end = Some(self.fill_book(&FIXED_LENGTHS));
        }
        self.fixed_end
    }

    fn fill_book(&mut self, lengths: &Lengths) -> (u32, u8) {
        let mut codes = [0; SYMBOLS];
        huffman::codes(&lengths[..FIRST_DISTANCE], &mut codes[..FIRST_DISTANCE]);
        huffman::codes(&lengths[FIRST_DISTANCE..], &mut codes[FIRST_DISTANCE..]);
        let book = &mut self.book;
        book.codes[..LENGTHS].copy_from_slice(&codes[..LENGTHS]);
        book.widths[..LENGTHS].copy_from_slice(&lengths[..LENGTHS]);
        book.codes[DISTANCES..][..32].copy_from_slice(&codes[FIRST_DISTANCE..]);
        book.widths[DISTANCES..][..32].copy_from_slice(&lengths[FIRST_DISTANCE..]);
        for (excess, &symbol) in LENGTH_SYMBOLS.iter().enumerate() {
            let symbol = usize::from(symbol);
            let extra = excess as u32 & ((1 << EXTRA_BITS[symbol]) - 1);
            book.codes[LENGTHS + excess] = codes[symbol] | extra << lengths[symbol];
            book.widths[LENGTHS + excess] = lengths[symbol] + EXTRA_BITS[symbol];
        }
        (codes[END_OF_BLOCK], lengths[END_OF_BLOCK])
    }
}

#[inline(always)]
fn entropy(counts: &Counts) -> u32 {
    huffman::entropy(&counts[..FIRST_DISTANCE]) + huffman::entropy(&counts[FIRST_DISTANCE..])
}

pub fn write_stored(mut raw: &[u8], last: bool, bits: &mut BitWriter) {
    loop {
        let (block, rest) = raw.split_at(raw.len().min(LONGEST_STORED));
        bits.reserve(1);
        bits.put(u64::from(last && rest.is_empty()), 3);
        let length = block.len() as u32;
        bits.put_bytes(&(length | !length << 16).to_le_bytes());
        bits.put_bytes(block);
        raw = rest;
        if raw.is_empty() {
            return;
        }
    }
}

/// RFC 1951, 3.2.6.
static FIXED_LENGTHS: Lengths = {
    let mut lengths = [0; SYMBOLS];
    let mut symbol = 0;
    while symbol < SYMBOLS {
        lengths[symbol] = match symbol {
            144..256 => 9,
            256..280 => 7,
            FIRST_DISTANCE.. => 5,
            _ => 8,
        };
        symbol += 1;
    }
    lengths
};

/// A dynamic block's code lengths, themselves run-length and Huffman coded (RFC 1951, 3.2.7).
struct Header {
    literals: usize,
    distances: usize,
    /// Each a symbol and the value of its extra bits.
    items: [(u8, u8); SYMBOLS],
    item_count: usize,
    lengths: [u8; 19],
    listed: usize,
    /// In bits.
    cost: usize,
}

impl Header {
    const ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
    const EXTRA_BITS: [u8; 19] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 3, 7];

    fn new(code: &Lengths) -> Self {
        let used = |lengths: &[u8]| lengths.iter().rposition(|&length| length > 0).map_or(0, |at| at + 1);
        let (literals, distances) = (used(&code[..FIRST_DISTANCE]), used(&code[FIRST_DISTANCE..]));
        let mut sequence = *code;
        sequence.copy_within(FIRST_DISTANCE.., literals);
        let sequence = &sequence[..literals + distances];

        let (mut items, mut item_count, mut counts) = ([(0, 0); SYMBOLS], 0, [0; 19]);
        let (mut at, mut previous) = (0, 0);
        while let Some(&length) = sequence.get(at) {
            let (mut item, mut covered) = ((length, 0), 1);
            let thrice =
                sequence.get(at + 1..at + 3).is_some_and(|next| (next[0] == length) & (next[1] == length));
            if thrice & ((length == 0) | (length == previous)) {
                let most = if length == 0 { 138 } else { 6 };
                covered = sequence[at..].iter().take(most).take_while(|&&next| next == length).count();
                item = match (length, covered as u8) {
                    (0, run @ 11..) => (18, run - 11),
                    (0, run) => (17, run - 3),
                    (_, run) => (16, run - 3),
                };
            }
            items[item_count] = item;
            counts[usize::from(item.0)] += 1;
            (item_count, at, previous) = (item_count + 1, at + covered, length);
        }

        let mut lengths = [0; 19];
        huffman::code_lengths(&counts, 7, &mut lengths);
        let listed = used(&Self::ORDER.map(|symbol| lengths[symbol])).max(4);
        let body: u32 = (0..19).map(|i| counts[i] * u32::from(lengths[i] + Self::EXTRA_BITS[i])).sum();
        let cost = 14 + 3 * listed + body as usize;
        Self { literals, distances, items, item_count, lengths, listed, cost }
    }

    fn write(&self, bits: &mut BitWriter) {
        bits.put(((self.literals - 257) | (self.distances - 1) << 5 | (self.listed - 4) << 10) as u64, 14);
        for &symbol in &Self::ORDER[..self.listed] {
            bits.put(self.lengths[symbol].into(), 3);
        }
        let mut codes = [0; 19];
        huffman::codes(&self.lengths, &mut codes);
        for four in self.items[..self.item_count].chunks(4) {
            let (mut value, mut width) = (0, 0);
            for &(symbol, extra) in four {
                let symbol = usize::from(symbol);
                value |= u64::from(codes[symbol] | u32::from(extra) << self.lengths[symbol]) << width;
                width += u32::from(self.lengths[symbol] + Self::EXTRA_BITS[symbol]);
            }
            bits.put(value, width);
        }
    }
}
