"""Calls that look for a name and then act on what they found, with no other such call on the file between."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from esker._weak import WeakValues

_Call = TypeVar("_Call", bound=Callable[..., Any])
#: By the key of a file, for as long as a call holds or awaits its lock.
_locks: WeakValues[threading.RLock] = WeakValues()
#: Held only to find one of those.
_finding = threading.RLock()


def _renew_locks() -> None:
    """A thread that a forked child lacks may hold the old ones."""
    global _locks, _finding
    _locks, _finding = WeakValues(), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def atomic(call: _Call) -> _Call:
    """For a method that takes a name first. Its class's `_file_of` gives the file that holds that name."""

    @wraps(call)
    def locked(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        file = self._file_of(next(iter(arguments), None) or keywords.get("name") or keywords.get("source"))
        with _finding:
            if (lock := _locks.get(file.key)) is None:
                lock = _locks[file.key] = threading.RLock()
        with lock:
            return call(self, *arguments, **keywords)

    return cast("_Call", locked)
