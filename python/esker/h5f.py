"""Part of h5py's `h5f`: what `File.id` is, and the size of an external file that has no limit."""

from esker._h5.ids import FileID
from esker._h5.selections import UNLIMITED

__all__ = ["UNLIMITED", "FileID"]
