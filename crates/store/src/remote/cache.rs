//! What a remote store has in memory: recent blocks, and the batches that calls are holding.

use std::collections::BTreeSet;
use std::hash::RandomState;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use lru::LruCache;

use crate::GAP;

pub const BLOCK: u64 = 32 << 10;
/// A miss fetches at least this much, which takes less time than the round trip.
const LEAST_AHEAD: u64 = 128 << 10;
pub const MOST_AHEAD: u64 = 8 << 20;
const BUDGET: u64 = 32 << 20;

/// Bytes by their offset, in order.
#[derive(Default)]
pub struct Pieces(pub Vec<(u64, Bytes)>);

impl Pieces {
    /// The rest of the piece that `offset` lies in.
    pub fn from(&self, offset: u64) -> Option<Bytes> {
        let (start, bytes) = self.0[..self.0.partition_point(|(start, _)| *start <= offset)].last()?;
        (offset - start < bytes.len() as u64).then(|| bytes.slice((offset - start) as usize..))
    }
}

pub struct Cache {
    blocks: LruCache<u64, Bytes, RandomState>,
    held: Vec<Weak<Pieces>>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { blocks: LruCache::unbounded_with_hasher(RandomState::new()), held: Vec::new() }
    }
}

impl Cache {
    /// Some bytes from `offset` on, if they are in memory.
    pub fn from(&mut self, offset: u64) -> Option<Bytes> {
        let held = self.held.iter().rev().find_map(|pieces| pieces.upgrade()?.from(offset));
        held.or_else(|| Some(self.blocks.get(&(offset / BLOCK))?.slice((offset % BLOCK) as usize..)))
    }

    /// `bytes` are whole blocks, but for the file's last.
    pub fn insert(&mut self, offset: u64, bytes: &[u8]) {
        for (number, block) in (offset / BLOCK..).zip(bytes.chunks(BLOCK as usize)) {
            // A copy, since a slice would keep the whole response alive.
            self.blocks.put(number, Bytes::copy_from_slice(block));
            if self.blocks.len() as u64 > BUDGET / BLOCK {
                self.blocks.pop_lru();
            }
        }
    }

    /// Serves reads from `pieces` for as long as another owns them.
    pub fn watch(&mut self, pieces: &Arc<Pieces>) {
        self.held.retain(|pieces| pieces.strong_count() > 0);
        self.held.push(Arc::downgrade(pieces));
    }

    /// The blocks under `ranges` that are not here, in order, but no more than half of what the cache holds.
    pub fn missing(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        let numbers = ranges.into_iter().flat_map(|range| range.start / BLOCK..range.end.div_ceil(BLOCK));
        let numbers: BTreeSet<u64> = numbers.filter(|number| !self.blocks.contains(number)).collect();
        let (mut total, mut end) = (0, 0);
        let fits = |block: &Range<u64>| {
            // A short gap is fetched too.
            total += BLOCK + Some(block.start - end).filter(|&gap| gap <= GAP).unwrap_or(0);
            end = block.end;
            total <= BUDGET / 2
        };
        numbers.into_iter().map(|number| number * BLOCK..(number + 1) * BLOCK).take_while(fits).collect()
    }

    /// Whether it holds half of a file that would fit whole. The rest then costs less than asking piece by piece.
    pub fn has_half_of(&self, size: u64) -> bool {
        size <= BUDGET / 2 && 2 * BLOCK * self.blocks.len() as u64 >= size
    }

    /// The blocks to fetch for `wanted`. As many bytes follow as lie cached just before it, so the requests of
    /// a reader that moves forward double in size, however many such readers there are.
    pub fn read_ahead(&self, wanted: Range<u64>) -> Range<u64> {
        let (first, needed) = (wanted.start / BLOCK, wanted.end.div_ceil(BLOCK));
        let cached = |number: &u64| self.blocks.contains(number);
        let behind = (0..first).rev().take((MOST_AHEAD / BLOCK) as usize).take_while(cached).count() as u64;
        let furthest = needed.max(first + behind.max(LEAST_AHEAD / BLOCK));
        first * BLOCK..(needed..furthest).find(cached).unwrap_or(furthest) * BLOCK
    }
}
