"""`esker run`: which libraries it replaces, and what the program inherits. Also aliases in `sys.modules`."""

import os
import shutil
import signal
import sys

import h5py
import pytest
from conftest import ESKER, ROOT, STOCK, run

OCEAN = ROOT / "examples" / "ocean.nc"
OLD = ROOT / ".oracles" / "old"
# It prints the minor version of the HDF5 that it runs on.
CLIENT = """#include <stdio.h>
int H5get_libversion(unsigned *, unsigned *, unsigned *);
int main(void) { unsigned a, b, c; H5get_libversion(&a, &b, &c); printf("%u.%u", a, b); }"""
LIBRARY = "int H5get_libversion(unsigned *a, unsigned *b, unsigned *c) { *a = *b = *c = 0; return 0; }"
MINOR_VERSIONS = """
import ctypes, sys
for path in sys.argv[1:]:
    numbers = [ctypes.c_uint() for _ in range(3)]
    ctypes.CDLL(path).H5get_libversion(*map(ctypes.byref, numbers))
    print(numbers[1].value)
"""
MPI = "int MPI_Comm_rank() __attribute__((weak)); int rank() { return MPI_Comm_rank(); }"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "l'été, 1"
    run(ROOT / "scripts" / "install-libhdf5", "--debug", folder)
    return folder


@pytest.fixture(params=["program", "python"])
def launcher(request, installed):
    """The command as the script installs it, and as the Python package has it."""
    if request.param == "program":
        return [installed / "bin" / "esker", "run"]
    return ["env", f"ESKER_LAUNCHER={installed}/lib/esker", sys.executable, "-m", "esker", "run"]


@pytest.fixture
def launch(installed):
    return lambda *command, **options: run(installed / "bin" / "esker", "run", *command, **options)


def compiled(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    run("cc", "-xc", "-", "-xnone", "-o", path, *flags, input=source.encode())
    return path


def library(path, source=LIBRARY, *flags, soname=None):
    """Stands for a stock library, and says that it is version 0.0."""
    return compiled(path, source, "-shared", "-fPIC", f"-Wl,-soname,{soname or path.name}", *flags)


def client(linked):
    return compiled(linked.with_name("client"), CLIENT, linked, "-Wl,--disable-new-dtags,-rpath,$ORIGIN")


def lines(done):
    return done.stderr.decode().splitlines()


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("libhdf5.so.320", b"2.2"),
        ("libhdf5.so.310", b"1.14"),
        ("libhdf5-9e18f0c6.so.320.0.0", b"2.2"),
        ("libhdf5-b93485fa-0a1b2c3d.so.310.5.1", b"1.14"),
    ],
)
def test_a_library_is_replaced_by_one_of_its_abi(launch, tmp_path, name, version):
    program = client(library(tmp_path / name))
    done = launch(program)
    assert (done.stdout, done.stderr) == (version, b"")
    [line] = lines(launch("--verbose", "sh", "-c", f"{program}; true"))
    assert line.startswith(f"esker: replaced {tmp_path / name} with /")
    (tmp_path / name).unlink()
    assert launch(program).stdout == version


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("libhdf5.so.200", "", "ABI"),
        ("libhdf5.so.3200", "", "ABI"),
        ("libhdf5_serial.so.103", "", "ABI"),
        ("libnetcdf.so.18", "", "ABI"),
        ("libhdf5.so.320", MPI, "MPI"),
        ("libhdf5_openmpi.so.310", MPI, "MPI"),
        ("libnetcdf.so.22", MPI, "MPI"),
    ],
)
def test_what_esker_lacks_is_kept_with_one_line(launch, tmp_path, name, source, reason):
    done = launch(client(library(tmp_path / name, LIBRARY + source)))
    [line] = lines(done)
    assert done.stdout == b"0.0" and line.startswith(f"esker: kept {tmp_path / name}: ") and reason in line


@pytest.mark.parametrize(
    "stem", ["libhdf5_hl", "libhdf5_tools", "libhdf5_serial_cpp", "libhdf5_hl-69da89c9", "libnetcdf-cxx4"]
)
def test_libraries_that_build_on_them_are_left_alone(launch, tmp_path, stem):
    done = launch("--verbose", client(library(tmp_path / f"{stem}.so.310")))
    assert (done.stdout, done.stderr) == (b"0.0", b"")


