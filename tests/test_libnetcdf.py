"""Esker's libnetcdf beside netCDF-C: what it exports, its headers, and C programs that run on both."""

import os
import re
import sys

import h5py
import netCDF4
import numpy as np
import pytest
from conftest import ROOT, STOCK, STOCK_PLUGINS, corpus_files, corpus_id, run
from drop_in import CLIENTS, SOURCES, dump

HEADERS = ["netcdf.h", "netcdf_aux.h", "netcdf_filter.h", "netcdf_mem.h", "netcdf_meta.h"]
INCLUDES = "".join(f"#include <{name}>\n" for name in HEADERS).encode()
VALGRIND = [
    "valgrind",
    "-q",
    "--error-exitcode=9",
    "--leak-check=full",
    "--show-leak-kinds=definite,indirect",
]
VALGRIND += ["--errors-for-leak-kinds=definite,indirect", "--child-silent-after-fork=yes"]


def symbols(path, flag):
    return {line.split()[-1] for line in run("nm", "-D", flag, path).stdout.decode().splitlines()}


def preprocessed(folder, *flags):
    return run("cc", "-E", "-P", *flags, f"-I{folder}/include", "-", input=INCLUDES).stdout.decode()


def prototypes(folder):
    found = re.findall(r"extern [^;(]*?\b(nc\w+) ?(\([^;]*\))?;", " ".join(preprocessed(folder).split()))
    return {name for name, _ in found}


def test_nothing_that_clients_use_is_missing_and_nothing_foreign_is_exported(prefix):
    ours = symbols(prefix / "lib" / "libnetcdf.so", "--defined-only")
    theirs = symbols(STOCK / "lib" / "libnetcdf.so", "--defined-only")
    clients = [STOCK / "bin" / name for name in ["ncdump", "nccopy", "ncgen", "ncgen3"]]
    clients += [CLIENTS / "lib" / "libnetcdff.so", CLIENTS / "lib" / "libnco.so", CLIENTS / "bin" / "ncap2"]
    clients += (ROOT / netCDF4.__file__).parent.glob("_netCDF4*.so")
    wanted = prototypes(STOCK).union(*(symbols(client, "--undefined-only") for client in clients)) & theirs
    assert len(wanted) > 350 and wanted - ours == set()
    assert prototypes(prefix) - ours == set()
    assert ours - theirs - prototypes(prefix) == set()
    dynamic = run("readelf", "-d", prefix / "lib" / "libnetcdf.so").stdout.decode()
    assert "soname: [libnetcdf.so.22]" in dynamic and "hdf5" not in dynamic


def test_the_headers_declare_what_stock_declares(prefix):
    """A compiler refuses a second declaration that differs from the first."""
    theirs = re.findall(r"extern [^;(]*?\bnc\w+ ?\([^;]*\);", " ".join(preprocessed(STOCK).split()))
    assert len(theirs) > 350
    assert prototypes(STOCK) - prototypes(prefix) == {"nc_filter_path_query"}  # No library has it.
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{prefix}/include"]
    run("cc", "-std=c89", "-Wno-long-long", *strict, "-xc", "-", input=INCLUDES + "\n".join(theirs).encode())
    run(CLIENTS / "bin" / "gcc", "-std=c23", *strict, "-xc", "-", input=INCLUDES)


def test_constants_have_stock_values_and_types(prefix, tmp_path):
    names = re.findall(r"#define ((?:NC|FILL|MAX|H5|DIM)\w+) \S", preprocessed(STOCK, "-dM"))
    numbers = [name for name in names if not re.match("NC_HAS_|NC_FILL_STRING", name)]
    lines = [f'printf("{name} %zu ", sizeof({name})); SHOW({name});' for name in numbers]
    source = f"""#include <stdio.h>
        void text(const char *it) {{ puts(it); }}
        void number(long double it) {{ printf("%.21Lg\\n", it); }}
        #define SHOW(it) _Generic(it, char *: text, default: number)(it)
        int main(void) {{ {"".join(lines)} }}"""
    printed = []
    for folder in (prefix, STOCK):
        run("cc", f"-I{folder}/include", "-xc", "-", "-o", tmp_path / "a", input=INCLUDES + source.encode())
        printed.append(run(tmp_path / "a").stdout.splitlines())
    assert len(printed[1]) > 250 and printed[0] == printed[1]


def test_a_prefix_with_odd_characters_is_described(prefix, tmp_path):
    odd = tmp_path / "l'été 1"
    run(ROOT / "scripts" / "install-libnetcdf", "--debug", odd.name, cwd=tmp_path)
    config = odd / "bin" / "nc-config"
    answers = run(config, "--includedir", "--version", "--has-nc4", "--has-dap").stdout.decode().splitlines()
    assert answers == [f"{odd}/include", "netCDF 4.10.1", "yes", "no"]
    options = [
        re.findall(rb"--[\w-]+", run(it, "--all").stdout) for it in (config, STOCK / "bin" / "nc-config")
    ]
    assert options[0] == options[1]
    assert run(config, "--nonsense", check=False).returncode == 1
    env = {**os.environ, "PKG_CONFIG_PATH": str(odd / "lib" / "pkgconfig")}
    build = 'eval cc "$0" -o ids $(pkg-config --cflags --libs netcdf)'
    run("sh", "-c", build, SOURCES / "ids.c", env=env, cwd=tmp_path)


