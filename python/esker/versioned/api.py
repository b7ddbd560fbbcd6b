"""`VersionedHDF5File`."""

from __future__ import annotations

import datetime
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._h5.dataset import Dataset
from esker._h5.group import Group
from esker._h5.ids import GroupID
from esker._native.versioned import BUDGET, DATA_VERSION, FIRST_VERSION, changed_chunks
from esker.versioned._group import InMemoryGroup
from esker.versioned._version import Version, changing_versions, open_history
from esker.versioned.versions import all_versions

if TYPE_CHECKING:
    from esker._h5.dtypes import Array

__all__ = ["VersionedHDF5File"]

_log = logging.getLogger(__name__)
_UTC = datetime.timezone.utc

_Time = datetime.datetime | np.datetime64


def _stamp(time: _Time | None) -> str:
    if time is None:
        time = datetime.datetime.now(_UTC)
    elif isinstance(time, np.datetime64):
        if not isinstance(naive := time.astype("M8[us]").item(), datetime.datetime):
            raise ValueError(f"{time} cannot be a timestamp")
        time = naive.replace(tzinfo=_UTC)
    elif not isinstance(time, datetime.datetime):
        raise TypeError(f"a timestamp is a datetime.datetime or a numpy.datetime64, not {time!r}")
    elif time.utcoffset() != datetime.timedelta(0):
        raise ValueError("timestamp must be in UTC")
    # Stamps are compared as text, so the year is padded. pandas's times would add their nanoseconds.
    return datetime.datetime.isoformat(time, " ", "microseconds").replace("+00:00", "+0000")


class _Chunk(tuple[slice, ...]):
    """The slices that one chunk covers. Unlike slices before Python 3.12, it can be a key."""

    @property
    def raw(self) -> tuple[slice, ...]:
        return tuple(self)

    def __hash__(self) -> int:
        # As ndindex hashes its tuples, which are versioned-hdf5's keys.
        try:
            return hash(self.raw)
        except TypeError:
            return hash(tuple((axis.start, axis.stop, axis.step) for axis in self))


