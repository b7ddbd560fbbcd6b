"""Changes that reach across versions. Each is one commit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from esker._h5 import values
from esker._h5.group import Group
from esker.versioned import _creation
from esker.versioned._group import InMemoryGroup
from esker.versioned._version import Version, changing_versions, open_history, raw_data
from esker.versioned.api import VersionedHDF5File
from esker.versioned.versions import all_versions

__all__ = ["delete_version", "delete_versions", "modify_metadata", "recreate_dataset", "swap", "tmp_group"]


def _owner(f: VersionedHDF5File | Group) -> Group:
    if isinstance(f, VersionedHDF5File):
        f._check_open()
        return f.f
    if isinstance(f, Group) and "_version_data" not in f:
        raise KeyError(f"{f.file.filename} has no versions in {f.name}")
    return f


def delete_versions(f: VersionedHDF5File | Group, versions_to_delete: str | Iterable[str]) -> None:
    """Deletes versions, and frees the chunks that only they had. Their children take their parents."""
    names = [versions_to_delete] if isinstance(versions_to_delete, str) else list(versions_to_delete)
    with changing_versions():
        open_history(_owner(f)).delete(names)


delete_version = delete_versions


def modify_metadata(
    f: VersionedHDF5File | Group,
    dataset_name: str,
    *,
    chunks: Any = None,
    dtype: Any = None,
    fillvalue: Any = None,
    **filters: Any,
) -> None:
    """Stores every version of a dataset anew, with other chunks, dtype, fill value or filters.

    The filters' keywords are `compression`, `compression_opts`, `shuffle`, `fletcher32` and `scaleoffset`.
    One that is left out stays as it is, and `None` takes it away. Elements that held the old fill value hold
    the new one.
    """
    if unknown := filters.keys() - _creation.FILTER_SETTINGS:
        raise TypeError(f"modify_metadata() got an unexpected keyword argument {min(unknown)!r}")
    if not (chunks is None or chunks is True or isinstance(chunks, tuple)):
        raise ValueError(f"chunks must be a tuple, True or None, not {chunks!r}")
    owner, path = _owner(f), dataset_name.strip("/")
    history = open_history(owner)
    if (old := raw_data(history, path)) is None:
        raise KeyError(f"no version has a dataset {dataset_name!r}")
    settings = _creation.filter_settings(old)
    if filters.get("compression", settings["compression"]) != settings["compression"]:
        settings["compression_opts"] = None
    dtype = old.dtype if dtype is None else values.storable(dtype)
    if (
        fillvalue is None
        and not dtype.hasobject
        and np.any(np.frombuffer(np.asarray(old.fillvalue).tobytes(), "u1"))
    ):
        fillvalue = old.fillvalue
    assert old.chunks is not None
    chunks = _creation.chunk_shape(old.chunks if chunks is None else chunks, old.chunks, dtype)
    pattern = _creation.make_pattern(owner, dtype, chunks, fillvalue, **settings | filters)
    with changing_versions():
        history.rewrite(path, pattern.id._handle)


def tmp_group(f: VersionedHDF5File | Group) -> Group:
    """A group with the same versions as `f`, all empty, for `recreate_dataset`. Delete it afterwards."""
    data = _owner(f)["_version_data"]
    if "__tmp__" not in data:
        open_history(data.create_group("__tmp__"))
        for name in all_versions(data.parent):
            copy = data["__tmp__/_version_data/versions"].create_group(name)
            _creation.copy_attributes(data["versions"][name], copy)
    group: Group = data["__tmp__"]
    return group


def recreate_dataset(
    f: VersionedHDF5File | Group, name: str, newf: Group, callback: Callable[[Any, str], Any] | None = None
) -> None:
    """Copies a dataset from each version in `f` to the version of the same name in `newf`.

    `callback(dataset, version_name)` returns what to store instead: a dataset or an array, or `None` for
    nothing.
    """
    owner = _owner(f)
    source, target = open_history(owner), open_history(newf)
    for version_name in all_versions(owner):
        if (original := InMemoryGroup(Version(owner, source, version_name)).get(name)) is None:
            continue
        if (given := original if callback is None else callback(original, version_name)) is None:
            continue
        version = Version(newf, target, version_name, target.amend(version_name))
        group = InMemoryGroup(version)
        if hasattr(given, "attrs"):
            group[name] = given
        else:
            given = np.asarray(given)
            copy = group.create_dataset_like(name, original, shape=None, dtype=given.dtype, data=given)
            _creation.copy_attributes(original, copy)
        with changing_versions():
            version.commit("", False)


def swap(old: VersionedHDF5File | Group, new: Group) -> None:
    """Exchanges all versions of each dataset that both groups have. They must be in one file."""
    with changing_versions():
        open_history(_owner(old)).exchange(open_history(_owner(new)))
