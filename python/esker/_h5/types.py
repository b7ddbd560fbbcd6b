"""HDF5's own view of an element type, which says what a dtype cannot."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from esker._h5.ids import ObjectID
from esker._h5.values import storable
from esker._native.hdf5 import ElementType, Handle

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from esker._h5.dtypes import Dtype

__all__ = [
    "ARRAY",
    "BITFIELD",
    "COMPLEX",
    "COMPOUND",
    "CSET_ASCII",
    "CSET_UTF8",
    "ENUM",
    "FLOAT",
    "INTEGER",
    "OPAQUE",
    "ORDER_BE",
    "ORDER_LE",
    "ORDER_NONE",
    "ORDER_VAX",
    "REFERENCE",
    "STRING",
    "STR_NULLPAD",
    "STR_NULLTERM",
    "STR_SPACEPAD",
    "TIME",
    "VLEN",
    "TypeArrayID",
    "TypeBitfieldID",
    "TypeComplexID",
    "TypeCompoundID",
    "TypeEnumID",
    "TypeFloatID",
    "TypeID",
    "TypeIntegerID",
    "TypeOpaqueID",
    "TypeReferenceID",
    "TypeStringID",
    "TypeTimeID",
    "TypeVlenID",
    "py_create",
]

INTEGER, FLOAT, TIME, STRING, BITFIELD, OPAQUE, COMPOUND, REFERENCE, ENUM, VLEN, ARRAY, COMPLEX = range(12)
ORDER_LE, ORDER_BE, ORDER_VAX, ORDER_NONE = 0, 1, 2, 4
CSET_ASCII, CSET_UTF8 = range(2)
STR_NULLTERM, STR_NULLPAD, STR_SPACEPAD = range(3)


class TypeID(ObjectID):
    """An element type. One that has a name in a file also has a handle."""

    __slots__ = ("_type",)

    def __init__(self, element_type: ElementType, handle: Handle | None = None) -> None:
        self._type = element_type
        if handle is not None:
            self._handle = handle

    @property
    def dtype(self) -> Dtype:
        return self._type.dtype

    @property
    def valid(self) -> bool:
        return not self.committed() or self._handle.valid

    def committed(self) -> bool:
        return hasattr(self, "_handle")

    def copy(self) -> TypeID:
        return type_id(self._type)

    def get_class(self) -> int:
        return self._type.class_number

    def get_size(self) -> int:
        return self._type.size

    def get_order(self) -> int:
        return self._type.order

    def get_super(self) -> TypeID:
        return type_id(self._type.base())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TypeID) and self._type == other._type

    def __hash__(self) -> int:
        return hash(self._type)


class TypeStringID(TypeID):
    def is_variable_str(self) -> bool:
        return self._type.text()[0]

    def get_cset(self) -> int:
        return int(self._type.text()[1])

    def get_strpad(self) -> int:
        return self._type.text()[2]

    def set_size(self, size: int) -> None:
        self._type = ElementType.c_string(size, *self._type.text()[1:])


class TypeCompoundID(TypeID):
    def get_nmembers(self) -> int:
        return len(self._type.members())

    def get_member_name(self, member: int) -> bytes:
        return self._type.members()[member][0]

    def get_member_offset(self, member: int) -> int:
        return self._type.members()[member][1]

    def get_member_type(self, member: int) -> TypeID:
        return type_id(self._type.members()[member][2])


class TypeIntegerID(TypeID): ...


class TypeFloatID(TypeID): ...


class TypeTimeID(TypeID): ...


class TypeBitfieldID(TypeID): ...


class TypeOpaqueID(TypeID): ...


class TypeReferenceID(TypeID): ...


class TypeEnumID(TypeID): ...


class TypeVlenID(TypeID): ...


class TypeArrayID(TypeID): ...


class TypeComplexID(TypeID): ...


_CLASSES = (
    *(TypeIntegerID, TypeFloatID, TypeTimeID, TypeStringID, TypeBitfieldID, TypeOpaqueID, TypeCompoundID),
    *(TypeReferenceID, TypeEnumID, TypeVlenID, TypeArrayID, TypeComplexID),
)


def type_id(element_type: ElementType, handle: Handle | None = None) -> TypeID:
    return _CLASSES[element_type.class_number](element_type, handle)


def py_create(dtype_in: DTypeLike, logical: bool = False) -> TypeID:
    """The type that a file stores for a dtype."""
    return type_id(ElementType.of(storable(dtype_in)))


def resolve(given: Any) -> tuple[Dtype, Dtype | ElementType | Handle]:
    """The dtype of a `dtype=` argument, and what the native module stores for it."""
    given = getattr(given, "_id", given)
    if isinstance(given, TypeID):
        return given.dtype, given._handle if given.committed() else given._type
    dtype = storable(given)
    return dtype, dtype
