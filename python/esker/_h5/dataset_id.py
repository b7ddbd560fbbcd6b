"""What `.id` is on a dataset: its storage, chunk by chunk."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from esker._h5.access import PropDAID
from esker._h5.ids import ObjectID
from esker._h5.origin import Origin
from esker._h5.plists import CONTIGUOUS, PropDCID
from esker._h5.selections import SpaceID
from esker._h5.types import TypeID, type_id
from esker._native.hdf5 import DatasetHandle

if TYPE_CHECKING:
    from esker._h5.dtypes import Dtype
    from esker._h5.selections import Shape

SPACE_STATUS_NOT_ALLOCATED, SPACE_STATUS_PART_ALLOCATED, SPACE_STATUS_ALLOCATED = range(3)


class StoreInfo(NamedTuple):
    """Where a chunk begins in the dataset and in the file."""

    chunk_offset: tuple[int, ...] | None
    filter_mask: int
    byte_offset: int | None
    size: int


def _info(chunk: tuple[Shape, int, int, int] | None) -> StoreInfo:
    return tuple.__new__(StoreInfo, chunk or (None, 0, None, 0))


class DatasetID(ObjectID):
    __slots__ = ("_access", "_filters")
    _handle: DatasetHandle
    _access: PropDAID
    #: The options of each filter by its name, once they have been asked for. They never change.
    _filters: dict[str, Any]

    @property
    def shape(self) -> Shape | None:
        return self._handle.shape

    @property
    def rank(self) -> int:
        return len(self._handle.shape or ())

    @property
    def dtype(self) -> Dtype:
        return self._handle.dtype

    def get_type(self) -> TypeID:
        return type_id(*self._handle.element_type())

    def get_space(self) -> SpaceID:
        return SpaceID(self._handle.shape, self._handle.max_shape)

    def get_create_plist(self) -> PropDCID:
        return PropDCID._of(self._handle)

    def get_access_plist(self) -> PropDAID:
        own: PropDAID | None = getattr(self, "_access", None)
        return PropDAID(Origin.of(self._handle.file).access.cache) if own is None else own.copy()

    def _set_access(self, access: PropDAID | None) -> DatasetID:
        if access is not None:
            handle = self._handle
            self._access = access._beside(Origin.of(handle.file).location)
            if prefix := access.get_efile_prefix() if handle.external() else access.get_virtual_prefix():
                handle.set_prefix(os.fsdecode(prefix))
        return self

    def set_extent(self, shape: Sequence[int]) -> None:
        self._handle.resize(shape)

    def extend(self, shape: Sequence[int]) -> None:
        """Grows each axis that is shorter than `shape` says, and shrinks none."""
        if len(shape) != self.rank:
            raise TypeError(f"New shape length ({len(shape)}) must match dataset rank ({self.rank})")
        grown = tuple(map(max, self.shape or (), shape))
        if grown != (self.shape or ()):
            self.set_extent(grown)

    def get_storage_size(self) -> int:
        return self._handle.stored_size()

    def get_space_status(self) -> int:
        """Whether the file has room for none, some or all of the elements."""
        handle = self._handle
        if (chunks := handle.chunks()) is None:
            is_placed = handle.layout() != CONTIGUOUS or handle.external() or handle.stored_size()
            return SPACE_STATUS_ALLOCATED if is_placed else SPACE_STATUS_NOT_ALLOCATED
        if not (stored := handle.stored_chunks.count()):
            return SPACE_STATUS_NOT_ALLOCATED
        cells = (-(-length // chunk) for length, chunk in zip(handle.shape or (), chunks, strict=True))
        return SPACE_STATUS_PART_ALLOCATED if stored < math.prod(cells) else SPACE_STATUS_ALLOCATED

    def get_offset(self) -> int | None:
        """Where a contiguous dataset begins in the file, once it has been written."""
        return self._handle.offset()

    def get_num_chunks(self) -> int:
        return self._handle.stored_chunks.count()

    def get_chunk_info(self, index: int) -> StoreInfo:
        return _info(self._handle.stored_chunks.nth(index))

    def get_chunk_info_by_coord(self, chunk_offset: Sequence[int]) -> StoreInfo:
        return _info(self._handle.stored_chunks.holding(chunk_offset))

    def chunk_iter(self, func: Callable[[StoreInfo], Any]) -> Any:
        """Calls `func` for each chunk that has been written, until it returns something."""
        for chunk in self._handle.stored_chunks.all():
            if (result := func(_info(chunk))) is not None:
                return result
        return None

    def read_direct_chunk(self, offsets: Sequence[int], *, out: Any = None) -> tuple[int, Any]:
        """The mask of the filters that were skipped, and the stored bytes, in `out` if it is given."""
        mask, stored = self._handle.stored_chunks.read(offsets)
        if out is None:
            return mask, stored
        room = memoryview(out)
        if room.readonly:
            raise BufferError("out is not writable")
        if not room.c_contiguous or room.nbytes < len(stored):
            raise ValueError(f"out must be a contiguous buffer of at least {len(stored)} bytes")
        room = room.cast("B")[: len(stored)]
        room[:] = stored
        return mask, room

    def write_direct_chunk(self, offsets: Sequence[int], data: Any, filter_mask: int = 0) -> None:
        """Stores a chunk that is encoded already."""
        stored = data if isinstance(data, bytes) else memoryview(data).tobytes("A")
        self._handle.stored_chunks.write(offsets, stored, filter_mask)

    def flush(self) -> None:
        self._handle.file.flush()

    def refresh(self) -> None:
        self._handle.file.refresh()
