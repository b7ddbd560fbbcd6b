//! Reading and writing the elements of a stored selection, as a region reference names them.

use esker_array::convert::Converter;
use esker_array::{Axis, Blocks, Dims, Elements, Selection, byte_len, element_count, parallel, zeroed};
use esker_error::{Result, ensure, error, fail};

use crate::Dataset;
use crate::format::selection::{Region, Span};
use crate::structures::footprint::Footprint;

/// The most points of a region that are listed at once.
const BATCH: u64 = 1 << 20;

/// How a region's elements are reached.
enum Access<'a> {
    Grid(Selection),
    Points(&'a [u64]),
    /// As points, a batch at a time.
    Irregular(Footprint),
}

impl Region {
    /// The region of a selection whose lists rise strictly.
    pub fn from_selection(selection: &Selection) -> Result<Self> {
        let span = |axis: &Axis| match *axis {
            Axis::Slice { start, step: 1, count } => Some(Span::range(start, count)),
            Axis::Slice { start, step, count } => Some(Span { start, stride: step, count, block: 1 }),
            Axis::Blocks(Blocks { start, stride, len, count }) => {
                (count % len == 0).then_some(Span { start, stride, count: count / len, block: len })
            }
            Axis::List(_) => None,
        };
        if let Some(spans) = selection.0.iter().map(span).collect::<Option<Vec<_>>>() {
            return Ok(Self::hyperslab(spans));
        }
        if selection.is_empty() {
            return Ok(Self::None);
        }
        let runs = selection.0.iter().map(runs).collect::<Result<Vec<_>>>()?;
        let (rank, counts) = (runs.len(), runs.iter().map(|runs| runs.len() as u64).collect::<Dims>());
        let mut corners = reserve(element_count(&counts)?, 2 * rank)?;
        for mut block in 0..element_count(&counts)? {
            let start = corners.len();
            corners.resize(start + 2 * rank, 0);
            for (axis, runs) in runs.iter().enumerate().rev() {
                (corners[start + axis], corners[start + rank + axis]) = runs[(block % counts[axis]) as usize];
                block /= counts[axis];
            }
        }
        Ok(Self::Blocks { rank, corners })
    }

    /// The first and the last index along each axis of an array of `shape`, unless the region is empty.
    pub fn bounds(&self, shape: &[u64]) -> Result<Option<Vec<(u64, u64)>>> {
        let Self::Points { rank, coordinates } = self else {
            return Ok(Footprint::new(self, shape)?.bounds());
        };
        let along = |axis| coordinates.iter().copied().skip(axis).step_by(*rank);
        Ok((0..*rank).map(|axis| along(axis).min().zip(along(axis).max())).collect())
    }

    /// The shape of the region's elements in an array of `shape`: one axis, unless they form a grid.
    pub fn selected_shape(&self, shape: &[u64]) -> Result<Dims> {
        Ok(match self {
            Self::Points { rank, coordinates } => Dims::from_elem((coordinates.len() / rank) as u64, 1),
            Self::None => Dims::from_elem(0, shape.len().max(1)),
            _ => match Footprint::new(self, shape)? {
                Footprint::Product(lines) => lines.iter().map(|line| line.len()).collect(),
                tree => Dims::from_elem(tree.count()?, 1),
            },
        })
    }

    fn resolve(&self, shape: &[u64]) -> Result<Access<'_>> {
        let rank = shape.len();
        ensure!(
            self.rank().is_none_or(|given| given == rank),
            Misuse,
            "the region does not have {rank} axes"
        );
        let inside =
            self.bounds(shape)?.iter().flatten().zip(shape).all(|(&(_, last), &extent)| last < extent);
        ensure!(inside, OutOfBounds, "the region reaches outside the dataset, of shape {shape:?}");
        if let Self::Points { coordinates, .. } = self {
            return Ok(Access::Points(coordinates));
        }
        let footprint = Footprint::new(self, shape)?;
        Ok(footprint.as_selection().map_or(Access::Irregular(footprint), Access::Grid))
    }
}

/// Calls `transfer` with the coordinates of each batch of elements, and with their bytes among all of `size` each.
fn for_each_batch(
    footprint: &Footprint,
    size: usize,
    mut transfer: impl FnMut(&[u64], std::ops::Range<usize>) -> Result<()>,
) -> Result<()> {
    let (count, mut coordinates) = (footprint.count()?, Vec::new());
    (0..count).step_by(BATCH as usize).try_for_each(|first| {
        parallel::check_interrupt()?;
        let end = count.min(first + BATCH);
        coordinates.clear();
        (first..end).for_each(|ordinal| footprint.push_point(ordinal, &mut coordinates));
        transfer(&coordinates, first as usize * size..end as usize * size)
    })
}

/// Room for `count` rows of `width` items.
fn reserve<T>(count: u64, width: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let reserved = items.try_reserve_exact(byte_len(&[count], width)?);
    reserved.map(|()| items).map_err(|_| error!(Limit, "cannot hold a region of {count} parts in memory"))
}

/// The first and the last index of each run of neighbours.
fn runs(axis: &Axis) -> Result<Vec<(u64, u64)>> {
    let (count, len) = match *axis {
        Axis::Slice { step: 1, count, .. } => (count, count),
        Axis::Blocks(Blocks { len, count, .. }) => (count, len),
        _ => (axis.count(), 1),
    };
    let mut runs: Vec<(u64, u64)> = reserve(count.div_ceil(len), 1)?;
    for n in (0..count).step_by(len as usize) {
        let (first, end) = (axis.index(n), axis.index(n + len.min(count - n) - 1));
        match runs.last_mut() {
            Some((_, last)) if first <= *last => fail!(Misuse, "the indices of a region must increase"),
            Some((_, last)) if first == *last + 1 => *last = end,
            _ => runs.push((first, end)),
        }
    }
    Ok(runs)
}

impl Dataset {
    /// The elements of a region, which have [`Region::selected_shape`].
    pub fn read_region(&self, region: &Region) -> Result<Elements> {
        match region.resolve(&self.shape()?)? {
            Access::Grid(selection) => self.read(&selection),
            Access::Points([]) => Ok(Elements::default()),
            Access::Points(coordinates) => self.read_points(coordinates),
            Access::Irregular(footprint) => {
                let datatype = self.datatype()?;
                let mover = Converter::new(&datatype, &datatype)?;
                let mut out = Elements::from(zeroed(byte_len(&[footprint.count()?], datatype.size)?)?);
                for_each_batch(&footprint, datatype.size, |coordinates, bytes| {
                    let batch = self.read_points(coordinates)?;
                    mover.convert_slices(&batch.bytes, &batch.heap, &mut out.bytes[bytes], &mut out.heap)
                })?;
                Ok(out)
            }
        }
    }

    pub fn write_region(&self, region: &Region, values: &Elements) -> Result<()> {
        match region.resolve(&self.shape()?)? {
            Access::Grid(selection) => self.write(&selection, values),
            Access::Points([]) if values.bytes.is_empty() => Ok(()),
            Access::Points(coordinates) => self.write_points(coordinates, values),
            Access::Irregular(footprint) => {
                let size = self.datatype()?.size;
                let is_whole = values.bytes.len() == byte_len(&[footprint.count()?], size)?;
                ensure!(is_whole, Misuse, "there must be one value for each point");
                for_each_batch(&footprint, size, |coordinates, bytes| {
                    self.write_points_with_heap(coordinates, &values.bytes[bytes], &values.heap)
                })
            }
        }
    }
}
