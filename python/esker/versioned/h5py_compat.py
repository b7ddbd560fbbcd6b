"""The release of h5py whose behaviour is followed, where versioned-hdf5 has it."""

import numpy as np

__all__ = ["H5PY_VERSION", "HAS_NPYSTRINGS"]

H5PY_VERSION = (3, 16)
#: Whether NumPy has its own strings of variable length.
HAS_NPYSTRINGS = np.lib.NumpyVersion(np.__version__).major >= 2
