"""`esker diff` as proof of a lossy copy: tolerances, errors, chosen variables, and folders."""

import json
import shutil
import subprocess

import adios2
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import ESKER, esker
from test_diff import OCEAN


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def diff(*arguments, status):
    done = esker("diff", *arguments, check=False, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return (done.stdout + done.stderr).splitlines()


def facts(*flags, files=("a", "b")):
    """For each object's path, what `--json` says of it."""
    done = esker("diff", "--json", *flags, *files, check=False)
    line = json.loads(done.stdout)
    assert done.returncode == ["same", "different"].index(line["result"])
    return {each["path"]: each for each in line["objects"]}


def write(pairs, **storage):
    for side, name in enumerate("ab"):
        with h5py.File(name, "w") as f:
            for path, pair in pairs.items():
                f.create_dataset(path, data=pair[side], **storage)


@pytest.mark.parametrize("storage", [{}, {"chunks": (10, 50), "compression": 1}])
@pytest.mark.parametrize("types", [("f8", "f8"), (">f8", "f4"), ("c16", "c8")])
def test_the_verdict_and_the_errors_are_numpys(types, storage):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(100, 50, 2)).view("c16")[..., 0]
    a = a if types[0] == "c16" else a.real.copy()
    a[rng.random(a.shape) < 0.3] = np.nan
    b = a.copy()
    b[:30] *= 1 + rng.normal(size=(30, 50)) / 100
    a[0, :5], b[0, :5] = [np.inf, np.inf, np.nan, 0.0, 1], [np.inf, -np.inf, 1, -0.0, np.inf]
    a, b = a.astype(types[0]), b.astype(types[1])
    write({"x": (a, b)}, **storage)
    found, b = facts("--atol", "0.002", "--rtol", "0.005")["/x"], b.astype(a.dtype)
    finite = np.isfinite(a) & np.isfinite(b)
    errors = abs(a[finite] - b[finite])
    assert found["differing"] == (~np.isclose(a, b, rtol=0.005, atol=0.002, equal_nan=True)).sum()
    assert (found["compared"], found["unmatched"]) == (5000, 3)
    expected = pytest.approx([errors.max(), np.sqrt((errors**2).mean())], rel=1e-12)
    assert [found["max_error"], found["rms_error"]] == expected
    if types[0] == types[1]:
        assert [facts()["/x"][key] for key in ("max_error", "rms_error")] == expected


def test_errors_are_printed_within_and_beyond_the_tolerance():
    write({"x": ([1.0, 2, 3, 4], [1.0, 2, 3, 4.5]), "same": ([1], [1])})
    errors = "/x: largest error 0.5, root-mean-square error 0.25"
    assert diff("a", "b", status=1) == ["/x: 1 of 4 values differs at [3]", errors]
    assert diff("--atol", "0.5", "a", "b", status=0) == [f"{errors}, within tolerance"]
    assert diff("-q", "--rtol", "0.12", "a", "b", status=0) == diff(
        "-q", "--rtol", "0.12", "b", "a", status=1
    )
    for wrong in ("-1", "nan", "inf", "x"):
        assert "0 or more" in diff("--atol", wrong, "a", "b", status=2)[0]


def test_no_number_is_too_large_or_too_small():
    top = np.iinfo("u8").max
    write(
        {
            "odd": (np.int64([2**62 + 1]), np.float64([2**62])),
            "top": (np.uint64([top]), np.uint64([top - 1])),
            "far": (np.uint64([top]), np.int64([-(2**63)])),
            "huge": ([3e200, 0], [0, 4e200]),
            "tiny": ([3e-200, 0], [0, 4e-200]),
        }
    )
    errors = {path: each["rms_error"] for path, each in facts("--atol", "0").items()}
    expected = {
        "/odd": 1,
        "/top": 1,
        "/far": 1.5 * 2**64,
        "/huge": 12.5**0.5 * 1e200,
        "/tiny": 12.5**0.5 / 1e200,
    }
    assert errors == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_tolerance_reaches_the_numbers_in_compounds_and_lists_and_nothing_else():
    def records(kind, *rows):
        return np.array(list(rows), [("name", "S2"), ("place", kind, 2)])

    lists = [np.array([np.array(it) for it in side], h5py.vlen_dtype("f8")) for side in
             ([[1.0], [2.0, 3], [4.0]], [[1.5], [2.0, 9], [4.0, 4]])]  # fmt: skip
    first = records("f8", ("a", [1, 2]), ("b", [1, 2]), ("c", [1, 2]))
    second = records("f4", ("a", [1, 2.5]), ("B", [1, 2]), ("c", [3, 2]))
    write({"records": (first, second), "lists": lists, "flags": ([True] * 3, [True, False, False])})
    found = facts("--atol", "1")
    assert {each["differences"][0] for each in found.values()} == {"2 of 3 values differ at [1:3]"}
    assert [each.get("max_error") for each in found.values()] == [None, 6, 2]


