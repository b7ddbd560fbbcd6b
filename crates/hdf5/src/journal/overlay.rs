//! Bytes that stand in for parts of the file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use esker_error::Result;
use smallvec::SmallVec;

use super::Volume;
use crate::format::Extent;

/// When a commit writes a patch. Children come before parents, so that at every moment a stock reader finds
/// only what is already there. The patches of one stage that lie in one page go in one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Not a patch: no commit refers to this space yet.
    Fresh,
    /// Data in place of an array's fill value, which is written just before the commit point.
    Fill,
    /// The header of a dataset that shrank, which must stop showing elements before they go.
    Shrink,
    Heap,
    Data,
    /// The last key of a version 1 B-tree node, and the entries past its count, from the root down: a parent must
    /// bound all that its children hold.
    Bounds(Reverse<u8>),
    /// The entries of such a node, from the leaves up. A parent's count comes after its entries.
    Entries {
        level: u8,
        is_count: bool,
    },
    Leaf,
    Branch,
    Root,
    IndexHeader,
    ObjectHeader,
    /// A node's pointer to its sibling, once that is in the tree.
    Sibling,
    /// The signature of a deleted object's header, once no link leads there.
    Erasure,
}

pub enum Source {
    Memory(SmallVec<[u8; 16]>),
    /// Elsewhere in the file.
    Spilled(Extent),
    /// Each byte is that of `word` at its address, modulo 8.
    Repeated {
        word: [u8; 8],
        len: u64,
    },
}

impl Source {
    pub fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Spilled(Extent { len, .. }) | Self::Repeated { len, .. } => *len,
        }
    }

    pub fn part(&self, from: u64, to: u64) -> Self {
        match self {
            Self::Memory(bytes) => Self::Memory(SmallVec::from_slice(&bytes[from as usize..to as usize])),
            Self::Spilled(extent) => Self::Spilled(Extent::new(extent.address + from, to - from)),
            &Self::Repeated { word, .. } => Self::Repeated { word, len: to - from },
        }
    }

    /// Fills `part`, which stands for the bytes at `address`, with those from `offset` on.
    pub fn read(&self, volume: &Volume, offset: u64, (address, part): (u64, &mut [u8])) -> Result<()> {
        match self {
            Self::Memory(bytes) => part.copy_from_slice(&bytes[offset as usize..][..part.len()]),
            Self::Spilled(place) => volume.read(place.address + offset, part)?,
            &Self::Repeated { mut word, .. } => {
                word.rotate_left(address as usize % 8);
                let (words, rest) = part.as_chunks_mut();
                words.fill(word);
                rest.copy_from_slice(&word[..rest.len()]);
            }
        }
        Ok(())
    }

    /// About how much memory a piece with this source takes.
    fn weight(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len() + 64,
            _ => 0,
        }
    }
}

pub struct Piece {
    pub source: Source,
    pub stage: Stage,
}

/// Pieces that do not overlap, by address.
#[derive(Default)]
pub struct Overlay {
    pieces: BTreeMap<u64, Piece>,
    weight: usize,
}

impl Overlay {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn count(&self) -> usize {
        self.pieces.len()
    }

    /// About how much memory the pieces take.
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Piece)> {
        self.pieces.iter().map(|(&address, piece)| (address, piece))
    }

    /// The pieces that overlap `extent`, last first.
    pub fn overlapping(&self, extent: Extent) -> impl Iterator<Item = (u64, &Piece)> {
        let before_end = self.pieces.range(..extent.end()).rev().map(|(&address, piece)| (address, piece));
        before_end.take_while(move |(address, piece)| address + piece.source.len() > extent.address)
    }

    /// The piece that holds all of `extent`.
    pub fn around(&self, extent: Extent) -> Option<(u64, &Source)> {
        let (&start, piece) = self.pieces.range(..=extent.address).next_back()?;
        (extent.end() <= start + piece.source.len()).then_some((start, &piece.source))
    }

    fn add(&mut self, address: u64, source: Source, stage: Stage) {
        if source.len() > 0 {
            self.weight += source.weight();
            self.pieces.insert(address, Piece { source, stage });
        }
    }

    /// Lays `bytes` over whatever is there. Neighbours that come in order become one piece if they lie in `page`,
    /// which keeps the pieces few.
    pub fn write(&mut self, address: u64, bytes: &[u8], stage: Stage, page: Extent) {
        let extent = Extent::of(address, bytes);
        let is_last =
            self.pieces.last_key_value().is_none_or(|(start, piece)| start + piece.source.len() < address);
        if !is_last && let Some((&start, piece)) = self.pieces.range_mut(..extent.end()).next_back() {
            let end = start + piece.source.len();
            if let (Source::Memory(old), true) = (&mut piece.source, piece.stage == stage) {
                if start <= address && extent.end() <= end {
                    return old[(address - start) as usize..][..bytes.len()].copy_from_slice(bytes);
                }
                if end == address && page.address <= start && extent.end() <= page.end() {
                    self.weight += bytes.len();
                    return old.extend_from_slice(bytes);
                }
            }
            if end > address {
                self.remove(extent);
            }
        }
        // `into` would copy a byte at a time.
        self.add(address, Source::Memory(SmallVec::from_slice(bytes)), stage);
    }

    pub fn put_over(&mut self, address: u64, source: Source, stage: Stage) {
        self.remove(Extent::new(address, source.len()));
        self.add(address, source, stage);
    }

    /// Adds the parts of `source` that nothing covers yet.
    pub fn put_under(&mut self, address: u64, source: &Source) {
        let mut end = address + source.len();
        let covered: Vec<_> = self
            .overlapping(Extent::new(address, source.len()))
            .map(|(at, piece)| (at, at + piece.source.len()))
            .collect();
        for (from, to) in covered.into_iter().chain([(address, address)]) {
            if to < end {
                self.add(to, source.part(to - address, end - address), Stage::Data);
            }
            end = from;
        }
    }

    pub fn remove(&mut self, extent: Extent) {
        loop {
            let Some((start, _)) = self.overlapping(extent).next().filter(|_| extent.len > 0) else { return };
            let Piece { source, stage } = self.pieces.remove(&start).expect("it was just found");
            self.weight -= source.weight();
            if start < extent.address {
                self.add(start, source.part(0, extent.address - start), stage);
            }
            if extent.end() < start + source.len() {
                self.add(extent.end(), source.part(extent.end() - start, source.len()), stage);
            }
        }
    }

    /// Removes the pieces that pass `wanted`, and returns them in order.
    pub fn extract(&mut self, wanted: impl Fn(&Piece) -> bool) -> Vec<(u64, Piece)> {
        let taken: Vec<_> = self.pieces.extract_if(.., |_, piece| wanted(piece)).collect();
        self.weight -= taken.iter().map(|(_, piece)| piece.source.weight()).sum::<usize>();
        taken
    }

    /// Lays the pieces over `buffer`, which holds the bytes at `address`. Says whether any came from the file.
    pub fn apply(&self, volume: &Volume, address: u64, buffer: &mut [u8]) -> Result<bool> {
        let mut spilled = false;
        let extent = Extent::of(address, buffer);
        for (start, piece) in self.overlapping(extent) {
            let (from, to) = (start.max(address), (start + piece.source.len()).min(extent.end()));
            let part = &mut buffer[(from - address) as usize..(to - address) as usize];
            piece.source.read(volume, from - start, (from, part))?;
            spilled |= matches!(piece.source, Source::Spilled(_));
        }
        Ok(spilled)
    }
}
