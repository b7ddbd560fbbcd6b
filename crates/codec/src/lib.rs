//! Internal to Esker: the HDF5 filter pipeline.

mod coder;
pub mod deflate;
mod filter;
mod fletcher32;
pub mod id;
mod prepare;
pub mod shuffle;

pub use coder::Coder;
pub use filter::{Filter, can_decode, can_encode};
pub use prepare::prepare;
