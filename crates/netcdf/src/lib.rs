//! Internal to Esker: one netCDF data model over classic and netCDF-4 files.
