//! The structures of the HDF5 file format, one module each. This code sees bytes, never a file.
//!
//! Sections are those of the HDF5 File Format Specification, version 3.0.

pub mod attribute;
pub mod btree1;
pub mod btree2;
pub mod cache_image;
mod checksum;
mod cursor;
pub mod dataspace;
pub mod datatype;
pub mod extensible_array;
pub mod external_files;
pub mod file_space;
pub mod fill;
pub mod fixed_array;
pub mod fractal_heap;
pub mod free_space;
pub mod global_heap;
pub mod header;
pub mod info;
pub mod layout;
pub mod link;
pub mod local_heap;
pub mod pipeline;
mod release;
pub mod selection;
pub mod shared;
pub mod superblock;

pub use checksum::{agrees, is_sealed, lookup3, seal};
pub use cursor::{
    Cursor, Encoder, Sizes, bytes_for, get_address, get_uint, put_address, put_uint, until_nul,
};
pub use release::{Libver, Release};

/// A range of addresses. Addresses count from the superblock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub address: u64,
    pub len: u64,
}

impl Extent {
    pub fn new(address: u64, len: u64) -> Self {
        Self { address, len }
    }

    pub fn of(address: u64, bytes: &[u8]) -> Self {
        Self { address, len: bytes.len() as u64 }
    }

    pub fn end(self) -> u64 {
        self.address.saturating_add(self.len)
    }
}
