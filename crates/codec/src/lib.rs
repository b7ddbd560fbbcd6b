//! Internal to Esker: the HDF5 filter pipeline.

mod bitplanes;
mod bits;
mod bitshuffle;
pub mod blosc;
mod buffer;
pub mod bzip2;
mod coder;
mod compressors;
pub mod deflate;
mod filter;
mod fletcher32;
pub mod foreign;
pub mod id;
mod lz4;
mod lzf;
mod nbit;
mod prepare;
mod scale_offset;
pub mod shuffle;
pub mod spec;
pub mod szip;
pub mod zfp;

pub use coder::Coder;
pub use filter::{Filter, can_decode, can_encode};
pub use prepare::prepare;
pub use scale_offset::Anchor;
