"""How a file was opened."""

from __future__ import annotations

import os
from typing import Any

from esker._h5.access import PropFAID
from esker._native.hdf5 import FileHandle

_USUAL = PropFAID()


class Origin:
    """Shared by every object of one open file."""

    __slots__ = ("access", "confine", "driver", "durable", "filename", "libver", "location", "swmr")

    def __init__(self, filename: str, location: str | None, driver: str = "sec2") -> None:
        self.filename = filename
        #: An absolute path or a URL, unless the file lives in this process alone.
        self.location = location
        self.driver = driver
        self.libver = ("earliest", "v200")
        self.access = _USUAL
        self.swmr = self.confine = self.durable = False

    @staticmethod
    def of(file: FileHandle) -> Origin:
        """A file that an external link led to was opened as the file that holds the link was."""
        origin: Origin | None = file.origin
        if origin is None:
            assert file.parent is not None
            origin, parent = Origin(file.path, file.path), Origin.of(file.parent)
            for setting in ("access", "confine", "durable", "libver", "swmr"):
                setattr(origin, setting, getattr(parent, setting))
        return origin

    def arguments(self) -> dict[str, Any]:
        """The keywords of `File` that open a file in the same way."""
        usage = {"confine": self.confine, "durable": self.durable, "swmr": self.swmr}
        return {**usage, "locking": self.access.locking, "rdcc_nbytes": self.access.cache_limit}

    def is_same_file(self, other: Origin) -> bool:
        if self is other or self.location is None or other.location is None:
            return self is other
        return os.path.realpath(self.location) == os.path.realpath(other.location)
