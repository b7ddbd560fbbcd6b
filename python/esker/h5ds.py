"""h5py's `h5ds`: dimension scales, by the datasets' identifiers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from esker._h5.dataset_id import DatasetID

__all__ = [
    "attach_scale",
    "detach_scale",
    "get_label",
    "get_num_scales",
    "get_scale_name",
    "is_attached",
    "is_scale",
    "iterate",
    "set_label",
    "set_scale",
]


def _scales(dset: DatasetID, dim: int) -> list[DatasetID]:
    return [DatasetID(scale) for scale in dset._handle.scales.attached(dim)]


def set_scale(dset: DatasetID, dimname: bytes = b"") -> None:
    dset._handle.scales.make_scale(dimname)


def is_scale(dset: DatasetID) -> bool:
    return dset._handle.scales.is_scale()


def get_scale_name(dscale: DatasetID) -> bytes:
    return dscale._handle.scales.name()


def attach_scale(dset: DatasetID, dscale: DatasetID, idx: int) -> None:
    dset._handle.scales.attach(idx, dscale._handle, True)


def detach_scale(dset: DatasetID, dscale: DatasetID, idx: int) -> None:
    dset._handle.scales.attach(idx, dscale._handle, False)


def is_attached(dset: DatasetID, dscale: DatasetID, idx: int) -> bool:
    return dscale in _scales(dset, idx)


def get_num_scales(dset: DatasetID, dim: int) -> int:
    return len(_scales(dset, dim))


def iterate(dset: DatasetID, dim: int, func: Callable[[DatasetID], Any], startidx: int = 0) -> Any:
    """Calls `func` for each scale of an axis, until it returns something."""
    return next((result for result in map(func, _scales(dset, dim)[startidx:]) if result is not None), None)


def get_label(dset: DatasetID, idx: int) -> bytes:
    return dset._handle.scales.label(idx)


def set_label(dset: DatasetID, idx: int, label: bytes) -> None:
    dset._handle.scales.set_label(idx, label)