class VersionedHDF5File:
    """The versions in `f`, an `esker.File` or a group of one.

    A staged version keeps at most about `memory_budget` bytes of changed chunks in memory, and the rest in
    the file.

    With `link_unchanged`, a dataset that a version leaves alone costs one link, however many chunks it has.
    Never use versioned-hdf5's own `modify_metadata` on such a file: it changes only one of the versions that
    share a dataset.
    """

    def __init__(self, f: Group, *, memory_budget: int = BUDGET, link_unchanged: bool = False) -> None:
        if memory_budget < 0:
            raise ValueError("memory_budget cannot be negative")
        self._history = open_history(f)
        self.f, self._closed = f, False
        self._budget, self._link_unchanged = int(memory_budget), bool(link_unchanged)
        self._writable: bool = f.id._handle.file.writable
        #: When each version that is being staged began.
        self._staged: dict[str, str] = {}
        if (layout := self._history.data_version()) < DATA_VERSION:
            self._meet_old_layout(layout)

    def _meet_old_layout(self, layout: int) -> None:
        name = self.f.file.filename
        if layout > 1:
            advice = (
                "has data_version %d: it can be read, but a new version needs rebuild_hashtables() first."
            )
            _log.warning("%s " + advice, name, layout)
        elif self._history.has_strings():
            _log.warning(
                "%s stores equal chunks of strings again until rebuild_object_dtype_hashtables().", name
            )
        elif self._writable:
            _log.info("%s now has data_version %d, which needed no other change.", name, DATA_VERSION)
            self.data_version_identifier = DATA_VERSION

    @property
    def _version_data(self) -> Any:
        return self.f["_version_data"]

    @property
    def _versions(self) -> Any:
        return self.f["_version_data/versions"]

    @property
    def closed(self) -> bool:
        return self._closed or not self.f

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("File is closed")

    def close(self) -> None:
        """Lets go of the file, which stays open."""
        if not self._closed:
            del self.f, self._history
            self._closed = True

    @property
    def current_version(self) -> str:
        """The version that a new one starts from, and that offsets count from."""
        self._check_open()
        return self._history.current()

    @current_version.setter
    def current_version(self, version_name: str) -> None:
        self._check_open()
        try:
            self._history.set_current(version_name)
        except KeyError as error:
            raise ValueError(*error.args) from None

    @property
    def data_version_identifier(self) -> int:
        """The number of the layout."""
        self._check_open()
        return self._history.data_version()

    @data_version_identifier.setter
    def data_version_identifier(self, version: int) -> None:
        self._versions.attrs["data_version"] = version

    @property
    def versions(self) -> list[str]:
        """The names of the versions, sorted."""
        return list(self)

    def __iter__(self) -> Iterator[str]:
        self._check_open()
        return all_versions(self.f)

    def __contains__(self, name: object) -> bool:
        self._check_open()
        return (
            isinstance(name, str)
            and name not in ("", ".", FIRST_VERSION)
            and "/" not in name
            and name in self._versions
        )

    def get_version_by_name(self, version: str) -> Group:
        self._check_open()
        if version.startswith("/"):
            raise ValueError(
                "a version's name cannot start with '/': use the file itself for what lies outside"
            )
        name, _, inside = (version or FIRST_VERSION).partition("/")
        if name in self._staged:
            raise ValueError(f"version {name!r} cannot be looked up before it is committed")
        group: Group
        if self._writable:
            group = InMemoryGroup(Version(self.f, self._history, name))
        else:
            group = Group(GroupID(self._history.group(name)))
        return group[inside] if inside else group

    def get_version_by_timestamp(self, timestamp: _Time, exact: bool = False) -> Group:
        """The last version that is not later than `timestamp`, or with `exact` the one made just then."""
        self._check_open()
        if timestamp is None:
            raise TypeError("a timestamp is needed")
        wanted = _stamp(timestamp)
        found = [self._history.as_of(wanted), *(it for it in self._staged.items() if it[1] <= wanted)]
        name, time = max(filter(None, found), key=lambda it: it[1], default=(None, None))
        if name is None or (exact and time != wanted):
            raise KeyError(f"no version has a timestamp {'of' if exact else 'up to'} {timestamp}")
        return self.get_version_by_name(name)

    def __getitem__(self, item: str | int | np.integer[Any] | _Time | None) -> Group:
        """A version by name, by time, or by how far it lies before the current one (0, -1, -2 ...)."""
        self._check_open()
        if isinstance(item, str):
            return self.get_version_by_name(item)
        if isinstance(item, datetime.datetime | np.datetime64):
            return self.get_version_by_timestamp(item)
        if not (item is None or isinstance(item, int | np.integer)):
            raise KeyError(f"{item!r} is not a version's name, time or offset")
        if (offset := int(item or 0)) > 0:
            raise IndexError("a version's offset is 0 or negative")
        return self.get_version_by_name(self._history.before_current(min(-offset, 1 << 62)))

    def __delitem__(self, item: str) -> None:
        """Deletes a version, as `delete_versions` does."""
        if not isinstance(item, str):
            raise NotImplementedError("a version can only be deleted by name")
        if item not in self:
            raise KeyError(item)
        with changing_versions():
            self._history.delete([item])

    @contextmanager
    def stage_version(
        self,
        version_name: str | None,
        prev_version: str | None = None,
        make_current: bool = True,
        timestamp: _Time | None = None,
    ) -> Iterator[InMemoryGroup]:
        """Gives a copy of `prev_version` to change, and commits it as a new version at the end of the block.

        `prev_version` is the current version by default, and `""` is an empty one. `timestamp` is in UTC, and
        is the time of the commit by default. After an exception, nothing of the version is left.
        """
        self._check_open()
        name = str(uuid.uuid4()) if version_name is None else version_name
        if name in self._staged:
            raise ValueError(f"There is already a version with the name {name}")
        given = None if timestamp is None else _stamp(timestamp)
        parent = FIRST_VERSION if prev_version == "" else prev_version
        stage = self._history.stage(name, parent, self._budget, self._link_unchanged)
        version = Version(self.f, self._history, name, stage)
        self._staged[name] = _stamp(None)
        try:
            yield InMemoryGroup(version)
            stored = version.commit(given or _stamp(None), bool(make_current))
        except BaseException:
            version.abandon()
            raise
        finally:
            del self._staged[name]
        for counts in stored:
            _log.debug("  %s: New chunks written: %d; Number of chunks reused: %d", *counts)

    def get_diff(
        self, name: str, version1: str, version2: str
    ) -> dict[_Chunk, tuple[Array | None, Array | None]]:
        """The chunks of a dataset that differ between two versions, each with its values in both.

        Where a version does not store the chunk, it has `None`. No other chunk is read.
        """
        old, new = (self._stored(version, name) for version in (version1, version2))
        diff: dict[_Chunk, tuple[Array | None, Array | None]] = {}
        for corners in changed_chunks(old.id._handle, new.id._handle):
            before, after = (_Chunk(slice(*ends, 1) for ends in it) if it else None for it in corners)
            for chunk in filter(None, [after] if before == after else [after, before]):
                diff[chunk] = (
                    old[chunk.raw] if chunk == before else None,
                    new[chunk.raw] if chunk == after else None,
                )
        return diff

    def _stored(self, version: str, path: str) -> Dataset:
        found: Any = self[version][path]
        if isinstance(found, Group):
            raise TypeError(f"{path!r} is a group, not a dataset")
        return Dataset(found.id)

    def rebuild_hashtables(self) -> None:
        """Hashes every stored chunk again, which brings a file of any earlier layout up to date."""
        self._check_open()
        self._history.rebuild_hash_tables(True)

    def rebuild_object_dtype_hashtables(self) -> None:
        """As `rebuild_hashtables`, for only strings and lists: other hashes were never unsound."""
        self._check_open()
        _log.info("Hashing the chunks of strings in %s again.", self.f.file.filename)
        self._history.rebuild_hash_tables(False)

    def __repr__(self) -> str:
        if self.closed:
            return "<Closed VersionedHDF5File>"
        return f'<VersionedHDF5File object "{self.f.file.filename}" (mode {self.f.file.mode})>'
