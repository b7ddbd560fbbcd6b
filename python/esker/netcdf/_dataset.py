"""Files and groups."""

from __future__ import annotations

import os
import posixpath
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from numpy.typing import DTypeLike

from esker._atomic import atomic

from . import _cdl, _pickling
from ._dimension import Dimension
from ._members import Members
from ._session import Session, open_session
from ._switches import Switches
from ._types import CompoundType, EnumType, UserType, VLType, user_type
from ._variable import Variable

if TYPE_CHECKING:
    from esker._native.netcdf import NcGroup

_set = object.__setattr__
_Self = TypeVar("_Self", bound="Dataset")
_Type = TypeVar("_Type", bound=UserType)
_Path = str | os.PathLike[str]


class Dataset(Switches):
    """A netCDF file, and its root group. Each part is read when it is first asked for.

    `mode` is `r`, `w`, `x`, or `a` (also spelt `r+`). `memory` is the file's bytes to read, or any number to
    write a file that `close` returns. With `durable=True` each commit survives a loss of power. With
    `confine=True` the file may name other files only in its own folder.
    """

    __slots__ = ("_handle", "_parent", "_session")
    _RESERVED = frozenset(
        {"groups", "dimensions", "variables", "cmptypes", "vltypes", "enumtypes", "name", "parent", "path"}
        | {"data_model", "disk_format", "file_format", "keepweakref", "auto_complex", "_grpid"}
    )

    _handle: NcGroup
    _parent: Dataset | None
    _session: Session

    def __init__(
        self,
        filename: _Path | bytes,
        mode: str = "r",
        clobber: bool = True,
        format: str = "NETCDF4",
        diskless: bool = False,
        persist: bool = False,
        keepweakref: bool = False,
        memory: Any = None,
        encoding: str | None = None,
        parallel: bool = False,
        comm: object = None,
        info: object = None,
        auto_complex: bool = False,
        *,
        durable: bool = False,
        confine: bool = False,
        **unknown: object,
    ) -> None:
        if parallel:
            raise ValueError("parallel mode requires MPI, which Esker does not support")
        if unknown:
            warnings.warn(f"Dataset has no option {', '.join(unknown)}, so it has no effect", stacklevel=2)
        if not isinstance(filename, str):
            filename = os.fsdecode(filename) if isinstance(filename, (bytes, os.PathLike)) else str(filename)
        if encoding is not None:
            filename = os.fsdecode(filename.encode(encoding))
        session = open_session(filename, mode, clobber, format, diskless, persist, memory, durable, confine)
        session.auto_complex, session.keepweakref, session.confine = auto_complex, keepweakref, confine
        self._adopt(session)

    def _adopt(self, session: Session) -> None:
        _set(self, "_session", session)
        _set(self, "_handle", session.file.root())
        _set(self, "_parent", None)

    def _scope(self) -> Dataset:
        return self

    def _lineage(self) -> list[Dataset]:
        """This group, then its parent, and so on."""
        return [self] if self._parent is None else [self, *self._parent._lineage()]

    def _keys(self) -> tuple[int, ...]:
        return (self._handle.key,) if self._parent is None else (self._handle.key, *self._parent._keys())

    def _descendants(self) -> Iterator[Dataset]:
        """This group, and all below it."""
        yield self
        for group in self.groups.values():
            yield from group._descendants()

    @property
    def variables(self) -> Members[Variable]:
        return Members(
            self._session, self._handle.variable, self._handle.variables, partial(Variable._of, self)
        )

    @property
    def dimensions(self) -> Members[Dimension]:
        return Members(
            self._session, self._handle.dimension, self._handle.dimensions, partial(Dimension._of, self)
        )

    @property
    def groups(self) -> Members[Group]:
        return Members(self._session, self._handle.group, self._handle.groups, partial(Group._of, self))

    def _types(self, kind: type[_Type], class_name: str) -> dict[str, _Type]:
        types = {}
        for description in self._handle.types():
            if isinstance(found := user_type(description), kind):
                types[found.name] = found
            elif description[2] == class_name:
                warnings.warn(f"WARNING: unsupported {class_name} type, skipping...", stacklevel=3)
        return types

    @property
    def cmptypes(self) -> dict[str, CompoundType]:
        return self._types(CompoundType, "compound")

    @property
    def vltypes(self) -> dict[str, VLType]:
        return self._types(VLType, "vlen")

    @property
    def enumtypes(self) -> dict[str, EnumType]:
        return self._types(EnumType, "enum")

    @property
    def name(self) -> str:
        return self._handle.name()

    @property
    def parent(self) -> Dataset | None:
        return self._parent

    @property
    def path(self) -> str:
        return "/" if self._parent is None else posixpath.join(self._parent.path, self.name)

    @property
    def data_model(self) -> str:
        return self._session.data_model

    file_format = data_model

    @property
    def disk_format(self) -> str:
        return "HDF5" if self._session.data_model.startswith("NETCDF4") else "NETCDF3"

    @property
    def keepweakref(self) -> bool:
        return self._session.keepweakref

    @property
    def auto_complex(self) -> bool:
        return self._session.auto_complex

    @property
    def _isopen(self) -> int:
        return int(self.isopen())

    @property
    def _grpid(self) -> int:
        return self._handle.id()

    def filepath(self, encoding: str | None = None) -> str:
        """The path or URL, as it was given."""
        location = self._session.location
        return location if encoding is None else os.fsencode(location).decode(encoding)

    def isopen(self) -> bool:
        return self._session.file.is_open()

    def close(self) -> memoryview | None:
        """Commits and closes. A file that was written with `memory` gives its bytes."""
        if self._session.closed:
            raise RuntimeError("NetCDF: Not a valid ID: the file is closed")
        return self._session.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._session.closed:
            self.close()

    def sync(self) -> None:
        """Commits, unless a transaction is open. A reader moves to the latest commit."""
        self._session.sync()

    def transaction(self: _Self) -> AbstractContextManager[_Self]:
        """Commits the block's changes all at once, or drops them if it raises."""
        return self._session.file.transaction(self, self._session.forget)

    def refresh(self) -> bool:
        """Moves a reader to the latest commit, and says whether that is a new one."""
        return self._session.refresh()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for a later commit and moves to it. Says whether one came within `timeout` seconds."""
        return self._session.wait(timeout)

    def set_fill_on(self) -> None:
        """Values that are never written read as the fill value. This is the default."""
        self._session.file.set_fill(True)

    def set_fill_off(self) -> None:
        """Values that are never written are undefined."""
        self._session.file.set_fill(False)

    def _file_of(self, name: Any) -> Any:
        return self._session.file

    @atomic
    def createGroup(self, groupname: str) -> Dataset:
        """Finds or makes each group along a path, and gives the last."""
        group = self
        for name in filter(None, posixpath.normpath(groupname).split("/")):
            found = group.groups.get(name)
            group = Group(group, name) if found is None else found
        return group

    def createDimension(self, dimname: str, size: int | None = None) -> Dimension:
        """Defines a dimension. A size of `None` or 0 makes it unlimited."""
        return Dimension(self, dimname, size)

    def createVariable(
        self,
        varname: str,
        datatype: DTypeLike | UserType,
        dimensions: str | Dimension | Sequence[str | Dimension] = (),
        compression: str | None = None,
        zlib: bool = False,
        complevel: int = 4,
        shuffle: bool = True,
        szip_coding: str = "nn",
        szip_pixels_per_block: int = 8,
        blosc_shuffle: int = 1,
        fletcher32: bool = False,
        contiguous: bool = False,
        chunksizes: Sequence[int] | None = None,
        endian: str = "native",
        least_significant_digit: int | None = None,
        significant_digits: int | None = None,
        quantize_mode: str = "BitGroom",
        fill_value: Any = None,
        chunk_cache: int | None = None,
    ) -> Variable:
        """Defines a variable, and any groups along its path. `fill_value=False` turns filling off."""
        group = self
        if "/" in varname:
            folder, varname = posixpath.split(posixpath.normpath(varname))
            group = self.createGroup(folder) if folder else self
        if isinstance(dimensions, (str, bytes, Dimension)):
            dimensions = (dimensions,)
        return Variable(
            group, varname, datatype, dimensions,
            compression, zlib, complevel, shuffle, szip_coding, szip_pixels_per_block, blosc_shuffle,
            fletcher32, contiguous, chunksizes, endian,
            least_significant_digit, significant_digits, quantize_mode, fill_value, chunk_cache,
        )  # fmt: skip

    def createCompoundType(self, datatype: DTypeLike, datatype_name: str) -> CompoundType:
        return CompoundType(self, datatype, datatype_name)

    def createVLType(self, datatype: DTypeLike, datatype_name: str) -> VLType:
        return VLType(self, datatype, datatype_name)

    def createEnumType(
        self, datatype: DTypeLike, datatype_name: str, enum_dict: Mapping[str, Any]
    ) -> EnumType:
        return EnumType(self, datatype, datatype_name, enum_dict)

    def renameGroup(self, oldname: str, newname: str) -> None:
        _rename(self._handle.group(oldname), "group", oldname, newname)

    def renameDimension(self, oldname: str, newname: str) -> None:
        _rename(self._handle.dimension(oldname), "dimension", oldname, newname)

    def renameVariable(self, oldname: str, newname: str) -> None:
        _rename(self._handle.variable(oldname), "variable", oldname, newname)

    def get_variables_by_attributes(self, **wanted: Any) -> list[Variable]:
        """The variables whose attributes have these values. A function is given the value, or `None`."""

        def matches(variable: Variable, name: str, test: Any) -> bool:
            value = getattr(variable, name, None)
            return bool(test(value)) if callable(test) else value is not None and bool(value == test)

        return [
            v for v in self.variables.values() if wanted and all(matches(v, *it) for it in wanted.items())
        ]

    def has_blosc_filter(self) -> bool:
        """Whether this file's variables can have the filter. All of them are built in."""
        return self.disk_format == "HDF5"

    has_bzip2_filter = has_szip_filter = has_zstd_filter = has_blosc_filter

    def tocdl(self, coordvars: bool = False, data: bool = False, outfile: _Path | None = None) -> str | None:
        """What `ncdump -s` prints of the file, as a string or into `outfile`."""
        return _cdl.dump(self._session, coordvars, data, outfile)

    @staticmethod
    def fromcdl(
        cdlfilename: _Path, ncfilename: _Path | None = None, mode: str = "a", format: str = "NETCDF4"
    ) -> Dataset:
        """Makes a file from CDL text with netCDF-C's program `ncgen`, and opens it."""
        return Dataset(_cdl.generate(cdlfilename, ncfilename, format), mode)

    def __getitem__(self, path: str) -> Any:
        """The group or the variable at a path, which starts from this group."""
        group, name = self, path
        if not isinstance(path, str) or "/" in path:
            *folders, name = posixpath.normpath(path).split("/")
            for folder in filter(None, folders):
                group = group.groups[folder]
        handle = group._handle.variable(name)
        found = group.groups.get(name) if handle is None else Variable._of(group, handle)
        if found is None:
            raise IndexError(f"{name} not found in {group.path}")
        return found

    def __iter__(self) -> NoReturn:
        raise TypeError("Dataset is not iterable. Consider iterating on Dataset.variables.")

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError("Dataset does not support membership operations. Try 'name in dataset.variables'.")

    def __repr__(self) -> str:
        root = f"root group ({self.data_model} data model, file format {self.disk_format}):"
        dimensions = (f"{name}({len(each)})" for name, each in self.dimensions.items())
        variables = (f"{v.dtype} {name}({', '.join(v.dimensions)})" for name, v in self.variables.items())
        return "\n".join(
            [
                str(type(self)),
                root if self._parent is None else f"group {self.path}:",
                *(f"    {name}: {value}" for name, value in self._attributes().items()),
                f"    dimensions(sizes): {', '.join(dimensions)}",
                f"    variables(dimensions): {', '.join(variables)}",
                f"    groups: {', '.join(self.groups)}",
            ]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self)


class Group(Dataset):
    """A group inside a netCDF-4 file."""

    __slots__ = ()

    def __init__(self, parent: Dataset, name: str) -> None:
        self._attach(parent, parent._handle.add_group(name))

    def _attach(self, parent: Dataset, handle: NcGroup) -> None:
        _set(self, "_session", parent._session)
        _set(self, "_handle", handle)
        _set(self, "_parent", parent)
        parent._session.views[Group, handle.key] = weakref.ref(self)

    @staticmethod
    def _of(parent: Dataset, handle: NcGroup) -> Group:
        known = parent._session.views.get((Group, handle.key))
        group: Group | None = known() if known else None
        if group is None:
            group = object.__new__(Group)
            group._attach(parent, handle)
        return group

    def close(self) -> NoReturn:
        raise OSError("cannot close a `Group` (only applies to Dataset)")


def _rename(handle: Any, kind: str, old: str, new: str) -> None:
    if handle is None:
        raise KeyError(f"{old} not a valid {kind} name")
    handle.rename(new)
