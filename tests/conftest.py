"""What the tests against the stock libraries share."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
STOCK = ROOT / ".oracles" / "conda"
STOCK_PLUGINS = {"HDF5_PLUGIN_PATH": str(STOCK / "lib" / "hdf5" / "plugin")}
CORPUS = ROOT.parent / "shared" / "corpus"
ESKER = Path(os.environ.get("ESKER", ROOT / "target" / "debug" / "esker"))

# For the Python programs that tests start.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "python")]))


def run(*command, check=True, **options):
    done = subprocess.run([os.fspath(c) for c in command], capture_output=True, check=False, **options)
    assert not check or done.returncode == 0, f"{command}: {done.stderr.decode(errors='replace')}"
    return done


def esker(*arguments, **options):
    return run(ESKER, *arguments, **options)


def stock(tool, *arguments, **options):
    """Runs one of netCDF-C's or HDF5's own programs."""
    return run(STOCK / "bin" / tool, *arguments, env=os.environ | STOCK_PLUGINS, **options)


def old(tool, *arguments, **options):
    """Runs a program of netCDF-C 4.8 or HDF5 1.10."""
    return run(ROOT / ".oracles" / "old" / "bin" / tool, *arguments, **options)


def memory_cap(size, kind=None):
    """A `preexec_fn` that limits a program's address space, or with `RLIMIT_DATA` the writable part of it."""
    import resource  # Windows has none, and some of the tests run there.

    return lambda: resource.setrlimit(resource.RLIMIT_AS if kind is None else kind, (size, size))


def outcome(call):
    """What a call gives, or the class of what it raises."""
    try:
        return call()
    except Exception as error:
        return type(error)


def corpus_files():
    """The public HDF5 and netCDF files beside the checkout, if they are there."""
    files = sorted(p for p in CORPUS.rglob("*") if p.is_file())
    return [p for p in files if p.suffix not in {".txt", ".md", ".dat"} and p.parent.suffix != ".bp"]


def corpus_id(path):
    return str(path.relative_to(CORPUS))


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Where Esker's libnetcdf is installed. `ESKER_LIBNETCDF` names a place that has it already."""
    if installed := os.environ.get("ESKER_LIBNETCDF"):
        return ROOT / installed
    folder = tmp_path_factory.mktemp("libnetcdf") / "prefix"
    run(ROOT / "scripts" / "install-libnetcdf", "--debug", folder)
    return folder
