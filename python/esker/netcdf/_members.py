"""The mappings of a group's members, which read only what is asked of them."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from ._session import Session

T = TypeVar("T")


class Members(Mapping[str, T]):
    """A name is found through the file's index. Only iteration and `len` list the group."""

    __slots__ = ("_find", "_list", "_session", "_wrap")

    def __init__(
        self,
        session: Session,
        find: Callable[[str], Any],
        list_all: Callable[[], list[tuple[str, Any]]],
        wrap: Callable[[Any], T | None],
    ) -> None:
        self._session, self._find, self._list, self._wrap = session, find, list_all, wrap

    def get(self, name: object, default: Any = None) -> Any:
        handle = self._find(name) if isinstance(name, str) else None
        found = None if handle is None else self._wrap(handle)
        return default if found is None else found

    def copy(self) -> dict[str, T]:
        wrap = self._wrap
        return {name: found for name, handle in self._list() if (found := wrap(handle)) is not None}

    def __getitem__(self, name: str) -> T:
        found: T | None = self.get(name)
        if found is None:
            raise KeyError(name)
        return found

    def __contains__(self, name: object) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def keys(self) -> KeysView[str]:
        names = Names(self)
        self._session.keep(names)
        return names

    def values(self) -> ValuesView[T]:
        return self.copy().values()

    def items(self) -> ItemsView[str, T]:
        return self.copy().items()

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.copy(), **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self.copy()}

    def __repr__(self) -> str:
        return repr(self.copy())


class Names(KeysView[str]):
    """Keeps `name in variables.keys()` as lazy as `name in variables`, and outlives the file."""

    __slots__ = ("__weakref__",)
    _mapping: Mapping[str, Any]

    def freeze(self) -> None:
        # A damaged object is an error only for whoever reaches it.
        with suppress(RuntimeError):
            self._mapping = dict.fromkeys(self._mapping)

    def __reversed__(self) -> Iterator[str]:
        return reversed(list(self))

    def __repr__(self) -> str:
        return f"dict_keys({list(self)})"
