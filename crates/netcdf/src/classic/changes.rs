//! What a transaction does to the places that the last commit covers. It waits in memory, or in the log's body.

use std::collections::BTreeMap;
use std::ops::Range;

use esker_error::Result;
use esker_store::Store;
use xxhash_rust::xxh3::xxh3_64;

use super::ranges::{PIECE, pieces};
use super::shift::{Shift, Source, overlap, part};
use super::trailer::{SECTOR, Trailer, read_padded};

/// The bytes that a pair of checksums takes.
const SUMS: u64 = 16;

/// Bytes of the file, and where in the body their new values begin.
pub type Run = (Range<u64>, u64);

#[derive(Default)]
pub struct Changes {
    /// The runs by their starts. Their offsets are those after the move.
    runs: BTreeMap<u64, (u64, u64)>,
    /// The first bytes of the body, which the file lacks until the commit.
    pub held: Vec<u8>,
    /// The body's length.
    pub len: u64,
    pub shift: Option<Shift>,
}

impl Changes {
    pub fn count(&self) -> usize {
        self.runs.len()
    }

    pub fn runs(&self) -> impl DoubleEndedIterator<Item = Run> {
        self.runs.iter().map(|(&start, &(end, at))| (start..end, at))
    }

    /// Exchanges its runs for those of `other`.
    pub fn set_runs(&mut self, mut other: Self) -> Self {
        std::mem::swap(&mut self.runs, &mut other.runs);
        other
    }

    /// The parts of the runs that lie in `within`, last first.
    pub fn inside(&self, within: Range<u64>) -> impl Iterator<Item = Run> {
        self.runs.range(..within.end).rev().map_while(move |(&start, &(end, at))| {
            overlap(&(start..end), &within).map(|both| (both.clone(), at + (both.start - start)))
        })
    }

    /// The last part of `within` that no run covers.
    pub fn last_gap(&self, within: Range<u64>) -> Option<Range<u64>> {
        let mut gap = within.clone();
        for (run, _) in self.inside(within) {
            if run.end < gap.end {
                return Some(run.end..gap.end);
            }
            gap.end = run.start;
        }
        Some(gap).filter(|gap| !gap.is_empty())
    }

    /// Adds a run that overlaps no other.
    pub fn insert(&mut self, (bytes, at): Run) {
        match self.runs.range_mut(..bytes.start).next_back() {
            Some((start, (end, first))) if *end == bytes.start && *first + (*end - start) == at => {
                *end = bytes.end
            }
            _ => drop(self.runs.insert(bytes.start, (bytes.end, at))),
        }
    }

    /// Drops what lies past `end`.
    pub fn cut(&mut self, end: u64) {
        self.runs.split_off(&end);
        self.runs.values_mut().next_back().into_iter().for_each(|last| last.0 = last.0.min(end));
    }

    /// Reads the body, which begins at `start` in `store`.
    pub fn read_body(&self, store: &dyn Store, start: u64, at: u64, out: &mut [u8]) -> Result<()> {
        let held = self.held.get(at as usize..).unwrap_or_default();
        let (early, late) = out.split_at_mut(held.len().min(out.len()));
        early.copy_from_slice(&held[..early.len()]);
        if late.is_empty() { Ok(()) } else { store.read_at(start + at + early.len() as u64, late) }
    }

    /// Reads the runs, and what lies between them from `below`.
    pub fn read(
        &self,
        store: &dyn Store,
        start: u64,
        offset: u64,
        out: &mut [u8],
        below: Source<'_>,
    ) -> Result<()> {
        let wanted = offset..offset + out.len() as u64;
        if self.last_gap(wanted.clone()).is_some() {
            below(offset, out)?;
        }
        self.inside(wanted)
            .try_for_each(|(run, at)| self.read_body(store, start, at, part(out, offset, &run)))
    }

