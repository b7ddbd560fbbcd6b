//! Hash chains, built for a whole segment before it is parsed, in a loop without branches.
//!
//! Each position links to the last one that began with the same few bytes, its gram. Links are only hints: the
//! parser compares the bytes.

use std::ops::Range;

use super::scan::{self, GROUP, View};
use super::{Table, WINDOW};

const MOST_HEADS: usize = 1 << 16;
const RING: usize = 2 * WINDOW;

/// The cheaper the literals, the longer the shortest match that pays.
pub fn gram_length(literal_cost: i32) -> usize {
    if literal_cost >= 80 {
        3
    } else if literal_cost >= 40 {
        4
    } else {
        5
    }
}

#[derive(Default)]
pub struct Chains {
    /// For each hash, its last position plus a tag of more hash bits in the upper half. The difference of two
    /// entries is therefore within the window only if the tags agree.
    heads: Table<u32, MOST_HEADS>,
    head_bits: u32,
    /// The distance from each position to the one before it in its chain.
    links: Table<u16, RING>,
    /// A bit for each position whose gram has occurred within the window.
    repeats: Table<u64, { RING / GROUP }>,
    /// The groups that are linked, without a gap.
    linked: Range<usize>,
    /// Zero until the first search of an input.
    gram: usize,
}

impl Chains {
    /// A smaller table is faster, and forgets more.
    pub fn reset(&mut self, input_length: usize, thorough: bool) {
        let most_bits = MOST_HEADS.ilog2() - if thorough { 0 } else { 1 };
        self.head_bits = (input_length.max(16).ilog2() + 3).min(most_bits);
        (self.linked, self.gram) = (0..0, 0);
    }

    pub fn gram(&self) -> usize {
        self.gram
    }

    /// The positions that have links.
    pub fn linked(&self) -> Range<usize> {
        self.linked.clone()
    }

    #[inline(always)]
    pub fn link(&self, at: usize) -> usize {
        self.links.0[at % RING].into()
    }

    #[inline(always)]
    pub fn repeats(&self, at: usize) -> bool {
        self.repeats.0[at % RING / GROUP] >> (at % GROUP) & 1 == 1
    }

    /// The first position from `at` whose gram repeats, or one at or past `end`.
    #[inline(always)]
    pub fn next_repeat(&self, mut at: usize, end: usize) -> usize {
        while at < end {
            let later = self.repeats.0[at % RING / GROUP] >> (at % GROUP);
            if later != 0 {
                return at + later.trailing_zeros() as usize;
            }
            at = (at | (GROUP - 1)) + 1;
        }
        at
    }

    /// Links `segment`, and the bytes from `history` on that are within its reach and were passed over.
    #[inline(always)]
    pub fn extend(&mut self, input: &[u8], history: usize, segment: Range<usize>, literal_cost: i32) {
        let first = history.max(segment.start.saturating_sub(WINDOW)) / GROUP * GROUP;
        // Another gram length means linking the history again, so a small change of cost is not enough.
        let suitable = gram_length(literal_cost + 6)..=gram_length(literal_cost - 6);
        if !suitable.contains(&self.gram) || first < self.linked.start || first > self.linked.end {
            self.heads.0[..1 << self.head_bits].fill(0);
            (self.linked, self.gram) = (first..first, gram_length(literal_cost));
        }
        let mut spare = [0; _];
        let end = input.len().min(segment.end + 256);
        let mut in_run = false;
        while self.linked.end < end {
            let at = self.linked.end;
            let view = scan::view(input, at, &mut spare);
            let is_run = scan::mask(|i| view[i] == view[i + 8]) == u64::MAX
                && scan::word(view, 0) == scan::word(view, 1);
            if is_run && in_run {
                self.links.0[at % RING / GROUP * GROUP..][..GROUP].fill(1);
                self.repeats.0[at % RING / GROUP] = u64::MAX;
            } else {
                self.link_group(view, at);
            }
            in_run = is_run;
            self.linked.end += GROUP;
        }
    }

    #[inline(always)]
    fn link_group(&mut self, view: &View, at: usize) {
        let kept = u64::MAX >> (64 - 8 * self.gram);
        let quad = |at: usize| u32::from_le_bytes(view[at..at + 4].try_into().expect("four bytes"));
        // Every fourth position in turn, because those grams lie side by side as the lanes of a vector do.
        let (mut slots, mut entries) = ([[0u32; GROUP / 4]; 4], [[0u32; GROUP / 4]; 4]);
        for phase in 0..4 {
            for lane in 0..GROUP / 4 {
                let i = 4 * lane + phase;
                let hash = (quad(i) & kept as u32).wrapping_mul(0x9e37_79b1)
                    ^ (quad(i + 4) & (kept >> 32) as u32).wrapping_mul(0x85eb_ca6b);
                slots[phase][lane] = hash >> (32 - self.head_bits);
                entries[phase][lane] = (hash << 16).wrapping_add(at as u32).wrapping_add(i as u32);
            }
        }
        // Keeps the compiler from merging the loops, which would make scalar code of the hashing.
        let (slots, entries) = std::hint::black_box((&slots, &entries));
        let heads = &mut *self.heads.0;
        let mut gaps = [0u32; GROUP];
        for lane in 0..GROUP / 4 {
            for phase in 0..4 {
                let entry = entries[phase][lane];
                let head = &mut heads[usize::from(slots[phase][lane] as u16)];
                gaps[4 * lane + phase] = entry.wrapping_sub(std::mem::replace(head, entry));
            }
        }
        let gaps = std::hint::black_box(&gaps);
        for (link, &gap) in self.links.0[at % RING / GROUP * GROUP..][..GROUP].iter_mut().zip(gaps) {
            *link = gap as u16;
        }
        self.repeats.0[at % RING / GROUP] = scan::mask(|i| gaps[i].wrapping_sub(1) < WINDOW as u32);
    }
}
