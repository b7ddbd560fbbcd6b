//! What netCDF-C's own `ncdump`, `nccopy` and `ncgen` take from its library besides the interface. No header
//! declares these, and each does as much as those programs ask of it.

mod lists;
mod text;
mod time;
