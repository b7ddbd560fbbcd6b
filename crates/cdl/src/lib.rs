//! Internal to Esker: netCDF files as CDL text.
