//! The process's decoded chunks: a cache for each file, and one budget for them all.
//!
//! The files share only counters and a list that grows without a lock. A file that overdraws the budget takes out
//! the process's oldest chunks, and passes over any file that is busy.

use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use esker_array::parse_size;
use esker_error::{Result, error};
use foldhash::fast::FixedState;
use lru::LruCache;

use crate::process_id;

const USUAL_BUDGET: usize = 256 << 20;
/// What an entry takes beside its chunk.
const OVERHEAD: usize = 96;

static POOL: Pool = Pool::new();

/// Names a chunk within its file: by its address, or by its subfile, offset and type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64, u64, u64);

impl From<u64> for Key {
    fn from(address: u64) -> Self {
        Self(address, 0, 0)
    }
}

impl From<[u64; 3]> for Key {
    fn from([subfile, offset, element]: [u64; 3]) -> Self {
        Self(offset, subfile, element)
    }
}

type Chunk = Arc<Vec<u8>>;
/// Each chunk with the pool's clock at its last use.
type Entries = LruCache<Key, (Chunk, u64), FixedState>;

fn weight(chunk: &Chunk) -> usize {
    chunk.len() + OVERHEAD
}

fn no_entries() -> Entries {
    LruCache::unbounded_with_hasher(FixedState::default())
}

struct Pool {
    /// The sum of the shares' weights.
    used: AtomicUsize,
    /// Counts insertions.
    clock: AtomicU64,
    /// Shares are never freed. One that a file gives up waits for the next.
    first: AtomicPtr<Share>,
}

/// One file's chunks.
struct Share {
    next: AtomicPtr<Share>,
    is_taken: AtomicBool,
    /// The process that has the entries to itself, or 0. After a fork it can be the parent.
    holder: AtomicU32,
    entries: UnsafeCell<Entries>,
    /// What the entries weigh, and how much of that the pool counts.
    weight: AtomicUsize,
    counted: AtomicUsize,
    /// The last use of the oldest entry, or `u64::MAX` if the pool counts none.
    oldest: AtomicU64,
}

// SAFETY: only a `Guard` reaches the entries, and `holder` allows one at a time.
unsafe impl Sync for Share {}

/// Holds a share for a few changes of pointers. No chunk is copied meanwhile.
struct Guard<'a>(&'a Share);

fn follow(pointer: &AtomicPtr<Share>) -> Option<&'static Share> {
    // SAFETY: a pointer to a share is null, or comes from a leaked box.
    unsafe { pointer.load(Acquire).as_ref() }
}

impl Share {
    fn try_lock(&self, pool: &Pool) -> Option<Guard<'_>> {
        let (process, holder) = (process_id(), self.holder.load(Relaxed));
        if holder == process || self.holder.compare_exchange(holder, process, Acquire, Relaxed).is_err() {
            return None;
        }
        let mut guard = Guard(self);
        if holder != 0 {
            // A thread of the parent held it at the fork, and may have left the entries half changed.
            std::mem::forget(guard.take_all(pool));
        }
        Some(guard)
    }

    fn lock(&self, pool: &Pool) -> Guard<'_> {
        loop {
            match self.try_lock(pool) {
                Some(guard) => return guard,
                None => std::thread::yield_now(),
            }
        }
    }
}

impl Guard<'_> {
    fn entries(&mut self) -> &mut Entries {
        // SAFETY: this is the share's only guard.
        unsafe { &mut *self.0.entries.get() }
    }

    fn note_oldest(&mut self) {
        let is_counted = self.0.counted.load(Relaxed) > 0;
        let oldest = self.entries().peek_lru().filter(|_| is_counted).map_or(u64::MAX, |(_, entry)| entry.1);
        self.0.oldest.store(oldest, Relaxed);
    }

    /// Accounts for a chunk that has left the entries.
    fn subtract(&mut self, pool: &Pool, chunk: &Chunk) {
        self.0.weight.fetch_sub(weight(chunk), Relaxed);
        if self.0.counted.load(Relaxed) > 0 {
            self.0.counted.fetch_sub(weight(chunk), Relaxed);
            pool.used.fetch_sub(weight(chunk), Relaxed);
        }
        self.note_oldest();
    }

    fn pop(&mut self, pool: &Pool) -> Option<Chunk> {
        self.entries().pop_lru().map(|(_, (chunk, _))| chunk).inspect(|chunk| self.subtract(pool, chunk))
    }

    fn take_all(&mut self, pool: &Pool) -> Entries {
        pool.used.fetch_sub(self.0.counted.swap(0, Relaxed), Relaxed);
        self.0.weight.store(0, Relaxed);
        self.0.oldest.store(u64::MAX, Relaxed);
        std::mem::replace(self.entries(), no_entries())
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.0.holder.store(0, Release);
    }
}

