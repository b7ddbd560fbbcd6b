"""An array in a file."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._h5 import filters, plists, values
from esker._h5.base import HLObject
from esker._h5.dataset_id import DatasetID
from esker._h5.dims import DimensionManager
from esker._h5.dtypes import check_string_dtype
from esker._h5.selections import UNLIMITED, chunk_slices, mask_in, scattered
from esker._h5.values import Empty
from esker._h5.vds import VDSmap, sources
from esker._h5.views import AsStrView, AsTypeView, FieldsView, View, refuse_sharing
from esker._native.hdf5 import DatasetHandle, RegionReference, selected_shape

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from esker._h5.dtypes import Array, Dtype
    from esker._h5.selections import Shape


def _split(key: Any) -> tuple[tuple[Any, ...], list[str]]:
    """An index without the names of fields, and those names."""
    key = key if isinstance(key, tuple) else (key,)
    return tuple(term for term in key if not isinstance(term, str)), [n for n in key if isinstance(n, str)]


class Dataset(HLObject):
    """Indexing reads, and assigning to an index writes."""

    _id: DatasetID

    def __init__(self, bind: DatasetID, *, readonly: bool = False) -> None:
        if not isinstance(bind, DatasetID):
            raise ValueError(f"{bind} is not a DatasetID")
        self._id = bind

    @property
    def id(self) -> DatasetID:
        return self._id

    @property
    def dtype(self) -> Dtype:
        return self._id._handle.dtype

    @property
    def shape(self) -> Shape:
        """`None` for an empty dataset, as are `size` and `maxshape`."""
        return self._id._handle.shape  # type: ignore[return-value]

    @shape.setter
    def shape(self, shape: Shape) -> None:
        self.resize(shape)

    @property
    def maxshape(self) -> Any:
        limit = self._id._handle.max_shape
        return None if limit is None else tuple(None if length == UNLIMITED else length for length in limit)

    @property
    def ndim(self) -> int:
        return self._id.rank

    @property
    def size(self) -> int:
        shape = self._id._handle.shape
        return None if shape is None else math.prod(shape)  # type: ignore[return-value]

    @property
    def nbytes(self) -> int:
        return (self.size or 0) * self.dtype.itemsize

    @property
    def chunks(self) -> Shape | None:
        return self._id._handle.chunks()

    @property
    def _filters(self) -> dict[str, Any]:
        own = self._id
        if not (own._handle.valid and hasattr(own, "_filters")):
            own._filters = dict(
                filters.describe(number, given) for number, _, given, _ in own._handle.filters()
            )
        return own._filters

    @property
    def compression(self) -> str | None:
        names = self._filters
        for name in ("gzip", "lzf", "szip"):
            if name in names:
                return name
        return None if names.keys() <= filters.NUMBERS.keys() else "unknown"

    @property
    def compression_opts(self) -> Any:
        return self._filters.get(self.compression or "")

    @property
    def shuffle(self) -> bool:
        return "shuffle" in self._filters

    @property
    def fletcher32(self) -> bool:
        return "fletcher32" in self._filters

    @property
    def scaleoffset(self) -> int | None:
        factor: int | None = self._filters.get("scaleoffset", (None, None))[1]
        return factor

    @property
    def filter_ids(self) -> tuple[int, ...]:
        return tuple(found[0] for found in self._id._handle.filters())

    @property
    def filter_names(self) -> tuple[str, ...]:
        return tuple(found[3].decode(errors="surrogateescape") for found in filters.of(self._id._handle))

    @property
    def fillvalue(self) -> Any:
        fill, is_set, _ = self._id._handle.fill_value()
        if fill.dtype.hasobject and not is_set and check_string_dtype(fill.dtype) is None:
            fill = np.empty(1, self.dtype)
        return fill[0]

    @property
    def external(self) -> list[tuple[str, int, int]] | None:
        return [
            (os.fsdecode(name), offset, size) for name, offset, size in self._id._handle.external()
        ] or None

    @property
    def is_virtual(self) -> bool:
        return self._id._handle.layout() == plists.VIRTUAL

    def virtual_sources(self) -> list[VDSmap]:
        if not self.is_virtual:
            raise RuntimeError("the dataset is not virtual")
        return sources(self._id._handle)

    @property
    def dims(self) -> DimensionManager:
        return DimensionManager(self)

    @property
    def is_scale(self) -> bool:
        return self._id._handle.scales.is_scale()

    def make_scale(self, name: str | bytes = "") -> None:
        self._id._handle.scales.make_scale(name)

    def astype(self, dtype: DTypeLike) -> Dataset | View:
        """Reads as another type."""
        dtype = np.dtype(dtype)
        if dtype.kind == "T":
            return self._text(dtype, "utf-8", "strict")
        return self if dtype == self.dtype else AsTypeView(self, dtype)

    def asstr(self, encoding: str | None = None, errors: str = "strict") -> View:
        """Reads strings as `str`, not `bytes`."""
        return self._text(np.dtype(object), encoding, errors)

    def _text(self, dtype: Dtype, encoding: str | None, errors: str) -> View:
        if (found := check_string_dtype(self.dtype)) is None:
            raise TypeError("only a dataset with an HDF5 string datatype can be read as text")
        return AsStrView(self, dtype, encoding or found.encoding, errors)

    def fields(self, names: str | Iterable[str]) -> View:
        """Reads some fields of a compound."""
        return FieldsView(self, self.dtype, names)

    def __getitem__(self, key: Any) -> Any:
        found = self._id._handle.read(key)
        return self._read(key, None) if found is NotImplemented else found

    @property
    def _fast_reader(self) -> DatasetHandle:
        """h5py's name for what reads a plain index in one call."""
        return self._id._handle

    def _read(self, key: Any, dtype: Dtype | None) -> Any:
        handle = self._id._handle
        if dtype is not None:
            if dtype.kind == "T":
                return self.astype(dtype)[key]
            dtype = values.retagged(dtype, handle.dtype)
        if (found := handle.read(key, dtype)) is not NotImplemented:
            return found
        key, names = _split(key)
        if any(term is None for term in key):
            raise TypeError("Indexing with None (or np.newaxis) is not supported")
        if (shape := handle.shape) is None:
            if names or len(key) > 1 or any(term is not ... for term in key):
                raise ValueError("Empty datasets cannot be sliced")
            return Empty(handle.dtype)
        if shape == () and not names and not isinstance(key[0], RegionReference):
            raise ValueError("Illegal slicing argument for scalar dataspace")
        if names:
            return FieldsView(
                self, handle.dtype if dtype is None else dtype, names if names[1:] else names[0]
            )[key]
        if (mask := mask_in(key, handle)) is not None and self._is_dense(mask):
            return self._read_densely(mask, dtype)
        if (place := scattered(key, handle)) is None:
            raise TypeError(f"a dataset cannot be indexed with {key!r}")
        return handle.read_scattered(place, dtype)

    def _is_dense(self, mask: Array) -> bool:
        """Whether reading every element is quicker. A point costs as much as 2 KiB, or 64 objects."""
        dtype = self.dtype
        return bool(
            np.count_nonzero(mask) > mask.size // (64 if dtype.hasobject else max(64, 2048 // dtype.itemsize))
        )

    def _read_densely(self, mask: Array, dtype: Dtype | None) -> Array:
        """Reads whole rows, about 64 MB at a time, and picks from them."""
        chunk_rows = (self.chunks or (1,))[0]
        rows = chunk_rows * max(1, (64 << 20) * len(mask) // (self.nbytes * chunk_rows))
        found, done = np.empty(np.count_nonzero(mask), self.dtype if dtype is None else dtype), 0
        for start in range(0, len(mask), rows):
            if count := int(np.count_nonzero(part := mask[start : start + rows])):
                found[done : done + count] = self._read(slice(start, start + rows), dtype)[part]
                done += count
        return found

    def __setitem__(self, key: Any, value: Any) -> None:
        handle = self._id._handle
        if handle.write_array(key, value):
            return
        key, names = _split(key)
        if (
            values.is_numpy_text(value)
            and not names
            and handle.dtype.hasobject
            and check_string_dtype(handle.dtype)
        ):
            array, dtype = value, handle.dtype
        else:
            array, dtype = values.for_assignment(value, handle.dtype, names)
        if (place := scattered(key, handle)) is None:
            handle.write(key, array, dtype)
            return
        count, each = math.prod(handle.scattered_shape(place)), math.prod(dtype.shape)
        if array.size == each:
            array = np.repeat(array.reshape(1, *dtype.shape), count, axis=0)
        if array.size != count * each:
            raise TypeError(f"Can't broadcast {array.shape} over {count} scattered elements")
        handle.write_scattered(place, array, dtype)

    def read_direct(self, dest: Array, source_sel: Any = None, dest_sel: Any = None) -> None:
        """Reads into an array that exists, converting to its type."""
        if self.shape is None:
            raise TypeError("an empty dataset has no values to read")
        if not (dest.flags.c_contiguous and dest.flags.writeable):
            raise TypeError("the array must be C-contiguous and writable")
        source_sel = ... if source_sel is None else source_sel
        dest_sel = ... if dest_sel is None else dest_sel
        if dest.dtype.names and (stored := self.dtype.names) and not set(dest.dtype.names) <= set(stored):
            # The fields that the dataset lacks keep their values.
            dest = dest[[name for name in dest.dtype.names if name in stored]]
            dest[dest_sel] = self._read(source_sel, dest.dtype)
            return
        wanted, room = selected_shape(self.shape, source_sel), selected_shape(dest.shape, dest_sel)
        if wanted is not None and wanted == room and not dest.dtype.hasobject and not self.dtype.shape:
            part = dest[dest_sel]
            # A list's result is a copy, and an element's is a scalar.
            if isinstance(part, np.ndarray) and part.flags.c_contiguous and np.may_share_memory(part, dest):
                self._id._handle.read_into(source_sel, part)
                return
        found = self._read(
            source_sel, np.dtype((dest.dtype, self.dtype.shape)) if self.dtype.shape else dest.dtype
        )
        try:
            dest[dest_sel] = found
        except ValueError as error:
            raise TypeError(f"Can't broadcast {np.shape(found)} -> {room}") from error

    def write_direct(self, source: Array, source_sel: Any = None, dest_sel: Any = None) -> None:
        """Writes part of an array."""
        if self.shape is None:
            raise TypeError("an empty dataset cannot be written to")
        if not source.flags.c_contiguous:
            raise TypeError("the array must be C-contiguous")
        self[... if dest_sel is None else dest_sel] = source if source_sel is None else source[source_sel]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        refuse_sharing(copy)
        if self.shape is None:
            raise TypeError("an empty dataset has no values to read")
        found: Array = self[...] if dtype is None else self._read(..., np.dtype(dtype))
        return found

    def resize(self, size: Any, axis: int | None = None) -> None:
        """Sets the shape, or the length of one axis. Elements keep their indices."""
        if axis is not None:
            shape = list(self.shape)
            if not 0 <= axis < len(shape):
                raise ValueError(f"Invalid axis (0 to {len(shape) - 1} allowed)")
            shape[axis] = int(size)
            size = tuple(shape)
        self._id._handle.resize(size)

    def len(self) -> int:
        """The length of the first axis, which may be too great for `len()`."""
        if not (shape := self.shape):
            raise TypeError("a scalar or empty dataset has no length")
        return shape[0]

    def __len__(self) -> int:
        if (length := self.len()) > sys.maxsize:
            raise OverflowError("the dataset is too long for len(): use its len method")
        return length

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self.len()))

    def iter_chunks(self, sel: Any = None) -> Iterator[tuple[slice, ...]]:
        """The part of `sel` in each chunk that it touches."""
        if (chunks := self.chunks) is None:
            raise TypeError("the dataset is not chunked")
        return chunk_slices(self.shape, chunks, sel)

    def flush(self) -> None:
        """Commits the whole file."""
        self._id.flush()

    def refresh(self) -> None:
        """Moves the whole file to its last commit."""
        self._id.refresh()

    def __repr__(self) -> str:
        if not self:
            return "<Closed HDF5 dataset>"
        return f'<HDF5 dataset {self._quoted_name()}: shape {self.shape}, type "{self.dtype.str}">'
