//! Chunk indexes: where each chunk of a dataset is. A lookup reads only the blocks on its own path.

mod array;
mod btree1;
mod btree2;
mod extensible;
mod fixed;
mod recent;
mod record;

use esker_array::Dims;
use esker_error::{Result, ensure, error, fail};

pub use recent::Recent;
pub use record::Record;

use crate::format::dataspace::{Dataspace, UNLIMITED};
use crate::format::layout::{Chunking, IndexKind};
use crate::format::{Release, extensible_array, fixed_array};
use crate::pager::{Pager, Walk};
use crate::structures::btree::Tree;
use array::Leaf;
use record::Codec;

/// A fixed array of more chunks is paged, and a page is too large to be patched safely.
const MOST_FIXED: u64 = 1024;
/// An extensible array holds 2^32 chunks, so each step along its unlimited axis must take few.
const MOST_PER_STEP: u64 = 1 << 16;

/// A chunk's place in the grid, and where it is now stored, if anywhere.
pub type Change = (Dims, Option<Record>);

/// A dataset's chunk grid.
#[derive(Clone, Copy)]
pub struct Grid<'a> {
    pub chunking: &'a Chunking,
    pub space: &'a Dataspace,
    pub chunk_len: usize,
    pub filtered: bool,
}

impl Grid<'_> {
    /// The most chunks along each axis.
    fn max_chunks(&self) -> impl Iterator<Item = u64> {
        let axes = self.space.max_shape.iter().zip(&self.chunking.shape);
        axes.map(|(&max, &chunk)| if max == UNLIMITED { UNLIMITED } else { max.div_ceil(chunk) })
    }

    /// The axes with their most chunks, from the slowest to the fastest in an array index: an unlimited one first.
    fn array_axes(&self) -> smallvec::SmallVec<[(usize, u64); 4]> {
        let mut axes: smallvec::SmallVec<[_; 4]> = self.max_chunks().enumerate().collect();
        if let Some(unlimited) = axes.iter().position(|&(_, max)| max == UNLIMITED) {
            axes[..=unlimited].rotate_right(1);
        }
        axes
    }

    /// A chunk's number in an array index. It saturates, which no array reaches.
    fn number(&self, chunk: &[u64]) -> u64 {
        let slowest = self.space.max_shape.iter().position(|&max| max == UNLIMITED);
        let others = self.max_chunks().zip(chunk).enumerate().filter(|&(axis, _)| Some(axis) != slowest);
        others.fold(slowest.map_or(0, |axis| chunk[axis]), |number, (_, (max, &at))| {
            number.saturating_mul(max).saturating_add(at)
        })
    }

    fn chunk(&self, mut number: u64) -> Dims {
        let mut chunk = Dims::from_elem(0, self.chunking.shape.len());
        for &(axis, max) in self.array_axes().iter().rev() {
            (chunk[axis], number) = (number % max.max(1), number / max.max(1));
        }
        chunk
    }

    fn bounded_count(&self) -> u64 {
        self.max_chunks().filter(|&max| max != UNLIMITED).fold(1, u64::saturating_mul)
    }

    /// The index that a new dataset gets.
    pub fn best_index(&self, pager: &Pager) -> IndexKind {
        if pager.libver.low < Release::V110 {
            return IndexKind::BTree1;
        }
        let single = self.space.shape == self.chunking.shape && self.space.max_shape == self.chunking.shape;
        match self.max_chunks().filter(|&max| max == UNLIMITED).count() {
            // libhdf5 stores a filtered chunk's size in the layout message without making room for it.
            0 if single => IndexKind::Single(self.filtered.then_some((0, 0))),
            0 if self.bounded_count() <= MOST_FIXED => IndexKind::FixedArray { page_bits: 10 },
            // In shorter lengths libhdf5 does not recognise "unlimited", and refuses an extensible array.
            1 if pager.sizes.length == 8 && self.bounded_count() <= MOST_PER_STEP => {
                IndexKind::ExtensibleArray(extensible_array::Parameters::STOCK)
            }
            _ => IndexKind::BTree2 { node_size: if self.space.shape.len() > 8 { 4096 } else { 1024 } },
        }
    }

    /// Whether the index can take changes as it is.
    pub fn is_editable(&self) -> bool {
        let Chunking { raw_edges, index, address, .. } = *self.chunking;
        if index == IndexKind::Implicit { address.is_some() } else { !raw_edges }
    }

    /// Checks that the index can hold `chunk`.
    pub fn check_capacity(&self, chunk: &[u64]) -> Result<()> {
        if self.chunking.index == IndexKind::BTree1 {
            let ends = |(&at, &len): (&u64, &u64)| at.saturating_add(1).checked_mul(len).is_some();
            ensure!(chunk.iter().zip(&self.chunking.shape).all(ends), Limit, "a chunk must end before 2^64");
        }
        if let IndexKind::ExtensibleArray(parameters) = self.chunking.index {
            let bits = parameters.max_bits.min(48);
            ensure!(
                self.number(chunk) < 1 << bits,
                Limit,
                "the dataset's index holds at most 2^{bits} chunks"
            );
        }
        Ok(())
    }
}

