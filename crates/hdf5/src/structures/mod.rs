//! What the format builds from blocks: B-trees, heaps, chunk indexes and the mappings of virtual datasets.

pub mod btree;
pub mod heap;
pub mod index;
pub mod mappings;
