//! netCDF-C's interface over `esker-netcdf`: its ids, define mode, C's memory layouts and numeric conversion.
//!
//! Every exported function is written inside [`boundary::calls`], from which `headers.rs` makes the C headers.

mod absent;
mod attributes;
mod auxiliary;
mod boundary;
mod constants;
mod convert;
mod copying;
mod dimensions;
mod drafts;
mod elements;
mod files;
mod filter_text;
mod filters;
mod groups;
#[cfg(test)]
mod headers;
mod image;
mod lent;
mod location;
mod messages;
mod place;
mod plugin_path;
mod pointers;
mod rows;
mod session;
mod settings;
mod slab;
mod storage;
mod table;
mod tools;
mod transfer;
mod typed;
mod types;
mod variables;
mod version2;