def test_debians_symbol_versions_draw_no_warning(launch, installed, tmp_path):
    (tmp_path / "map").write_text("HDF5_SERIAL_1.8.7 { H5get_libversion; };")
    program = tmp_path / "client"
    linked = library(
        tmp_path / "a" / "libhdf5_serial.so.310", LIBRARY, f"-Wl,--version-script={tmp_path}/map"
    )
    compiled(program, CLIENT, linked)
    for done in (
        launch(program, env=os.environ | {"LD_LIBRARY_PATH": str(linked.parent)}),
        run(program, env=os.environ | {"LD_LIBRARY_PATH": str(installed / "lib")}),
    ):
        assert (done.stdout, done.stderr) == (b"1.14", b"")


def test_one_process_has_both_abis_and_an_mpi_build(launch, tmp_path):
    """The MPI build is asked for by a soname that an earlier library has too."""
    library(tmp_path / "mpi" / "libhdf5.so.320", LIBRARY + MPI)
    paths = [
        library(tmp_path / "libhdf5.so", soname="libhdf5.so.320"),
        library(tmp_path / "libhdf5-0a1b.so.310"),
        "libhdf5.so.320",
    ]
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path / "mpi")}
    assert launch(sys.executable, "-c", MINOR_VERSIONS, *paths, env=environment).stdout.split() == [
        b"2",
        b"14",
        b"0",
    ]


def test_each_client_is_told_the_release_that_it_had(launch, tmp_path):
    def naming(release):
        source = LIBRARY + f'char text[] = "HDF5 library version: {release}", rest[8] = "x";'
        return library(tmp_path / release / "libhdf5.so.320", source)

    paths = [naming("2.0.0"), naming("2.1.0-2"), naming("2.9.0")]
    assert launch(sys.executable, "-c", MINOR_VERSIONS, *paths).stdout.split() == [b"0", b"1", b"2"]


@pytest.mark.parametrize("folder", ["hdf5/plugin", "hdf5/serial/plugins"], ids=["conda", "debian"])
@pytest.mark.parametrize("release", ["2.0.0", "2.9.0"])
def test_plugins_are_looked_for_where_the_replaced_library_would(launch, tmp_path, folder, release):
    declared = "int H5PLget(unsigned, char *, size_t);"
    source = f'{declared} int main(void) {{ char text[4096]; H5PLget(0, text, 4096); printf("%s", text); }}'
    stock = f'int H5PLget() {{ return -1; }} char text[] = "HDF5 library version: {release}", rest[8] = "x";'
    linked = library(tmp_path / "libhdf5.so.320", stock)
    program = compiled(tmp_path / "client", f"#include <stdio.h>\n{source}", linked, f"-Wl,-rpath,{tmp_path}")
    environment = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    assert launch(program, env=environment).stdout == b"/usr/local/hdf5/lib/plugin"
    (tmp_path / folder).mkdir(parents=True)
    assert launch(program, env=environment).stdout == bytes(tmp_path / folder)
    assert launch(program, env=environment | {"HDF5_PLUGIN_PATH": "/chosen"}).stdout == b"/chosen"


def test_a_damaged_library_is_left_to_the_loader(launch, tmp_path):
    path = library(tmp_path / "libhdf5.so.320")
    program, whole = client(path), path.read_bytes()
    for size in (0, 10, 64, 300):
        path.write_bytes(whole[:size])
        assert launch(program, check=False).returncode == 127


@pytest.mark.parametrize("folder", [STOCK, OLD], ids=["4.10", "4.8"])
def test_condas_netcdf_programs_run(launch, tmp_path, folder):
    text = run(folder / "bin" / "ncdump", OCEAN).stdout
    launch(folder / "bin" / "ncgen", "-k", "nc4", "-o", tmp_path / "ocean.nc", input=text)
    assert launch(folder / "bin" / "ncdump", tmp_path / "ocean.nc").stdout == text
    with h5py.File(tmp_path / "ocean.nc") as f:
        assert b"esker" in f.attrs["_NCProperties"]


def test_netcdf4_pythons_wheel_runs_without_a_libhdf5(launch):
    program = f"import netCDF4; print(netCDF4.getlibversion(), netCDF4.Dataset('{OCEAN}')['temp'].shape)"
    done = launch(sys.executable, "-c", program)
    assert b"Esker" in done.stdout and done.stderr == b""


def test_wheels_share_a_process(launch, tmp_path):
    program = """
import h5py, hdf5plugin, netCDF4
with h5py.File("a.h5", "w") as f:
    f.create_dataset("x", data=range(1000), **hdf5plugin.Zstd())
with netCDF4.Dataset("a.h5") as f:
    assert f["x"][:].sum() == 499500
mapped = open("/proc/self/maps").read()
assert "/libhdf5-" not in mapped and "/libnetcdf-" not in mapped and "/libhdf5_hl-" in mapped
"""
    assert launch(sys.executable, "-c", program, cwd=tmp_path).stderr == b""


