//! Internal to Esker: one netCDF data model over classic (CDF-1, 2 and 5) and netCDF-4 files.
//!
//! The rules, the ids and the orders are netCDF-C's, and errors carry its [`status`] codes. Every handle is
//! `Clone + Send + Sync`, and reads nothing until it is asked to.

mod attribute;
mod bounds;
mod classic;
pub mod container;
mod dimension;
mod file;
mod group;
mod handle;
mod model;
mod name;
mod netcdf4;
mod number;
mod quantize;
pub mod status;
mod storage;
mod types;
mod variable;

pub use attribute::{Attribute, Attributes, FILL_VALUE};
pub use classic::repair_classic;
pub use dimension::Dimension;
pub use esker_codec::Filter;
pub use esker_store::{Access, Locking};
pub use file::{File, Kind, Options, Padding};
pub use group::Group;
pub use name::{MAX_NAME, checked as checked_name, normalized as normalized_name};
pub use number::Number;
pub use storage::{Endian, Layout, Quantize, Storage, default_chunks};
pub use types::{FIRST_USER_TYPE, Field, Type, TypeClass, UserType, enum_bytes, enum_value};
pub use variable::Variable;
