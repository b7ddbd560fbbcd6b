//! Internal to Esker: openPMD series in BP5 and HDF5.
//!
//! An iteration in use is a `tree` in memory, which `node` and `component` read and change. `state` decides which
//! trees exist and when they are written. A `container` moves them to and from the files: `hdf5`, `bp5`, or `files`
//! of either. A series forgets an iteration when it is closed, all but its number.

mod bp5;
mod component;
mod container;
mod copy;
mod files;
mod hdf5;
mod indices;
mod modes;
mod node;
mod options;
mod pattern;
mod role;
mod series;
mod standard;
mod state;
mod survey;
mod tree;
mod value;
mod writers;

pub use component::{Block, Description, JOINED};
pub use copy::copy;
pub use esker_bp5::Type;
pub use indices::Indices;
pub use modes::{Access, Encoding};
pub use options::{DatasetOptions, Options, merge_options};
pub use pattern::{Format, Pattern};
pub use role::Role;
pub use series::{Node, Series};
pub use survey::missing_attributes;
pub use value::Value;
pub use writers::clear_writers;
