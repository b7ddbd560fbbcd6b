//! Selections over an array that is stored in one piece, or as evenly spaced records.

use std::ops::Range;

use esker_error::Result;

use crate::{Axis, Dims, Plan, Selection, Sink, Tile, parallel};

/// Reading this many unwanted bytes costs about as much as one more call.
const GAP: u64 = 4096;
/// The most to pass through scratch memory at once, which keeps it in the processor's cache.
const SLAB: u64 = 256 << 10;
/// The most to move at once straight between the store and the caller's buffer.
const DIRECT: u64 = 4 << 20;

/// A selection cut into slabs that are each worth one read or write.
pub struct Slabs {
    plan: Plan,
    shape: Dims,
}

impl Slabs {
    /// `strides` gives the bytes between neighbours along each axis, outermost first. The selection is checked.
    pub fn new(selection: &Selection, strides: &[u64], element_size: usize) -> Self {
        Self::with_gap(selection, strides, element_size, GAP)
    }

    /// For a store on which one more call costs as much as `gap` unwanted bytes.
    pub fn with_gap(selection: &Selection, strides: &[u64], element_size: usize, gap: u64) -> Self {
        let mut shape = Dims::from_elem(1, strides.len());
        let mut span = element_size as u64;
        let mut unbroken = true;
        for (at, axis) in selection.0.iter().enumerate().rev() {
            let Some((first, last)) = axis.bounds().filter(|(first, last)| first < last) else { continue };
            let pitch = ((last - first) / (axis.count() - 1)).saturating_mul(strides[at]);
            if pitch > span + gap {
                break;
            }
            unbroken &= matches!(axis, Axis::Slice { .. }) && pitch == span;
            let most = if unbroken { DIRECT } else { SLAB };
            span = span.saturating_add((last - first).saturating_mul(strides[at]));
            if span > most {
                shape[at] = (most / strides[at]).max(1);
                break;
            }
            shape[at] = last + 1;
        }
        Self { plan: Plan::with_strides(selection, &shape, Dims::from_slice(strides), element_size), shape }
    }

    /// The offset of the tile's span from the start of the array, and its length.
    fn place(&self, tile: &Tile<'_>) -> (u64, usize) {
        let axes = tile.chunk().iter().zip(&self.shape).zip(&self.plan.chunk_strides);
        let origin: u64 = axes.map(|((number, extent), stride)| number * extent * stride).sum();
        let span = tile.span();
        (origin + span.start, (span.end - span.start) as usize)
    }

    /// Fills `out` through `read`, which takes an offset from the start of the array.
    pub fn read(&self, out: &mut [u8], read: impl Fn(u64, &mut [u8]) -> Result<()> + Sync) -> Result<()> {
        let tiles = self.plan.tile_count() as usize;
        // The gaps are read too.
        let slab = if tiles > 1 { self.plan.tiles().next().map_or(0, |tile| self.place(&tile).1) } else { 0 };
        let moved = out.len().max(slab.saturating_mul(tiles));
        let threads = (moved / (1 << 20)).max(tiles / 512).min(tiles);
        let per_batch = (tiles / (moved / SLAB as usize).max(1)).clamp(1, 128);
        let mut sinks = self.plan.sinks(out);
        let batches = std::iter::from_fn(move || {
            Some(sinks.by_ref().take(per_batch).collect::<Vec<Sink<'_>>>()).filter(|batch| !batch.is_empty())
        });
        parallel::for_each(batches, threads, |scratch: &mut Vec<u8>, batch| {
            batch.into_iter().try_for_each(|sink| self.fill(sink, scratch, &read))
        })
    }

    /// Each slab's bytes in the array, and its part of `out`.
    pub fn sinks<'a>(&'a self, out: &'a mut [u8]) -> impl Iterator<Item = (Range<u64>, Sink<'a>)> {
        self.plan.sinks(out).map(|sink| {
            let (offset, len) = self.place(sink.tile());
            (offset..offset + len as u64, sink)
        })
    }

    /// Reads one slab.
    pub fn fill(
        &self,
        mut sink: Sink<'_>,
        scratch: &mut Vec<u8>,
        read: impl Fn(u64, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (offset, len) = self.place(sink.tile());
        if let Some(run) = sink.as_run() {
            return read(offset, run);
        }
        scratch.resize(len.max(scratch.len()), 0);
        read(offset, &mut scratch[..len]).map(|()| sink.gather(&scratch[..len]))
    }

    /// Stores `values` through `write`. A slab with gaps in it is first fetched through `read`.
    pub fn write<T: ?Sized>(
        &self,
        values: &[u8],
        target: &mut T,
        read: impl Fn(&mut T, u64, &mut [u8]) -> Result<()>,
        write: impl Fn(&mut T, u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut scratch = Vec::new();
        for tile in self.plan.tiles() {
            let (offset, len) = self.place(&tile);
            if let Some(run) = tile.run() {
                write(target, offset, &values[run])?;
            } else {
                scratch.resize(len, 0);
                read(target, offset, &mut scratch)?;
                tile.scatter(values, &mut scratch);
                write(target, offset, &scratch)?;
            }
        }
        Ok(())
    }
}
