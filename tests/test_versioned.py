"""`esker.versioned` as a user meets it. test_versioned_model.py has it share files with versioned-hdf5."""

import datetime
import shutil
import signal
import sys

import esker
import h5py
import numpy as np
import pytest
import versioned_hdf5
from conftest import CORPUS, old, run
from conftest import esker as program
from esker.versioned import VersionedHDF5File, delete_versions, modify_metadata
from esker.versioned.replay import recreate_dataset, swap, tmp_group
from numpy.testing import assert_array_equal

CUBE = np.arange(7 * 8 * 9).reshape(7, 8, 9)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "versions.h5"


@pytest.fixture
def history(path):
    """With one version, whose dataset `x` holds `CUBE`."""
    with esker.File(path, "w") as f:
        history = VersionedHDF5File(f)
        with history.stage_version("a", timestamp=np.datetime64("2020-01-01")) as group:
            group.create_dataset("x", data=CUBE, chunks=(3, 3, 4), fillvalue=-1).attrs["units"] = "m"
        yield history


def stored_chunks(history, name="x"):
    stack = history.f[f"_version_data/{name}/raw_data"]
    return len(stack) // stack.chunks[0]


KEYS = [
    (),
    ...,
    -1,
    (1, 2, 3),
    (np.int8(2), ..., 0),
    np.s_[1:6:2, ::3],
    np.s_[::-1, 5:1:-2],
    np.s_[4:2],
    np.s_[None, 2, :, None],
    [5, 0, 3],
    np.s_[:, [-1, 2], 4:],
    np.s_[1, :, [7, 0]],
    np.s_[[0, 6, 3], :, [8, 1, 4]],
    np.ix_([1, 4], [7, 0, 3]),
    [],
    np.arange(7) % 3 == 0,
    CUBE % 11 == 0,
    (..., CUBE[0] % 5 == 0),
]


def test_every_index_reads_and_writes_as_in_numpy(history):
    for number, key in enumerate(KEYS):
        expected = CUBE.copy()
        assert_array_equal(history["a"]["x"][key], CUBE[key], strict=True)
        with history.stage_version(str(number), "a") as group:
            group["x"][key] = expected[key] = -CUBE[key]
            assert_array_equal(group["x"][key], expected[key], strict=True)
        assert_array_equal(history[0]["x"], expected)


@pytest.mark.parametrize("key", [7, (0, 0, 0, 0), [0, 7], 1.5, np.ones(3, bool), (..., ...)])
def test_a_bad_index_changes_nothing(history, key):
    with history.stage_version("b") as group, pytest.raises(IndexError):
        group["x"][key] = 1
    assert history.get_diff("x", "a", "b") == {}


def test_versions_are_found_by_name_offset_and_time(history):
    for name, parent, day in [("b", "a", 3), ("c", "b", 5), ("side", "a", 7)]:
        time = datetime.datetime(2020, 1, day, tzinfo=datetime.timezone.utc)
        with history.stage_version(name, parent, name != "side", time) as group:
            group.attrs["name"] = name
    assert (history.versions, history.current_version) == (["a", "b", "c", "side"], "c")
    keys = [None, 0, -1, "side", np.datetime64("2020-01-04"), np.datetime64("2020-01-05")]
    assert [history[key].attrs["name"] for key in keys] == ["c", "c", "b", "side", "b", "c"]
    for key, error in [(-3, IndexError), (1, IndexError), ("z", KeyError), (np.datetime64("2019"), KeyError)]:
        with pytest.raises(error):
            history[key]


def test_strings_that_join_alike_stay_distinct(history, path):
    for name, words in [("b", ["a", "bc"]), ("c", ["ab", "c"]), ("d", ["a", "bc"])]:
        with history.stage_version(name) as group:
            group.create_dataset("words", data=words, dtype=esker.string_dtype(), chunks=(2,))
    assert stored_chunks(history, "words") == 2
    history.f.close()
    with h5py.File(path) as f:
        found = [versioned_hdf5.VersionedHDF5File(f)[name]["words"].asstr()[:].tolist() for name in "bcd"]
    assert found == [["a", "bc"], ["ab", "c"], ["a", "bc"]]


