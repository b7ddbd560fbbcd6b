"""Part of h5py's `h5d`: what `Dataset.id` is, and making one from a type and a dataspace."""

from esker._h5.dataset_id import DatasetID, StoreInfo
from esker._h5.ids import GroupID
from esker._h5.plists import (
    CHUNKED,
    COMPACT,
    CONTIGUOUS,
    FILL_TIME_ALLOC,
    FILL_TIME_IFSET,
    FILL_TIME_NEVER,
    VIRTUAL,
    PropDCID,
)
from esker._h5.selections import SpaceID
from esker._h5.types import TypeID, resolve

__all__ = [
    "CHUNKED",
    "COMPACT",
    "CONTIGUOUS",
    "FILL_TIME_ALLOC",
    "FILL_TIME_IFSET",
    "FILL_TIME_NEVER",
    "VIRTUAL",
    "DatasetID",
    "StoreInfo",
    "create",
]


def create(
    loc: GroupID, name: bytes | None, tid: TypeID, space: SpaceID, dcpl: PropDCID | None = None
) -> DatasetID:
    extent = None if space.shape is None else (space.shape, space.get_simple_extent_dims(True) or ())
    return DatasetID((dcpl or PropDCID())._create(loc._handle, name, *resolve(tid), extent))
