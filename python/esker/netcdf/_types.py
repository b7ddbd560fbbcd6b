"""netCDF's types as dtypes, and the types that a file defines."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from esker._native.netcdf import fixed_types

if TYPE_CHECKING:
    from ._dataset import Dataset

Dtype = np.dtype[Any]

CHAR, STRING = 2, 12
# By netCDF-C's type ids.
ATOMIC = {number: np.dtype("S1") if dtype is None else dtype for number, dtype, _ in fixed_types()}
_IDS = {dtype.newbyteorder(order): number for number, dtype in ATOMIC.items() for order in ("<", ">")}

default_fillvals: dict[str, Any] = {
    ATOMIC[number].str[1:]: fill.decode() if dtype is None else np.frombuffer(fill, dtype).item()
    for number, dtype, fill in fixed_types()
}
default_fillvals |= {"c8": default_fillvals["f4"], "c16": default_fillvals["f8"]}


def atomic_id(dtype: Dtype) -> int | None:
    return _IDS.get(dtype)


def dtype_is_complex(dtype: object) -> bool:
    """Whether this is one of the two complex types that `auto_complex` stores."""
    return dtype in ("c8", "c16")


_Self = TypeVar("_Self", bound="UserType")


class UserType:
    dtype: Any
    name: Any
    _nc_type: int

    @classmethod
    def _found(cls: type[_Self], type_id: int, name: str | None, dtype: Any) -> _Self:
        found = object.__new__(cls)
        found._nc_type, found.name, found.dtype = type_id, name, dtype
        return found

    def _meaning(self) -> tuple[object, ...]:
        """What a type of another file must share to stand for this one."""
        return type(self), self.dtype

    def __repr__(self) -> str:
        return f"{type(self)}: name = '{self.name}', numpy dtype = {self.dtype}"

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} is not picklable")


def _fields(dtype: Dtype) -> list[tuple[str, Dtype]]:
    return [(name, dtype[name]) for name in dtype.names or ()]


def aligned(dtype: Dtype, *, strings: bool | None) -> Dtype:
    """The fields as a C compiler lays them out. Text becomes strings or characters, or stays as it is."""

    def convert(field: Dtype) -> Any:
        if field.base.names:
            return aligned(field.base, strings=strings), field.shape
        if strings and field.base.kind == "S" and field.base.itemsize == 1 and field.ndim == 1:
            return f"S{field.shape[0]}"
        if strings is False and field.base.kind == "S" and field.base.itemsize != 1:
            return "S1", (*field.shape, field.base.itemsize)
        return field

    return np.dtype([(name, np.dtype(convert(field))) for name, field in _fields(dtype)], align=True)


class CompoundType(UserType):
    """A structure. `dtype` has rows of characters where `dtype_view` has strings."""

    def __init__(self, grp: Dataset, dt: DTypeLike, dtype_name: str) -> None:
        given = np.dtype(dt)
        if not given.names:
            raise TypeError(f"a compound type needs a dtype with fields, not {given}")
        self.dtype, self.name = aligned(given, strings=False), dtype_name
        fields = []
        for name, field in _fields(self.dtype):
            type_id = find_compound(grp, field.base)._nc_type if field.base.names else atomic_id(field.base)
            if type_id is None:
                raise ValueError(f"Unsupported compound type element: {name} is {field}")
            fields.append((name, self.dtype.fields[name][1], type_id, field.shape))
        self._nc_type = grp._handle.add_compound(dtype_name, self.dtype.itemsize, fields)

    @property
    def dtype_view(self) -> Dtype:
        return aligned(self.dtype, strings=True)

    def _converted(self, values: NDArray[Any]) -> NDArray[Any]:
        """Structures in this type, field by field. A row of characters may also be given as a string."""
        packed = values.astype(aligned(values.dtype, strings=None)).view(aligned(values.dtype, strings=True))
        converted: NDArray[Any] = packed.astype(self.dtype_view).view(self.dtype)
        return converted


class VLType(UserType):
    """Lists of numbers or characters, each of its own length; or strings, if `dtype` is `str`."""

    def __init__(self, grp: Dataset, dt: DTypeLike, dtype_name: str | None) -> None:
        if dt is str:
            self._nc_type, self.name, self.dtype = STRING, None, str
            return
        self.dtype, self.name = np.dtype(dt), dtype_name
        if (base := atomic_id(self.dtype)) is None:
            raise KeyError(f"unsupported datatype specified for VLEN: {self.dtype}")
        self._nc_type = grp._handle.add_vlen(self.name, base)

    def __repr__(self) -> str:
        return f"{type(self)}: string type" if self.dtype is str else super().__repr__()


class EnumType(UserType):
    """Integers with names."""

    def __init__(self, grp: Dataset, dt: DTypeLike, dtype_name: str, enum_dict: Mapping[str, Any]) -> None:
        self.dtype, self.name, self.enum_dict = np.dtype(dt), dtype_name, enum_dict
        base = atomic_id(self.dtype)
        if base is None or self.dtype.kind not in "iu":
            raise KeyError(f"unsupported datatype specified for ENUM (must be integer): {self.dtype}")
        members = [(name, int(np.array(value, self.dtype))) for name, value in enum_dict.items()]
        self._nc_type = grp._handle.add_enum(dtype_name, base, members)

    def _meaning(self) -> tuple[object, ...]:
        return *super()._meaning(), dict(self.enum_dict)

    def __repr__(self) -> str:
        return f"{super().__repr__()}, fields/values ={self.enum_dict}"


STRINGS = VLType._found(STRING, None, str)


def stored_dtype(description: Any) -> Dtype | None:
    """The layout in which the engine gives a type of fixed size, if netCDF4-python can show that type."""
    if isinstance(description, int):
        return ATOMIC.get(description)
    _, _, kind, details = description
    if kind == "enum":
        return ATOMIC[details[0]]
    if kind != "compound":
        return None
    size, fields = details
    names, formats, offsets = [], [], []
    for name, offset, inner, shape in sorted(fields, key=lambda field: field[1]):
        dtype = stored_dtype(inner)
        if dtype is None or not (isinstance(inner, int) or dtype.names):
            return None
        names.append(name)
        formats.append((dtype, shape))
        offsets.append(offset)
    dtype = np.dtype({"names": names, "formats": formats}, align=True)
    # A member that is a string of fixed length counts as one character, and the gap after it gives it away.
    places = [field[1] for field in (dtype.fields or {}).values()]
    return dtype if (dtype.itemsize, places) == (size, offsets) else None


def user_type(description: Any) -> UserType | None:
    """`None` for what netCDF4-python leaves out: opaque types, and lists or strings inside other types."""
    if isinstance(description, int):
        return STRINGS if description == STRING else None
    type_id, name, kind, details = description
    if kind == "vlen":
        base = ATOMIC.get(details) if isinstance(details, int) else None
        return None if base is None else VLType._found(type_id, name, base)
    if (dtype := stored_dtype(description)) is None:
        return None
    if kind == "compound":
        return CompoundType._found(type_id, name, aligned(dtype, strings=False))
    enum = EnumType._found(type_id, name, dtype)
    enum.enum_dict = dict(details[1])
    return enum


def visible_types(group: Dataset) -> list[UserType]:
    """Those of the group, and then those of its ancestors."""
    found = (user_type(each) for ancestor in group._lineage() for each in ancestor._handle.types())
    return [each for each in found if each is not None]


def find_compound(group: Dataset, dtype: Dtype) -> CompoundType:
    wanted = aligned(dtype, strings=False).newbyteorder("=")
    compounds = [each for each in visible_types(group) if isinstance(each, CompoundType)]
    formats = [field for _, field in _fields(wanted)]
    alike = [each for each in compounds if [field for _, field in _fields(each.dtype)] == formats]
    if not alike:
        raise ValueError(f"cannot find compound type {dtype} in this group or parent groups")
    return max(alike, key=lambda each: each.dtype.names == wanted.names)