@pytest.mark.parametrize(
    "data",
    [
        np.array([True, False, True]),
        np.array([1 + 2j, 0, np.nan], "c8"),
        np.array([1, 2, 3], ">i4"),
        np.array([0.0, -0.0, 1.5], "f2"),
        np.array([(1, b"ab"), (2, b""), (3, b"c")], [("n", "i2"), ("s", "S3")]),
    ],
)
def test_each_type_keeps_its_bytes(history, data):
    with history.stage_version("b") as group:
        group.create_dataset("y", data.shape, data.dtype, chunks=(1,))[1:] = data[1:]
    with history.stage_version("c") as group:
        group["y"][0] = data[0]
    assert (history["c"]["y"].dtype, history["c"]["y"][:].tobytes()) == (data.dtype, data.tobytes())


def test_an_exception_leaves_nothing_of_a_version(history, path):
    spilling = VersionedHDF5File(history.f, memory_budget=0)
    with pytest.raises(ZeroDivisionError), spilling.stage_version("b") as group:
        group["x"][...] = 5
        group.create_dataset("new/y", data=np.arange(5))
        raise ZeroDivisionError
    with pytest.raises(ValueError, match="abandoned"):
        group["x"]
    assert (history.versions, history.current_version, stored_chunks(history)) == (["a"], "a", 27)
    assert list(history.f["_version_data"]) == ["versions", "x"]


def test_a_killed_writer_leaves_whole_versions_for_stock(path):
    script = """if True:
        import os, sys, numpy, esker, esker.versioned
        history = esker.versioned.VersionedHDF5File(esker.File(sys.argv[1], "w"), memory_budget=0)
        with history.stage_version("a") as group:
            group["x"] = numpy.arange(10_000)
        with history.stage_version("b") as group:
            group["x"][::2] = 0
            history.f.flush()
            os.kill(os.getpid(), 9)
    """
    done = run(
        sys.executable,
        "-c",
        script,
        path,
        check=False,
    )
    assert done.returncode == -signal.SIGKILL
    with h5py.File(path, "r+") as f:
        history = versioned_hdf5.VersionedHDF5File(f)
        assert history.versions == ["a"]
        with history.stage_version("b") as group:
            group["x"][0] = 7
        assert history["b"]["x"][:].tolist() == [7, *range(1, 10_000)]


def test_a_transaction_holds_several_versions(history, path):
    with pytest.raises(ZeroDivisionError), history.f.transaction():
        with history.stage_version("b") as group:
            group["x"][0] = 0
        del history["a"]
        raise ZeroDivisionError
    with history.stage_version("c") as group:
        group["x"][0] = 0
    assert history.versions == ["a", "c"]
    assert_array_equal(history["a"]["x"], CUBE)
    assert_array_equal(history["c"]["x"][:2], [0 * CUBE[0], CUBE[1]])


def test_a_reader_keeps_its_versions_while_the_writer_deletes_them(history, path):
    with esker.File(path) as f:
        seen = VersionedHDF5File(f)
        for number in range(1, 4):
            before = history.current_version
            with history.stage_version(str(number)) as group:
                group["x"][...] = CUBE + 1000 * number
            delete_versions(history, before)
        held = seen[0]["x"]
        assert_array_equal(held, CUBE)
        f.refresh()
        with pytest.raises(RuntimeError, match="deleted"):
            held[...]
        assert seen.versions == ["3"]
        assert_array_equal(seen[0]["x"], CUBE + 3000)


