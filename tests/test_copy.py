"""`esker copy` beside nccopy."""

import os
import pty
import resource
import shlex
import signal
import stat
import subprocess
import sys
import time

import h5py
import netCDF4
import numpy as np
import pytest
from conftest import ESKER, ROOT, corpus_files, corpus_id, esker, old, run, stock

OCEAN = ROOT / "examples" / "ocean.nc"

ENHANCED = """netcdf enhanced {
types:
  compound pair { short a; double b(2); }; int(*) ragged; byte enum sky { clear = 0, cloudy = 3 };
  opaque(3) blob; compound named { string name; pair p; };
dimensions: t = unlimited; u = unlimited; x = 1500; y = 4;
variables:
  float f(t, x); f:_FillValue = 1.f; f:_QuantizeBitGroomNumberOfSignificantDigits = 3; f:after = 1;
  double t(t); int shorter(t); shorter:_ChunkSizes = 4; int both(t, u);
  short big(x, y); big:_Endianness = "big"; big:_ChunkSizes = 1100, 4;
  double summed(x); summed:_Fletcher32 = "true"; summed:_Shuffle = "true";
  int64 packed(x, y); packed:_DeflateLevel = 2; packed:_Shuffle = "true"; packed:_ChunkSizes = 700, 3;
  uint zstd(x, y); zstd:_Filter = "32015,3"; zstd:_ChunkSizes = 1000, 4;
  int tiny(y); tiny:_DeflateLevel = 1; int compact(x, y); compact:_Storage = "compact";
  char text(x, y); string words(y); string word; pair pairs(x); ragged lists(y); sky skies(y); blob blobs(y);
  named names(y); int scalar; scalar:_Storage = "compact";
  pair :one = {1, {2, 3}}; string :many = "a", "", "c"; ragged :list = {1, 2}, {}; :empty = "";
data:
  f = %(x2)s; t = 1, 2, 3; shorter = 7; both = {1, 2}, {3, 4}; big = %(xy)s; summed = %(x)s; packed = %(xy)s;
  zstd = %(xy)s; tiny = 1, 2, 3, 4; compact = %(xy)s; text = "ab", "cdef"; words = "a", "", "long word";
  word = "w"; pairs = {1, {2, 3}}; lists = {1}, {}, {2, 3}; skies = clear, cloudy, clear, cloudy;
  blobs = 0x010203; names = {"n", {1, {2, 3}}}, {"", {1, {2, 3}}}, {"o", {0, {0, 0}}}, {"p", {4, {5, 6}}};
  scalar = 5;
group: g {
  dimensions: z = 3000;
  variables: float f(z); /pair inner(y);
  data: f = %(x2)s; inner = {4, {5, 6}};
  group: h { variables: int deep(z, y); data: deep = 1, 2, 3; }
}
group: other { variables: int f(y); data: f = 4, 3, 2, 1; }
}"""

PLAIN = """netcdf plain {
dimensions: t = unlimited; x = 1500; y = 4; odd = 3;
variables:
  double x(x); x:units = "m"; float grid(x, y); grid:_FillValue = -1.f; short odd(odd); char name(odd);
  int scalar; byte flags(t, odd); float series(t, x); double t(t); :title = "plain"; :levels = 1s, 2s, 3s;
data:
  x = %(x)s; grid = %(xy)s; odd = 1, 2, 3; name = "ab"; scalar = 9; flags = 1, 2, 3, 4, 5, 6;
  series = %(x2)s; t = 0, 1;
}"""


def generate(path, kind, cdl):
    counts = {"x": 1500, "x2": 3000, "xy": 6000}
    values = {name: ", ".join(str(n * 37 % 1001) for n in range(count)) for name, count in counts.items()}
    stock("ncgen", "-k", kind, "-o", path, input=(cdl % values).encode())
    return path


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    plain = {kind: generate(folder / f"{kind}.nc", kind, PLAIN) for kind in ["nc3", "nc6", "nc5", "nc7"]}
    return {**plain, "nc4": generate(folder / "nc4.nc", "nc4", ENHANCED), "ocean": OCEAN}


def dump(path, *flags, library=stock):
    lines = library("ncdump", "-n", "x", "-p", "9,17", *flags, path).stdout.splitlines()
    return [line for line in lines if b":_NCProperties" not in line]