def test_packed_values_are_unpacked_and_missing_ones_match_only_each_other():
    values = np.ma.array([1.04, 2.0, 3.0, 0], mask=[0, 0, 0, 1])
    for name, kind, fill in [("a", "f8", 1e20), ("b", "i2", None), ("c", "f4", 1e20)]:
        with netCDF4.Dataset(name, "w") as f:
            f.createDimension("x", 4)
            v = f.createVariable("v", kind, "x", fill_value=fill)
            v.setncatts({"scale_factor": 0.1} if name == "b" else {})
            v[:] = values
    assert (
        diff("--rtol", "1e-7", "a", "c", status=0)[0] == "/v: type: float64 -> float32, compared as numbers"
    )
    flags = ["--ignore-attributes", "_Fill*,scale_factor", "--atol"]
    found = facts(*flags, "0.05")["/v"]
    assert (found["differences"], found["rms_error"]) == ([], pytest.approx(0.04 / 3**0.5))
    with netCDF4.Dataset("b", "a") as f:
        f["v"][2] = np.ma.masked
    assert diff(*flags, "1e30", "a", "b", status=1)[-1] == "/v: 1 value missing or infinite on one side only"


def test_equal_bytes_that_are_packed_differently_differ():
    write({"x": ([2] * 9, [2] * 9)}, compression=1)
    with h5py.File("b", "a") as f:
        f["x"].attrs["scale_factor"] = 2.0
    assert facts("--atol", "1", "--ignore-attributes", "*")["/x"]["differing"] == 9


def test_values_that_were_never_written_count_in_the_mean():
    for name, fill in [("a", 0), ("b", 3)]:
        with h5py.File(name, "w") as f:
            f.create_dataset("fill", (10**6, 10**6), "f4", chunks=(9, 9), fillvalue=fill)
            f.create_dataset("one", (10**6, 10**6), "f4", chunks=(9, 9))[5, 5] = fill
    assert [each["rms_error"] for each in facts("--atol", "3").values()] == pytest.approx([3, 3e-6])


@pytest.mark.parametrize(
    ("names", "paths"),
    [
        ("x", ["/g/h/x", "/new/x", "/x"]),
        ("/x,é y", ["/g/é y", "/x"]),
        ("h/x", ["/g/h/x"]),
        ("/g", ["/g/h/x", "/g/é y"]),
        ("/same/h/x", ["/same/h/x"]),
    ],
)
def test_variables_are_chosen_by_name_or_path(names, paths):
    write(dict.fromkeys(["x", "xx", "g/é y", "g/h/x"], (1, 2)))
    for name in "ab":
        with h5py.File(name, "a") as f:
            f.attrs["title"], f["same"], f["g/up"] = name, f["g"], f
            if name == "b":
                f["new/x"] = 1
    assert [path for path in facts("-v", names) if "/up" not in path] == paths
    assert diff("-v", f"{names},/h", "a", "b", status=2)[-1] == 'esker: there is no variable "/h" to compare'


def test_bp5_variables_are_chosen_in_every_step():
    for number, name in enumerate(["a.bp", "b.bp"]):
        with adios2.Stream(name, "w") as f:
            for _ in f.steps(2):
                f.write("field", np.array([0, number / 2]), [2], [0], [2])
                f.write("time", number / 4)
                f.write("other", number * 9)
    found = facts("--atol", "0.5", "-v", "/field,time", files=["a.bp", "b.bp"])
    assert [(each["max_error"], each["differing"]) for each in found.values()] == [(0.5, 0), (0.25, 0)] * 2


def test_the_verdict_is_right_when_nobody_reads_it():
    write({f"{n:0200}": ([1.0], [1.5]) for n in range(500)} | {"z": ([1.0], [9.0])})
    with subprocess.Popen([ESKER, "diff", "--atol", "1", "a", "b"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 1


def test_folders_are_compared_file_by_file(tmp_path):
    for name in ["a/in é", "a/same", "b/same"]:
        (tmp_path / name).mkdir(parents=True)
        shutil.copy(OCEAN, f"{name}/ocean")
    (tmp_path / "a/notes.txt").write_text("not data")
    assert diff("a", "b", status=1) == ["in é/ocean: only in a"]
    shutil.copytree("a/in é", "b/in é")
    assert diff("a", "b", status=0) == []
    with netCDF4.Dataset("b/in é/ocean", "a") as f:
        f["time"][0] += 1
    assert diff("a", "b", status=1)[0] == "in é/ocean: /time: 1 of 3 values differs at [0]"
    assert diff("-q", "a", "b", status=1) == diff("-v", "temp", "a", "b", status=0) == []
    for side in "ab":
        (tmp_path / side / "bad.nc").touch()
    *lines, cause, summary = diff("--json", "--atol", "1", "a", "b", status=2)
    assert [json.loads(line)["result"] for line in lines] == ["failed", "same", "same"]
    assert "a/bad.nc" in cause and summary == "esker: 1 of 3 files could not be compared"
    assert "another folder" in diff("a", OCEAN, status=2)[0]