@pytest.mark.parametrize("successor", ["b", "c"])
def test_the_handles_on_a_deleted_version_never_show_another(history, successor):
    with history.stage_version("b") as staged:
        staged["x"][...] = CUBE + 1000
    group, raw = history["b"], history.f["_version_data/versions/b/x"]
    datasets = [staged["x"], group["x"], raw, esker.Dataset(group["x"].id)]
    for dataset in datasets:
        assert_array_equal(dataset, CUBE + 1000)
    with pytest.raises(ZeroDivisionError), history.f.transaction():
        del history["b"]
        raise ZeroDivisionError
    assert_array_equal(raw, CUBE + 1000)

    del history["b"]
    with history.stage_version(successor) as new:
        new["x"][...] = CUBE + 2000
    assert "deleted" in repr(datasets[1])
    uses = [dataset.__array__ for dataset in datasets]
    uses.append(lambda: history.f.copy(raw, "copy"))
    with pytest.raises(OSError, match="deleted"):
        history.f["link"] = raw
    for use in [*uses, lambda: raw.__setitem__(0, 1), lambda: group["x"], lambda: dict(staged.attrs)]:
        with pytest.raises(ValueError, match="deleted"):
            use()
    assert_array_equal(history[successor]["x"], CUBE + 2000)


@pytest.mark.parametrize(
    "change", [lambda it: it.__delitem__("a"), lambda it: modify_metadata(it, "x", chunks=(2, 2, 2))]
)
def test_a_dataset_opened_by_its_path_ends_when_its_chunks_move(history, change):
    with history.stage_version("b") as group:
        group["x"][:3] = 7
    raw, expected = history.f["_version_data/versions/b/x"], group["x"][...]
    assert_array_equal(raw, expected)
    change(history)
    with pytest.raises(ValueError, match="open it again"):
        raw[...]
    assert_array_equal(group["x"], expected)


def test_a_dataset_is_virtual_once_it_is_committed(history):
    with history.stage_version("b") as group:
        new = group.create_dataset("y", data=[1, 2, 3], chunks=(2,))
        assert not new.is_virtual and not hasattr(new, "id")
    assert new.is_virtual and len(new.virtual_sources()) == 2
    assert new.id == history.f["_version_data/versions/b/y"].id


def test_a_committed_version_cannot_be_changed(history):
    group = history["a"]
    changes = [
        lambda: group["x"].__setitem__(0, 1),
        lambda: group["x"].resize((1, 1, 1)),
        lambda: group["x"].attrs.create("units", "km"),
        lambda: group.create_group("g"),
        lambda: group.__delitem__("x"),
    ]
    for change in changes:
        with pytest.raises(ValueError, match="already been committed"):
            change()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dtype": "f4"}, "earlier versions have int64"),
        ({"chunks": (1, 1, 1)}, "the chunks are"),
        ({"fillvalue": 3}, "fill value differs"),
        ({"compression": "gzip"}, "first version can choose its filters"),
    ],
)
def test_a_dataset_must_agree_with_its_earlier_versions(history, settings, message):
    with history.stage_version("b") as group, pytest.raises(ValueError, match=message):
        group.create_dataset("x", (2, 2, 2), **settings)
    assert_array_equal(history["b"]["x"], CUBE)


def test_get_diff_gives_what_stock_gives(history, path):
    with history.stage_version("b") as group:
        group["x"][4, 4, 4] = 0
        group["x"].resize((5, 8, 13))
        group["x"][0, 0, 12] = 1

    def plain(diff):
        return {
            repr(key.raw): [None if it is None else it.tolist() for it in pair] for key, pair in diff.items()
        }

    ours = plain(history.get_diff("x", "a", "b"))
    history.f.close()
    with h5py.File(path) as f:
        assert ours == plain(versioned_hdf5.VersionedHDF5File(f).get_diff("x", "a", "b"))


@pytest.mark.parametrize("through_file", [False, True])
def test_the_space_of_deleted_versions_is_used_again(history, path, through_file):
    rng, sizes = np.random.default_rng(0), []
    for number in range(8):
        with history.stage_version(str(number), "a") as group:
            group.create_dataset(f"big{number}", data=rng.random(1 << 17))
        delete_versions(history.f if through_file else history, str(number))
        sizes.append(path.stat().st_size)
    assert max(sizes) < sizes[0] + (1 << 20)
    assert list(history.f["_version_data"]) == ["versions", "x"]


