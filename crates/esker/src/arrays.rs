//! Between `ndarray`'s arrays and flat values.

use std::borrow::Cow;

use esker_error::{Result, ensure, error};
use ndarray::{Array, ArrayD, ArrayRef, Dimension};

/// Reads an array of `shape`, once it is clear that `D` has as many axes.
pub fn shaped<T, D: Dimension>(
    shape: &[usize],
    read: impl FnOnce() -> Result<Vec<T>>,
) -> Result<Array<T, D>> {
    let rank = D::NDIM.unwrap_or(shape.len());
    ensure!(rank == shape.len(), Misuse, "elements of shape {shape:?} are not an array with {rank} axes");
    let array = ArrayD::from_shape_vec(shape, read()?).and_then(ArrayD::into_dimensionality);
    array.map_err(|cause| error!(Limit, "there can be no array of shape {shape:?}: {cause}"))
}

/// The elements in row-major order. They are copied only if they lie in another.
pub fn flat<T: Clone, D: Dimension>(array: &ArrayRef<T, D>) -> Cow<'_, [T]> {
    array.as_slice().map_or_else(|| array.iter().cloned().collect(), Cow::Borrowed)
}

/// Axes of length 1 do not count, since they change no element's place.
pub fn check_shape(given: &[usize], wanted: &[usize]) -> Result<()> {
    let [a, b] = [given, wanted].map(|shape| shape.iter().filter(|&&len| len != 1));
    ensure!(a.eq(b), Misuse, "the array has shape {given:?} but its place has shape {wanted:?}");
    Ok(())
}
