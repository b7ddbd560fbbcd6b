"""What h5py's own tests leave out: other packages, other files, and cases that have hurt its users."""

import io
import os
import struct
import sys

import esker
import h5py
import hdf5plugin
import numpy as np
import pytest
from conftest import run

VALUES = np.arange(6000, dtype="i4").reshape(60, 100)
WRITTEN = [
    hdf5plugin.Zstd(clevel=5),
    hdf5plugin.LZ4(),
    hdf5plugin.BZip2(),
    hdf5plugin.Bitshuffle(),
    hdf5plugin.Bitshuffle(cname="zstd"),
    hdf5plugin.Blosc(),
    hdf5plugin.Blosc("zstd", 3, hdf5plugin.Blosc.BITSHUFFLE),
]


class Counting(io.BytesIO):
    reads = 0

    def readinto(self, buffer):
        self.reads += 1
        return super().readinto(buffer)


@pytest.mark.parametrize("plugin", WRITTEN, ids=lambda plugin: type(plugin).__name__)
def test_hdf5plugins_arguments_make_what_the_plugin_reads(tmp_path, plugin):
    with esker.File(tmp_path / "packed.h5", "w") as f:
        f.create_dataset("unpacked", data=VALUES, **plugin)
        f.create_dataset("passed", data=VALUES, compression=plugin)
    with h5py.File(tmp_path / "packed.h5") as f:
        for dataset in f.values():
            assert np.array_equal(dataset, VALUES) and dataset.filter_ids == (plugin.filter_id,)
            assert dataset.id.get_storage_size() < VALUES.nbytes * 1.02


def test_a_filter_that_is_only_read_takes_chunks_that_are_encoded_already(tmp_path):
    with h5py.File(tmp_path / "theirs.h5", "w") as f:
        source = f.create_dataset("x", data=VALUES, chunks=VALUES.shape, **hdf5plugin.Blosc2())
        options, (_, stored) = source._filters["32026"], source.id.read_direct_chunk((0, 0))
    with esker.File(tmp_path / "ours.h5", "w") as f:
        with pytest.raises(ValueError, match="only reads"):
            f.create_dataset("x", data=VALUES, **hdf5plugin.Blosc2())
        settings = {"compression": 32026, "compression_opts": options, "allow_unknown_filter": True}
        made = f.create_dataset("x", VALUES.shape, "i4", chunks=VALUES.shape, **settings)
        with pytest.raises(OSError, match="blosc2"):
            made[0] = 1
        made.id.write_direct_chunk((0, 0), stored)
    for library in (h5py, esker):
        with library.File(tmp_path / "ours.h5") as f:
            assert np.array_equal(f["x"], VALUES)


def test_hdf5plugin_imports_with_esker_in_h5pys_place(tmp_path):
    program = """
import sys, esker
sys.modules["h5py"] = esker
import h5py, hdf5plugin
with h5py.File(sys.argv[1], "w") as f:
    f.create_dataset("x", data=range(1000), **hdf5plugin.Zstd())
"""
    run(sys.executable, "-c", program, tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as f:
        assert list(f["x"]) == list(range(1000)) and f["x"].filter_ids == (hdf5plugin.ZSTD_ID,)


def test_a_group_says_what_it_tracks():
    def tracking(group):
        plist = group.id.get_create_plist()
        return plist.get_link_creation_order(), plist.get_attr_creation_order(), plist.get_obj_track_times()

    with esker.File.in_memory() as f, h5py.File.in_memory() as g:
        for options in [{"track_order": True}, {"track_order": True, "track_times": True}]:
            assert tracking(f.create_group(None, **options)) == tracking(g.create_group(None, **options))
        assert tracking(f) == (0, 0, False)


def test_a_prefix_says_where_one_datasets_other_files_are(tmp_path):
    for n in (1, 2):
        (tmp_path / str(n)).mkdir()
        with h5py.File(tmp_path / str(n) / "source.h5", "w") as f:
            f["x"] = [n] * 3
    with esker.File(tmp_path / "main.h5", "w") as f:
        layout = esker.VirtualLayout((3,), "i8")
        layout[:] = esker.VirtualSource("source.h5", "x", (3,))
        for n in (1, 2):
            f.create_dataset(f"raw {n}", data=[n] * 3, external="raw.bin", efile_prefix=f"${{ORIGIN}}/{n}")
            f.create_virtual_dataset(f"virtual {n}", layout)
    for library in (h5py, esker):
        with library.File(tmp_path / "main.h5") as f:
            for n in (1, 2):
                folder = str(tmp_path / str(n))
                assert list(f.require_dataset(f"raw {n}", (3,), "i8", efile_prefix=folder)) == [n] * 3
                assert list(f.require_dataset(f"virtual {n}", (3,), "i8", virtual_prefix=folder)) == [n] * 3
            assert list(f["virtual 1"]) == [0] * 3


def test_elink_mode_r_leaves_the_other_file_to_its_own_writer(tmp_path):
    with esker.File(tmp_path / "other.h5", "w") as f:
        f["group/x"] = 1
    with esker.File(tmp_path / "main.h5", "w") as f:
        f["external"] = esker.ExternalLink("other.h5", "/group")
        f["soft"] = esker.SoftLink("/external")
        found = f.get("soft/x", elink_mode="r")
        assert f.get("soft/missing", 7, elink_mode="r") == 7
        with esker.File(tmp_path / "other.h5", "r+") as other:
            other["group/x"][()] = 2
        assert (found[()], found.file.mode) == (1, "r")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("fill", [None, 5])
def test_scale_offset_keeps_integers_that_span_their_whole_range(tmp_path, dtype, fill):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    chunks = [
        [least, most, 0, 5],
        [least + 1, most, 1, 2],
        [least, most - 1, 1, 2],
        [most - 1, most, most, most],
    ]
    values = np.array(chunks, dtype).ravel()
    with esker.File(tmp_path / "scaled.h5", "w") as f:
        f.create_dataset("x", data=values, chunks=(4,), scaleoffset=0, fillvalue=fill)
    for library in (esker, h5py):
        with library.File(tmp_path / "scaled.h5") as f:
            assert np.array_equal(f["x"], values)


def lookup3(data):
    """The checksum of HDF5's metadata."""

    def turned(value, bits):
        return (value << bits | value >> 32 - bits) & 0xFFFFFFFF

    state = [0xDEADBEEF + len(data)] * 3
    for at in range(0, len(data), 12):
        words = struct.unpack("<3I", data[at : at + 12].ljust(12, b"\0"))
        state = [(value + word) % 2**32 for value, word in zip(state, words, strict=True)]
        a, b, c = state
        if at + 12 < len(data):
            for bits in (4, 6, 8, 16, 19, 4):
                a, b, c = b, (c + b) % 2**32, (a - c) % 2**32 ^ turned(c, bits)
            state = a, b, c
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - turned(b, bits)) % 2**32, a
    return b


