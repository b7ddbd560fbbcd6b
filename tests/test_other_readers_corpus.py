"""netCDF-Java, pyfive and HDF5 1.8 read what Esker makes of public files as what the stock tools make."""

import shutil

import esker
import esker.netcdf
import h5py
import netCDF4
import pytest
from conftest import corpus_files, corpus_id, outcome, stock
from conftest import esker as program
from drop_in import tool
from other_readers import answered, differences, read
from processes import in_child

HDF5 = [path for path in corpus_files() if h5py.is_hdf5(path)]
NETCDF = [path for path in corpus_files() if path.suffix in (".nc", ".nc3", ".nc4", ".cdf", ".e", ".exo")]
#: Plain HDF5 files whose values nccopy does not keep.
SPOILT = {
    # It leaves out compounds that netCDF has no type for, where Esker refuses to copy.
    "tcompound_complex2.h5",
    "tnestedcmpddt.h5",
    "tvldtypes3.h5",
    "h5repack_nested_8bit_enum_deflated.h5",
    "nested-type-with-gaps.h5",
    # It cuts a compound's strings to one letter.
    "tcompound_complex.h5",
    "tstr.h5",
    "tstr3.h5",
    "test_table_be.h5",
    "test_table_cray.h5",
    "smpl_compound_chunked.h5",
    # It sets every bit of a NaN that it widens.
    "tfloat8.h5",
    "float_special_values_latest.hdf5",
}


def assert_read_alike(found, expected):
    if not any(map(answered, expected.values())):
        pytest.skip("no reader opens the stock file")
    lines = [
        f"{reader}: {line}" for reader in found for line in differences(found[reader], expected[reader])[:4]
    ]
    assert not lines, "\n".join(lines)


@pytest.mark.parametrize("path", [p for p in sorted({*HDF5, *NETCDF}) if p.name not in SPOILT], ids=corpus_id)
def test_a_deflated_copy(tmp_path, path):
    if tool(None, "nccopy", "-d", "5", "-s", path, tmp_path / "theirs.nc", check=False).returncode:
        pytest.skip("nccopy cannot copy it")
    program("copy", "-d", "5", "-s", path, tmp_path / "ours.nc")
    assert_read_alike(read(tmp_path / "ours.nc"), read(tmp_path / "theirs.nc"))


def append_record(library, path):
    """Repeats the last record of every variable that has records, and says how many there were."""

    def walk(group):
        yield from group.variables.values()
        for inner in group.groups.values():
            yield from walk(inner)

    with library.Dataset(path, "a") as f:
        f.set_auto_maskandscale(False)
        growing = [(v, len(v)) for v in walk(f) if v.dimensions and v.size and v.get_dims()[0].isunlimited()]
        for variable, count in growing:
            variable[count] = variable[count - 1]
        return len(growing)


def append_row(library, path):
    """The same for datasets whose first axis is unlimited."""
    with library.File(path, "r+") as f:
        names = []
        f.visit(names.append)
        datasets = [item for name in names if isinstance(item := f[name], library.Dataset)]
        growing = [item for item in datasets if item.shape and item.size and item.maxshape[0] is None]
        for dataset in growing:
            dataset.resize(len(dataset) + 1, 0)
            dataset[-1:] = dataset[-2:-1]
        return len(growing)


@pytest.mark.parametrize("path", HDF5, ids=corpus_id)
def test_one_more_record(tmp_path, path):
    append, *libraries = (
        (append_record, netCDF4, esker.netcdf) if path in NETCDF else (append_row, h5py, esker)
    )
    ours, theirs = (shutil.copyfile(path, tmp_path / name) for name in ["ours", "theirs"])
    count = outcome(lambda: in_child(outcome, lambda: append(libraries[0], theirs)))
    if not count or isinstance(count, type):
        pytest.skip("the stock library finds nothing to append to, or fails")
    assert append(libraries[1], ours) == count
    assert_read_alike(read(ours), read(theirs))


#: These mark HDF5 1.12's references with an older version, so the readers take them for other kinds.
MISREAD = {"trefer_attr.h5", "trefer_ext2.h5", "trefer_grp.h5", "trefer_obj.h5"}


@pytest.mark.parametrize("path", [path for path in HDF5 if path.name not in MISREAD], ids=corpus_id)
def test_repacked(tmp_path, path):
    source = shutil.copyfile(path, tmp_path / "source")  # Neither file finds what its external links name.
    program("repack", source, tmp_path / "ours")
    found, expected = read(tmp_path / "ours"), read(source)
    if any(differences(found[reader], expected[reader]) for reader in found):
        # Any library encodes some old types anew, so h5repack's file is the measure.
        stock("h5repack", "--low=0", source, tmp_path / "theirs")
        expected = read(tmp_path / "theirs")
    assert_read_alike(found, expected)
