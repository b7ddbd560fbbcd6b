"""Variables."""

from __future__ import annotations

import math
import warnings
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _definition, _values
from ._attributes import Attributed
from ._conventions import exactly
from ._dimension import Dimension
from ._entry import Entry
from ._settings import ChunkCache, changed_cache, get_chunk_cache
from ._types import CompoundType, EnumType, UserType, VLType, atomic_id, default_fillvals

if TYPE_CHECKING:
    from esker._native.netcdf import NcVariable

    from ._dataset import Dataset

_set = object.__setattr__
_SWITCHES = ("mask", "scale", "always_mask", "chartostring", "ncstring_attrs")
_IN_OWN_TYPE = ("valid_min", "valid_max", "valid_range", "missing_value")


class Variable(Attributed):
    """An array in a file. Index it as a NumPy array, except that each list indexes its own axis."""

    __slots__ = ("_entry", "_grp", "_handle")
    _RESERVED = frozenset(
        ["dimensions", "dtype", "name", "ndim", "auto_complex", "_varid", "_grp", *_SWITCHES[:4]]
    )

    _entry: Entry
    _grp: Dataset
    _handle: NcVariable

    def __init__(
        self,
        grp: Dataset,
        name: str,
        datatype: DTypeLike | UserType,
        dimensions: Sequence[str | Dimension] = (),
        compression: str | None = None,
        zlib: bool = False,
        complevel: int = 4,
        shuffle: bool = True,
        szip_coding: str = "nn",
        szip_pixels_per_block: int = 8,
        blosc_shuffle: int = 1,
        fletcher32: bool = False,
        contiguous: bool = False,
        chunksizes: Sequence[int] | None = None,
        endian: str = "native",
        least_significant_digit: int | None = None,
        significant_digits: int | None = None,
        quantize_mode: str = "BitGroom",
        fill_value: Any = None,
        chunk_cache: int | None = None,
    ) -> None:
        session = grp._session
        axes = [each._handle if isinstance(each, Dimension) else each for each in dimensions]
        resolved = _definition.resolve_type(grp, datatype, endian)
        fill = _definition.fill_elements(resolved, fill_value)
        filters = _definition.compression_filters(
            compression or ("zlib" if zlib else None),
            complevel,
            shuffle,
            szip_coding,
            szip_pixels_per_block,
            blosc_shuffle,
        )
        chunks = quantize = None
        is_hdf5 = session.data_model.startswith("NETCDF4")
        if is_hdf5 and axes:
            if fletcher32:
                filters.append((_definition.FLETCHER32, []))
            if chunksizes is not None:
                chunks = _definition.checked_chunks(
                    chunksizes, grp._handle.visible_dimensions(axes), contiguous
                )
        else:
            filters, contiguous = [], False
        if is_hdf5 and significant_digits is not None:
            quantize = _definition.checked_quantize(significant_digits, quantize_mode)

        is_complex = not isinstance(resolved, UserType) and resolved.kind == "c"
        if isinstance(resolved, UserType):
            type_id = resolved._nc_type
        elif not is_complex:
            type_id = atomic_id(resolved) or 0
        else:
            axes = [*grp._handle.visible_dimensions(axes)]
            type_id, parts = _definition.complex_storage(grp, resolved)
            if parts:
                axes += parts
                chunks = chunks and [*chunks, 2]
                fill = fill[: len(fill) // 2] if fill else None
        no_fill = fill_value is False and not isinstance(resolved, UserType)
        storage = filters, bool(contiguous), chunks, endian, no_fill, quantize
        handle = grp._handle.add_variable(name, type_id, axes, storage, fill)

        entry = session.entries[handle.key] = Entry(handle, grp._keys(), is_complex)
        if isinstance(resolved, UserType):
            entry.user = resolved
        elif not is_complex:
            entry.dtype = resolved
        if session.rules:
            entry.ncstring_attrs = grp._ncstring_attrs__
        self._attach(grp, entry)
        if chunk_cache is not None:
            self.set_var_chunk_cache(chunk_cache)
        if least_significant_digit is not None:
            self.setncattr("least_significant_digit", least_significant_digit)

    def _attach(self, group: Dataset, entry: Entry) -> None:
        _set(self, "_grp", group)
        _set(self, "_entry", entry)
        _set(self, "_handle", entry.handle)
        entry.view = weakref.ref(self)

    @staticmethod
    def _of(group: Dataset, handle: NcVariable) -> Variable | None:
        session = group._session
        entry = session.entries.get(handle.key)
        if entry is None:
            entry = Entry(handle, group._keys(), session.auto_complex)
            if session.rules:
                for (key, switch), value in list(session.rules.items()):
                    if key in entry.lineage:
                        setattr(entry, switch, value)
            entry = session.entries.setdefault(handle.key, entry)
        if entry.dtype is None:
            warnings.warn(
                f"WARNING: variable '{handle.name()}' has unsupported datatype, skipping ..", stacklevel=2
            )
            return None
        variable = entry.view() if entry.view else None
        if variable is None:
            variable = object.__new__(Variable)
            variable._attach(group, entry)
        return variable

    def _scope(self) -> Dataset:
        return self._grp

    def _changed(self) -> None:
        self._entry.forget()

    @property
    def name(self) -> str:
        return self._handle.name()

    _name = name

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or `str`."""
        return self._entry.dtype

    @property
    def datatype(self) -> Any:
        """A dtype, or the user-defined type."""
        return self._entry.user or self._entry.dtype

    @property
    def ndim(self) -> int:
        return self._entry.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return self._handle.shape()[: self._entry.ndim]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The dimensions' names."""
        return self._handle.dimensions()[: self._entry.ndim]

    @property
    def mask(self) -> bool:
        return self._entry.mask

    @property
    def scale(self) -> bool:
        return self._entry.scale

    @property
    def always_mask(self) -> bool:
        return self._entry.always_mask

    @property
    def chartostring(self) -> bool:
        return self._entry.chartostring

    @property
    def auto_complex(self) -> bool:
        return self._grp.auto_complex

    @property
    def _ncstring_attrs__(self) -> bool:
        return self._entry.ncstring_attrs

    @property
    def _varid(self) -> int:
        return self._handle.id()

    def group(self) -> Dataset:
        """The group that holds it."""
        return self._grp

    def get_dims(self) -> tuple[Dimension, ...]:
        groups = {group._handle.key: group for group in self._grp._lineage()}
        axes = self._handle.axes()[: self._entry.ndim]
        if any(axis.group_key() not in groups for axis in axes):
            groups = {group._handle.key: group for group in self._grp._lineage()[-1]._descendants()}
        return tuple(Dimension._of(groups[axis.group_key()], axis) for axis in axes)

    def _is_hdf5(self) -> bool:
        return self._grp._session.data_model.startswith("NETCDF4")

    def filters(self) -> dict[str, Any] | None:
        """The compression settings, or `None` in a classic file."""
        return _definition.describe_filters(self._handle.layout()[0]) if self._is_hdf5() else None

    def chunking(self) -> list[int] | str | None:
        """The chunk's shape or `"contiguous"`, or `None` in a classic file."""
        if not self._is_hdf5():
            return None
        chunks = self._handle.layout()[1]
        return "contiguous" if chunks is None else chunks[: self._entry.ndim]

    def quantization(self) -> tuple[int, str] | None:
        """`significant_digits` and `quantize_mode`, if they were set."""
        return self._handle.quantization()

    def endian(self) -> str:
        """`"little"`, `"big"` or `"native"`."""
        return self._entry.endian

    def get_fill_value(self) -> Any:
        """What a value that was never written reads as, or `None` if nothing is promised."""
        if not self._handle.is_filled():
            return None
        entry = self._entry
        if (fill := entry.conventions.attributes.get("_FillValue")) is not None or entry.user is not None:
            return fill
        if entry.dtype.kind == "c":
            return np.array(default_fillvals["c16"], entry.dtype)
        return np.frombuffer(self._handle.fill_value(), entry.stored).astype(entry.dtype).reshape(())

    def get_var_chunk_cache(self) -> ChunkCache:
        """What `set_var_chunk_cache` recorded, or else `get_chunk_cache()`."""
        return self._entry.chunk_cache or get_chunk_cache()

    def set_var_chunk_cache(
        self, size: int | None = None, nelems: int | None = None, preemption: float | None = None
    ) -> None:
        """Records the settings. Esker keeps one bounded cache for each file, which needs no tuning."""
        self._entry.chunk_cache = changed_cache(self.get_var_chunk_cache(), size, nelems, preemption)

    def set_auto_mask(self, mask: bool) -> None:
        """Whether reads mask missing values."""
        self._entry.mask = bool(mask)

    def set_auto_scale(self, scale: bool) -> None:
        """Whether reads and writes apply `scale_factor`, `add_offset` and `_Unsigned`."""
        self._entry.scale = bool(scale)

    def set_auto_maskandscale(self, maskandscale: bool) -> None:
        self._entry.mask = self._entry.scale = bool(maskandscale)

    def set_always_mask(self, always_mask: bool) -> None:
        """Whether a read gives a masked array even if nothing is missing."""
        self._entry.always_mask = bool(always_mask)

    def set_auto_chartostring(self, chartostring: bool) -> None:
        """Whether characters with an `_Encoding`, or in a compound type, are read and written as strings."""
        self._entry.chartostring = bool(chartostring)

    def set_ncstring_attrs(self, ncstring_attrs: bool) -> None:
        """Whether text attributes are always stored as netCDF-4's strings."""
        self._entry.ncstring_attrs = bool(ncstring_attrs)

    def use_nc_get_vars(self, use_nc_get_vars: bool) -> None:
        """Changes nothing: a stride is always read in one pass."""

    def set_collective(self, value: bool) -> None:
        """Changes nothing, as in any netCDF4-python without MPI."""

    def setncattr(self, name: str, value: Any) -> None:
        """Sets an attribute, whatever its name, except `_FillValue`."""
        if name == "_FillValue":
            raise AttributeError(
                "_FillValue attribute must be set when variable is created "
                "(using fill_value keyword to createVariable)"
            )
        self._put([(name, value)], self._entry.ncstring_attrs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _IN_OWN_TYPE and self._entry.user is None:
            cast = exactly(value, self._entry.dtype)
            if cast is None:
                warnings.warn(f"WARNING: {name} cannot be safely cast to variable dtype", stacklevel=2)
            else:
                value = cast
        super().__setattr__(name, value)

    def __getitem__(self, key: Any) -> Any:
        return _values.read(self._entry, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        _values.write(self._entry, key, values)

    def getValue(self) -> Any:
        """The value of a scalar variable."""
        if self._entry.ndim:
            raise IndexError("to retrieve values from a non-scalar variable, use slicing")
        return self[...]

    def assignValue(self, val: Any) -> None:
        """Sets the value of a scalar variable."""
        if self._entry.ndim:
            raise IndexError("to assign values to a non-scalar variable, use a slice")
        self[...] = val

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asanyarray(self[...], dtype)

    def __len__(self) -> int:
        if not self._entry.ndim:
            raise TypeError("len() of unsized object")
        return self._handle.shape()[0]

    def __repr__(self) -> str:
        entry = self._entry
        kind = {CompoundType: "compound", VLType: "vlen", EnumType: "enum"}.get(type(entry.user))
        attributes = self._attributes()
        lines = [str(type(self)), f"{kind or entry.dtype} {self.name}({', '.join(self.dimensions)})"]
        lines += [f"    {name}: {value}" for name, value in attributes.items()]
        if kind:
            lines.append(f"{kind} data type: {entry.dtype}")
        if self._grp.parent is not None:
            lines.append(f"path = {self._grp.path}")
        unlimited = [axis.name() for axis in self._handle.axes() if axis.is_unlimited()]
        lines += [f"unlimited dimensions: {', '.join(unlimited)}", f"current shape = {self.shape}"]
        if kind is None and not self._handle.is_filled():
            lines.append("filling off")
        elif kind is None and "_FillValue" in attributes:
            lines.append("filling on")
        elif kind is None:
            code = entry.dtype.str[1:]
            fate = "ignored" if code in ("i1", "u1") else "used"
            lines.append(f"filling on, default _FillValue of {default_fillvals[code]} {fate}")
        return "\n".join(lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return _member, (self._grp, self.name, {switch: getattr(self._entry, switch) for switch in _SWITCHES})


def _member(group: Dataset, name: str, switches: dict[str, bool]) -> Variable:
    variable = group.variables[name]
    vars(variable._entry).update(switches)
    return variable
