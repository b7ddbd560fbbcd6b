"""Files that take another's place: what is synced, what a late error leaves, and what is inherited."""

import os
import shutil
import stat
import struct
import sys
import tempfile

import h5py
import netCDF4
import pytest
from conftest import ESKER, esker, run

#: Logs syncs. With FULL, closing a written file whose path contains that text fails as on NFS.
SHIM = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd) {
    struct stat status;
    fstat(fd, &status);
    return dprintf(2, S_ISDIR(status.st_mode) ? "@folder\n" : "@file\n"), 0;
}
int fdatasync(int fd) { return fsync(fd); }
int close(int fd) {
    char link[32], path[4096] = "", *full = getenv("FULL");
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int fails = full && readlink(link, path, sizeof path - 1) > 0 && strstr(path, full) && !fstat(fd, &status)
        && status.st_size > 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    int result = syscall(SYS_close, fd);
    return fails ? (errno = EDQUOT, -1) : result;
}
"""
XARRAY = "import sys, xarray, esker.{0}; esker.{0}.to_netcdf(xarray.Dataset({{'a': 1}}), sys.argv[2])"
WRITERS = {
    "copy": [ESKER, "copy"],
    "classic": [ESKER, "copy", "-3"],
    "repack": [ESKER, "repack"],
    "xarray": [sys.executable, "-c", XARRAY.format("xarray")],
    "dask": [sys.executable, "-c", XARRAY.format("dask")],
}


@pytest.fixture(scope="module")
def shimmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shim")
    (folder / "shim.c").write_text(SHIM)
    run("cc", "-shared", "-fPIC", folder / "shim.c", "-o", folder / "shim.so")

    def call(*command, **variables):
        environment = os.environ | {"LD_PRELOAD": str(folder / "shim.so")} | variables
        return run(*command, env=environment, check=False)

    return call


@pytest.fixture
def source(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.createVariable("v", "i4")[...] = 7
    return tmp_path / "in.nc"


def syncs(done):
    assert done.returncode == 0, done.stderr
    return [line for line in done.stderr.decode().split() if line.startswith("@")]


@pytest.mark.parametrize("writer", WRITERS)
def test_only_a_replacement_is_synced_and_a_full_quota_leaves_the_old_file(shimmed, source, writer):
    command = [*WRITERS[writer], source, out := source.with_name("out.nc")]
    assert syncs(shimmed(*command)) == []
    assert syncs(shimmed(*command)) == ["@file", "@folder"]
    out.write_bytes(b"old")
    done = shimmed(*command, FULL=".esker-")
    assert done.returncode == 1 and b"quota" in done.stderr and b".esker-" not in done.stderr
    assert out.read_bytes() == b"old" and sorted(os.listdir(out.parent)) == ["in.nc", "out.nc"]


@pytest.mark.parametrize("command", ["dump", "ls", "check", "diff in.nc"])
def test_a_full_quota_under_standard_output_is_an_error(shimmed, source, command):
    (source.parent / "text").write_text("earlier\n")
    done = shimmed("sh", "-c", f"cd {source.parent}; exec {ESKER} {command} in.nc >>text", FULL="/text")
    assert done.returncode == (2 if "diff" in command else 1) and b"standard output" in done.stderr


def test_external_storage_is_checked_and_synced(shimmed, tmp_path):
    write = "import esker, sys; f = esker.File(sys.argv[1], 'w', durable=sys.argv[3] == 'durable')\n"
    write += "x = f.create_dataset('x', (2,), 'u1', external=sys.argv[2]); print('@from', file=sys.stderr)\n"
    write += "x[:] = 1; print('@to', file=sys.stderr)"
    command = [sys.executable, "-c", write, tmp_path / "a.h5", tmp_path / "raw.bin"]
    assert b"quota" in shimmed(*command, "plain", FULL="raw.bin").stderr
    assert "@from @file @folder @to" in " ".join(syncs(shimmed(*command, "durable")))


def access_list(user):
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("has_list", [False, True])
def test_the_new_file_inherits_from_the_old_and_not_from_the_folder(source, has_list):
    source.chmod(0o640)
    kept = {"user.origin": b"ship"} | ({"system.posix_acl_access": access_list(1234)} if has_list else {})
    try:
        os.setxattr(source.parent, "system.posix_acl_default", access_list(4321))
        for name, value in kept.items():
            os.setxattr(source, name, value)
    except OSError:
        pytest.skip("the file system has no extended attributes")
    if os.geteuid() == 0:
        shutil.chown(source, 1234, 4321)
    before = source.stat()
    assert esker("repack", source).stderr == b""
    assert {name: os.getxattr(source, name) for name in os.listxattr(source) if "selinux" not in name} == kept
    after = source.stat()
    assert (after.st_uid, after.st_gid, stat.S_IMODE(after.st_mode)) == (before.st_uid, before.st_gid, 0o640)


@pytest.mark.parametrize("writer", ["copy", "repack", "xarray"])
def test_other_hard_links_are_mentioned(source, writer):
    os.link(source, source.with_name("other.nc"))
    assert b"other hard links" in run(*WRITERS[writer], source, source).stderr


def test_a_file_that_is_written_meanwhile_is_not_replaced(source):
    import dask.array
    import xarray
    from esker.xarray import to_netcdf

    def meddle(block):
        with open(source, "ab") as file:
            file.write(b"more")
        return block

    values = dask.array.ones(1).map_blocks(meddle, meta=dask.array.ones(1)._meta)
    with pytest.raises(BlockingIOError, match="meanwhile"):
        to_netcdf(xarray.Dataset({"a": ("x", values)}), source)
    assert source.read_bytes().endswith(b"more")


def test_a_full_quota_under_the_intermediate_file_is_an_error(shimmed, tmp_path):
    with netCDF4.Dataset(tmp_path / "maps.nc", "w") as file:
        for name, length in (("t", 64), ("y", 128), ("x", 128)):
            file.createDimension(name, length)
        file.createVariable("v", "f4", ("t", "y", "x"), zlib=True, chunksizes=(1, 128, 128))[:] = 1
    command = [ESKER, "copy", "-ct/64,y/8,x/8", "--memory=1M", tmp_path / "maps.nc", tmp_path / "out.nc"]
    assert b"the intermediate file" in shimmed(*command, FULL="(deleted)").stderr
    assert os.listdir(tmp_path) == ["maps.nc"]


@pytest.mark.parametrize("make", [tempfile.NamedTemporaryFile, tempfile.TemporaryFile])
def test_an_open_temporary_file_gets_the_bytes(tmp_path, make):
    import xarray
    from esker.xarray import to_netcdf

    with make(dir=tmp_path, buffering=0) as file:
        path = file.name if isinstance(file.name, str) else f"/proc/self/fd/{file.fileno()}"
        for length in (1000, 2, 3000):
            to_netcdf(xarray.Dataset({"a": ("x", range(length))}), path)
            file.seek(0)
            assert netCDF4.Dataset("bytes", memory=file.read())["a"][-1] == length - 1
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs two users")
@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_a_file_is_overwritten_where_its_folder_allows_no_rename(mode):
    import xarray
    from esker.xarray import to_netcdf

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, mode)
        to_netcdf(xarray.Dataset({"a": 1}), path := f"{folder}/a.nc")
        os.chmod(path, 0o666)
        before = os.stat(path)
        os.seteuid(65534)
        try:
            to_netcdf(xarray.Dataset({"b": 2}), path)
        finally:
            os.seteuid(0)
        assert os.path.samestat(before, os.stat(path)) and os.listdir(folder) == ["a.nc"]
        assert list(xarray.load_dataset(path, engine="netcdf4")) == ["b"]


def test_a_repack_spares_a_file_that_holds_other_things(source):
    with h5py.File(other := source.with_name("other.h5"), "w") as file:
        file["w"] = 1
    assert b"--force" in esker("repack", source, other, check=False).stderr
    esker("repack", "--force", source, other)
    esker("repack", source, other)


def test_virtual_sources_are_neither_replaced_nor_lost_in_silence(tmp_path):
    with h5py.File(part := tmp_path / "part.h5", "w") as file:
        file["d"] = [1, 2]
    for name, below in (("middle.h5", "part.h5"), ("all.h5", "middle.h5")):
        with h5py.File(tmp_path / name, "w") as file:
            layout = h5py.VirtualLayout((2,), "i8")
            layout[:] = h5py.VirtualSource(below, "d", (2,))
            file.create_virtual_dataset("d", layout)
    whole, moved = tmp_path / "all.h5", tmp_path / "out" / "all.h5"
    for command in ("repack", "copy"):
        assert b"takes values from the output" in esker(command, "--force", whole, part, check=False).stderr
    moved.parent.mkdir()
    assert esker("repack", whole, tmp_path / "twin.h5").stderr == b""
    assert b"middle.h5, which is not beside it" in esker("repack", whole, moved).stderr
    assert b"sources are missing" not in esker("copy", whole, tmp_path / "a.nc").stderr
    assert b"sources are missing" in esker("copy", moved, tmp_path / "a.nc").stderr
