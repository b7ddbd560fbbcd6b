"""conda-forge's own ncdump, nccopy, ncgen, netCDF-Fortran and NCO, unchanged, on Esker's libnetcdf."""

import itertools
import subprocess

import pytest
from conftest import STOCK, corpus_files, corpus_id, esker, memory_cap, run
from drop_in import CLIENTS, SOURCES, anonymous, dump, environment, tool
from test_dump import CLASSIC, ENHANCED

from bench.server import Server

SETTINGS = r"""netcdf settings {
dimensions: t = UNLIMITED ; x = 8 ;
variables:
  float a(t, x) ; a:_ChunkSizes = 2, 4 ; a:_DeflateLevel = 2 ; a:_Shuffle = "true" ; a:_Fletcher32 = "true" ;
  short b(x) ; b:_Endianness = "big" ; b:_Storage = "compact" ; b:_NoFill = "true" ;
  double c(x) ; c:_Filter = "32015,3|307,9" ; c:_QuantizeBitRoundNumberOfSignificantBits = 5 ;
  int d(t, x) ; d:_Filter = "4,32,4" ;
  double day ; day:units = "hours since 1970-01-01" ; day:calendar = "360_day" ;
data:
  a = 1, 2, 3, 4, 5, 6, 7, 8, 9 ; b = 1, 2, 3, 4, 5, 6, 7, 8 ; c = 3.14159, 2.71828 ; d = 7 ;
  day = time("2001-02-03 04:05:06") ;
}"""

SAMPLES = {
    **{kind: (CLASSIC, kind) for kind in ["nc3", "nc6", "nc5", "nc4", "nc7"]},
    "enhanced": (ENHANCED, "nc4"),
    "settings": (SETTINGS, "nc4"),
}


def generate(side, sample, path):
    cdl, kind = SAMPLES[sample]
    tool(side, "ncgen", "-k", kind, "-o", path, input=cdl.encode())
    return path


@pytest.mark.parametrize("sample", SAMPLES)
def test_ncgen_ncdump_and_nccopy(prefix, tmp_path, sample):
    ours, theirs = generate(prefix, sample, tmp_path / "ours.nc"), generate(None, sample, tmp_path / "é x.nc")
    special = [] if sample == "nc5" else ["-s"]  # There, ncdump stops with an error.
    assert dump(ours, *special) == dump(theirs, *special)
    if sample in ("nc3", "nc6", "nc5"):
        assert ours.read_bytes() == theirs.read_bytes()
    for flags in [special, ["-t"], ["-i", "-c"], ["-k"], ["-K"], ["-f", "c"], ["-x"]]:
        found, expected = (tool(side, "ncdump", *flags, theirs, check=False) for side in (prefix, None))
        assert (found.returncode, found.stdout) == (expected.returncode, expected.stdout), flags
    for flags in [
        [],
        ["-k", "nc4", "-d", "2", "-s"],
        ["-k", "nc4", "-u", "-w"],
        ["-k", "nc4", "-F", "*,32015,1"],
    ]:
        assert_copies_alike(prefix, theirs, tmp_path, *flags)


def assert_copies_alike(prefix, source, folder, *flags):
    """Compares nothing where stock cannot copy the file, or cannot read its own copy."""
    ours, theirs = folder / "our copy.nc", folder / "their copy.nc"
    if tool(None, "nccopy", *flags, source, theirs, check=False).returncode:
        return
    options = ["-n", "file", *(["-s"] if theirs.read_bytes()[:4] != b"CDF\5" else [])]
    if expected := start(None, *options, theirs):
        tool(prefix, "nccopy", *flags, source, ours)
        assert start(None, *options, ours) == expected, flags


