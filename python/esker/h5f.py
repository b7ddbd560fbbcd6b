"""Part of h5py's `h5f`: what `File.id` is, images, and the size of an external file with no limit."""

from esker._h5.ids import FileID
from esker._h5.lowlevel import FILE_IMAGE_OPEN_RW
from esker._h5.lowlevel import h5f_open_file_image as open_file_image
from esker._h5.selections import UNLIMITED

__all__ = ["FILE_IMAGE_OPEN_RW", "UNLIMITED", "FileID", "open_file_image"]
