"""Esker's libnetcdf, installed once, and programs run on it or on netCDF-C."""

import os

import pytest
from conftest import ROOT, STOCK, memory_cap, run

CLIENTS = ROOT / ".oracles" / "clients"
SOURCES = ROOT / "tests" / "libnetcdf"


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Where the library is. `ESKER_LIBNETCDF` names a prefix that is installed already."""
    if installed := os.environ.get("ESKER_LIBNETCDF"):
        return ROOT / installed
    folder = tmp_path_factory.mktemp("libnetcdf") / "prefix"
    run(ROOT / "scripts" / "install-libnetcdf", "--debug", folder)
    return folder


def environment(prefix=None):
    """Preloads Esker's library, or without a prefix leaves programs to netCDF-C."""
    if prefix:
        return {**os.environ, "LD_PRELOAD": str(prefix / "lib" / "libnetcdf.so.22")}
    return {**os.environ, "HDF5_PLUGIN_PATH": str(STOCK / "lib" / "hdf5" / "plugin")}


def tool(prefix, name, *arguments, **options):
    """Runs one of netCDF-C's programs. On a group that holds itself, stock's recurse until memory runs out."""
    cap = memory_cap(2**31 if prefix else 2**30)
    return run(STOCK / "bin" / name, *arguments, env=environment(prefix), preexec_fn=cap, **options)


def dump(path, *flags):
    """What stock reads in a file, but for the lines that name the library that wrote it."""
    lines = tool(None, "ncdump", "-n", "file", *flags, path).stdout.splitlines()
    return [line for line in lines if b":_NCProperties" not in line and b":_SuperblockVersion" not in line]
