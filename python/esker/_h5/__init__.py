"""h5py's high-level interface, over `esker._native.hdf5`."""
