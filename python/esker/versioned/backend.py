"""The layout's constants, where versioned-hdf5 has them."""

from __future__ import annotations

from esker._h5.group import Group
from esker._native.versioned import DATA_VERSION
from esker.versioned._creation import DEFAULT_CHUNK_SIZE
from esker.versioned._version import open_history

__all__ = ["DATA_VERSION", "DEFAULT_CHUNK_SIZE", "initialize"]


def initialize(f: Group) -> None:
    """Starts a history with no versions, unless there is one. `VersionedHDF5File` does so itself."""
    open_history(f)
