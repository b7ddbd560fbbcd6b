//! A set of byte ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// The most bytes to pass through memory at once.
pub const PIECE: usize = 256 << 10;

/// `range`, cut at the multiples of `unit`.
pub fn pieces(range: Range<u64>, unit: u64) -> impl DoubleEndedIterator<Item = Range<u64>> {
    let numbers = if range.is_empty() { 0..0 } else { range.start / unit..range.end.div_ceil(unit) };
    numbers.map(move |n| range.start.max(n * unit)..range.end.min((n + 1) * unit))
}

/// Ranges that neither overlap nor touch, as start and end.
#[derive(Clone, Default)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn all(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    /// The parts of the ranges that lie in `within`, last first.
    pub fn inside(&self, within: Range<u64>) -> Vec<Range<u64>> {
        let touched = self.0.range(..within.end).rev().take_while(|&(_, &end)| end > within.start);
        let parts = touched.map(|(&start, &end)| start.max(within.start)..end.min(within.end));
        parts.filter(|part| !part.is_empty()).collect()
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) =
            self.0.range(..range.end).next_back().filter(|(_, end)| **end > range.start)
        {
            if start < range.start {
                self.0.insert(start, range.start);
            } else {
                self.0.remove(&start);
            }
            if end > range.end {
                self.0.insert(range.end, end);
            }
        }
    }

    /// Adds a range that lies after all the others.
    pub fn push(&mut self, range: Range<u64>) {
        match self.0.last_entry() {
            Some(mut last) if *last.get() == range.start => *last.get_mut() = range.end,
            _ if range.is_empty() => {}
            _ => drop(self.0.insert(range.start, range.end)),
        }
    }
}
