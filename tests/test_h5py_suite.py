"""h5py's own tests, run against Esker. Those that fail are listed in h5py_suite/expected_failures.txt."""

import os
import re
import shutil
import sys
from pathlib import Path

import h5py
from conftest import ROOT, run

# The others are about the low-level modules, h5py's private selection classes, or a public bucket.
HIGH_LEVEL = """
attribute_create attrs attrs_data base big_endian_file completions dataset dataset_getitem dataset_swmr
datatype dimension_scales dims_dimensionproxy dtype file file2 file_alignment file_image filters group
h5d_direct_chunk native_complex npystrings slicing vds/test_highlevel_vds vds/test_virtual_source
"""
# The tests are a package inside h5py, so Esker takes that package's place and its folder.
SWAP = """
import sys, esker
esker.__path__ += __path__
sys.modules["h5py"] = esker
"""


def test_h5pys_own_tests_pass(tmp_path):
    tests = tmp_path / "h5py" / "tests"
    shutil.copytree(
        Path(h5py.__file__).with_name("tests"), tests, ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "h5py" / "__init__.py").write_text(SWAP)
    (tmp_path / "pytest.ini").touch()
    paths = os.pathsep.join(map(str, [ROOT / "python", ROOT / "tests" / "h5py_suite"]))
    environment = {**os.environ, "PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment["PYTEST_PLUGINS"] = "known_failures"
    files = [tests / f"test_{name}.py" for name in HIGH_LEVEL.split()]
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--assert=plain",
        "-W",
        "ignore",
        "-m",
        "not mpi",
    ]
    done = run(*pytest, *files, cwd=tmp_path, env=environment, check=False)
    report = done.stdout.decode()
    assert done.returncode == 0, report + done.stderr.decode()
    passed, failed = (int(re.search(rf"(\d+) {outcome}", report)[1]) for outcome in ("passed", "xfailed"))
    assert passed / (passed + failed) > 0.95
