"""What netCDF-C sets for a whole process."""

from typing import NoReturn

from esker._native import __version__

ChunkCache = tuple[int, int, float]

_chunk_cache: ChunkCache = (64 << 20, 1000, 0.75)
_alignment = (0, 0)
_rc: dict[str, str] = {}


class NetCDF4MissingFeatureException(Exception):
    """The call needs a part of netCDF-C that Esker does not have."""


def getlibversion() -> str:
    """The netCDF-C release whose behaviour is offered, and Esker's own version."""
    return f"4.10.1 of Esker {__version__}"


def changed_cache(
    old: ChunkCache, size: int | None, nelems: int | None, preemption: float | None
) -> ChunkCache:
    new = (
        old[0] if size is None else int(size),
        old[1] if nelems is None else int(nelems),
        old[2] if preemption is None else float(preemption),
    )
    if min(new) < 0 or new[2] > 1:
        raise RuntimeError(f"NetCDF: Invalid argument: {new} is not a size, a count and a fraction")
    return new


def get_chunk_cache() -> ChunkCache:
    """The size, count and preemption that `set_chunk_cache` last recorded."""
    return _chunk_cache


def set_chunk_cache(
    size: int | None = None, nelems: int | None = None, preemption: float | None = None
) -> None:
    """Records the settings. Esker keeps one bounded cache for each file, which needs no tuning."""
    global _chunk_cache
    _chunk_cache = changed_cache(_chunk_cache, size, nelems, preemption)


def get_alignment() -> tuple[int, int]:
    """What `set_alignment` last set."""
    return _alignment


def set_alignment(threshold: int, alignment: int) -> None:
    """In netCDF-4 files opened from now on, new blocks of `threshold` bytes or more start at a multiple of
    `alignment`."""
    global _alignment
    if threshold < 0 or alignment < 0:
        raise RuntimeError("NetCDF: Invalid argument: a threshold and an alignment cannot be negative")
    _alignment = (int(threshold), int(alignment))


def rc_get(key: str) -> str | None:
    """What `rc_set` recorded for the key."""
    return _rc.get(str(key))


def rc_set(key: str, value: str) -> None:
    """Records a setting for netCDF-C's OPeNDAP and Zarr clients, which Esker does not have."""
    _rc[str(key)] = str(value)


def get_plugin_path() -> NoReturn:
    """Refused: Esker's filters are built in."""
    raise NetCDF4MissingFeatureException("Esker has no plugin path: its filters are built in")


def set_plugin_path(*paths: object) -> NoReturn:
    """Refused: Esker's filters are built in."""
    get_plugin_path()
