"""Esker, often killed, and h5py take turns on one file, and must do what h5py alone does to another."""

import os
import random
import shutil
from pathlib import Path

import esker
import h5py
import numpy as np
import pytest
from conftest import esker as program
from conftest import stock
from processes import child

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
    # Without chunks or a fill value, h5py leaves old bytes in what it does not write.
    may_be_unwritten = "chunks" in options or "fillvalue" in options
    data = None if may_be_unwritten and rng.random() < 0.4 else values(rng, dtype, shape)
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


def take_turn(_, module, path, libver, seed, is_killed):
    rng = random.Random(seed)
    with module.File(path, "a", libver=libver) as f:
        for _ in range(25):
            edit(rng, f)
            if rng.random() < 0.2:
                f.flush()
        if is_killed:
            f.flush()
            for _ in range(5):
                edit(rng, f)
            os._exit(0)


@pytest.mark.parametrize("seed", range(12))
def test_taking_turns_matches_h5py_alone(tmp_path, seed):
    shared, alone = tmp_path / "shared.h5", tmp_path / "alone.h5"
    libver = [None, None, "v108", None, "v110", "latest"][seed // 2 % 6]
    for path in [shared, alone] * (seed % 12 < 2):
        shutil.copy(Path(__file__).with_name("fixtures") / "small_nodes.h5", path)
    for turn in range(6):
        library = [esker, h5py][(turn + seed) % 2]
        for module, path in [(library, shared), (h5py, alone)]:
            is_killed = module is esker and (turn + seed) % 3 > 0
            with child(take_turn, module, path, libver, seed * 100 + turn, is_killed) as writer:
                writer.finish()
        with h5py.File(alone) as expected, h5py.File(shared) as theirs, esker.File(shared) as ours:
            assert content(theirs) == content(expected)
            assert content(ours) == content(expected)
    # When h5py shrinks a dataset of strings to nothing, it can leave a damaged chunk behind.
    assert program("check", shared, check=False).returncode <= program("check", alone, check=False).returncode
    stock("h5dump", "--header", shared)
