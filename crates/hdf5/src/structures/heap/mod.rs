//! The heaps that hold what is too large or too varied for a header or a chunk.

pub mod append;
pub mod fractal;
pub mod global;
pub mod local;
mod shape;
pub mod vlen;
