//! Fast, crash-safe HDF5 and netCDF.
