//! Internal to Esker: versioned-hdf5's layout, which `docs/versions.md` describes.
//!
//! Nothing here commits. A front end runs each change inside one transaction.

mod attributes;
mod chunk_map;
mod deletion;
mod draft;
mod history;
mod pool;
mod rewrite;
mod stage;

pub use chunk_map::ChunkMap;
pub use draft::Draft;
pub use history::{DATA_VERSION, FIRST_VERSION, History, Version, timestamp};
pub use pool::Template;
pub use stage::{Member, Stage, Stored};
