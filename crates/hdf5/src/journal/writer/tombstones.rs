//! The first bytes of deleted objects' headers. Each stays zero, and out of use, while a reference may name it.
//!
//! The list of holes has each as a hole of one byte, and the next writer takes every such hole for one.

use super::Writer;
use crate::format::Extent;

#[derive(Default)]
pub struct Tombstones {
    committed: Vec<u64>,
    /// Those that the open transaction adds.
    added: Vec<u64>,
    /// The headers that it has made.
    pub created: Vec<u64>,
    /// If the open transaction has found which are still named, those and the others.
    sorted: Option<(Vec<u64>, Vec<u64>)>,
    /// How many there must be before it is worth looking again.
    next_search: usize,
}

impl Tombstones {
    /// Takes the tombstones out of a list of holes.
    pub fn take_from(&mut self, holes: &mut Vec<Extent>) {
        self.committed.extend(holes.extract_if(.., |hole| hole.len == 1).map(|hole| hole.address));
        self.next_search = (self.committed.len() + 1).next_power_of_two();
    }

    pub fn as_holes(&self) -> impl Iterator<Item = Extent> {
        self.committed.iter().map(|&address| Extent::new(address, 1))
    }

    pub fn add(&mut self, address: u64) {
        self.added.push(address);
    }

    /// All of them, if they have doubled since the last search for their references, so that a search may cost in
    /// proportion to their number.
    pub fn due(&mut self) -> Option<Vec<u64>> {
        let count = self.committed.len() + self.added.len();
        (count > 0 && count >= self.next_search).then(|| {
            self.next_search = 2 * count;
            [&self.committed[..], &self.added].concat()
        })
    }

    /// Lets the commit free all but those that are `named`.
    pub fn keep_only(&mut self, named: impl Fn(u64) -> bool) {
        self.sorted = Some(self.committed.iter().chain(&self.added).partition(|&&address| named(address)));
    }

    /// Returns the space that the commit frees.
    pub fn commit(&mut self) -> Vec<Extent> {
        self.committed.append(&mut self.added);
        let Some((kept, freed)) = self.sorted.take() else { return Vec::new() };
        (self.next_search, self.committed) = (2 * kept.len(), kept);
        freed.into_iter().map(|address| Extent::new(address, 1)).collect()
    }

    pub fn start_transaction(&mut self) {
        self.added.clear();
        self.created = Vec::new();
        self.sorted = None;
    }
}

impl Writer {
    /// Before a rollback: leaves a tombstone for each object that it undoes, if that is `named`.
    pub fn bury_undone(&mut self, named: impl Fn(u64) -> bool) {
        for address in std::mem::take(&mut self.tombstones.created) {
            if named(address) && self.is_undone(address) {
                self.fresh.remove(Extent::new(address, 1));
                self.tombstones.committed.push(address);
                // A large transaction may have written the header early.
                if !self.has_failed()
                    && let Err(error) = self.write_early(address, &[0])
                {
                    self.fail(error);
                }
            }
        }
    }
}
