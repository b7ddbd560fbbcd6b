"""Whole files, which are written under another name and take their place only when they are complete."""

from __future__ import annotations

import atexit
import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager

from esker._native import cluster


@contextmanager
def drafted(target: str, path: str | None = None) -> Iterator[cluster.Draft]:
    """A draft that vanishes unless it is published or set aside. Errors call it by the target's name."""
    with closing(cluster.Draft(target, path)) as draft:
        try:
            yield draft
        except Exception as error:
            name = os.fspath(draft.path)
            shown = target.partition("?")[0] if "://" in target else target
            if any(isinstance(part, str) and name in part for part in error.args):
                error.args = tuple(
                    part.replace(name, shown) if isinstance(part, str) else part for part in error.args
                )
            if isinstance(error, OSError):
                if error.filename == name:
                    error.filename = shown
                if isinstance(error.strerror, str):
                    error.strerror = error.strerror.replace(name, shown)
            raise


def publish(draft: cluster.Draft, durable: bool = False) -> None:
    for message in draft.publish(durable):
        warnings.warn(message, stacklevel=3)


def set_aside(draft: cluster.Draft) -> str:
    """Keeps the draft for `publish_later`, but no longer than this process lives."""
    draft.set_aside()
    atexit.register(_remove, os.fspath(draft.path), os.getpid())
    return os.fspath(draft.path)


def _remove(path: str, process: int) -> None:
    if process == os.getpid() and os.path.exists(path):
        os.remove(path)


def publish_later(target: str, path: str, durable: bool, writes: object) -> None:
    """The last task of a delayed write, wherever that runs."""
    with drafted(target, path) as draft:
        publish(draft, durable)