def assert_as_nccopy(source, flags, folder, *dump_flags):
    ours, theirs = folder / "ours.nc", folder / "theirs.nc"
    stock("nccopy", *flags, source, theirs)
    esker("copy", "--verify", *flags, source, ours)
    signature = theirs.read_bytes()[:4]
    assert ours.read_bytes()[:4] == signature
    # `ncdump -s` fails on CDF-5, and no classic file has settings to show.
    special = [] if signature.startswith(b"CDF") else ["-s"]
    assert dump(ours, *special, *dump_flags) == dump(theirs, *special, *dump_flags)


def refusal(*arguments, **options):
    done = esker("copy", *arguments, check=False, **options)
    assert done.returncode in (1, 2) and not done.stdout
    (line,) = done.stderr.decode().splitlines()
    return line


EVERY_KIND = [
    *["", "-3", "-6", "-4", "-7", "-k cdf5", "-u", "-u -4", "-s", "-d 0", "-d 1", "-d5 -s", "-4 -3 -d 5"],
    *["-c x/600", "-c t/2,x/,y/2 -d 1", "-c x/10 -d 1", "-c x/10 -M 0", "-c grid:750,4", "-u -c /"],
    *["-c grid:compact -c x:contiguous", "-c grid: -d 1", "-c x/700 -c y/3", "-c series:0,100 -c t/2"],
    *["-F grid,307,9", "-F *,2|32015,3", "-F grid&/x,3 -F x,1,4 -7", "-3 -F grid,4,32,8", "-F none -d 5"],
    *["-V x,series", "-V grid -4", "-m 1k -h 2M -e 10 -r -w"],
]
ENHANCED_ONLY = [
    *["", "-d 0", "-d 5 -s", "-d 2 -s", "-d 3", "-u -d 1 -V f,big", "-M 0", "-M 100000", "-F none"],
    *["-c x/1200,y/3", "-c t/7,u/1 -d 1", "-c /g/f:2500", "-c big:1500,3 -c compact:", "-c /g/z/2600"],
    *[
        "-F f&big&zstd,307,1",
        "-F packed,none -d 4",
        "-F /g/f,32015,1",
        "-F zstd,1,1",
        "-V f,lists",
        "-V g/f,h/deep",
    ],
]


@pytest.mark.parametrize(
    ("kind", "flags"),
    [(kind, flags) for kind in ["nc3", "nc7"] for flags in EVERY_KIND]
    + [(kind, flags) for kind in ["nc6", "nc5", "ocean"] for flags in ["", "-3", "-d 5 -s"]]
    + [("ocean", "-d 5 -s -c time/2,k/5,j/10,i/10")]
    + [("nc4", flags) for flags in ENHANCED_ONLY],
)
def test_the_copy_dumps_as_nccopys_does(inputs, tmp_path, kind, flags):
    assert_as_nccopy(inputs[kind], shlex.split(flags), tmp_path)


@pytest.mark.parametrize(
    ("kind", "flags", "copied"),
    [
        ("nc3", "-v x,t", "x,t"),
        ("nc7", "-V t -v grid", "grid"),
        ("nc4", "-v f", "f"),
        ("nc4", "-g g", "g/f,inner"),
        ("nc4", "-g /,h -v deep,t", "deep,t"),
        ("nc4", "-G other", "other/f"),
        ("nc4", "-G g,/g/h", "deep,inner"),
    ],
)
def test_subsets_are_nccopys(inputs, tmp_path, kind, flags, copied):
    assert_as_nccopy(inputs[kind], flags.split(), tmp_path, "-v", copied)


def test_every_name_of_a_kind_is_nccopys(tmp_path):
    source = generate(tmp_path / "in.nc", "nc3", "netcdf x { variables: int a; }")
    names = "classic,nc3,1,64-bit offset,nc6,2,64-bit-offset,netCDF-4,nc4,3,netCDF4,hdf5,enhanced,nc7,4,5,nc5"
    names += ",netCDF-4 classic model,netCDF-4-classic,netCDF-4_classic,netCDF4_classic,hdf5-nc3,enhanced-nc3"
    for name in [*names.split(","), "64-bit-data", "64-bit data", "cdf5"]:
        assert_as_nccopy(source, ["-k", name], tmp_path)


