//! What an open virtual dataset remembers of its sources, since finding it again would cost more than a small read.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use super::Slot;

/// The file's counts of refreshes and of removed links. While they stay, a path leads where it did.
pub type Stamp = (u64, u64);

#[derive(Default)]
pub struct Facts {
    stamp: Stamp,
    /// The one source of all mappings, if it is chunked and in the virtual dataset's own file.
    pub chunked_source: Option<Arc<Slot>>,
    /// For each numbered mapping, how many of its first sources have been found.
    pub blocks_found: HashMap<usize, u64>,
}

/// Where a virtual dataset ends along an unlimited axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// Before the first data that is missing, and not after the last that is there.
    pub ends_at_first_missing: bool,
    /// How many numbered sources in a row may be missing before the search for more ends.
    pub gap: u32,
}

/// Every dataset has one, so it is small until it is used.
#[derive(Default)]
pub struct KnownSources(Mutex<Option<Box<Facts>>>);

impl KnownSources {
    /// What still holds at `stamp`.
    pub fn at(&self, stamp: Stamp) -> parking_lot::MappedMutexGuard<'_, Facts> {
        MutexGuard::map(self.0.lock(), |facts| {
            facts.take_if(|facts| facts.stamp != stamp);
            &mut **facts.get_or_insert_with(|| Box::new(Facts { stamp, ..Facts::default() }))
        })
    }
}
