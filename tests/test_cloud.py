"""`--cloud` writes a paged file with its metadata first, which opens in one or two requests."""

import esker as ours
import fsspec
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import esker, stock
from other_readers import assert_read_alike, read
from test_remote import server  # noqa: F401
from test_repack import Comparison, write_everything

# ruff: noqa: F811


def make(path, variables, kind="NETCDF4", side=64):
    """As a model writes it: each variable's attributes and chunk index lie among the values of the others."""
    rng = np.random.default_rng(0)
    with netCDF4.Dataset(path, "w", format=kind) as f:
        for name, length in [("time", 8), ("y", side), ("x", side)]:
            f.createDimension(name, None if name == "time" else length)
            f.createVariable(name, "f8", (name,))[:] = np.arange(length)
        for n in range(variables):
            v = f.createVariable(f"v{n}", "f4", ("time", "y", "x"), zlib=True, chunksizes=(1, side, side))
            v.setncatts({f"note{k}": f"{n} {k}" for k in range(12)})
            if kind == "NETCDF4":
                v.setncattr_string("words", ["a", f"b{n}"])
            v[:] = rng.random((8, side, side))
    return path


def metadata(f):
    """All that a reader can learn without reading a value."""
    found = {}
    for name, d in f.items():
        notes = {key: str(value) for key, value in d.attrs.items() if "LIST" not in key}
        scales = [[scale.name for scale in axis.values()] for axis in d.dims]
        found[name] = d.shape, notes, scales, d.chunks and d.id.get_num_chunks()
    return found


def first_value(path):
    """Where the values begin, and the size of a page."""
    offsets = []
    with h5py.File(path) as f:
        for d in f.values():
            offsets.append(d.id.get_offset())
            if d.chunks:
                d.id.chunk_iter(lambda chunk: offsets.append(chunk.byte_offset))
        assert f.id.get_create_plist().get_file_space_strategy()[0] == h5py.h5f.FSPACE_STRATEGY_PAGE
        return min(filter(None, offsets)), f.id.get_create_plist().get_file_space_page_size()


def dumped(path):
    return stock("ncdump", "-nx", path).stdout


@pytest.mark.parametrize("command", ["copy", "repack"])
def test_all_metadata_comes_before_the_first_value(tmp_path, command):
    source, target = make(tmp_path / "a.nc", 20, side=48), tmp_path / "b.nc"
    esker(command, "--cloud", "--verify", source, target)
    esker("check", target)
    assert dumped(target) == dumped(source)
    assert {path.name for path in tmp_path.iterdir()} == {"a.nc", "b.nc"}
    (front, page), image = first_value(target), target.read_bytes()
    assert front % page == len(image) % page == 0
    (tmp_path / "front.nc").write_bytes(image[:front].ljust(len(image), b"\0"))
    with h5py.File(tmp_path / "front.nc", page_buf_size=page) as cut, h5py.File(target) as whole:
        assert metadata(cut) == metadata(whole)
        assert whole["v3"].id.read_direct_chunk((2, 0, 0))[1] in source.read_bytes()
    with netCDF4.Dataset(target, "a") as f:
        f["v0"][8] = 1
        f.createVariable("w", "i4", ("x",))[:] = 2
    esker("check", target)


@pytest.mark.parametrize("variables", [20, 60])
def test_opening_and_listing_takes_one_or_two_requests(server, tmp_path, variables):
    """With `-s`, this prints the requests and their bytes."""
    esker("copy", "--cloud", make(tmp_path / "plain.nc", variables), tmp_path / "cloud.nc")

    def with_esker(url):
        with ours.File(url) as f:
            return metadata(f)

    def with_h5py(url, **options):
        with fsspec.open(url, **options) as remote, h5py.File(remote, page_buf_size=16 << 20) as f:
            return metadata(f)

    readers = {
        "Esker": with_esker,
        "h5py": with_h5py,
        "h5py, blocks of 1 MiB": lambda url: with_h5py(url, block_size=1 << 20, cache_type="blockcache"),
        "h5py, its page buffer alone": lambda url: with_h5py(url, cache_type="none"),
    }
    for reader, read_with in readers.items():
        costs = []
        for name in ["plain.nc", "cloud.nc"]:
            server.log.clear()
            assert len(read_with(f"{server.url}/{name}")) == variables + 3
            fetches = [request.sent for request in server.log if request.method == "GET"]
            costs.append((len(fetches), sum(fetches), (tmp_path / name).stat().st_size))
        print(f"{variables} variables, {reader}: {costs[0]} became {costs[1]}")
        # The stock library reads the superblock and its extension in pieces, before it has a page buffer.
        assert costs[1][0] <= min(8 if "alone" in reader else 2, costs[0][0]), reader
        assert reader != "Esker" or costs[1][1] < costs[1][2] / 8


