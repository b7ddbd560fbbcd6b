"""Damaged files give an error or values, within 2 GB and ten seconds."""

import os
import random
import sys

import pytest
from conftest import CORPUS, ESKER, ROOT, corpus_files, esker, memory_cap, run

MUTATE = ESKER.parent / "examples" / "mutate"
TARGETS = sorted(path.stem for path in (ROOT / "fuzz" / ".libfuzzer").glob("*.rs"))
CAP = memory_cap(2 * 10**9)


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    # netCDF4 points this variable at plugins that h5py cannot use.
    env = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    run(sys.executable, ROOT / "fuzz" / "seeds.py", folder, env=env)
    return folder


def errors(target, rounds, files, folder):
    return int(run(MUTATE, target, str(rounds), *files, cwd=folder, preexec_fn=CAP).stdout)


@pytest.mark.parametrize("target", TARGETS)
def test_mutations_of_small_files(target, seeds, tmp_path):
    files = sorted((seeds / target).iterdir())
    rounds = 1000 // len(files)
    assert 50 < errors(target, rounds, files, tmp_path) < (rounds + 1) * len(files)


@pytest.mark.parametrize("path", sorted(ROOT.glob("fuzz/findings/*/*")), ids=lambda path: path.name)
def test_what_the_fuzzers_found_is_an_error(path, tmp_path):
    assert errors(path.parent.name, 0, [path], tmp_path) == 1


def assert_survives(path):
    for command in [("check", path), ("ls", path), ("dump", "-h", path)]:
        done = esker(*command, check=False, preexec_fn=CAP, timeout=10)
        assert done.returncode in (0, 1), (command, done.stderr)
        assert done.returncode == 0 or path.name.encode() in done.stderr + done.stdout, (command, done.stderr)


@pytest.mark.skipif(not CORPUS.exists(), reason="there is no corpus")
def test_corpus_cut_short_or_with_flipped_bits(tmp_path):
    rng, path = random.Random(1), tmp_path / "damaged.h5"
    for source in corpus_files():
        data = bytearray(source.read_bytes()[: 2**21])
        if rng.random() < 0.25:
            del data[rng.randrange(len(data) + 1) :]
        for _ in range(4 * bool(data)):
            data[rng.randrange(min(len(data), 8192))] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
        print(source)
        assert_survives(path)
