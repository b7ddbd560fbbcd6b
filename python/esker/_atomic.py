"""Calls that look for a name and then act on what they found, with no other such call between."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Call = TypeVar("_Call", bound=Callable[..., Any])
_lock = threading.RLock()


def _renew_lock() -> None:
    """A thread that a forked child lacks may hold the old one."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def atomic(call: _Call) -> _Call:
    @wraps(call)
    def locked(*arguments: Any, **keywords: Any) -> Any:
        with _lock:
            return call(*arguments, **keywords)

    return cast("_Call", locked)
