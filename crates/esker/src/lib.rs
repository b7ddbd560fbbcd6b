//! Fast, crash-safe HDF5, netCDF and openPMD, with no stock library underneath.
//!
//! Opening a file reads next to nothing, and every handle is `Clone + Send + Sync`. A writer's changes become part of
//! the file at each commit, all at once; a reader sees one whole commit until it is refreshed.
//!
//! Start at [`hdf5`], [`netcdf`], [`versioned`], [`openpmd`] or [`copy()`]. Names are bytes, since old files hold
//! Latin-1: a `&str` can be given for any name, and the [`BString`] that comes back prints and compares as text.
//!
//! [`Element`](trait@Element) lists the types that can be stored, and [`Selection`] says how to pick elements. The
//! feature `ndarray` adds calls that read and write that crate's arrays. The feature `remote`, which is on by default,
//! opens URLs.

#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

#[cfg(feature = "ndarray")]
mod arrays;
mod attribute;
mod commits;
mod conversion;
mod copy;
mod datatype;
mod debug;
mod element;
pub mod hdf5;
pub mod netcdf;
pub mod openpmd;
mod options;
mod selection;
mod storage;
mod transfer;
mod user_types;
pub mod versioned;

pub use attribute::{Attribute, AttributeValue, Attributes};
pub use bstr::{BStr, BString};
pub use copy::{CopyOptions, Reading, copy};
pub use datatype::Type;
pub use element::{Element, FixedString, Number, Opaque};
pub use esker_derive::Element;
pub use esker_error::{Error, ErrorKind, Result};
pub use half::f16;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use num_complex::Complex;
pub use options::{Mode, Options};
pub use selection::{Axis, Integer, Selection};
pub use storage::{Blosc, BloscShuffle, Storage};

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::element::{Decoder, Encoder, Form, no_variant};
    pub use crate::selection::{AnyAxis, every, selection};
}

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
