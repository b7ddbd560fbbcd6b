//! What a writer remembers about names, in bounded memory.

use std::sync::Arc;

use foldhash::HashMap;

/// Past this many bytes, the names that the last step did not use are forgotten.
const BUDGET: usize = 4 << 20;

pub struct Entry<T> {
    pub name: Arc<[u8]>,
    pub item: T,
    /// The step that last asked for it, and whether the open step has changed it.
    used: u64,
    is_changed: bool,
}

pub struct Names<T> {
    entries: Vec<Entry<T>>,
    numbers: HashMap<Arc<[u8]>, usize>,
    /// The entries that the open step has changed.
    pub changed: Vec<usize>,
    /// About how many bytes the entries take in a record.
    pub bytes: usize,
    /// What was left after forgetting.
    kept: usize,
    step: u64,
    /// Whether every name that the dataset ever had is here.
    pub is_complete: bool,
}

impl<T> Default for Names<T> {
    fn default() -> Self {
        let (entries, numbers, changed) = Default::default();
        Self { entries, numbers, changed, bytes: 0, kept: 0, step: 1, is_complete: true }
    }
}

pub trait Weigh {
    fn weight(&self) -> usize;
}

impl<T: Weigh> Entry<T> {
    fn weight(&self) -> usize {
        32 + self.name.len() + self.item.weight()
    }
}

impl<T: Weigh> Names<T> {
    pub fn entries(&self) -> &[Entry<T>] {
        &self.entries
    }

    pub fn peek(&self, name: &[u8]) -> Option<&T> {
        self.numbers.get(name).map(|&number| &self.entries[number].item)
    }

    /// Finds a name's entry, and notes that it is in use.
    pub fn find(&mut self, name: &[u8]) -> Option<usize> {
        self.numbers.get(name).copied().inspect(|&number| self.entries[number].used = self.step)
    }

    /// Adds a name that is not here.
    pub fn insert(&mut self, name: &[u8], item: T) -> usize {
        let entry = Entry { name: name.into(), item, used: self.step, is_changed: false };
        self.bytes += entry.weight();
        self.numbers.insert(entry.name.clone(), self.entries.len());
        self.entries.push(entry);
        self.entries.len() - 1
    }

    /// For a change that no step records, and that leaves the weight as it is.
    pub fn amend(&mut self, number: usize) -> &mut T {
        &mut self.entries[number].item
    }

    /// Changes an entry in the open step.
    pub fn change(&mut self, number: usize, change: impl FnOnce(&mut T)) {
        let entry = &mut self.entries[number];
        let is_first = !std::mem::replace(&mut entry.is_changed, true);
        self.changed.extend(is_first.then_some(number));
        self.bytes -= entry.weight();
        change(&mut entry.item);
        self.bytes += entry.weight();
    }

    /// Begins the next step, and says whether entries have new numbers.
    pub fn end_step(&mut self) -> bool {
        self.changed.drain(..).for_each(|number| self.entries[number].is_changed = false);
        let is_full = self.bytes > BUDGET.max(2 * self.kept);
        if is_full {
            let before = self.entries.len();
            self.entries.retain(|entry| entry.used == self.step);
            self.is_complete &= self.entries.len() == before;
            self.numbers.clear();
            self.numbers.extend(self.entries.iter().map(|entry| entry.name.clone()).zip(0..));
            self.bytes = self.entries.iter().map(Entry::weight).sum();
            self.kept = self.bytes;
        }
        self.step += 1;
        is_full
    }
}
