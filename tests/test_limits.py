"""Each limit in docs/limits.md admits what is at it, and refuses what is past it, quickly and by name."""

import struct
import zlib

import h5py
import numpy as np
import pytest
from conftest import esker, memory_cap


def within_cap(*arguments):
    return esker(*arguments, check=False, timeout=60, preexec_fn=memory_cap(2 * 10**9))


def assert_refused(command, path, *arguments, cause):
    done = within_cap(command, path, *arguments)
    assert done.returncode == 1
    assert cause in done.stderr.decode() and path.name in done.stderr.decode()


def nested_groups(file, depth, name="g"):
    group = file["/"]
    for _ in range(depth - 1):
        # A group without a name spares h5py a path that grows with the depth.
        inner = file.create_group(None)
        group[name], group = inner, inner


def nested_types(file, depth):
    dtype = np.dtype("i1")
    for _ in range(depth - 1):
        dtype = np.dtype([("a", dtype)])
    file.create_dataset("x", (1,), dtype)


def soft_links(file, depth):
    file["0"] = 1
    for number in range(depth):
        file[str(number + 1)] = h5py.SoftLink(f"/{number}")


def virtual_datasets(file, depth):
    file["0"] = [1, 2]
    for number in range(depth):
        layout = h5py.VirtualLayout((2,), "i8")
        layout[:] = h5py.VirtualSource(".", str(number), shape=(2,))
        file.create_virtual_dataset(str(number + 1), layout)


@pytest.mark.parametrize(
    ("fill", "limit", "command", "cause"),
    [
        (nested_groups, 256, "dump", "nested more than 256 deep"),
        (nested_groups, 1024, "ls", "nested more than 1024 deep"),
        (nested_types, 64, "ls", "nested more than 64 deep"),
        (soft_links, 16, "dump", "more than 16"),
        (virtual_datasets, 32, "dump", "over 32 deep"),
    ],
)
def test_depth(tmp_path, fill, limit, command, cause):
    for name, depth in [("at.h5", limit), ("past.h5", limit + 1)]:
        with h5py.File(tmp_path / name, "w") as file:
            fill(file, depth)
    esker(command, tmp_path / "at.h5")
    assert_refused(command, tmp_path / "past.h5", cause=cause)


def test_check_repack_and_diff_take_any_depth(tmp_path):
    with h5py.File(tmp_path / "deep.h5", "w", libver="latest") as file:
        nested_groups(file, 20_000, "a rather long name")
        file.attrs["first"] = file["a rather long name"].ref
    assert within_cap("repack", tmp_path / "deep.h5", tmp_path / "packed.h5").returncode == 0
    assert within_cap("diff", tmp_path / "deep.h5", tmp_path / "packed.h5").returncode == 0
    assert_refused("watch", tmp_path / "deep.h5", cause="nested more than 1024 deep")
    assert b"20000 objects" in within_cap("check", tmp_path / "packed.h5").stdout.replace(b",", b"")


def test_links_that_double_at_every_level(tmp_path):
    with h5py.File(tmp_path / "twice.h5", "w") as file:
        group = file["/"]
        for _ in range(60):
            group["b"] = group.create_group("a")
            group = group["a"]
    assert_refused("copy", tmp_path / "twice.h5", tmp_path / "out.nc", cause="too many times")


def test_a_chunk_that_inflates_past_its_size(tmp_path):
    with h5py.File(tmp_path / "bomb.h5", "w") as file:
        dataset = file.create_dataset("x", (10,), "i1", compression=1)
        dataset.id.write_direct_chunk((0,), zlib.compress(bytes(20_000_000), 1))
    assert_refused("dump", tmp_path / "bomb.h5", cause="more than its declared size")


@pytest.mark.parametrize("before", [[], [0, 0], [0, 0, 0, 0]], ids=["dimensions", "attributes", "variables"])
def test_a_tiny_file_that_declares_a_huge_table(tmp_path, before):
    tag = {0: 10, 2: 12, 4: 11}[len(before)]
    fields = [0, *before, tag, 2**31 - 1, 1]
    (tmp_path / "tiny.nc").write_bytes(b"CDF\x01" + struct.pack(f">{len(fields)}I", *fields) + b"x\0\0\0")
    assert_refused("dump", tmp_path / "tiny.nc", cause="truncated")


def test_a_copy_names_what_netcdf_cannot_describe_and_never_loses_it(tmp_path):
    path = tmp_path / "plain.h5"
    with h5py.File(path, "w", userblock_size=512) as file:
        group = file.create_group("g")
        x = group.create_dataset("x", data=[1, 2])
        x.attrs.update({"odd": x.ref, "CLASS": np.bytes_("IMAGE"), "kept": 1})
        group["null"], group["pointer"], group["up"], group["twin"] = h5py.Empty("i4"), x.ref, file["/"], x
        group["soft"], group["outer"] = h5py.SoftLink("/none"), h5py.ExternalLink("none.h5", "/")
        group["address"], group["pair"] = np.dtype(("i1", 2)), np.dtype("i1,i1")
        group["pair"].attrs["note"] = 1
        group.id.set_comment(b".", b"words")
    first, *lines = esker("copy", path, tmp_path / "out.nc").stderr.decode().splitlines()
    assert "plain HDF5" in first
    assert {line.removeprefix("esker: warning: ").split(" is left out")[0] for line in lines} == {
        *(f"attribute {name} of /g/{owner}" for name in ["odd", "CLASS"] for owner in ["x", "twin"]),
        *(f"link /g/{name}" for name in ["up", "soft", "outer"]),
        *["dataset /g/null", "dataset /g/pointer", "type /g/address", "attribute note of /g/pair"],
        *["the user block", "the comment on /g"],
    }
    assert "dataset" not in esker("copy", "-V", "x", path, tmp_path / "out.nc").stderr.decode()
    before = path.read_bytes()
    assert_refused("copy", path, path, cause="the user block and 12 more")
    assert path.read_bytes() == before


def test_a_copy_onto_itself_keeps_scales_and_sources(tmp_path):
    path = tmp_path / "plain.h5"
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", data=[1, 2])
        for name, title in [("x", "distance"), ("y", "")]:
            file.create_dataset(name, data=[3, 4]).make_scale(title)
            data.dims[0].attach_scale(file[name])
        layout = h5py.VirtualLayout((2,), "i8")
        layout[:] = h5py.VirtualSource("absent.h5", "data", (2,))
        file.create_virtual_dataset("view", layout)
        file.create_dataset("outside", data=[5, 6], external=tmp_path / "raw")
    first, *lines = esker("copy", path, tmp_path / "out.nc").stderr.decode().splitlines()
    assert "plain HDF5" in first
    assert {line.removeprefix("esker: warning: ").split(" is left out")[0] for line in lines} == {
        "virtual sources are missing, and copied as the fill value: absent.h5",
        *["the scale's name of /x", "a further scale on an axis of /data"],
        *["the mapping to the sources of /view", "the tie to the external files of /outside"],
    }
    assert_refused("copy", path, path, cause="and 3 more")
