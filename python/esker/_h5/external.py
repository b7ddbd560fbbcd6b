"""Following external links in another mode than the file's own."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from esker._h5.origin import Origin

if TYPE_CHECKING:
    from esker._h5.group import Group

_MOST_LINKS = 16


class Follower:
    """The `elink_*` arguments of `Group.get`, for one path."""

    def __init__(self, start: Group, mode: str | None, locking: Any, swmr: bool | None) -> None:
        file = start.file
        self._mode = file.mode if mode is None else mode
        self._arguments = Origin.of(start.id._handle.file).arguments()
        self._swmr = self._arguments.pop("swmr") if swmr is None else swmr
        self._arguments["swmr"] = self._swmr and self._mode == "r"
        if locking is not None:
            self._arguments["locking"] = locking
        self._followed = 0
        if file.mode == "r" and mode == "r+":
            raise ValueError("a file that is open for reading cannot open its external links for writing")
        if file.mode == "r+" and file.swmr_mode and not (self._mode == "r+" and self._swmr):
            raise ValueError("a file that is being written in SWMR mode opens its external links likewise")
        if self._mode not in ("r", "r+"):
            raise RuntimeError(f"elink_mode is 'r' or 'r+', not {mode!r}")

    def _open(self, group: Group, name: bytes) -> Group:
        from esker._h5.files import File

        if (path := group.id._handle.file.locate_linked(name)) is None:
            raise KeyError(f"the external file {os.fsdecode(name)!r} doesn't exist")
        file = File(path, self._mode, **self._arguments)
        if self._swmr and self._mode == "r+":
            file.swmr_mode = True
        return file

    def get(self, group: Group, path: bytes) -> Any:
        found: Any = group["/"] if path.startswith(b"/") else group
        for name in filter(None, path.split(b"/")):
            if not hasattr(found, "keys"):
                raise KeyError(f"{found.name!r} is not a group")
            target = found.id._handle.link(name)
            self._followed += isinstance(target, bytes | tuple)
            if self._followed > _MOST_LINKS:
                raise RuntimeError(f"the path passes more than {_MOST_LINKS} soft and external links")
            match target:
                case bytes():
                    found = self.get(found, target)
                case (file, inside):
                    found = self.get(self._open(found, file), b"/" + inside)
                case _:
                    found = found[name]
        return found
