"""`esker dump` against ncdump, byte for byte."""

import os
import resource
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
from conftest import ESKER, STOCK, STOCK_PLUGINS, corpus_files, corpus_id, esker, memory_cap, stock

CLASSIC = r"""netcdf classic {
dimensions:
  time = UNLIMITED ; x = 23 ; one = 1 ; len = 8 ; two = 2 ; \2\ odd\,name = 2 ;
variables:
  double time(time) ;
    time:units = "hours since 1999-12-31 22:30" ; time:range = 0., 36.5 ; time:bounds = "edges" ;
    time:marks = 0, 1, 2, 3, 4, 5, 6, 7, 8 ;
  double edges(time, two) ;
  float x(x) ;
    x:_FillValue = -999.f ;
    x:reals = 0.f, -0.f, 1.e+20f, 1.5e-7f, 100.f, 9999999.5f, NaNf, -Infinityf, 123456.25f ;
  double wide(x) ; wide:_FillValue = NaN ;
    wide:doubles = 0.1, 1.e+300, 4.9e-324, Infinity, 1234567890123456. ;
  byte bytes(two, one) ; bytes:b = -128b, 127b ;
  short shorts(two, one, two) ; shorts:s = -1s ; shorts:C_format = "%#06x" ;
  int \2\ odd\,name(\2\ odd\,name) ; \2\ odd\,name:a\:b = "<é> & \"q\"" ;
  float fixed(x) ; fixed:C_format = "%8.2f m" ;
  char text(time, len) ; text:lines = "one\ntwo\t\\ \' \001\177\n" ; text:empty = "" ;
    text:nulls = "a\000b\000" ;
  char letter ;
  char codes(len) ; codes:C_format = "%d" ;
  int data ; data :note = "named like a keyword" ;
  float unwritten(two, x) ;
  :title = "every classic type" ;
data:
  time = 0, 1.5, 36.50001 ;
  edges = 0, 1, 1, 2, _, NaN ;
  x = 0, -0.f, 1e-5, 0.0001, 1234567, 12345678, -999, -999.00006, -999.001, NaNf, Infinityf,
      3.4e38, 1e-45, 0.3 ;
  wide = 0.1, 1e15, 999999999999999., 1e-300, NaN, -Infinity, 0.30000000000000004, 2.5,
      3.14159265358979, 1e100 ;
  bytes = -127, 5 ;
  shorts = 1, -2, _, 4 ;
  \2\ odd\,name = -2147483648, _ ;
  fixed = 1.005, -2, 1e10, NaNf, 5, 6, 7, 8, 9 ;
  text = "a\nb", "é\t\"\\\v", "a\000b" ;
  letter = "z" ;
  codes = "ab" ;
  data = 7 ;
}"""

ENHANCED = r"""netcdf enhanced {
types:
  ubyte enum sky { clear = 1, cumulo\ nimbus = 2, stratus = 3, altocumulus = 4,
      cirrostratus = 5, missing = 255 } ;
  opaque(3) blob ;
  float(*) ragged ;
  compound point { short id ; char tag(2, 3) ; char mark ; double at(2) ; string note ; sky cover ; } ;
  point(*) track ;
dimensions:
  x = 2 ; t = UNLIMITED ; u = UNLIMITED ; none = UNLIMITED ;
variables:
  sky cover(x) ; sky cover:_FillValue = missing ; sky cover:seen = clear, cumulo\ nimbus ;
  sky blank(x) ;
  blob raw(x) ; blob raw:samples = 0xABCDEF, 0x000102 ;
  ragged rows(t) ; ragged rows:_FillValue = {-1} ;
    ragged rows:many = {1.25, 2.25, 3.25, 4.25, 5.25, 6.25}, {}, {1e10, 2e10, 3e10, 4e10,
      5e10, 6e10, 7e10}, {1} ;
  point points(x) ;
  track tracks(x) ;
  string names(t) ; string names:list = "a\nb", "", NIL, "é\v" ; names:text = "a\nb" ;
  uint64 big(x) ; big:all = 18446744073709551615ULL ; big:a = 1UB ; big:b = 2US ; big:c = 3U ; big:d = -4LL ;
    big:_Endianness = "big" ; big:_NoFill = "true" ; big:_Storage = "compact" ;
  ubyte small(x) ;
  int nested(t, u, x) ; nested:_DeflateLevel = 3 ; nested:_Shuffle = "true" ; nested:_Fletcher32 = "true" ;
  short last(x, u) ; last:_Filter = "32015,3" ;
  int empty(none) ;
  float t(t) ; string t:units = "days since 2000-01-01" ; string t:calendar = "360_day" ;
data:
  cover = cumulo\ nimbus, _ ;
  raw = 0x0102FF, 0xA0B0C0 ;
  rows = {1.5, NaNf}, {}, _ ;
  points = {1, {"ab", "cde"}, "\t", {0.5, 1e30}, "a \"note\"", clear}, {2, {"", "f"}, "m", {1,
      2}, "", stratus} ;
  tracks = {{3, {"g", "h"}, "i", {3, 4}, "deep", clear}}, {} ;
  names = "one\n\v\001", "", NIL ;
  big = 18446744073709551615, _ ;
  small = 255, 0 ;
  last = {1, 2}, {3} ;
  t = 59, 60.25 ;
group: outer {
  types: int(*) local ;
  dimensions: y = 30 ;
  variables: int y(y) ; double grid(x, y) ; grid:_ChunkSizes = 1, 7 ; :level = 1 ;
  data: y = 100000, 200000, 300000, 400000, 500000, 600000, 700000, 800000, 900000, 1000000, 1100000 ;
  group: inner {
    dimensions: x = 3 ;
    variables: int y(/x, x) ; local own ;
    data: y = 1, 2, 3, 4, 5, 6 ; own = {7} ;
  }
}
group: other\ side {
  variables: /outer/local foreign ;
  data: foreign = {1, 2} ;
  group: inner { }
}
}"""

