//! Fast, crash-safe HDF5, netCDF and openPMD, with no stock library underneath.
//!
//! Opening a file reads next to nothing, and every handle is `Clone + Send + Sync`. A writer's changes become part of
//! the file at each commit, all at once; a reader sees one whole commit until it is refreshed.
//!
//! Start at [`hdf5`], [`netcdf`], [`versioned`], [`openpmd`] or [`copy()`]. Names are bytes, since old files hold
//! Latin-1: a `&str` can be given for any name, and the [`BString`] that comes back prints and compares as text.

#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod attribute;
mod commits;
mod copy;
mod datatype;
mod debug;
mod element;
pub mod hdf5;
pub mod netcdf;
pub mod openpmd;
mod options;
mod selection;
mod transfer;
pub mod versioned;

pub use attribute::{Attribute, Attributes};
pub use bstr::{BStr, BString};
pub use copy::{CopyOptions, copy};
pub use datatype::Type;
pub use element::{Element, Number};
pub use esker_error::{Error, ErrorKind, Result};
pub use options::{Mode, Options, Storage};
pub use selection::{Axis, Selection};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
