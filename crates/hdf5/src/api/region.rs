//! Reading and writing scattered points, and the elements that a region reference names.

use std::ops::Range;
use std::slice::from_ref;

use esker_array::convert::Converter;
use esker_array::footprint::Footprint;
use esker_array::runs::{self, Visit};
use esker_array::{Axis, Dims, Elements, Region, Selection, byte_len, zeroed};
use esker_error::{Result, ensure};

use crate::dataset::read;
use crate::{Dataset, Layout};

/// Points that lie this near each other on average are written with all that is between them.
const NEAR: u64 = 1024;
/// The most bytes of whole rows that are changed at once.
const BAND: u64 = 256 << 10;

/// Elements that form no grid.
pub(crate) enum Scattered<'a> {
    /// The coordinates of each in turn.
    Points(&'a [u64]),
    /// Those of a footprint that have these numbers. It lies inside the dataset, which is no scalar.
    Runs(&'a Footprint, &'a [Range<u64>]),
}

impl Dataset {
    /// The elements of a region, which have [`Region::selected_shape`].
    pub fn read_region(&self, region: &Region) -> Result<Elements> {
        let shape = self.shape()?;
        region.check(&shape)?;
        if let Region::Points { coordinates, .. } = region {
            return self.read_scattered(Scattered::Points(coordinates));
        }
        let footprint = Footprint::new(region, &shape)?;
        match footprint.as_selection() {
            Some(selection) => self.read(&selection),
            None => self.read_scattered(Scattered::Runs(&footprint, from_ref(&(0..footprint.count()?)))),
        }
    }

    pub fn write_region(&self, region: &Region, values: &Elements) -> Result<()> {
        let shape = self.shape()?;
        region.check(&shape)?;
        if let Region::Points { coordinates, .. } = region {
            return self.write_scattered(Scattered::Points(coordinates), values);
        }
        let footprint = Footprint::new(region, &shape)?;
        match footprint.as_selection() {
            Some(selection) => self.write(&selection, values),
            None => {
                self.write_scattered(Scattered::Runs(&footprint, from_ref(&(0..footprint.count()?))), values)
            }
        }
    }

    fn count(&self, elements: &Scattered<'_>) -> Result<u64> {
        Ok(match elements {
            Scattered::Points(coordinates) => (coordinates.len() / self.shape()?.len().max(1)) as u64,
            Scattered::Runs(_, ordinals) => ordinals.iter().map(|run| run.end - run.start).sum(),
        })
    }

    pub(crate) fn read_scattered(&self, elements: Scattered<'_>) -> Result<Elements> {
        let datatype = self.datatype()?;
        let (size, mover) = (datatype.size, Converter::new(&datatype, &datatype)?);
        let mut out = Elements::from(zeroed(byte_len(&[self.count(&elements)?], size)?)?);
        self.for_each_row(elements, &mut |selection, places| {
            let row = self.read(selection)?;
            let mut rest = &row.bytes[..];
            places.iter().try_for_each(|place| {
                let run;
                (run, rest) = rest.split_at(place.len() * size);
                mover.convert_slices(
                    run,
                    &row.heap,
                    &mut out.bytes[place.start * size..place.end * size],
                    &mut out.heap,
                )
            })
        })?;
        Ok(out)
    }

    pub(crate) fn write_scattered(&self, elements: Scattered<'_>, values: &Elements) -> Result<()> {
        let (size, mut row) = (self.datatype()?.size, Vec::new());
        let is_whole = values.bytes.len() == byte_len(&[self.count(&elements)?], size)?;
        ensure!(is_whole, Misuse, "there must be one value for each point");
        if let Scattered::Points(coordinates) = elements
            && self.write_dense_points(coordinates, &values.bytes)?
        {
            return Ok(());
        }
        self.for_each_row(elements, &mut |selection, places| {
            row.clear();
            for place in places {
                row.extend_from_slice(&values.bytes[place.start * size..place.end * size]);
            }
            self.write_with_heap(selection, &row, &values.heap)
        })
    }

    /// Writes points a band of rows at a time, if they are dense and in order in a contiguous dataset, and says whether
    /// they were. There is one value for each.
    fn write_dense_points(&self, coordinates: &[u64], mut values: &[u8]) -> Result<bool> {
        let (shape, datatype) = (self.shape()?, self.datatype()?);
        let (rank, size) = (shape.len(), datatype.size);
        if rank < 2 || !coordinates.len().is_multiple_of(rank) || datatype.has_slots() {
            return Ok(false);
        }
        let number = |point: &[u64]| {
            point.iter().zip(&shape).try_fold(0u64, |number, (&at, &extent)| {
                number.checked_mul(extent)?.checked_add(at).filter(|_| at < extent)
            })
        };
        let Some(numbers) = coordinates.chunks_exact(rank).map(number).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        let row = shape[1..].iter().fold(1u64, |row, &extent| row.saturating_mul(extent));
        let (Some(first), Some(last), Some(rows @ 1..)) =
            (numbers.first(), numbers.last(), (BAND / size as u64).checked_div(row))
        else {
            return Ok(false);
        };
        let is_dense = numbers.is_sorted() && (last - first) / numbers.len() as u64 <= NEAR / size as u64;
        if !is_dense || numbers.len() < 64 || self.layout()? != Layout::Contiguous {
            return Ok(false);
        }
        let (mut band, mut bytes) = (Selection::all(&shape), Vec::new());
        for points in numbers.chunk_by(|a, b| a / (row * rows) == b / (row * rows)) {
            let (top, bottom) = (points[0] / row, points[points.len() - 1] / row);
            band.0[0] = Axis::range(top, bottom + 1 - top);
            bytes.resize(((bottom + 1 - top) * row) as usize * size, 0);
            // One edit, so that no other thread's values are put back as they were.
            self.edit(|engine| {
                let (node, files) = (self.slot.read(&engine.pager)?, self.slot.lookup(&engine.search_path));
                read::read(&engine.pager, files, node.description(&engine.pager)?, &band, &mut bytes)?;
                drop(node);
                for number in points {
                    let value = values.split_off(..size).expect("there is a value for each point");
                    bytes[(number - top * row) as usize * size..][..size].copy_from_slice(value);
                }
                engine.write(&self.slot, &band, &bytes, &[])
            })?;
        }
        Ok(true)
    }

    fn for_each_row(&self, elements: Scattered<'_>, visit: Visit<'_>) -> Result<()> {
        let shape = self.shape()?;
        let rank = shape.len();
        let chunk = if let Layout::Chunked(chunk) = self.layout()? {
            chunk
        } else {
            Dims::from_elem(u64::MAX, rank.max(1))
        };
        let coordinates = match elements {
            Scattered::Runs(footprint, ordinals) => {
                return runs::of_footprint(footprint, ordinals, &chunk, visit);
            }
            Scattered::Points(coordinates) => coordinates,
        };
        ensure!(
            rank > 0 && coordinates.len().is_multiple_of(rank),
            Misuse,
            "each point needs {rank} coordinates"
        );
        let outside = coordinates
            .chunks_exact(rank)
            .find(|point| point.iter().zip(&shape).any(|(at, extent)| at >= extent));
        ensure!(
            outside.is_none(),
            OutOfBounds,
            "point {:?} is outside the shape {shape:?}",
            outside.unwrap_or_default()
        );
        runs::of_points(coordinates, &chunk, visit)
    }
}
