"""Dimension scales and labels."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from esker._h5.base import decoded
from esker._h5.config import H5pyDeprecationWarning
from esker._h5.dataset_id import DatasetID

if TYPE_CHECKING:
    from esker._h5.dataset import Dataset


class DimensionProxy:
    """One axis of a dataset: its label, and its scales by number or by name."""

    def __init__(self, dataset: DatasetID, axis: int) -> None:
        self._id, self._axis = dataset, axis

    @property
    def label(self) -> Any:
        return decoded(self._id._handle.scales.label(self._axis))

    @label.setter
    def label(self, label: str | bytes) -> None:
        self._id._handle.scales.set_label(self._axis, label)

    def attach_scale(self, dset: Dataset) -> None:
        self._id._handle.scales.attach(self._axis, dset.id._handle, True)

    def detach_scale(self, dset: Dataset) -> None:
        self._id._handle.scales.attach(self._axis, dset.id._handle, False)

    def values(self) -> list[Dataset]:
        from esker._h5.dataset import Dataset

        return [Dataset(DatasetID(scale)) for scale in self._id._handle.scales.attached(self._axis)]

    def items(self) -> list[tuple[Any, Dataset]]:
        return [(decoded(scale.id._handle.scales.name()), scale) for scale in self.values()]

    def keys(self) -> list[Any]:
        return [name for name, _ in self.items()]

    def __getitem__(self, item: int | str | bytes) -> Dataset:
        if not isinstance(item, str | bytes):
            if not (scales := self.values()):
                raise RuntimeError("the axis has no scale")
            return scales[item]
        for name, scale in self.items():
            if item == name or (isinstance(name, str) and item == name.encode()):
                return scale
        raise KeyError(item)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._id._handle.scales.attached(self._axis))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DimensionProxy) and (self._id, self._axis) == (other._id, other._axis)

    def __hash__(self) -> int:
        return hash((self._id, self._axis))

    def __repr__(self) -> str:
        if not self._id:
            return "<Dimension of closed HDF5 dataset>"
        return f'<"{self.label}" dimension {self._axis} of HDF5 dataset at {id(self._id)}>'


class DimensionManager:
    """What `.dims` is."""

    def __init__(self, parent: Dataset) -> None:
        self._id = parent.id

    def __getitem__(self, index: int) -> DimensionProxy:
        return DimensionProxy(self._id, range(len(self))[index])

    def __iter__(self) -> Iterator[DimensionProxy]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return self._id.rank

    def create_scale(self, dset: Dataset, name: str = "") -> None:
        warnings.warn("create_scale is deprecated: use make_scale", H5pyDeprecationWarning, stacklevel=2)
        dset.make_scale(name)

    def __repr__(self) -> str:
        if not self._id:
            return "<Dimensions of closed HDF5 dataset>"
        return f"<Dimensions of HDF5 object at {id(self._id)}>"
