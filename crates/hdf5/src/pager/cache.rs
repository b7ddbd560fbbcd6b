//! What a file keeps in memory of what it has read.

use std::sync::Arc;

use foldhash::fast::FixedState;
use lru::LruCache;
use parking_lot::Mutex;

/// Values by address, bounded in bytes. The newest stays whatever its size, so no access pattern within one
/// large value can make it load again and again.
pub struct Cache<V: ?Sized> {
    budget: usize,
    entries: Mutex<Option<Entries<V>>>,
}

struct Entries<V: ?Sized> {
    recent: LruCache<u64, (Arc<V>, usize), FixedState>,
    weight: usize,
}

impl<V: ?Sized> Cache<V> {
    pub fn new(budget: usize) -> Self {
        Self { budget, entries: Mutex::new(None) }
    }

    pub fn get(&self, address: u64) -> Option<Arc<V>> {
        Some(self.entries.lock().as_mut()?.recent.get(&address)?.0.clone())
    }

    pub fn insert(&self, address: u64, value: Arc<V>, len: usize) {
        let mut entries = self.entries.lock();
        let entries = entries.get_or_insert_with(|| Entries {
            recent: LruCache::unbounded_with_hasher(FixedState::default()),
            weight: 0,
        });
        let weight = len + 96;
        entries.weight += weight;
        entries.weight -= entries.recent.put(address, (value, weight)).map_or(0, |old| old.1);
        while entries.weight > self.budget && entries.recent.len() > 1 {
            entries.weight -= entries.recent.pop_lru().map_or(0, |(_, old)| old.1);
        }
    }

    pub fn remove(&mut self, address: u64) {
        if let Some(entries) = self.entries.get_mut() {
            entries.weight -= entries.recent.pop(&address).map_or(0, |old| old.1);
        }
    }

    pub fn clear(&mut self) {
        *self.entries.get_mut() = None;
    }
}
