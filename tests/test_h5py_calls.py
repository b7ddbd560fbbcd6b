"""The same calls give the same values, files and exceptions under h5py and under Esker."""

import ast
import random
from pathlib import Path

import esker
import h5py
import numpy as np
import pytest
from conftest import outcome
from h5py_comparison import facts, plain, plain_dtype

LINES = Path(__file__).with_name("h5py_calls.txt").read_text().splitlines()


def furnish(f, h5):
    return {
        "d": f.create_dataset(
            "d", data=np.arange(24, dtype="i4").reshape(4, 6), chunks=(2, 3), maxshape=(None, 6)
        ),
        "c": f.create_dataset("c", data=[0.5, -1.5, 300.25, 1e10, 1e-7]),
        "s": f.create_dataset("s", data=2.5),
        "t": f.create_dataset("t", data=["one", "twö", ""]),
        "r": f.create_dataset(
            "r", data=np.array([(1, 0.5), (2, 1.5), (300, 2.5)], [("a", "i2"), ("b", "f4")])
        ),
        "e": f.create_dataset("e", data=h5.Empty("f4")),
        "g": f.create_group("g"),
    }


def comparable(value, file):
    if isinstance(value, dict):
        return comparable(list(value.items()), file)
    if isinstance(value, list | tuple):
        return [comparable(item, file) for item in value]
    if isinstance(value, np.dtype):
        return plain_dtype(value)
    if type(value).__name__ in ("Dataset", "Group"):
        return type(value).__name__, value.name
    return plain(value, file)


def perform(line, h5, path):
    """What the line gives, and what h5py then finds in the file."""
    with h5.File(path, "w") as f:
        names = {"h5": h5, "np": np, "f": f, **furnish(f, h5), "again": lambda: f.close() or h5.File(path)}
        f["g"].attrs["x"] = 1
        statements = ast.parse(line).body
        last = (
            statements.pop().value
            if isinstance(statements[-1], ast.Expr)
            else ast.parse("None").body[0].value
        )

        def evaluate():
            exec(compile(ast.Module(statements, []), "line", "exec"), names)
            return comparable(eval(compile(ast.Expression(last), "line", "eval"), names), f)

        result = outcome(evaluate)
        names["f"].close()
    with h5py.File(path) as f:
        return result, facts(f)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("line", [line for line in LINES if line and not line.startswith("#")])
def test_a_call_does_what_it_does_in_h5py(tmp_path, line):
    expected, expected_file = perform(line, h5py, tmp_path / "theirs.h5")
    found, found_file = perform(line, esker, tmp_path / "ours.h5")
    assert found == expected
    # A call of h5py's that fails may leave part of its work behind.
    assert isinstance(expected, type) or found_file == expected_file


def random_index(rng, shape):
    listed = rng.randrange(2 * len(shape))

    def term(axis, length):
        if axis == listed:
            chosen = sorted(rng.sample(range(length), rng.randint(1, length)))
            return rng.choice([chosen, np.isin(np.arange(length), chosen)]) if shape[1:] else chosen
        ends = [rng.choice([None, rng.randint(-length - 1, length + 1)]) for _ in range(2)]
        return rng.choice([rng.randrange(-length, length), slice(*ends, rng.choice([None, 2, 3, 7]))])

    terms = [term(axis, length) for axis, length in enumerate(shape)]
    start = rng.randint(0, len(terms))
    stop = rng.randint(start, len(terms))
    return tuple(rng.choice([terms, terms[:start], [*terms[:start], ..., *terms[stop:]]]))


@pytest.mark.parametrize("seed", range(20))
def test_random_indices_read_and_write_what_they_do_in_h5py(tmp_path, seed):
    rng = random.Random(seed)
    shape = tuple(rng.randint(1, 12) for _ in range(rng.randint(1, 4)))
    options = {"fillvalue": 3}
    if seed % 4:
        options |= {
            "chunks": tuple(rng.randint(1, n) for n in shape),
            "compression": rng.choice([None, "gzip"]),
        }
    with esker.File(tmp_path / "ours.h5", "w") as f, h5py.File(tmp_path / "theirs.h5", "w") as g:
        ours, theirs = (file.create_dataset("x", shape, ">i4", **options) for file in (f, g))
        for turn in range(60):
            index = random_index(rng, shape)
            expected = theirs[index]
            assert plain(ours[index], f) == plain(expected, g), index
            if np.size(expected):
                ours[index] = theirs[index] = np.arange(expected.size).reshape(expected.shape) + 100 * turn
            if turn % 7 == 0:
                f.flush()
        assert np.array_equal(ours, theirs)


NUMBERS = [
    order + kind for order in "<>" for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
]


@pytest.mark.parametrize("stored", NUMBERS)
def test_numbers_convert_as_in_h5py(tmp_path, stored):
    edges = [
        sign * (2.0**bits + step)
        for sign in (1, -1)
        for bits in (0, 7, 8, 15, 16, 40, 70)
        for step in (-1, 0.5)
    ]
    with h5py.File(tmp_path / "numbers.h5", "w") as f:
        f.create_dataset("x", data=np.array(edges), dtype=stored)
    with esker.File(tmp_path / "numbers.h5") as f, h5py.File(tmp_path / "numbers.h5") as g:
        # The stock library fails to clip between types that differ only in sign and byte order.
        twin = stored.translate(str.maketrans("<>iu", "><ui")) if stored[1] != "f" else None
        for wanted in set(NUMBERS) - {twin}:
            assert plain(f["x"].astype(wanted)[:], f) == plain(g["x"].astype(wanted)[:], g), wanted
