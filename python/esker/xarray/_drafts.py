"""Whole files, which are written under another name and take their place only when they are complete."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager

from esker._native import cluster


@contextmanager
def drafted(target: str) -> Iterator[cluster.Draft]:
    """A draft that vanishes unless it is published. Errors call it by the target's name."""
    with closing(cluster.Draft(target)) as draft:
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
