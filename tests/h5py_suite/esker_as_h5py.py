"""A pytest plugin under which `import h5py` gives Esker, for the tests that h5py's wheel ships."""

import sys
from pathlib import Path

import esker
import pytest

sys.modules["h5py"] = esker
# The tests are a package inside h5py, and they have been copied to ./h5py/tests.
esker.__path__.append(str(Path.cwd() / "h5py"))


def expected_failures():
    """Each listed test, with the reason that stands above it."""
    reasons = {}
    for paragraph in Path(__file__).with_name("expected_failures.txt").read_text().split("\n\n"):
        lines = paragraph.splitlines()
        reason = " ".join(line[2:] for line in lines if line.startswith("# "))
        reasons.update({line: reason for line in lines if not line.startswith("#")})
    return reasons


def pytest_collection_modifyitems(items):
    reasons = expected_failures()
    for item in items:
        name = item.nodeid.removeprefix("h5py/tests/")
        if reason := reasons.get(name) or reasons.get(name.partition("[")[0]):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