    /// Reads the file as the move leaves it, from a store in which nothing before `offset`'s window has moved.
    pub fn read_moved(&self, store: &dyn Store, offset: u64, out: &mut [u8]) -> Result<()> {
        let stored = |offset, out: &mut [u8]| read_padded(store, offset, out);
        match &self.shift {
            Some(shift) => shift.read(offset, out, &stored),
            None => stored(offset, out),
        }
    }

    /// The runs in parts that fit in memory, the last first.
    pub fn parts(&self) -> impl Iterator<Item = Run> {
        self.runs().rev().flat_map(|(run, at)| {
            pieces(run.clone(), PIECE as u64)
                .rev()
                .map(move |piece| (piece.clone(), at + (piece.start - run.start)))
        })
    }

    /// How many bytes [`Self::sums`] gives.
    pub fn sums_len(&self) -> u64 {
        self.runs().map(|(run, _)| (run.end.div_ceil(SECTOR) - run.start / SECTOR) * SUMS).sum()
    }

    /// Gives, a part at a time, two checksums for each sector of the runs: of the store's bytes, and of the new ones.
    pub fn sums(
        &self,
        store: &dyn Store,
        start: u64,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut old, mut new, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        for (run, at) in self.parts() {
            old.resize((run.end - run.start) as usize, 0);
            new.resize(old.len(), 0);
            read_padded(store, run.start, &mut old)?;
            self.read_body(store, start, at, &mut new)?;
            for sector in pieces(run.clone(), SECTOR) {
                sums.extend(
                    [&mut old, &mut new].map(|it| xxh3_64(part(it, run.start, &sector)).to_le_bytes()),
                );
            }
            if sums.len() * 8 >= PIECE {
                take(std::mem::take(&mut sums).as_flattened())?;
            }
        }
        take(sums.as_flattened())
    }

    /// Whether the body is whole, and each sector of the runs is as the commit found it or as it leaves it.
    /// The checksums follow the changes' own part of the log.
    pub fn are_current(&self, store: &dyn Store, log: &Trailer) -> Result<bool> {
        let (mut at, mut all) = (log.changes.at + log.changes.len, true);
        if !log.holds(at, self.sums_len()) {
            return Ok(false);
        }
        self.sums(store, log.start, |found| {
            let mut logged = vec![0; found.len()];
            store.read_at(log.start + at, &mut logged)?;
            at += found.len() as u64;
            all &= found.chunks(SUMS as usize).zip(logged.chunks(SUMS as usize)).all(|(found, logged)| {
                found[8..] == logged[8..] && (found[..8] == logged[..8] || found[..8] == logged[8..])
            });
            Ok(())
        })?;
        Ok(all || cfg!(fuzzing))
    }

    pub fn encode(&self) -> Vec<u64> {
        let mut words = vec![self.runs.len() as u64];
        words.extend(self.runs().flat_map(|(run, at)| [run.start, run.end, at]));
        self.shift.iter().for_each(|shift| shift.encode(&mut words));
        words
    }

    /// The changes that a log has, if it has any and they are possible.
    pub fn of(store: &dyn Store, log: &Trailer) -> Result<Option<Self>> {
        Ok(log.read(store, log.changes)?.and_then(|words| {
            let (mut new, mut words, mut last) = (Self::default(), words.peekable(), 0);
            for _ in 0..words.next()? {
                let (start, end, at) = (words.next()?, words.next()?, words.next()?);
                (last <= start && start < end && end <= log.start && log.holds(at, end - start))
                    .then_some(())?;
                new.runs.insert(start, (end, at));
                last = end;
            }
            if words.peek().is_some() {
                let has_slots =
                    log.stride > 0 && log.holds(log.changes.at + log.changes.len, log.stride.checked_mul(2)?);
                let has_window =
                    log.window <= log.moved && log.moved <= log.start && log.holds(log.slot, log.window);
                (has_slots && has_window).then_some(())?;
                new.shift = Some(Shift::decode(&mut words, log.start)?);
            }
            Some(new)
        }))
    }
}