def test_long_names_mean_the_same(inputs, tmp_path):
    short = "-4 -d 2 -s -c x/500 -M 0 -u -V grid,series -F x,none"
    long = "--netcdf4 --deflate 2 --shuffle --chunks x/500 --min-chunk-bytes 0 --fix-unlimited"
    long += " --only-variables grid,series --filter x,none --threads 3 --memory 20MiB"
    for name, flags in {"short": short, "long": long}.items():
        esker("copy", *flags.split(), inputs["nc3"], tmp_path / name)
    assert dump(tmp_path / "short", "-s") == dump(tmp_path / "long", "-s")


@pytest.mark.parametrize(
    ("cdl", "kind", "flags", "shown"),
    [
        (":title = 1;", "nc3", "-5", b'"cdf5"'),
        ("dimensions: x = 2; variables: uint64 a(x); data: a = 1, 2;", "nc5", "-d 1", b'"netCDF-4"'),
        ("dimensions: t = unlimited; variables: int a(t); data: a = 1, 2;", "nc4", "-c /", b'"chunked"'),
        (
            "dimensions: t = unlimited; variables: int a(t); a:_ChunkSizes = 9999; data: a = 1;",
            "nc4",
            "-u",
            b"a = 1",
        ),
        ("dimensions: t = unlimited; variables: int a(t);", "nc4", "-u", b"UNLIMITED"),
        ("variables: int a; data: a = 7;", "nc4", "-V /a", b"a = 7"),
    ],
)
def test_copies_on_which_nccopy_fails(tmp_path, cdl, kind, flags, shown):
    source, target = generate(tmp_path / "in.nc", kind, f"netcdf x {{ {cdl} }}"), tmp_path / "out.nc"
    assert stock("nccopy", *flags.split(), source, target, check=False).returncode != 0
    esker("copy", "--verify", *flags.split(), source, target)
    assert shown in b"".join(dump(target, "-s"))


def test_attributes_after_ncproperties_are_kept(tmp_path):
    source = generate(tmp_path / "in.nc", "nc3", 'netcdf x { :aNCProperties = "p"; :later = 1; }')
    source.write_bytes(source.read_bytes().replace(b"aNCProp", b"_NCProp"))
    esker("copy", "-4", source, tmp_path / "out.nc")
    assert b"\t\t:later = 1 ;" in dump(tmp_path / "out.nc")


