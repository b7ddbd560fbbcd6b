"""Paged files stay paged, whichever library edits them, and the stock library's page buffer reads them."""

import esker as ours
import h5py
import numpy as np
import pytest
from conftest import ROOT, esker, old, run, stock
from processes import child

#: A stock writer loses values if it frees a page, uses it again, and then has to put it out of its buffer.
ROOMY = 1 << 26


def edit(f, model, rng, count):
    """Makes, overwrites, extends and deletes datasets of many sizes. `model` has their values and notes."""
    for _ in range(count):
        name, length = f"g{rng.integers(3)}/d{rng.integers(14)}", int(2 ** rng.uniform(1, 14))
        if name not in model:
            kind = rng.integers(4)
            values = rng.integers(0, 99, length)
            if kind == 3:
                values = np.array([f"w{n}" * int(n) for n in values[:200]], h5py.string_dtype())
            chunked = {"chunks": (int(rng.integers(length // 40 + 1, length + 1)),), "maxshape": (None,)}
            f.create_dataset(name, data=values, **[{}, chunked, {**chunked, "compression": 1}, {}][kind])
            model[name] = [values, None]
        elif (action := rng.integers(4)) == 0:
            del f[name], model[name]
        elif action == 1:
            model[name][1] = f[name].attrs["note"] = "n" * length
            for n in range(rng.integers(12)):
                f[name].attrs[f"a{n}"] = np.arange(length % 900)
        elif f[name].chunks:
            values = np.append(model[name][0] + 1, rng.integers(0, 99, length % 300))
            f[name].resize(values.shape)
            model[name][0] = f[name][:] = values
        else:
            model[name][0] = f[name][:] = model[name][0][::-1].copy()


def assert_holds(path, model, page, persists=False):
    with h5py.File(path, page_buf_size=4 * page) as f:
        plist = f.id.get_create_plist()
        assert plist.get_file_space_strategy()[:2] == (h5py.h5f.FSPACE_STRATEGY_PAGE, persists)
        assert plist.get_file_space_page_size() == page
        assert {f"{group}/{name}" for group in f for name in f[group]} == set(model)
        headers, data = set(), set()
        for name, (values, note) in model.items():
            d = f[name]
            np.testing.assert_array_equal((d.asstr() if values.dtype == object else d)[:], values)
            assert dict(d.attrs).get("note") == note
            headers.add(h5py.h5o.get_info(d.id).addr // page)
            if d.chunks:
                d.id.chunk_iter(lambda chunk: data.add(chunk.byte_offset // page))
            else:
                data.add(d.id.get_offset() // page)
        assert not headers & data
    esker("check", path)


@pytest.mark.parametrize(
    ("page", "first", "persists", "libver"),
    [
        (512, 0, True, None),
        (1000, 1, False, None),
        (1024, 0, False, "v110"),
        (4096, 0, False, None),
        (4096, 1, True, None),
        (65536, 1, True, "v110"),
    ],
)
def test_two_libraries_take_turns(tmp_path, page, first, persists, libver):
    path, model, rng = tmp_path / "a.h5", {}, np.random.default_rng(page + first)
    space = {"fs_strategy": "page", "fs_page_size": page, "fs_persist": persists}
    for turn in range(6):
        library = (ours, h5py)[(first + turn) % 2]
        with library.File(
            path, "r+" if turn else "w", libver=libver, page_buf_size=ROOMY, **({} if turn else space)
        ) as f:
            for _ in range(3):
                edit(f, model, rng, 15)
                f.flush()
        assert path.stat().st_size % page == 0
        assert_holds(path, model, page, persists)
    old("h5dump", "-H", path)


@pytest.mark.parametrize("release", ["oldest", "old", "hdf5-1.14", "conda"])
@pytest.mark.parametrize("strategy", ["page", "fsm"])
@pytest.mark.parametrize("creator", ["ours", "h5py", "h5py, with no free space"])
def test_every_stock_release_can_edit_a_file_whose_free_space_persists(tmp_path, release, strategy, creator):
    path, model, rng = tmp_path / "a.h5", {}, np.random.default_rng(1)
    with (ours if creator == "ours" else h5py).File(path, "w", fs_strategy=strategy, fs_persist=True) as f:
        edit(f, model, rng, 0 if "no free space" in creator else 30)
    with h5py.File(tmp_path / "more.h5", "w") as f:
        f["x"] = np.arange(5000)
    for turn in range(2):
        with ours.File(path, "r+") as f:
            edit(f, model, rng, 20)
        names = "-i", tmp_path / "more.h5", "-s", "x", "-o", path, "-d", f"g0/more{turn}", "-p"
        run(ROOT / ".oracles" / release / "bin" / "h5copy", *names)
        esker("check", path)
    with h5py.File(path) as f:
        assert np.array_equal(f["g0/more0"], np.arange(5000)) and f["g0/more1"][-1] == 4999
        for name, (values, _) in model.items():
            np.testing.assert_array_equal((f[name].asstr() if values.dtype == object else f[name])[:], values)
        is_paged = f.id.get_create_plist().get_file_space_strategy()[0] == h5py.h5f.FSPACE_STRATEGY_PAGE
        assert is_paged == (strategy == "page" and release != "oldest")


def test_an_edit_keeps_the_other_strategies_too(tmp_path):
    path, model, rng = tmp_path / "a.h5", {}, np.random.default_rng(5)
    h5py.File(path, "w", fs_strategy="fsm", fs_persist=True).close()
    for library in [h5py, ours] * 2:
        with library.File(path, "r+") as f:
            edit(f, model, rng, 40)
    esker("check", path)
    with h5py.File(path) as f:
        assert f.id.get_create_plist().get_file_space_strategy() == (0, True, 1)


@pytest.mark.parametrize("page", [4096, 1 << 20])
@pytest.mark.parametrize("repairs", [False, True])
def test_the_stock_library_goes_on_after_a_kill(tmp_path, page, repairs):
    path, rng = tmp_path / "a.h5", np.random.default_rng(3)
    h5py.File(path, "w", fs_strategy="page", fs_page_size=page, fs_persist=True).close()

    def write(pipe):
        f, model = ours.File(path, "r+"), {}
        edit(f, model, rng, 40)
        f.flush()
        f["uncommitted"] = np.arange(100_000)
        pipe.send(model)
        pipe.recv()

    with child(write) as writer:
        model = writer.receive()
    if repairs:
        esker("repair", path)
    assert_holds(path, model, page, True)
    with h5py.File(path, "r+", page_buf_size=ROOMY) as f:
        edit(f, model, rng, 40)
    assert path.stat().st_size % page == 0
    assert_holds(path, model, page, True)


@pytest.mark.parametrize("page", [512, 1000, 4096, 1 << 20])
@pytest.mark.parametrize("ending", ["killed", "closed beside a reader"])
def test_a_log_that_stays_does_not_show_in_what_the_stock_library_allocates(tmp_path, page, ending):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w", fs_strategy="page", fs_page_size=page) as f:
        f["g/x"] = np.arange(100)
        f.create_dataset("g/blank", (1000,), "i8")

    def read(pipe):
        with ours.File(path):
            pipe.send(None)
            pipe.recv()

    def write(pipe):
        f = ours.File(path, "r+")
        f["g/x"][:] = np.arange(100) + 1
        f.flush() if ending == "killed" else f.close()
        pipe.send(None)
        pipe.recv()

    with child(read) as reader:
        reader.receive()
        with child(write) as writer:
            writer.receive()
    assert path.read_bytes()[-128:].startswith(b"ESKERLOG")
    with h5py.File(path, "r+") as f:
        f["g/blank"][-1] = 7
    model = {"g/x": (np.arange(100) + 1, None), "g/blank": (np.array([0] * 999 + [7]), None)}
    assert_holds(path, model, page)


def test_repair_ends_a_dead_stock_writers_file_with_a_page(tmp_path):
    path = tmp_path / "a.h5"

    def write(pipe):
        f = h5py.File(path, "w", fs_strategy="page", libver="latest")
        f["x"] = np.arange(10)
        f.flush()
        f["y"] = np.arange(1000, dtype="u8") + np.zeros((100, 1), "u8")
        pipe.send(None)
        pipe.recv()

    with child(write) as writer:
        writer.receive()
    assert path.stat().st_size % 4096
    esker("repair", path)
    esker("check", path)
    assert path.stat().st_size % 4096 == 0


@pytest.mark.parametrize("length", [50, 700, 3000])
@pytest.mark.parametrize("library", [ours, h5py])
def test_a_file_that_is_overwritten_for_ever_stops_growing(tmp_path, library, length):
    path, rng, sizes = tmp_path / "a.h5", np.random.default_rng(0), []
    with library.File(path, "w", fs_strategy="page") as f:
        f.create_dataset("x", data=rng.random((20, length)), chunks=(1, length), compression=1)
    for session in range(24):
        with ours.File(path, "r+") as f:
            f["x"][:] = rng.random((20, length))
            f.attrs["session"] = "s" * session
        sizes.append(path.stat().st_size)
    assert max(sizes[12:]) <= max(sizes[:12]) + 8192 <= 3 * 20 * 8 * length + 20 * 4096


@pytest.mark.parametrize("compression", [None, 1])
@pytest.mark.parametrize(("page", "length"), [(4096, 100), (4096, 5000), (1000, 700), (1 << 17, 5000)])
def test_closing_gives_back_the_room_of_an_overwrite(tmp_path, page, length, compression):
    path, rng, shape = tmp_path / "a.h5", np.random.default_rng(0), (300_000 // length, length)
    with (ours if compression else h5py).File(path, "w", fs_strategy="page", fs_page_size=page) as f:
        f.create_dataset("g/x", data=rng.random(shape), chunks=(1, length), compression=compression)
    before = path.stat().st_size
    with ours.File(path, "r+") as f:
        values = f["g/x"][:] = rng.random(shape)
    assert path.stat().st_size <= 1.15 * before + 2 * page
    assert_holds(path, {"g/x": (values, None)}, page)


@pytest.mark.parametrize("library", [ours, h5py])
def test_writers_share_pages_while_a_reader_stays(tmp_path, library):
    path, page, model = tmp_path / "a.h5", 1 << 20, {"g/first": (np.arange(9), None)}
    with ours.File(path, "w", fs_strategy="page", fs_page_size=page) as f:
        f["g/first"] = np.arange(9)

    def read(pipe):
        with library.File(path) as f:
            pipe.send(list(f["g"]))
            pipe.recv()
            pipe.send((list(f["g"]), list(f["g/first"])))

    with child(read) as reader:
        reader.receive()
        for n in range(8):
            with ours.File(path, "r+") as f:
                f[f"g/d{n}"] = np.arange(n + 1)
            model[f"g/d{n}"] = np.arange(n + 1), None
        assert path.stat().st_size < 5 * page
        reader.pipe.send(None)
        assert reader.receive() == (["first"], list(range(9)))
    assert_holds(path, model, page)


def test_a_header_that_spans_pages_shares_none(tmp_path):
    """A page buffer would write its old copy of a shared page over the header's end."""
    with ours.File(tmp_path / "a.h5", "w", fs_strategy="page") as f:
        f["type"] = np.dtype([(f"field with a long name {n}", "i2") for n in range(70)])
        for n in range(30):
            f.create_group(f"g{n}")
    with h5py.File(tmp_path / "a.h5") as f:
        large, small = h5py.h5o.get_info(f["type"].id), [h5py.h5o.get_info(f[f"g{n}"].id) for n in range(30)]
        assert large.hdr.space.total > 4096
        assert (large.addr + large.hdr.space.total - 1) // 4096 not in {info.addr // 4096 for info in small}


@pytest.mark.parametrize("strategy", ["fsm", "page", "aggregate", "none"])
def test_the_settings_read_back_as_in_h5py(tmp_path, strategy):
    def settings(library, path):
        with library.File(path, page_buf_size=40_000) as f:
            plist, buffer = f.id.get_create_plist(), f.id.get_access_plist().get_page_buffer_size()
            return plist.get_file_space_strategy(), plist.get_file_space_page_size(), buffer

    paths = [tmp_path / "ours.h5", tmp_path / "theirs.h5"]
    for library, path in zip([ours, h5py], paths, strict=True):
        library.File(
            path, "w", fs_strategy=strategy, fs_persist=True, fs_threshold=9, fs_page_size=16384
        ).close()
    esker("repack", paths[1], tmp_path / "repacked.h5")
    paths.append(tmp_path / "repacked.h5")
    assert len({settings(library, path) for library in (ours, h5py) for path in paths}) == 1


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"fs_page_size": 511}, ValueError),
        ({"fs_page_size": (1 << 30) + 1}, ValueError),
        ({"fs_page_size": 8192, "page_buf_size": 4096}, OSError),
        ({"page_buf_size": 4096, "min_meta_keep": 60, "min_raw_keep": 60}, ValueError),
        ({"libver": ("earliest", "v108")}, ValueError),
        ({"userblock_size": 512}, ValueError),
        ({"userblock_size": 16384, "fs_page_size": 12288}, ValueError),
    ],
)
def test_wrong_settings_leave_an_old_file_alone(tmp_path, options, error):
    (path := tmp_path / "a.h5").write_bytes(b"old")
    with pytest.raises(error):
        ours.File(path, "w", fs_strategy="page", **options)
    assert path.read_bytes() == b"old"


def test_check_finds_what_breaks_the_rules_of_paging(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w", fs_strategy="page") as f:
        place = f.create_dataset("x", data=np.arange(100)).id.get_offset()
        f["y"] = np.arange(1000)
    image, layout = path.read_bytes(), (place).to_bytes(8, "little") + (800).to_bytes(8, "little")
    path.write_bytes(image.replace(layout, (place - 100).to_bytes(8, "little") + layout[8:]))
    assert b"cross the end of a page" in esker("check", path, check=False).stdout
    esker("repack", path)
    esker("check", path)
    assert b"H5F_FSPACE_STRATEGY_PAGE" in stock("h5dump", "-BH", path).stdout


def test_a_repack_mends_a_user_block_that_is_not_whole_pages(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w", fs_strategy="page") as f:
        f["x"] = np.arange(5000)
    (tmp_path / "block").write_text("notes")
    stock("h5jam", "-i", path, "-u", tmp_path / "block")
    esker("repack", "--verify", path)
    with h5py.File(path) as f:
        assert f.userblock_size % f.id.get_create_plist().get_file_space_page_size() == 0 < f.userblock_size
