"""netCDF4-python's three programs, as functions that read `sys.argv`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

# Under an alias in `sys.modules` this file is loaded again as `netCDF4.utils`. Relative imports would be too.
from esker.netcdf._conventions import quantized as _quantize
from esker.netcdf._dataset import Dataset
from esker.netcdf._hyperslabs import _out_array_shape, _StartCountStride
from esker.netcdf._variable import Variable

__all__ = ["_StartCountStride", "_out_array_shape", "_quantize", "nc3tonc4", "nc4tonc3", "ncinfo"]

_Path = str | os.PathLike[str]
_UNPACKED_FILL = 1e30


def _safecast(given: Any, cast: Any) -> bool:
    """Whether a cast changed no value. cf-python asks this before it masks by an attribute."""
    try:
        return bool(np.all((given == cast) | ((given != given) & (cast != cast))))
    except (TypeError, ValueError):
        return False


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: IO[str] | None = None) -> None:  # type: ignore[override]
        super().print_help(file or sys.stderr)


def _converter_parser(description: str | None, chunk: int) -> _Parser:
    parser = _Parser(description=description)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("-o", dest="clobber", action="store_true", help="replace the target")
    parser.add_argument("--quiet", type=int, default=0, metavar="0|1")
    parser.add_argument(
        "--chunk", dest="nchunk", type=int, default=chunk, help="records at a time, or 0 for all"
    )
    return parser


def _define_like(target: Dataset, source: Dataset) -> None:
    target.setncatts(source._attributes())
    for name, dimension in source.dimensions.items():
        target.createDimension(name, None if dimension.isunlimited() else len(dimension))


def _copy_values(copy: Variable, original: Variable, chunk: int, records: slice, stored: bool) -> None:
    for variable in (copy, original):
        variable.set_auto_maskandscale(not stored)
        variable.set_auto_chartostring(False)
    if not original.ndim or not original.get_dims()[0].isunlimited():
        copy[...] = original[...]
        return
    first, end, _ = records.indices(len(original))
    step = max(chunk or end, 1)
    for start in range(first, end, step):
        stop = min(start + step, end)
        copy[start - first : stop - first] = original[start:stop]


def _say(quiet: bool, name: str) -> None:
    if not quiet:
        print(f"copying variable {name}")


def _nc4tonc3(
    filename4: _Path,
    filename3: _Path,
    clobber: bool = False,
    nchunk: int = 10,
    quiet: bool = False,
    format: str = "NETCDF3_64BIT",
) -> None:
    with Dataset(filename4) as source:
        if source.data_model != "NETCDF4_CLASSIC":
            raise OSError("input file must be in NETCDF4_CLASSIC format")
        with Dataset(filename3, "w", clobber, format) as target:
            _define_like(target, source)
            for name, original in source.variables.items():
                copy = target.createVariable(name, original.dtype, original.dimensions)
                copy.setncatts(original._attributes())
            for name, original in source.variables.items():
                _say(quiet, name)
                _copy_values(target[name], original, nchunk, slice(None), stored=True)


def _nc3tonc4(
    filename3: _Path,
    filename4: _Path,
    unpackshort: bool = True,
    zlib: bool = True,
    complevel: int = 6,
    shuffle: bool = True,
    fletcher32: bool = False,
    clobber: bool = False,
    lsd_dict: Mapping[str, int] | None = None,
    nchunk: int = 10,
    quiet: bool = False,
    classic: bool = False,
    vars: Sequence[str] | None = None,
    istart: int = 0,
    istop: int = -1,
) -> None:
    storage: dict[str, Any] = dict(zlib=zlib, complevel=complevel, shuffle=shuffle, fletcher32=fletcher32)
    records = slice(istart, None if istop == -1 else istop)
    format = "NETCDF4_CLASSIC" if classic else "NETCDF4"
    with Dataset(filename3) as source, Dataset(filename4, "w", clobber, format) as target:
        _define_like(target, source)
        coordinates = [name for name in source.dimensions if name in source.variables]
        for name in source.variables if vars is None else dict.fromkeys([*vars, *coordinates]):
            _say(quiet, name)
            original, digits = source.variables[name], (lsd_dict or {}).get(name)
            attributes, dtype = original._attributes(), original.dtype
            fill = attributes.pop("_FillValue", attributes.get("missing_value"))
            if unpack := unpackshort and {"scale_factor", "add_offset"} <= set(attributes):
                del attributes["scale_factor"], attributes["add_offset"]
                dtype, fill = "f4", None if fill is None else _UNPACKED_FILL
                if "missing_value" in attributes:
                    attributes["missing_value"] = fill
            copy = target.createVariable(
                name, dtype, original.dimensions, fill_value=fill, least_significant_digit=digits, **storage
            )
            copy.setncatts(attributes)
            _copy_values(copy, original, nchunk, records, stored=not unpack and digits is None)


def ncinfo() -> None:
    """Prints a summary of a file, or of a group, a variable or a dimension in it."""
    parser = _Parser(description=ncinfo.__doc__)
    parser.add_argument("file")
    for kind in ("group", "variable", "dimension"):
        parser.add_argument(f"-{kind[0]}", f"--{kind}")
    arguments = parser.parse_args()
    with Dataset(arguments.file) as group:
        for name in filter(None, (arguments.group or "").split("/")):
            group = group.groups[name]
        if arguments.variable:
            print(group.variables[arguments.variable])
        if arguments.dimension:
            print(group.dimensions[arguments.dimension])
        if not (arguments.variable or arguments.dimension):
            print(group)


def nc4tonc3() -> None:
    """Copies a netCDF-4 file that keeps to the classic model into a classic file."""
    parser = _converter_parser(nc4tonc3.__doc__, chunk=10)
    parser.add_argument("--format", default="NETCDF3_64BIT")
    options = vars(parser.parse_args())
    _nc4tonc3(options.pop("source"), options.pop("target"), **options)


def _digits(text: str) -> dict[str, int]:
    return {name: int(digits) for name, digits in (pair.split("=") for pair in text.split(","))}


def nc3tonc4() -> None:
    """Copies a classic file into a compressed netCDF-4 file, and unpacks its packed variables."""
    parser = _converter_parser(nc3tonc4.__doc__, chunk=1000)
    for name, default in {"classic": 1, "zlib": 1, "shuffle": 1, "fletcher32": 0, "unpackshort": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="0|1")
    parser.add_argument("--complevel", type=int, default=6)
    parser.add_argument("--vars", type=lambda text: text.split(","), metavar="NAME,...")
    parser.add_argument("--quantize", dest="lsd_dict", type=_digits, metavar="NAME=DIGITS,...")
    parser.add_argument("--istart", type=int, default=0, help="the first record")
    parser.add_argument("--istop", type=int, default=-1, help="the record after the last")
    options = vars(parser.parse_args())
    _nc3tonc4(options.pop("source"), options.pop("target"), **options)