def test_scale_offset_does_not_round_twice(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("v", data=np.sin(np.arange(100.0)), chunks=(7,), scaleoffset=2)
    esker("copy", tmp_path / "in.h5", tmp_path / "out.nc")
    assert values(tmp_path / "out.nc") == values(tmp_path / "in.h5")


def test_strings_in_hdf5_compounds_stay_whole(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["v"] = np.array([(b"whole", 7)], dtype=[("name", "S5"), ("n", "i4")])
    esker("copy", "--verify", tmp_path / "in.h5", tmp_path / "out.nc")
    assert b' v = {{"whole"}, 7} ;' in dump(tmp_path / "out.nc")


def test_a_filter_that_is_passed_over_is_a_warning(inputs, tmp_path):
    done = esker("copy", "-d", "1", "-F", "packed,32015,3", inputs["nc4"], tmp_path / "out.nc")
    assert b"warning" in done.stderr and b"packed" in done.stderr


APPEND = """
#include <netcdf.h>
int main(int argc, char **argv) {
    int file, series, added, x; size_t at[2] = {2, 1499}; float value = 42;
    return argc != 2 || nc_open(argv[1], NC_WRITE, &file) || nc_inq_varid(file, "series", &series)
        || nc_put_var1_float(file, series, at, &value) || nc_redef(file) || nc_inq_dimid(file, "x", &x)
        || nc_def_var(file, "added", NC_FLOAT, 1, &x, &added) || nc_put_att_text(file, series, "a", 1, "b")
        || nc_enddef(file) || nc_put_var1_float(file, added, at, &value) || nc_close(file);
}"""


@pytest.fixture(scope="module", params=["conda", "old"])
def append(request, tmp_path_factory):
    prefix, program = ROOT / ".oracles" / request.param, tmp_path_factory.mktemp("append") / "append"
    link = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lnetcdf"]
    run("cc", "-x", "c", "-", f"-I{prefix}/include", "-o", program, *link, input=APPEND.encode())
    return program


@pytest.mark.parametrize("flags", ["-3", "-6", "-5", "-4", "-7", "-d 5 -s", "-4 -d 1 -c t/4,x/700"])
def test_old_and_new_stock_libraries_read_and_append(inputs, tmp_path, append, flags):
    target = tmp_path / "out.nc"
    esker("copy", *flags.split(), inputs["nc3"], target)
    assert dump(target, library=old) == dump(inputs["nc3"], library=old)
    run(append, target)
    with netCDF4.Dataset(target) as after, netCDF4.Dataset(inputs["nc3"]) as before:
        assert after["series"][2, 1499] == after["added"][2] == 42
        assert np.array_equal(after["series"][:2], before["series"][:])


def test_the_old_library_reads_groups_and_types(inputs, tmp_path):
    esker("copy", "-d", "1", inputs["nc4"], tmp_path / "ours.nc")
    stock("nccopy", "-d", "1", inputs["nc4"], tmp_path / "theirs.nc")
    assert dump(tmp_path / "ours.nc", library=old) == dump(tmp_path / "theirs.nc", library=old)


def is_netcdf(path):
    with path.open("rb") as file:
        return file.read(3) == b"CDF" or path.suffix.startswith(".nc")


@pytest.mark.parametrize("path", [path for path in corpus_files() if is_netcdf(path)], ids=corpus_id)
def test_the_corpus_copies_to_equal_files(path, tmp_path):
    if stock("ncdump", path, check=False).returncode:
        pytest.skip("netCDF-C cannot read it")
    ours, theirs = tmp_path / "ours.nc", tmp_path / "theirs.nc"
    for flags in [[], ["-d", "5", "-s"]]:
        esker("copy", "--verify", *flags, path, ours)
        if stock("nccopy", *flags, path, theirs, check=False).returncode == 0 and h5py.is_hdf5(theirs):
            assert dump(ours, "-hs") == dump(theirs, "-hs")
        # ncdump knows every type, but is slow.
        read = dump if path.stat().st_size < 100_000 else values
        assert read(ours) == read(path)


def values(path):
    """Every variable as netCDF-C reads it."""

    def walk(group):
        for name, variable in group.variables.items():
            array = np.asarray(variable[...])
            yield (
                group.path,
                name,
                array.shape,
                (
                    array.astype(array.dtype.newbyteorder("=")).tobytes()
                    if array.dtype.kind in "iufS"
                    else repr(array.tolist())
                ),
            )
        for child in group.groups.values():
            yield from walk(child)

    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        return sorted(walk(file))


def make_maps(path, shape, chunks, **options):
    with netCDF4.Dataset(path, "w") as file:
        for name, length in zip("tyx", shape, strict=True):
            file.createDimension(name, length)
        file.createVariable("v", "i4", tuple("tyx"), chunksizes=chunks, **options)


def stored_chunks(path):
    with h5py.File(path) as file:
        v = file["v"].id
        offsets = [v.get_chunk_info(n).chunk_offset for n in range(v.get_num_chunks())]
        return {offset: v.read_direct_chunk(offset) for offset in offsets}


def test_unchanged_chunks_are_copied_as_they_are(tmp_path):
    source, target = tmp_path / "in.nc", tmp_path / "out.nc"
    make_maps(source, (5, 100, 90), (2, 64, 64), zlib=True, complevel=5)
    with netCDF4.Dataset(source, "a") as file:
        file["v"][:] = np.arange(45000).reshape(5, 100, 90) ** 2 % 977
    for flags in [[], ["-d", "5", "-s"]]:
        esker("copy", *flags, source, target)
        assert stored_chunks(target) == stored_chunks(source)


@pytest.mark.parametrize("flags", ["", "-d 1", "-c t/50,y/10,x/10 --memory 8M"])
def test_chunks_never_written_stay_so(tmp_path, flags):
    source, target = tmp_path / "in.nc", tmp_path / "out.nc"
    make_maps(source, (10**5, 10**4, 10**4), (1, 100, 100), fill_value=-5)
    with netCDF4.Dataset(source, "a") as file:
        file["v"][77777, 5, 5] = 1
    esker("copy", "--verify", *flags.split(), source, target, timeout=30)
    assert target.stat().st_size < 3_000_000
    with netCDF4.Dataset(target) as file:
        file.set_auto_mask(False)
        assert file["v"][77776:77778, 5, 5].tolist() == [-5, 1] and file["v"][0, 0, 0] == -5


PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


@pytest.mark.parametrize("flags", ["-c t/400,y/5,x/5", "-c t/400,y/5,x/5 -d 1 --threads 16", "-6", "-c /"])
def test_memory_stays_within_the_budget(tmp_path, flags):
    source, target = tmp_path / "in.nc", tmp_path / "out.nc"
    make_maps(source, (400, 300, 300), (1, 300, 300))
    expected = np.arange(400 * 300 * 300, dtype="i4").reshape(400, 300, 300)
    with netCDF4.Dataset(source, "a") as file:
        file["v"][:] = expected
    # The code of an unoptimised program takes 30 MB alone, and that of a released one 12.
    small, large = (
        int(run(sys.executable, "-S", "-c", PEAK, ESKER, "copy", "--memory", "40M", *rest, target).stdout)
        for rest in (["-d1", ROOT / "examples" / "ocean.nc"], [*flags.split(), source])
    )
    assert (large - small) * 1024 < 18e6
    with netCDF4.Dataset(target) as file:
        assert np.array_equal(file["v"][:], expected)
    assert sorted(os.listdir(tmp_path)) == ["in.nc", "out.nc"]
    source.unlink()
    target.unlink()


@pytest.fixture
def target(tmp_path):
    """A file that the test must leave as it is, and alone in its folder."""
    (tmp_path / "kept").mkdir()
    path = tmp_path / "kept" / "out.nc"
    path.write_bytes(b"as it was")
    yield path
    assert path.read_bytes() == b"as it was" and os.listdir(path.parent) == ["out.nc"]


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"plain text" * 99, "not a netCDF")]
)
def test_an_input_that_is_not_netcdf_is_named(tmp_path, target, content, cause):
    if content is not None:
        (tmp_path / "in.nc").write_bytes(content)
    line = refusal(tmp_path / "in.nc", target)
    assert "in.nc" in line and cause in line.split("in.nc")[1]


