"""Esker and h5py take turns on one file, and must do what h5py alone does to another."""

import random
import shutil

import esker
import h5py
import numpy as np
import pytest
from conftest import corpus_files, corpus_id, stock
from conftest import esker as program

TYPES = ["<i4", ">f8", "u1", "S5", np.dtype([("a", "<i2"), ("b", "<f4")]), h5py.string_dtype()]


def values(rng, dtype, shape):
    numbers = np.random.default_rng(rng.getrandbits(32)).integers(0, 99, shape)
    if np.dtype(dtype).kind in "OS":
        return np.asarray(numbers).astype("S5").astype(dtype)
    return np.asarray(numbers).astype(dtype)


def members(f):
    found = {"/": f}
    f.visititems(found.__setitem__)
    return found


def create(rng, group, name):
    shape = tuple(rng.randint(1, 9) for _ in range(rng.randint(0, 3)))
    dtype, options = rng.choice(TYPES), {"track_order": rng.random() < 0.3}
    if shape and rng.random() < 0.75:
        options["chunks"] = tuple(rng.randint(1, n) for n in shape)
        options["maxshape"] = tuple(rng.choice([n, n + 400, None]) for n in shape)
        options["compression"] = rng.choice([None, "gzip", "lzf"])
    if dtype in ("<i4", ">f8") and rng.random() < 0.5:
        options["fillvalue"] = 7
    data = values(rng, dtype, shape) if rng.random() < 0.6 else None
    group.create_dataset(name, shape, dtype, data, **options)


def edit(rng, f):
    """One random operation, which depends only on `rng` and on what the file holds."""
    found = members(f)
    path = rng.choice(sorted(found))
    groups = sorted(p for p, member in found.items() if not hasattr(member, "shape"))
    member, group, name = found[path], found[rng.choice(groups)], f"n{rng.getrandbits(40):x}é"
    kind = rng.choice(
        ["create"] * 3 + ["attributes", "write", "resize"] * 3 + ["group", "links", "delete", "move"]
    )
    if kind == "create":
        create(rng, group, name)
    elif kind == "group":
        group.create_group(name, track_order=rng.random() < 0.5)
    elif kind == "links":
        for n in range(rng.choice([1, 30])):
            group[f"{name}{n}"] = (
                h5py.SoftLink("/nowhere") if isinstance(f, h5py.File) else esker.SoftLink("/nowhere")
            )
        if path not in groups:
            group[name] = member
    elif kind == "attributes":
        for _ in range(rng.choice([1, 12])):
            key = f"a{rng.randrange(20)}"
            if key in member.attrs and rng.random() < 0.4:
                del member.attrs[key]
            else:
                member.attrs[key] = rng.choice([rng.random(), name, np.arange(rng.choice([3, 900]))])
    elif kind == "delete" and len(group):
        del group[rng.choice(sorted(group))]
    elif path in groups:
        return
    elif kind == "move":
        f.move(path, f"{group.name}/{name}")
    elif kind == "resize" and member.chunks:
        member.resize([rng.randint(0, min(most or 14, 14)) for most in member.maxshape])
    elif kind == "write" and member.size:
        index = tuple(slice(rng.randrange(n), n, rng.randint(1, 3)) for n in member.shape)
        member[index] = values(rng, member.dtype, np.empty(member.shape)[index].shape)


def content(f):
    def describe(member):
        attributes = [(key, np.asarray(value).tolist()) for key, value in member.attrs.items()]
        if hasattr(member, "shape"):
            return attributes, member.dtype, member.shape, member.maxshape, np.asarray(member[()]).tolist()
        return attributes, list(member)

    return {path: describe(member) for path, member in members(f).items()}


@pytest.mark.parametrize("seed", range(12))
def test_taking_turns_matches_h5py_alone(tmp_path, seed):
    shared, alone = tmp_path / "shared.h5", tmp_path / "alone.h5"
    libver = ["earliest", "v110", "latest"][seed % 3]
    for turn in range(8):
        library = [esker, h5py][(turn + seed) % 2]
        for module, path in [(library, shared), (h5py, alone)]:
            rng = random.Random(seed * 100 + turn)
            with module.File(path, "a", libver=libver) as f:
                for _ in range(25):
                    edit(rng, f)
                    if rng.random() < 0.2:
                        f.flush()
        with h5py.File(alone) as expected, h5py.File(shared) as theirs, esker.File(shared) as ours:
            assert content(theirs) == content(expected)
            assert content(ours) == content(expected)
    program("check", shared)
    stock("h5dump", shared)


def datasets(f):
    """The datasets that h5py can read and write back, with their values."""
    found = {}
    for path, member in members(f).items():
        try:
            plain = isinstance(member, h5py.Dataset) and not member.is_virtual and not member.external
            if plain and 0 < (member.size or 0) < 1e6 and not member.dtype.hasobject:
                found[path] = member[()]
        except (OSError, TypeError, ValueError, KeyError):
            pass
    return found


def annotate(f, writer, paths):
    f.create_group(f"by {writer}").create_dataset("x", data=np.arange(50), chunks=(7,), maxshape=(None,))
    for path in ["/", *paths]:
        for n in range(10):
            f[path].attrs[f"{writer} {n}"] = f"note {n}"


@pytest.mark.parametrize("source", [p for p in corpus_files() if h5py.is_hdf5(p)], ids=corpus_id)
def test_a_public_file_takes_our_edit_and_then_h5pys(tmp_path, source):
    trial, path = tmp_path / "trial.h5", tmp_path / "edited.h5"
    for copy in (trial, path):
        shutil.copyfile(source, copy)
    try:
        with h5py.File(trial, "r+") as f:
            before = datasets(f)
            chosen = sorted(before)[:: max(1, len(before) // 6)]
            annotate(f, "h5py", chosen)
            filters = {p: set(f[p]._filters) for p in chosen}
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        pytest.skip(f"h5py cannot edit it: {error}")
    sound = program("check", path, check=False).returncode == 0

    with esker.File(path, "r+") as f:
        annotate(f, "esker", chosen)
        for p in chosen:
            # A lossy filter would not give the row back, and some filters are only read.
            if f[p].shape and not filters[p] & {"scaleoffset", "32013", "32026"}:
                before[p] = np.concatenate([before[p][-1:], before[p][1:]])
                f[p][0] = before[p][0]
            if f[p].chunks and f[p].maxshape[0] is None and not filters[p] & {"32013", "32026"}:
                f[p].resize(len(before[p]) + 3, axis=0)
        f.flush()
        for p in chosen:
            if f[p].shape and len(f[p]) > len(before[p]):
                f[p].resize(len(before[p]), axis=0)
    if sound:
        program("check", path)

    with h5py.File(path, "r+") as f:
        annotate(f, "h5py", chosen)
        f["by esker/x"].resize((60,))
        f["by esker/x"][50:] = np.arange(50, 60)
        del f.attrs["esker 0"]
    with h5py.File(path) as f:
        assert f["by esker/x"][:].tolist() == list(range(60))
        assert all(f[p].attrs["esker 9"] == f[p].attrs["h5py 9"] == "note 9" for p in ["/", *chosen])
        for p, expected in before.items():
            assert repr(np.asarray(f[p][()]).tolist()) == repr(np.asarray(expected).tolist()), p
