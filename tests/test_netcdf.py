"""esker.netcdf beside netCDF4-python: a script must see and leave the same with each."""

import datetime
import os
import pickle
import random
import sys

import esker.netcdf
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import STOCK, outcome, stock
from netcdf_comparison import FORMATS, LIBRARIES, assert_same, facts, shown

from bench.server import Server

pytestmark = pytest.mark.filterwarnings("ignore:WARNING", "ignore:endian", "ignore::RuntimeWarning")


def assert_alike(folder, script, format="NETCDF4", **options):
    """`script(file)` may yield what it sees. Each library then reads both files."""
    seen, paths = [], [folder / "ours.nc", folder / "theirs.nc"]
    for library, path in zip(LIBRARIES, paths, strict=True):
        with library.Dataset(path, "w", format=format, **options) as file:
            seen.append(list(script(file) or []))
    for number, pair in enumerate(zip(*seen, strict=True)):
        assert_same(*pair, f"result {number}")
    expected = facts(netCDF4, paths[1])
    for library, path in [(netCDF4, paths[0]), (esker.netcdf, paths[0]), (esker.netcdf, paths[1])]:
        assert_same(facts(library, path), expected, f"{library.__name__} reads {path.name}")


def random_index(rng, length):
    def end():
        return rng.choice([None, rng.randint(-length - 2, length + 2)])

    return rng.choice(
        [
            rng.randrange(-length, length),
            np.int16(rng.randrange(length)),
            slice(None),
            slice(end(), end(), rng.choice([None, 2, 3, -1, -2])),
            sorted(rng.sample(range(length), rng.randint(1, length))),
            np.array(rng.choices(range(-length, length), k=3)),
            np.array([rng.random() < 0.5 for _ in range(length)]),
        ]
    )


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_every_kind_of_index_reads_and_writes(tmp_path, format):
    shape = (4, 5, 6)

    def script(file):
        rng = random.Random(1)
        for name, length in zip("tyx", (None, 5, 6), strict=True):
            file.createDimension(name, length)
        variable = file.createVariable("v", "i4", tuple("tyx"), chunksizes=(2, 2, 4), fill_value=7)
        variable[:] = np.arange(120).reshape(shape)
        for _ in range(300):
            key = tuple(random_index(rng, length) for length in shape)
            key = rng.choice([key, key, key[:2], (..., key[2]), (key[0], ..., key[2])])
            yield (found := variable[key])
            if not isinstance(key[0], slice):
                variable[key] = rng.choice([rng.randrange(20), found + 1])

    assert_alike(tmp_path, script, format)


@pytest.mark.parametrize("format", FORMATS)
def test_writes_grow_an_unlimited_dimension(tmp_path, format):
    def script(file):
        file.createDimension("t"), file.createDimension("x", 2)
        first, second = file.createVariable("a", "f4", ("t", "x")), file.createVariable("b", "i2", "t")
        for key, value in [
            (slice(None), np.ones((2, 2))),
            (3, [4, 5]),
            (slice(4, None), np.zeros((2, 2))),
            ((slice(7, 9), 1), 6),
            ([9, 12], 8),
            (-1, 9),
            (slice(None), 3 * np.ones((1, 2))),
        ]:
            first[key] = value
            yield first.shape, second.shape, first[:], second[:], second[-1]

    assert_alike(tmp_path, script, format)


CONVENTIONS = [
    {},
    {"scale_factor": np.float32(0.5), "add_offset": np.float32(3)},
    {"scale_factor": 0.25},
    {"add_offset": 2.0, "missing_value": 4},
    {"scale_factor": np.float32(1), "add_offset": np.float32(0)},
    {"missing_value": [4, 5]},
    {"missing_value": 1.5},
    {"valid_min": 2, "valid_max": 5},
    {"valid_range": [1, 4], "missing_value": 2},
    {"_Unsigned": "true", "valid_max": 5},
    {"_Unsigned": "true", "scale_factor": 2.0},
    {"scale_factor": "text"},
]


