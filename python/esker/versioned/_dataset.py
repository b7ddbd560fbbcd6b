"""A version's dataset, in a file that can be written."""

from __future__ import annotations

import math
import posixpath
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from esker._h5 import values
from esker._h5.dataset import Dataset
from esker._h5.selections import chunk_slices
from esker._h5.views import AsTypeView, FieldsView, View, refuse_sharing
from esker._native.versioned import changed_chunks, read_block
from esker.versioned._indexing import Block, Index, plain_block
from esker.versioned._version import Attributes, Member

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from esker._h5.dataset_id import DatasetID
    from esker._h5.dtypes import Array, Dtype
    from esker._h5.selections import Shape
    from esker._h5.vds import VDSmap
    from esker.versioned._group import InMemoryGroup

try:
    from numpy.exceptions import AxisError
except ImportError:  # Before NumPy 1.25.
    from numpy import AxisError  # type: ignore[attr-defined,no-redef]

__all__ = ["AxisError", "DatasetWrapper"]


def _shared(name: str) -> Any:
    """A property that all versions of a dataset have alike."""
    return property(lambda self: getattr(self._pattern, name))


def _without_fields(key: Any) -> tuple[tuple[Any, ...], list[str]]:
    key = key if isinstance(key, tuple) else (key,)
    names = [term for term in key if isinstance(term, str)]
    return tuple(term for term in key if not isinstance(term, str)) if names else key, names


