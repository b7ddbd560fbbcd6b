//! Carries out plans, on threads and within a budget. It knows arrays and chunks, but no file format.

mod block;
mod intermediate;
mod queue;
mod schedule;
#[cfg(test)]
mod tests;

use std::ops::Range;

use esker_array::{Dims, Elements, Selection, Tile, zeroed};
use esker_codec::Filter;
use esker_error::Result;

use crate::plan::{Geometry, Region};

pub use block::run_block;
pub use schedule::run;

/// Where one variable's elements come from.
pub trait Source: Sync {
    /// Fills `out` with elements in the form that the [`Sink`] takes.
    fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()>;

    /// How a block must be cut for [`Source::read_elements`].
    fn pieces(&self, block: &Region) -> Vec<Region> {
        vec![block.clone()]
    }

    /// As [`Source::read`], for [`Route::Elements`].
    fn read_elements(&self, selection: &Selection) -> Result<Elements>;

    /// A chunk as it is stored, with its mask of skipped filters, if that can stand for it in the output.
    fn read_chunk(&self, place: &[u64]) -> Result<Option<(Vec<u8>, u32)>>;
}

/// Where one variable's elements go. No element is written twice.
pub trait Sink: Sync {
    /// Whether the order of the writes of elements shows in the result. That of chunks is always kept.
    fn minds_order(&self) -> bool {
        false
    }

    fn write(&self, selection: &Selection, values: &[u8]) -> Result<()>;

    fn write_elements(&self, selection: &Selection, values: &Elements) -> Result<()>;

    fn write_chunk(&self, place: &[u64], stored: &[u8], skipped: u32) -> Result<()>;
}

/// Takes bytes that it may not keep.
pub type Receive<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send);

/// Has other processes do a job's decoding and encoding.
pub trait Delegate: Sync {
    /// Whether the chunks go straight to the output, so that their size costs this process nothing.
    fn writes_chunks(&self) -> bool;

    /// As [`Source::read`].
    fn read(&self, region: &Region, receive: Receive<'_>) -> Result<()>;

    /// Writes the numbered `chunks` of `region`, or all, to the sink. Without `values`, they are the source's.
    fn encode(&self, region: &Region, chunks: Option<Vec<u64>>, values: Option<&[u8]>) -> Result<()>;
}

/// How elements get from the source to the sink.
#[derive(Clone)]
pub enum Route {
    /// Block by block, as bytes.
    Bytes,
    /// Block by block, for types with parts of variable length.
    Elements,
    /// As chunks that the copy encodes.
    Chunks(Encoding),
}

#[derive(Clone)]
pub struct Encoding {
    pub chunk: Dims,
    pub filters: Vec<Filter>,
    /// The element for the part of a chunk that hangs over the array's edge. Empty means zeros.
    pub padding: Vec<u8>,
    /// Whether the source's chunks have this shape and these filters already.
    pub unchanged: bool,
}

/// The copy of one variable.
pub struct Job<'a> {
    /// What to call the variable in messages.
    pub name: &'a str,
    pub geometry: Geometry,
    pub route: Route,
    /// The only regions that need copying. `None` is everything.
    pub written: Option<&'a [Region]>,
    /// Whether either file interleaves this variable's first axis with that of others.
    pub interleaved: bool,
    pub source: &'a dyn Source,
    pub sink: &'a dyn Sink,
    pub delegate: Option<&'a dyn Delegate>,
}

/// Told the bytes of elements done so far and in all, from any thread. An error ends the copy.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) -> Result<()> + Sync);

/// The first `len` bytes of `buffer`, with anything in them. The buffer never holds two allocations at once.
fn room(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        *buffer = Vec::new();
        *buffer = zeroed(len)?;
    }
    Ok(&mut buffer[..len])
}

fn span(tile: &Tile<'_>) -> Range<usize> {
    let span = tile.span();
    span.start as usize..span.end as usize
}
