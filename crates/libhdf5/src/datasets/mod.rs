//! Dataspaces, datasets, chunks and filters.

mod buffers;
mod chunks;
mod encoding;
mod filters;
mod foreign;
mod objects;
mod pipeline;
mod plugins;
mod properties;
mod runs;
mod selecting;
mod space;
mod transfer;
mod transform;

pub use self::filters::forget_filters;
pub use self::objects::Dataset;
pub use self::properties::DatasetProperties;
pub use self::runs::Runs;
pub use self::space::Space;
