"""HDF5's own tools, and its C++, Fortran and high-level libraries, on Esker's libhdf5 and on stock's."""

import os
import re
import shutil

import h5py
import numpy as np
import pytest
from conftest import ROOT, STOCK, STOCK_PLUGINS, run, stock
from test_libhdf5 import built  # noqa: F401

SOURCES = ROOT / "tests" / "libhdf5"
FIXTURES = ROOT / "tests" / "fixtures"
GFORTRAN = ROOT / ".oracles" / "clients" / "bin" / "gfortran"


@pytest.fixture(scope="module")
def ours(request, tmp_path_factory):
    """Runs a program on Esker's library. conda's programs have an RPATH, which only a preload gets around."""
    library = tmp_path_factory.mktemp("libhdf5") / "libhdf5.so.320"
    library.write_bytes(request.getfixturevalue("built"))
    environment = os.environ | STOCK_PLUGINS | {"LD_PRELOAD": str(library)}
    return lambda program, *arguments, **options: run(
        STOCK / "bin" / program, *arguments, env=environment, **options
    )


def printed(done):
    """The lines of a tool's output, without the pointers that h5dump prints for references."""
    return re.sub(r"\b(DATASET|GROUP|DATATYPE) \d+", r"\1", done.stdout.decode()).splitlines()


def fill(file):
    rng = np.random.default_rng(0)
    text, colour = h5py.string_dtype(), h5py.enum_dtype({"red": 1, "green": 300}, ">i2")
    record = np.dtype([("name", text), ("grid", "<f4", (2, 2)), ("colour", colour), ("code", "S3")])
    file["record"] = record
    file["record"].attrs["version"] = 2
    rows = np.array([("one", np.eye(2), 1, b"ab"), ("", np.ones((2, 2)), 300, b"xyz")], record)
    file.create_dataset("rows", data=rows, dtype=file["record"])

    numbers = file.create_group("numbers", track_order=True)
    for code in ["u1", ">i2", "<i8", "f2", ">f4", "f8", "g", "c8", "?"]:
        numbers[code] = rng.integers(0, 9, (2, 3)).astype(code)
        numbers.attrs[code] = numbers[code][0]
    values = rng.integers(0, 50, (20, 30))
    grid = file.create_dataset(
        "grid", data=values, chunks=(8, 8), maxshape=(None, 30), compression=4, shuffle=True, fletcher32=True
    )
    file.create_dataset("unwritten", (4,), "f4", chunks=(2,), fillvalue=2.5)
    file["scalar"], file["null"], file["raw"] = "é", h5py.Empty("i4"), np.void(b"\1\2\3")
    file.create_dataset("lists", (3,), h5py.vlen_dtype(">i4"))[1] = [1, 2, 3]
    file["x"] = np.arange(30.0)
    file["x"].make_scale("x")
    grid.dims[1].attach_scale(file["x"])
    file.create_dataset("objects", (3,), h5py.ref_dtype)[:2] = [grid.ref, numbers.ref]
    file.create_dataset("regions", (1,), h5py.regionref_dtype)[0] = grid.regionref[1:3, 2:5]
    h5py.h5o.set_comment(grid.id, b"a comment")
    file["soft"], file["again"], file["dangling"] = h5py.SoftLink("/grid"), numbers, h5py.SoftLink("/nothing")
    layout = h5py.VirtualLayout((1, 30), values.dtype)
    layout[0] = h5py.VirtualSource(".", "grid", grid.shape)[3]
    file.create_virtual_dataset("virtual", layout, fillvalue=-1)


@pytest.fixture(scope="module", params=["earliest", "latest", "0.2.0/closed.h5", "0.2.0/closed.nc"])
def sample(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "sample.h5"
    if "/" in request.param:
        return shutil.copy(FIXTURES / request.param, path)
    with h5py.File(path, "w", libver=request.param) as file:
        fill(file)
    return path


@pytest.mark.parametrize(
    "command",
    [
        "h5dump -p",
        "h5dump -R --sort_by=creation_order",
        "h5dump -n 1",
        "h5dump -x -H",
        "h5ls -r -d",
        "h5ls -r -v",
        "h5stat -g -d -A",
    ],
)
def test_a_tool_prints_the_same(ours, sample, command):
    given, wanted = (way(*command.split(), sample, check=False) for way in (ours, stock))
    assert (printed(given), given.returncode) == (printed(wanted), wanted.returncode)


@pytest.mark.parametrize("options", ["", "-f SHUF -f GZIP=2", "-l CONTI -f NONE", "-L"])
def test_h5repack_keeps_the_values(ours, sample, options, tmp_path):
    ours("h5repack", *options.split(), sample, tmp_path / "new.h5")
    for way in ours, stock:
        way("h5diff", sample, tmp_path / "new.h5")


def test_h5copy_and_h5diff(ours, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        fill(file)
    for name in "rows", "numbers", "grid", "lists":
        ours("h5copy", "-p", "-i", "a.h5", "-o", "b.h5", "-s", name, "-d", f"/in/{name}", cwd=tmp_path)
    for name in "rows", "numbers", "lists":
        stock("h5diff", "a.h5", "b.h5", name, f"/in/{name}", cwd=tmp_path)
    with h5py.File(tmp_path / "b.h5", "a") as file:
        file["in/numbers/f8"][1, 2] = 99
    command = "h5diff", "-v", "a.h5", "b.h5", "numbers", "in/numbers"
    given, wanted = (way(*command, cwd=tmp_path, check=False) for way in (ours, stock))
    assert (given.stdout, given.returncode) == (wanted.stdout, 1)


@pytest.mark.parametrize(
    ("compiler", "source", "libraries"),
    [
        ("c++", "survey.cpp", ["-lhdf5_hl_cpp", "-lhdf5_cpp", "-lhdf5_hl", "-lhdf5"]),
        (GFORTRAN, "survey.f90", ["-lhdf5_hl_fortran", "-lhdf5_fortran"]),
    ],
    ids=["cpp", "fortran"],
)
def test_a_program_on_stocks_wrappers(ours, compiler, source, libraries, tmp_path):
    program, lib = tmp_path / "survey", STOCK / "lib"
    run(
        compiler,
        SOURCES / source,
        "-o",
        program,
        f"-I{STOCK}/include",
        f"-L{lib}",
        f"-Wl,-rpath,{lib}",
        *libraries,
    )
    results = []
    for way in ours, stock:
        results.append(
            printed(way(program, cwd=tmp_path)) + printed(stock("h5dump", "survey.h5", cwd=tmp_path))
        )
    assert results[0] == results[1]
    assert len(results[0]) > 40
