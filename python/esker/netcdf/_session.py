"""An open file, and what is known about it.

Groups, variables and dimensions refer to their parents and to the session, which refers to them only weakly.
With no cycle, a file closes as soon as the last of them goes.
"""

from __future__ import annotations

import os
import re
import weakref
from typing import TYPE_CHECKING, Any

from esker._native.hdf5 import commit_for_reader
from esker._native.netcdf import NcFile
from esker._weak import WeakValues

from ._entry import Entry
from ._settings import get_alignment

if TYPE_CHECKING:
    from ._members import Names

# By netCDF-C's numbers.
FORMATS = {
    1: "NETCDF3_CLASSIC",
    2: "NETCDF3_64BIT_OFFSET",
    3: "NETCDF4",
    4: "NETCDF4_CLASSIC",
    5: "NETCDF3_64BIT_DATA",
}
FORMAT_NUMBERS = {name: number for number, name in FORMATS.items()} | {"NETCDF3_64BIT": 2}

_MODES = {"r": "r", "rs": "r", "w": "w", "ws": "w", "x": "x", "a": "a", "as": "a", "r+": "a", "r+s": "a"}
_SERVICES = {
    "OPeNDAP": r"^(\[.*\]|(dap[24]|dods)://)|/dodsC/|#.*\bdap[24]\b",
    "Zarr": r"#.*\bmode=.*zarr",
}


class Session:
    """A file that is open for reading."""

    __slots__ = (
        "__weakref__",
        "auto_complex",
        "closed",
        "confine",
        "entries",
        "file",
        "folder",
        "image",
        "keepweakref",
        "listings",
        "location",
        "model",
        "rules",
        "views",
    )

    def __init__(self, file: NcFile, location: str, image: bytes | None, model: str | None) -> None:
        self.file = file
        self.location = location
        self.image = image
        self.model = model
        # A pickle must find the file from another working folder.
        self.folder = "" if location[:1] == "/" or image is not None or "://" in location else os.getcwd()
        self.auto_complex = self.keepweakref = self.confine = self.closed = False
        self.entries: dict[int, Entry] = {}
        self.views: dict[tuple[type, int], weakref.ref[Any]] = {}
        self.listings: WeakValues[Names] | None = None
        # The switches that were set for a whole group, oldest first, by the group's key and their names.
        self.rules: dict[tuple[int, str], bool] = {}

    @property
    def data_model(self) -> str:
        if self.model is None:
            self.model = FORMATS[self.file.format()]
        return self.model

    @property
    def absolute_location(self) -> str:
        return os.path.join(self.folder, self.location)

    def set_switch(self, group: int, switch: str, value: bool) -> None:
        """Sets it for the variables in and below a group, including those that have not been looked at."""
        self.rules.pop((group, switch), None)
        self.rules[group, switch] = value
        for entry in list(self.entries.values()):
            if group in entry.lineage:
                setattr(entry, switch, value)

    def forget(self) -> None:
        Entry.forget()

    def refresh(self) -> bool:
        changed = self.file.refresh()
        if changed:
            self.forget()
        return changed

    def wait(self, timeout: float | None) -> bool:
        changed = self.file.wait(timeout)
        if changed:
            self.forget()
        return changed

    def sync(self) -> None:
        self.refresh()

    def keep(self, names: Names) -> None:
        """Has the names listed before the file closes, if they are still wanted then."""
        if self.listings is None:
            self.listings = WeakValues()
        self.listings[id(names)] = names

    def close(self) -> memoryview | None:
        self.closed = True
        try:
            for names in self.listings.values() if self.listings else ():
                names.freeze()
        finally:
            self.file.close()
        return None


class WritingSession(Session):
    __slots__ = ("returns_image",)

    def __init__(self, file: NcFile, location: str, model: str | None, returns_image: bool) -> None:
        self.returns_image = returns_image
        super().__init__(file, location, None, model)
        threshold, interval = get_alignment()
        if interval > 1:
            file.set_alignment(threshold, interval)

    def sync(self) -> None:
        self.file.commit()

    def close(self) -> memoryview | None:
        super().close()
        return memoryview(self.file.image()) if self.returns_image else None


def _plain_url(url: str) -> str:
    for service, pattern in _SERVICES.items():
        if re.search(pattern, url):
            raise OSError(f"Esker does not support {service}: it reads only plain files, local or remote")
    return url.removesuffix("#mode=bytes")


def open_session(
    location: str,
    mode: str,
    clobber: bool,
    format: str,
    diskless: bool,
    persist: bool,
    memory: Any,
    durable: bool,
    confine: bool,
) -> Session:
    if (access := _MODES.get(mode)) is None:
        raise ValueError(f"mode must be 'w', 'x', 'r', 'a' or 'r+', got '{mode}'")
    if memory is not None and mode not in ("r", "w"):
        raise ValueError("if memory kwarg specified, mode must be 'r' or 'w'")
    remote = memory is None and "://" in location
    target = _plain_url(location) if remote else location
    if access == "r":
        image = memory if memory is None or type(memory) is bytes else memoryview(memory).tobytes()
        usage = False, confine, bool(diskless) and image is None
        return Session(NcFile(target, "r", 1, image, usage), location, image, None)

    if access == "a" and not remote and not os.path.exists(location):
        access = "x"
    if access == "w" and not clobber:
        access = "x"
    number = FORMAT_NUMBERS.get(format, 1 if access == "a" else None)
    if number is None:
        raise ValueError(f"unrecognized format requested: {format!r}")
    image = None
    if memory is not None or (diskless and not persist):
        image = b""
        if access == "a":
            commit_for_reader(location)
            with open(location, "rb") as source:
                image = source.read()
    file = NcFile(target, access, number, image, (durable, confine, False))
    return WritingSession(file, location, None if access == "a" else FORMATS[number], memory is not None)
