//! A dataset's elements: finding, reading and writing them. Nothing here knows of handles or of commits.

pub mod ahead;
pub mod converted;
mod description;
pub mod external;
mod habit;
mod implicit;
pub mod read;
pub mod reindex;
mod remote;
pub mod resize;
mod search_path;
mod short;
pub mod staged;
mod store;
pub mod write;
mod writing;

pub use description::{Description, chunk_len, external_names};
pub use external::ExternalFile;
pub use search_path::{Purpose, SearchPath};
pub use store::Decoded;
pub use writing::{Held, Writing};
