//! An array cut into equal boxes, and the boxes themselves.

use esker_array::{Dims, Selection};

/// A box of elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: Dims,
    pub count: Dims,
}

impl Region {
    /// The inverse of [`Region::selection`].
    pub fn of(block: &Selection) -> Self {
        Self { start: block.0.iter().map(|axis| axis.index(0)).collect(), count: block.shape() }
    }

    pub fn elements(&self) -> u64 {
        self.count.iter().product()
    }

    pub fn selection(&self) -> Selection {
        Selection::block(&self.start, &self.count)
    }

    /// The part of this region that lies in `other`, which it touches.
    pub fn intersection(&self, other: &Self) -> Self {
        let start: Dims = self.start.iter().zip(&other.start).map(|(a, b)| *a.max(b)).collect();
        let count = (0..start.len()).map(|axis| self.end(axis).min(other.end(axis)) - start[axis]).collect();
        Self { start, count }
    }

    /// This region as seen from the corner of `outer`, which holds it.
    pub fn relative_to(&self, outer: &Self) -> Self {
        Self { start: self.start.iter().zip(&outer.start).map(|(a, b)| a - b).collect(), ..self.clone() }
    }

    /// How many elements come before this region if `outer` is cut along every axis and its pieces, this
    /// region among them, are laid end to end in row-major order.
    pub fn packed_offset(&self, outer: &Self) -> u64 {
        let (mut offset, mut inner) = (0, 1);
        for axis in (0..self.start.len()).rev() {
            offset = (self.start[axis] - outer.start[axis]) * inner + self.count[axis] * offset;
            inner *= outer.count[axis];
        }
        offset
    }

    pub fn end(&self, axis: usize) -> u64 {
        self.start[axis] + self.count[axis]
    }
}

/// An array of `shape` cut into cells, which are numbered in row-major order. Neither has a zero in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    pub shape: Dims,
    pub cell: Dims,
}

impl Grid {
    pub fn new(shape: &[u64], cell: &[u64]) -> Self {
        Self { shape: shape.into(), cell: cell.into() }
    }

    pub fn whole(&self) -> Region {
        Region { start: Dims::from_elem(0, self.shape.len()), count: self.shape.clone() }
    }

    pub fn cell_count(&self) -> u64 {
        (0..self.shape.len()).map(|axis| self.across(axis)).product()
    }

    fn across(&self, axis: usize) -> u64 {
        self.shape[axis].div_ceil(self.cell[axis])
    }

    /// The number of the cell at `place`, which is counted in cells.
    pub fn number(&self, place: &[u64]) -> u64 {
        place.iter().enumerate().fold(0, |number, (axis, index)| number * self.across(axis) + index)
    }

    pub fn place(&self, mut number: u64) -> Dims {
        let mut place = self.shape.clone();
        for axis in (0..place.len()).rev() {
            (place[axis], number) = (number % self.across(axis), number / self.across(axis));
        }
        place
    }

    /// The elements of the cell at `place`, without what hangs over the array's edge.
    pub fn region(&self, place: &[u64]) -> Region {
        let start: Dims = place.iter().zip(&self.cell).map(|(index, extent)| index * extent).collect();
        let count =
            (0..start.len()).map(|axis| self.cell[axis].min(self.shape[axis] - start[axis])).collect();
        Region { start, count }
    }

    /// The places of the cells that `region` touches.
    pub fn under(&self, region: &Region) -> impl Iterator<Item = Dims> + Send + use<> {
        let first: Dims = region.start.iter().zip(&self.cell).map(|(start, cell)| start / cell).collect();
        let count: Dims =
            (0..first.len()).map(|axis| region.end(axis).div_ceil(self.cell[axis]) - first[axis]).collect();
        (0..count.iter().product()).map(move |mut number: u64| {
            let mut place = first.clone();
            for (index, count) in place.iter_mut().zip(&count).rev() {
                *index += number % count;
                number /= count;
            }
            place
        })
    }

    /// The numbers of the cells that any of `regions` touches, in order.
    pub fn touched(&self, regions: &[Region]) -> Vec<u64> {
        let places = regions.iter().flat_map(|region| self.under(region));
        let mut numbers: Vec<u64> = places.map(|place| self.number(&place)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}
