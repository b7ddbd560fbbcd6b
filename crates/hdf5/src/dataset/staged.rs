//! The chunks of one dataset that a transaction has changed.

use std::collections::BTreeMap;

use esker_array::Dims;
use esker_codec::Anchor;

use crate::structures::index::Record;

pub enum Staged {
    /// Decoded, in memory. `written` counts the elements written to it, to tell when it is complete.
    Raw {
        bytes: Vec<u8>,
        written: u64,
    },
    /// Decoded, in fresh space of the file, because memory ran out before it was complete.
    Spilled {
        address: u64,
        written: u64,
    },
    /// Stored, but not in the index yet.
    Stored(Record),
    Removed,
}

/// In row-major order. An append mostly changes one chunk of each of many datasets, so one needs no allocation.
#[derive(Default)]
pub struct StagedChunks {
    only: Option<(Dims, Staged)>,
    /// Empty while there is `only` one.
    many: BTreeMap<Dims, Staged>,
    /// For the decoded chunks that a lossy filter must not round anew.
    anchors: BTreeMap<Dims, Anchor>,
}

impl StagedChunks {
    pub fn is_empty(&self) -> bool {
        self.only.is_none() && self.many.is_empty()
    }

    pub fn get(&self, chunk: &[u64]) -> Option<&Staged> {
        match &self.only {
            Some((only, staged)) => (**only == *chunk).then_some(staged),
            None => self.many.get(chunk),
        }
    }

    pub fn get_mut(&mut self, chunk: &[u64]) -> Option<&mut Staged> {
        match &mut self.only {
            Some((only, staged)) => (**only == *chunk).then_some(staged),
            None => self.many.get_mut(chunk),
        }
    }

    pub fn contains(&self, chunk: &[u64]) -> bool {
        self.get(chunk).is_some()
    }

    /// Returns the chunk's former state.
    pub fn insert(&mut self, chunk: Dims, staged: Staged) -> Option<Staged> {
        match self.only.take() {
            Some((only, old)) if only != chunk => self.many.extend([(only, old), (chunk, staged)]),
            None if !self.many.is_empty() => return self.many.insert(chunk, staged),
            old => {
                self.only = Some((chunk, staged));
                return old.map(|(_, old)| old);
            }
        }
        None
    }

    pub fn set_anchor(&mut self, chunk: &[u64], anchor: Option<Anchor>) {
        self.anchors.extend(anchor.map(|anchor| (Dims::from_slice(chunk), anchor)));
    }

    pub fn take_anchor(&mut self, chunk: &[u64]) -> Option<Anchor> {
        self.anchors.remove(chunk)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Dims, &Staged)> {
        self.only.iter().map(|(chunk, staged)| (chunk, staged)).chain(&self.many)
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Dims> {
        self.iter().map(|(chunk, _)| chunk)
    }

    pub fn states_mut(&mut self) -> impl Iterator<Item = &mut Staged> {
        self.only.iter_mut().map(|(_, staged)| staged).chain(self.many.values_mut())
    }

    /// Removes the chunks that are `wanted`, and gives them to `take`.
    pub fn extract(&mut self, wanted: impl Fn(&Staged) -> bool, mut take: impl FnMut(Dims, Staged)) {
        if let Some((chunk, staged)) = self.only.take_if(|(_, staged)| wanted(staged)) {
            return take(chunk, staged);
        }
        self.many.extract_if(.., |_, staged| wanted(staged)).for_each(|(chunk, staged)| take(chunk, staged));
        if self.many.is_empty() {
            // An emptied map keeps a node, which many open datasets would multiply.
            self.many = BTreeMap::new();
        }
    }
}

impl FromIterator<(Dims, Staged)> for StagedChunks {
    fn from_iter<I: IntoIterator<Item = (Dims, Staged)>>(chunks: I) -> Self {
        Self { many: chunks.into_iter().collect(), ..Self::default() }
    }
}
