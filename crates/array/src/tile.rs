//! The part of a selection that lies in one chunk, and the kernels that copy it.

use std::ops::Range;
use std::ptr::copy_nonoverlapping;

use smallvec::SmallVec;

use crate::{Blocks, Dims, Plan};

/// The part of a selection that lies in one chunk.
pub struct Tile<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) chunk: Dims,
    pub(crate) lanes: SmallVec<[Lane<'a>; 4]>,
}

/// One axis of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    pub count: u64,
    pub picks: Picks<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Picks<'a> {
    /// Evenly spaced in the chunk from `first`; neighbours in the buffer from `to`.
    Even { first: u64, step: u64, to: u64 },
    /// Those from the `to`th on, in a chunk that begins at `origin`; neighbours in the buffer.
    Blocks { blocks: &'a Blocks, origin: u64, to: u64 },
    /// (index in chunk, index in buffer), sorted.
    Listed(&'a [(u64, u64)]),
}

impl Lane<'_> {
    /// The `n`th pick's index in the chunk and in the buffer.
    #[inline(always)]
    fn pick(&self, n: u64) -> (u64, u64) {
        match self.picks {
            Picks::Even { first, step, to } => (first + n * step, to + n),
            Picks::Blocks { blocks, origin, to } => (blocks.index(to + n) - origin, to + n),
            Picks::Listed(pairs) => pairs[n as usize],
        }
    }

    fn is_dense(&self) -> bool {
        self.count == 1 || matches!(self.picks, Picks::Even { step: 1, .. })
    }
}

/// A lane with its strides in bytes.
#[derive(Clone, Copy)]
struct Loop<'a> {
    lane: Lane<'a>,
    chunk_stride: usize,
    buffer_stride: usize,
}

/// A tile as nested loops around one run of bytes that is unbroken on both sides.
struct Nest<'a> {
    loops: SmallVec<[Loop<'a>; 4]>,
    run: usize,
    chunk_offset: usize,
    buffer_offset: usize,
}

impl<'a> Tile<'a> {
    /// The chunk's place in the grid, counted in chunks.
    pub fn chunk(&self) -> &[u64] {
        &self.chunk
    }

    /// How many elements are selected, counting repeats.
    pub fn element_count(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.count).product()
    }

    /// Whether the tile selects exactly the box of `extent` at the chunk's origin.
    pub fn covers(&self, extent: &[u64]) -> bool {
        let whole = |(lane, &extent): (&Lane<'_>, &u64)| {
            lane.count == extent
                && match lane.picks {
                    Picks::Even { first, .. } => first == 0 && lane.is_dense(),
                    Picks::Blocks { .. } => lane.pick(extent - 1).0 == extent - 1,
                    Picks::Listed(pairs) => pairs.iter().zip(0..).all(|(pair, index)| pair.0 == index),
                }
        };
        self.lanes.iter().zip(extent).all(whole)
    }

    /// The bytes of the chunk from the first selected element to the end of the last.
    pub fn span(&self) -> Range<u64> {
        let mut span = 0..self.plan.element_size as u64;
        for (lane, stride) in self.lanes.iter().zip(&self.plan.chunk_strides) {
            span.start += lane.pick(0).0 * stride;
            span.end += lane.pick(lane.count - 1).0 * stride;
        }
        span
    }

    /// Whether the tile selects all of its span.
    pub fn is_dense(&self) -> bool {
        let span = self.span();
        self.lanes.iter().all(Lane::is_dense)
            && span.end - span.start == self.element_count() * self.plan.element_size as u64
    }

    /// Where the tile lies in the buffer, if it is one unbroken run both there and in the chunk.
    pub fn run(&self) -> Option<Range<usize>> {
        let nest = self.nest(true);
        nest.loops.is_empty().then_some(nest.buffer_offset..nest.buffer_offset + nest.run)
    }

    /// Copies the tile's elements from `buffer`, which holds the whole selection, into `span`: the bytes of
    /// the chunk that [`Tile::span`] names.
    pub fn scatter(&self, buffer: &[u8], span: &mut [u8]) {
        assert_eq!(buffer.len(), self.plan.buffer_len());
        assert_eq!(span.len() as u64, self.span().end - self.span().start);
        // SAFETY: both sides were checked to hold the tile, and the buffer is only read.
        unsafe { self.transfer::<false>(span.as_mut_ptr(), buffer.as_ptr().cast_mut()) }
    }

    fn nest(&self, unbroken_in_chunk: bool) -> Nest<'a> {
        let plan = self.plan;
        let mut nest =
            Nest { loops: SmallVec::new(), run: plan.element_size, chunk_offset: 0, buffer_offset: 0 };
        for (axis, &lane) in self.lanes.iter().enumerate().rev() {
            let chunk_stride = plan.chunk_strides[axis] as usize;
            let buffer_stride = plan.buffer_strides[axis] as usize;
            let joins = nest.loops.is_empty()
                && buffer_stride == nest.run
                && matches!(lane.picks, Picks::Even { .. })
                && (!unbroken_in_chunk || (lane.is_dense() && chunk_stride == nest.run));
            if lane.count == 1 || joins {
                let (inside, to) = lane.pick(0);
                nest.chunk_offset += inside as usize * chunk_stride;
                nest.buffer_offset += to as usize * buffer_stride;
                nest.run *= lane.count as usize;
            } else {
                nest.loops.push(Loop { lane, chunk_stride, buffer_stride });
            }
        }
        nest.loops.reverse();
        nest
    }

    pub(crate) fn for_each_buffer_run(&self, visit: &mut dyn FnMut(usize, usize)) {
        fn descend(loops: &[Loop<'_>], at: usize, run: usize, visit: &mut dyn FnMut(usize, usize)) {
            let Some((outer, rest)) = loops.split_first() else { return visit(at, run) };
            for n in 0..outer.lane.count {
                descend(rest, at + outer.lane.pick(n).1 as usize * outer.buffer_stride, run, visit);
            }
        }
        let nest = self.nest(false);
        descend(&nest.loops, nest.buffer_offset, nest.run, visit);
    }

    /// Copies from the span to the buffer if `GATHER`, else the other way.
    ///
    /// # Safety
    /// `span` must hold [`Tile::span`] and `buffer` the whole selection. No one else may use the bytes written.
    pub(crate) unsafe fn transfer<const GATHER: bool>(&self, span: *mut u8, buffer: *mut u8) {
        let nest = self.nest(true);
        let chunk = span.wrapping_sub(self.span().start as usize).wrapping_add(nest.chunk_offset);
        let buffer = buffer.wrapping_add(nest.buffer_offset);
        // A constant length makes each copy one or two moves.
        let kernel = match nest.run {
            1 => copy_runs::<GATHER, 1, 1>,
            2 => copy_runs::<GATHER, 2, 2>,
            4 => copy_runs::<GATHER, 4, 4>,
            8 => copy_runs::<GATHER, 8, 8>,
            9..=16 => copy_runs::<GATHER, 8, 16>,
            17..=32 => copy_runs::<GATHER, 16, 32>,
            33..=64 => copy_runs::<GATHER, 32, 64>,
            _ => copy_runs::<GATHER, 0, 0>,
        };
        // SAFETY: the caller's promise.
        unsafe { kernel(&nest.loops, chunk, buffer, nest.run) }
    }
}