@pytest.mark.filterwarnings("ignore:invalid scale_factor")
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i4", "f4", ">f8"])
def test_masking_and_scaling(tmp_path, dtype):
    def script(file):
        file.createDimension("x", 9)
        endian = "big" if ">" in dtype else "native"
        for number, (attributes, fill) in enumerate((a, f) for a in CONVENTIONS for f in (None, 3)):
            variable = file.createVariable(f"v{number}", dtype, "x", fill_value=fill, endian=endian)
            variable[:8] = np.arange(-1, 7).astype(dtype)
            variable.setncatts(attributes)
            for mask, scale, always in [(1, 1, 1), (1, 0, 0), (0, 1, 1), (0, 0, 1), (1, 1, 0)]:
                variable.set_auto_mask(mask), variable.set_auto_scale(scale), variable.set_always_mask(always)
                yield variable[:], variable[1:3], [variable[at] for at in (0, 2, 4, 5, 8)]
            # netCDF4-python swaps the bytes of a foreign default.
            yield variable.get_fill_value() if fill or endian == "native" else None
            if attributes.get("scale_factor") != "text":
                masked = np.ma.masked_array([6.0, 8.0, 10.0], [0, 1, 0])
                yield outcome(lambda v=variable, m=masked: v.__setitem__(slice(0, 3), m))

    assert_alike(tmp_path, script)


@pytest.mark.parametrize("format", FORMATS)
def test_attributes(tmp_path, format):
    values = [1, 2.5, "", "text", "é", b"raw", [1, 2], (0.5,), np.float32(3), np.arange(3, dtype=">i2")]
    values += [np.array([], "f4"), ["a", "b"], ["a"], np.uint8(200), True, None, np.ones((2, 2)), 1j]

    def script(file):
        for owner in (file, file.createVariable("v", "i4")):
            for number, value in enumerate(values):
                yield outcome(lambda: owner.setncattr(f"a{number}", value))  # noqa: B023
            owner.units = "K"
            owner.unit2 = "m"
            owner.renameAttribute("unit2", "scale")
            del owner.a2
            yield owner.__dict__, hasattr(owner, "a2"), getattr(owner, "units", None)
            yield outcome(lambda: owner.setncattr_string("strings", "one"))  # noqa: B023
            yield outcome(lambda: setattr(owner, "dimensions", 1))  # noqa: B023

    assert_alike(tmp_path, script, format)


def test_user_types_and_text(tmp_path):
    def script(file):
        file.createDimension("n", 3), file.createDimension("width", 4)
        inner = file.createCompoundType([("a", "i1"), ("b", "f8", (2,))], "inner")
        outer = file.createCompoundType([("name", "S3"), ("inner", inner.dtype), ("c", "u2")], "outer")
        table = file.createVariable("deep/down/table", outer, "n")
        rows = np.zeros(3, outer.dtype_view)
        rows["name"], rows["inner"]["b"], rows["c"] = ["a", "bc", "def"], 1.5, [1, 2, 3]
        table[:] = rows
        table.first = rows[:1]
        lists = file.createVariable("lists", file.createVLType("i2", "shorts"), "n")
        lists[1] = np.arange(4, dtype="i2")
        colours = file.createEnumType("u1", "colour", {"red": 1, "none": 255})
        colour = file.createVariable("colours", colours, "n", fill_value=255)
        colour[0] = 1
        strings = file.createVariable("strings", str, "n")
        strings[:2] = np.array(["é", "two"], object)
        letters = file.createVariable("letters", "S1", ("n", "width"))
        letters._Encoding = "utf-8"
        letters[:] = np.array(["ab", "é", "wxyz"])
        yield outcome(lambda: colour.__setitem__(1, 2)), outcome(lambda: lists.__setitem__(0, np.ones(2)))
        for variable in (table, lists, colour, strings, letters):
            yield variable[:], variable[1], variable[::-1], shown(variable)
        yield letters[:, :2], letters[:, [3, 2, 2, 0]], file["deep/down"].path, shown(file)

    assert_alike(tmp_path, script)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_complex_numbers(tmp_path, format):
    def script(file):
        file.createDimension("x", 3)
        variable = file.createVariable("z", "c16", "x")
        variable[:] = [1j, 2, 3 - 1j]
        yield variable.shape, variable.dtype, variable[:].tolist()

    assert_alike(tmp_path, script, format, auto_complex=True)


