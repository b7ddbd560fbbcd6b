//! A greedy matcher for data that is nearly all long repeats. It hashes only where a token starts, so its time follows
//! the tokens and not the bytes. It misses much, and is used only while such data is a small part of the stream.

use std::ops::Range;

use super::parse::{continue_repeat, finish};
use super::scan::{self, match_end};
use super::tokens::{LONGEST_MATCH, Tokens};
use super::{Table, WINDOW};

const SLOTS: usize = 4096;

#[derive(Default)]
pub struct Skimmer {
    seen: Table<u16, SLOTS>,
    /// The last distance other than 1, which is most often the length of a row. Zero until the first use.
    stride: usize,
}

impl Skimmer {
    pub fn reset(&mut self) {
        self.stride = 0;
    }

    /// Returns where the tokens end.
    #[inline(always)]
    pub fn parse(&mut self, input: &[u8], segment: Range<usize>, tokens: &mut Tokens) -> usize {
        if self.stride == 0 {
            self.seen.0.fill(0);
            self.stride = 1;
        }
        let (mut done, mut at) = (segment.start, segment.start.max(1));
        let end = segment.end.min(input.len().saturating_sub(8));
        while at < end {
            let here = scan::word(input, at);
            let hash = here.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2());
            let seen = std::mem::replace(&mut self.seen.0[hash as usize], at as u16);
            let hashed = usize::from((at as u16).wrapping_sub(seen)).clamp(1, WINDOW.min(at));
            let limit = input.len().min(at + LONGEST_MATCH);
            // A run is cheaper than any other match, so the others must be longer by a margin.
            let run = match_end(input, at, 1, limit);
            let by_hash = (match_end(input, at, hashed, limit), hashed);
            let by_stride = (match_end(input, at, self.stride, limit), self.stride);
            let far = if by_hash.0 > by_stride.0 { by_hash } else { by_stride };
            let (match_end, distance) = if far.0 > run + 3 { far } else { (run, 1) };
            if match_end < at + 3 {
                at += 1;
                continue;
            }
            self.stride = if distance > 1 { distance } else { self.stride };
            tokens.push_literals(input, done, at);
            tokens.push_match(match_end - at, distance);
            done = match_end;
            if match_end - at == LONGEST_MATCH {
                done = continue_repeat(input, done, distance, segment.end, tokens);
            }
            at = done;
        }
        finish(input, done, segment.end, tokens)
    }
}
