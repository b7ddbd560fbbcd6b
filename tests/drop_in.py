"""Running programs on Esker's libnetcdf or on netCDF-C."""

import os

from conftest import ROOT, STOCK, STOCK_PLUGINS, memory_cap, run

CLIENTS = ROOT / ".oracles" / "clients"
SOURCES = ROOT / "tests" / "libnetcdf"


def environment(prefix=None):
    """Preloads Esker's library, or without a prefix leaves programs to netCDF-C."""
    if prefix:
        return {**os.environ, "LD_PRELOAD": str(prefix / "lib" / "libnetcdf.so.22")}
    return os.environ | STOCK_PLUGINS


def tool(prefix, name, *arguments, **options):
    """Runs one of netCDF-C's programs. On a group that holds itself, stock's use up all memory."""
    cap = memory_cap(2**31 if prefix else 2**30)
    return run(STOCK / "bin" / name, *arguments, env=environment(prefix), preexec_fn=cap, **options)


def anonymous(lines):
    """ncdump's lines, but for those that depend on the library that wrote the file."""
    return (line for line in lines if b":_NCProperties" not in line and b":_SuperblockVersion" not in line)


def dump(path, *flags):
    """What stock reads in a file."""
    return list(anonymous(tool(None, "ncdump", "-n", "file", *flags, path).stdout.splitlines()))
