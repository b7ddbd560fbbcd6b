"""The process's budget for decoded chunks, and requests that must cost no more than their job."""

import io
import os
import resource
from pathlib import Path

import esker
import h5py
import numpy as np
import pytest
from conftest import esker as program
from conftest import memory_cap
from processes import in_child

CHUNK, CHUNKS = 1 << 16, 16
VAST = 1 << 40


class Counted(io.BytesIO):
    count = 0

    def read(self, size=-1):
        self.count += 1
        return super().read(size)

    def readinto(self, buffer):
        self.count += 1
        return super().readinto(buffer)


class Shard:
    def __init__(self, **options):
        self.source = Counted()
        with h5py.File(self.source, "w") as f:
            f.create_dataset("x", data=np.ones((CHUNKS, CHUNK), "u1"), chunks=(1, CHUNK), compression="gzip")
        self.dataset = esker.File(self.source, **options)["x"]

    def reads(self):
        """Whether a look into every chunk goes to the file."""
        self.source.count = 0
        assert all(self.dataset[n, 5] == 1 for n in range(CHUNKS))
        return self.source.count > 0


def test_files_share_one_budget(monkeypatch):
    monkeypatch.setenv("ESKER_CACHE", "1.5MiB")
    first, second = Shard(), Shard(rdcc_nbytes=1 << 30)
    turns = [first, first, second, second, first, first]
    assert [shard.reads() for shard in turns] == [True, False] * 3


@pytest.mark.parametrize(
    ("limit", "rereads"), [(None, False), (4 * CHUNK, True), (0, True), (1 << 30, False)]
)
def test_rdcc_nbytes_bounds_a_file(limit, rereads):
    shard = Shard(rdcc_nbytes=limit)
    assert [shard.reads(), shard.reads()] == [True, rereads]


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="counts the bytes that Linux has read")
@pytest.mark.parametrize(("files", "rereads"), [(1.5, True), (2.5, False)])
def test_rdcc_nbytes_bounds_a_file_together_with_those_that_it_leads_to(tmp_path, files, rereads):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    values = np.random.default_rng(0).integers(0, 256, (2, CHUNKS, CHUNK), "u1")
    for name, part in zip("ab", values, strict=True):
        with h5py.File(tmp_path / name, "w") as f:
            f.create_dataset("x", data=part, chunks=(1, CHUNK), compression="gzip")
    with h5py.File(tmp_path / "master", "w") as f:
        f["link"] = h5py.ExternalLink("a", "x")
        layout = h5py.VirtualLayout((CHUNKS, CHUNK), "u1")
        layout[:] = h5py.VirtualSource("b", "x", (CHUNKS, CHUNK))
        f.create_virtual_dataset("view", layout)
    with esker.File(tmp_path / "master", rdcc_nbytes=int(files * CHUNKS * CHUNK)) as f:
        datasets = f["link"], f["view"]
        for _ in range(2):
            before = bytes_read()
            assert [[d[n, 5] for n in range(CHUNKS)] for d in datasets] == values[..., 5].tolist()
        assert (bytes_read() - before > CHUNK) == rereads


def test_a_budget_that_is_no_size_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("ESKER_CACHE", "plenty")
    with pytest.raises(ValueError, match="ESKER_CACHE"):
        Shard()


def with_little_memory(tmp_path, action, shape=(VAST,)):
    """What `action` gives for a dataset of `shape`, in a process that can grow by 1 GB."""

    def attempt():
        with open("/proc/self/statm") as status:
            memory_cap(int(status.read().split()[0]) * resource.getpagesize() + 10**9)()
        with esker.File(tmp_path / "a.h5", "w") as f:
            try:
                return action(f.create_dataset("d", shape, "u1", chunks=(1,) * (len(shape) - 1) + (1 << 16,)))
            except (MemoryError, OSError, ValueError) as error:
                return "refused" if "alloc" in str(error) or "memory" in str(error) else error

    return in_child(attempt)


