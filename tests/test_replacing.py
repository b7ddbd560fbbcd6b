"""Files that take another's place: what is synced, what a late error leaves, and what is inherited."""

import os
import shutil
import stat
import struct
import sys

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
