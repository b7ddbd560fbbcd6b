//! Samples a segment to choose how to encode it. Costs are in sixteenths of a bit.

use std::ops::Range;

use super::chains::gram_length;
use super::parse::match_cost;
use super::scan::{self, GROUP};
use super::{Table, WINDOW, huffman};

/// One position in this many is an anchor.
const ANCHOR_SPACING: u32 = 32;
const ANCHOR_SLOTS: usize = 4096;
/// Too short to sample, and quick to search.
const SHORTEST_SURVEYED: usize = 512;
const SHORTEST_SAMPLED: usize = 128;

pub enum Method {
    /// Noise.
    Store,
    /// Huffman-coded literals, and runs of one byte.
    Runs,
    /// A full search. The survey may have seen how far back the matches reach.
    Matches { earliest_source: Option<usize> },
}

pub struct Survey {
    pub method: Method,
    /// The mean cost of a byte outside runs, as a literal.
    pub literal_cost: i32,
    pub mostly_runs: bool,
    /// The segment holds whole elements of several bytes, not one plane.
    pub interleaved: bool,
}

/// Estimates what a search would save from the anchors alone: the positions whose next three bytes hash to zero.
/// Content picks them, so the copy of an anchor is an anchor too, and a small table finds it at any distance.
#[derive(Default)]
pub struct Surveyor {
    anchors: Table<u16, ANCHOR_SLOTS>,
    shuffled: bool,
}

impl Surveyor {
    pub fn reset(&mut self, input_length: usize, shuffled: bool) {
        self.shuffled = shuffled;
        if input_length >= SHORTEST_SURVEYED {
            self.anchors.0.fill(0);
        }
    }

    /// `tolerance` is the saving, for each byte, that is not worth a search.
    #[inline(always)]
    pub fn survey(&mut self, input: &[u8], segment: Range<usize>, tolerance: i32) -> Survey {
        if input.len() < SHORTEST_SAMPLED {
            // The fixed code will serve, and its literals take a byte.
            return Survey {
                method: Method::Matches { earliest_source: None },
                literal_cost: 128,
                mostly_runs: false,
                interleaved: false,
            };
        }
        let sample = Sample::new(&input[segment.clone()]);
        if !self.shuffled && is_interleaved(&input[segment.clone()]) {
            // Each byte of an element has statistics of its own, which matches capture and one code cannot.
            return Survey {
                method: Method::Matches { earliest_source: None },
                // The regular bytes make a literal cheaper than a byte, so a short match pays only if it is near.
                literal_cost: 112,
                mostly_runs: false,
                interleaved: true,
            };
        }
        let literal_cost = sample.literal_cost();
        let mostly_runs = sample.varied * 2 < sample.words;
        let search = Survey {
            method: Method::Matches { earliest_source: None },
            literal_cost,
            mostly_runs,
            interleaved: false,
        };
        if segment.len() < SHORTEST_SURVEYED || literal_cost < 40 || sample.varied * 4 < sample.words {
            return search;
        }
        let found = self.probe(input, segment.clone(), literal_cost);
        let size = (segment.len() - found.run_bytes) as i32 * literal_cost;
        let method = if found.saving > size / 1024 * tolerance {
            Method::Matches { earliest_source: (!found.blind).then_some(found.earliest_source) }
        } else if found.run_bytes * 256 < segment.len() && sample.is_noise() {
            Method::Store
        } else {
            Method::Runs
        };
        Survey { method, literal_cost, mostly_runs, interleaved: false }
    }

