"""A pytest plugin that marks those of h5py's own tests which Esker is known to fail."""

import os
from pathlib import Path

import pytest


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
        if name.endswith("::test_append_permissions") and os.geteuid() == 0:
            item.add_marker(pytest.mark.skip(reason="root may write any file"))
