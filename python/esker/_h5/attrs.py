"""An object's attributes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from esker._atomic import atomic
from esker._h5 import types, values
from esker._h5.ids import ObjectID
from esker._h5.mapping import Members
from esker._h5.selections import SpaceID, as_shape
from esker._h5.values import Empty

if TYPE_CHECKING:
    from esker._h5.base import HLObject
    from esker._h5.dtypes import Dtype


class AttrID:
    """What is known of an attribute without its value."""

    def __init__(self, owner: ObjectID, name: str | bytes) -> None:
        self.shape, self._type, self._named, self._size = owner._handle.describe_attribute(name)
        self.name = name.encode() if isinstance(name, str) else name

    @property
    def dtype(self) -> Dtype:
        return self._type.dtype

    def get_type(self) -> types.TypeID:
        return types.type_id(self._type, self._named)

    def get_space(self) -> SpaceID:
        return SpaceID(self.shape)

    def get_storage_size(self) -> int:
        return self._size


class AttributeManager(Members):
    """What `.attrs` is."""

    __slots__ = ("_id",)

    def __init__(self, parent: HLObject) -> None:
        self._id = parent._id

    def __getitem__(self, name: str | bytes) -> Any:
        value = self._id._handle.attribute(name)
        return Empty(self.get_id(name).dtype) if value is NotImplemented else value

    def __setitem__(self, name: str | bytes, value: Any) -> None:
        self.create(name, value)

    def __delitem__(self, name: str | bytes) -> None:
        self._id._handle.delete_attribute(name)

    def __contains__(self, name: Any) -> bool:
        return self._id._handle.has_attribute(name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._id._handle.attribute_names())

    def __len__(self) -> int:
        return self._id._handle.attribute_count()

    def get_id(self, name: str | bytes) -> AttrID:
        return AttrID(self._id, name)

    def create(self, name: str | bytes, data: Any, shape: Any = None, dtype: Any = None) -> None:
        """Adds an attribute, or replaces one. If that fails, the old one stays."""
        handle = self._id._handle
        if shape is None and dtype is None and handle.set_plain_attribute(name, data):
            return
        dtype, stored = (None, None) if dtype is None else types.resolve(dtype)
        if isinstance(data, Empty):
            handle.set_attribute(name, None, values.storable(data.dtype) if stored is None else stored)
            return
        array, dtype = values.for_new_object(data, dtype)
        shape = array.shape if shape is None else as_shape(shape)
        if dtype.shape and shape[-dtype.ndim :] != dtype.shape:
            raise ValueError(f"each element has the shape {dtype.shape}, in which {shape} does not end")
        if math.prod(shape) != array.size:
            raise ValueError(f"data of shape {array.shape} does not fill the shape {shape}")
        if array.dtype != dtype.base:
            # Unlike a dataset's values, an attribute's are cast by NumPy.
            array = array.astype(dtype.base)
        given = array, values.element_dtype(array, dtype), shape[: len(shape) - dtype.ndim]
        handle.set_attribute(name, given, dtype if stored is None else stored)

    def _file_of(self, name: Any) -> Any:
        return self._id._handle.file

    @atomic
    def modify(self, name: str | bytes, value: Any) -> None:
        """Changes an attribute's value, but not its type, shape or place in the order."""
        if name not in self:
            self.create(name, value)
            return
        old = self.get_id(name)
        if old.shape is None:
            raise OSError("an empty attribute has no value to modify")
        dtype = old.dtype
        array, shape = values.as_array(value, dtype), old.shape + dtype.shape
        if array.shape != shape and not array.size == math.prod(shape) == 1:
            raise TypeError(f"the attribute has the shape {shape}, not {array.shape}")
        self._id._handle.set_attribute(name, (array, values.element_dtype(array, dtype), old.shape), None)

    def __repr__(self) -> str:
        if not self._id:
            return "<Attributes of closed HDF5 object>"
        return f"<Attributes of HDF5 object at {id(self._id)}>"