BLOCKS = esker.MultiBlockSlice(stride=4, block=2)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda d: d[0, BLOCKS], "refused"),
        (lambda d: d[0:0, BLOCKS].shape, (0, VAST // 2)),
        (lambda d: d[d.regionref[0, BLOCKS]], "refused"),
        (lambda d: d.regionref.selection(d.regionref[:, BLOCKS]), (9, VAST // 2)),
        (lambda d: d.regionref.selection(d.regionref[[0, 1, 5], :]), (3, VAST)),
        (lambda d: d[d.regionref[[0, 1, 5], :]], "refused"),
        (lambda d: d.regionref[[0, 1, 5], ::2], "refused"),
        (lambda d: esker.VirtualSource(d)[0, BLOCKS].shape, (VAST // 2,)),
        (lambda d: next(d.iter_chunks()), (slice(0, 1, 1), slice(0, 1 << 16, 1))),
    ],
)
def test_a_vast_selection_is_never_listed(tmp_path, action, expected):
    assert with_little_memory(tmp_path, action, (9, VAST)) == expected


@pytest.mark.parametrize("chunks", [None, (3, 4), (1, 50)])
def test_blocks_and_chunk_slices_are_those_of_h5py(tmp_path, chunks):
    def results(library):
        with library.File(tmp_path / "a.h5", "w") as f:
            d = f.create_dataset("d", data=np.arange(2000).reshape(20, 100), chunks=chunks)
            for n, (stride, block) in enumerate([(3, 2), (9, 2), (8, 7)]):
                key = (
                    library.MultiBlockSlice(1, stride, None, block),
                    library.MultiBlockSlice(2, 13, 6, block),
                )
                yield d[key].tolist(), d[d.regionref[key]].tolist()
                d[key] = -d[key] - n
            yield d[...].tolist(), chunks and list(d.iter_chunks(np.s_[2:9, 7:61]))

    assert list(results(esker)) == list(results(h5py))


def test_one_value_spreads_over_more_blocks_than_fit_one_buffer(tmp_path):
    with esker.File(tmp_path / "a.h5", "w") as f:
        d = f.create_dataset("d", (5 * 1501,), "S4096", chunks=(64,), compression="lzf")
        d[esker.MultiBlockSlice(stride=5, block=3)] = b"x"
        assert d.astype("S1")[...].tolist() == [b"x", b"x", b"x", b"", b""] * 1501


@pytest.mark.parametrize("length", [1000, 2_200_000])
def test_blocks_are_read_from_a_virtual_dataset(tmp_path, length):
    values = (np.arange(length) % 251).astype("u1")
    with esker.File(tmp_path / "a.h5", "w") as f:
        layout = esker.VirtualLayout((length + 4,), "u1")
        layout[4:] = esker.VirtualSource(f.create_dataset("d", data=values))
        found = f.create_virtual_dataset("v", layout, fillvalue=255)[BLOCKS]
    assert np.array_equal(found, [255, 255, *values.reshape(-1, 4)[:, :2].ravel()])


def test_an_irregular_region_moves_as_runs(tmp_path):
    values = np.arange(1_100_000, dtype="u4")
    with h5py.File(tmp_path / "a.h5", "w") as f:
        d = f.create_dataset("d", data=values)
        space = d.id.get_space()
        space.select_hyperslab((0,), (1,), block=(7,))
        space.select_hyperslab((9,), (1,), block=(len(values) - 9,), op=h5py.h5s.SELECT_OR)
        f.attrs["region"] = h5py.h5r.create(f.id, b"d", h5py.h5r.DATASET_REGION, space)
    with esker.File(tmp_path / "a.h5", "r+") as f:
        found = f["d"][f.attrs["region"]]
        assert np.array_equal(found, np.delete(values, [7, 8]))
        f["d"][f.attrs["region"]] = found + 1
        assert np.array_equal(f["d"][...], values + ~np.isin(values, [7, 8]))


@pytest.mark.parametrize("chunks", [None, (2, 300)])
@pytest.mark.parametrize("dtype", ["S8", h5py.string_dtype()])
def test_a_union_that_is_no_grid_reads_and_writes(tmp_path, chunks, dtype):
    values, mask = np.arange(6000).reshape(6, 1000).astype("S8").astype(dtype), np.zeros((6, 1000), bool)
    with h5py.File(tmp_path / "a.h5", "w") as f:
        space = f.create_dataset("d", data=values, dtype=dtype, chunks=chunks).id.get_space()
        space.select_none()
        for top, left, rows, columns in [(0, 3, 3, 2), (1, 9, 4, 5), (2, 20, 4, 900), (0, 990, 2, 10)]:
            space.select_hyperslab((top, left), (1, 1), block=(rows, columns), op=h5py.h5s.SELECT_OR)
            mask[top : top + rows, left : left + columns] = True
        f.attrs["region"] = h5py.h5r.create(f.id, b"d", h5py.h5r.DATASET_REGION, space)
    with esker.File(tmp_path / "a.h5", "r+") as f:
        assert np.array_equal(f["d"][f.attrs["region"]], values[mask])
        f["d"][f.attrs["region"]] = values[mask] = values[mask][::-1].copy()
        assert np.array_equal(f["d"][...], values)


def test_check_holds_no_list_of_all_chunks(tmp_path):
    count = 500_000
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as f:
        plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        f.create_dataset("d", (count,), "u1", chunks=(1,), dcpl=plist, fill_time="never")
    done = program("check", tmp_path / "a.h5", preexec_fn=memory_cap(24 << 20, resource.RLIMIT_DATA))
    assert str(count) in done.stdout.decode().replace(",", "")