FLAGS = [
    *["", "-h", "-c", "-k", "-s", "-t", "-i", "-it", "-ti", "-n 9th:name", "-l 10", "-l33", "-l 200", "-p 3"],
    *[
        "-p 9,17",
        "-p 20,20",
        "-p ,3",
        "-b c",
        "-b f",
        "-f c",
        "-f Fortran",
        "-b f -f f",
        "-ct",
        "-l 20 -l 50 -t",
    ],
]


def generate(folder, cdl, kind="nc4"):
    (folder / "made.cdl").write_text(cdl)
    stock("ncgen", "-k", kind, "-o", folder / "made.v1.nc", folder / "made.cdl")
    return folder / "made.v1.nc"


def assert_same(path, *flags):
    expected = stock("ncdump", *flags, path).stdout
    assert esker("dump", *flags, path).stdout.split(b"\n") == expected.split(b"\n"), flags


def assert_fails(*arguments, cause):
    done = esker("dump", *arguments, check=False)
    assert done.returncode in (1, 2)
    assert done.stderr.startswith(b"esker: ") and done.stderr.count(b"\n") == 1
    assert cause in done.stderr.decode()
    return done


@pytest.mark.parametrize("kind", ["nc3", "nc6", "nc5", "nc4", "nc7"])
def test_classic_model_with_each_flag(tmp_path, kind):
    path = generate(tmp_path, CLASSIC, kind)
    xml = [] if kind == "nc4" else ["-x", "-xh", "-x -v letter", "-xc -p 3,4"]
    for flags in [*FLAGS, *xml, "-v text,x", "-c -v x,text", "-t -v edges"]:
        if (flags, kind) != ("-s", "nc5"):  # ncdump stops there with an error.
            assert_same(path, *flags.split())


def test_groups_and_user_types_with_each_flag(tmp_path):
    path = generate(tmp_path, ENHANCED)
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("deep", "i4", ["t", "u", "x", "u"])[:2, :2, :, :1] = np.arange(8).reshape(
            2, 2, 2, 1
        )
        file.createVariable("words", "S1", ["x", "u"])[:, :2] = np.full((2, 2), b"w")
    choices = [
        "-v y",
        "-v /outer/y,big",
        "-v inner/y",
        "-g inner",
        "-g /",
        "-g /outer/inner,outer -v y",
        "-sF",
    ]
    for flags in [*FLAGS, *choices]:
        assert_same(path, *flags.split())


def test_long_flags_mean_the_short_ones(tmp_path):
    path = generate(tmp_path, ENHANCED)
    long = "--special --iso-times --name=n --line-length 40 --precision 3,4 --annotate-rows f --variables t,y"
    short = "-si -nn -l40 -p3,4 -bf -vt,y"
    assert esker("dump", path, *long.split()).stdout == stock("ncdump", *short.split(), path).stdout


