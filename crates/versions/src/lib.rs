//! Internal to Esker: versioned-hdf5's layout, which `docs/versions.md` describes.
//!
//! Nothing here commits. Each change is made whole or not at all, and the front end commits after it.

mod attributes;
mod cache;
mod chunk_map;
mod deletion;
mod draft;
mod history;
mod pool;
mod rewrite;
mod stage;
mod template;
mod uses;

pub use attributes::raw_data_of;
pub use chunk_map::ChunkMap;
pub use draft::Draft;
pub use history::{DATA_VERSION, FIRST_VERSION, History, Version, check_linked, timestamp};
pub use stage::{BUDGET, Member, Stage, Stored};
pub use template::Template;