impl Pool {
    const fn new() -> Self {
        Self { used: AtomicUsize::new(0), clock: AtomicU64::new(0), first: AtomicPtr::new(null_mut()) }
    }

    fn shares(&self) -> impl Iterator<Item = &'static Share> {
        std::iter::successors(follow(&self.first), |share| follow(&share.next))
    }

    fn take_share(&self) -> &'static Share {
        let take = |share: &&Share| !share.is_taken.load(Relaxed) && !share.is_taken.swap(true, Acquire);
        self.shares().find(take).unwrap_or_else(|| {
            let share: &Share = Box::leak(Box::new(Share {
                next: AtomicPtr::default(),
                is_taken: true.into(),
                holder: 0.into(),
                entries: no_entries().into(),
                weight: 0.into(),
                counted: 0.into(),
                oldest: u64::MAX.into(),
            }));
            let mut first = null_mut();
            let own = std::ptr::from_ref(share).cast_mut();
            while let Err(found) = self.first.compare_exchange(first, own, AcqRel, Acquire) {
                first = found;
                share.next.store(first, Release);
            }
            share
        })
    }

    /// Takes out the oldest chunks until the rest fit `budget`, but none that was used at `now` or later.
    fn trim(&self, budget: usize, now: u64) {
        let mut busy: Vec<*const Share> = Vec::new();
        while self.used.load(Relaxed) > budget {
            let shares = self.shares().map(|share| (share.oldest.load(Relaxed), share));
            let idle = shares.filter(|&(oldest, share)| oldest < now && !busy.contains(&(&raw const *share)));
            let Some((_, share)) = idle.min_by_key(|&(oldest, _)| oldest) else { return };
            let Some(mut guard) = share.try_lock(self) else {
                busy.push(share);
                continue;
            };
            // Small chunks go many at a time, so that they do not each cost a look at every file.
            let (mut gone, mut freed) = (Vec::new(), 0);
            while freed <= budget / 1024 && share.oldest.load(Relaxed) < now {
                gone.extend(guard.pop(self).inspect(|chunk| freed += weight(chunk)));
            }
            drop(guard);
        }
    }
}

/// One file's decoded chunks. The newest stays whatever its size until another needs the room, so no access pattern
/// within one large chunk can make it decode again and again.
pub struct DecodedChunks {
    pool: &'static Pool,
    /// Null until a chunk is kept.
    share: AtomicPtr<Share>,
    /// The most for this file, and for the process. A file whose limit is the greater is outside the budget.
    limit: usize,
    budget: usize,
}

impl DecodedChunks {
    /// Keeps up to `limit` bytes, or else up to the process's whole budget. A limit can exceed the usual budget,
    /// but not one that `ESKER_CACHE` sets.
    pub fn new(limit: Option<usize>) -> Result<Self> {
        crate::process::read_environment()?;
        let Some(text) = std::env::var_os("ESKER_CACHE").filter(|text| !text.is_empty()) else {
            return Ok(Self::in_pool(&POOL, limit.unwrap_or(USUAL_BUDGET), USUAL_BUDGET));
        };
        let budget = parse_size(&text.to_string_lossy())
            .map_err(|error| error!(Misuse, "ESKER_CACHE is {text:?}, but {}", error.cause()))?;
        let budget = usize::try_from(budget).unwrap_or(usize::MAX);
        Ok(Self::in_pool(&POOL, limit.unwrap_or(budget).min(budget), budget))
    }

    fn in_pool(pool: &'static Pool, limit: usize, budget: usize) -> Self {
        Self { pool, share: AtomicPtr::default(), limit, budget }
    }

    /// The most bytes that this file keeps.
    pub fn limit(&self) -> usize {
        self.limit
    }

