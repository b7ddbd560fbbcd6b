//! The last pass of `--cloud`, which puts a finished file's metadata first. It compresses nothing again.

use std::sync::Arc;

use esker_error::Result;
use esker_hdf5::{File, Release, repack_for_cloud};
use esker_store::{Access, Store};

use crate::Options;

/// How to read an HDF5 file within the budget.
pub fn reading(options: &Options) -> esker_hdf5::Options {
    let share = (options.memory / 16) as usize;
    esker_hdf5::Options { chunk_cache: Some(share), working_memory: 2 * share, ..Default::default() }
}

/// How to create a file that is to hold all of `model`.
pub fn creation(model: &File, options: &Options) -> Result<esker_hdf5::Options> {
    let root = model.root();
    Ok(esker_hdf5::Options {
        user_block: model.user_block(),
        libver: if options.latest { Release::V110 } else { Release::Earliest }.into(),
        track_order: root.tracks_link_order()? || root.tracks_attribute_order()?,
        working_memory: (options.memory / 4) as usize,
        ..Default::default()
    })
}

/// Writes the HDF5 file in `from` to `to`.
pub fn lay_out(from: Arc<dyn Store>, to: &Arc<dyn Store>, options: &Options) -> Result<()> {
    let input = File::from_store(from, Access::Read, &reading(options))?;
    repack_for_cloud(&input, to, &creation(&input, options)?)
}
