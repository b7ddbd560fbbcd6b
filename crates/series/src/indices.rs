//! Sets of iteration numbers. Numbers that rise evenly take no more memory than one does.

use std::collections::BTreeMap;

/// Numbers `stride` apart, which lie in steps that follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub first: u64,
    pub stride: u64,
    pub count: u64,
    pub step: u64,
}

impl Run {
    pub fn single(index: u64, step: u64) -> Self {
        Self { first: index, stride: 1, count: 1, step }
    }

    pub fn last(&self) -> u64 {
        self.first + self.stride * (self.count - 1)
    }

    /// Takes in one more number, if it carries on the run.
    pub fn extend(&mut self, index: u64, step: u64) -> bool {
        let gap = index.saturating_sub(self.last());
        let fits = gap > 0 && (self.count == 1 || gap == self.stride) && step == self.step + self.count;
        if fits {
            (self.stride, self.count) = (gap, self.count + 1);
        }
        fits
    }

    /// How many of the numbers are below `index`.
    fn below(&self, index: u64) -> u64 {
        index.saturating_sub(self.first).div_ceil(self.stride).min(self.count)
    }

    /// The run without its first `count` numbers, if any are left.
    fn skip(self, count: u64) -> Option<Self> {
        (count < self.count).then(|| Self {
            first: self.first + count * self.stride,
            count: self.count - count,
            step: self.step + count,
            ..self
        })
    }
}

/// Each number has a step, which means something only in a variable-based series.
#[derive(Clone, Debug, Default)]
pub struct Indices {
    /// By first number. No run reaches into another.
    runs: BTreeMap<u64, Run>,
    len: u64,
}

impl Indices {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn last(&self) -> Option<u64> {
        self.runs.last_key_value().map(|(_, run)| run.last())
    }

    /// The number that would carry on the last run.
    pub(crate) fn likely_next(&self) -> Option<u64> {
        self.runs.last_key_value().and_then(|(_, run)| run.last().checked_add(run.stride))
    }

    /// The rest of the run that holds the least number from `index` on.
    fn run_from(&self, index: u64) -> Option<Run> {
        let around = self.runs.range(..=index).next_back().and_then(|(_, run)| run.skip(run.below(index)));
        around.or_else(|| self.runs.range(index..).next().map(|(_, run)| *run))
    }

    /// The least number that is greater than `index`, or the least of all.
    pub fn after(&self, index: Option<u64>) -> Option<u64> {
        self.run_from(index.map_or(Some(0), |index| index.checked_add(1))?).map(|run| run.first)
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.runs.values().flat_map(|run| (0..run.count).map(|n| run.first + n * run.stride))
    }

    pub(crate) fn step_of(&self, index: u64) -> Option<u64> {
        self.run_from(index).filter(|run| run.first == index).map(|run| run.step)
    }

    pub fn contains(&self, index: u64) -> bool {
        self.last() >= Some(index) && self.step_of(index).is_some()
    }

    pub(crate) fn insert(&mut self, index: u64) {
        let step = self.runs.last_key_value().map_or(0, |(_, run)| run.step + run.count);
        self.insert_at(index, step);
    }

    /// Adds a number, or moves it to another step.
    pub(crate) fn insert_at(&mut self, index: u64, step: u64) {
        if !self.runs.last_entry().is_some_and(|mut last| last.get_mut().extend(index, step)) {
            self.remove(index);
            self.runs.insert(index, Run::single(index, step));
        }
        self.len += 1;
    }

    pub(crate) fn insert_run(&mut self, run: Run) {
        if self.last() < Some(run.first) {
            self.len += run.count;
            self.runs.insert(run.first, run);
        } else {
            (0..run.count).for_each(|n| self.insert_at(run.first + n * run.stride, run.step + n));
        }
    }

    /// Removes a number if it is there. Either way, no run reaches across it afterwards.
    pub(crate) fn remove(&mut self, index: u64) {
        let Some((_, &run)) = self.runs.range(..=index).next_back() else { return };
        let count = run.below(index);
        let Some(mut rest) = run.skip(count).map(Some) else { return };
        if let Some(found) = rest.filter(|rest| rest.first == index) {
            (rest, self.len) = (found.skip(1), self.len - 1);
        }
        self.runs.remove(&run.first);
        let parts = [(count > 0).then_some(Run { count, ..run }), rest];
        self.runs.extend(parts.into_iter().flatten().map(|part| (part.first, part)));
    }
}

impl FromIterator<u64> for Indices {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let (mut numbers, mut indices) = (Vec::from_iter(numbers), Self::default());
        numbers.sort_unstable();
        numbers.into_iter().for_each(|index| indices.insert(index));
        indices
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_numbers_make_one_run() {
        let indices: Indices = (0..10_000).map(|n| 7 + 50 * n).collect();
        assert_eq!((indices.runs.len(), indices.len(), indices.step_of(507)), (1, 10_000, Some(10)));
    }

    #[test]
    fn it_agrees_with_a_map() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut indices, mut model) = (Indices::default(), BTreeMap::new());
            let (base, mut step) = (if seed % 2 == 0 { 0 } else { u64::MAX - 90 }, 0);
            for _ in 0..20 {
                let (first, stride, count) = (base + random.u64(..=60), random.u64(1..=5), random.u64(1..=7));
                let numbers = (0..count).map(|n| (first + n * stride, step + n));
                match random.u8(..3) {
                    0 => numbers.for_each(|(index, _)| {
                        indices.remove(index);
                        model.remove(&index);
                    }),
                    1 => model.extend(numbers.inspect(|&(index, step)| indices.insert_at(index, step))),
                    _ => {
                        indices.insert_run(Run { first, stride, count, step });
                        model.extend(numbers);
                    }
                }
                step += count;
                assert!(indices.iter().eq(model.keys().copied()) && indices.len() == model.len() as u64);
                for index in base..=base + 90 {
                    assert_eq!(indices.step_of(index), model.get(&index).copied());
                    assert_eq!(indices.after(Some(index)), model.keys().copied().find(|&n| n > index));
                }
            }
        }
    }
}
