"""The arguments of `File`."""

from __future__ import annotations

import os
from typing import Any

from esker._h5.origin import Origin
from esker._native import hdf5

_VERSIONS = ("earliest", "v108", "v110", "v112", "v114", "v200")
_STRATEGIES = ("fsm", "page", "aggregate", "none")
_CREATING = ("w", "w-", "x")
_DRIVER_OPTIONS = {
    "sec2": (),
    "stdio": (),
    "core": ("backing_store", "block_size", "write_tracking", "page_size"),
    "fileobj": ("fileobj",),
}


class Image:
    """The bytes of a file, where other bytes are its path."""

    def __init__(self, content: Any) -> None:
        self.content = bytes(content)


def registered_drivers() -> frozenset[str]:
    return frozenset(_DRIVER_OPTIONS)


def is_hdf5(fname: Any) -> bool:
    """Whether there is an HDF5 file at a path or a URL."""
    name = os.fsdecode(fname)
    return (hdf5.is_url(name) or os.path.isfile(name)) and hdf5.is_hdf5(name)


def bounds(libver: Any) -> tuple[str, str]:
    """The oldest and the newest release of HDF5 whose structures may be written."""
    given = (libver, "latest") if isinstance(libver, str) else libver
    low, high = (_VERSIONS[-1] if version == "latest" else version for version in given)
    if low not in _VERSIONS or high not in _VERSIONS[_VERSIONS.index(low) :]:
        raise ValueError(f"libver is one or two of {', '.join(_VERSIONS)} and latest, not {libver!r}")
    if high == _VERSIONS[0]:
        raise ValueError(f"the upper bound of libver is v108 or later, not {high!r}")
    return low, high


def releases(origin: Origin) -> tuple[int, int]:
    """The bounds, as the native module numbers them."""
    low, high = origin.libver
    return _VERSIONS.index(low), _VERSIONS.index(high)


def file_space(
    mode: str, strategy: str | None, persist: bool, threshold: int, page_size: int | None
) -> tuple[int, bool, int, int]:
    """The `fs_*` arguments, for the native module. As in h5py, each counts only for some strategies."""
    if strategy and mode not in _CREATING:
        raise ValueError("fs_strategy is for a new file")
    if strategy and strategy not in _STRATEGIES:
        raise ValueError(f"there is no fs_strategy {strategy!r}")
    if strategy not in ("fsm", "page"):
        persist, threshold = False, 1
    size = int(page_size) if page_size and strategy == "page" else 4096
    return _STRATEGIES.index(strategy or "fsm"), bool(persist), int(threshold), size


def check_page_buffer(mode: str, page: int | None, size: int, meta: int, raw: int) -> None:
    """`page` is the size of a new file's pages, and `meta` and `raw` are shares of the buffer in percent."""
    if min(size, meta, raw) < 0 or meta + raw > 100:
        raise ValueError(
            "page_buf_size cannot be negative, and min_meta_keep and min_raw_keep add up to 100 at most"
        )
    if mode in _CREATING and (page is None or size < page):
        raise OSError("page_buf_size needs fs_strategy='page', and must hold at least one page")


def _image(filename: str, mode: str) -> bytes:
    """What a file that is only changed in memory starts from."""
    if mode in _CREATING or (mode == "a" and not os.path.exists(filename)):
        return b""
    hdf5.commit_for_reader(filename)
    with open(filename, "rb") as file:
        return file.read()


def locate(name: Any, mode: str, driver: str | None, options: dict[str, Any]) -> tuple[Any, Origin]:
    """What the native module opens: a path, an image or a file object."""
    is_object = hasattr(name, "read") and hasattr(name, "seek")
    if is_object and (driver not in (None, "fileobj") or options.get("fileobj", name) is not name):
        raise ValueError("a file object needs no driver, or driver='fileobj'")
    driver = "fileobj" if is_object else driver or "sec2"
    if driver == "ros3":
        raise ValueError("the driver 'ros3' is not needed: give the URL alone, and keys in the environment")
    if driver not in _DRIVER_OPTIONS:
        raise ValueError(f"the driver {driver!r} is not supported; these are: {', '.join(_DRIVER_OPTIONS)}")
    for key in options:
        if key not in _DRIVER_OPTIONS[driver]:
            raise TypeError(f"{key!r} is an invalid keyword argument for File")
    if driver == "fileobj":
        source = options.get("fileobj", name)
        if not hasattr(source, "seek"):
            raise ValueError("driver='fileobj' needs a file object")
        return source, Origin(repr(name) if is_object else os.fsdecode(name), None, driver)
    if isinstance(name, Image):
        return name.content, Origin(f"in_memory_{id(name):x}", None, driver)
    filename = os.fsdecode(name)
    if mode != "r" and not options.get("backing_store", True):
        return _image(filename, mode), Origin(filename, None, driver)
    is_whole = filename.startswith("/") or hdf5.is_url(filename)
    return filename, Origin(filename, filename if is_whole else os.path.join(os.getcwd(), filename), driver)
