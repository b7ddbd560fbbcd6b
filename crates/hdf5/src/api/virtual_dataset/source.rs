//! One source of a virtual dataset. A mapping may reach past its shape, since it may have shrunk. As in the stock
//! library, what lies there reads as the source's own unwritten elements do.

use std::ops::Range;
use std::sync::Arc;

use bstr::BString;
use esker_array::convert::Converter;
use esker_array::footprint::Footprint;
use esker_array::{Axis, Datatype, Dims, Elements, Plan, Selection, byte_len, repeat_into, zeroed};
use esker_error::{Result, ensure};

use crate::api::region::Scattered;
use crate::format::fill::FillTime;
use crate::{Dataset, Layout};

pub struct Source {
    pub name: BString,
    pub dataset: Dataset,
    pub datatype: Arc<Datatype>,
    pub shape: Dims,
}

impl Source {
    pub fn holds(&self, selection: &Selection) -> bool {
        let inside = |(axis, &extent): (&Axis, &u64)| axis.bounds().is_none_or(|(_, last)| last < extent);
        selection.0.iter().zip(&self.shape).all(inside)
    }

    fn holds_point(&self, point: &[u64]) -> bool {
        point.iter().zip(&self.shape).all(|(index, extent)| index < extent)
    }

    pub fn too_small(&self) -> String {
        format!("the source {}, of shape {:?}, has too few elements for its mapping", self.name, self.shape)
    }

    pub fn read(&self, selection: &Selection) -> Result<Elements> {
        if self.holds(selection) {
            return self.dataset.read(selection);
        }
        let clip = |(axis, &extent): (&Axis, &u64)| {
            let pairs = (0..axis.count()).map(|n| (n, axis.index(n)));
            let (positions, indices): (Vec<_>, Vec<_>) = pairs.filter(|&(_, index)| index < extent).unzip();
            (Axis::simplest(positions), Axis::simplest(indices))
        };
        let (positions, inside) = selection.0.iter().zip(&self.shape).map(clip).unzip();
        let inside = Selection(inside);
        let found = if inside.is_empty() { Elements::default() } else { self.dataset.read(&inside)? };
        self.among_unwritten(found, &Selection(positions), &selection.shape())
    }

    /// The coordinates of the elements of `from` that have these ordinals, if any of them lies outside.
    pub fn points_if_outside(&self, from: &Footprint, ordinals: &[Range<u64>]) -> Option<Vec<u64>> {
        if from.bounds()?.iter().zip(&self.shape).all(|(&(_, last), &extent)| last < extent) {
            return None;
        }
        let mut coordinates = Vec::new();
        ordinals.iter().cloned().flatten().for_each(|n| _ = from.push_point(n, &mut coordinates));
        (!coordinates.chunks(self.shape.len()).all(|point| self.holds_point(point))).then_some(coordinates)
    }

    /// The elements of `from` that have these ordinals.
    pub fn read_runs(&self, from: &Footprint, ordinals: &[Range<u64>]) -> Result<Elements> {
        let Some(coordinates) = self.points_if_outside(from, ordinals) else {
            return self.dataset.read_scattered(Scattered::Runs(from, ordinals));
        };
        let points = coordinates.chunks_exact(self.shape.len());
        let count = points.len() as u64;
        let (positions, inside): (Vec<_>, Vec<_>) =
            (0..).zip(points).filter(|(_, at)| self.holds_point(at)).unzip();
        let found = self.dataset.read_scattered(Scattered::Points(&inside.concat()))?;
        self.among_unwritten(found, &Selection::from_iter([Axis::simplest(positions)]), &[count])
    }

    /// An array of `shape` that has `found` at `positions`.
    fn among_unwritten(&self, found: Elements, positions: &Selection, shape: &[u64]) -> Result<Elements> {
        // The stock library would read whatever follows the others in the file.
        let is_sparse = matches!(self.dataset.layout()?, Layout::Chunked(_) | Layout::Virtual(_));
        ensure!(is_sparse, Damaged, "{}", self.too_small());
        let (Elements { bytes, mut heap }, datatype) = (found, &*self.datatype);
        let (mut all, fill) = (zeroed(byte_len(shape, datatype.size)?)?, self.dataset.fill()?);
        if let Some(value) = fill.value.filter(|_| fill.time != FillTime::Never || datatype.has_slots()) {
            repeat_into(&mut all, &adopt(value, datatype, datatype, &mut heap)?);
        }
        for tile in Plan::new(positions, shape, datatype.size).tiles() {
            let span = tile.span();
            tile.scatter(&bytes, &mut all[span.start as usize..span.end as usize]);
        }
        Ok(Elements { bytes: all, heap })
    }
}

/// The bytes of `values` as elements of `to`, with their slots pointing into `heap`.
pub fn adopt(values: Elements, from: &Datatype, to: &Datatype, heap: &mut Vec<u8>) -> Result<Vec<u8>> {
    if from == to && !to.has_slots() {
        return Ok(values.bytes);
    }
    let mut bytes = zeroed(byte_len(&[(values.bytes.len() / from.size) as u64], to.size)?)?;
    Converter::new(from, to)?.convert_slices(&values.bytes, &values.heap, &mut bytes, heap)?;
    Ok(bytes)
}
