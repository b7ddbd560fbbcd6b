"""A dataset's creation settings, under the names of h5py's property list."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._h5 import filters, values
from esker._h5.ids import order_flags
from esker._h5.selections import as_shape
from esker._native.hdf5 import DatasetHandle, GroupHandle

if TYPE_CHECKING:
    from esker._h5.dtypes import Array, Dtype
    from esker._h5.selections import Part, Shape

COMPACT, CONTIGUOUS, CHUNKED, VIRTUAL = range(4)
FILL_TIME_ALLOC, FILL_TIME_NEVER, FILL_TIME_IFSET = range(3)
FLAG_MANDATORY, FLAG_OPTIONAL = range(2)


class PropDCID:
    """What `dataset.id.get_create_plist()` gives, and `create_dataset(dcpl=...)` takes."""

    def __init__(self) -> None:
        self._layout = CONTIGUOUS
        self._chunks: Shape | None = None
        self._filters: list[tuple[int, int, tuple[int, ...], bytes]] = []
        self._external: list[tuple[bytes, int, int]] = []
        self._mappings: list[tuple[bytes, bytes, Part, Part]] | None = None
        self._fill: Any = None
        self._fill_time = FILL_TIME_IFSET
        self._track_times = False
        self._track_order = False

    @classmethod
    def _of(cls, dataset: DatasetHandle) -> PropDCID:
        plist = cls()
        plist._layout, plist._chunks = dataset.layout(), dataset.chunks()
        plist._filters = filters.of(dataset)
        plist._external = dataset.external()
        fill, is_set, plist._fill_time = dataset.fill_value()
        plist._fill = fill[0] if is_set else None
        plist._track_times, plist._track_order = dataset.tracking()
        return plist

    def _create(
        self, group: GroupHandle, name: Any, dtype: Dtype, stored: Any, space: tuple[Shape, Shape] | None
    ) -> DatasetHandle:
        if self._layout == VIRTUAL and self._mappings is None:
            raise ValueError("a virtual dataset is made with create_virtual_dataset")
        if self._layout == CHUNKED and self._chunks is None:
            raise ValueError("the layout is chunked, but no chunk shape is set")
        if self._external and self._layout != CONTIGUOUS:
            raise ValueError("external storage needs the contiguous layout")
        fill = None
        if self._fill is not None:
            if dtype.names and not isinstance(self._fill, tuple | np.void | np.ndarray):
                raise ValueError(
                    f"the fill value of a compound has a value for each field, not {self._fill!r}"
                )
            # HDF5 clips an integer that NumPy would refuse.
            is_whole = isinstance(self._fill, int) and dtype.kind in "iu"
            array = values.as_array(np.asarray(self._fill + 0) if is_whole else self._fill, dtype)
            fill = array, values.element_dtype(array, dtype)
        layout = self._layout == COMPACT, self._chunks, self._external, self._mappings
        pipeline = [
            (id, bool(flags & FLAG_OPTIONAL), parameters) for id, flags, parameters, _ in self._filters
        ]
        tracking = self._track_times, self._track_order
        return group.create_dataset(
            name, (stored, space, layout, pipeline, (fill, self._fill_time), tracking)
        )

    def copy(self) -> PropDCID:
        other = copy.copy(self)
        other._filters, other._external = self._filters[:], self._external[:]
        return other

    def get_layout(self) -> int:
        return self._layout

    def set_layout(self, layout: int) -> None:
        if layout not in (COMPACT, CONTIGUOUS, CHUNKED, VIRTUAL):
            raise ValueError(f"there is no layout {layout!r}")
        self._layout, self._chunks = layout, self._chunks if layout == CHUNKED else None

    def get_chunk(self) -> Shape:
        if self._chunks is None:
            raise ValueError("the layout is not chunked")
        return self._chunks

    def set_chunk(self, chunksize: Any) -> None:
        chunks = as_shape(chunksize)
        if not chunks or min(chunks) < 1:
            raise ValueError(f"a chunk is at least 1 long on every axis, not {chunks}")
        self._layout, self._chunks = CHUNKED, chunks

    def get_nfilters(self) -> int:
        return len(self._filters)

    def get_filter(self, filter_idx: int) -> tuple[int, int, tuple[int, ...], bytes]:
        """A filter's number, flags, parameters and name."""
        return self._filters[filter_idx]

    def get_filter_by_id(self, filter_code: int) -> tuple[int, tuple[int, ...], bytes] | None:
        return next((found[1:] for found in self._filters if found[0] == filter_code), None)

    def set_filter(self, filter_code: int, flags: int = 0, values: Iterable[int] | None = None) -> None:
        if not 0 < filter_code < 1 << 16:
            raise ValueError(f"Invalid filter number: {filter_code}")
        self._filters.append((filter_code, flags, tuple(map(int, values or ())), b""))

    def get_external_count(self) -> int:
        return len(self._external)

    def get_external(self, idx: int = 0) -> tuple[bytes, int, int]:
        return self._external[idx]

    def set_external(self, name: Any, offset: int, size: int) -> None:
        self._external.append((os.fsencode(name), operator.index(offset), operator.index(size)))

    def get_fill_value(self, value: Array) -> None:
        """Puts the fill value into an array."""
        value[...] = 0 if self._fill is None else self._fill

    def set_fill_value(self, value: Any) -> None:
        self._fill = value

    def fill_value_defined(self) -> int:
        """1 for the default, and 2 for a value that was given."""
        return 1 if self._fill is None else 2

    def get_fill_time(self) -> int:
        return self._fill_time

    def set_fill_time(self, fill_time: int) -> None:
        if fill_time not in (FILL_TIME_ALLOC, FILL_TIME_NEVER, FILL_TIME_IFSET):
            raise ValueError(f"there is no fill time {fill_time!r}")
        self._fill_time = fill_time

    def get_obj_track_times(self) -> bool:
        return self._track_times

    def set_obj_track_times(self, track_times: bool) -> None:
        self._track_times = bool(track_times)

    def get_attr_creation_order(self) -> int:
        return order_flags(self._track_order)

    def set_attr_creation_order(self, flags: int) -> None:
        self._track_order = bool(flags)
