//! Internal to Esker: the HDF5 format and its commit engine.