def test_modify_metadata_changes_every_version(history):
    with history.stage_version("b") as group:
        group["x"].resize(9, axis=0)
    held = history["b"]["x"]
    modify_metadata(history, "x", chunks=(5, 5, 5), dtype="f4", fillvalue=np.nan, compression="gzip")
    assert (held.chunks, held.dtype, held.compression, held.attrs["units"]) == ((5, 5, 5), "f4", "gzip", "m")
    assert_array_equal(held, np.concatenate([CUBE, np.full((2, 8, 9), np.nan)]))
    assert_array_equal(history["a"]["x"], CUBE)


def test_old_versions_can_be_edited_through_a_temporary_group(history):
    other = tmp_group(history)
    recreate_dataset(history, "x", other, lambda dataset, _: dataset[...] * 2)
    swap(history, other)
    del history.f[other.name]
    assert_array_equal(history["a"]["x"], 2 * CUBE)


def test_a_handle_keeps_a_dataset_that_is_deleted_or_replaced(history):
    with history.stage_version("b") as group:
        old, attrs = group["x"], group["x"].attrs
        old[0, 0, 0] = 5
        del group["x"]
        group.create_dataset("x", (8, 8, 9), CUBE.dtype)[:7] = old[:]
        assert attrs["units"] == "m"
        group["p"], group["q"] = [1, 2], [3, 4, 5]
        group["p"], group["q"] = group["q"], group["p"]
        inner = group.create_dataset("g/d", data=[6, 7])
        del group["g"]
        group["g/d"] = [0.5]
        assert list(inner) == [6, 7]
    assert_array_equal(history["b"]["x"][:7].ravel(), [5, *CUBE.ravel()[1:]])
    assert [list(history["b"][name]) for name in ("p", "q", "g/d")] == [[3, 4, 5], [1, 2], [0.5]]
    assert_array_equal(old[1:], CUBE[1:])


def test_a_handle_outlives_a_deletion_that_is_rolled_back(history):
    with history.stage_version("b") as group:
        group["x"][...] = CUBE + 1000
    dataset = history["b"]["x"]
    with pytest.raises(ZeroDivisionError), history.f.transaction():
        del history["a"]
        assert_array_equal(dataset, CUBE + 1000)
        raise ZeroDivisionError
    assert_array_equal(dataset, CUBE + 1000)


def test_a_handle_follows_a_move(history):
    with history.stage_version("b") as group:
        inner = group.create_dataset("g/d", data=[6, 7])
        group.move("g", "h")
        inner[0] = 1
    assert list(history["b"]["h/d"]) == list(inner) == [1, 7]


def test_a_year_of_three_digits_comes_first(history):
    with history.stage_version("early", timestamp=np.datetime64("0900-01-01")):
        pass
    assert history[np.datetime64("1000-01-01")].name.endswith("/early")
    assert history[np.datetime64("9999-01-01")].name.endswith("/a")


def test_groups_and_attributes_belong_to_their_version(history):
    with history.stage_version("b") as group:
        group.create_group("g/h").attrs["n"] = 1
        group.move("x", "g/y")
        group["g/y"].attrs["units"] = "km"
    with history.stage_version("c") as group:
        del group["g/h"]
    assert [list(history[name].datasets()) for name in "abc"] == [["x"], ["g/y"], ["g/y"]]
    assert (history["b"]["g/h"].attrs["n"], list(history["c"]["g"])) == (1, ["y"])
    assert (history["a"]["x"].attrs["units"], history["c"]["g/y"].attrs["units"]) == ("m", "km")
    assert_array_equal(history["c"]["g/y"], CUBE)


@pytest.mark.parametrize("name", ["x", "new"])
def test_assigning_an_array_keeps_the_attributes_and_the_storage(history, name):
    with history.stage_version("b") as group:
        group.create_dataset("new", (1, 1, 1), "i8", chunks=(3, 3, 4), fillvalue=-1).attrs["units"] = "m"
        group[name] = CUBE[:2]
    found = history["b"][name]
    assert (found.attrs["units"], found.chunks, found.fillvalue) == ("m", (3, 3, 4), -1)
    assert_array_equal(found, CUBE[:2])


