//! A matcher for numbers that were not shuffled. Their matches lie a whole number of elements back, so it looks once
//! at each element and not at each byte, and in place of walking a chain it keeps a table for each shape of match.

use std::ops::Range;

use super::parse::{Match, continue_repeat, finish, match_cost};
use super::scan::{match_end, match_start};
use super::tokens::{LONGEST_MATCH, SHORTEST_MATCH, Tokens};
use super::{SEGMENT, Table, WINDOW};

const MOST_HEAD_BITS: u32 = 14;
/// What is hashed at each element: it, it with the next, and some parts of it. Each key holds its third byte.
const KEYS: usize = 5;
/// Elements are hashed in batches, so that the compiler makes vector code.
const BATCH: usize = 32;
/// In sixteenths of a bit.
const LITERAL_COST: i32 = 128;
const RING: usize = 2 * SEGMENT / 4;

#[derive(Default)]
pub struct Elements {
    /// A table for each key, with entries like the heads of the hash chains. A small input touches little memory.
    heads: Vec<u32>,
    head_bits: u32,
    /// For each element, the distance to the last that shares its longest repeated key, or 0.
    links: Table<u16, RING>,
    linked: usize,
    /// Zero until the first search of an input.
    width: usize,
    /// Of the elements last linked, outside runs: how many they are, and how many repeat.
    varied: u32,
    repeats: u32,
}

impl Elements {
    pub fn reset(&mut self, input_length: usize) {
        self.head_bits = input_length.max(16).ilog2().min(MOST_HEAD_BITS);
        self.width = 0;
    }

    /// Returns where the tokens end. It declines if too few elements repeat, since what a search could find there
    /// has other shapes than the keys.
    #[inline(always)]
    pub fn try_parse<const W: usize>(
        &mut self,
        input: &[u8],
        segment: Range<usize>,
        tokens: &mut Tokens,
    ) -> Option<usize> {
        self.extend::<W>(input, segment.clone());
        if 2 * self.repeats < self.varied {
            return None;
        }
        Some(self.parse::<W>(input, segment, tokens))
    }

    /// Links `segment` as elements of `W` bytes, and those within its reach that were passed over.
    #[inline(always)]
    fn extend<const W: usize>(&mut self, input: &[u8], segment: Range<usize>) {
        if std::mem::replace(&mut self.width, W) != W {
            self.heads.clear();
            self.heads.resize(KEYS << self.head_bits, 0);
            self.linked = 0;
        }
        self.linked = self.linked.max(segment.start.saturating_sub(WINDOW) / (W * BATCH) * (W * BATCH));
        let mut spare = [0; 8 * BATCH + 16];
        (self.varied, self.repeats) = (0, 0);
        while self.linked < segment.end {
            let rest = &input[self.linked..];
            let view = rest.get(..W * BATCH + 16).unwrap_or_else(|| {
                spare.fill(0);
                spare[..rest.len()].copy_from_slice(rest);
                &spare[..W * BATCH + 16]
            });
            self.link_batch::<W>(view, self.linked);
            self.linked += W * BATCH;
        }
    }

