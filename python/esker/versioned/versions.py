"""The names and times of versions."""

from __future__ import annotations

from collections.abc import Iterator

from esker._h5.group import Group
from esker._native.versioned import FIRST_VERSION

__all__ = ["TIMESTAMP_FMT", "all_versions"]

#: How a version's `timestamp` attribute is spelled, for `datetime.strptime`.
TIMESTAMP_FMT = "%Y-%m-%d %H:%M:%S.%f%z"


def all_versions(f: Group, *, include_first: bool = False) -> Iterator[str]:
    """The names of the versions in a file. The first version is the empty one that all start from."""
    return (name for name in f["_version_data/versions"] if include_first or name != FIRST_VERSION)