class DatasetWrapper(Member):
    """Takes any index that NumPy does. It can be changed until its version is committed."""

    dtype: Dtype = _shared("dtype")
    chunks: Shape = _shared("chunks")
    fillvalue = _shared("fillvalue")
    compression = _shared("compression")
    compression_opts = _shared("compression_opts")
    scaleoffset = _shared("scaleoffset")
    shuffle = _shared("shuffle")
    fletcher32 = _shared("fletcher32")
    _filters = _shared("_filters")

    @property
    def _pattern(self) -> Dataset:
        return self._version.pattern(self._path)

    @property
    def _as_dataset(self) -> Dataset:
        """For the views of a dataset, which only read it."""
        return cast(Dataset, self)

    @property
    def dataset(self) -> DatasetWrapper:
        """The dataset itself. In versioned-hdf5 a wrapper holds one of several kinds."""
        return self

    @property
    def parent(self) -> InMemoryGroup:
        from esker.versioned._group import InMemoryGroup

        return InMemoryGroup(self._version, posixpath.dirname(self._path))

    @property
    def id(self) -> DatasetID:
        """That of the virtual dataset in the file, which is made at the commit."""
        if self._version.stage is not None:
            raise AttributeError(f"{self.name} has no id until its version is committed")
        found: DatasetID = self._version.stored(self._path).id
        return found

    @property
    def is_virtual(self) -> bool:
        return self._version.stage is None and Dataset(self.id).is_virtual

    def virtual_sources(self) -> list[VDSmap]:
        if not self.is_virtual:
            raise RuntimeError("the dataset is not virtual")
        return Dataset(self.id).virtual_sources()

    @property
    def attrs(self) -> Attributes:
        return Attributes(self, is_dataset=True)

    @property
    def shape(self) -> Shape:
        stage = self._version.stage
        return self._version.stored(self._path).shape if stage is None else stage.shape(self._path)

    @property
    def maxshape(self) -> tuple[None, ...]:
        return (None,) * self.ndim

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def _read_block(self, block: Block) -> Array:
        if (stage := self._version.stage) is None:
            return read_block(self._version.stored(self._path).id._handle, block)
        return stage.read(self._path, self._pattern.id._handle, block)

    def _write_block(self, block: Block, array: Array) -> None:
        self._version.staging().write(self._path, self._pattern.id._handle, block, array)

    def __getitem__(self, key: Any) -> Any:
        terms, names = _without_fields(key)
        if names:
            return self.fields(names if names[1:] else names[0])[terms]
        shape = self.shape
        if (block := plain_block(terms, shape)) is None:
            return Index(terms, shape, self.chunks).read(self.dtype, self._read_block)
        found = self._read_block(block)
        return found if found.ndim else found[()]

    def _read(self, key: Any, dtype: Dtype) -> Any:
        found = self[key]
        if dtype.names is not None:
            found = found[list(dtype.names)]
        return np.asarray(found).astype(dtype)[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._version.staging()
        (terms, names), dtype, shape = _without_fields(key), self.dtype, self.shape
        array = values.for_assignment(value, dtype, names)[0]
        if names:
            given, array = array, np.array(self[terms], order="C")
            for name in given.dtype.names or ():
                array[name] = given[name]
        array = np.asarray(array, dtype.base, order="C")
        if (block := plain_block(terms, shape)) is None:
            Index(terms, shape, self.chunks).write(array, dtype, self._read_block, self._write_block)
        else:
            self._write_block(block, array)

    def resize(self, size: Any, axis: int | None = None) -> None:
        """Sets the shape, or the length of one axis. Elements keep their indices."""
        stage, shape = self._version.staging(), list(self.shape)
        if axis is None:
            shape = [int(length) for length in (size if np.ndim(size) else [size])]
        elif not -len(shape) <= axis < len(shape):
            raise AxisError(axis, len(shape))
        elif np.ndim(size):
            raise TypeError(f"with an axis, the size must be an integer, not {size!r}")
        else:
            shape[axis] = int(size)
        if min(shape, default=0) < 0:
            raise ValueError(f"{tuple(shape)} is not a shape")
        stage.resize(self._path, shape)

    def astype(self, dtype: DTypeLike) -> View:
        """Reads as another type."""
        dtype = np.dtype(dtype)
        if dtype.kind == "T":
            return Dataset._text(self._as_dataset, dtype, "utf-8", "strict")
        return AsTypeView(self._as_dataset, dtype)

    def asstr(self, encoding: str | None = None, errors: str = "strict") -> View:
        """Reads strings as `str`, not `bytes`."""
        return Dataset._text(self._as_dataset, np.dtype(object), encoding, errors)

    def fields(self, names: str | Iterable[str]) -> View:
        """Reads some fields of a compound."""
        return FieldsView(self._as_dataset, self.dtype, names)

    def read_direct(self, dest: Array, source_sel: Any = None, dest_sel: Any = None) -> None:
        dest[... if dest_sel is None else dest_sel] = self[... if source_sel is None else source_sel]

    def write_direct(self, source: Array, source_sel: Any = None, dest_sel: Any = None) -> None:
        self[... if dest_sel is None else dest_sel] = source[... if source_sel is None else source_sel]

    def iter_chunks(self, sel: Any = None) -> Iterator[tuple[slice, ...]]:
        """The part of `sel` in each chunk that it touches."""
        return chunk_slices(self.shape, self.chunks, sel)

    def _occupied(self) -> Iterator[tuple[slice, ...]]:
        """Chunks outside of which there is only the fill value."""
        if (stage := self._version.stage) is None:
            chunks = [new for _, new in changed_chunks(None, self.id._handle) if new]
        else:
            chunks = stage.occupied(self._path)
        return (tuple(slice(*ends) for ends in corners) for corners in chunks)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        refuse_sharing(copy)
        found: Array = self[...] if dtype is None else self.astype(dtype)[...]
        return found

    def len(self) -> int:
        return self.shape[0]

    def __len__(self) -> int:
        return self.len()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self.len()))

    def __bool__(self) -> bool:
        return bool(self.size)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DatasetWrapper):
            return NotImplemented
        return self.name == other.name and self._version.owner == other._version.owner

    def __hash__(self) -> int:
        return hash((self._version.name, self._path))

    def __repr__(self) -> str:
        if not self._version.owner:
            return "<Closed DatasetWrapper>"
        name = posixpath.basename(self.name)
        try:
            return f'<DatasetWrapper "{name}": shape {self.shape}, type "{self.dtype.str}">'
        except ValueError as cause:
            return f'<DatasetWrapper "{name}": {cause}>'