    fn lock(&self) -> Option<Guard<'static>> {
        follow(&self.share).map(|share| share.lock(self.pool))
    }

    pub fn get(&self, key: impl Into<Key>) -> Option<Chunk> {
        let (mut guard, now) = (self.lock()?, self.pool.clock.load(Relaxed));
        let (chunk, used) = guard.entries().get_mut(&key.into())?;
        let chunk = chunk.clone();
        if std::mem::replace(used, now) != now {
            guard.note_oldest();
        }
        Some(chunk)
    }

    pub fn insert(&self, key: impl Into<Key>, chunk: Chunk) {
        let Some(mut guard) = self.lock() else {
            let share = self.pool.take_share();
            let own = std::ptr::from_ref(share).cast_mut();
            if self.share.compare_exchange(null_mut(), own, AcqRel, Acquire).is_err() {
                share.is_taken.store(false, Release);
            }
            return self.insert(key, chunk);
        };
        let (pool, share) = (self.pool, guard.0);
        let now = pool.clock.fetch_add(1, Relaxed) + 1;
        share.weight.fetch_add(weight(&chunk), Relaxed);
        if self.limit <= self.budget {
            pool.used.fetch_add(weight(&chunk), Relaxed);
            share.counted.fetch_add(weight(&chunk), Relaxed);
        }
        let replaced = guard.entries().put(key.into(), (chunk, now));
        let mut gone = Vec::from_iter(replaced.map(|old| old.0).inspect(|old| guard.subtract(pool, old)));
        while share.weight.load(Relaxed) > self.limit && guard.entries().len() > 1 {
            gone.extend(guard.pop(pool));
        }
        guard.note_oldest();
        drop(guard);
        pool.trim(self.budget, now);
    }

    pub fn remove(&self, key: impl Into<Key>) {
        let Some(mut guard) = self.lock() else { return };
        let old = guard.entries().pop(&key.into()).inspect(|old| guard.subtract(self.pool, &old.0));
        drop((guard, old));
    }

    pub fn clear(&self) {
        let entries = self.lock().map(|mut guard| guard.take_all(self.pool));
        drop(entries);
    }
}

impl Drop for DecodedChunks {
    fn drop(&mut self) {
        self.clear();
        follow(&self.share).inspect(|share| share.is_taken.store(false, Release));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNK: usize = 1000;

    /// Files with these limits under one budget, all counted in chunks.
    fn files<const N: usize>(limits: [usize; N], budget: usize) -> [DecodedChunks; N] {
        let pool = Box::leak(Box::new(Pool::new()));
        limits.map(|limit| DecodedChunks::in_pool(pool, limit * CHUNK, budget * CHUNK))
    }

    fn fill(file: &DecodedChunks, numbers: std::ops::Range<u64>) {
        numbers.for_each(|n| file.insert(n, Arc::new(vec![0; CHUNK - OVERHEAD])));
    }

    fn kept(file: &DecodedChunks) -> Vec<u64> {
        file.lock().unwrap().entries().iter().rev().map(|(key, _)| key.0).collect()
    }

    #[test]
    fn the_oldest_chunks_of_any_file_make_room() {
        let [idle, busy] = files([4, 4], 4);
        fill(&idle, 0..4);
        assert!(idle.get(0).is_some());
        fill(&busy, 0..3);
        assert_eq!([kept(&idle), kept(&busy)], [vec![0], vec![0, 1, 2]]);
        fill(&busy, 3..6);
        assert_eq!([kept(&idle), kept(&busy)], [vec![], vec![2, 3, 4, 5]]);
        drop(busy);
        assert_eq!(idle.pool.used.load(Relaxed), 0);
    }

    #[test]
    fn a_limit_lowers_or_raises_a_share_and_a_lone_chunk_stays() {
        let [none, low, high] = files([0, 2, 6], 4);
        [&none, &low, &high].into_iter().for_each(|file| fill(file, 0..9));
        assert_eq!([&none, &low, &high].map(|file| kept(file).len()), [1, 2, 6]);
        low.insert(9, Arc::new(vec![0; 5 * CHUNK]));
        assert_eq!([&none, &low, &high].map(|file| kept(file).len()), [0, 1, 6]);
    }

    #[test]
    fn no_file_waits_for_another_and_a_child_takes_over_what_its_parent_held() {
        let [held, other] = files([4, 4], 4);
        fill(&held, 0..3);
        let guard = held.lock().unwrap();
        fill(&other, 0..3);
        assert_eq!(kept(&other), [2]);
        guard.0.holder.store(process_id() + 1, Relaxed);
        std::mem::forget(guard);
        assert!(held.get(0).is_none());
        assert_eq!(held.pool.used.load(Relaxed), CHUNK);
    }

    #[test]
    fn threads_keep_the_accounts_right() {
        let files = files([8; 4], 8);
        std::thread::scope(|scope| {
            for file in files.iter().chain(&files) {
                scope.spawn(|| (0..200).for_each(|_| fill(file, 0..20)));
            }
        });
        fill(&files[0], 20..21);
        let count: usize = files.iter().map(|file| kept(file).len()).sum();
        assert!(count <= 8);
        assert_eq!(files[0].pool.used.load(Relaxed), count * CHUNK);
    }
}
