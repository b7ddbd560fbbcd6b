//! The one read path: selection, chunks touched, merged byte ranges, decode on threads, copy to the caller.

use std::sync::Arc;

use esker_array::flat::Slabs;
use esker_array::{Dims, Plan, Selection, Sink, parallel, repeat_into, strides, zeroed};
use esker_codec::Coder;
use esker_error::{Result, fail};
use esker_store::read_slabs;

use super::description::Description;
use super::staged::Staged;
use super::{external, remote};
use crate::format::Extent;
use crate::format::layout::Storage;
use crate::journal::Volume;
use crate::pager::Pager;
use crate::structures::index::Record;

/// One thread takes chunks until they hold this many bytes.
const BATCH: usize = 256 << 10;
/// A part of a chunk that takes less time to copy than to hand to a thread.
const THIN: usize = 32 << 10;
/// A read of chunks that hold more than this is a sweep.
const SWEEP: usize = 8 << 20;
/// Ranges this near each other are read together.
const GAP: u64 = 4096;
/// The same for a contiguous array. Each read is two system calls, since it also looks for a newer commit.
const SLAB_GAP: u64 = 12 << 10;

#[derive(Default)]
struct Scratch {
    coder: Coder,
    stored: Vec<u8>,
    raw: Vec<u8>,
}

/// The first `len` bytes of a buffer that only grows.
pub(super) fn sized(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        *buffer = zeroed(len)?;
    }
    Ok(&mut buffer[..len])
}

fn span_of<'a>(sink: &Sink<'_>, chunk: &'a [u8]) -> &'a [u8] {
    let span = sink.tile().span();
    &chunk[span.start as usize..span.end as usize]
}

/// A stored chunk, the bytes of it that are needed, and where its elements go.
struct Fetch<'a> {
    chunk: Dims,
    record: Record,
    extent: Extent,
    sink: Sink<'a>,
    keep: bool,
}

/// Fills `out` with the selected elements as they are stored. The selection is checked.
pub fn read(
    pager: &Pager,
    files: external::Lookup<'_>,
    description: &Description,
    selection: &Selection,
    out: &mut [u8],
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let (shape, size) = (&description.space.shape, description.datatype.size);
    let slabs = || Slabs::with_gap(selection, &strides(shape, size), size, SLAB_GAP);
    match &description.storage {
        Storage::Compact(data) => {
            Plan::new(selection, shape, size)
                .sinks(out)
                .for_each(|mut sink| sink.gather(span_of(&sink, data)));
            Ok(())
        }
        Storage::Contiguous { .. } if !description.external.is_empty() => {
            let files = external::Files::new(files, &description.external, false);
            slabs().read(out, |offset, buffer| files.read(offset, buffer))
        }
        Storage::Contiguous { address: Some(address), .. } => {
            let Volume { store, base } = pager.journal.volume();
            if let Some(run) = selection.run(shape).filter(|_| out.len() <= BATCH && !store.is_remote()) {
                return pager
                    .journal
                    .read(address.saturating_add(run.start.saturating_mul(size as u64)), out);
            }
            read_slabs(&**store, base.saturating_add(*address), &slabs(), out, |offset, buffer| {
                pager.journal.read(address.saturating_add(offset), buffer)
            })
        }
        Storage::Contiguous { address: None, .. } => {
            repeat_into(out, description.unwritten());
            Ok(())
        }
        Storage::Chunked(chunking) => {
            if out.len() == size && read_decoded_element(pager, description, &chunking.shape, selection, out)?
            {
                return Ok(());
            }
            let plan = Plan::new(selection, &chunking.shape, size);
            let tiles = plan.sinks(out).map(|sink| (Dims::from_slice(sink.tile().chunk()), sink));
            read_tiles(pager, description, plan.tile_count(), tiles)
        }
        Storage::Virtual(_) => fail!(WrongType, "a virtual dataset has no storage of its own"),
    }
}

/// Reads one element if its chunk is in the cache, and says whether it was. Planning would cost more than the rest.
fn read_decoded_element(
    pager: &Pager,
    description: &Description,
    chunk_shape: &[u64],
    selection: &Selection,
    out: &mut [u8],
) -> Result<bool> {
    if description.filters.is_empty() || pager.journal.volume().store.is_remote() {
        return Ok(false);
    }
    let (mut chunk, mut place) = (Dims::new(), 0);
    for (axis, len) in selection.0.iter().zip(chunk_shape) {
        chunk.push(axis.index(0) / len);
        place = place * len + axis.index(0) % len;
    }
    if_decoded(pager, description, &chunk, |raw| {
        out.copy_from_slice(&raw[place as usize * out.len()..][..out.len()]);
    })
}

