//! Reads a whole variable in row-major order, in bounded memory, decoding each chunk once.

use std::fs::File;

use esker_array::{Dims, Elements, Selection, byte_len, element_count, strides};
use esker_error::{Error, Result};
use esker_store::platform::{read_exact_at, write_all_at};

/// Sizes in bytes.
#[derive(Clone, Copy)]
pub struct Budget {
    /// What one read aims for.
    pub block: u64,
    /// The most that is held for the sake of reading chunks whole.
    pub band: u64,
}

impl Budget {
    pub const DEFAULT: Self = Self { block: 2 << 20, band: 128 << 20 };
}

/// An array to be read.
pub struct Source<'a> {
    pub shape: &'a [u64],
    /// The chunk shape, where reading part of a chunk costs as much as reading all of it.
    pub chunk: Option<&'a [u64]>,
    pub element_size: usize,
    pub has_slots: bool,
    pub read: &'a dyn Fn(&Selection) -> Result<Elements>,
}

type Visit<'a> = &'a mut dyn FnMut(&Elements) -> Result<()>;

impl Source<'_> {
    /// Calls `visit` with consecutive runs of elements. No axis may be empty.
    pub fn for_each_block(&self, budget: Budget, visit: Visit) -> Result<()> {
        element_count(self.shape)?;
        let chunk: Dims = match self.chunk {
            Some(chunk) => chunk.iter().zip(self.shape).map(|(&side, &len)| side.clamp(1, len)).collect(),
            None => self.shape.iter().map(|_| 1).collect(),
        };
        // A band is the least run of elements that holds only whole chunks.
        let mut band = Dims::from_slice(self.shape);
        let leading = chunk.iter().position(|&side| side > 1).map_or(chunk.len(), |axis| axis + 1);
        band[..leading].copy_from_slice(&chunk[..leading]);

        // What a slot points to has no known size, so allow for a short text.
        let size = self.element_size as u64 + if self.has_slots { 48 } else { 0 };
        let block = if band == chunk || element_count(&band)? <= budget.band / size {
            widen(band, self.shape, budget.block / size)
        } else if self.has_slots {
            // Slots point into their own block's heap, so they cannot pass through a file.
            widen(self.shape.iter().map(|_| 1).collect(), self.shape, budget.band / size)
        } else {
            let spool = tempfile::tempfile().map_err(spool_error)?;
            return for_each_box(self.shape, &band, |start, count| {
                self.spool_band(start, count, &widen(chunk.clone(), count, budget.band / size / 2), &spool)?;
                esker_store::check_close(&spool).map_err(spool_error)?;
                replay(&spool, element_count(count)?, self.element_size, budget.block, visit)
            });
        };
        for_each_box(self.shape, &block, |start, count| visit(&(self.read)(&Selection::block(start, count))?))
    }

    /// Writes the band at `origin` to `spool` in row-major order, reading it a tile at a time.
    fn spool_band(&self, origin: &[u64], band: &[u64], tile: &[u64], spool: &File) -> Result<()> {
        byte_len(band, self.element_size)?;
        let strides = strides(band, self.element_size);
        for_each_box(band, tile, |corner, count| {
            let start: Dims = origin.iter().zip(corner).map(|(origin, corner)| origin + corner).collect();
            let elements = (self.read)(&Selection::block(&start, count))?;
            let mut run = Dims::from_slice(count);
            run[..count.iter().zip(band).rposition(|(part, whole)| part < whole).unwrap_or(0)].fill(1);
            let mut runs = elements.bytes.chunks(byte_len(&run, self.element_size)?);
            for_each_box(count, &run, |at, _| {
                let offset = (0..band.len()).map(|axis| (corner[axis] + at[axis]) * strides[axis]).sum();
                write_all_at(spool, runs.next().expect("the tile holds every run"), offset)
                    .map_err(spool_error)
            })
        })
    }
}

fn replay(spool: &File, count: u64, element_size: usize, block: u64, visit: Visit) -> Result<()> {
    let mut elements = Elements::default();
    for_each_box(&[count], &[(block / element_size as u64).max(1)], |start, count| {
        elements.bytes.resize(count[0] as usize * element_size, 0);
        read_exact_at(spool, &mut elements.bytes, start[0] * element_size as u64).map_err(spool_error)?;
        visit(&elements)
    })
}

fn spool_error(error: std::io::Error) -> Error {
    Error::from(error).context(format_args!("temporary file in {}", std::env::temp_dir().display()))
}

/// Grows `block` by whole multiples, last axis first, up to `limit` elements.
fn widen(mut block: Dims, shape: &[u64], limit: u64) -> Dims {
    for axis in (0..shape.len()).rev() {
        let factor = (limit / block.iter().product::<u64>()).max(1);
        block[axis] = (block[axis] * factor).min(shape[axis]);
        if block[axis] < shape[axis] {
            break;
        }
    }
    block
}

/// Cuts `shape` into boxes, and visits the start and extent of each in row-major order.
fn for_each_box(
    shape: &[u64],
    side: &[u64],
    mut visit: impl FnMut(&[u64], &[u64]) -> Result<()>,
) -> Result<()> {
    let mut start: Dims = shape.iter().map(|_| 0).collect();
    loop {
        let count: Dims = (0..shape.len()).map(|axis| side[axis].min(shape[axis] - start[axis])).collect();
        visit(&start, &count)?;
        let Some(axis) = (0..shape.len()).rfind(|&axis| start[axis] + count[axis] < shape[axis]) else {
            return Ok(());
        };
        start[axis] += side[axis];
        start[axis + 1..].fill(0);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn elements_come_in_order_and_each_chunk_is_read_once_within_the_budget() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..400 {
            let shape: Vec<u64> = (0..random.usize(..5)).map(|_| random.u64(1..8)).collect();
            let chunk: Vec<u64> = shape.iter().map(|_| random.u64(1..6)).collect();
            let block = random.u64(1..200);
            let budget = Budget { block, band: block + random.u64(..600) };
            let decoded = RefCell::new(HashSet::new());
            let read = |selection: &Selection| {
                let (mut bytes, mut touched) = (Vec::new(), HashSet::new());
                for_each_box(&selection.shape(), &vec![1; shape.len()], |at, _| {
                    let index = || selection.0.iter().zip(at).map(|(axis, &n)| axis.index(n));
                    touched.insert(index().zip(&chunk).map(|(i, side)| i / side).collect::<Vec<_>>());
                    bytes.extend(
                        (index().zip(&shape).fold(0, |n, (i, len)| n * len + i) as u16).to_le_bytes(),
                    );
                    Ok(())
                })?;
                assert!(bytes.len() as u64 <= budget.band || touched.len() == 1);
                assert!(touched.into_iter().all(|chunk| decoded.borrow_mut().insert(chunk)));
                Ok(bytes.into())
            };
            let source =
                Source { shape: &shape, chunk: Some(&chunk), element_size: 2, has_slots: false, read: &read };
            let mut seen = Vec::new();
            let mut visit = |block: &Elements| {
                seen.extend_from_slice(&block.bytes);
                Ok(())
            };
            source.for_each_block(budget, &mut visit).unwrap();
            let expected: Vec<u8> =
                (0..shape.iter().product::<u64>() as u16).flat_map(u16::to_le_bytes).collect();
            assert_eq!(seen, expected, "{shape:?} in {chunk:?}");
        }
    }
}
