//! The handles that callers hold. Each call takes the file's lock once, and reads or edits through the engine.

mod attribute;
pub mod chunks;
pub mod creation;
pub mod dataset;
pub mod file;
pub mod first_attributes;
pub mod follow;
pub mod group;
mod growing_attribute;
pub mod lease;
pub mod new_dataset;
pub mod object;
mod peek;
mod reference;
mod region;
pub mod storage;
pub mod types;
mod virtual_dataset;