/// Gives `take` a chunk that is in memory already, and says whether it was.
fn if_decoded(
    pager: &Pager,
    description: &Description,
    chunk: &[u64],
    take: impl FnOnce(&[u8]),
) -> Result<bool> {
    if let Some(Staged::Raw { bytes, .. }) = description.staged.get(chunk) {
        take(bytes);
        return Ok(true);
    }
    let raw = description.record(pager, chunk)?.and_then(|record| pager.chunks.get(record.address));
    Ok(raw.filter(|raw| raw.len() == description.chunk_len).map(|raw| take(&raw)).is_some())
}

/// Reads from an array whose chunks are this dataset's in another order. `locate` gives the chunk for each cell of
/// that array's grid; a cell without one holds `fill`. Cells are read in the order of their `key`, which should
/// follow the chunks' addresses, so that reads merge.
pub fn read_rearranged(
    pager: &Pager,
    description: &Description,
    selection: &Selection,
    locate: impl Fn(&[u64]) -> Option<Dims> + Sync,
    key: impl Fn(&[u64]) -> u64 + Send,
    fill: &[u8],
    out: &mut [u8],
) -> Result<()> {
    let plan = Plan::new(selection, &description.grid()?.chunking.shape, description.datatype.size);
    let located = |mut sink| {
        let chunk = locate(Sink::tile(&sink).chunk());
        if chunk.is_none() {
            sink.fill(fill);
        }
        Some((chunk?, sink))
    };
    match plan.tile_count() {
        1 => read_tiles(pager, description, 1, plan.sinks(out).filter_map(located)),
        count => read_tiles(pager, description, count, plan.sinks_by_key(out, key).filter_map(located)),
    }
}

/// Whether a read of `count` chunks should keep those that it uses in part. One that sweeps more than the cache holds
/// would only empty it. Filling fresh memory adds a third to a sweep, so a local dataset's first leaves only a mark.
fn is_worth_keeping(pager: &Pager, description: &Description, count: u64) -> Result<bool> {
    let total = (count as usize).saturating_mul(description.chunk_len);
    let fits = total <= pager.chunks.limit();
    if !fits || total <= SWEEP || description.filters.is_empty() || pager.journal.volume().store.is_remote() {
        return Ok(fits);
    }
    // The mark is an empty entry at the index's address, where no chunk can be.
    let Some(index) = description.grid()?.chunking.address else { return Ok(true) };
    let is_marked = pager.chunks.get(index).is_some();
    pager.chunks.insert(index, Arc::default());
    Ok(is_marked)
}

/// Fills each of about `count` sinks from the chunk that comes with it.
pub fn read_tiles<'a>(
    pager: &Pager,
    description: &Description,
    count: u64,
    tiles: impl Iterator<Item = (Dims, Sink<'a>)> + Send,
) -> Result<()> {
    let caches = count == 1 || is_worth_keeping(pager, description, count)?;
    let fill = |tiles: Vec<_>| fill_tiles(pager, description, tiles.len() as u64, caches, tiles.into_iter());
    if pager.journal.volume().store.is_remote() {
        return remote::in_windows(pager, description, count, tiles, fill);
    }
    if !caches || description.filters.is_empty() || !(2..=1024).contains(&count) {
        return fill_tiles(pager, description, count, caches, tiles);
    }
    // A loop over rows finds most chunks decoded, and only the others are worth a thread.
    let mut rest = Vec::new();
    for (chunk, mut sink) in tiles {
        let is_thin = sink.tile().element_count() as usize * description.datatype.size <= THIN;
        if !(is_thin && if_decoded(pager, description, &chunk, |raw| sink.gather(span_of(&sink, raw)))?) {
            rest.push((chunk, sink));
        }
    }
    fill(rest)
}

