//! Which boxes a dataset's small reads have gone to, and so which are worth holding.
//!
//! A box is loaded once the reads in it have cost as much as loading it would, so no pattern pays more than double.

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use smallvec::SmallVec;

const MOST_REMEMBERED: usize = 4096;

/// The start and the length along each axis.
pub type Bounds = SmallVec<[(u64, u64); 4]>;

#[derive(Default)]
pub struct Habit {
    /// The dataset's, when the rest was learnt.
    revision: [u64; 2],
    boxes: HashMap<Bounds, State>,
    /// The box of the last read, its bytes, and what holding it saves the reads that have stayed in it.
    run: (Bounds, u64, u64),
    /// What the reads in boxes that were never loaded have cost.
    pub missed: u64,
}

#[derive(Clone, Copy)]
enum State {
    /// What its reads have cost.
    Owed(u64),
    /// Other threads do without it meanwhile, and for good if that fails.
    Loading,
    /// Its key among the decoded chunks, which may have dropped it since.
    Held(u64),
}

pub enum Advice {
    Pass,
    /// Take the box that has this key.
    Take(u64),
    /// Load the box. A sweep has finished with the one that has this key.
    Load(Option<u64>),
}

impl Habit {
    /// Notes a read in a box of `len` bytes, which costs as much as loading `cost` of them.
    pub fn advise(&mut self, revision: [u64; 2], bounds: &Bounds, len: u64, cost: u64) -> Advice {
        if revision != self.revision || self.boxes.len() > MOST_REMEMBERED {
            *self = Self { revision, ..Self::default() };
        }
        // After a box that paid for itself in one run of reads, the next of its size will too.
        let mut swept = None;
        if self.run.0 == *bounds {
            self.run.2 = self.run.2.saturating_add(cost);
        } else {
            let (last, last_len, saved) = std::mem::replace(&mut self.run, (bounds.clone(), len, 0));
            swept = (len <= last_len && saved >= len).then_some(last);
        }
        let owed = match self.boxes.get(bounds) {
            Some(&State::Held(key)) => return Advice::Take(key),
            Some(State::Loading) => return Advice::Pass,
            Some(&State::Owed(owed)) => owed,
            None => 0,
        };
        if owed < len && swept.is_none() {
            self.boxes.insert(bounds.clone(), State::Owed(owed.saturating_add(cost)));
            self.missed = self.missed.saturating_add(cost);
            return Advice::Pass;
        }
        self.missed = self.missed.saturating_sub(owed);
        self.boxes.insert(bounds.clone(), State::Loading);
        match swept.and_then(|last| self.boxes.remove(&last)) {
            Some(State::Held(passed)) => Advice::Load(Some(passed)),
            _ => Advice::Load(None),
        }
    }

    /// Keeps a box that was loaded.
    pub fn hold(&mut self, bounds: &Bounds, insert: impl FnOnce(u64)) {
        /// No chunk has such an address.
        static NEXT_KEY: AtomicU64 = AtomicU64::new(1 << 63);
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        insert(key);
        self.boxes.insert(bounds.clone(), State::Held(key));
    }

    /// The box is not held after all, and must earn its place again.
    pub fn forget(&mut self, bounds: &Bounds) {
        self.boxes.remove(bounds);
        self.missed = 0;
    }
}
