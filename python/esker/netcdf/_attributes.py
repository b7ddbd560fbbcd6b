"""The attributes of groups and variables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ._types import CHAR, STRING, aligned, atomic_id, find_compound, stored_dtype

if TYPE_CHECKING:
    from esker._native.netcdf import NcOwner

    from ._dataset import Dataset

_FIELDS = frozenset(["_handle", "_session", "_parent", "_entry", "_grp"])


def user_value(name: str, description: Any, values: bytes) -> Any:
    """The value of an attribute that has a user-defined type."""
    if (dtype := stored_dtype(description)) is None:
        raise KeyError(f"attribute {name} has unsupported datatype")
    array = np.frombuffer(values, dtype).copy()
    if dtype.names:
        array = array.astype(aligned(dtype, strings=False)).view(aligned(dtype, strings=True))
    return array[0] if len(array) == 1 else array


def _encode_text(value: str | bytes, model: str, as_string: bool) -> tuple[int, bytes | list[bytes]]:
    text = (value.encode() if isinstance(value, str) else value).rstrip(b"\0")
    if model == "NETCDF4" and (as_string or (isinstance(value, str) and not value.isascii())):
        return STRING, [text.partition(b"\0")[0]]
    return CHAR, text or b"\0"


def encode(group: Dataset, name: str, value: Any, as_string: bool) -> tuple[int, bytes | list[bytes]]:
    """The type id and the elements that stand for a Python value."""
    model = group._session.data_model
    if isinstance(value, (str, bytes)):
        return _encode_text(value, model, as_string)
    array = np.asarray(value)
    if array.ndim > 1:
        raise ValueError("multi-dimensional array attributes not supported")
    if array.dtype.kind in "SU":
        texts = array.ravel().tolist()
        if len(texts) <= 1:
            return _encode_text(texts[0] if texts else "", model, as_string)
        if model != "NETCDF4":
            raise OSError("array string attributes can only be written with NETCDF4")
        return STRING, [
            (text.encode() if isinstance(text, str) else text).partition(b"\0")[0] for text in texts
        ]
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.names:
        compound = find_compound(group, array.dtype)
        return compound._nc_type, compound._converted(array).tobytes()
    if array.dtype == np.int64 and model not in ("NETCDF4", "NETCDF3_64BIT_DATA"):
        narrow = array.astype(np.int32)
        if (narrow != array).any():
            raise OverflowError(f"attribute {name} needs 64-bit integers, which {model} does not have")
        array = narrow
    if (type_id := atomic_id(array.dtype)) is None:
        raise TypeError(f"illegal data type for attribute {name!r}: netCDF has no {array.dtype}")
    return type_id, array.tobytes()


class Attributed:
    """Shows netCDF attributes as Python's own."""

    __slots__ = ("__weakref__",)
    __orthogonal_indexing__ = True

    # The fields, which only `setncattr` and its kin can use as names.
    _RESERVED: ClassVar[frozenset[str]]

    if TYPE_CHECKING:

        @property
        def _handle(self) -> NcOwner: ...

        @property
        def _ncstring_attrs__(self) -> bool: ...

        def _scope(self) -> Dataset:
            """The group in which an attribute's type is looked for."""

    def _changed(self) -> None:
        """Called after each change of an attribute."""

    def _encode(self, name: str, value: Any, as_string: bool) -> tuple[int, bytes | list[bytes]]:
        return encode(self._scope(), name, value, as_string)

    def _put(self, attributes: Iterable[tuple[str, Any]], as_string: bool) -> None:
        try:
            self._handle.set_attributes(attributes, as_string, self._encode)
        finally:
            self._changed()

    def ncattrs(self) -> list[str]:
        """The attributes' names."""
        return self._handle.attribute_names()

    def getncattr(self, name: str, encoding: str = "utf-8") -> Any:
        """An attribute's value, whatever its name."""
        return self._handle.attribute(name, None if encoding == "utf-8" else encoding, user_value)

    def setncattr(self, name: str, value: Any) -> None:
        """Sets an attribute, whatever its name."""
        self._put([(name, value)], self._ncstring_attrs__)

    def setncattr_string(self, name: str, value: Any) -> None:
        """Sets an attribute, and stores text as netCDF-4's strings."""
        if self._scope()._session.data_model != "NETCDF4":
            raise OSError("file format does not support NC_STRING attributes")
        self._put([(name, value)], True)

    def setncatts(self, attdict: Mapping[str, Any]) -> None:
        """Sets several attributes."""
        self._put(attdict.items(), False)

    def delncattr(self, name: str) -> None:
        """Deletes an attribute, whatever its name."""
        self._handle.delete_attribute(name)
        self._changed()

    def renameAttribute(self, oldname: str, newname: str) -> None:
        """Renames an attribute, which keeps its place."""
        self._handle.rename_attribute(oldname, newname)
        self._changed()

    def _attributes(self) -> dict[str, Any]:
        return self._handle.attributes(user_value)

    __dict__ = property(_attributes)

    def __getattr__(self, name: str) -> Any:
        if name == "__dict__":
            # Python comes here when the property raises AttributeError, and would hide its cause.
            return self._attributes()
        if name[:1] == "_" and (name in _FIELDS or name[:2] == "__" == name[-2:]):
            raise AttributeError(name)
        return self._handle.attribute(name, None, user_value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._RESERVED:
            raise AttributeError(
                f"'{name}' is one of the reserved attributes, cannot rebind. Use setncattr instead."
            )
        self.setncattr(name, value)

    def __delattr__(self, name: str) -> None:
        if name in self._RESERVED:
            raise AttributeError(
                f"'{name}' is one of the reserved attributes, cannot delete. Use delncattr instead."
            )
        self.delncattr(name)