fn fill_tiles<'a>(
    pager: &Pager,
    description: &Description,
    count: u64,
    caches: bool,
    mut tiles: impl Iterator<Item = (Dims, Sink<'a>)> + Send,
) -> Result<()> {
    let (grid, total) = (description.grid()?, (count as usize).saturating_mul(description.chunk_len));
    // A thread takes about 50 µs to start, in which one decodes 32 kB or copies ten times that.
    let worth = if grid.filtered { total >> 16 } else { (total >> 20).max(count as usize >> 9) };
    let worth = if esker_codec::foreign::is_needed(&description.filters) { 1 } else { worth };
    let threads = worth.min(count as usize).max(1);
    let per_batch = (BATCH / description.chunk_len).min(count as usize / threads.min(64)).clamp(1, 256);
    let batches = std::iter::from_fn(move || {
        Some(tiles.by_ref().take(per_batch).collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
    });
    parallel::for_each(batches, threads, |scratch: &mut Scratch, batch| {
        let mut index = description.index(pager)?;
        let mut fetches = Vec::with_capacity(batch.len());
        for (chunk, mut sink) in batch {
            let record = match description.staged.get(&chunk) {
                Some(Staged::Raw { bytes, .. }) => {
                    sink.gather(span_of(&sink, bytes));
                    continue;
                }
                Some(&Staged::Spilled { address, .. }) => {
                    Some(Record { address, size: grid.chunk_len as u64, skipped: u32::MAX })
                }
                Some(Staged::Stored(record)) => Some(*record),
                Some(Staged::Removed) => None,
                None => index.get(&chunk)?,
            };
            let Some(record) = record else {
                sink.fill(description.unwritten());
                continue;
            };
            if description.is_raw(record) {
                let span = sink.tile().span();
                let extent = Extent::new(record.address.saturating_add(span.start), span.end - span.start);
                fetches.push(Fetch { chunk, record, extent, sink, keep: false });
            } else if let Some(raw) =
                pager.chunks.get(record.address).filter(|raw| raw.len() == grid.chunk_len)
            {
                sink.gather(span_of(&sink, &raw));
            } else {
                let keep =
                    caches && !sink.tile().covers(&description.extent_of(&chunk, &description.space.shape));
                fetches.push(Fetch { chunk, record, extent: record.extent(), sink, keep });
            }
        }
        fetches.sort_by_key(|fetch| fetch.extent.address);
        let near = |a: &Fetch<'_>, b: &Fetch<'_>| b.extent.address.wrapping_sub(a.extent.end()) <= GAP;
        fetches.chunk_by_mut(near).try_for_each(|group| fetch_together(pager, description, group, scratch))
    })
}

fn decode(
    description: &Description,
    coder: &mut Coder,
    (chunk, record): (&[u64], Record),
    stored: &[u8],
    raw: &mut [u8],
) -> Result<()> {
    let decoded = description.decode_chunk(coder, chunk, record.skipped, stored, raw).map(drop);
    decoded.map_err(|error| error.context(format_args!("the chunk at address {}", record.address)))
}

fn fetch_together(
    pager: &Pager,
    description: &Description,
    group: &mut [Fetch<'_>],
    scratch: &mut Scratch,
) -> Result<()> {
    let start = group[0].extent.address;
    let whole = Extent::new(start, group[group.len() - 1].extent.end() - start);
    pager.journal.check(whole)?;
    if let [only] = group
        && description.is_raw(only.record)
        && let Some(run) = only.sink.as_run()
    {
        return pager.journal.read(start, run);
    }
    let bytes = sized(&mut scratch.stored, whole.len as usize)?;
    pager.journal.read(start, bytes)?;
    for Fetch { chunk, record, extent, sink, keep } in group {
        let stored = &bytes[(extent.address - start) as usize..][..extent.len as usize];
        if description.is_raw(*record) {
            sink.gather(stored);
        } else if *keep {
            let mut raw = zeroed(description.chunk_len)?;
            decode(description, &mut scratch.coder, (chunk, *record), stored, &mut raw)?;
            sink.gather(span_of(sink, &raw));
            pager.chunks.insert(record.address, Arc::new(raw));
        } else if let Some(run) = sink.as_run().filter(|run| run.len() == description.chunk_len) {
            decode(description, &mut scratch.coder, (chunk, *record), stored, run)?;
        } else {
            let raw = sized(&mut scratch.raw, description.chunk_len)?;
            decode(description, &mut scratch.coder, (chunk, *record), stored, raw)?;
            sink.gather(span_of(sink, raw));
        }
    }
    Ok(())
}

/// One stored chunk, decoded.
pub fn load_chunk(
    pager: &Pager,
    description: &Description,
    chunk: &[u64],
    record: Record,
) -> Result<Vec<u8>> {
    if description.is_raw(record) {
        return pager.journal.read_vec(Extent::new(record.address, description.chunk_len as u64));
    }
    if let Some(raw) = pager.chunks.get(record.address).filter(|raw| raw.len() == description.chunk_len) {
        return Ok(raw.to_vec());
    }
    let stored = pager.journal.read_vec(record.extent())?;
    let mut raw = zeroed(description.chunk_len)?;
    decode(description, &mut Coder::default(), (chunk, record), &stored, &mut raw).map(|()| raw)
}
