"""Files that are read as one, joined along a dimension."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from typing import Any

from ._dataset import Dataset
from ._joined import JoinedDimension, JoinedVariable
from ._variable import Variable

_Path = str | os.PathLike[str]


def _check_alike(master: Variable, part: Variable, path: str) -> None:
    for what, ours, theirs in [
        ("dimensions", master.dimensions, part.dimensions),
        ("shape", master.shape[1:], part.shape[1:]),
        ("data type", master.dtype, part.dtype),
    ]:
        if ours != theirs:
            raise OSError(
                f"variable {master.name}: {what} mismatch between master ({ours}) and {path} ({theirs})"
            )


class MFDataset(Dataset):
    """Reads files as one. `files` is a list or a glob pattern.

    Variables whose first dimension is `aggdim` (by default the unlimited one) are joined, except those in
    `exclude`. All else is the master file's, by default the first. `check` verifies that the files are alike.
    """

    _files: list[Dataset]
    _joined: dict[str, JoinedVariable]
    _dimension: JoinedDimension

    def __init__(
        self,
        files: str | Sequence[_Path],
        check: bool = False,
        aggdim: str | None = None,
        exclude: Sequence[str] = (),
        master_file: _Path | None = None,
    ) -> None:
        if isinstance(files, str) and "://" in files:
            raise ValueError("a pattern cannot match remote files: give a list of their URLs")
        paths = sorted(glob.glob(files)) if isinstance(files, str) else [os.fspath(path) for path in files]
        if not paths:
            raise OSError("no files specified (file list is empty)")
        chief = paths[0] if master_file is None else os.fspath(master_file)
        if chief not in paths:
            raise ValueError("master_file not in files list")
        datasets = [Dataset(path) for path in paths]
        master = datasets[paths.index(chief)]
        for name in Dataset.__slots__:
            object.__setattr__(self, name, getattr(master, name))

        fitting = [
            n for n, d in master.dimensions.items() if (d.isunlimited() if aggdim is None else n == aggdim)
        ]
        if not fitting:
            raise OSError(f"master dataset {chief} does not have a aggregation dimension")
        along = fitting[-1]
        lengths = [len(dataset.dimensions[along]) for dataset in datasets]
        joined = {}
        for name, variable in master.variables.items():
            if name not in exclude and variable.dimensions[:1] == (along,):
                parts = [dataset.variables.get(name) for dataset in datasets]
                for path, part in zip(paths, parts, strict=True):
                    if part is None:
                        raise OSError(f"aggregation variable {name} not defined in {path}")
                    if check:
                        _check_alike(variable, part, path)
                joined[name] = JoinedVariable(variable, parts, lengths)
        if not joined:
            raise OSError(f"master dataset {chief} does not have any variables to aggregate")
        vars(self).update(master._attributes())
        self._files, self._joined, self._dimension = datasets, joined, JoinedDimension(along, lengths)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    @property
    def variables(self) -> dict[str, Any]:  # type: ignore[override]
        return super().variables | self._joined

    @property
    def dimensions(self) -> dict[str, Any]:  # type: ignore[override]
        return super().dimensions | {self._dimension.name: self._dimension}

    @property
    def data_model(self) -> list[str]:  # type: ignore[override]
        return [dataset.data_model for dataset in self._files]

    file_format = data_model  # type: ignore[assignment]

    @property
    def disk_format(self) -> list[str]:  # type: ignore[override]
        return [dataset.disk_format for dataset in self._files]

    def _switch(self, value: bool, *switches: str) -> None:
        for dataset in self._files:
            dataset._switch(value, *switches)

    def isopen(self) -> bool:
        return all(dataset.isopen() for dataset in self._files)

    def close(self) -> None:
        for dataset in self._files:
            dataset.close()

    def __getitem__(self, path: str) -> Any:
        joined = self._joined.get(path.lstrip("/"))
        return super().__getitem__(path) if joined is None else joined

    def __repr__(self) -> str:
        return "\n".join(
            [
                str(type(self)),
                f"root group ({self.data_model[0]} data model, file format {self.disk_format[0]}):",
                *(f"    {name}: {value}" for name, value in self._attributes().items()),
                f"    dimensions = {tuple(self.dimensions)}",
                f"    variables = {tuple(self.variables)}",
                f"    groups = {tuple(self.groups)}",
            ]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        paths = [dataset._session.absolute_location for dataset in self._files]
        exclude = [name for name in self.variables if name not in self._joined]
        return MFDataset, (paths, False, self._dimension.name, exclude, self._session.absolute_location)
