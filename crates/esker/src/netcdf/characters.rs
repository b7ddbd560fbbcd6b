//! A `char` variable as strings along its last dimension.

use esker_array::datatype::Padding;
use esker_array::{Axis, Datatype, Selection};
use esker_error::{Result, ensure};
use esker_netcdf::{Dimension, Variable};

use crate::transfer::{Array, Source};

#[derive(Clone, Copy)]
pub struct Strings<'a> {
    variable: &'a Variable,
    /// The length of the last dimension. A scalar has none, and is one character.
    width: Option<u64>,
}

impl<'a> Strings<'a> {
    pub fn of(variable: &'a Variable, last: Option<Dimension>) -> Result<Self> {
        let width = last.map(|it| it.len()).transpose()?;
        ensure!(width != Some(0), WrongType, "its last dimension is empty, so it has no room for strings");
        Ok(Self { variable, width })
    }

    pub fn datatype(self) -> Datatype {
        Datatype::text(self.width.unwrap_or(1) as usize, Padding::Nulls, true)
    }

    fn characters(self, strings: &Selection) -> Selection {
        strings.0.iter().cloned().chain(self.width.map(|width| Axis::range(0, width))).collect()
    }
}

impl Source for Strings<'_> {
    fn fill(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.variable.read_into(&self.characters(selection), out)
    }
}

impl Array for Strings<'_> {
    fn put_bytes(&self, selection: &Selection, bytes: &[u8]) -> Result<()> {
        self.variable.write_from(&self.characters(selection), bytes)
    }
}

/// Checks that a variable over `axes` holds strings of `width` bytes.
pub fn check_axes(axes: &[Dimension], width: usize) -> Result<()> {
    let last = axes.last().map_or(Ok(1), Dimension::len)?;
    ensure!(last == width as u64, Misuse, "strings of {width} bytes need a last dimension of that length");
    Ok(())
}