@pytest.mark.parametrize("name", ["versions", "versions/a", "./versions/b/c", "__tmp__"])
def test_a_dataset_cannot_take_the_layouts_own_names(history, name):
    with history.stage_version("b") as group:
        group["raw_data"] = [1]
    with history.stage_version("c") as group, pytest.raises(ValueError, match="forbidden"):
        group[name] = [1]
    with pytest.raises(KeyError):
        modify_metadata(history, "versions/b", chunks=(2,))


def test_any_name_survives_a_deletion(history):
    names = ["50%b é/x y", b"caf\xe9/x"]
    with history.stage_version("100% é", "") as group:
        for name in names:
            group.create_dataset(name, data=[1, 2], chunks=(1,))
    with history.stage_version("c") as group:
        for name in names:
            group[name][0] = 9
    del history["100% é"]
    found = {name: dataset[:].tolist() for name, dataset in history["c"].datasets().items()}
    assert found == {name: [9, 2] for name in names}


def test_a_huge_sparse_dataset_costs_what_is_written(history, path):
    with history.stage_version("b") as group:
        group.create_dataset("y", (10**9, 10**9), "i1", chunks=(10, 10), fillvalue=3)[-1, 5] = 1
    with history.stage_version("c") as group:
        group.move("y", "z")
    for found in (history["b"]["y"], history["c"]["z"]):
        assert found[-2:, 4:6].tolist() == [[3, 3], [3, 1]]
    assert (stored_chunks(history, "y"), stored_chunks(history, "z")) == (1, 1)
    history.f.close()
    assert program("diff", path, path, timeout=60).stdout == b""


@pytest.mark.parametrize("layout", [None, 2, 3])
def test_an_older_layout_reads_and_can_be_brought_up_to_date(path, layout):
    with h5py.File(path, "w") as f:
        with versioned_hdf5.VersionedHDF5File(f).stage_version("a") as group:
            group.create_dataset("words", data=["a", "bc"], dtype=h5py.string_dtype(), chunks=(2,))
        table, marks = f["_version_data/words/hash_table"], f["_version_data/versions"].attrs
        table[0] = (np.ones(32, "u1"), (0, 2))
        del marks["data_version"]
        marks.update({"data_version": layout} if layout else {})
    with esker.File(path, "r+") as f:
        history = VersionedHDF5File(f)
        assert (history.data_version_identifier, history["a"]["words"][1]) == (layout or 1, b"bc")
        if layout:
            with pytest.raises(ValueError, match="rebuild"), history.stage_version("b"):
                pass
        history.rebuild_hashtables()
        with history.stage_version("b") as group:
            group["words"][:] = ["a", "bc"]
        assert (history.data_version_identifier, stored_chunks(history, "words")) == (4, 1)


@pytest.mark.parametrize("source", sorted(CORPUS.glob("versioned-hdf5/*.h5")), ids=lambda it: it.name)
def test_public_files_read_as_with_stock_after_a_new_version(source, path):
    shutil.copyfile(source, path)
    with esker.File(path, "r+") as f:
        history = VersionedHDF5File(f)
        with history.stage_version("new") as group:
            for dataset in group.datasets().values():
                dataset.resize(len(dataset) + 1, axis=0)
        found = {f"{name}/{at}": it[...] for name in history for at, it in history[name].datasets().items()}
    with h5py.File(path) as f:
        for name, values in found.items():
            assert_array_equal(values, f["_version_data/versions"][name][...])
    assert found


def test_hdf5_1_10_reads_a_version(history, path):
    with history.stage_version("b") as group:
        group["x"][6, 7, 8] = 12345
    history.f.close()
    dump = old("h5dump", "-d", "/_version_data/versions/b/x", "-s", "6,7,7", "-c", "1,1,2", path)
    assert b"502, 12345" in dump.stdout