def test_chunk_dimensions_are_written_in_the_fewest_bytes_and_read_in_eight(tmp_path):
    with esker.File(tmp_path / "narrow.h5", "w", libver="v110") as f:
        f.create_dataset("x", data=VALUES, chunks=(7, 9))
    # A layout message: version, class, flags, rank + 1, the width of a dimension, and the dimensions.
    assert bytes([4, 2, 0, 3, 1, 7, 9, 4]) in (tmp_path / "narrow.h5").read_bytes()

    with h5py.File(tmp_path / "wide.h5", "w", libver=("v110", "v110")) as f:
        address = h5py.h5o.get_info(f.create_dataset("x", data=VALUES, chunks=(7, 9)).id).addr
    image = bytearray((tmp_path / "wide.h5").read_bytes())
    assert image[address : address + 6] == b"OHDR\x02\x01"
    end = address + 8 + int.from_bytes(image[address + 6 : address + 8], "little")
    assert struct.pack("<I", lookup3(image[address:end])) == image[end : end + 4]
    messages, at = b"", address + 8
    while (kind := image[at]) != 0:
        size, flags = struct.unpack_from("<HB", image, at + 1)
        body, at = image[at + 4 : at + 4 + size], at + 4 + size
        if kind == 8:
            body = body[:4] + struct.pack("<B3Q", 8, *body[5:8]) + body[8:]
        messages += struct.pack("<BHB", kind, len(body), flags) + body
    rest = end - address - 8 - len(messages) - 4
    image[address + 8 : end] = messages + struct.pack("<BHB", 0, rest, 0) + bytes(rest)
    image[end : end + 4] = struct.pack("<I", lookup3(image[address:end]))
    with esker.File.in_memory(image) as f:
        assert f["x"].chunks == (7, 9) and np.array_equal(f["x"], VALUES)


@pytest.mark.parametrize("options", [{}, {"chunks": (100, 4)}, {"chunks": (100, 4), "compression": "gzip"}])
def test_every_other_row_by_a_list_costs_no_more_reads_than_there_are_chunks(options):
    values, image = np.arange(400_000).reshape(100_000, 4), Counting()
    with h5py.File(image, "w") as f:
        f.create_dataset("x", data=values, **options)
    with esker.File(image, "r+") as f:
        image.reads, listed = 0, list(range(0, 100_000, 2))
        assert np.array_equal(f["x"][listed], values[::2])
        assert image.reads < 100
        f["x"][listed] = values[::2] = -values[::2]
    with h5py.File(image) as f:
        assert np.array_equal(f["x"], values)


def test_a_dataset_can_grow_in_a_file_of_4_byte_lengths(tmp_path):
    sizes = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    sizes.set_sizes(4, 4)
    h5py.h5f.create(os.fsencode(tmp_path / "short.h5"), fcpl=sizes).close()
    with esker.File(tmp_path / "short.h5", "r+") as f:
        f.create_dataset("x", data=VALUES, maxshape=(None, 100))
    with h5py.File(tmp_path / "short.h5", "r+") as f:
        f["x"].resize(61, axis=0)
        assert np.array_equal(f["x"][:60], VALUES)