@pytest.mark.parametrize(
    "calendar",
    [
        "standard",
        "proleptic_gregorian",
        "Julian",
        "noleap",
        "366_day",
        "360_day",
        "none",
        "no",
        "martian",
        "",
    ],
)
def test_dates_in_each_calendar(tmp_path, calendar):
    random = np.random.default_rng(1)
    values = np.concatenate(
        [np.arange(-12, 13), random.uniform(-9e3, 9e3, 40), random.integers(-9e4, 9e4, 20) / 8]
    )
    origins = [
        "1970-01-01",
        "1582-10-01 06:00",
        "1582-10-20",
        "1-1-1 0:0:0.0",
        "2000-02-29T23:59:30.25Z",
        "1990",
    ]
    origins += ["-100-3-4", "1900-01-31 12 UTC", "2001-02-03 -6:00", "1980-1-1 5:75", "the start"]
    if calendar == "none":
        origins = ["1-1", "12-30 6:30:15", "7"]
    with netCDF4.Dataset(tmp_path / "t.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("n", len(values))
        for unit in ["s", "Minutes", "hr", "days", "weeks", "months", "seasons", "yr", "metres"]:
            for origin in origins:
                variable = file.createVariable(f"t{len(file.variables)}", "f8", ["n"])
                variable.setncatts({"units": f"{unit} since {origin}", "calendar": calendar})
                variable[:] = values / (20 if unit in ("yr", "seasons") else 1)
    assert_same(tmp_path / "t.nc", "-t")


@pytest.mark.parametrize("later", ["", 'x:bounds = "other" ;', 'string x:bounds = "edges" ;'])
def test_only_the_latest_bounds_attribute_counts(tmp_path, later):
    cdl = f"""netcdf b {{ variables: int edges, t, x ; t:units = "days since 2000-1-1" ; t:bounds = "edges" ;
        {later} data: edges = 1 ; }}"""
    assert_same(generate(tmp_path, cdl), "-t")


def test_special_attributes_of_cdf5(tmp_path):
    assert_same(generate(tmp_path, "netcdf c { variables: byte b ; }", "nc5"), "-s")


def test_rows_that_span_blocks(tmp_path):
    random = np.random.default_rng(2)
    with netCDF4.Dataset(tmp_path / "big.nc", "w") as file:
        for name, length in {"a": 5, "b": 70_001, "n": 5_000_000}.items():
            file.createDimension(name, length)
        reals = file.createVariable("reals", "f8", ["a", "b"], zlib=True, complevel=1, chunksizes=[2, 999])
        reals[:] = random.normal(size=reals.shape) * 10.0 ** random.integers(-9, 19, reals.shape)
        text = np.zeros(5_000_000, "S1")
        text[2_097_000:2_097_100] = text[2_097_200] = b"x"
        file.createVariable("text", "S1", ["n"])[:] = text
    assert_same(tmp_path / "big.nc")


def test_plain_hdf5(tmp_path):
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        file["square"] = np.arange(9, dtype=">i2").reshape(3, 3)
        file["g/fixed"] = np.array([b"ab", b"cde"])
        file["g/strings"] = ["é", ""]
        file.create_dataset(
            "g/growing", data=np.ones((2, 3), "f4"), maxshape=(None, None), compression="gzip"
        )
        file["scalar"] = 1.5
        file["scalar"].attrs["half"] = np.array([0.5, 3], "f2")
        file.create_dataset("szip", data=np.arange(64), compression="szip")
        layout = h5py.VirtualLayout((3, 3), "i2")
        layout[:] = h5py.VirtualSource(file["square"])
        file.create_virtual_dataset("virtual", layout)
        file["square"].attrs.update({"text": "a\nb", "fixed": np.bytes_("abc"), "pair": [1, 2]})
    for flags in ["", "-s", "-k"]:
        assert_same(tmp_path / "plain.h5", *flags.split())


def test_a_long_double_is_listed_but_not_read(tmp_path):
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file["wide"] = np.ones(2, np.longdouble)
    assert_same(tmp_path / "long.h5", "-hs")
    assert_fails(tmp_path / "long.h5", cause="wide: ")


def test_what_ncdump_cannot_print_keeps_its_value(tmp_path):
    cdl = """netcdf odd { variables: float f ; f:C_format = "%s%n" ; int i ; i:C_format = "%f" ;
        double t ; t:units = "days since 2000-1-1" ; t:max = 1e20 ; data: f = 1.5 ; i = 2 ; t = 1e30 ; }"""
    text = esker("dump", "-st", generate(tmp_path, cdl, "nc5")).stdout.decode()
    assert all(
        line in text
        for line in [" f = 1.5 ;", " i = 2 ;", " t = 1e+30 ;", '1.e+20 ; // ""', ':_Format = "cdf5" ;']
    )


@pytest.mark.parametrize("path", corpus_files(), ids=corpus_id)
def test_corpus(path):
    """The header of each file, and the start of its data."""

    def start(*command, **options):
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options
        ) as process:
            text = process.stdout.read(1_000_000)
            process.stdout.close()
            return text, len(text) == 1_000_000 or process.wait() == 0, process.wait()

    # For a fill value that is no date, ncdump prints uninitialised memory.
    flags = "-s" if b'// ""' in esker("dump", "-ht", path, check=False).stdout else "-st"
    text, _, status = start(ESKER, "dump", flags, path)
    assert status in (0, 1)
    env = os.environ | STOCK_PLUGINS
    # On a group that holds itself, ncdump recurses until memory runs out.
    expected, readable, _ = start(
        STOCK / "bin" / "ncdump", flags, path, env=env, preexec_fn=memory_cap(2**30)
    )
    if not readable:
        pytest.skip("ncdump cannot read it")
    assert (status, text.split(b"\n")) == (0, expected.split(b"\n"))


