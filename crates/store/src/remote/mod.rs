//! A store behind a URL: small reads go through a cache of blocks, and batches are fetched together.

mod cache;
pub mod network;
#[cfg(test)]
mod tests;

use std::iter::once;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use esker_error::Result;
use parking_lot::Mutex;

use crate::window::{GAP, WINDOW};
use crate::{Held, Store};
use cache::{BLOCK, Cache, MOST_AHEAD, Pieces};

/// The first request takes this much, which is all the metadata of many files.
const FIRST: u64 = 256 << 10;
/// How far past an expected offset its reads are taken to go.
const EXPECTED: u64 = 16 << 10;
/// A batch is cut into four requests, so that it travels on several connections, but of these sizes.
const REQUEST: Range<u64> = 2 << 20..16 << 20;
/// Ranges of this size, on average, can be asked for in lists. Those this near each other are then one.
const SCRAP: u64 = 16 << 10;
const NEAR: u64 = 256;
/// Only a batch of more requests or bytes than these is worth asking the server whether it takes lists.
const ROUND: (usize, u64) = (32, 8 << 20);

/// One version of an object. Fetches each range by one request, concurrently.
type Fetch = Box<dyn Fn(&[Range<u64>]) -> Result<Vec<Bytes>> + Send + Sync>;
/// The same by a few requests for many ranges each, if that works.
type Gather = Box<dyn Fn(&[Range<u64>]) -> Result<Option<Vec<Bytes>>> + Send + Sync>;

struct Remote {
    url: PathBuf,
    size: u64,
    version: String,
    fetch: Fetch,
    gather: Gather,
    takes_lists: OnceLock<bool>,
    cache: Mutex<Cache>,
}

pub(crate) fn open(url: &Path) -> Result<Arc<dyn Store>> {
    // The connections belong to the process.
    let _busy = crate::hold_forks();
    let (size, version, first, fetch, gather) = network::connect(url, FIRST)?;
    Ok(Arc::new(Remote { version, gather, ..Remote::new(url, size, &first, fetch) }))
}

/// The ranges in order, joined over gaps of up to `gap`.
fn merged(mut ranges: Vec<Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let near = next.start <= kept.end + gap;
        if near {
            kept.end = kept.end.max(next.end);
        }
        near
    });
    ranges
}

