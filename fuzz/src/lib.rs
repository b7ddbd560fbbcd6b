//! Internal to Esker: one function for each parser, which does with any bytes all that a user could.
//!
//! Each returns whether it met an error. A panic, a hang or a great allocation is a fault.

mod bp5;
mod filters;
mod hdf5;
mod netcdf;
mod series;
mod versions;

pub use bp5::bp5;
pub use filters::filters;
pub use hdf5::{hdf5, log};
pub use netcdf::netcdf;

pub type Target = fn(&[u8]) -> bool;

/// The names are those of the folders of seeds.
pub const TARGETS: &[(&str, Target)] =
    &[("bp5", bp5), ("filters", filters), ("hdf5", hdf5), ("log", log), ("netcdf", netcdf)];

/// A sound file may hold an array of any size, so only this many bytes of one are asked for.
const MOST_BYTES: u64 = 1 << 16;

fn is_small(shape: &[u64], element_size: usize) -> bool {
    esker_array::byte_len(shape, element_size).is_ok_and(|len| len as u64 <= MOST_BYTES)
}

/// The far corner of an array, with few enough bytes. There is none if one element has too many.
fn corner(shape: &[u64], element_size: usize) -> Option<esker_array::Selection> {
    let mut left = Some(MOST_BYTES / element_size.max(1) as u64).filter(|&left| left > 0)?;
    let mut take = |&len: &u64| {
        let count = len.min(left).min(300);
        left /= count.max(1);
        esker_array::Axis::range(len - count, count)
    };
    Some(shape.iter().map(&mut take).collect())
}

/// Goes on after an error, as a user can, and remembers that there was one.
#[derive(Default)]
struct Errors(bool);

impl Errors {
    fn note<T>(&mut self, result: esker_error::Result<T>) -> Option<T> {
        result.inspect_err(|error| self.0 |= !error.to_string().is_empty()).ok()
    }
}
