"""Each public file through esker.netcdf and through xarray's engine, beside netCDF4-python."""

import os
import signal
import traceback

import netCDF4
import pytest
from conftest import corpus_files, corpus_id, memory_cap, outcome
from netcdf_comparison import ENGINES, LIBRARIES, assert_same, facts, xarray_facts
from processes import FORK


def is_failure(result):
    return isinstance(result, type) and issubclass(result, Exception)


def excused(ours, theirs):
    """Where the peer fails, as it does for want of a filter, Esker may do better."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {key: excused(value, theirs.get(key)) for key, value in ours.items()}
    return theirs if is_failure(theirs) else ours


def compare(path, report):
    """Runs in a process of its own, since some files crash the peer or make it recurse for ever."""
    with open("/proc/self/statm") as sizes:
        memory_cap(int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + 2**29)()
    signal.alarm(120)
    # The peer takes a file with a user block to be of the kind that its process created last.
    netCDF4.Dataset("reset", "w", format="NETCDF4", memory=0).close()
    for show, (ours, theirs) in [(facts, LIBRARIES), (xarray_facts, ENGINES)]:
        report.put("the peer")
        expected = outcome(lambda show=show, theirs=theirs: show(theirs, path))
        if is_failure(expected):
            return
        report.put("Esker")
        try:
            assert_same(excused(show(ours, path), expected), expected, show.__name__)
        except Exception:
            report.put(traceback.format_exc(-2)[-2000:])
            return
    report.put("the same")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("path", corpus_files(), ids=corpus_id)
def test_corpus(path):
    reports = FORK.SimpleQueue()
    child = FORK.Process(target=compare, args=(path, reports))
    child.start()
    child.join()
    said = []
    while not reports.empty():
        said.append(reports.get())
    if said == ["the peer"]:
        pytest.skip("netCDF4-python cannot open it")
    assert said[-1] in ("the same", "the peer"), f"{said[-1]} (exit code {child.exitcode})"