    #[inline(always)]
    fn probe(&mut self, input: &[u8], segment: Range<usize>, literal_cost: i32) -> Findings {
        let mut found = Findings { saving: 0, run_bytes: 0, earliest_source: segment.start, blind: false };
        let mut anchors = [0u16; 1024 + GROUP];
        let (mut count, mut barren) = (0, 0);
        for at in segment.clone().step_by(GROUP) {
            let Some(view) = input[at..].first_chunk::<{ GROUP + 8 }>() else { break };
            let same = scan::mask(|i| view[i] == view[i + 1]);
            let runs = same & same >> 1 & (same >> 2 | same >> 63 << 62) | same & 1 << 63 & same << 1;
            found.run_bytes += runs.count_ones() as usize;
            let mut picked = !runs
                & scan::mask(|i| {
                    let mixed = (view[i] ^ view[i] >> 3).wrapping_add(view[i + 1].wrapping_mul(5));
                    (mixed ^ view[i + 2] ^ view[i + 2] >> 2) % ANCHOR_SPACING as u8 == 11
                });
            // A long stretch without an anchor has few distinct strings in it, so it repeats.
            barren = (barren + (!runs).count_ones()) * u32::from(picked == 0);
            if barren >= 8 * ANCHOR_SPACING {
                found.saving += barren as i32 * literal_cost / 2;
                (found.blind, barren) = (true, 0);
            }
            // Four at a time whether or not there are so many, to spare a mispredicted branch.
            let end = count + picked.count_ones() as usize;
            while {
                for slot in &mut anchors[count..count + 4] {
                    *slot = (at - segment.start) as u16 + picked.trailing_zeros() as u16;
                    picked &= picked.wrapping_sub(1);
                }
                count += 4;
                picked != 0
            } {}
            count = end;
            if count >= 1024 {
                (found.saving, found.blind) = (i32::MAX, true);
                return found;
            }
        }
        let unused_bits = 64 - 8 * gram_length(literal_cost);
        for &offset in &anchors[..count] {
            let at = segment.start + usize::from(offset);
            let here = scan::word(input, at);
            let hash =
                (here << unused_bits).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - ANCHOR_SLOTS.ilog2());
            let seen = std::mem::replace(&mut self.anchors.0[hash as usize], at as u16);
            let distance = usize::from((at as u16).wrapping_sub(seen)).min(at);
            let length = (here ^ scan::word(input, at - distance)).trailing_zeros() as i32 / 8;
            if length >= 3 && (1..=WINDOW).contains(&distance) {
                // Summed over every position of a match, this is what the match saves.
                let saving = (length * literal_cost - match_cost(distance)).clamp(0, literal_cost);
                found.saving += saving * ANCHOR_SPACING as i32;
                if saving > 0 && length > 4 {
                    found.earliest_source = found.earliest_source.min(at - distance);
                }
            }
        }
        found
    }
}

struct Findings {
    saving: i32,
    run_bytes: usize,
    earliest_source: usize,
    /// The anchors were too few or too many to trust.
    blind: bool,
}

/// The bytes of evenly spread words, except words that are one byte repeated.
struct Sample {
    counts: [u32; 256],
    words: u32,
    varied: u32,
}

impl Sample {
    #[inline(always)]
    fn new(segment: &[u8]) -> Self {
        let mut sample = Self { counts: [0; 256], words: 0, varied: 0 };
        let words = segment.as_chunks::<8>().0;
        // An odd step does not fall in with rows whose length is a power of two.
        for word in words.iter().step_by((words.len() / 112) | 1) {
            let value = u64::from_le_bytes(*word);
            sample.words += 1;
            if value != value.rotate_left(8) {
                sample.varied += 1;
                for &byte in word {
                    sample.counts[usize::from(byte)] += 1;
                }
            }
        }
        sample
    }

    #[inline(always)]
    fn literal_cost(&self) -> i32 {
        let used = self.counts.iter().filter(|&&count| count > 0).count() as u32;
        // A sample's entropy falls short of its source's by about 0.72 bits for each value seen.
        let cost = (16 * huffman::entropy(&self.counts) + 12 * used + 8 * 80) / (8 * self.varied + 8);
        cost.clamp(32, 128) as i32
    }

    /// A chi-squared test: would a Huffman code save less than about half a percent?
    #[inline(always)]
    fn is_noise(&self) -> bool {
        let total = 8 * self.varied;
        let squares: u32 = self.counts.iter().map(|count| count * count).sum();
        256 * squares < total * (total + 255 + total / 12)
    }
}

/// Whether bytes equal those 4 or 8 places on clearly more often than they equal the next.
#[inline(always)]
fn is_interleaved(segment: &[u8]) -> bool {
    let (mut varied, mut next, mut fourth, mut eighth) = (0, 0, 0, 0);
    for view in segment.windows(GROUP + 8).step_by(3 * GROUP) {
        let view: &[u8; GROUP + 8] = view.try_into().expect("a whole window");
        let same = scan::mask(|i| view[i] == view[i + 1]).count_ones();
        varied += GROUP as u32 - same;
        next += same;
        fourth += scan::mask(|i| view[i] == view[i + 4]).count_ones();
        eighth += scan::mask(|i| view[i] == view[i + 8]).count_ones();
    }
    fourth.max(eighth) > next + varied / 24 + 4
}
