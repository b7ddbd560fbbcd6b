"""The kinds of link in a group."""

from __future__ import annotations

import os
from typing import Any

from esker._h5.base import decoded


class HardLink:
    """A link to an object itself. `group[name] = obj` makes one."""


class SoftLink:
    """A link to whatever is at a path."""

    def __init__(self, path: Any) -> None:
        self._path = path if isinstance(path, bytes) else str(path)

    @property
    def path(self) -> Any:
        return self._path

    def __repr__(self) -> str:
        return f'<SoftLink to "{self.path}">'


class ExternalLink:
    """A link to whatever is at a path in another file."""

    def __init__(self, filename: Any, path: str | bytes) -> None:
        self._filename, self._path = os.fsdecode(filename), path

    @property
    def filename(self) -> str:
        return self._filename

    @property
    def path(self) -> Any:
        return self._path

    def __repr__(self) -> str:
        return f'<ExternalLink to "{self.path}" in file "{self.filename}">'


def link_to(target: Any) -> HardLink | SoftLink | ExternalLink:
    """The link for a target as the native module gives it."""
    match target:
        case int():
            return HardLink()
        case bytes():
            return SoftLink(decoded(target))
        case (file, path):
            return ExternalLink(file, decoded(path))
    raise TypeError("the link is of a user-defined kind")
