"""An HDF5 file: opening it, commits, and snapshots."""

from __future__ import annotations

import os
import re
import warnings
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from esker._h5 import opening
from esker._h5.access import PropFAID, locking_name
from esker._h5.config import CONFIG
from esker._h5.creation import switch
from esker._h5.group import Group
from esker._h5.ids import FileID, ObjectID
from esker._h5.origin import Origin
from esker._native.hdf5 import FileHandle, is_url, open_file

if TYPE_CHECKING:
    from typing_extensions import Self


class File(Group):
    """An open file, which is also its root group.

    `name` is a path, a URL or a file object. `mode` is `r`, `r+`, `w`, `w-` (or `x`) or `a`.
    With `durable`, each commit is synced, so that it survives a loss of power.
    With `confine`, links and virtual datasets may name only files in this one's folder.
    """

    _id: FileID

    def __init__(
        self,
        name: Any,
        mode: str = "r",
        driver: str | None = None,
        libver: str | tuple[str, str] | None = None,
        userblock_size: int | None = None,
        swmr: bool = False,
        rdcc_nslots: int | None = None,
        rdcc_nbytes: int | None = None,
        rdcc_w0: float | None = None,
        track_order: bool | None = None,
        fs_strategy: str | None = None,
        fs_persist: bool = False,
        fs_threshold: int = 1,
        fs_page_size: int | None = None,
        page_buf_size: int | None = None,
        min_meta_keep: int = 0,
        min_raw_keep: int = 0,
        locking: bool | str | None = None,
        alignment_threshold: int = 1,
        alignment_interval: int = 1,
        meta_block_size: int | None = None,
        *,
        track_times: bool | None = False,
        durable: bool = False,
        confine: bool = False,
        **kwds: Any,
    ) -> None:
        if isinstance(name, ObjectID):
            if not name.valid:
                raise ValueError("the identifier is closed")
            self._id = FileID(name._handle.file.root())
            return
        source, origin = opening.locate(name, mode, driver, kwds)
        space = opening.file_space(mode, fs_strategy, fs_persist, fs_threshold, fs_page_size)
        shares = int(min_meta_keep), int(min_raw_keep)
        if page_buf_size:
            page = space[-1] if fs_strategy == "page" else None
            opening.check_page_buffer(mode, page, int(page_buf_size), *shares)
        if libver is not None:
            origin.libver = opening.bounds(libver)
        if swmr and mode != "r":
            warnings.warn("swmr=True only affects read ('r') mode: a writer sets swmr_mode", stacklevel=2)
        origin.swmr, origin.durable, origin.confine = bool(swmr) and mode == "r", bool(durable), bool(confine)
        origin.access = access = PropFAID(
            origin.access.cache.updated(rdcc_nslots, rdcc_nbytes, rdcc_w0),
            locking_name(locking),
            (int(alignment_threshold), int(alignment_interval)),
            origin.access.meta_block_size if meta_block_size is None else int(meta_block_size),
            None if rdcc_nbytes is None else int(rdcc_nbytes),
        )
        if access.alignment[0] < 0 or access.alignment[1] < 1:
            raise ValueError("alignment_interval must be positive, and alignment_threshold not negative")
        if userblock_size is not None:
            if mode in ("r", "r+"):
                raise ValueError("userblock_size is for a new file")
            if not hasattr(userblock_size, "__int__") or userblock_size < 0:
                raise ValueError(f"userblock_size is a number of bytes, not {userblock_size!r}")
        ordered = CONFIG.track_order if track_order is None else bool(track_order)
        new = (
            int(userblock_size or 0),
            ordered,
            switch(track_times, "track_times"),
            opening.releases(origin),
            space,
        )
        usage = access.locking, origin.durable, origin.confine, access.cache_limit
        load = origin.driver == "core" and origin.location is not None
        self._id = FileID(open_file(source, mode, origin, usage, new, load))
        if origin.driver == "core" and origin.location is None:
            self._file.assume_path(origin.filename or "unnamed")
        if page_buf_size:
            origin.access = access._replace(page_buffer=(self._file.page_buffer(int(page_buf_size)), *shares))
        if alignment_interval != 1 and mode != "r":
            self._file.set_alignment(*access.alignment)
        if userblock_size is not None and (found := self.userblock_size) != userblock_size:
            self.close()
            raise ValueError(f"the file has a user block of {found} bytes, not {userblock_size}")

    @classmethod
    def in_memory(cls, file_image: Any = None, **kwargs: Any) -> Self:
        """A new file, or a copy of `file_image`, that is never on disk. See `id.get_file_image()`."""
        if refused := kwargs.keys() & {"driver", "locking", "backing_store"}:
            raise TypeError(f"File.in_memory() got an unexpected keyword argument {refused.pop()!r}")
        image = b"" if file_image is None else bytes(file_image)
        if image and (refused := kwargs.keys() & {"track_order", "track_times", "fs_strategy"}):
            raise TypeError(f"{refused.pop()} is for a new file, not for file_image")
        return cls(opening.Image(image), "r+" if image else "w", "core", **kwargs)

    @property
    def _file(self) -> FileHandle:
        if not self._id.valid:
            raise ValueError("the file is closed")
        return self._id._handle.file

    @property
    def id(self) -> FileID:
        return self._id

    @property
    def filename(self) -> str:
        return Origin.of(self._file).filename

    @property
    def mode(self) -> str:
        return "r+" if self._file.writable else "r"

    @property
    def driver(self) -> str:
        return Origin.of(self._file).driver

    @property
    def libver(self) -> tuple[str, str]:
        return Origin.of(self._file).libver

    @property
    def userblock_size(self) -> int:
        return self._file.user_block

    @property
    def meta_block_size(self) -> int:
        """As it was given. Esker packs metadata by its own rules."""
        return Origin.of(self._file).access.meta_block_size

    @property
    def swmr_mode(self) -> bool:
        """Set it so that stock `swmr=True` readers can follow. Esker's own readers need nothing."""
        return Origin.of(self._file).swmr

    @swmr_mode.setter
    def swmr_mode(self, value: bool) -> None:
        if not value:
            raise ValueError("SWMR mode cannot be switched off")
        self._file.start_swmr()
        Origin.of(self._file).swmr = True

    def flush(self) -> None:
        """Commits every change since the last commit, all at once. Inside a transaction it does nothing."""
        self._id._handle.file.flush()

    def transaction(self) -> AbstractContextManager[Self]:
        """Commits at the end of the block, or forgets the block's changes if it raises.

        Earlier changes are committed when it begins.
        """
        return self._file.transaction(self)

    def refresh(self) -> bool:
        """Moves a reader to the file's last commit, and says whether that is a new one."""
        return self._file.refresh()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for a later commit and moves to it. Says whether one came within `timeout` seconds."""
        return self._file.wait(timeout)

    def close(self) -> None:
        """Commits, and ends every object that was opened from the file."""
        self._id.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._id.close()

    def __repr__(self) -> str:
        if not self:
            return "<Closed HDF5 file>"
        # A URL's query may be a secret.
        path = re.split("[?#]", self.filename)[0] if is_url(self.filename) else self.filename
        return f'<HDF5 file "{os.path.basename(path)}" (mode {self.mode})>'
