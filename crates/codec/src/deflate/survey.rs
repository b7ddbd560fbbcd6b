//! Samples a segment to choose how to encode it. Costs are in sixteenths of a bit.

use std::ops::Range;

use super::chains::gram_length;
use super::effort::Effort;
use super::parse::match_cost;
use super::scan::{self, GROUP};
use super::{SEGMENT, Table, WINDOW, huffman};

/// One position in this many is an anchor.
const ANCHOR_SPACING: u32 = 32;
const ANCHOR_SLOTS: usize = 4096;
/// Too short to sample, and quick to search.
const SHORTEST_SURVEYED: usize = 512;
const SHORTEST_SAMPLED: usize = 128;

pub enum Method {
    /// Noise.
    Store,
    /// Huffman-coded literals, and runs of one element.
    Runs,
    /// A full search. The survey may have seen how far back the matches reach.
    Matches { earliest_source: Option<usize> },
}

pub struct Survey {
    pub method: Method,
    /// The mean cost of a byte outside runs, as a literal.
    pub literal_cost: i32,
    pub mostly_runs: bool,
    /// The bytes in an element, or 1 in a plane.
    pub width: usize,
}

/// Estimates what a search would save from the anchors alone: the positions whose next three bytes hash to zero.
/// Content picks them, so the copy of an anchor is an anchor too, and a small table finds it at any distance.
#[derive(Default)]
pub struct Surveyor {
    anchors: Table<u16, ANCHOR_SLOTS>,
    shuffled: bool,
    /// The end of the last segment.
    surveyed: usize,
}

impl Surveyor {
    pub fn reset(&mut self, input_length: usize, shuffled: bool) {
        (self.shuffled, self.surveyed) = (shuffled, 0);
        if input_length >= SHORTEST_SURVEYED {
            self.anchors.0.fill(0);
        }
    }

    #[inline(always)]
    pub fn survey(&mut self, input: &[u8], segment: Range<usize>, effort: &Effort) -> Survey {
        if input.len() < SHORTEST_SAMPLED {
            // The fixed code will serve, and its literals take a byte.
            return Survey {
                method: Method::Matches { earliest_source: None },
                literal_cost: 128,
                mostly_runs: false,
                width: 1,
            };
        }
        let width = if self.shuffled { 1 } else { element_width(&input[segment.start / 8 * 8..segment.end]) };
        let sample = Sample::new(&input[segment.clone()], width);
        let literal_cost = sample.literal_cost();
        // The anchors must also cover what a long match passed over, or what another piece encodes.
        let missed =
            std::mem::replace(&mut self.surveyed, segment.end).max(segment.start.saturating_sub(WINDOW));
        for start in (missed..(segment.start + 1).saturating_sub(SEGMENT)).step_by(SEGMENT) {
            self.probe(input, start..start + SEGMENT, width, literal_cost, |_, _| 0);
        }
        if width > 1 {
            // Only noisy numbers may go unsearched. In regular ones, short matches become cheaper than they look.
            let is_noisy =
                segment.len() >= SHORTEST_SURVEYED && sample.varied * 8 >= sample.words && literal_cost >= 80;
            let is_futile = is_noisy && {
                // The high bytes, which repeat most, are also the cheapest literals.
                let costs = sample.costs();
                let found = self.probe(input, segment.clone(), width, literal_cost, |bytes, length| {
                    (0..8)
                        .map(|i| if i < length { costs[usize::from((bytes >> (8 * i)) as u8)] } else { 0 })
                        .sum::<i32>()
                });
                found.saving
                    <= (segment.len() - found.run_bytes) as i32 * literal_cost / 1024 * effort.tolerance(true)
            };
            return Survey {
                method: if is_futile { Method::Runs } else { Method::Matches { earliest_source: None } },
                // Once matches have taken the regular bytes, the literals that remain are noise, and rare.
                literal_cost: 152,
                mostly_runs: false,
                width,
            };
        }
        let mostly_runs = sample.varied * 2 < sample.words;
        let search =
            Survey { method: Method::Matches { earliest_source: None }, literal_cost, mostly_runs, width: 1 };
        if segment.len() < SHORTEST_SURVEYED || literal_cost < 40 || sample.varied * 4 < sample.words {
            return search;
        }
        let found = self.probe(input, segment.clone(), 1, literal_cost, |_, length| length * literal_cost);
        let size = (segment.len() - found.run_bytes) as i32 * literal_cost;
        let method = if found.saving > size / 1024 * effort.tolerance(false) {
            Method::Matches { earliest_source: (!found.blind).then_some(found.earliest_source) }
        } else if found.run_bytes * 256 < segment.len() && sample.is_noise() {
            Method::Store
        } else {
            Method::Runs
        };
        Survey { method, literal_cost, mostly_runs, width: 1 }
    }

