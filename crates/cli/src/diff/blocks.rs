//! Which parts of two arrays must be read to compare them, and in what pieces.

use std::collections::BTreeSet;

use esker_array::Dims;
use esker_error::Result;
use esker_hdf5::{Dataset, Layout};
use esker_versions::{ChunkMap, raw_data_of};

use super::element::is_literal;
use super::object::{Array, Stored};
use super::regions::Region;

/// A block grows to this many bytes, unless that would take in much that was never written.
const USUAL: u64 = 4 << 20;
/// Unless it is one chunk on both sides, it never has more.
const LARGEST: u64 = 64 << 20;
/// What a string or a list is taken to hold, since nothing tells before it is read.
const VARIABLE_PART: u64 = 256;

/// A grid over the shape that both arrays have.
pub struct Blocks {
    pub shape: Dims,
    block: Dims,
    pub wanted: Wanted,
    /// Datasets whose chunks are the blocks, and are equal if they are stored alike.
    encoded: Option<[Dataset; 2]>,
}

pub enum Wanted {
    All,
    /// The other cells hold the same chunk on both sides.
    Changed(Vec<Dims>),
    /// The other cells hold each side's fill value.
    Written(BTreeSet<Dims>),
}

fn product(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |count, &len| count.saturating_mul(len))
}

/// The points of a region, in row-major order.
pub fn points(Region { start, end }: Region) -> impl Iterator<Item = Dims> {
    let first = start.iter().zip(&end).all(|(start, end)| start < end).then(|| start.clone());
    std::iter::successors(first, move |point| {
        let (axis, mut next) = ((0..point.len()).rfind(|&axis| point[axis] + 1 < end[axis])?, point.clone());
        next[axis] += 1;
        next[axis + 1..].copy_from_slice(&start[axis + 1..]);
        Some(next)
    })
}

/// An array's chunk shape and the chunks that it stores, if it is known to hold the fill value elsewhere.
fn written(array: &Array, rank: usize) -> Result<Option<(Dims, Vec<Dims>)>> {
    let (Stored::In(dataset) | Stored::Versioned(dataset)) = &array.stored else { return Ok(None) };
    Ok(match dataset.layout()? {
        Layout::Chunked(chunk) => {
            Some((chunk, dataset.chunks()?.into_iter().map(|info| info.chunk).collect()))
        }
        Layout::Contiguous if dataset.stored_size()? == 0 => Some((Dims::from_elem(1, rank), Vec::new())),
        Layout::Virtual(_) => ChunkMap::of_version(dataset)
            .ok()
            .map(|map| (map.chunk.clone(), map.chunks().map(|(cell, _)| cell.clone()).collect())),
        _ => None,
    })
}

fn encoded_alike(a: &Dataset, b: &Dataset) -> Result<bool> {
    let (datatype, filters) = (a.datatype()?, a.filters()?);
    let same = datatype == b.datatype()? && filters == b.filters()? && a.layout()? == b.layout()?;
    Ok(same && !filters.is_empty() && is_literal(&datatype))
}

impl Blocks {
    /// `trusts_bytes` says that values which are stored alike are equal.
    pub fn new(a: &Array, b: &Array, shape: Dims, trusts_bytes: bool) -> Result<Self> {
        let block = Dims::from_elem(1, shape.len());
        let mut blocks = Self { shape, block, wanted: Wanted::All, encoded: None };
        match (&a.stored, &b.stored) {
            _ if !trusts_bytes => {}
            (Stored::Versioned(a), Stored::Versioned(b)) if *raw_data_of(a)? == *raw_data_of(b)? => {
                let (a, b) = (ChunkMap::of_version(a)?, ChunkMap::of_version(b)?);
                return Ok(Self { wanted: Wanted::Changed(a.changed_cells(&b)), block: a.chunk, ..blocks });
            }
            (Stored::In(a), Stored::In(b)) if encoded_alike(a, b)? => {
                blocks.encoded = Some([a.clone(), b.clone()])
            }
            _ => {}
        }
        let sides = [written(a, blocks.shape.len())?, written(b, blocks.shape.len())?];
        for (chunk, _) in sides.iter().flatten() {
            blocks.block.iter_mut().zip(chunk).for_each(|(len, &chunk)| *len = chunk.max(*len));
        }
        let size = |array: &Array| {
            array.form.datatype.size as u64 + if array.form.datatype.has_slots() { VARIABLE_PART } else { 0 }
        };
        let (size, [ours, theirs]) = (size(a).max(size(b)), &sides);
        let both = ours.as_ref().zip(theirs.as_ref()).map(<[_; 2]>::from);
        if blocks.encoded.is_none() {
            let stored =
                |(chunk, chunks): &(Dims, Vec<Dims>)| product(chunk).saturating_mul(chunks.len() as u64);
            let is_sparse =
                both.is_some_and(|both| both.iter().all(|side| stored(side) < product(&blocks.shape) / 4));
            let least = both.filter(|[a, b]| a.0 == b.0).map_or(0, |[a, _]| product(&a.0));
            blocks.fit(if is_sparse { 0 } else { USUAL / size }, least.max(LARGEST / size));
        }
        if let Some(both) = both {
            let chunks =
                both.into_iter().flat_map(|(chunk, chunks)| chunks.iter().map(move |at| (at, chunk)));
            let cells = chunks.flat_map(|(at, chunk)| points(blocks.cells_in(&blocks.region_in(at, chunk))));
            blocks.wanted = Wanted::Written(cells.collect());
        }
        Ok(blocks)
    }

    /// Multiplies the block's last axes until it has about `usual` elements, or cuts its first to leave `most`.
    fn fit(&mut self, usual: u64, most: u64) {
        self.block.iter_mut().zip(&self.shape).for_each(|(len, &end)| *len = end.clamp(1, *len));
        for axis in (0..self.block.len()).rev() {
            let times = (usual / product(&self.block)).min(self.shape[axis].div_ceil(self.block[axis]));
            self.block[axis] *= times.max(1);
        }
        for axis in 0..self.block.len() {
            self.block[axis] = (most / product(&self.block[axis + 1..])).clamp(1, self.block[axis]);
        }
    }

    fn region_in(&self, cell: &[u64], block: &[u64]) -> Region {
        let corner = |past: u64| {
            let axes = cell.iter().zip(block).zip(&self.shape);
            axes.map(|((at, len), &end)| at.saturating_add(past).saturating_mul(*len).min(end)).collect()
        };
        Region { start: corner(0), end: corner(1) }
    }

    fn cells_in(&self, region: &Region) -> Region {
        let start: Dims = region.start.iter().zip(&self.block).map(|(at, len)| at / len).collect();
        let end = region.end.iter().zip(&self.block).map(|(at, len)| at.div_ceil(*len)).collect();
        Region { end: if region.count() == 0 { start.clone() } else { end }, start }
    }

    /// The elements of a cell. There are none if only one of the arrays reaches it.
    pub fn region(&self, cell: &[u64]) -> Region {
        self.region_in(cell, &self.block)
    }

    pub fn whole(&self) -> Region {
        Region { start: Dims::from_elem(0, self.shape.len()), end: self.shape.clone() }
    }

    pub fn cells(&self) -> impl Iterator<Item = Dims> + use<> {
        points(self.cells_in(&self.whole()))
    }

    /// Whether a cell is seen to be equal without decoding it.
    pub fn is_stored_alike(&self, cell: &[u64]) -> Result<bool> {
        let Some([a, b]) = &self.encoded else { return Ok(false) };
        let ours = a.read_chunk(cell)?;
        Ok(ours.is_some() && ours == b.read_chunk(cell)?)
    }
}