    #[inline(always)]
    fn link_batch<const W: usize>(&mut self, view: &[u8], at: usize) {
        let quad = |at: usize| u32::from_le_bytes(view[at..at + 4].try_into().expect("four bytes"));
        let (mut slots, mut entries) = ([[0u32; BATCH]; KEYS], [[0u32; BATCH]; KEYS]);
        for i in 0..BATCH {
            let mix = |a: u32, b: u32| (a ^ a >> 15).wrapping_mul(0x9e37_79b1) ^ b.wrapping_mul(0x85eb_ca6b);
            let whole = |at: usize| if W == 4 { mix(quad(at), 0) } else { mix(quad(at + 4), quad(at)) };
            let (low, high) = (quad(W * i), quad(W * i + 4));
            // Near values share their high bytes, and decimal fractions their low ones.
            let [part, other, third] = match W {
                4 => [mix(low >> 8, 0), mix(low >> 16 | high << 24, 0), mix(low << 8, 0)],
                _ => [mix(low, 0), mix(high << 16, low), mix(high, low >> 16)],
            };
            let keys = [whole(W * i), mix(whole(W * i + W), whole(W * i)), part, other, third];
            for (key, hash) in keys.into_iter().enumerate() {
                slots[key][i] = hash >> (32 - self.head_bits);
                entries[key][i] = (hash << 16).wrapping_add(at as u32).wrapping_add((W * i) as u32);
            }
        }
        let (slots, entries) = std::hint::black_box((&slots, &entries));
        let mut gaps = [[0u32; BATCH]; KEYS];
        for (key, heads) in self.heads.chunks_exact_mut(1 << self.head_bits).enumerate().take(KEYS) {
            for i in 0..BATCH {
                let head = &mut heads[slots[key][i] as usize];
                gaps[key][i] = entries[key][i].wrapping_sub(std::mem::replace(head, entries[key][i]));
            }
        }
        let gaps = std::hint::black_box(&gaps);
        let (mut varied, mut repeats) = (0, 0);
        for (i, link) in self.links.0[at / W % RING / BATCH * BATCH..][..BATCH].iter_mut().enumerate() {
            let [whole, pair, part, other, third] = [0, 1, 2, 3, 4].map(|key| gaps[key][i].wrapping_sub(1));
            let is_near = |gap: u32| gap < WINDOW as u32;
            let best = if is_near(pair) {
                pair
            } else if is_near(whole) {
                whole
            } else if W == 8 && is_near(other.min(third)) {
                other.min(third)
            } else {
                part.min(other).min(third)
            };
            *link = if is_near(best) { best as u16 + 1 } else { 0 };
            // The other keys repeat in numbers that have far better matches than these.
            let is_varied = whole != W as u32 - 1;
            varied += u32::from(is_varied);
            repeats += u32::from(is_varied & is_near(if W == 4 { part } else { whole.min(third) }));
        }
        self.varied += varied;
        self.repeats += repeats;
    }

    #[inline(always)]
    fn parse<const W: usize>(&self, input: &[u8], segment: Range<usize>, tokens: &mut Tokens) -> usize {
        let pays = |length: usize, distance| {
            (length >= SHORTEST_MATCH) & (length as i32 * LITERAL_COST >= match_cost(distance))
        };
        let (mut done, mut next) = (segment.start, segment.start / W * W);
        // The last match waits, because the next one may reach back over it.
        let mut held = Match { start: done, end: done, distance: 1 };
        while next < segment.end {
            let at = next;
            next += W;
            let distance = usize::from(self.links.0[at / W % RING]);
            let pivot = held.end.max(at + 2);
            if distance.wrapping_sub(1) >= at || pivot >= input.len() {
                continue;
            }
            let limit = input.len().min(pivot + LONGEST_MATCH);
            let end = match_end(input, pivot, distance, limit);
            let start = match_start(input, pivot, distance, held.start);
            if end == pivot || !pays(end - start, distance) {
                continue;
            }
            // Where the two overlap, a cut between elements makes lengths alike, and so cheap.
            let cut = at.max(start).min(held.end);
            let mut found = Match { start, end, distance };
            if pays(start.min(held.end) - held.start, held.distance) {
                found.start = start.max(cut);
                if !pays(end - found.start, distance) {
                    continue;
                }
                tokens.push_literals(input, done, held.start);
                tokens.push_match(cut - held.start, held.distance);
                done = cut;
            }
            held = found;
            if end - held.start >= LONGEST_MATCH {
                tokens.push_literals(input, done, held.start);
                tokens.push_match(LONGEST_MATCH, distance);
                done = continue_repeat(input, held.start + LONGEST_MATCH, distance, segment.end, tokens);
                held = Match { start: done, end: done, distance: 1 };
            }
            next = next.max(held.end / W * W);
        }
        if held.end > held.start {
            tokens.push_literals(input, done, held.start);
            tokens.push_match(held.end - held.start, held.distance);
            done = held.end;
        }
        finish(input, done, segment.end, tokens)
    }
}
