//! Reading and writing through mappings.

use std::ops::Range;

use esker_array::convert::Converter;
use esker_array::footprint::Footprint;
use esker_array::probe::Probe;
use esker_array::{
    Axis, Elements, Plan, Selection, Tile, byte_len, element_count, parallel, repeat_into, zeroed,
};
use esker_error::{Result, ensure};

use super::chunked::read_as_chunks;
use super::nesting::Level;
use super::pairing::{Piece, pair};
use super::source::adopt;
use super::sources::{Placement, Sources};
use crate::Dataset;
use crate::api::region::Scattered;
use crate::structures::mappings::Mappings;
use crate::structures::mappings::index::Index;

/// Reading this many elements in a block costs about as much as reading one on its own.
const POINT_COST: u64 = 4;

/// Calls `visit` for each piece of `selection` that has a source, in the order of the mappings.
fn for_each_piece(
    dataset: &Dataset,
    mappings: &Mappings,
    selection: &Selection,
    to_write: bool,
    mut visit: impl FnMut(&Placement, Piece<'_>) -> Result<()>,
) -> Result<()> {
    let (probes, buffer, shape) = (Probe::all(selection), selection.shape(), dataset.shape()?);
    let mut sources = Sources::new(dataset, mappings);
    sources.to_write = to_write;
    for number in Index::of(mappings, shape.len())?.touched(&probes) {
        parallel::check_interrupt()?;
        sources.place(number as usize, &shape, &probes, &mut |placement| {
            pair(placement, &probes, &buffer, &mut |piece| visit(placement, piece))
        })?;
    }
    Ok(())
}

/// Calls `body` with `positions` as one tile of a buffer of `shape`, and with that tile's span.
fn as_tile<T>(
    positions: &Selection,
    shape: &[u64],
    size: usize,
    body: impl FnOnce(Tile<'_>, Range<usize>) -> T,
) -> T {
    let plan = Plan::new(positions, shape, size);
    let tile = plan.tiles().next().expect("a piece is not empty");
    let span = tile.span();
    body(tile, span.start as usize..span.end as usize)
}

/// The bytes of each run, in a buffer of elements of `size` bytes.
fn spans(
    positions: impl IntoIterator<Item = u64>,
    ordinals: &[Range<u64>],
    size: usize,
) -> impl Iterator<Item = Range<usize>> {
    positions
        .into_iter()
        .zip(ordinals)
        .map(move |(at, run)| at as usize * size..(at + (run.end - run.start)) as usize * size)
}

/// Fills `out` with a checked selection. Its slots point into `heap`.
pub(crate) fn read(
    dataset: &Dataset,
    mappings: &Mappings,
    selection: &Selection,
    out: &mut [u8],
    heap: &mut Vec<u8>,
) -> Result<()> {
    if selection.is_empty() || read_as_chunks(dataset, mappings, selection, out)? {
        return Ok(());
    }
    let (datatype, buffer) = (dataset.datatype()?, selection.shape());
    let (size, count) = (datatype.size, element_count(&buffer)?);
    let _level = Level::moving(count)?;
    let fill = match dataset.fill()?.value {
        Some(value) => adopt(value, &datatype, &datatype, heap)?,
        None => Vec::new(),
    };
    let mut untouched = true;
    for_each_piece(dataset, mappings, selection, false, |placement, piece| {
        let whole = matches!(&piece, Piece::Block { positions, .. } if positions.shape() == buffer);
        if std::mem::take(&mut untouched) && !whole {
            repeat_into(out, &fill);
        }
        let source = &placement.source;
        match piece {
            Piece::Block { positions, source: wanted } => as_tile(&positions, &buffer, size, |tile, span| {
                let is_plain = source.datatype == datatype && !datatype.has_slots();
                if is_plain && tile.run().is_some() && source.holds(&wanted) {
                    return source.dataset.read_into(&wanted, &mut out[span]);
                }
                let values = adopt(source.read(&wanted)?, &source.datatype, &datatype, heap)?;
                tile.scatter(&values, &mut out[span]);
                Ok(())
            }),
            Piece::Scattered { positions, ordinals } => {
                let values = adopt(read_scattered(placement, ordinals)?, &source.datatype, &datatype, heap)?;
                spans(positions.iter().copied(), ordinals, size).fold(&values[..], |rest, span| {
                    let (run, rest) = rest.split_at(span.len());
                    out[span].copy_from_slice(run);
                    rest
                });
                Ok(())
            }
        }
    })?;
    if untouched {
        repeat_into(out, &fill);
    }
    Ok(())
}

/// The elements of the source's footprint that have these ordinals.
fn read_scattered(placement: &Placement, ordinals: &[Range<u64>]) -> Result<Elements> {
    let Placement { source, from, .. } = placement;
    let widen = |(least, most, count): (u64, u64, u64), run: &Range<u64>| {
        (least.min(run.start), most.max(run.end - 1), count + (run.end - run.start))
    };
    let (least, most, count) = ordinals.iter().fold((u64::MAX, 0, 0), widen);
    if let Footprint::Product(lines) = from {
        // The smallest block that holds every ordinal between the two.
        let (mut first, mut len, mut below) = (0, 1, from.count()?);
        let mut block = Selection::default();
        for line in lines {
            below /= line.count();
            let mut ordinals = Axis::range(0, line.count());
            if len == 1 {
                let (low, high) = ((least - first) / below, (most - first) / below);
                ordinals = Axis::range(low, high - low + 1);
                first += low * below;
            }
            len *= ordinals.count();
            block.0.push(ordinals);
        }
        if len <= POINT_COST * count || lines.is_empty() {
            let block = lines.iter().zip(&block.0).map(|(line, ordinals)| line.select(ordinals)).collect();
            let (Elements { bytes, heap }, size) = (source.read(&block)?, source.datatype.size);
            let spans = spans(ordinals.iter().map(|run| run.start - first), ordinals, size);
            return Ok(Elements { bytes: pick(&bytes, spans), heap });
        }
    }
    source.read_runs(from, ordinals)
}

fn pick(bytes: &[u8], spans: impl Iterator<Item = Range<usize>>) -> Vec<u8> {
    let mut picked = Vec::new();
    spans.for_each(|span| picked.extend_from_slice(&bytes[span]));
    picked
}

/// Writes a checked selection, all of which must have a source. The slots in `bytes` point into `heap`.
pub(crate) fn write(
    dataset: &Dataset,
    mappings: &Mappings,
    selection: &Selection,
    bytes: &[u8],
    heap: &[u8],
) -> Result<()> {
    if selection.is_empty() {
        return Ok(());
    }
    let (datatype, buffer) = (dataset.datatype()?, selection.shape());
    let size = datatype.size;
    let _level = Level::moving((bytes.len() / size) as u64)?;
    // Nothing is written unless everything can be.
    let mut mapped = zeroed(bytes.len() / size)?;
    for_each_piece(dataset, mappings, selection, true, |placement, piece| {
        match piece {
            Piece::Block { positions, source } => {
                source.check(&placement.source.shape)?;
                as_tile(&positions, &buffer, 1, |tile, span| {
                    tile.scatter(&vec![1; tile.element_count() as usize], &mut mapped[span]);
                });
            }
            Piece::Scattered { positions, ordinals } => {
                let Placement { source, from, .. } = placement;
                let inside = source.points_if_outside(from, ordinals).is_none();
                ensure!(inside, OutOfBounds, "part of the selection lies outside the source {}", source.name);
                spans(positions.iter().copied(), ordinals, 1).for_each(|span| mapped[span].fill(1));
            }
        }
        Converter::new(&datatype, &placement.source.datatype).map(drop)
    })?;
    ensure!(!mapped.contains(&0), Misuse, "part of the selection has no source in the virtual dataset");
    for_each_piece(dataset, mappings, selection, true, |Placement { source, from, .. }, piece| {
        let converted = |ours: &[u8]| {
            let len = byte_len(&[(ours.len() / size) as u64], source.datatype.size)?;
            let mut theirs = Elements::from(zeroed(len)?);
            Converter::new(&datatype, &source.datatype)?.convert_slices(
                ours,
                heap,
                &mut theirs.bytes,
                &mut theirs.heap,
            )?;
            Ok::<_, esker_error::Error>(theirs)
        };
        match piece {
            Piece::Block { positions, source: wanted } => {
                let mut ours = zeroed(byte_len(&positions.shape(), size)?)?;
                for mut sink in Plan::new(&positions, &buffer, size).sinks(&mut ours) {
                    let span = sink.tile().span();
                    sink.gather(&bytes[span.start as usize..span.end as usize]);
                }
                source.dataset.write(&wanted, &converted(&ours)?)
            }
            Piece::Scattered { positions, ordinals } => {
                let ours = pick(bytes, spans(positions.iter().copied(), ordinals, size));
                if source.shape.is_empty() {
                    return source
                        .dataset
                        .write(&Selection::default(), &converted(&ours[ours.len() - size..])?);
                }
                source.dataset.write_scattered(Scattered::Runs(from, ordinals), &converted(&ours)?)
            }
        }
    })
}
