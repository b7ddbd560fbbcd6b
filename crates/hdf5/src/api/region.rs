//! Reading and writing the elements of a stored selection, as a region reference names them.

use esker_array::{Axis, Dims, Elements, Selection, byte_len, element_count};
use esker_error::{Result, ensure, error, fail};

use crate::Dataset;
use crate::format::selection::{Region, Span};
use crate::structures::footprint::Footprint;

impl Region {
    /// The region of a selection whose lists rise strictly.
    pub fn from_selection(selection: &Selection) -> Result<Self> {
        let span = |axis: &Axis| match *axis {
            Axis::Slice { start, step: 1, count } => Some(Span::range(start, count)),
            Axis::Slice { start, step, count } => Some(Span { start, stride: step, count, block: 1 }),
            Axis::List(_) => None,
        };
        if let Some(spans) = selection.0.iter().map(span).collect::<Option<Vec<_>>>() {
            return Ok(Self::hyperslab(spans));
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
        Ok(if corners.is_empty() { Self::None } else { Self::Blocks { rank, corners } })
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

    /// The region as a selection if it forms a grid, or else as the coordinates of points.
    fn resolve(&self, shape: &[u64]) -> Result<Result<Selection, Vec<u64>>> {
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
            return Ok(Err(coordinates.clone()));
        }
        let footprint = Footprint::new(self, shape)?;
        if let Some(selection) = footprint.as_selection() {
            return Ok(Ok(selection));
        }
        let mut coordinates = reserve(footprint.count()?, rank)?;
        (0..footprint.count()?).for_each(|ordinal| footprint.push_point(ordinal, &mut coordinates));
        Ok(Err(coordinates))
    }
}

/// Room for `count` rows of `width` coordinates.
fn reserve(count: u64, width: usize) -> Result<Vec<u64>> {
    let mut coordinates = Vec::new();
    let reserved = coordinates.try_reserve_exact(byte_len(&[count], width)?);
    reserved
        .map(|()| coordinates)
        .map_err(|_| error!(Limit, "cannot hold a region of {count} parts in memory"))
}

/// The first and the last index of each run of neighbours.
fn runs(axis: &Axis) -> Result<Vec<(u64, u64)>> {
    let mut runs: Vec<(u64, u64)> = Vec::new();
    for index in (0..axis.count()).map(|n| axis.index(n)) {
        match runs.last_mut() {
            Some((_, last)) if index <= *last => fail!(Misuse, "the indices of a region must increase"),
            Some((_, last)) if index == *last + 1 => *last = index,
            _ => runs.push((index, index)),
        }
    }
    Ok(runs)
}

impl Dataset {
    /// The elements of a region, which have [`Region::selected_shape`].
    pub fn read_region(&self, region: &Region) -> Result<Elements> {
        match region.resolve(&self.shape()?)? {
            Ok(selection) => self.read(&selection),
            Err(coordinates) if coordinates.is_empty() => Ok(Elements::default()),
            Err(coordinates) => self.read_points(&coordinates),
        }
    }

    pub fn write_region(&self, region: &Region, values: &Elements) -> Result<()> {
        match region.resolve(&self.shape()?)? {
            Ok(selection) => self.write(&selection, values),
            Err(coordinates) if coordinates.is_empty() && values.bytes.is_empty() => Ok(()),
            Err(coordinates) => self.write_points(&coordinates, values),
        }
    }
}
