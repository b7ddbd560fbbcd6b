//! A selection cut along a chunk grid.

use std::marker::PhantomData;

use smallvec::SmallVec;

use crate::tile::{Lane, Picks, Tile};
use crate::{Axis, Blocks, Dims, Selection, strides};

/// The chunks that a selection touches, each with the part of the selection that lies in it.
///
/// Slices and blocks are cut by arithmetic, so a plan's size follows only its index lists.
pub struct Plan {
    cuts: SmallVec<[Cut; 4]>,
    pub(crate) chunk_strides: Dims,
    pub(crate) buffer_strides: Dims,
    pub(crate) element_size: usize,
    buffer_len: usize,
    tiles: u64,
}

/// One axis of a plan.
enum Cut {
    Slice {
        start: u64,
        step: u64,
        count: u64,
        chunk: u64,
    },
    Blocks(Box<BlockCut>),
    /// `pairs` holds (index in chunk, index in buffer), sorted; `pieces` holds (chunk, end in `pairs`).
    List {
        pairs: Vec<(u64, u64)>,
        pieces: Vec<(u64, usize)>,
    },
}

struct BlockCut {
    blocks: Blocks,
    chunk: u64,
    /// If a gap can hold a chunk, how many chunks the blocks before each one touch. The pattern repeats after as
    /// many blocks as a chunk has indices, so that is the most it lists. Otherwise empty.
    before: Vec<u64>,
    pieces: u64,
}

impl BlockCut {
    fn new(blocks: Blocks, chunk: u64) -> Self {
        let Blocks { start, stride, len, count } = blocks;
        let touched = |first: u64, len: u64| (first % chunk + (len - 1)) / chunk + 1;
        let (last, whole) = (blocks.index(count - 1), (count - 1) / len);
        if stride - len < chunk || whole == 0 {
            return Self { blocks, chunk, before: Vec::new(), pieces: touched(start, last - start + 1) };
        }
        let (period, mut before) = (whole.min(chunk), vec![0]);
        for block in 0..period {
            before.push(before[block as usize] + touched(start + block * stride, len));
        }
        let pieces = whole / period * before[period as usize]
            + before[(whole % period) as usize]
            + touched(start + whole * stride, count - whole * len);
        Self { blocks, chunk, before, pieces }
    }

    /// The number of the `n`th chunk that is touched.
    fn number(&self, n: u64) -> u64 {
        let Blocks { start, stride, len, count } = self.blocks;
        let Some((&total, before)) = self.before.split_last() else { return start / self.chunk + n };
        let (period, rest) = (before.len() as u64, n % total);
        // Without a repeat, all that lies past the list belongs to the last block.
        if period == (count - 1) / len && n >= total {
            return (start + period * stride) / self.chunk + (n - total);
        }
        let block = before.partition_point(|&pieces| pieces <= rest) - 1;
        (start + (n / total * period + block as u64) * stride) / self.chunk + (rest - before[block])
    }

    fn piece(&self, n: u64) -> (u64, Lane<'_>) {
        let (number, blocks) = (self.number(n), &self.blocks);
        let origin = number * self.chunk;
        let to = blocks.count_below(origin);
        let count = blocks.count_below(origin.saturating_add(self.chunk)) - to;
        let picks = match to % blocks.len + count <= blocks.len {
            true => Picks::Even { first: blocks.index(to) - origin, step: 1, to },
            false => Picks::Blocks { blocks, origin, to },
        };
        (number, Lane { count, picks })
    }
}