@pytest.fixture(scope="session")
def program(prefix, tmp_path_factory):
    """Runs a program of tests/libnetcdf, which is compiled on our headers, on the library in a prefix."""
    folder = tmp_path_factory.mktemp("programs")
    flags = run(prefix / "bin" / "nc-config", "--cflags", "--libs").stdout.decode().split()

    def start(side, name, *arguments, valgrind=False, **options):
        if not (folder / name).exists():
            run(
                "cc",
                "-Wall",
                "-Werror",
                SOURCES / f"{name}.c",
                "-o",
                folder / name,
                *flags,
                "-lm",
                "-pthread",
            )
        env = {"LD_LIBRARY_PATH": str(side / "lib"), **STOCK_PLUGINS}
        command = [*(VALGRIND if valgrind else []), folder / name, *arguments]
        return run(*command, env={**os.environ, **env}, **options)

    return start


@pytest.mark.parametrize(
    "command, valgrind",
    [
        *[(command, True) for command in ["rules 1", "values 5 10", "types", "others"]],
        *[(command, False) for command in ["rules 2 3 4 5", "values 1", "values 3", "values 4", "values 5"]],
    ],
)
def test_a_program_does_the_same_on_both(prefix, program, tmp_path, command, valgrind):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.mkdir(), theirs.mkdir()
    expected = program(STOCK, *command.split(), cwd=theirs)
    found = program(prefix, *command.split(), cwd=ours, valgrind=valgrind)
    assert found.stdout.splitlines() == expected.stdout.splitlines()
    assert found.stderr == expected.stderr
    assert sorted(os.listdir(ours)) == sorted(os.listdir(theirs))
    for name in set(os.listdir(theirs)) - {"values.nc"}:
        assert dump(ours / name) == dump(theirs / name), name


@pytest.mark.parametrize("promise", ["threads", "commits", "refusals"])
def test_promises(prefix, program, tmp_path, promise):
    program(prefix, "promises", promise, cwd=tmp_path, valgrind=True)
    for _ in range(5 if promise == "threads" else 0):  # Under valgrind, threads take turns.
        program(prefix, "promises", promise, cwd=tmp_path)


def test_a_child_reads_whenever_it_was_forked(prefix, program, tmp_path):
    program(prefix, "promises", "forks", cwd=tmp_path)


def test_alignment_holds_in_a_new_file_and_a_reopened_one(prefix, program, tmp_path):
    program(prefix, "promises", "alignment", cwd=tmp_path)
    with h5py.File(tmp_path / "aligned.nc") as file:
        assert [file[name].id.get_chunk_info(0).byte_offset % 1000 for name in "abcd"] == [0] * 4


def test_version_2_names_a_url_without_its_secrets(prefix):
    script = (
        "import ctypes, sys; ctypes.CDLL(sys.argv[1]).ncopen(b'http://me:SECRET@127.0.0.1/a#mode=zarr', 0)"
    )
    done = run(sys.executable, "-c", script, prefix / "lib" / "libnetcdf.so", check=False)
    assert b'filename "http://127.0.0.1/a"' in done.stderr


@pytest.mark.parametrize("seed", range(6))
def test_ids_by_name_are_stock_ids(prefix, program, tmp_path, seed):
    """Among the variables lie bare dimensions, types, groups, gaps, and datasets that netCDF hides."""
    random, path = np.random.default_rng(seed), tmp_path / "ids.nc"
    with netCDF4.Dataset(path, "w") as file:
        groups = [file]
        for n in range(30):
            group = groups[random.choice([0, -1, random.integers(len(groups))])]
            choice = random.integers(7 if seed % 2 else 6)
            if choice == 0:
                groups.append(group.createGroup(f"g{n}"))
            elif choice <= 3:
                group.createDimension(f"d{n}", 2)
                axes = [None, [f"d{n}"], []][choice - 1]
                axes is None or group.createVariable(f"d{n}", "i4", axes)
            elif choice == 6:
                group.createVariable(f"v{n}", group.createVLType("i2", f"t{n}"), [])
            else:
                group.createVariable(f"v{n}", "f4", [])
                group.createVariable(f"gone{n}", "f4", [])
            file.sync()
    with h5py.File(path, "a") as file:
        names = []
        file.visit(names.append)
        for name in [name for name in names if "gone" in name]:
            del file[name]
        file["hidden"] = np.array([file.ref], h5py.ref_dtype)
        file["plain"] = np.zeros((2, 3))
        file["alias"] = h5py.SoftLink("/plain")
        file["last"] = 1
    assert program(prefix, "ids", path).stdout == program(STOCK, "ids", path).stdout


@pytest.mark.parametrize("path", corpus_files(), ids=corpus_id)
def test_ids_by_name_in_the_corpus(prefix, program, path):
    """That the ids are stock's follows from what ncdump prints."""
    done = program(prefix, "ids", path, check=False)
    if re.search(rb"(nc_open\(argv|nc_inq_nvars\(ncid).* gave -", done.stderr):
        pytest.skip("it cannot be read as netCDF")
    assert (done.returncode, done.stderr) == (0, b"")
