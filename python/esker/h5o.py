"""Part of h5py's `h5o`: where an object lies in its file."""

from esker._h5.lowlevel import TYPE_DATASET, TYPE_GROUP, TYPE_NAMED_DATATYPE
from esker._h5.lowlevel import h5o_get_info as get_info

__all__ = ["TYPE_DATASET", "TYPE_GROUP", "TYPE_NAMED_DATATYPE", "get_info"]
