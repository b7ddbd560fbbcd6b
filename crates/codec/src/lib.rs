//! Internal to Esker: the HDF5 filter pipeline.

use esker_array::Datatype;
use esker_error::Result;

/// One stage of a pipeline, as the filter pipeline message stores it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub id: u16,
    /// A chunk on which an optional filter fails is stored without it.
    pub optional: bool,
    /// Empty for the filters that the format defines.
    pub name: String,
    pub parameters: Vec<u32>,
}

/// Completes the parameters that a user gave with those that follow from the dataset, as each stock filter's
/// `set_local` does. `fill` is one element, if the dataset defines a fill value.
pub fn prepare(
    _filters: &mut [Filter],
    _datatype: &Datatype,
    _chunk: &[u64],
    _fill: Option<&[u8]>,
) -> Result<()> {
    todo!()
}

/// One thread's buffers and compressor state. Making one costs nothing.
#[derive(Default)]
pub struct Coder {}

impl Coder {
    /// Returns the bytes to store, and the mask of the filters that were skipped.
    pub fn encode<'a>(&'a mut self, _filters: &[Filter], _raw: &'a [u8]) -> Result<(&'a [u8], u32)> {
        todo!()
    }

    /// Fills `raw` exactly: a chunk of any other size is damaged.
    pub fn decode(
        &mut self,
        _filters: &[Filter],
        _skipped: u32,
        _stored: &[u8],
        _raw: &mut [u8],
    ) -> Result<()> {
        todo!()
    }
}
