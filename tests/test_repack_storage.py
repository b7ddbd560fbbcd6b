"""`esker repack` changes the filters and chunks that it is asked to, and nothing else."""

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import test_repack
from conftest import esker, stock

DEFLATE, SHUFFLE, FLETCHER32, SCALE_OFFSET, LZF, ZSTD = 1, 2, 3, 6, 32000, 32015


@pytest.fixture
def source(tmp_path):
    values = np.random.default_rng(0).random((300, 40)).cumsum(axis=0)
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f["g/é plain"], f["scalar"], f["empty"] = values.astype(">f4"), 1.5, np.zeros((0, 3))
        f.create_dataset("summed", data=values, chunks=(50, 7), compression=1, shuffle=True, fletcher32=True)
        f.create_dataset("rounded", data=values, chunks=(50, 40), scaleoffset=2)
        f.create_dataset("words", data=["a", "bb"] * 50, chunks=(10,), compression="lzf")
        f.create_dataset("sparse", (1000, 40), "i4", chunks=(10, 40), maxshape=(None, 40), fillvalue=7)[
            500
        ] = 1
        f.create_dataset("unwritten", (1 << 20, 1 << 20), "u1")
        f["table"] = np.array([(n, b"x") for n in range(99)], [("n", "i2"), ("s", "S3")])
    return tmp_path / "a.h5"


def repack(source, *flags, **options):
    """Gives each dataset's chunks and filters, and the warnings."""
    target, found = source.with_name("b.h5"), {}
    done = esker("repack", "--verify", *flags, source, target, **options)
    with h5py.File(source) as old, h5py.File(target) as new:
        for name in ["g/é plain", *(name for name in old if name != "g")]:
            assert (new[name].dtype, new[name].maxshape) == (old[name].dtype, old[name].maxshape)
            if name == "unwritten":
                assert new[name].id.get_storage_size() == 0
            else:
                np.testing.assert_array_equal(new[name][()], old[name][()])
            plist = new[name].id.get_create_plist()
            found[name] = new[name].chunks, [plist.get_filter(n)[0] for n in range(plist.get_nfilters())]
    return found, done.stderr.decode()


@pytest.mark.parametrize(
    ("flags", "filters"),
    [
        ("-d5 -s", [SHUFFLE, DEFLATE]),
        ("-F *,shuffle|zstd,3", [SHUFFLE, ZSTD]),
        ("-s -F *,lzf", [SHUFFLE, LZF]),
    ],
)
def test_a_filter_replaces_the_compressor_of_every_dataset_that_can_have_one(source, flags, filters):
    found, warnings = repack(source, *flags.split())
    assert found["g/é plain"] == ((300, 40), filters) and found["table"] == ((99,), filters)
    assert found["summed"] == ((50, 7), [*filters, FLETCHER32])
    assert found["rounded"] == ((50, 40), filters)
    assert found["scalar"] == found["empty"] == (None, []) and found["words"] == ((10,), [LZF])
    assert not warnings
    with h5py.File(source.with_name("b.h5")) as f:
        assert f["sparse"].id.get_num_chunks() == 1
        assert f["summed"].id.get_chunk_info(0).filter_mask == 0


def test_flags_that_name_datasets_leave_the_others_as_they_are(source):
    flags = (
        "-F",
        "/g/é plain&scalar,gzip,2",
        "-c",
        "rounded:300,1",
        "-c",
        "sparse:100,0",
        "-c",
        "table:compact",
    )
    found, warnings = repack(source, *flags)
    assert found["g/é plain"][1] == [DEFLATE] and found["summed"] == ((50, 7), [SHUFFLE, DEFLATE, FLETCHER32])
    assert found["rounded"] == ((300, 1), []) and found["sparse"] == ((100, 40), [])
    assert "/scalar is unchanged" in warnings
    found, _ = repack(source, "-c", "summed:contiguous")
    assert found["summed"] == (None, []) and found["rounded"] == ((50, 40), [SCALE_OFFSET])


