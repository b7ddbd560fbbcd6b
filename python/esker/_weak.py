"""Objects by number, each for as long as something else holds it."""

from __future__ import annotations

from functools import partial
from typing import Generic, TypeVar
from weakref import ref

_Value = TypeVar("_Value")


class WeakValues(Generic[_Value]):
    """Its callback runs no Python. An interrupt that arrives in a `WeakValueDictionary`'s is dropped."""

    def __init__(self) -> None:
        self._refs: dict[int, ref[_Value]] = {}

    def __setitem__(self, key: int, value: _Value) -> None:
        self._refs[key] = ref(value, partial(self._refs.pop, key))

    def __delitem__(self, key: int) -> None:
        del self._refs[key]

    def get(self, key: int) -> _Value | None:
        found = self._refs.get(key)
        return None if found is None else found()

    def values(self) -> list[_Value]:
        return [value for found in self._refs.copy().values() if (value := found()) is not None]
