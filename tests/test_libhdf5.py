"""Esker's libhdf5, under C programs that pass on stock too. `ESKER_LIBHDF5` names a built library to test."""

import os
import re
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from conftest import ROOT, STOCK, STOCK_PLUGINS, run

SOURCES = ROOT / "tests" / "c" / "hdf5"
SUPPRESSIONS = ROOT / "tests" / "c" / "loader.supp"
PROGRAMS = sorted(SOURCES.glob("*.c"))
PREFIXES = {"320": STOCK, "310": ROOT / ".oracles" / "hdf5-1.14"}


@pytest.fixture(scope="session")
def built():
    if given := os.environ.get("ESKER_LIBHDF5"):
        return Path(given).read_bytes()
    run("cargo", "build", "--locked", "-p", "esker-libhdf5", cwd=ROOT)
    return (ROOT / "target" / "debug" / "libhdf5.so").read_bytes()


@pytest.fixture(scope="session", params=PREFIXES)
def libraries(request, built, tmp_path_factory):
    """Stock's prefix for one ABI, and our library under the same soname."""
    prefix, name = PREFIXES[request.param], f"libhdf5.so.{request.param}"
    ours = tmp_path_factory.mktemp("libhdf5") / name
    ours.write_bytes(built.replace(b"libhdf5.so.320\0", name.encode() + b"\0", 1))
    return prefix, ours


def symbols(library):
    return {
        line.split()[2] for line in run("nm", "-D", "--defined-only", library).stdout.decode().splitlines()
    }


def test_every_public_symbol_is_exported(libraries):
    prefix, ours = libraries
    headers = "".join(header.read_text() for header in (prefix / "include").glob("H5*.h"))
    declared = set(re.findall(r"H5_DLL(?:VAR)?\s[\w\s*]*?\b(H5\w+)\s*[(;]", headers))
    public = declared & symbols(prefix / "lib" / ours.name)
    assert len(public) > 1000
    assert public - symbols(ours) == set()
    assert {name for name in symbols(ours) if not name.startswith("H5")} == set()


def compiled(source, prefix, folder):
    program, lib = folder / source.stem, prefix / "lib"
    flags = ["-g", "-pthread", f"-I{prefix / 'include'}", f"-L{lib}", f"-Wl,--enable-new-dtags,-rpath,{lib}"]
    run("cc", *flags, source, "-o", program, "-Wl,--as-needed", "-lhdf5_hl", "-lhdf5", "-lm")
    return program


def environment(way, ours):
    changes = STOCK_PLUGINS if way == "stock" else {"LD_LIBRARY_PATH": str(ours.parent), "ON_ESKER": "1"}
    return os.environ | changes


@pytest.mark.parametrize("way", ["stock", "esker", "valgrind"])
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda source: source.stem)
def test_program(libraries, source, way, tmp_path):
    prefix, ours = libraries
    program, folder = compiled(source, prefix, tmp_path), tmp_path / "files"
    folder.mkdir()
    leaks = ["--leak-check=full", "--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]
    checker = (
        ["valgrind", "-q", "--error-exitcode=9", f"--suppressions={SUPPRESSIONS}", *leaks]
        if way == "valgrind"
        else []
    )
    run(*checker, program, env=environment(way, ours), cwd=folder, timeout=600)


def test_each_library_decodes_the_lists_of_the_other(libraries, tmp_path):
    prefix, ours = libraries
    program = compiled(SOURCES / "encoding.c", prefix, tmp_path)
    for way in "stock", "esker", "stock":
        run(program, env=environment(way, ours), cwd=tmp_path)


def test_filters_come_from_the_plugin_path(libraries, tmp_path):
    prefix, ours = libraries
    path = tmp_path / "packed.h5"
    with h5py.File(path, "w") as f:
        f.create_dataset("x", data=np.arange(400, dtype="u2").reshape(20, 20), **hdf5plugin.FciDecomp())
        assert f["x"].id.get_chunk_info(0).filter_mask == 0
    dump, preload = [prefix / "bin" / "h5dump", path], {"LD_PRELOAD": str(ours)}
    found = os.environ | {"HDF5_PLUGIN_PATH": f"{tmp_path / 'missing'}:{hdf5plugin.PLUGIN_PATH}"}
    assert b"399" in run(*dump, env=found | preload).stdout
    assert run(*dump, env=found | preload | {"HDF5_PLUGIN_PRELOAD": "::"}, check=False).returncode != 0