impl Cut {
    fn new(axis: &Axis, chunk: u64) -> Self {
        match *axis {
            Axis::Slice { start, step, count } => Self::Slice { start, step, count, chunk },
            Axis::Blocks(Blocks { count: 0, .. }) => Self::Slice { start: 0, step: 1, count: 0, chunk },
            Axis::Blocks(blocks) => Self::Blocks(Box::new(BlockCut::new(blocks, chunk))),
            Axis::List(ref indices) => {
                let mut pairs: Vec<(u64, u64)> = indices.iter().copied().zip(0..).collect();
                pairs.sort_unstable();
                let mut pieces: Vec<(u64, usize)> = Vec::new();
                for (at, (index, _)) in pairs.iter_mut().enumerate() {
                    match pieces.last_mut() {
                        Some((last, end)) if *index - *last * chunk < chunk => *end = at + 1,
                        _ => pieces.push((*index / chunk, at + 1)),
                    }
                    *index -= pieces[pieces.len() - 1].0 * chunk;
                }
                Self::List { pairs, pieces }
            }
        }
    }

    fn pieces(&self) -> u64 {
        match *self {
            Self::Slice { step, count, chunk, .. } if count == 0 || step >= chunk => count,
            Self::Slice { start, step, count, chunk } => {
                (start + (count - 1) * step) / chunk - start / chunk + 1
            }
            Self::Blocks(ref cut) => cut.pieces,
            Self::List { ref pieces, .. } => pieces.len() as u64,
        }
    }

    fn piece(&self, n: u64) -> (u64, Lane<'_>) {
        match *self {
            Self::Slice { start, step, chunk, .. } if step >= chunk => {
                let index = start + n * step;
                (
                    index / chunk,
                    Lane { count: 1, picks: Picks::Even { first: index % chunk, step: 1, to: n } },
                )
            }
            Self::Slice { start, step, count, chunk } => {
                let number = start / chunk + n;
                let origin = number * chunk;
                let to = origin.saturating_sub(start).div_ceil(step);
                let end = (origin.saturating_add(chunk) - start).div_ceil(step).min(count);
                let picks = Picks::Even { first: start + to * step - origin, step, to };
                (number, Lane { count: end - to, picks })
            }
            Self::Blocks(ref cut) => cut.piece(n),
            Self::List { ref pairs, ref pieces } => {
                let (number, end) = pieces[n as usize];
                let pairs = &pairs[n.checked_sub(1).map_or(0, |before| pieces[before as usize].1)..end];
                (number, Lane { count: pairs.len() as u64, picks: Picks::Listed(pairs) })
            }
        }
    }
}

impl Plan {
    /// Cuts a checked selection along row-major chunks of `chunk_shape`, which has no zero in it.
    pub fn new(selection: &Selection, chunk_shape: &[u64], element_size: usize) -> Self {
        Self::with_strides(selection, chunk_shape, strides(chunk_shape, element_size), element_size)
    }

    pub(crate) fn with_strides(
        selection: &Selection,
        shape: &[u64],
        chunk_strides: Dims,
        size: usize,
    ) -> Self {
        let cuts: SmallVec<_> = selection.0.iter().zip(shape).map(|(axis, &n)| Cut::new(axis, n)).collect();
        let selected = selection.shape();
        Self {
            tiles: cuts.iter().fold(1, |tiles: u64, cut: &Cut| tiles.saturating_mul(cut.pieces())),
            cuts,
            chunk_strides,
            buffer_strides: strides(&selected, size),
            element_size: size,
            buffer_len: selected.iter().fold(size, |len, &count| len.saturating_mul(count as usize)),
        }
    }

    /// How many chunks the selection touches.
    pub fn tile_count(&self) -> u64 {
        self.tiles
    }

