//! A file's decoded chunks, in a cache that it may have in common with the files that it leads to.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use esker_store::DecodedChunks;

pub struct Chunks {
    cache: Arc<DecodedChunks>,
    /// Marks this file's entries. Those whose tag nobody has any more grow old, and so go first.
    tag: AtomicU64,
}

fn new_tag() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Chunks {
    pub fn new(cache: Arc<DecodedChunks>) -> Self {
        Self { cache, tag: new_tag().into() }
    }

    pub fn cache(&self) -> Weak<DecodedChunks> {
        Arc::downgrade(&self.cache)
    }

    pub fn limit(&self) -> usize {
        self.cache.limit()
    }

    fn key(&self, address: u64) -> [u64; 3] {
        [self.tag.load(Relaxed), address, 0]
    }

    pub fn get(&self, address: u64) -> Option<Arc<Vec<u8>>> {
        self.cache.get(self.key(address))
    }

    pub fn insert(&self, address: u64, chunk: Arc<Vec<u8>>) {
        self.cache.insert(self.key(address), chunk);
    }

    pub fn remove(&self, address: u64) {
        self.cache.remove(self.key(address));
    }

    pub fn clear(&self) {
        self.tag.store(new_tag(), Relaxed);
        if Arc::strong_count(&self.cache) == 1 {
            self.cache.clear();
        }
    }
}