/// Copies one run of `LEAST..=MOST` bytes, as two overlapping moves if those differ. 0 means any length.
#[inline(always)]
unsafe fn copy_run<const GATHER: bool, const LEAST: usize, const MOST: usize>(
    chunk: *mut u8,
    buffer: *mut u8,
    run: usize,
) {
    let (from, to) = if GATHER { (chunk, buffer) } else { (buffer, chunk) };
    // SAFETY: both sides hold `run` bytes, and `LEAST <= run`.
    unsafe {
        copy_nonoverlapping(from, to, if LEAST == 0 { run } else { LEAST });
        if LEAST != MOST {
            copy_nonoverlapping(from.add(run - LEAST), to.add(run - LEAST), LEAST);
        }
    }
}

/// Copies `count` elements of `SIZE` bytes, which lie `pitch` bytes apart in the chunk. Inlined among the other
/// loops, this one would share its registers with them.
#[inline(never)]
unsafe fn copy_row<const GATHER: bool, const SIZE: usize>(
    chunk: *mut u8,
    buffer: *mut u8,
    count: usize,
    pitch: usize,
) {
    for n in 0..count {
        // SAFETY: both sides hold the row.
        unsafe { copy_run::<GATHER, SIZE, SIZE>(chunk.add(n * pitch), buffer.add(n * SIZE), SIZE) }
    }
}

unsafe fn copy_runs<const GATHER: bool, const LEAST: usize, const MOST: usize>(
    loops: &[Loop<'_>],
    chunk: *mut u8,
    buffer: *mut u8,
    run: usize,
) {
    #[inline(always)]
    fn each(step: &Loop<'_>, chunk: *mut u8, buffer: *mut u8, mut body: impl FnMut(*mut u8, *mut u8)) {
        // Whatever is captured by reference would be loaded again after each copy.
        let Loop { lane, chunk_stride, buffer_stride } = *step;
        let mut at = move |(inside, to): (u64, u64)| {
            body(
                chunk.wrapping_add(inside as usize * chunk_stride),
                buffer.wrapping_add(to as usize * buffer_stride),
            )
        };
        match lane.picks {
            Picks::Even { first, step, to } => (0..lane.count).for_each(|n| at((first + n * step, to + n))),
            Picks::Blocks { .. } => (0..lane.count).for_each(|n| at(lane.pick(n))),
            Picks::Listed(pairs) => pairs.iter().copied().for_each(at),
        }
    }
    // SAFETY: every pick lies in the span and in the buffer.
    let copy = move |chunk, buffer| unsafe { copy_run::<GATHER, LEAST, MOST>(chunk, buffer, run) };
    match *loops {
        [] => copy(chunk, buffer),
        // The usual strided copy: single elements, which are neighbours in the buffer.
        [
            ref outer @ ..,
            Loop {
                lane: Lane { count, picks: Picks::Even { first, step, to } },
                chunk_stride,
                buffer_stride,
            },
        ] if outer.len() <= 1 && LEAST == MOST && buffer_stride == LEAST => {
            let chunk = chunk.wrapping_add(first as usize * chunk_stride);
            let buffer = buffer.wrapping_add(to as usize * LEAST);
            let (count, pitch) = (count as usize, step as usize * chunk_stride);
            // SAFETY: as above.
            let row = move |chunk, buffer| unsafe { copy_row::<GATHER, LEAST>(chunk, buffer, count, pitch) };
            match outer {
                [outer] => each(outer, chunk, buffer, row),
                _ => row(chunk, buffer),
            }
        }
        [only] => each(&only, chunk, buffer, copy),
        [outer, inner] => each(&outer, chunk, buffer, move |chunk, buffer| each(&inner, chunk, buffer, copy)),
        // SAFETY: as above.
        [outer, ..] => each(&outer, chunk, buffer, |chunk, buffer| unsafe {
            copy_runs::<GATHER, LEAST, MOST>(&loops[1..], chunk, buffer, run)
        }),
    }
}