@pytest.mark.parametrize("maker", [h5py, esker])
@pytest.mark.parametrize("data", [None, range(6)])
def test_h5py_can_write_a_single_filtered_chunk_that_we_left_unwritten(tmp_path, maker, data):
    with maker.File(tmp_path / "one.h5", "w") as f:
        f.create_dataset("x", (6,), "i4", data, chunks=(6,), compression="gzip")
    with esker.File(tmp_path / "one.h5", "r+") as f:
        f["x"].resize((0,))
    with h5py.File(tmp_path / "one.h5", "r+") as f:
        f["x"].resize((5,))
        f["x"][:] = 7
    with h5py.File(tmp_path / "one.h5") as f:
        assert list(f["x"]) == [7] * 5


def test_one_element_follows_its_chunk_through_the_cache_and_through_edits(tmp_path):
    with esker.File(tmp_path / "points.h5", "w") as f:
        dataset, expected = (
            f.create_dataset("x", data=VALUES, chunks=(7, 9), compression="gzip"),
            VALUES.copy(),
        )
        for turn, point in enumerate([(0, 0), (1, 8), (59, 99), (58, 99), (7, 9), (0, 1)] * 2):
            assert dataset[point] == dataset[point] == expected[point]
            dataset[point] = expected[point] = -turn
            assert dataset[point] == -turn
            f.flush()


def test_latin_1_names_and_attributes_survive_an_edit(tmp_path):
    name = "température".encode("latin-1")
    with h5py.File(tmp_path / "old.h5", "w") as f:
        f.create_group(name).create_dataset(name, data=[1]).attrs[name] = b"\xb0C"
    with esker.File(tmp_path / "old.h5", "r+") as f:
        visited = []
        f.visit(visited.append)
        dataset = f[visited[1]]
        assert (list(f), dataset.name, dataset.parent.name) == ([name], b"/%s/%s" % (name, name), b"/" + name)
        assert dict(dataset.attrs) == {name: "\udcb0C"}
        assert repr(dataset)
        f.copy(dataset, name + b" 2")
        f.attrs[name] = b"\xb0C"
    with h5py.File(tmp_path / "old.h5") as f:
        assert f[name + b" 2"].attrs[name] == f.attrs[name] == "\udcb0C"


@pytest.mark.parametrize("name", [b"two words.h5", "é.h5".encode(), b"caf\xe9.h5", b"a:b%b?.h5"])
@pytest.mark.parametrize("spell", [bytes, os.fsdecode])
def test_any_path_opens_and_can_be_linked_to(tmp_path, name, spell):
    path = os.fsencode(tmp_path) + b"/" + name
    with esker.File(spell(path), "x") as f:
        f["x"] = 1
        assert f.filename == os.fsdecode(path)
    with esker.File(tmp_path / "main.h5", "w") as f:
        f["link"] = esker.ExternalLink(spell(name), "/x")
    for library in (h5py, esker):
        assert library.is_hdf5(spell(path))
        with library.File(tmp_path / "main.h5") as f:
            assert f["link"][()] == 1
            assert os.path.samefile(f["link"].file.filename, path)


@pytest.mark.parametrize("mode", ["r", "r+", "a", "x"])
@pytest.mark.parametrize("content", [None, b"", b"not HDF5" * 100, "folder", "missing folder"])
def test_what_is_no_hdf5_file_raises_what_h5py_raises(tmp_path, mode, content):
    def attempt(library):
        path = tmp_path / library.__name__
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif content == "folder":
            path.mkdir()
        elif content:
            path /= "inner.h5"
        try:
            library.File(path, mode).close()
        except OSError as error:
            assert library is h5py or str(path) in str(error)
            return type(error), error.errno

    assert attempt(esker) == attempt(h5py)


def test_an_image_goes_to_h5py_and_back():
    with esker.File.in_memory(userblock_size=512) as f:
        f["x"] = VALUES
        image = f.id.get_file_image()
    with h5py.File(io.BytesIO(image), "r+") as f:
        f["x"][0] = -1
        f.flush()
        image = f.id.get_file_image()
    with esker.File.in_memory(image) as f:
        assert (f["x"][0] == -1).all() and np.array_equal(f["x"][1:], VALUES[1:])


@pytest.mark.parametrize("deleted", ["other", "x"])
def test_expanding_references_passes_over_what_was_deleted(tmp_path, deleted):
    path = tmp_path / "file.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=[1, 2]).make_scale()
        for name in ["other", "data"]:
            file.create_dataset(name, data=[3, 4]).dims[0].attach_scale(file["x"])
        file["last"] = [5]
    with esker.File(path, "r+") as file:
        del file[deleted]
    with esker.File(path) as file, esker.File(tmp_path / "copy.h5", "w") as copy:
        file.copy("data", copy, expand_refs=True)
    with h5py.File(tmp_path / "copy.h5", "r+") as copy:
        assert list(copy["data"]) == [3, 4] and len(copy) == (1 if deleted == "x" else 2)
        if deleted == "other":
            scale = copy["data"].dims[0][0]
            copy["data"].dims[0].detach_scale(scale)
            assert list(scale) == [1, 2] and "REFERENCE_LIST" not in scale.attrs
