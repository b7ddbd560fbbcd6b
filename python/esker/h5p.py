"""Part of h5py's `h5p`: the lists that `create_dataset` takes as `dcpl` and `dapl`."""

from esker._h5.access import PropDAID
from esker._h5.ids import CRT_ORDER_INDEXED, CRT_ORDER_TRACKED
from esker._h5.lowlevel import PropClassID
from esker._h5.lowlevel import h5p_create as create
from esker._h5.plists import PropDCID

__all__ = [
    "CRT_ORDER_INDEXED",
    "CRT_ORDER_TRACKED",
    "DATASET_ACCESS",
    "DATASET_CREATE",
    "PropClassID",
    "PropDAID",
    "PropDCID",
    "create",
]

DATASET_ACCESS, DATASET_CREATE = PropClassID.DATASET_ACCESS, PropClassID.DATASET_CREATE