def test_bad_files_are_named(tmp_path):
    (tmp_path / "empty.nc").touch()
    (tmp_path / "text.nc").write_text("netcdf text { }\n" * 100)
    (tmp_path / "folder").mkdir()
    causes = {"missing.nc": "No such file", "empty.nc": "empty", "text.nc": "netCDF", "folder": "directory"}
    for name, cause in causes.items():
        done = assert_fails(tmp_path / name, cause=f"{tmp_path / name}: ")
        assert cause in done.stderr.decode().split(": ", 2)[2]
        assert done.stdout == b""


def test_bad_flags_are_named(tmp_path):
    path = generate(tmp_path, ENHANCED)
    causes = {
        "-v big,nope": 'variable "nope"',
        "-g nope": 'group "nope"',
        "-l 9": "--line-length",
        "-p 0": "1 to 20",
    }
    for flags, cause in {**causes, "-b x": "c or f", "-x": "classic model", "-Z": "-Z"}.items():
        assert assert_fails(*flags.split(), path, cause=cause).stdout == b""


@pytest.mark.parametrize("kind", ["nc3", "nc5", "nc4"])
def test_a_truncated_file_never_prints_wrong_values(tmp_path, kind):
    values = ", ".join(map(str, range(1, 601)))
    cdl = (
        f"netcdf t {{ dimensions: t = UNLIMITED ; x = 600 ; variables: int a(x), b(t) ; data: a = {values} ;"
    )
    path = generate(tmp_path, f"{cdl} b = {values} ; }}", kind)
    whole, expected = path.read_bytes(), esker("dump", path).stdout
    for length in [20, 100, len(whole) // 3, len(whole) * 2 // 3, len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert expected.startswith(assert_fails(path, cause="truncated").stdout)


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    cdl = "netcdf t { dimensions: x = 2000000000 ; variables: int a(x, x) ; a:_ChunkSizes = 1, 1000 ; }"
    command = [ESKER, "dump", generate(tmp_path, cdl)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(100_000).endswith((b"_", b",", b" ", b"\n"))
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_size_limit_is_an_ordinary_error(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = [ESKER, "dump", generate(tmp_path, CLASSIC, "nc3")]
    with open(tmp_path / "out.cdl", "wb") as out:
        done = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, preexec_fn=limit, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith(b"esker: standard output: File too large")


def test_a_path_need_not_be_utf8(tmp_path):
    assert_same(generate(tmp_path, CLASSIC, "nc3").rename(tmp_path / os.fsdecode(b"caf\xe9 1.nc")), "-h")


def test_version_help_and_completions():
    assert esker("--version").stdout.startswith(b"esker 0.")
    assert b"--annotate-rows" in esker("dump", "--help").stdout
    for shell in ["bash", "zsh", "fish"]:
        assert b"iso-times" in esker("completions", shell).stdout
