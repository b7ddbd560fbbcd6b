//! Reading and writing scattered points, and the elements that a region reference names.

use std::ops::Range;
use std::slice::from_ref;

use esker_array::convert::Converter;
use esker_array::footprint::Footprint;
use esker_array::runs::{self, Visit};
use esker_array::{Dims, Elements, Region, byte_len, zeroed};
use esker_error::{Result, ensure};

use crate::{Dataset, Layout};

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
        self.for_each_row(elements, &mut |selection, places| {
            row.clear();
            for place in places {
                row.extend_from_slice(&values.bytes[place.start * size..place.end * size]);
            }
            self.write_with_heap(selection, &row, &values.heap)
        })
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
