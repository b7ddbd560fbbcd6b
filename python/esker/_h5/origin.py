"""How a file was opened."""

from __future__ import annotations

import os
from typing import Any

from esker._native.hdf5 import FileHandle


class Origin:
    """Shared by every object of one open file."""

    __slots__ = ("driver", "filename", "libver", "location", "options", "swmr")

    def __init__(self, filename: str, location: str | None, driver: str = "sec2") -> None:
        self.filename = filename
        #: An absolute path or a URL, unless the file lives in this process alone.
        self.location = location
        self.driver = driver
        self.libver = ("earliest", "v200")
        self.swmr = False
        #: The arguments with which another process opens the file.
        self.options: dict[str, Any] = {}

    @staticmethod
    def of(file: FileHandle) -> Origin:
        """A file that an external link led to has only its path."""
        origin: Origin | None = file.origin
        return origin or Origin(file.name, file.name)

    def is_same_file(self, other: Origin) -> bool:
        if self is other or self.location is None or other.location is None:
            return self is other
        return os.path.realpath(self.location) == os.path.realpath(other.location)
