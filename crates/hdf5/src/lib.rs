//! Internal to Esker: the HDF5 format and its commit engine.
//!
//! The modules are layers, listed from the bottom up. Each imports only those before it.

mod format;

mod journal;

mod pager;

mod structures;

mod object;

mod dataset;

mod transaction;

mod api;

mod tools;

pub use api::chunks::ChunkInfo;
pub use api::creation::{Creation, LinkStorage, Summary, Tracking};
pub use api::dataset::Dataset;
pub use api::file::File;
pub use api::first_attributes::{AttributeForm, FirstAttribute};
pub use api::follow::Step;
pub use api::group::{Group, Order};
pub use api::lease::{Lease, LeasedChunk};
pub use api::new_dataset::{DatasetSpec, Fill, Layout};
pub use api::object::Object;
pub use api::storage::ChunkIndex;
pub use api::types::{TypeSpec, decode_datatype, encode_datatype};
pub use dataset::{ExternalFile, Purpose};
pub use esker_array::{Region, Span};
pub use format::dataspace::{Dataspace, UNLIMITED};
pub use format::datatype::resize_leaves;
pub use format::file_space::{FileSpace, Strategy};
pub use format::fill::{Allocation, FillTime};
pub use format::info::GroupInfo;
pub use format::link::{Link, Target};
pub use format::selection::{decode_space, encode_space};
pub use format::{Libver, Release};
pub use journal::find_signature;
pub use object::reference::{Reference, Referent};
pub use object::{Attribute, AttributeRef, Kind};
pub use structures::mappings::{Mapping, Mappings};
pub use tools::check::{Tally, check};
pub use tools::copy::{CopyOptions, Recoding, repack, repack_for_cloud, repack_recoding};
pub use tools::repair::{Repair, repair};
pub use tools::scales;
pub use tools::ties::{Tie, ties};
pub use transaction::{Options, Touched, View};
