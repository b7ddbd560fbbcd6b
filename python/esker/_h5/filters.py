"""Filters by name, and the choice of a chunk shape."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from esker._native.hdf5 import FILTERS, SZIP_OPTIONS, DatasetHandle

SZIP_CODINGS = {name: SZIP_OPTIONS[name] for name in ("ec", "nn")}
DEFAULT_GZIP = 4

NUMBERS = {"gzip": FILTERS["deflate"]} | {
    name: FILTERS[name] for name in ("szip", "lzf", "shuffle", "fletcher32", "scaleoffset")
}
_NAMES = {number: name for name, number in NUMBERS.items()}
#: A file need not store these names.
_BUILT_IN = {number: name.encode() for name, number in FILTERS.items() if number < 256}

encode = decode = tuple(NUMBERS)


class FilterRefBase(Mapping[str, Any]):
    """A filter with its options: pass it as `compression=`, or unpack it with `**`."""

    filter_id: int | None = None
    filter_options: tuple[int, ...] = ()

    def __getitem__(self, key: str) -> Any:
        return {"compression": self.filter_id, "compression_opts": self.filter_options}[key]

    def __iter__(self) -> Iterator[str]:
        return iter(("compression", "compression_opts"))

    def __len__(self) -> int:
        return 2

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FilterRefBase) and list(self.values()) == list(other.values())

    def __hash__(self) -> int:
        return hash(tuple(self.values()))


class Gzip(FilterRefBase):
    filter_id = NUMBERS["gzip"]

    def __init__(self, level: int = DEFAULT_GZIP) -> None:
        self.filter_options = (level,)


def of(dataset: DatasetHandle) -> list[tuple[int, int, tuple[int, ...], bytes]]:
    """Each filter's number, flags, parameters and name."""
    return [
        (number, int(optional), tuple(parameters), name or _BUILT_IN.get(number, b""))
        for number, optional, parameters, name in dataset.filters()
    ]


def describe(number: int, parameters: list[int]) -> tuple[str, Any]:
    """A filter's name and options, as `create_dataset` takes them."""
    name = _NAMES.get(number, str(number))
    if name == "gzip" and parameters:
        return name, parameters[0]
    if name == "szip" and len(parameters) > 1:
        return name, ("ec" if parameters[0] & SZIP_CODINGS["ec"] else "nn", parameters[1])
    return name, tuple(parameters) if parameters and name != "lzf" else None


def guess_chunk(shape: tuple[int, ...], maxshape: Any, typesize: int) -> tuple[int, ...]:
    """The chunk shape that h5py would choose, so that a program's files do not change with its import."""
    if not shape:
        raise ValueError("a scalar dataset has no chunks")
    chunk = [length or 1024 for length in shape]
    most = 1 << 20
    # 16 KiB for a dataset of 1 MiB, and twice as much for each factor of ten.
    aim = min(max(2 ** (14 + math.log10(math.prod(chunk) * typesize / most)), 8 << 10), most)
    axis = 0
    while math.prod(chunk) > 1 and math.prod(chunk) * typesize >= min(1.5 * aim, most):
        chunk[axis] -= chunk[axis] // 2
        axis = (axis + 1) % len(chunk)
    return tuple(chunk)
