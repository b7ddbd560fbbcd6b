"""Part of h5py's `h5p`: the list that `create_dataset(dcpl=...)` takes."""

from esker._h5.ids import CRT_ORDER_INDEXED, CRT_ORDER_TRACKED
from esker._h5.plists import PropDCID

__all__ = ["CRT_ORDER_INDEXED", "CRT_ORDER_TRACKED", "DATASET_CREATE", "PropDCID", "create"]

DATASET_CREATE = PropDCID


def create(cls: type[PropDCID]) -> PropDCID:
    return cls()
