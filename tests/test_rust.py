"""The Rust crate against stock h5py and netCDF4, its examples, and its packages."""

import json
import os
import subprocess
import tarfile
import time

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from conftest import ROOT, run, stock
from processes import in_child

SKY = {"Clear": -1, "partly cloudy": 300}
POINT = np.dtype([("flag", "u1"), ("x", "f8")])
STATION = np.dtype(
    [("id", "i2"), ("où", POINT), ("matrix", "f4", (2, 3)), ("code", h5py.string_dtype("utf-8", 5))]
)
REPORT = np.dtype(
    [
        ("sky", h5py.enum_dtype(SKY, "i2")),
        ("valid", "?"),
        ("note", h5py.string_dtype()),
        ("samples", h5py.vlen_dtype("i4")),
        ("wave", "c8"),
    ]
)
MATRIX = [[1, 2, 3], [4, 5, 6]]

# The same values as in crates/esker/tests/stock.rs.
SAMPLES = {
    "flags": np.array([True, False]),
    "halves": np.array([0.5, 65504], "f2"),
    "waves": np.array([1 - 2j, 0.25j]),
    "words": np.array(["Zürich", ""], h5py.string_dtype()),
    "codes": np.array(["éab".encode(), b"x"], h5py.string_dtype("utf-8", 4)),
    "lists": np.array([np.array([1, 2, 3], "i4"), np.array([], "i4")], h5py.vlen_dtype("i4")),
    "skies": np.array([300, -1], h5py.enum_dtype(SKY, "i2")),
    "points": np.array([(1, 0.5), (255, -1e300)], POINT),
    "stations": np.array([(1, (1, 0.5), MATRIX, b"ABCDE"), (-2, (1, 0.5), MATRIX, b"F")], STATION),
    "reports": np.array(
        [(-1, True, "é", np.array([7, 8], "i4"), 1 - 2j), (300, True, "", np.array([9], "i4"), 1 - 2j)],
        REPORT,
    ),
}
FILTERS = {
    "gzip": {"compression": 4, "shuffle": True, "fletcher32": True},
    "zstd": hdf5plugin.Zstd(3),
    "lz4": hdf5plugin.LZ4(),
    "lzf": {"compression": "lzf"},
    "bzip2": hdf5plugin.BZip2(9),
    "szip": {"compression": "szip", "compression_opts": ("nn", 8)},
    "blosc": hdf5plugin.Blosc("zstd", 5, hdf5plugin.Blosc.BITSHUFFLE),
    "bitshuffle_lz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "bitshuffle_zstd": hdf5plugin.Bitshuffle(cname="zstd", clevel=3),
    "scale_offset": {"scaleoffset": 0, "shuffle": True, "compression": 1},
}


@pytest.fixture(scope="session")
def programs():
    """The examples, and the Rust test that is the other end of the exchange."""
    command = "cargo build --workspace --locked --examples --test stock --message-format=json"
    messages = map(json.loads, run(*command.split(), cwd=ROOT).stdout.splitlines())
    built = [it for it in messages if it.get("executable") and "/crates/esker#" in it["package_id"]]
    return {it["target"]["name"]: it["executable"] for it in built}


def rust(programs, test, folder):
    env = os.environ | {"ESKER_EXCHANGE": str(folder)}
    done = run(programs["stock"], "--ignored", "--exact", test, env=env, check=False)
    assert b"ok. 1 passed" in done.stdout, done.stdout.decode() + done.stderr.decode()


