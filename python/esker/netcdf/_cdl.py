"""CDL, the text form of a netCDF file."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from ._session import FORMAT_NUMBERS, Session

_Path = str | os.PathLike[str]

# By netCDF-C's format numbers.
_NCGEN_KINDS = {1: "nc3", 2: "nc6", 3: "nc4", 4: "nc7", 5: "nc5"}


def dump(session: Session, coordinates: bool, data: bool, output: _Path | None) -> str | None:
    name = Path(session.location.partition("?")[0] if "://" in session.location else session.location).stem
    text = session.file.cdl(os.fsencode(name).decode(errors="replace"), not data, coordinates)
    if output is None:
        return text
    Path(output).write_text(text, encoding="utf-8")
    return None


def generate(source: _Path, target: _Path | None, format: str) -> Path:
    import subprocess

    source = Path(source)
    target = source.with_suffix(".nc") if target is None else Path(target)
    if format not in FORMAT_NUMBERS:
        raise ValueError(f"illegal format requested: {format!r}")
    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(source))
    if target.exists():
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    kind = _NCGEN_KINDS[FORMAT_NUMBERS[format]]
    subprocess.run(["ncgen", "-k", kind, "-o", target.absolute(), source.absolute()], check=True)
    return target
