"""h5py's `filters`."""

from esker import h5z
from esker._h5.filters import FilterRefBase, Gzip, decode, encode, guess_chunk

__all__ = ["FilterRefBase", "Gzip", "decode", "encode", "guess_chunk", "h5z"]