@pytest.mark.parametrize("kind", ["nc3", "nc5", "nc7", "nc4"])
def test_a_truncated_input_never_reads_as_zeros(inputs, tmp_path, target, kind):
    whole = inputs[kind].read_bytes()
    for length in [20, 200, len(whole) // 2, len(whole) - 5]:
        (tmp_path / "in.nc").write_bytes(whole[:length])
        assert "truncated" in refusal("-d", "1", tmp_path / "in.nc", target).split("in.nc")[1]


def test_a_damaged_chunk_is_named(tmp_path, target):
    source = tmp_path / "in.nc"
    make_maps(source, (2, 64, 64), (1, 64, 64), zlib=True)
    with netCDF4.Dataset(source, "a") as file:
        file["v"][:] = np.arange(8192).reshape(2, 64, 64)
    chunk = stored_chunks(source)[1, 0, 0][1]
    source.write_bytes(source.read_bytes().replace(chunk, chunk[:9] + bytes(len(chunk) - 9)))
    assert "in.nc: /v: " in refusal("-d", "0", source, target)
    assert "in.nc: /v: " in refusal("--verify", source, target)


@pytest.mark.parametrize(
    ("kind", "flags", "cause"),
    [
        ("nc3", "-c nowhere/3", 'no dimension "nowhere"'),
        ("nc3", "-c x", "DIMENSION/LENGTH"),
        ("nc3", "-c x/1,,y/1", "DIMENSION/LENGTH"),
        ("nc3", "-c x/0", "at least 1"),
        ("nc3", "-c x/ten", "not a chunk length"),
        ("nc3", "-c x/99999", "longer than dimension x"),
        ("nc3", "-c t/4000000000", "4 GiB"),
        ("nc3", "-c grid:5", "2 dimensions"),
        ("nc3", "-c grid:5,5", "longer than dimension y"),
        ("nc3", "-c nothing:5", 'no variable "nothing"'),
        ("nc3", "-F grid,12345", "filter 12345"),
        ("nc3", "-F grid,1,12", "deflate level"),
        ("nc3", "-F nothing,307", 'no variable "nothing"'),
        ("nc3", "-F grid", "VARIABLE,ID"),
        ("nc3", "-v x,nothing", 'no variable "nothing"'),
        ("nc3", "-g g", "no groups"),
        ("nc3", "-d 10", "--deflate"),
        ("nc3", "-k nc9", "nc7"),
        ("nc3", "--memory 512", "unit"),
        ("nc4", "-G h", "without its parent"),
        ("nc4", "-3", "cannot hold groups"),
        ("nc4", "-7 -G /", "cannot hold the user-defined type"),
    ],
)
def test_a_bad_request_is_named(inputs, target, kind, flags, cause):
    assert cause in refusal(*flags.split(), inputs[kind], target)


@pytest.mark.parametrize("flags", ["-3", "-4", "-d 1"])
def test_a_full_disk_leaves_the_target(target, flags):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    line = refusal(flags.replace(" ", ""), OCEAN, target, preexec_fn=limit)
    assert "out.nc" in line and "too large" in line


@pytest.fixture
def endless(tmp_path):
    """A file of 40 GB that takes no room."""
    with netCDF4.Dataset(tmp_path / "endless.nc", "w", format="NETCDF3_64BIT_DATA") as file:
        file.set_fill_off()
        file.createDimension("x", 10**5)
        file.createVariable("v", "f4", ("x", "x"))[-1, -1] = 1
    return tmp_path / "endless.nc"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_target(endless, target, number):
    def restore():
        signal.signal(number, signal.SIG_DFL)

    command = [ESKER, "copy", "-d", "1", endless, target]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        while len(os.listdir(target.parent)) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert b"interrupted" in process.communicate(timeout=30)[1]
    assert process.returncode == -number


def test_the_progress_bar_is_for_terminals_only(endless, tmp_path):
    assert esker("copy", OCEAN, tmp_path / "out.nc").stderr == b""
    ours, theirs = pty.openpty()
    command = [ESKER, "copy", "-d", "1", endless, tmp_path / "out.nc"]
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"copying" not in shown or b"%" not in shown:
            shown += os.read(ours, 1000)
        process.terminate()
    os.close(ours)


def test_a_file_is_copied_onto_itself_through_a_link_with_its_permissions(tmp_path):
    real, link = tmp_path / os.fsdecode(b"caf\xe9 1.nc"), tmp_path / "link.nc"
    real.write_bytes(OCEAN.read_bytes())
    real.chmod(0o640)
    link.symlink_to(real.name)
    esker("copy", "-d", "5", "-s", real, link)
    esker("copy", "-d", "1", "--verify", real, real)
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert dump(link) == dump(OCEAN) and len(os.listdir(tmp_path)) == 2


def test_a_new_file_follows_the_umask_and_a_dangling_link(tmp_path):
    (tmp_path / "link.nc").symlink_to("new.nc")
    esker("copy", OCEAN, tmp_path / "link.nc", umask=0o027)
    assert stat.S_IMODE((tmp_path / "new.nc").stat().st_mode) == 0o640


def test_only_files_are_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a file" in refusal(OCEAN, tmp_path / "pipe", timeout=30)
    assert "is a directory" in refusal(OCEAN, tmp_path)
    assert "missing/out.nc: No such file" in refusal(OCEAN, tmp_path / "missing" / "out.nc")
    assert os.listdir(tmp_path) == ["pipe"] and (tmp_path / "pipe").is_fifo()


def test_flags_may_come_between_the_files(tmp_path):
    esker("copy", OCEAN, "-d", "1", tmp_path / "a.nc", "-s")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["temp"].filters()["complevel"] == 1 and file["temp"].filters()["shuffle"]
    alone = esker("copy", tmp_path / "a.nc", check=False)
    assert alone.returncode == 2 and b"<OUTPUT>" in alone.stderr