STORAGE = [
    {"zlib": True, "complevel": 2, "fletcher32": True},
    {"compression": "zlib", "shuffle": False, "chunksizes": (3, 64)},
    {"compression": "zstd", "complevel": -3},
    {"compression": "bzip2"},
    {"compression": "szip", "szip_coding": "ec", "szip_pixels_per_block": 16},
    *(
        {"compression": f"blosc_{name}", "blosc_shuffle": 2}
        for name in ["lz", "lz4", "lz4hc", "zlib", "zstd"]
    ),
    {"contiguous": True, "endian": "big"},
    {"least_significant_digit": 1},
    {"significant_digits": 2},
    {"significant_digits": 2, "quantize_mode": "GranularBitRound"},
    {"significant_digits": 5, "quantize_mode": "BitRound"},
]


def test_compression_and_quantization(tmp_path):
    def script(file):
        file.createDimension("y", 8), file.createDimension("x", 128)
        for number, options in enumerate(STORAGE):
            variable = file.createVariable(f"v{number}", "f4", ("y", "x"), **options)
            variable[:] = np.arange(128) // 8 * np.pi
            yield variable[:]

    assert_alike(tmp_path, script)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4_CLASSIC", "NETCDF4"])
def test_mistakes_raise_the_same_classes(tmp_path, format):
    def script(file):
        file.createDimension("x", 3)
        variable = file.createVariable("v", "f4", "x")
        with pytest.raises(RuntimeError):
            variable[3] = 1
        for mistake in [
            lambda: file.createDimension("x", 4),
            lambda: file.createDimension("a/b", 4),
            lambda: file.createVariable("v", "f4"),
            lambda: file.createVariable("w", "f4", "nope"),
            lambda: file.createVariable("w", "f2"),
            lambda: file.createVariable("w", "c8"),
            lambda: file.createVariable("w", "f4", "x", compression="nope"),
            lambda: file.renameVariable("nope", "w"),
            lambda: file["nope"],
            lambda: file.variables["nope"],
            lambda: file.nope,
            lambda: file.delncattr("nope"),
            lambda: variable[3],
            lambda: variable[[0, 3]],
            lambda: variable[0, 0],
            lambda: variable[0.5],
            lambda: variable[np.array([True])],
            lambda: variable.setncattr("_FillValue", 1),
            lambda: variable.getValue(),
            lambda: iter(file),
        ]:
            yield (found := outcome(mistake))
            assert issubclass(found, Exception)

    assert_alike(tmp_path, script, format)


def test_a_refused_variable_spoils_nothing(tmp_path):
    with esker.netcdf.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 64)
        for method in ["zlib", "bzip2", "blosc_lz4"]:
            with pytest.raises(RuntimeError, match="22"):
                file.createVariable("v", "f4", "x", compression=method, complevel=22)
        file.createVariable("v", "f4", "x")
    assert list(facts(netCDF4, tmp_path / "a.nc")["variables"]) == ["v"]


def test_opening_mistakes(tmp_path):
    (tmp_path / "text.nc").write_text("no netCDF at all\n" * 100)
    for name, mode in [("missing.nc", "r"), ("text.nc", "r"), ("text.nc", "x"), ("no/such.nc", "w")]:
        with pytest.raises(OSError, match=name):
            esker.netcdf.Dataset(tmp_path / name, mode)
    with pytest.raises(FileNotFoundError):
        esker.netcdf.Dataset(tmp_path / "missing.nc")
    with Server(tmp_path) as server, pytest.raises(OSError, match="OPeNDAP"):
        esker.netcdf.Dataset(f"{server.url}/thredds/dodsC/ocean.nc")
    with pytest.raises(ValueError, match="MPI"):
        esker.netcdf.Dataset(tmp_path / "new.nc", "w", parallel=True)


