//! Scattered elements. They are taken a row of one chunk at a time, chunk after chunk.

use esker_array::convert::Converter;
use esker_array::{Axis, Dims, Elements, Selection, byte_len, zeroed};
use esker_error::{Result, ensure};

use crate::{Dataset, Layout};

impl Dataset {
    /// Calls `transfer` with selections that together hold the points, each with its points' numbers.
    fn for_each_row(
        &self,
        coordinates: &[u64],
        mut transfer: impl FnMut(&Selection, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let shape = self.shape()?;
        let rank = shape.len();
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
        let chunk_shape =
            if let Layout::Chunked(chunk) = self.layout()? { chunk } else { Dims::from_elem(u64::MAX, rank) };
        let point = |n: usize| &coordinates[n * rank..][..rank];
        let key = |n: usize| {
            point(n)
                .iter()
                .zip(&chunk_shape)
                .map(|(at, len)| at / len)
                .chain(point(n)[..rank - 1].iter().copied())
        };
        let mut order: Vec<usize> = (0..coordinates.len() / rank).collect();
        order.sort_by(|&a, &b| key(a).cmp(key(b)));
        order.chunk_by(|&a, &b| key(a).eq(key(b))).try_for_each(|row| {
            let leading = point(row[0])[..rank - 1].iter().map(|&at| Axis::range(at, 1));
            transfer(
                &leading.chain([Axis::List(row.iter().map(|&n| point(n)[rank - 1]).collect())]).collect(),
                row,
            )
        })
    }

    /// Reads the points whose coordinates follow each other in `coordinates`.
    pub fn read_points(&self, coordinates: &[u64]) -> Result<Elements> {
        let datatype = self.datatype()?;
        let (size, mover) = (datatype.size, Converter::new(&datatype, &datatype)?);
        let mut out = Elements::from(zeroed(byte_len(
            &[(coordinates.len() / self.shape()?.len().max(1)) as u64],
            size,
        )?)?);
        self.for_each_row(coordinates, |selection, numbers| {
            let row = self.read(selection)?;
            row.bytes.chunks_exact(size).zip(numbers).try_for_each(|(element, n)| {
                mover.convert_slices(element, &row.heap, &mut out.bytes[n * size..][..size], &mut out.heap)
            })
        })?;
        Ok(out)
    }

    pub fn write_points(&self, coordinates: &[u64], values: &Elements) -> Result<()> {
        self.write_points_with_heap(coordinates, &values.bytes, &values.heap)
    }

    pub(super) fn write_points_with_heap(
        &self,
        coordinates: &[u64],
        values: &[u8],
        heap: &[u8],
    ) -> Result<()> {
        let (size, rank) = (self.datatype()?.size, self.shape()?.len());
        ensure!(
            values.len() * rank == coordinates.len() * size,
            Misuse,
            "there must be one value for each point"
        );
        self.for_each_row(coordinates, |selection, numbers| {
            let row: Vec<u8> = numbers.iter().flat_map(|n| &values[n * size..][..size]).copied().collect();
            self.write_with_heap(selection, &row, heap)
        })
    }
}
