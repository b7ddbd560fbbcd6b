"""The root of a series."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from esker._native.openpmd import Options, SeriesHandle

from . import _frames
from ._attributable import Attributable, Property, setter
from ._enums import Access, Iteration_Encoding
from ._errors import ErrorOperationUnsupportedInBackend, ErrorWrongAPIUsage
from ._iterations import (
    IndexedIteration,
    Iteration_Container,
    LinearReads,
    LinearWrites,
    Snapshots,
    as_they_come,
    in_order,
)
from ._options import as_text, check_flush, parse

if TYPE_CHECKING:
    from typing_extensions import Self

_WORKFLOWS: dict[Access, type[Snapshots]] = {
    Access.read_linear: LinearReads,
    Access.create_linear: LinearWrites,
    Access.append_linear: LinearWrites,
}
_new = object.__new__


class _Folder(Property[str]):
    """A path, which the standard ends in a slash."""

    def __set__(self, owner: Attributable, value: str) -> None:
        super().__set__(owner, value if value.endswith("/") else value + "/")


class Series(Attributable):
    """A .bp5 dataset, an .h5 file, or one of either for each iteration, with %T in its name.

    `options` is JSON or TOML, or `@` and the name of a file of either, or a dict.
    A writer closes when it is deleted, or when the program ends.
    """

    __slots__ = ("_access", "_iterations", "_series", "_workflow")

    def __init__(
        self, filepath: Any, access: Access, options: Any = "{}", *more: Any, mpi_communicator: Any = None
    ):
        if more or mpi_communicator is not None or hasattr(options, "Get_rank"):
            raise ErrorOperationUnsupportedInBackend(
                "MPI is not supported: Esker writes a series from one process"
            )
        self._access = Access(getattr(access, "value", access))
        path, parsed = os.fsdecode(filepath), parse(Options, as_text(options))
        if unheeded := parsed.unheeded(path, self._access.value):
            warnings.warn(unheeded, stacklevel=2)
        self._series = SeriesHandle(path, self._access.value, parsed)
        self._node, self._iterations = self._series.root(), self._series.iterations()
        self._workflow: type[Snapshots] | None = None
        if self._access not in (Access.read_only, Access.read_linear):
            weakref.finalize(self, self._series.close)
        elif damage := self._series.damage():
            warnings.warn(damage, RuntimeWarning, stacklevel=2)

    openPMD = Property[str]("openPMD", str)
    base_path = Property[str]("basePath", str)
    meshes_path = _Folder("meshesPath", str)
    particles_path = _Folder("particlesPath", str)
    iteration_format = Property[str]("iterationFormat", str)
    author = Property[str]("author", str)
    date = Property[str]("date", str)
    machine = Property[str]("machine", str)
    software = Property[str]("software", str)
    software_version = Property[str]("softwareVersion", str)
    set_openPMD = setter("openPMD")
    set_openPMD_extension = setter("openPMD_extension")
    set_base_path = setter("base_path")
    set_meshes_path = setter("meshes_path")
    set_particles_path = setter("particles_path")
    set_iteration_encoding = setter("iteration_encoding")
    set_iteration_format = setter("iteration_format")
    set_author = setter("author")
    set_date = setter("date")
    set_name = setter("name")
    set_software_version = setter("software_version")
    to_df = _frames.iterations_to_dataframe

    def set_software(self, name: str, version: str = "unspecified") -> Self:
        self.software, self.software_version = name, version
        return self

    @property
    def openPMD_extension(self) -> int:
        return int(self.get_attribute("openPMDextension"))

    @openPMD_extension.setter
    def openPMD_extension(self, value: int) -> None:
        self.set_attribute("openPMDextension", np.uint32(value))

    @property
    def iteration_encoding(self) -> Iteration_Encoding:
        self.parse_base()
        return Iteration_Encoding(self._series.encoding())

    @iteration_encoding.setter
    def iteration_encoding(self, value: Iteration_Encoding) -> None:
        self._series.set_encoding(Iteration_Encoding(value).value)

    @property
    def name(self) -> str:
        return self.my_path().series_name

    @name.setter
    def name(self, value: str) -> None:
        if value != self.name:
            raise ErrorOperationUnsupportedInBackend(
                "a series cannot be renamed: it is made when it is opened"
            )

    @property
    def backend(self) -> str:
        return "ADIOS2" if self._series.is_bp5() else "HDF5"

    def _found(self, name: str) -> tuple[int, Any, bool, bool]:
        self.parse_base()
        return super()._found(name)

    def parse_base(self) -> None:
        """Has a linear reader wait until the writer has stored the series' attributes."""
        if self._access is Access.read_linear and self:
            self._series.await_root()

    @property
    def iterations(self) -> Iteration_Container:
        container = _new(Iteration_Container)
        container._node, container._series = self._iterations, self._series
        return container

    def snapshots(self) -> Snapshots:
        """The iterations: one after another in the linear access modes, and in any order in the others."""
        workflow = self._workflow
        if workflow is None:
            workflow = self._workflow = _WORKFLOWS.get(self._access, Snapshots)
            if workflow is LinearWrites:
                self._series.make_linear()
        snapshots = _new(workflow)
        snapshots._node, snapshots._series, snapshots._owner = self._iterations, self._series, self
        return snapshots

    def write_iterations(self) -> Snapshots:
        """The iterations of a writer that keeps one open at a time."""
        if self._workflow is not LinearWrites:
            self._series.make_linear()
            self._workflow = LinearWrites
        return self.snapshots()

    def read_iterations(self) -> Iterator[IndexedIteration]:
        """Each iteration in turn. With `Access.read_linear`, it follows a writer to its end."""
        if self._access not in (Access.read_only, Access.read_linear, Access.read_write):
            raise ErrorWrongAPIUsage(f"a series that is open with {self._access} cannot be read")
        return self._keeping(as_they_come if self._access is Access.read_linear else in_order)

    def _keeping(self, walk: Any) -> Iterator[IndexedIteration]:
        yield from walk(self._series)

    def refresh(self) -> bool:
        """Has a reader take in new iterations, and says whether a writer may add more."""
        return self._series.refresh()

    def flush(self, backend_config: Any = "{}") -> None:
        """Writes the chunks that were stored, after which their arrays may change."""
        check_flush(backend_config)
        self._series.flush()

    def close(self) -> None:
        self._series.close()

    @property
    def has_rank_table_read(self) -> bool:
        return False

    def get_rank_table(self, collective: bool = False) -> dict[int, str]:
        raise ErrorOperationUnsupportedInBackend("MPI is not supported, nor is its table of ranks")

    set_rank_table = get_rank_table

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __bool__(self) -> bool:
        return self._series.is_open()

    def __len__(self) -> int:
        return self._series.count()

    def __reduce__(self) -> tuple[Any, ...]:
        return Series, (self._series.path(), Access.read_only)

    def __repr__(self) -> str:
        return f"<openPMD.Series at '{self._series.path()}'{'' if self else ', closed'}>"
