"""Record components: the arrays of a series."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _frames
from ._attributable import Attributable, Property, WideProperty, setter
from ._dataset import ChunkTable, Dataset, WrittenChunkInfo
from ._errors import ErrorWrongAPIUsage
from ._options import as_text, for_dataset
from ._slicing import from_bounds, from_index
from ._types import CHAR, CODES, DTYPES, array_dtype, code_of, datatype_of

if TYPE_CHECKING:
    from typing_extensions import Self

SCALAR = "\vScalar"


class Dynamic_Memory_View:
    """A chunk that is to be filled before the next flush."""

    def __init__(self, buffer: NDArray[Any]) -> None:
        self._buffer = buffer

    def current_buffer(self) -> NDArray[Any]:
        return self._buffer


class Base_Record_Component(Attributable):
    __slots__ = ()

    def _described(self) -> tuple[int, list[int], bool, int | None]:
        found = self._node.describe()
        if found is None:
            raise ErrorWrongAPIUsage(
                f"{self.my_path().openPMD_path} has no dataset: call reset_dataset() first"
            )
        return found

    unit_SI = Property[float]("unitSI", float)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self._described()[0]]

    @property
    def constant(self) -> bool:
        found = self._node.describe()
        return found is not None and found[2]

    def reset_datatype(self, datatype: Any) -> Self:
        found = self._node.describe()
        self._node.define(code_of(datatype), found[1] if found else [1], None)
        return self

    def available_chunks(self) -> ChunkTable:
        """The parts that have been written. In HDF5 that is always the whole."""
        return ChunkTable(WrittenChunkInfo(*block) for block in self._node.blocks())


class Record_Component(Base_Record_Component):
    """An array. A chunk is loaded at once, but stored at the next flush: until then it must not change."""

    __slots__ = ()
    SCALAR = SCALAR
    set_unit_SI = setter("unit_SI")
    to_dask_array = _frames.record_component_to_daskarray

    @property
    def shape(self) -> list[int]:
        found = self._node.describe()
        return found[1] if found else [1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    def reset_dataset(self, dataset: Dataset) -> Self:
        options = dataset.options
        try:
            self._node.define(
                dataset._code, dataset._extent, None if options == "{}" else for_dataset(as_text(options))
            )
        except OverflowError:
            raise TypeError(f"{dataset.extent} cannot be an extent") from None
        return self

    def make_constant(self, value: Any) -> Self:
        if isinstance(value, str):
            code, item = CHAR, np.frombuffer(value.encode(), "i1")
        else:
            code = code_of((item := np.asarray(value)).dtype)
        if item.size != 1:
            raise ErrorWrongAPIUsage(f"a constant must be one number or character, not {value!r}")
        self._node.make_constant(code, item.astype(array_dtype(code)).tobytes())
        return self

    def make_empty(self, datatype: Any, dimensionality: int) -> Self:
        return self.reset_dataset(Dataset(datatype, [0] * dimensionality))

    def load_chunk(self, offset: Any = None, extent: Any = None, *rest: Any) -> Any:
        """Returns a new array, or with a buffer before the offset and the extent, fills that."""
        code, shape = self._described()[:2]
        # An array with an integer for each axis is an offset, unless an offset and an extent follow it.
        is_array = isinstance(offset, np.ndarray | memoryview)
        if rest or (
            is_array and not (offset.shape == (len(shape),) and np.asarray(offset).dtype.kind in "iu")
        ):
            return self._load_into(np.asarray(offset), extent, *rest)
        start, count = from_bounds(offset, extent, shape)
        out = np.zeros(count, array_dtype(code))
        self._node.read(start, count, out)
        return out

    def _load_into(self, out: NDArray[Any], offset: Any, extent: Any = None) -> None:
        start, count = from_bounds(offset, extent, self.shape)
        if out.dtype != self.dtype or out.size != math.prod(count):
            raise ErrorWrongAPIUsage(f"the buffer must have {math.prod(count)} elements of type {self.dtype}")
        self._node.read(start, count, out)

    def store_chunk(self, array: Any = None, offset: Any = None, extent: Any = None) -> Any:
        """Stores an array. Given only an offset and an extent, it returns a view of a new one to fill."""
        if not isinstance(array, np.ndarray):
            if array is None or (extent is None and isinstance(array, list | tuple)):
                return self._store_new(*((offset, extent) if array is None else (array, offset)))
            array = np.asarray(array)
        if extent is not None and tuple(extent) != array.shape and list(extent) != [2**32 - 1]:
            raise IndexError(f"an array of shape {array.shape} does not fit an extent of {list(extent)}")
        code = CODES.get(array.dtype)
        if code is None:
            array = array.astype(DTYPES[code := code_of(array.dtype)])
        if not array.flags.c_contiguous:
            raise IndexError("a chunk must be C-contiguous: store numpy.ascontiguousarray() of it")
        try:
            self._node.store(
                code, array, None if offset is None or list(offset) in ([], [0]) else list(offset)
            )
        except OverflowError:
            raise IndexError(f"{list(offset)} cannot be an offset") from None
        return None

    def _store_new(self, offset: Sequence[int] | None, extent: Sequence[int] | None) -> Dynamic_Memory_View:
        code, shape, _, joined_axis = self._described()
        if joined_axis is None:
            offset, extent = from_bounds(offset, extent, shape)
        buffer = np.zeros(extent or (), array_dtype(code))
        self.store_chunk(buffer, offset)
        return Dynamic_Memory_View(buffer)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        code, shape = self._described()[:2]
        start, count, kept = from_index(index, shape)
        out = np.zeros(kept, array_dtype(code))
        self._node.read(start, count, out)
        return out

    def __setitem__(self, index: Any, value: Any) -> None:
        code, shape = self._described()[:2]
        start, count, kept = from_index(index, shape)
        array = (
            value
            if isinstance(value, np.ndarray)
            else np.asarray(value).astype(array_dtype(code), casting="same_kind")
        )
        if array.shape not in (kept, tuple(count)):
            raise IndexError(f"an array of shape {array.shape} does not fit a selection of {kept}")
        self.store_chunk(array.reshape(count) if array.flags.c_contiguous else array, start)

    def __repr__(self) -> str:
        found = self._node.describe()
        datatype = datatype_of(found[0]).name if found else "UNDEFINED"
        return f"<openPMD.Record_Component of type '{datatype}' and with extent {self.shape}>"


class Mesh_Record_Component(Record_Component):
    __slots__ = ()
    position = WideProperty[list[float]]("position", float, is_list=True)


class Patch_Record_Component(Record_Component):
    """One number for each patch."""

    __slots__ = ()
    ndims = Record_Component.ndim

    def load(self) -> NDArray[Any]:
        return Record_Component.__getitem__(self, ...)

    def store(self, idx: int, data: Any) -> None:
        given = np.asarray(data)
        item = given.astype(self.dtype)
        if given.size != 1 or (item.dtype.kind in "iu" and item != given):
            raise ErrorWrongAPIUsage(f"{data!r} is not one number of type {self.dtype}")
        self.store_chunk(item.reshape(1), [idx])
