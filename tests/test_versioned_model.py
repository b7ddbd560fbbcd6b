"""Esker and versioned-hdf5 take turns on one file. Both then read every version as NumPy does."""

import esker
import esker.versioned
import h5py
import numpy as np
import pytest
import versioned_hdf5
from conftest import esker as program

SIDES = [(esker, esker.versioned), (h5py, versioned_hdf5)]
WORDS = np.array([b"", b"a", b"bc", b"ab", b"c", "é".encode()], object)
#: For each path: dtype, chunks, fill value and filters.
DATASETS = {
    "line": (np.dtype("i2"), (4,), -1, {}),
    "maps/cube": (np.dtype("f8"), (3, 2, 4), 0.5, {"compression": "gzip", "shuffle": True}),
    "maps/plane": (np.dtype("u1"), (2, 3), 0, {"compression": "lzf"}),
    "codes": (np.dtype("S2"), (3,), b"c", {}),
    "words": (h5py.string_dtype(), (2,), b"", {}),
}


def values(rng, path, shape):
    """Few distinct ones, so that chunks recur, and some hold only the fill value."""
    dtype, _, fill, _ = DATASETS[path]
    choices = WORDS.astype(dtype) if dtype.kind in "OS" else np.array([fill, 1, 2], dtype)
    if rng.random() < 0.5:
        return np.full(shape, choices[rng.integers(len(choices))], dtype)
    return np.asarray(choices[rng.integers(len(choices), size=shape)], dtype)


def index(rng, shape):
    def term(length):
        start, stop = sorted(rng.integers(length + 1, size=2).tolist())
        return slice(start, stop, int(rng.integers(1, 3))) if rng.random() < 0.6 else slice(None)

    key = [term(length) for length in shape]
    axis = int(rng.integers(len(shape)))
    key[axis] = [
        key[axis],
        int(rng.integers(shape[axis])),
        rng.permutation(shape[axis])[:3],
        rng.random(shape[axis]) < 0.5,
    ][rng.integers(4)]
    return tuple(key)


def edit(rng, group, model):
    """One random change to a staged version, and to its model: each path's values and attribute."""
    path = list(DATASETS)[rng.integers(len(DATASETS))]
    dtype, chunks, fill, filters = DATASETS[path]
    shape, kind = tuple(rng.integers(1, 10, len(chunks)).tolist()), rng.random()
    if path not in model:
        settings = {"dtype": dtype, "chunks": chunks, "fillvalue": None if dtype.hasobject else fill}
        data = values(rng, path, shape) if kind < 0.6 else None
        group.create_dataset(path, shape, data=data, **settings, **filters).attrs["mark"] = 0
        model[path] = np.full(shape, fill, dtype) if data is None else data.copy(), 0
        return
    array, mark = model[path]
    if kind < 0.08:
        del group[path], model[path]
    elif kind < 0.16:
        group[path].attrs["mark"] = mark + 1
        model[path] = array, mark + 1
    elif kind < 0.4:
        group[path].resize(shape)
        resized, both = np.full(shape, fill, dtype), tuple(map(slice, np.minimum(shape, array.shape)))
        resized[both] = array[both]
        model[path] = resized, mark
    else:
        key, array = index(rng, array.shape), array.copy()
        if np.size(array[key]):
            new = values(rng, path, np.shape(array[key]))[()]
            group[path][key] = array[key] = new
        model[path] = array, mark


def check(history, versions, parents, rng):
    assert sorted(history) == sorted(versions)
    for name, model in versions.items():
        group = history[name]
        assert group.attrs["prev_version"] == parents[name]
        assert {path for path in DATASETS if path in group} == set(model)
        for path, (array, mark) in model.items():
            key = tuple(slice(int(rng.integers(length)), None) for length in array.shape)
            assert group[path][...].tolist() == array.tolist(), (name, path)
            assert group[path][key].tolist() == array[key].tolist(), (name, path)
            assert group[path].attrs["mark"] == mark


@pytest.mark.parametrize("seed", range(6))
def test_esker_and_stock_take_turns_on_one_file(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "turns.h5"
    versions, parents = {}, {}
    for turn in range(14):
        library, versioned = SIDES[(turn + seed) % 2]
        options = {"memory_budget": int(rng.choice([0, 1 << 20])), "link_unchanged": seed % 3 == 0}
        with library.File(path, "a") as f:
            history = versioned.VersionedHDF5File(f, **options if library is esker else {})
            if len(versions) > 2 and rng.random() < 0.3:
                name = str(rng.choice(sorted(versions)))
                versioned.delete_versions(history, [name])
                above = parents.pop(name)
                parents = {child: above if parent == name else parent for child, parent in parents.items()}
                del versions[name]
                continue
            name, parent = f"v{turn}", str(rng.choice(sorted(versions))) if versions else ""
            model = dict(versions.get(parent, {}))
            with history.stage_version(name, parent) as group:
                for _ in range(rng.integers(1, 10)):
                    edit(rng, group, model)
            versions[name], parents[name] = model, parent or "__first_version__"

    for library, versioned in SIDES:
        for mode in ("r", "r+"):
            with library.File(path, mode) as f:
                check(versioned.VersionedHDF5File(f), versions, parents, rng)
    program("check", path)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("path", DATASETS)
def test_each_library_finds_the_chunks_that_the_other_stored(tmp_path, path, first):
    dtype, chunks, _, _ = DATASETS[path]
    shape, rows = tuple(2 * length + 1 for length in chunks), []
    data = (WORDS if dtype.kind in "OS" else np.arange(7))[np.arange(np.prod(shape)) % 5 + 1]
    for turn in (first, 1 - first):
        library, versioned = SIDES[turn]
        with library.File(tmp_path / "shared.h5", "a") as f:
            with versioned.VersionedHDF5File(f).stage_version(str(turn), "") as group:
                group.create_dataset(path, data=data.reshape(shape).astype(dtype), dtype=dtype, chunks=chunks)
            rows.append(len(f[f"_version_data/{path}/raw_data"]))
    assert rows[0] == rows[1] > 0


@pytest.mark.parametrize("changer", [0, 1])
def test_each_library_rewrites_the_others_versions(tmp_path, changer):
    data = np.arange(35).reshape(5, 7)
    library, versioned = SIDES[1 - changer]
    with library.File(tmp_path / "a.h5", "w") as f:
        history = versioned.VersionedHDF5File(f)
        with history.stage_version("a") as group:
            group.create_dataset("x", data=data, chunks=(2, 3))
        with history.stage_version("b"):
            pass
    with SIDES[changer][0].File(tmp_path / "a.h5", "r+") as f:
        SIDES[changer][1].modify_metadata(f, "x", chunks=(4, 4), dtype="f4", compression="gzip")
    with library.File(tmp_path / "a.h5", "r+") as f:
        history = versioned.VersionedHDF5File(f)
        with history.stage_version("c") as group:
            group["x"][0, 0] = 0.5
        for name, corner in [("a", 0), ("b", 0), ("c", 0.5)]:
            found = history[name]["x"]
            assert (found.dtype, found.chunks, found.compression) == ("f4", (4, 4), "gzip")
            assert found[...].ravel().tolist() == [corner, *range(1, 35)]