enum Opened {
    Empty,
    Single(Record),
    Implicit(u64),
    Old(btree1::Search),
    Tree(Box<Tree>, Codec),
    Fixed(fixed_array::Header, Codec),
    Extensible(extensible_array::Header, Codec),
}

/// An open index, which remembers the last block that it used.
pub struct Index<'a> {
    pager: &'a Pager,
    grid: Grid<'a>,
    recent: &'a Recent,
    opened: Opened,
    leaf: Option<Leaf>,
}

impl<'a> Index<'a> {
    pub fn open(pager: &'a Pager, grid: Grid<'a>, recent: &'a Recent) -> Result<Self> {
        let codec = |len| Codec::stored(pager.sizes, &grid, len);
        let opened = match (grid.chunking.address, grid.chunking.index) {
            (None, _) => Opened::Empty,
            (Some(address), IndexKind::Single(filtered)) => {
                let (size, skipped) = filtered.unwrap_or((grid.chunk_len as u64, 0));
                Opened::Single(Record { address, size, skipped })
            }
            (Some(address), IndexKind::Implicit) => Opened::Implicit(address),
            (Some(address), IndexKind::BTree1) => Opened::Old(btree1::Search::new(address)),
            (Some(address), IndexKind::BTree2 { .. }) => {
                let key_len = 8 * grid.chunking.shape.len();
                let tree = Tree::open(pager, address, key_len)?;
                let codec = codec(tree.header.record_len - key_len)?;
                Opened::Tree(Box::new(tree), codec)
            }
            (Some(address), IndexKind::FixedArray { .. }) => {
                let header = fixed::open(pager, address)?;
                Opened::Fixed(header, codec(header.element_len)?)
            }
            (Some(address), IndexKind::ExtensibleArray(_)) => {
                let header = extensible::open(pager, recent, address)?;
                Opened::Extensible(header, codec(header.element_len)?)
            }
        };
        Ok(Self { pager, grid, recent, opened, leaf: None })
    }

    fn implicit(&self, start: u64, number: u64) -> Record {
        let size = self.grid.chunk_len as u64;
        Record { address: start.saturating_add(number.saturating_mul(size)), size, skipped: 0 }
    }

    pub fn get(&mut self, chunk: &[u64]) -> Result<Option<Record>> {
        let (pager, grid) = (self.pager, &self.grid);
        if let Opened::Old(search) = &mut self.opened {
            return search.find(pager, grid, self.recent, chunk);
        }
        let record = match &self.opened {
            Opened::Empty | Opened::Old(_) => None,
            Opened::Single(record) => chunk.iter().all(|&at| at == 0).then_some(*record),
            Opened::Implicit(start) => Some(self.implicit(*start, grid.number(chunk))),
            Opened::Tree(tree, codec) => {
                tree.find(pager, btree2::compare(*codec, chunk), |record| codec.decode(record))?.flatten()
            }
            Opened::Fixed(_, codec) | Opened::Extensible(_, codec) => {
                let number = grid.number(chunk);
                if !self.leaf.as_ref().is_some_and(|leaf| leaf.holds(number)) {
                    self.leaf = match &self.opened {
                        Opened::Fixed(header, _) => fixed::leaf(pager, header, number)?,
                        Opened::Extensible(header, _) => {
                            extensible::leaf(pager, self.recent, header, number)?
                        }
                        _ => None,
                    };
                }
                self.leaf.as_ref().and_then(|leaf| leaf.get(*codec, number))
            }
        };
        Ok(record.map(|record| self.mark_raw_edge(chunk, record)))
    }

