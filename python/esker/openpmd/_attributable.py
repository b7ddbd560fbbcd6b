"""What every object of a series has: attributes, and a place."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from esker._native.openpmd import NodeHandle, Options, SeriesHandle

from ._enums import Access
from ._errors import ErrorNoSuchAttribute, ErrorWrongAPIUsage
from ._options import check_flush
from ._types import DTYPES, decode, encode

if TYPE_CHECKING:
    from typing_extensions import Self

_Member = TypeVar("_Member", bound="Attributable")
_Value = TypeVar("_Value")
_new = object.__new__


def wrap(kind: type[_Member], node: NodeHandle) -> _Member:
    wrapped = _new(kind)
    wrapped._node = node
    return wrapped


@dataclass(frozen=True)
class AttributablePath:
    """Where an object is: in which series, and in which group."""

    directory: str
    series_name: str
    series_extension: str
    group: list[str]
    access: Access

    @property
    def file_path(self) -> str:
        return self.directory + self.series_name + self.series_extension

    @property
    def openPMD_path(self) -> str:
        return "/" + "/".join(self.group)


class Property(Generic[_Value]):
    """An attribute of the standard. `convert` gives a value its type; a list's does so for each item."""

    def __init__(self, name: str, convert: Callable[[Any], Any], *, is_list: bool = False) -> None:
        self._name, self._convert, self._is_list = name, convert, is_list

    def __get__(self, owner: Attributable, kind: type | None = None) -> _Value:
        if owner is None:
            return self
        items = [self._convert(item) for item in owner._items(self._name)]
        if not self._is_list and len(items) != 1:
            raise ErrorWrongAPIUsage(f"the attribute {self._name} has {len(items)} items, not one")
        return items if self._is_list else items[0]  # type: ignore[return-value]

    def __set__(self, owner: Attributable, value: _Value) -> None:
        given: Any = value
        is_text = [isinstance(item, str) for item in (given if self._is_list else [given])]
        if (self._is_list and isinstance(given, str)) or (self._convert is not str) in is_text:
            raise TypeError(f"{value!r} cannot be the value of {self._name}")
        stored = list(map(self._convert, given)) if self._is_list else self._convert(given)
        owner.set_attribute(self._name, stored, self._dtype(owner))

    def _dtype(self, owner: Attributable) -> Any:
        return None


class WideProperty(Property[_Value]):
    """One that openPMD-api stores as a long double. In BP5 it could not append to another type."""

    def _dtype(self, owner: Attributable) -> Any:
        return np.longdouble if SeriesHandle.of(owner._node).is_bp5() else None


def setter(name: str) -> Callable[[Any, Any], Any]:
    """The method `set_NAME`, which sets a property and returns its object."""

    def set_property(self: Any, value: Any) -> Any:
        setattr(self, name, value)
        return self

    return set_property


def _unpickle(kind: type[_Member], path: str, index: int | None, route: list[tuple[str, str]]) -> _Member:
    series = SeriesHandle(path, Access.read_only.value, Options("{}"))
    node = series.iterations() if index is None else series.iteration(index)
    for role, name in route:
        if role in ("Meshes", "Particles", "Patches"):
            node = getattr(node, role.lower())()
        elif role != "Other":
            node = node.member(name)
    return wrap(kind, node)


class Attributable:
    """An object with attributes. Making one from another gives a second handle on the same object."""

    __slots__ = ("__weakref__", "_node")
    _node: NodeHandle

    def __init__(self, other: Self) -> None:
        if not isinstance(other, type(self)):
            raise TypeError(f"a {type(self).__name__} can be made only from another")
        self._node = other._node

    @property
    def attributes(self) -> list[str]:
        return self._node.attribute_names()

    @property
    def attribute_dtypes(self) -> dict[str, np.dtype[Any]]:
        return {name: DTYPES[self._found(name)[0]] for name in self.attributes}

    def _found(self, name: str) -> tuple[int, Any, bool, bool]:
        found = self._node.attribute(name)
        if found is None:
            raise ErrorNoSuchAttribute(name)
        return found

    def _items(self, name: str) -> list[Any]:
        return decode(*self._found(name)[:2])

    def get_attribute(self, key: str) -> Any:
        """A number, a string or a list. As in openPMD-api, a list of one comes out of a file as its item."""
        code, items, is_list, is_loaded = self._found(key)
        values = decode(code, items)
        return values if is_list and not (is_loaded and len(values) == 1) else values[0]

    def set_attribute(self, key: str, value: Any, datatype: Any = None) -> bool:
        """Says whether there was such an attribute before."""
        return self._node.set_attribute(key, *encode(value, datatype))

    def delete_attribute(self, key: str) -> bool:
        return self._node.remove_attribute(key)

    def contains_attribute(self, key: str) -> bool:
        return key in self.attributes

    comment = Property[str]("comment", str)
    set_comment = setter("comment")

    def series_flush(self, backend_config: Any = "{}") -> None:
        check_flush(backend_config)
        SeriesHandle.of(self._node).flush()

    iteration_flush = series_flush

    def my_path(self) -> AttributablePath:
        series, index = SeriesHandle.of(self._node), self._node.index()
        directory, name = os.path.split(series.path())
        group = [name for _, name in self._node.route()]
        group = group if index is None else ["data", str(index), *group]
        return AttributablePath(directory + "/", *os.path.splitext(name), group, Access(series.access()))

    def __reduce__(self) -> tuple[Any, ...]:
        """What is unpickled reads the same object from the file."""
        index = self._node.index()
        route = [] if index is None else self._node.route()
        return _unpickle, (type(self), SeriesHandle.of(self._node).path(), index, route)

    def __repr__(self) -> str:
        return f"<openPMD.{type(self).__name__} at '{self.my_path().openPMD_path}'>"


class Container(Attributable, Generic[_Member]):
    """Members by name. A writer makes one by asking for it."""

    __slots__ = ()
    _member: ClassVar[Any]

    def __getitem__(self, key: str) -> _Member:
        member: _Member = _new(self._member)
        member._node = self._node.member(key)
        return member

    def __setitem__(self, key: str, value: _Member) -> None:
        """Makes a new member a copy of another."""
        if not isinstance(value, self._member):
            raise TypeError(f"a {type(self).__name__} holds only {self._member.__name__} objects")
        if (node := self[key]._node) != value._node:
            node.copy_from(value._node)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._node.remove(key)

    def _keys(self) -> list[str]:
        return self._node.names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def items(self) -> Iterator[tuple[str, _Member]]:
        return ((key, self[key]) for key in self)

    def _ipython_key_completions_(self) -> list[str]:
        return self._keys()