def write_with_h5py(path):
    """Runs in a child, since it displaces the plugins of netCDF4's wheel, which h5py may have found first."""
    hdf5plugin.register(force=True)
    with h5py.File(path, "w") as f:
        for name, values in SAMPLES.items():
            f[name] = f.attrs[name] = values
        for name, settings in FILTERS.items():
            f.create_dataset(
                f"filters/{name}", data=np.arange(4000, dtype="i4") // 7, chunks=1000, **settings
            )
        grid = f.create_dataset("grid", (3, 3), "i1", maxshape=(None, 3), chunks=(1, 3), fillvalue=-1)
        grid[1:] = [[4, 5, 6], [7, 8, 9]]
        f.create_dataset("references", (2,), h5py.ref_dtype)[0] = grid.ref
        f.attrs["region"] = grid.regionref[1:, ::2]
        f["x"], f["100%b"] = [0.5, 1.5, 2.5], h5py.SoftLink("x")
        stack = h5py.VirtualLayout((3, 3), "f8")
        for at, names in enumerate([(".", "x"), ("absent.h5", "x"), (".", "100%%b")]):
            stack[at] = h5py.VirtualSource(*names, shape=(3,))
        f.create_virtual_dataset("stack", stack, fillvalue=-1)
        corners = h5py.VirtualLayout((2, 2), "i1")
        corners[:] = h5py.VirtualSource(".", "grid", shape=(3, 3))[1:, ::2]
        f.create_virtual_dataset("corners", corners)
        f["swapped"] = SAMPLES["points"].astype(POINT.newbyteorder(">"))
        external = [(path.with_suffix(".raw"), 8, h5py.h5f.UNLIMITED)]
        f.create_dataset("raw", data=np.arange(4000, dtype="i4") // 7, external=external)
        f["blobs"], f.attrs["blob"] = np.array([b"a\0b", b"cde"], "V3"), np.void(b"f\0")
        f["links/hard"] = grid
        f["links/soft"] = h5py.SoftLink("/grid")
        f["links/external"] = h5py.ExternalLink("samples.nc", "/points")


def write_with_netcdf4(path):
    with netCDF4.Dataset(path, "w", auto_complex=True) as f:
        f.createDimension("n", 2)
        f.createDimension("width", 4)
        point = f.createCompoundType(POINT, "Point")
        fields = [("id", "i2"), ("où", point.dtype), ("matrix", "f4", (2, 3)), ("code", "S5")]
        types = {
            "flags": f.createEnumType("i1", "bool", {"FALSE": 0, "TRUE": 1}),
            "waves": "c16",
            "words": str,
            "lists": f.createVLType("i4", "int_list"),
            "skies": f.createEnumType("i2", "Sky", SKY),
            "points": point,
            "stations": f.createCompoundType(np.dtype(fields), "Station"),
        }
        for name, datatype in types.items():
            values = SAMPLES[name]
            if values.dtype.names:
                values = values.astype(datatype.dtype_view)
            f.createVariable(name, datatype, "n")[:] = values.astype("i1") if name == "flags" else values
        f.createVariable("codes", "S1", ("n", "width"))[:] = SAMPLES["codes"].view("S1").reshape(2, 4)
        f.setncattr_string("words", list(SAMPLES["words"]))
        f.setncattr("points", SAMPLES["points"].astype(point.dtype))


def plain(value):
    """Nested lists, which compare without NumPy's broadcasting."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return [plain(part) for part in value] if isinstance(value, list | tuple) else value


def pipeline(dataset):
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(at) for at in range(settings.get_nfilters())]
    # Bitshuffle's first two parameters are its version.
    return [(id, values[2:] if id == 32008 else values) for id, _, values, _ in filters]


def test_rust_stores_what_h5py_stores(programs, tmp_path):
    rust(programs, "write_samples", tmp_path)
    in_child(write_with_h5py, tmp_path / "stock.h5")
    with h5py.File(tmp_path / "samples.h5") as ours, h5py.File(tmp_path / "stock.h5") as theirs:
        layouts = ["grid", "stack", "corners", "raw", "blobs"]
        for name in [*SAMPLES, *layouts, *(f"filters/{name}" for name in FILTERS)]:
            assert ours[name].id.get_type() == theirs[name].id.get_type(), name
            assert plain(ours[name][()]) == plain(theirs[name][()]), name
            assert pipeline(ours[name]) == pipeline(theirs[name]), name
        for name in SAMPLES:
            assert ours.attrs.get_id(name).get_type() == theirs.attrs.get_id(name).get_type(), name
            assert plain(ours.attrs[name]) == plain(theirs.attrs[name]), name
        assert ours["swapped"].dtype == theirs["swapped"].dtype
        assert plain(ours["swapped"][()]) == plain(SAMPLES["points"])
        grid, (first, null) = ours["grid"], ours["references"]
        assert (grid.fillvalue, grid.maxshape, grid.dims[1][0].name) == (-1, (None, 3), "/x")
        assert ours[first] == ours["links/hard"] == ours["links/soft"] == grid
        assert not null
        assert ours["named"].id.get_type().committed()
        assert ours["named"].dtype == ours["point"].dtype == POINT
        rows, unmapped = plain(grid[()]), [-2] * 3
        assert plain(ours["modules"][()]) == [[unmapped, row] for row in rows]
        assert plain(ours["turns"][()]) == [it for row in rows for it in (unmapped, row)]
        assert plain(ours["numbered"][()]) == rows * 2
        assert plain(grid[ours.attrs["region"]]) == [[4, 6], [7, 9]]
        assert plain(ours["links/external"][()]) == plain(SAMPLES["points"])


@pytest.mark.filterwarnings("ignore:WARNING.*unsupported")
def test_rust_stores_what_netcdf4_stores(programs, tmp_path):
    rust(programs, "write_samples", tmp_path)
    write_with_netcdf4(tmp_path / "stock.nc")
    with (
        netCDF4.Dataset(tmp_path / "samples.nc", auto_complex=True) as ours,
        netCDF4.Dataset(tmp_path / "stock.nc", auto_complex=True) as theirs,
    ):
        for name, variable in theirs.variables.items():
            assert repr(ours[name].datatype) == repr(variable.datatype), name
            assert plain(ours[name][:]) == plain(variable[:]), name
        for name in theirs.ncattrs():
            assert plain(ours.getncattr(name)) == plain(theirs.getncattr(name)), name
        assert ours["rounded"].quantization() == (2, "GranularBitRound")
        assert plain(ours["rounded"][:]) == [1.25, 7680]
        assert (ours["swapped"].endian(), plain(ours["swapped"][:])) == ("big", [1, -2])
    # netCDF4 cannot read a compound that holds strings, lists or enums, but netCDF-C can.
    dump = " ".join(stock("ncdump", tmp_path / "samples.nc").stdout.decode().split())
    assert dump.count('{Clear, TRUE, "é", {7, 8}, {1, -2}}') == 2, dump
    assert "opaque(2) opaque_2 ;" in dump
    assert "blob = 0XAB00 ;" in dump


def test_rust_reads_what_stock_wrote(programs, tmp_path):
    in_child(write_with_h5py, tmp_path / "samples.h5")
    write_with_netcdf4(tmp_path / "samples.nc")
    rust(programs, "check_samples", tmp_path)


PACKINGS = [
    {},
    {"_FillValue": 7},
    {"_FillValue": 7, "missing_value": 3},
    {"_FillValue": 7, "valid_range": [2, 90], "valid_min": 50},
    {"_FillValue": 7, "valid_min": 2, "valid_max": 90.0},
    {"_FillValue": 7, "valid_max": 90.1},
    {"_FillValue": -1, "_Unsigned": "true", "scale_factor": np.float32(0.1)},
    {"_FillValue": 7, "scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)},
    {"_FillValue": 7, "scale_factor": np.float32(0.01), "add_offset": 273.15},
    {"missing_value": 3, "scale_factor": 1 / 3},
    {"_FillValue": 7, "add_offset": -0.25},
]


@pytest.mark.filterwarnings("ignore:WARNING.*not used")
def test_masking_and_packing_follow_netcdf4(programs, tmp_path):
    with netCDF4.Dataset(tmp_path / "packed.nc", "w") as f:
        f.createDimension("n", 129)
        for dtype in ["i1", "u1", "i2", "u2", "i4", "f4", "f8"]:
            for number, attributes in enumerate(PACKINGS):
                # netCDF4 overflows when it packs an unsigned value of 32 bits.
                if "_Unsigned" in attributes and dtype not in ("i1", "i2"):
                    continue
                case, others = f.createGroup(f"{dtype}_{number}"), dict(attributes)
                fill = others.pop("_FillValue", None)
                for name in ["stored", "repacked", "expected"]:
                    case.createVariable(name, dtype, "n", fill_value=fill).setncatts(others)
                stored = case["stored"]
                stored.set_auto_maskandscale(False)
                stored[:128] = np.arange(-8, 120).astype(dtype)
                stored.set_auto_maskandscale(True)
                values = stored[:]
                floats = values if values.dtype.kind == "f" else values.astype("f8")
                case.createVariable("unpacked", floats.dtype, "n")[:] = floats.filled(np.nan)
                case.createVariable("mask", "u1", "n")[:] = np.ma.getmaskarray(values)
                case["expected"][:] = np.ma.masked_array(values.filled(0), values.mask)
    rust(programs, "unpack_and_repack", tmp_path)
    with netCDF4.Dataset(tmp_path / "packed.nc") as f:
        f.set_auto_maskandscale(False)
        for name, case in f.groups.items():
            assert plain(case["repacked"][:]) == plain(case["expected"][:]), name


def test_the_viewer_follows_the_detector(programs, tmp_path):
    path = tmp_path / "run é.h5"
    with subprocess.Popen([programs["detector"], path, "50"]) as detector:
        while detector.poll() is None and not (path.exists() and path.stat().st_size):
            time.sleep(0.01)
        lines = run(programs["viewer"], path, timeout=120).stdout.decode().splitlines()
    assert detector.returncode == 0
    with h5py.File(path) as f:
        frames, hits = f["entry/data/data"][()], f["entry/instrument/detector/hits"][()]
    energies = np.bincount(hits["frame"].astype(int), hits["energy_keV"])
    assert lines == [f"frame {at}: peak {frames[at].max()}, {energies[at]:g} keV" for at in range(50)]
    y, x = hits["pixel"].T
    assert plain(frames[hits["frame"], y, x]) == plain(hits["energy_keV"] * 125)


def test_the_climate_file_unpacks_in_netcdf4(programs, tmp_path):
    lines = run(programs["climate"], tmp_path / "sst.nc").stdout.decode().splitlines()
    with netCDF4.Dataset(tmp_path / "sst.nc") as f:
        days, sst = f["time"][:], f["sst"][:]
    assert (sst.shape, sst[0].mask.sum()) == ((12, 36, 72), 12 * 18)
    assert lines == [f"day {day:g}: {month.mean():.3f} K" for day, month in zip(days, sst, strict=True)]


def test_the_crate_and_all_that_it_needs_can_be_packaged(tmp_path):
    tree = "cargo tree --locked --package esker --edges normal --prefix none --format {p}"
    names = {line.split()[0] for line in run(*tree.split(), cwd=ROOT).stdout.decode().splitlines()}
    names = [name for name in names if name.startswith("esker")]
    command = ["cargo", "package", "--no-verify", "--allow-dirty", "--offline", "--target-dir", tmp_path]
    run(*command, *(f"--package={name}" for name in names), cwd=ROOT)
    packages = list((tmp_path / "package").glob("*.crate"))
    assert len(packages) == len(names)
    for package in packages:
        with tarfile.open(package) as archive:
            files = {it.name.split("/", 1)[1]: archive.extractfile(it).read() for it in archive}
        assert files["LICENSE-MIT"] == (ROOT / "LICENSE-MIT").read_bytes()
        assert files.keys() & {"README.md", "rust.md"}
        assert not [name for name, text in files.items() if name.endswith(".rs") and b'!("../../' in text]


def test_only_the_feature_remote_brings_the_network_libraries():
    tree = "cargo tree --locked --package esker --edges normal --prefix none"
    assert b"tokio" in run(*tree.split(), cwd=ROOT).stdout
    assert b"tokio" not in run(*tree.split(), "--no-default-features", cwd=ROOT).stdout