def start(side, *arguments):
    """The first lines that ncdump prints, but for the library's name. `None` if it fails before their end."""
    with subprocess.Popen(
        [STOCK / "bin" / "ncdump", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment(side),
        preexec_fn=memory_cap(2**31 if side else 2**30),
    ) as process:
        lines = list(itertools.islice(anonymous(process.stdout), 2000))
        process.stdout.close()
        return None if len(lines) < 2000 and process.wait() else lines


@pytest.mark.parametrize("path", corpus_files(), ids=corpus_id)
def test_corpus(prefix, tmp_path, path):
    expected = start(None, "-s", path)
    if expected is None:
        pytest.skip("ncdump cannot read it")
    assert start(prefix, "-s", path) == expected
    if path.suffix in (".nc", ".nc3", ".nc4", ".cdf") and path.stat().st_size < 500_000:
        assert_copies_alike(prefix, path, tmp_path)


def test_urls_are_read_by_byte_ranges(prefix, tmp_path):
    with Server(tmp_path) as server:
        for sample in ["nc3", "enhanced"]:
            expected = tool(None, "ncdump", generate(None, sample, tmp_path / "a.nc")).stdout
            for fragment in ["", "#mode=bytes"]:
                assert tool(prefix, "ncdump", f"{server.url}/a.nc{fragment}").stdout == expected
        for url in ["dodsC/a", "a.nc#dap4", "a.nc#mode=zarr"]:
            assert b"not turned on" in tool(prefix, "ncdump", f"{server.url}/{url}", check=False).stderr
        failure = tool(prefix, "ncdump", f"{server.url}/absent.nc#mode=bytes", check=False).stderr
        assert b"No such file" in failure


def test_the_log_names_the_cause(prefix, tmp_path):
    path = generate(None, "nc4", tmp_path / "cut.nc")
    path.write_bytes(path.read_bytes()[:2000])
    assert b"Esker" not in tool(prefix, "ncdump", path, check=False).stderr
    done = run(STOCK / "bin" / "ncdump", path, env={**environment(prefix), "NCLOGGING": "1"}, check=False)
    assert f"Esker: {path}: ".encode() in done.stderr and b"truncated" in done.stderr


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    program = tmp_path_factory.mktemp("fortran") / "model"
    library = [f"-I{CLIENTS}/include", f"-L{CLIENTS}/lib", f"-Wl,-rpath,{CLIENTS}/lib", "-lnetcdff"]
    run(CLIENTS / "bin" / "gfortran", SOURCES / "model.f90", "-o", program, *library)
    return program


def on_both(prefix, folder, *commands):
    """Runs commands in a folder for each library, where they must print the same. Returns the folders."""
    printed = []
    for name, side in {"ours": prefix, "theirs": None}.items():
        (folder / name).mkdir()
        printed.append([run(*each, cwd=folder / name, env=environment(side)).stdout for each in commands])
    assert printed[0] == printed[1]
    return folder / "ours", folder / "theirs"


def test_a_fortran_model(prefix, model, tmp_path):
    ours, theirs = on_both(prefix, tmp_path, [model, "new.nc"], [model, "old.nc", "classic"])
    assert b"esker" in tool(None, "ncdump", "-sh", ours / "new.nc").stdout
    assert dump(ours / "new.nc", "-s") == dump(theirs / "new.nc", "-s")
    assert (ours / "old.nc").read_bytes() == (theirs / "old.nc").read_bytes()
    esker("check", ours / "new.nc")


def test_nco(prefix, model, tmp_path):
    commands = [
        "ncks -h -d time,1,3 -d x,0,,2 -L 1 in.nc cut.nc",
        "ncrcat -h in.nc in.nc twice.nc",
        "ncra -h -3 twice.nc mean.nc",
        "ncpdq -h -a x,time in.nc turned.nc",
        "ncatted -h -a units,temperature,o,c,degC -a title,global,c,d,1.5 twice.nc",
        "ncrename -h -v temperature,t2m -d x,lon twice.nc",
        "ncap2 -h -s warm=t2m*2 twice.nc computed.nc",
        "ncecat -h --gag in.nc cut.nc groups.nc",
        "ncks -h -A -v warm computed.nc turned.nc --no_tmp_fl -G extra",
        "ncks --cdl groups.nc",
    ]
    nco = [[CLIENTS / "bin" / name, *arguments] for name, *arguments in map(str.split, commands)]
    ours, theirs = on_both(prefix, tmp_path, [model, "in.nc"], *nco)
    assert b"esker" in tool(None, "ncdump", "-sh", ours / "groups.nc").stdout
    for path in theirs.glob("*.nc"):
        # Stock moves a netCDF-4 attribute that is rewritten to the end of its list.
        assert sorted(dump(ours / path.name, "-s")) == sorted(dump(path, "-s")), path.name