    /// `cost_of` gives the cost as literals of so many of a word's first bytes.
    #[inline(always)]
    fn probe(
        &mut self,
        input: &[u8],
        segment: Range<usize>,
        width: usize,
        literal_cost: i32,
        cost_of: impl Fn(u64, i32) -> i32,
    ) -> Findings {
        let mut found = Findings { saving: 0, run_bytes: 0, earliest_source: segment.start, blind: false };
        let mut anchors = [0u16; 1024 + GROUP];
        let (mut count, mut barren) = (0, 0);
        for at in segment.clone().step_by(GROUP) {
            let Some(view) = input[at..].first_chunk::<{ GROUP + 8 }>() else { break };
            let later = &view[width..][..GROUP];
            let same = scan::mask(|i| view[i] == later[i]);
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
                let saving = (cost_of(here, length) - match_cost(distance)).clamp(0, literal_cost);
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

/// The bytes of evenly spread words, except words in a run of one element.
struct Sample {
    counts: [u32; 256],
    words: u32,
    varied: u32,
}

impl Sample {
    #[inline(always)]
    fn new(segment: &[u8], width: usize) -> Self {
        let mut sample = Self { counts: [0; 256], words: 0, varied: 0 };
        let words = segment.as_chunks::<8>().0;
        // An odd step does not fall in with rows whose length is a power of two.
        for (at, word) in words.iter().enumerate().step_by((words.len() / 112) | 1) {
            let value = u64::from_le_bytes(*word);
            sample.words += 1;
            if if width == 1 { value != value.rotate_left(8) } else { words.get(at + 1) != Some(word) } {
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

    /// The cost of each byte as a literal.
    #[inline(always)]
    fn costs(&self) -> [i32; 256] {
        let (mut costs, whole) = ([0; 256], huffman::log2(16 * self.varied + 256));
        for (cost, count) in costs.iter_mut().zip(&self.counts) {
            *cost = (whole - huffman::log2(2 * count + 1)) as i32 / 64;
        }
        costs
    }

    /// A chi-squared test: would a Huffman code save less than about half a percent?
    #[inline(always)]
    fn is_noise(&self) -> bool {
        let total = 8 * self.varied;
        let squares: u32 = self.counts.iter().map(|count| count * count).sum();
        256 * squares < total * (total + 255 + total / 12)
    }
}

/// 2, 4 or 8 if bytes equal those so many places on clearly more often than they equal the next, and otherwise 1.
#[inline(always)]
fn element_width(segment: &[u8]) -> usize {
    let (mut varied, mut next, mut second, mut fourth, mut eighth) = (0, 0, 0, 0, 0);
    // The same for the highest bytes of doubles alone, without their signs.
    let (mut doubles, mut exponents, mut others) = (0, 0, 0);
    for view in segment.windows(GROUP + 8).step_by(5 * GROUP) {
        let view: &[u8; GROUP + 8] = view.try_into().expect("a whole window");
        let same = scan::mask(|i| view[i] == view[i + 1]);
        varied += same.count_zeros();
        next += same.count_ones();
        let alike = scan::mask(|i| (view[i] ^ view[i + 8]) & 0x7f == 0);
        doubles += 8;
        exponents += (alike & 0x8080_8080_8080_8080).count_ones();
        others += (alike & 0x0808_0808_0808_0808).count_ones();
        second += scan::mask(|i| view[i] == view[i + 2]).count_ones();
        fourth += scan::mask(|i| view[i] == view[i + 4]).count_ones();
        eighth += scan::mask(|i| view[i] == view[i + 8]).count_ones();
    }
    if exponents > others + doubles / 4 + 4 {
        8
    } else if fourth.max(eighth) <= next + varied / 24 + 4 {
        1
    } else if eighth > fourth + varied / 24 {
        8
    } else if fourth > second + varied / 24 {
        4
    } else {
        2
    }
}