@pytest.mark.parametrize("format", FORMATS)
def test_files_in_memory(tmp_path, format, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for writer, reader in [LIBRARIES, LIBRARIES[::-1]]:
        file = writer.Dataset("unseen.nc", "w", format=format, memory=1024)
        file.createDimension("x", 3)
        file.createVariable("v", "i2", "x")[:] = [1, 2, 3]
        with reader.Dataset("unseen.nc", memory=bytes(file.close()) + bytes(512)) as found:
            assert (found.data_model, found["v"][:].tolist()) == (format, [1, 2, 3])
    for persist in (False, True):
        with esker.netcdf.Dataset("diskless.nc", "w", format=format, diskless=True, persist=persist) as file:
            file.title = "kept"
        assert os.listdir() == ["diskless.nc"] * persist


def test_many_files_as_one(tmp_path):
    for number, units in enumerate(["days since 2000-1-1", "days since 2000-2-1", "hours since 2000-3-1"]):
        with netCDF4.Dataset(tmp_path / f"{number}.nc", "w", format="NETCDF4_CLASSIC") as file:
            file.title = f"part {number}"
            file.createDimension("t"), file.createDimension("x", 3)
            file.createVariable("x", "i4", "x")[:] = [1, 2, 3]
            file.createVariable("t", "i4", "t").setncatts({"units": units, "calendar": "standard"})
            file["t"][:] = range(number + 2)
            variable = file.createVariable("v", "i2", ("t", "x"), fill_value=4)
            variable.scale_factor = 0.5
            variable[:] = np.arange(3 * number + 6).reshape(-1, 3)

    def seen(library):
        with library.MFDataset(str(tmp_path / "*.nc"), check=True) as file:
            variable, times = file["v"], library.MFTime(file["t"])
            yield file.title, list(file.variables), len(file.dimensions["t"]), variable.shape, file["x"][:]
            for key in [..., 3, (-1, 1), slice(1, 8, 3), ([8, 0, 3], slice(1, None)), (slice(2), [0, 2])]:
                yield variable[key]
            yield variable[:0], variable[:, :0], variable[np.zeros(9, bool)], file["t"][3:1]
            yield times[:].tolist(), library.num2date(times[:], times.units).tolist()
            yield library.date2index(datetime.datetime(2000, 2, 2), times)

    assert_same(*(list(seen(library)) for library in LIBRARIES))
    joined = esker.netcdf.MFDataset(sorted(tmp_path.iterdir()))
    assert_same(pickle.loads(pickle.dumps(joined))["v"][::-1], joined["v"][:][::-1])


@pytest.mark.filterwarnings("ignore")
def test_an_empty_part_of_joined_files_has_the_dtype_that_it_has_in_netcdf4(tmp_path):
    paths = [str(tmp_path / f"{number}.nc") for number in range(2)]
    for path, scale, step in zip(paths, [np.float32(0.5), 0.25], ["days", "hours"], strict=True):
        with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
            file.createDimension("t"), file.createDimension("x", 2)
            file.createVariable("t", "i4", "t")[:] = [0, 1]
            file["t"].setncatts({"units": f"{step} since 2000-01-01", "calendar": "standard"})
            file.createVariable("v", "i2", ("t", "x")).scale_factor = scale
            file["v"][:] = [[1, 2], [3, 4]]
            file.createVariable("s", "S1", ("t", "x"))._Encoding = "ascii"
            file["s"][:] = np.array(["ab", "c"], "S2")

    def seen(library):
        with library.MFDataset(paths, master_file=paths[1]) as file:
            keys = [np.s_[:0], np.s_[3:1], np.s_[0, :0], np.s_[3, :0], np.s_[:, :0], np.s_[[3, 0], :0]]
            yield {f"{name} {key}": file[name][key] for name in "vs" for key in keys}
            yield library.MFTime(file["t"])[:0]

    assert_same(*(list(seen(library)) for library in LIBRARIES))


def test_strings_as_characters():
    for texts in (np.array(["ab", "c"], "S4"), np.array(["é", "xyz"])):
        encoding = "ascii" if texts.dtype.kind == "S" else "utf-8"
        ours, theirs = (library.stringtochar(texts, encoding, 4) for library in LIBRARIES)
        assert_same(ours, theirs)
        assert_same(*(library.chartostring(ours, encoding) for library in LIBRARIES))
    assert_same(*(library.stringtoarr("ab", 4) for library in LIBRARIES))


def test_cdl_both_ways(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(STOCK / "bin"), prepend=os.pathsep)
    (tmp_path / "a.cdl").write_text("netcdf a { dimensions: x = 2 ; variables: int v(x) ; data: v = 1, 2 ; }")
    with esker.netcdf.Dataset.fromcdl(tmp_path / "a.cdl", mode="r") as file:
        assert file.tocdl(data=True) == stock("ncdump", "-s", tmp_path / "a.nc").stdout.decode()


def test_the_programs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with netCDF4.Dataset("in.nc", "w", format="NETCDF4_CLASSIC") as file:
        file.createDimension("t"), file.createDimension("x", 2)
        file.createVariable("t", "f8", "t")[:] = np.arange(7) / 3
        packed = file.createVariable("packed", "i2", ("t", "x"), fill_value=2)
        packed[:] = np.arange(14).reshape(7, 2)
        packed.setncatts({"scale_factor": 0.5, "add_offset": 1.0})
    for command in [
        "nc4tonc3 -o --chunk=3 in.nc out.nc",
        "nc3tonc4 -o --quiet=1 --unpackshort=0 --classic=0 in.nc out.nc",
        "nc3tonc4 -o --vars=t,packed --quantize=t=1 --istart=1 --istop=5 --chunk=3 in.nc out.nc",
        "ncinfo -v packed in.nc",
    ]:
        monkeypatch.setattr(sys, "argv", command.split())
        seen = []
        for library in LIBRARIES:
            capsys.readouterr()
            getattr(library.utils, sys.argv[0])()
            printed = capsys.readouterr().out.splitlines()[1:]
            seen.append(printed if sys.argv[0] == "ncinfo" else facts(netCDF4, "out.nc"))
        assert_same(*seen, command)


def test_an_index_as_hyperslabs():
    rng, shape = random.Random(2), (4, 5, 6)
    for _ in range(100):
        key = tuple(random_index(rng, length) for length in shape)
        ours, theirs = (library.utils._StartCountStride(key, shape)[1] for library in LIBRARIES)
        assert esker.netcdf.utils._out_array_shape(ours) == netCDF4.utils._out_array_shape(theirs)


def test_what_the_peer_leaves_out_is_left_out_with_a_warning(tmp_path):

    with h5py.File(tmp_path / "odd.h5", "w") as file:
        file["a"] = np.zeros(2, [("text", "S5"), ("number", "f4")])
        for name, length in [("b", 3), ("c", 4)]:
            h5py.h5d.create(file.id, name.encode(), h5py.h5t.STD_B8LE, h5py.h5s.create_simple((length,)))
        lists = h5py.h5t.vlen_create(h5py.h5t.STD_B8LE)
        h5py.h5d.create(file.id, b"c2", lists, h5py.h5s.create_simple((6,)))
        file["d"] = np.ones(5)
    assert_same(*(facts(library, tmp_path / "odd.h5") for library in LIBRARIES))
    with esker.netcdf.Dataset(tmp_path / "odd.h5") as file, pytest.warns(match="'a' has unsupported"):
        assert list(file.variables) == ["d"]
