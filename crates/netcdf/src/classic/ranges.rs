//! A set of byte ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges that neither overlap nor touch, as start and end.
#[derive(Clone, Default)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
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
