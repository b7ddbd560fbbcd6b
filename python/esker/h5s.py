"""Part of h5py's `h5s`: dataspaces, whose selections can be looked at but not changed."""

from esker._h5.selections import (
    NULL,
    SCALAR,
    SEL_ALL,
    SEL_HYPERSLABS,
    SEL_NONE,
    SEL_POINTS,
    SIMPLE,
    UNLIMITED,
    SpaceID,
)

__all__ = [
    "NULL",
    "SCALAR",
    "SEL_ALL",
    "SEL_HYPERSLABS",
    "SEL_NONE",
    "SEL_POINTS",
    "SIMPLE",
    "UNLIMITED",
    "SpaceID",
    "create",
    "create_simple",
]


def create(class_code: int) -> SpaceID:
    """A `NULL` or a `SCALAR` dataspace."""
    return SpaceID({NULL: None, SCALAR: ()}[class_code])


def create_simple(dims_tpl: tuple[int, ...], max_dims_tpl: tuple[int, ...] | None = None) -> SpaceID:
    return SpaceID(dims_tpl, max_dims_tpl)
