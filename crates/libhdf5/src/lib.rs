//! HDF5's C interface over `esker-hdf5`: its ids, error stacks, property lists and memory layouts.
//!
//! Every exported function is written inside [`boundary::calls`], or stands in a table of [`boundary::absent`].

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, reason = "the names are HDF5's")]
#![allow(clippy::upper_case_acronyms, clippy::too_many_arguments, reason = "as are the signatures")]

mod abi;
mod absent;
mod boundary;
mod c;
mod datasets;
mod errors;
mod files;
mod ids;
mod library;
mod plists;
mod types;