    /// The touched chunks, in row-major order.
    pub fn tiles(&self) -> impl Iterator<Item = Tile<'_>> + Send {
        (0..self.tiles).map(|number| self.tile(number))
    }

    fn tile(&self, mut number: u64) -> Tile<'_> {
        let mut tile = Tile { plan: self, chunk: Dims::new(), lanes: SmallVec::new() };
        for cut in self.cuts.iter().rev() {
            let pieces = cut.pieces();
            let (chunk, lane) = cut.piece(number % pieces);
            number /= pieces;
            tile.chunk.push(chunk);
            tile.lanes.push(lane);
        }
        tile.chunk.reverse();
        tile.lanes.reverse();
        tile
    }

    /// Divides `buffer`, which holds the whole selection, among the touched chunks.
    pub fn sinks<'a>(&'a self, buffer: &'a mut [u8]) -> impl Iterator<Item = Sink<'a>> + Send {
        assert_eq!(buffer.len(), self.buffer_len, "the buffer must hold the selection");
        let buffer = Shared(buffer.as_mut_ptr(), PhantomData);
        self.tiles().map(move |tile| Sink { tile, buffer })
    }

    /// [`Plan::sinks`], sorted by each chunk's `key` within runs of many chunks.
    pub fn sinks_by_key<'a>(
        &'a self,
        buffer: &'a mut [u8],
        key: impl Fn(&[u64]) -> u64 + Send,
    ) -> impl Iterator<Item = Sink<'a>> + Send {
        const RUN: u64 = 1 << 16;
        assert_eq!(buffer.len(), self.buffer_len, "the buffer must hold the selection");
        let buffer = Shared(buffer.as_mut_ptr(), PhantomData);
        let sorted = move |start: u64| {
            let numbers = start..self.tiles.min(start + RUN);
            let (last, mut chunk) = (self.cuts.last(), Dims::new());
            let row = last.map_or(1, Cut::pieces);
            let keyed = |number| {
                // Along a row of tiles only the last axis changes.
                match last.zip(chunk.last_mut()).filter(|_| number % row != 0) {
                    Some((cut, place)) => *place = cut.piece(number % row).0,
                    None => chunk = self.tile(number).chunk,
                }
                (key(&chunk), number)
            };
            let mut order: Vec<_> = numbers.map(keyed).collect();
            order.sort_unstable();
            order
        };
        let order = (0..self.tiles).step_by(RUN as usize).flat_map(sorted);
        order.map(move |(_, number)| Sink { tile: self.tile(number), buffer })
    }

    pub(crate) fn buffer_len(&self) -> usize {
        self.buffer_len
    }
}

#[derive(Clone, Copy)]
struct Shared<'a>(*mut u8, PhantomData<&'a mut [u8]>);

// SAFETY: the tiles of a plan select disjoint elements of the buffer, and each has one `Sink`.
unsafe impl Send for Shared<'_> {}

/// The part of a read's buffer that one chunk fills. Sinks can be filled on different threads.
pub struct Sink<'a> {
    tile: Tile<'a>,
    buffer: Shared<'a>,
}

impl<'a> Sink<'a> {
    pub fn tile(&self) -> &Tile<'a> {
        &self.tile
    }

    /// The tile's elements in the buffer, if they are neighbours there as they are in the chunk. They then
    /// match [`Tile::span`] byte for byte.
    pub fn as_run(&mut self) -> Option<&mut [u8]> {
        let run = self.tile.run()?;
        // SAFETY: the run lies in the buffer, and holds this tile's elements alone.
        Some(unsafe { std::slice::from_raw_parts_mut(self.buffer.0.add(run.start), run.len()) })
    }

    /// Copies the tile's elements out of `span`: the bytes of the chunk that [`Tile::span`] names.
    pub fn gather(&mut self, span: &[u8]) {
        assert_eq!(span.len() as u64, self.tile.span().end - self.tile.span().start);
        // SAFETY: both sides were checked to hold the tile, and only this sink writes its elements.
        unsafe { self.tile.transfer::<true>(span.as_ptr().cast_mut(), self.buffer.0) }
    }

    /// Sets the tile's elements to `element`. An empty one means zeros.
    pub fn fill(&mut self, element: &[u8]) {
        self.tile.for_each_buffer_run(&mut |start, len| {
            // SAFETY: as in `as_run`.
            let run = unsafe { std::slice::from_raw_parts_mut(self.buffer.0.add(start), len) };
            crate::repeat_into(run, element);
        });
    }
}
