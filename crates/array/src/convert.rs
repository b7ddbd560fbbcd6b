//! Conversion between element types, by HDF5's rules.
