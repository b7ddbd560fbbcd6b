"""What the groups and datasets of one version share."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from esker._h5.attrs import AttributeManager
from esker._h5.dataset import Dataset
from esker._h5.dataset_id import DatasetID
from esker._h5.files import File
from esker._h5.group import Group
from esker._h5.ids import GroupID, ObjectID
from esker._native.versioned import History, Stage
from esker._weak import WeakValues


class Version:
    """A version in a file that can be written. It has a stage until it is committed or abandoned."""

    #: Counts the changes across versions, which replace their datasets with others.
    epoch: ClassVar[int] = 0

    def __init__(self, owner: Group, history: History, name: str, stage: Stage | None = None) -> None:
        self.owner, self.history, self.name, self.stage = owner, history, name, stage
        #: An empty dataset for each one that is new, with its type, chunks, fill value and filters.
        self.patterns: dict[bytes, Dataset] = {}
        #: The handles on what is staged, by `id`.
        self.members: WeakValues[Member] = WeakValues()
        self._opened: dict[bytes, Any] = {}
        self._epoch = Version.epoch
        self._group = self._find_group() if stage is None else None

    def _find_group(self) -> Group:
        """It is held, since a later version may take the name of one that is deleted."""
        return Group(GroupID(self.history.group(self.name)))

    def absolute(self, path: bytes) -> str:
        inside = path.decode(errors="surrogateescape")
        return posixpath.normpath(
            posixpath.join(self.owner.name, "_version_data/versions", self.name, inside)
        )

    def staging(self) -> Stage:
        if self.stage is None:
            fate = "was abandoned" if self.abandoned else "has already been committed"
            raise ValueError(f"version {self.name!r} {fate}")
        return self.stage

    def commit(self, timestamp: str, make_current: bool) -> list[tuple[str, int, int]]:
        """Gives each dataset that has changed, with its counts of new and of reused chunks."""
        counts = self.staging().finish(timestamp, make_current)
        self.stage, self.patterns, self._opened, self._group = None, {}, {}, self._find_group()
        return counts

    def abandon(self) -> None:
        stage, self.stage, self.patterns, self._opened = self.stage, None, {}, {}
        if stage is not None:
            stage.abandon()

    @property
    def abandoned(self) -> bool:
        return self.stage is None and self._group is None

    def _held(self, path: bytes) -> list[Member]:
        """The handles on `path` and on what is below it."""
        return [it for it in self.members.values() if (it._path + b"/").startswith(path + b"/")]

    def redirect(self, old: bytes, new: bytes) -> None:
        """Makes the handles on a member that has moved follow it."""
        for member in self._held(old):
            member._path = new + member._path[len(old) :]

    def set_aside(self, path: bytes, removed: Stage) -> None:
        """Leaves the handles on a member that was removed with it, and not with the next of its name."""
        if not (held := self._held(path)):
            removed.abandon()
            return
        aside = Version(self.owner, self.history, self.name, removed)
        aside.patterns = dict(self.patterns)
        for member in held:
            member._version = aside
            aside.members[id(member)] = member
            del self.members[id(member)]

    def _remembered(self, key: bytes, find: Callable[[], Any]) -> Any:
        if self._epoch != Version.epoch:
            self._opened = {}
            if self._group is not None and not self._group.id._handle.link_count():
                raise ValueError(f"version {self.name!r} was deleted")
            self._epoch = Version.epoch
        # A rollback ends the objects that its transaction made.
        if not (found := self._opened.get(key)):
            found = self._opened[key] = find()
        return found

    def stored(self, path: bytes) -> Any:
        """The group or the virtual dataset in the file, once the version is committed."""
        if self.abandoned:
            self.staging()
        if path:
            return self._remembered(path, lambda: self.stored(b"")[path])
        return self._remembered(path, lambda: self._group)

    def pattern(self, path: bytes) -> Dataset:
        """A chunked dataset with the type, chunks, fill value and filters of the one at `path`."""

        def find() -> Dataset:
            if (found := raw_data(self.history, path)) is None:
                raise KeyError(f"{self.absolute(path)} has no chunks under its own name")
            return found

        pattern = self.patterns.get(path)
        return self._remembered(b"/" + path, find) if pattern is None else pattern

    def identifier(self, path: bytes) -> Any:
        """The object that has the attributes of the member at `path`."""
        return self.stored(path).id if self.stage is None else GroupID(self.stage.attributes(path))


class Member:
    """A group or a dataset, by its path in a version."""

    def __init__(self, version: Version, path: bytes = b"") -> None:
        self._version, self._path = version, path
        if version.stage is not None:
            version.members[id(self)] = self

    @property
    def name(self) -> str:
        return self._version.absolute(self._path)

    @property
    def file(self) -> File:
        return self._version.owner.file


@contextmanager
def changing_versions() -> Iterator[None]:
    """Around a change across versions, so that whoever holds one of their members opens it again."""
    try:
        yield
    finally:
        Version.epoch += 1


def open_history(owner: Group) -> History:
    """The versions in a group. If it has none and can be written, they start here."""
    if not isinstance(owner, Group):
        raise TypeError(f"versions live in an esker.File or an esker.Group, not in a {type(owner)}")
    if not owner:
        raise ValueError("File is closed")
    return History(owner.id._handle, owner.name)


def raw_data(history: History, path: str | bytes) -> Dataset | None:
    found = history.raw_data(path)
    return None if found is None else Dataset(DatasetID(found))


class Attributes(AttributeManager):
    """The attributes of a member, before its version is committed and after."""

    def __init__(self, member: Member, is_dataset: bool) -> None:
        self._member, self._is_dataset = member, is_dataset

    @property
    def _id(self) -> ObjectID:  # type: ignore[override]
        found: ObjectID = self._member._version.identifier(self._member._path)
        return found

    def _check_changeable(self) -> None:
        # A committed group can still be annotated, as in versioned-hdf5. A dataset may be shared.
        if self._is_dataset:
            self._member._version.staging()

    def create(self, name: str | bytes, data: Any, shape: Any = None, dtype: Any = None) -> None:
        self._check_changeable()
        super().create(name, data, shape, dtype)

    def modify(self, name: str | bytes, value: Any) -> None:
        self._check_changeable()
        super().modify(name, value)

    def __delitem__(self, name: str | bytes) -> None:
        self._check_changeable()
        super().__delitem__(name)

    def copy(self) -> dict[Any, Any]:
        return dict(self)
