//! Internal to Esker: the HDF5 format and its commit engine.
//!
//! From the bottom up: `format` turns bytes into structures; `journal` gives the file's bytes transactions;
//! `engine`, `btree`, `heap`, `catalog` and `index` read and change structures through it; the handles are on top.

mod ahead;
mod attribute;
mod btree;
mod cache;
mod catalog;
mod check;
mod copy;
mod dataset;
mod deletion;
mod engine;
mod file;
mod first_attributes;
mod follow;
mod footprint;
mod format;
mod glance;
mod group;
mod heap;
mod index;
mod journal;
mod linked;
mod messages;
mod node;
mod object;
mod opening;
mod reference;
mod region;
mod repair;
pub mod scales;
mod transaction;
mod types;
mod virtual_dataset;

pub use attribute::Attribute;
pub use check::{Tally, check};
pub use copy::{CopyOptions, repack};
pub use dataset::{ChunkInfo, Dataset, DatasetSpec, ExternalFile, Fill, Layout};
pub use file::File;
pub use first_attributes::FirstAttribute;
pub use follow::{Step, Touched};
pub use format::dataspace::{Dataspace, UNLIMITED};
pub use format::fill::FillTime;
pub use format::link::{Link, Target};
pub use format::mappings::{Mapping, Mappings};
pub use format::selection::{Region, Span};
pub use group::{Group, Order};
pub use journal::find_signature;
pub use linked::Purpose;
pub use node::Kind;
pub use object::Object;
pub use opening::Options;
pub use reference::{Reference, Referent};
pub use repair::{Repair, repair};
pub use types::TypeSpec;
