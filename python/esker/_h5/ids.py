"""What `.id` is on a file, a group or a named type."""

from __future__ import annotations

import os
from typing import Any, NamedTuple, NoReturn, cast

from esker._h5.access import PropFAID
from esker._h5.origin import Origin
from esker._native.hdf5 import GroupHandle, Handle


class _Released:
    """Stands in for the handle of an identifier that was closed."""

    valid = False
    address = 0

    def __getattr__(self, name: str) -> NoReturn:
        raise ValueError("the object's identifier is closed")


CRT_ORDER_TRACKED, CRT_ORDER_INDEXED = 1, 2


def order_flags(tracked: bool) -> int:
    return CRT_ORDER_TRACKED | CRT_ORDER_INDEXED if tracked else 0


class PropGCID(NamedTuple):
    """What `get_create_plist()` gives for a group or a file."""

    track_times: bool
    attribute_order: bool
    link_order: bool
    user_block: int
    space: tuple[int, bool, int, int]

    def get_obj_track_times(self) -> bool:
        return self.track_times

    def get_attr_creation_order(self) -> int:
        return order_flags(self.attribute_order)

    def get_link_creation_order(self) -> int:
        return order_flags(self.link_order)

    def get_userblock(self) -> int:
        return self.user_block

    def get_file_space_strategy(self) -> tuple[int, bool, int]:
        """The strategy, which is 1 for a paged file, whether free space persists, and its threshold."""
        return self.space[:3]

    def get_file_space_page_size(self) -> int:
        return self.space[3]


class ObjectID:
    __slots__ = ("__weakref__", "_handle")
    _handle: Handle

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def valid(self) -> bool:
        return self._handle.valid

    @property
    def id(self) -> NoReturn:
        raise AttributeError("id.id is a number in the HDF5 library, which Esker does not use")

    def close(self) -> None:
        """Ends this identifier. Others on the same object go on."""
        self._handle = cast(Handle, _Released())

    _close = close

    def __bool__(self) -> bool:
        return self.valid

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ObjectID):
            return NotImplemented
        if self is other or not (self.valid and other.valid):
            return self is other
        ours, theirs = self._handle, getattr(other, "_handle", None)
        if theirs is None or ours.address != theirs.address:
            return False
        return ours.file.key == theirs.file.key or Origin.of(ours.file).is_same_file(Origin.of(theirs.file))

    def __hash__(self) -> int:
        return hash(self._handle.address)

    def __reduce__(self) -> Any:
        raise TypeError("an identifier cannot be pickled")


class GroupID(ObjectID):
    __slots__ = ()
    _handle: GroupHandle

    def get_num_objs(self) -> int:
        return self._handle.count()

    def get_create_plist(self) -> PropGCID:
        handle, file = self._handle, self._handle.file
        return PropGCID(*handle.tracking(), handle.tracks_link_order(), file.user_block, file.space())


class FileID(GroupID):
    __slots__ = ()

    @property
    def name(self) -> bytes:
        return os.fsencode(Origin.of(self._handle.file).filename)

    def get_access_plist(self) -> PropFAID:
        return Origin.of(self._handle.file).access

    def get_filesize(self) -> int:
        return self._handle.file.size()

    def get_file_image(self) -> bytes:
        """Commits, and gives the bytes of the file."""
        return self._handle.file.image()

    def close(self) -> None:
        if self.valid:
            self._handle.file.close()
