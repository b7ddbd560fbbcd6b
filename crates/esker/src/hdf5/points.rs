//! Single elements, scattered over a dataset.

use esker_array::Region;
use esker_error::{Result, ensure};

use super::Dataset;
use crate::Element;
use crate::selection::lengths;

impl Dataset {
    /// Reads one element for each point, which is an index along every axis: `&[[0, 5], [3, 1]]` is two elements.
    pub fn read_points<T: Element>(&self, points: &[impl AsRef<[usize]>]) -> Result<Vec<T>> {
        let read = || {
            self.rules().decode(&*self.inner.datatype()?, || self.inner.read_region(&self.scattered(points)?))
        };
        read().map_err(|error| self.blame(error))
    }

    /// Writes one value to each of the points, which are as in [`Self::read_points`].
    pub fn write_points<T: Element>(&self, points: &[impl AsRef<[usize]>], values: &[T]) -> Result<()> {
        let write = || {
            let (count, len) = (points.len(), values.len());
            ensure!(count == len, Misuse, "there are {count} points but {len} values");
            self.inner.write_region(
                &self.scattered(points)?,
                &self.rules().encode(values, &*self.inner.datatype()?)?,
            )
        };
        write().map_err(|error| self.blame(error))
    }

    fn scattered(&self, points: &[impl AsRef<[usize]>]) -> Result<Region> {
        let (rank, mut coordinates) = (self.inner.shape()?.len(), Vec::new());
        ensure!(rank > 0, Misuse, "it has no axes, so no points");
        for point in points {
            ensure!(
                point.as_ref().len() == rank,
                Misuse,
                "a point must have an index for each of the {rank} axes"
            );
            coordinates.extend(lengths(point.as_ref())?);
        }
        Ok(Region::Points { rank, coordinates })
    }
}
