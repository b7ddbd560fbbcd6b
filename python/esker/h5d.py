"""Part of h5py's `h5d`: what `Dataset.id` is, and making one from a type and a dataspace."""

from esker._h5.dataset_id import (
    SPACE_STATUS_ALLOCATED,
    SPACE_STATUS_NOT_ALLOCATED,
    SPACE_STATUS_PART_ALLOCATED,
    DatasetID,
    StoreInfo,
)
from esker._h5.lowlevel import h5d_create as create
from esker._h5.lowlevel import h5d_open as open
from esker._h5.plists import (
    CHUNKED,
    COMPACT,
    CONTIGUOUS,
    FILL_TIME_ALLOC,
    FILL_TIME_IFSET,
    FILL_TIME_NEVER,
    VIRTUAL,
)

__all__ = [
    "CHUNKED",
    "COMPACT",
    "CONTIGUOUS",
    "FILL_TIME_ALLOC",
    "FILL_TIME_IFSET",
    "FILL_TIME_NEVER",
    "SPACE_STATUS_ALLOCATED",
    "SPACE_STATUS_NOT_ALLOCATED",
    "SPACE_STATUS_PART_ALLOCATED",
    "VIRTUAL",
    "DatasetID",
    "StoreInfo",
    "create",
    "open",
]
