//! Turns a segment into literals and matches. Costs are in sixteenths of a bit.

use std::ops::Range;

use super::WINDOW;
use super::chains::Chains;
use super::scan::{self, GROUP, match_end, match_start};
use super::tokens::{LONGEST_MATCH, SHORTEST_MATCH, Tokens};

/// The most bytes that one long repeat may add past the end of its segment.
const LONGEST_OVERRUN: usize = 1024 * LONGEST_MATCH;

/// Roughly, a match's two symbols and the extra bits of its distance.
#[inline(always)]
pub fn match_cost(distance: usize) -> i32 {
    140 + 16 * (distance | 1).ilog2() as i32
}

/// Finds only runs of one element of `width` bytes. Returns where the tokens end.
#[inline(always)]
pub fn runs(
    input: &[u8],
    segment: Range<usize>,
    width: usize,
    literal_cost: i32,
    tokens: &mut Tokens,
) -> usize {
    let shortest = if literal_cost > 80 { 3 } else { 4 };
    let (mut done, mut at) = (segment.start, segment.start.max(width));
    while at < segment.end {
        let Some(view) = input[at..].first_chunk::<GROUP>() else { break };
        let before = &input[at - width..][..GROUP];
        let same = scan::mask(|i| view[i] == before[i]);
        let starts = same & same >> 1 & same >> 2 & same >> (shortest - 1);
        if starts == 0 {
            at += GROUP - 3;
            continue;
        }
        let start = at + starts.trailing_zeros() as usize;
        let end = match_end(input, start, width, input.len().min(start + LONGEST_MATCH));
        tokens.push_literals(input, done, start);
        tokens.push_match(end - start, width);
        (done, at) = (end, end);
    }
    finish(input, done, segment.end, tokens)
}

#[derive(Clone, Copy)]
pub struct Match {
    pub start: usize,
    pub end: usize,
    pub distance: usize,
}

/// Finds matches at any distance, comparing each with up to `depth` rivals. Returns where the tokens end.
#[inline(always)]
pub fn matches(
    input: &[u8],
    segment: Range<usize>,
    chains: &Chains,
    literal_cost: i32,
    depth: u32,
    tokens: &mut Tokens,
) -> usize {
    let (mut done, mut at) = (segment.start, segment.start);
    loop {
        at = chains.next_repeat(at, segment.end);
        if at >= segment.end {
            return finish(input, done, segment.end, tokens);
        }
        let distance = chains.link(at);
        if distance > at {
            at += 1;
            continue;
        }
        let end = match_end(input, at, distance, input.len().min(at + LONGEST_MATCH));
        let first = Match { start: at, end, distance };
        if end - at < chains.gram() {
            at += 1;
            continue;
        }
        let best = improve(input, first, done, chains, literal_cost, depth);
        let length = best.end - best.start;
        if length < SHORTEST_MATCH || length as i32 * literal_cost < match_cost(best.distance) {
            at += 1;
            continue;
        }
        tokens.push_literals(input, done, best.start);
        tokens.push_match(length, best.distance);
        done = best.end;
        if length == LONGEST_MATCH {
            done = continue_repeat(input, done, best.distance, segment.end, tokens);
        }
        at = done;
    }
}

/// Looks for a match that reaches further than `best`. Any such match holds the gram that ends one byte past `best`,
/// so only that gram's chain is walked: it is far shorter than the first gram's, and most often empty. Rivals are
/// extended both ways, which also finds those that lazy matching would.
#[inline(always)]
fn improve(
    input: &[u8],
    mut best: Match,
    done: usize,
    chains: &Chains,
    literal_cost: i32,
    mut depth: u32,
) -> Match {
    let linked = chains.linked();
    let delay_cost = literal_cost * 14 / 16;
    'longer: while depth > 0 && best.end - best.start < LONGEST_MATCH {
        let tail = best.end + 1 - chains.gram();
        if best.end >= input.len().min(linked.end) || !chains.repeats(tail) {
            break;
        }
        // Where matches are long, one more byte of them is worth little.
        let byte_value = (literal_cost * 7 / 16).min(512 >> (best.end - best.start).ilog2());
        let reach = WINDOW.min(tail - linked.start);
        let mut distance = 0;
        while depth > 0 {
            depth -= 1;
            let step = chains.link(tail - distance);
            distance += step;
            if step == 0 || distance > reach {
                break;
            }
            let start = match_start(input, tail, distance, done.max(best.end.saturating_sub(LONGEST_MATCH)));
            if start > best.start + 2 {
                continue;
            }
            let end = match_end(input, tail, distance, input.len().min(start + LONGEST_MATCH));
            let gain = (end as i32).wrapping_sub(best.end as i32) * byte_value
                - (start as i32).wrapping_sub(best.start as i32) * delay_cost
                - (match_cost(distance) - match_cost(best.distance));
            if gain > 0 && end > best.end {
                best = Match { start, end, distance };
                continue 'longer;
            }
        }
        break;
    }
    best
}

/// Follows a repeat that is longer than one match, as runs where it can, for those take no extra bits.
#[inline(always)]
pub fn continue_repeat(
    input: &[u8],
    mut at: usize,
    distance: usize,
    segment_end: usize,
    tokens: &mut Tokens,
) -> usize {
    while at + LONGEST_MATCH <= input.len().min(segment_end + LONGEST_OVERRUN) {
        let end = at + LONGEST_MATCH;
        if match_end(input, at, 1, end) == end {
            tokens.push_match(LONGEST_MATCH, 1);
        } else if match_end(input, at, distance, end) == end {
            tokens.push_match(LONGEST_MATCH, distance);
        } else {
            break;
        }
        at = end;
    }
    at
}

#[inline(always)]
pub fn finish(input: &[u8], done: usize, end: usize, tokens: &mut Tokens) -> usize {
    if done < end {
        tokens.push_literals(input, done, end);
    }
    done.max(end)
}
