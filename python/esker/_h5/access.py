"""How a file or a dataset was opened, under the names of h5py's property lists."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

_LOCKINGS = {"false": (0, 0), "true": (1, 0), "best-effort": (1, 1)}


class ChunkCache(NamedTuple):
    """The `rdcc_*` arguments. Only a file's `nbytes` has an effect: it bounds the file's one cache."""

    nslots: int = 8191
    nbytes: int = 8 << 20
    w0: float = 0.75

    def updated(self, nslots: int | None, nbytes: int | None, w0: float | None) -> ChunkCache:
        if w0 is not None and not 0 <= w0 <= 1:
            raise ValueError(f"rdcc_w0 lies between 0 and 1, and {w0} does not")
        return ChunkCache(
            self.nslots if nslots is None else int(nslots),
            self.nbytes if nbytes is None else int(nbytes),
            self.w0 if w0 is None else w0,
        )


def locking_name(locking: Any) -> str | None:
    """The `locking` argument as `false`, `true` or `best-effort`, if it was given."""
    if locking is None:
        return None
    name = str(bool(locking)).lower() if locking in (False, True) else locking
    if name not in _LOCKINGS:
        raise ValueError(f"Unsupported locking value: {locking}")
    return name


class PropFAID(NamedTuple):
    """What `file.id.get_access_plist()` gives."""

    cache: ChunkCache = ChunkCache()
    locking: str | None = None
    alignment: tuple[int, int] = (1, 1)
    meta_block_size: int = 2048
    #: `rdcc_nbytes`, if it was given.
    cache_limit: int | None = None
    page_buffer: tuple[int, int, int] = (0, 0, 0)

    def get_cache(self) -> tuple[int, int, int, float]:
        return 0, *self.cache

    def get_file_locking(self) -> tuple[int, int]:
        """Whether locks are taken, and whether a file system may lack them."""
        return _LOCKINGS[self.locking or "best-effort"]

    def get_alignment(self) -> tuple[int, int]:
        return self.alignment

    def get_meta_block_size(self) -> int:
        return self.meta_block_size

    def get_page_buffer_size(self) -> tuple[int, int, int]:
        """The size, and the least shares of metadata and of values. Esker's own caches do not follow them."""
        return self.page_buffer


@dataclass
class PropDAID:
    """What `dataset.id.get_access_plist()` gives, and `create_dataset(dapl=...)` takes."""

    _cache: ChunkCache = field(default_factory=ChunkCache)
    _efile_prefix: bytes = b""
    _virtual_prefix: bytes = b""

    def copy(self) -> PropDAID:
        return replace(self)

    def get_chunk_cache(self) -> ChunkCache:
        return self._cache

    def set_chunk_cache(self, rdcc_nslots: int, rdcc_nbytes: int, rdcc_w0: float) -> None:
        self._cache = self._cache.updated(rdcc_nslots, rdcc_nbytes, rdcc_w0)

    def get_efile_prefix(self) -> bytes:
        return self._efile_prefix

    def set_efile_prefix(self, prefix: bytes) -> None:
        self._efile_prefix = os.fsencode(prefix)

    def get_virtual_prefix(self) -> bytes:
        return self._virtual_prefix

    def set_virtual_prefix(self, prefix: bytes) -> None:
        self._virtual_prefix = os.fsencode(prefix)

    def _beside(self, location: str | None) -> PropDAID:
        """A copy in whose prefixes `${ORIGIN}` is the folder of `location`."""
        folder = os.fsencode(os.path.join(os.path.dirname(location or ""), ""))
        prefixes = self._efile_prefix, self._virtual_prefix
        return PropDAID(self._cache, *(prefix.replace(b"${ORIGIN}", folder, 1) for prefix in prefixes))


#: The keywords of `create_dataset` and `require_dataset` that are not about what the file stores.
DATASET_KEYWORDS = ("dapl", "rdcc_nslots", "rdcc_nbytes", "rdcc_w0", "efile_prefix", "virtual_prefix")


def take_dataset_access(keywords: dict[str, Any], file: PropFAID) -> PropDAID:
    """Removes `DATASET_KEYWORDS` from `keywords`."""
    dapl, nslots, nbytes, w0, efile, virtual = (keywords.pop(key, None) for key in DATASET_KEYWORDS)
    given = PropDAID(file.cache) if dapl is None else dapl
    if not isinstance(given, PropDAID):
        raise TypeError(f"dapl comes from h5p.create(h5p.DATASET_ACCESS), and {dapl!r} does not")
    return PropDAID(
        given._cache.updated(nslots, nbytes, w0),
        os.fsencode(efile or given._efile_prefix),
        os.fsencode(virtual or given._virtual_prefix),
    )