fn total(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// The requests that fetch `ranges`, in order.
fn requests(ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let ranges = merged(ranges, GAP);
    let most = total(&ranges).div_ceil(4).clamp(REQUEST.start, REQUEST.end);
    let cut = |Range { start, end }: Range<u64>| {
        // A little more than the usual size is better than one more request.
        let step = (end - start).div_ceil(((end - start + most / 2) / most).max(1)).next_multiple_of(BLOCK);
        (start..end).step_by(step as usize).map(move |at| at..end.min(at + step))
    };
    ranges.into_iter().flat_map(cut).collect()
}

impl Remote {
    fn new(url: &Path, size: u64, first: &[u8], fetch: Fetch) -> Self {
        let mut cache = Cache::default();
        cache.insert(0, first);
        let (url, gather): (_, Gather) = (url.to_owned(), Box::new(|_| Ok(None)));
        Self {
            url,
            size,
            version: String::new(),
            fetch,
            gather,
            takes_lists: OnceLock::new(),
            cache: Mutex::new(cache),
        }
    }

    fn pieces(&self, ranges: Vec<Range<u64>>) -> Result<Pieces> {
        let (requests, _busy) = (requests(ranges), crate::hold_forks());
        let bodies = (self.fetch)(&requests).map_err(|error| error.in_file(self.name()))?;
        Ok(Pieces(requests.iter().map(|range| range.start).zip(bodies).collect()))
    }

    /// As [`Self::pieces`], but many small ranges go in lists, and without their gaps, if the server takes those.
    fn batch(&self, ranges: Vec<Range<u64>>) -> Result<Pieces> {
        let ranges = merged(ranges, NEAR);
        let plain = requests(ranges.clone());
        let is_costly = plain.len() > ROUND.0 || total(&plain) > ROUND.1;
        let is_better = is_costly || (plain.len() > 1 && self.takes_lists.get().is_some());
        if is_better && ranges.len() > 1 && total(&ranges) <= SCRAP * ranges.len() as u64 && self.gathers()? {
            let _busy = crate::hold_forks();
            if let Some(bodies) = (self.gather)(&ranges)? {
                return Ok(Pieces(ranges.iter().map(|range| range.start).zip(bodies).collect()));
            }
        }
        self.pieces(ranges)
    }

    /// Fetches the start of `wanted`, which is not in memory, and returns the bytes from there on.
    fn miss(&self, wanted: Range<u64>) -> Result<Pieces> {
        if wanted.end - wanted.start > MOST_AHEAD {
            return self.pieces(once(wanted.start..wanted.end.min(wanted.start + WINDOW)).collect());
        }
        let cache = self.cache.lock();
        let rest = cache.has_half_of(self.size).then(|| cache.missing(once(0..self.size)));
        let ranges = once(cache.read_ahead(wanted)).chain(rest.into_iter().flatten()).collect();
        drop(cache);
        self.fetch_blocks(ranges)
    }

    /// Fetches ranges of whole blocks into the cache.
    fn fetch_blocks(&self, mut ranges: Vec<Range<u64>>) -> Result<Pieces> {
        ranges.iter_mut().for_each(|range| range.end = range.end.min(self.size));
        let pieces = self.pieces(ranges)?;
        let mut cache = self.cache.lock();
        pieces.0.iter().for_each(|(start, bytes)| cache.insert(*start, bytes));
        Ok(pieces)
    }
}

impl Store for Remote {
    fn name(&self) -> String {
        crate::shown(&self.url)
    }

    fn url(&self) -> Option<&Path> {
        Some(&self.url)
    }

    fn size(&self) -> Result<u64> {
        Ok(self.size)
    }

    fn version(&self) -> Result<String> {
        Ok(self.version.clone())
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let len = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (mut done, mut fetched) = (0, Pieces::default());
        while done < len {
            let at = offset + done as u64;
            if let Some(bytes) = fetched.from(at).or_else(|| self.cache.lock().from(at)) {
                let part = bytes.len().min(len - done);
                buffer[done..done + part].copy_from_slice(&bytes[..part]);
                done += part;
            } else {
                drop(fetched);
                fetched = self.miss(at..offset + len as u64)?;
            }
        }
        Ok(len)
    }

    fn gathers(&self) -> Result<bool> {
        if self.takes_lists.get().is_none() && self.size > FIRST {
            let _busy = crate::hold_forks();
            let _ = self.takes_lists.set((self.gather)(&[0..1, FIRST / 2..FIRST / 2 + 1])?.is_some());
        }
        Ok(self.takes_lists.get() == Some(&true))
    }

    fn expect(&self, offsets: &[u64]) -> Result<()> {
        let spans = offsets.iter().filter(|&&at| at < self.size).map(|&at| at..self.size.min(at + EXPECTED));
        let missing = self.cache.lock().missing(spans);
        if missing.is_empty() { Ok(()) } else { self.fetch_blocks(missing).map(drop) }
    }

    fn expect_front(&self, end: u64) -> Result<()> {
        let missing = self.cache.lock().missing(once(0..end.min(self.size).min(2 * MOST_AHEAD)));
        let (Some(first), Some(last)) = (missing.first(), missing.last()) else { return Ok(()) };
        let (range, _busy) = (first.start..last.end.min(self.size), crate::hold_forks());
        let bodies =
            (self.fetch)(std::slice::from_ref(&range)).map_err(|error| error.in_file(self.name()))?;
        bodies.iter().for_each(|bytes| self.cache.lock().insert(range.start, bytes));
        Ok(())
    }

    fn hold(&self, ranges: &[Range<u64>]) -> Result<Held> {
        let (mut missing, mut present) = (Vec::new(), Vec::new());
        let mut cache = self.cache.lock();
        for range in ranges {
            let (mut at, end) = (range.start, range.end.min(self.size));
            while at < end
                && let Some(mut bytes) = cache.from(at)
            {
                bytes.truncate((end - at) as usize);
                let len = bytes.len() as u64;
                present.push((at, bytes));
                at += len;
            }
            missing.extend((at < end).then_some(at..end));
        }
        drop(cache);
        // Whoever reads one small piece after another is better served by the cache's read-ahead.
        let fetched = match &missing[..] {
            [] => Pieces::default(),
            [only] if only.end - only.start <= MOST_AHEAD / 4 => self.miss(only.clone())?,
            _ => self.batch(missing)?,
        };
        present.sort_by_key(|(start, _)| *start);
        let held = [fetched, Pieces(present)].map(Arc::new);
        held.iter().for_each(|pieces| self.cache.lock().watch(pieces));
        Ok(Some(Arc::new(held)))
    }
}