def test_filters_and_chunks_can_be_taken_off(source):
    assert not any(filters for _, filters in repack(source, "-F", "none")[0].values())
    assert {name for name, (chunks, _) in repack(source, "-c", "/")[0].items() if chunks} == {
        "sparse",
        "words",
    }


def test_chunks_are_chosen_for_a_size_and_a_way_of_reading(source):
    found, _ = repack(source, "--chunk-for", "series", "--chunk-size", "10kB", "--memory", "1M")
    assert found["summed"] == ((300, 4), [SHUFFLE, DEFLATE, FLETCHER32]) and found["table"] == (None, [])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-F nothing,zstd", "there is no dataset"),
        ("-F g,zstd", "there is no dataset"),
        ("-F *,deflate,12", "level 12"),
        ("-F table,szip", "szip"),
        ("-c summed:5", "2 dimensions"),
        ("-c summed:301,1", "exceed its maximum shape"),
        ("-c sparse:contiguous", "can grow"),
        ("-c time/1", "there is no dimension"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(source, flags, words):
    before = source.read_bytes()
    done = esker("repack", *flags.split(), source, check=False)
    assert done.returncode and words in done.stderr.decode()
    assert source.read_bytes() == before


def test_a_lossy_filter_that_esker_only_reads_stays_or_is_replaced(tmp_path):
    with h5py.File(source := tmp_path / "a.h5", "w") as f:
        f.create_dataset(
            "g/é plain", data=np.sin(np.arange(4000.0)), chunks=(1000,), **hdf5plugin.Zfp(rate=8)
        )
    assert repack(source)[0]["g/é plain"] == ((1000,), [hdf5plugin.ZFP_ID])
    assert repack(source, "-d1")[0]["g/é plain"] == ((1000,), [DEFLATE])
    assert b"give -d or -F" in esker("repack", "-c", "g/é plain:10", source, check=False).stderr


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_nothing_but_the_storage_changes(tmp_path, monkeypatch, libver):
    source, target = tmp_path / "a.h5", tmp_path / "b.h5"
    test_repack.write_everything(source, libver, True)
    esker("repack", "--verify", "-F", "*,zstd", "-s", "--chunk-size", "200", source, target)
    monkeypatch.setattr(
        test_repack, "storage", lambda dataset: dataset.get_space().get_simple_extent_dims(True)
    )
    monkeypatch.setattr(test_repack, "stored_chunks", lambda dataset: bool(dataset.get_num_chunks()))
    with h5py.File(source) as first, h5py.File(target) as second:
        test_repack.Comparison(first, second)
        assert second["data"].chunks != first["data"].chunks


def test_a_netcdf_file_takes_chunks_by_dimension(tmp_path):
    source, target = tmp_path / "a.nc", tmp_path / "b.nc"
    with netCDF4.Dataset(source, "w") as f:
        for name, length in [("station", 60), ("time", 500)]:
            f.createDimension(name, length)
        f.createVariable("v", "f4", ("station", "time"))[:] = np.arange(30_000).reshape(60, 500)
        f.createVariable("name", str, ("station",))[3] = "Oslo"
    for flags, chunks in [("-c station/7", [7, 500]), ("--chunk-for series --chunk-size 4000", [2, 500])]:
        esker("repack", "-d3", *flags.split(), source, target)
        assert stock("ncdump", "-nx", target).stdout == stock("ncdump", "-nx", source).stdout
        with netCDF4.Dataset(target) as f:
            assert f["v"].chunking() == chunks and f["v"].filters()["complevel"] == 3


def test_verify_decodes_chunks_that_were_only_copied(tmp_path):
    with h5py.File(source := tmp_path / "a.h5", "w") as f:
        chunk = f.create_dataset("x", data=np.arange(5000), fletcher32=True).id.get_chunk_info(0)
    with source.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(b"damage")
    assert b"checksum" in esker("repack", "--verify", source, tmp_path / "b.h5", check=False).stderr
    assert not (tmp_path / "b.h5").exists()