    fn mark_raw_edge(&self, chunk: &[u64], record: Record) -> Record {
        let Grid { chunking, space, .. } = self.grid;
        let mut axes = chunk.iter().zip(&chunking.shape).zip(&space.shape);
        let raw = chunking.raw_edges && axes.any(|((&at, &len), &extent)| at >= extent / len);
        if raw { Record { skipped: u32::MAX, ..record } } else { record }
    }

    /// Checks what no lookup needs, of the blocks that a walk has found.
    pub fn check_links(&self, walk: &Walk) -> Result<()> {
        if matches!(self.opened, Opened::Old(_)) {
            btree1::check_siblings(self.pager, &walk.blocks)
        } else {
            Ok(())
        }
    }

    /// Visits every stored chunk, and adds the index's own blocks to `walk`.
    pub fn walk(&self, walk: &mut Walk, visit: &mut dyn FnMut(Dims, Record) -> Result<()>) -> Result<()> {
        let (pager, grid) = (self.pager, &self.grid);
        let mut visit = |chunk: Dims, record| {
            let record = self.mark_raw_edge(&chunk, record);
            visit(chunk, record)
        };
        let address = grid.chunking.address.unwrap_or(0);
        let mut leaves = |codec, leaf: Leaf| {
            leaf.records(codec).try_for_each(|(number, record)| visit(grid.chunk(number), record))
        };
        match &self.opened {
            Opened::Empty => Ok(()),
            Opened::Fixed(header, codec) => {
                fixed::walk(pager, address, header, walk, &mut |leaf| leaves(*codec, leaf))
            }
            Opened::Extensible(header, codec) => {
                extensible::walk(pager, self.recent, address, header, walk, &mut |leaf| leaves(*codec, leaf))
            }
            Opened::Single(record) => visit(grid.chunk(0), *record),
            Opened::Implicit(start) => {
                pager
                    .journal
                    .check(self.implicit(*start, grid.bounded_count().saturating_sub(1)).extent())?;
                (0..grid.bounded_count())
                    .try_for_each(|number| visit(grid.chunk(number), self.implicit(*start, number)))
            }
            Opened::Old(_) => btree1::walk(pager, grid, address, walk, &mut visit),
            Opened::Tree(tree, codec) => tree.walk(pager, walk, &mut |record| {
                let stored = codec
                    .decode(record)
                    .ok_or_else(|| error!(Damaged, "damaged chunk index: a chunk has no address"))?;
                visit(btree2::key(*codec, record).collect(), stored)
            }),
        }
    }
}

/// Applies `changes`, which are in row-major order, and frees the chunks that they replace. Returns the index's
/// new kind and address.
pub fn update(
    pager: &mut Pager,
    grid: Grid<'_>,
    recent: &mut Recent,
    changes: &[Change],
) -> Result<(IndexKind, Option<u64>)> {
    let (mut kind, address) = (grid.chunking.index, grid.chunking.address);
    let codec = Codec::new(pager.sizes, &grid);
    for record in changes.iter().flat_map(|(_, record)| record) {
        codec.check(record)?;
    }
    let numbered = || {
        let mut numbered: smallvec::SmallVec<[_; 1]> =
            changes.iter().map(|(chunk, record)| (grid.number(chunk), *record)).collect();
        numbered.sort_unstable_by_key(|&(number, _)| number);
        numbered
    };
    let mut replaced = Vec::new();
    let address = match kind {
        IndexKind::Single(_) => {
            let (chunk, record) = &changes[0];
            replaced.extend(Index::open(pager, grid, recent)?.get(chunk)?);
            kind = IndexKind::Single(
                grid.filtered.then(|| record.map_or((0, 0), |record| (record.size, record.skipped))),
            );
            record.map(|record| record.address)
        }
        IndexKind::FixedArray { page_bits } => {
            let new = fixed::header(pager, codec, page_bits, grid.bounded_count());
            Some(fixed::update(pager, address, new, codec, &numbered(), &mut replaced)?)
        }
        IndexKind::ExtensibleArray(parameters) => {
            Some(extensible::update(pager, recent, address, parameters, codec, &numbered(), &mut replaced)?)
        }
        IndexKind::BTree2 { node_size } => {
            Some(btree2::update(pager, address, node_size, codec, changes, &mut replaced)?)
        }
        IndexKind::BTree1 => btree1::update(pager, &grid, recent, changes, &mut replaced)?,
        IndexKind::Implicit => fail!(Misuse, "an implicit index records no chunk"),
    };
    replaced.into_iter().try_for_each(|record| pager.free_values(record.extent()))?;
    Ok((kind, address))
}