def test_the_program_gets_its_arguments_and_gives_its_status(launcher):
    arguments = [b"--verbose", b"--", b"-h", b"\xff\xfe", b"", b"a b"]
    assert run(*launcher, "printf", "%s|", *arguments).stdout == b"|".join([*arguments, b""])
    assert run(*launcher, "sh", "-c", "exit 7", check=False).returncode == 7
    assert run(*launcher, "sh", "-c", "kill $$", check=False).returncode == -signal.SIGTERM
    for program, status in [("no such program", 127), (OCEAN, 126)]:
        done = run(*launcher, program, check=False)
        assert done.returncode == status and len(lines(done)) == 1


def test_the_program_inherits_signals_and_environment(launcher):
    def ignore():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    for start in (None, ignore):
        command = ["grep", "^Sig[IB]", "/proc/self/status"]
        assert run(*launcher, *command, preexec_fn=start).stdout == run(*command, preexec_fn=start).stdout
    given = {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
    names = {line.split("=")[0] for line in run(*launcher, "env", env=given).stdout.decode().splitlines()}
    assert names - {"ESKER_LAUNCHER"} == {*given, "LD_AUDIT", "GLIBC_TUNABLES"}


def test_another_auditor_is_kept_and_ours_is_named_once(launch, installed, tmp_path):
    other = library(tmp_path / "other.so", "unsigned la_version(unsigned it) { return it; }")
    inner = [installed / "bin" / "esker", "run", "printenv", "LD_AUDIT"]
    done = launch(*inner, env=os.environ | {"LD_AUDIT": str(other)})
    assert done.stdout.decode() == f"{other}:{installed}/lib/esker/esker-audit.so\n"


def test_a_library_with_much_thread_local_storage_still_loads(launch, tmp_path):
    source = "__thread char room[20000]; char *use() { return room; }"
    assert launch(
        client(library(tmp_path / "libpool.so", LIBRARY + source, "-ftls-model=initial-exec"))
    ).stdout


def test_a_program_out_of_reach_runs_with_one_line(launch, tmp_path):
    programs = {"statically": compiled(tmp_path / "static", "int main() { return 3; }", "-static")}
    if os.getuid() == 0:
        programs["another user"] = compiled(tmp_path / "other", "int main() { return 3; }")
        os.chown(tmp_path / "other", 1, 0)
        os.chmod(tmp_path / "other", 0o4755)
    for reason, program in programs.items():
        done = launch(program, check=False)
        assert done.returncode == 3 and [reason in line for line in lines(done)] == [True]


def test_without_usable_libraries_nothing_runs(installed, tmp_path):
    alone = shutil.copy(ESKER, tmp_path)
    (tmp_path / "a:b").mkdir()
    shutil.copy(installed / "lib" / "esker" / "esker-audit.so", tmp_path / "a:b")
    for folder, advice in [("", b"scripts/install-libhdf5"), (str(tmp_path / "a:b"), b"no colon")]:
        done = run(alone, "run", "echo", "ran", env=os.environ | {"ESKER_LAUNCHER": folder}, check=False)
        assert (done.returncode, done.stdout) == (125, b"") and advice in done.stderr


def test_the_h5py_alias_has_what_pynwb_uses(tmp_path):
    program = """
import h5py
from h5py import filters
assert filters.h5z.filter_avail(filters.h5z.FILTER_DEFLATE)
with h5py.File("a.h5", "w") as f:
    x = f.create_dataset("x", (4, 4), "i", maxshape=(None, 9))
    for shape in [(6, 2), (1, 1), (1,), (7, 9)]:
        try:
            x.id.extend(shape)
        except TypeError:
            print("refused")
        print(x.shape)
"""
    alias = "import sys, esker; sys.modules['h5py'] = esker"
    ours, theirs = (run(sys.executable, "-c", start + program, cwd=tmp_path).stdout for start in (alias, ""))
    assert ours == theirs


def test_the_netcdf4_alias_has_what_cf_python_uses():
    program = """
import sys, numpy as np, netCDF4
from netCDF4.utils import _safecast
for value in [1.5, 2.0, np.nan, 1e300, [1, 300], -1, "12", b"1"]:
    for dtype in ["f4", "u1", "S2"]:
        print(bool(_safecast(np.array(value), np.array(value).astype(dtype))))
assert "netCDF4._dataset" not in sys.modules
"""
    alias = "import sys, esker.netcdf; sys.modules['netCDF4'] = esker.netcdf"
    ours, theirs = (run(sys.executable, "-c", start + program).stdout for start in (alias, ""))
    assert ours == theirs