@pytest.mark.parametrize(("variables", "side"), [(0, 2), (1, 4), (40, 4), (3, 30), (3, 130), (1, 600)])
def test_a_file_does_not_swell(tmp_path, variables, side):
    source = make(tmp_path / "a.nc", variables, side=side)
    for name, flags in [("plain.nc", []), ("cloud.nc", ["--cloud"])]:
        esker("repack", *flags, source, tmp_path / name)
    assert (tmp_path / "cloud.nc").stat().st_size <= 1.06 * (tmp_path / "plain.nc").stat().st_size + 8192


def test_a_classic_file_becomes_netcdf4_unless_its_kind_is_given(tmp_path):
    source, target = make(tmp_path / "a.nc", 2, "NETCDF3_CLASSIC", 8), tmp_path / "b.nc"
    assert b"--cloud needs netCDF-4" in esker("copy", "--cloud", "-6", source, target, check=False).stderr
    esker("copy", "--cloud", source, target)
    assert stock("ncdump", "-k", target).stdout == b"netCDF-4 classic model\n"
    assert first_value(target) and dumped(target) == dumped(source)


def test_a_join_and_a_later_repack_have_their_metadata_first(tmp_path):
    source, target = make(tmp_path / "a.nc", 2, side=8), tmp_path / "b.nc"
    esker("copy", "--join", "--cloud", "--verify", source, source, target)
    with ours.File(target, "r+") as f:
        f["late"] = np.arange(5000)
        f["late"].attrs.update({f"a{n}": np.arange(500) for n in range(20)})
    esker("repack", "-F", "*,zstd", target)
    front, _ = first_value(target)
    assert target.read_bytes().rfind(b"FHDB") < front
    with ours.File(target) as f:
        assert f["v1"].shape == (16, 8, 8) and f["late"][4999] == 4999


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_a_repack_for_the_cloud_keeps_everything(tmp_path, libver):
    source, target = tmp_path / "a.h5", tmp_path / "b.h5"
    write_everything(source, libver, True)
    esker("repack", "--cloud", "--verify", *(["-L"] if libver == "latest" else []), source, target)
    esker("check", target)
    assert target.read_bytes()[:1024] == source.read_bytes()[:1024]
    with h5py.File(source) as first, h5py.File(target, page_buf_size=1 << 20) as second:
        Comparison(first, second)


def test_strings_that_are_values_do_not_come_first(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f["names"] = np.array([f"cell {n:060}" for n in range(20_000)], h5py.string_dtype())
        f["names"].attrs["kind"] = "an attribute's string"
    esker("repack", "--cloud", tmp_path / "a.h5")
    image, (front, _) = (tmp_path / "a.h5").read_bytes(), first_value(tmp_path / "a.h5")
    assert image.index(b"an attribute's string") < front <= 16384 and front < image.index(b"cell 0")


@pytest.mark.parametrize("user_block", [512, 8192, 1 << 18])
def test_a_user_block_is_whole_pages_so_that_the_stock_library_can_edit(tmp_path, user_block):
    path, values = tmp_path / "a.h5", np.arange(20_000.0)
    with h5py.File(path, "w", userblock_size=user_block) as f:
        for n in range(40):
            f.create_dataset(f"d{n}", data=values[: 100 * n + 100], chunks=(100,))
    esker("repack", "--cloud", "--verify", path)
    assert user_block % first_value(path)[1] == 0
    with h5py.File(path, "r+") as f:
        assert f.userblock_size == user_block
        f["small"], f["large"] = values[:5], values
    esker("check", path)


def test_a_page_is_fitted_again_if_the_metadata_just_misses(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as f:
        f.create_dataset("x", data=np.arange(60_000), chunks=(1,), maxshape=(None,))
    esker("repack", "--cloud", "-L", tmp_path / "a.h5", tmp_path / "b.h5")
    assert (tmp_path / "b.h5").stat().st_size <= 1.12 * (tmp_path / "a.h5").stat().st_size


def test_chunk_indexes_do_not_leave_pages_half_empty(tmp_path):
    """Only one node of a B-tree fits a page of 4 KiB."""
    with h5py.File(tmp_path / "a.h5", "w") as f:
        for n in range(100):
            f.create_dataset(f"d{n}", data=np.arange(4), chunks=(2,))
    for name, flags in [("plain.h5", []), ("cloud.h5", ["--cloud"])]:
        esker("repack", *flags, tmp_path / "a.h5", tmp_path / name)
    assert (tmp_path / "cloud.h5").stat().st_size <= 1.25 * (tmp_path / "plain.h5").stat().st_size


def test_netcdf_java_pyfive_and_the_oldest_hdf5_read_it(tmp_path):
    source, target = make(tmp_path / "a.nc", 3, side=40), tmp_path / "b.nc"
    esker("repack", "--cloud", source, target)
    assert_read_alike(read(target), read(source))
