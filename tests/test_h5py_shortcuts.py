"""The quick ways through everyday calls give what h5py gives."""

import io
from concurrent.futures import ThreadPoolExecutor

import esker
import h5py
import numpy as np
import pytest

VALUES = np.arange(300 * 400, dtype="f8").reshape(300, 400)
LAYOUTS = [{}, {"chunks": (7, 30)}, {"chunks": (64, 64), "compression": "gzip"}]
WORDS = ["", "a", "déjà vu", "x" * 15, "y" * 16, "z" * 5000]


class Counting(io.BytesIO):
    reads = moved = 0

    def readinto(self, buffer):
        self.reads, self.moved = self.reads + 1, self.moved + len(buffer)
        return super().readinto(buffer)


def image_of(values, **options):
    image = Counting()
    with h5py.File(image, "w") as f:
        f.create_dataset("x", data=values, **options)
    image.reads = image.moved = 0
    return image


def same(ours, theirs):
    return (
        type(ours) is type(theirs)
        and np.asarray(ours).dtype == np.asarray(theirs).dtype
        and np.array_equal(ours, theirs)
    )


def small_key(rng, shape):
    def term(extent):
        at = int(rng.integers(extent))
        return [at, slice(at, at + 3), slice(at, at + 9, 2), slice(None)][rng.integers(4)]

    key = [term(extent) for extent in shape]
    if rng.integers(5) == 0:
        key[-1] = np.unique(rng.integers(shape[-1], size=3)).tolist()
        key[:-1] = [slice(at, at + 1) if isinstance(at, int) else at for at in key[:-1]]
    return tuple(key)


@pytest.mark.parametrize("cache", [None, 0, 400_000])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((120_000,), None),
        ((120_000,), (700,)),
        ((300, 400), None),
        ((300, 400), (7, 30)),
        ((50, 60, 40), (9, 7, 40)),
    ],
)
def test_many_small_reads_give_the_values(shape, chunks, cache):
    values, rng = VALUES.reshape(shape), np.random.default_rng(0)
    with esker.File(image_of(values, chunks=chunks), rdcc_nbytes=cache) as f:
        dataset = f["x"]
        for key in [*range(min(shape[0], 20_000)), *(small_key(rng, shape) for _ in range(400))]:
            assert same(dataset[key], values[key]), key
        for key in (small_key(rng, shape) for _ in range(100)):
            assert same(dataset.astype("i4")[key], values[key].astype("i4")), key


@pytest.mark.parametrize("options", LAYOUTS[:2])
def test_a_loop_over_rows_reads_ahead_and_a_few_reads_do_not(options):
    values = np.tile(VALUES, (10, 1))
    image = image_of(values, **options)
    with esker.File(image) as f:
        dataset = f["x"]
        assert all(dataset[n, 5] == values[n, 5] for n in range(0, 3000, 100))
        assert image.moved < values.nbytes / 20
        image.reads = image.moved = 0
        dataset[2999]
        each, image.reads = image.reads, 0
        assert np.array_equal(list(dataset), values)
        assert image.reads < each * len(values) / 10 and image.moved < 1.3 * values.nbytes


@pytest.mark.parametrize("options", LAYOUTS[:2])
def test_threads_share_what_is_read_ahead(options):
    with esker.File(image_of(VALUES, **options)) as f, ThreadPoolExecutor(4) as pool:
        rows = np.random.default_rng(0).integers(len(VALUES), size=2000)
        assert np.array_equal(list(pool.map(f["x"].__getitem__, rows)), VALUES[rows])


def test_a_loop_over_columns_reads_each_chunk_a_few_times():
    image = image_of(VALUES, chunks=(20, 50))
    with esker.File(image) as f:
        dataset = f["x"]
        assert np.array_equal([dataset[:, n] for n in range(400)], VALUES.T)
    assert image.moved < 2 * VALUES.nbytes


@pytest.mark.parametrize("chunks", [None, (1, 100, 100)])
def test_neighbouring_series_are_read_together_from_a_stack_that_the_cache_cannot_hold(chunks):
    stack = np.arange(400_000.0).reshape(40, 100, 100)
    image = image_of(stack, chunks=chunks)
    with esker.File(image, rdcc_nbytes=1 << 20) as f:
        dataset = f["x"]
        assert all(same(dataset[:, y, x], stack[:, y, x]) for y in range(20) for x in range(100))
    assert image.reads < 10 * len(stack) and image.moved < stack.nbytes / 2


@pytest.mark.parametrize("options", LAYOUTS[:2])
def test_what_was_read_ahead_lasts_until_a_refresh(tmp_path, options):
    with esker.File(tmp_path / "x.h5", "w") as writer:
        written = writer.create_dataset("x", data=VALUES, **options)
        with esker.File(tmp_path / "x.h5") as reader:
            dataset = reader["x"]
            for step in range(3):
                assert [dataset[3, n] for n in range(50)] == list(VALUES[3, :50] + step)
                written[3] += 1
                assert [written[3, n] for n in range(50)] == list(VALUES[3, :50] + step + 1)
                writer.flush()
                assert dataset[3, 0] == VALUES[3, 0] + step
                assert reader.refresh()


@pytest.mark.parametrize("options", LAYOUTS)
def test_a_large_read_converts_band_by_band(options):
    values = np.tile(VALUES, (3, 1)) * 1.5 - 70_000
    keys = [..., np.s_[5::3, 1:], np.s_[[0, 1, 63, 64, *range(100, 900, 2)]], np.s_[:, [0, *range(9, 390)]]]
    image = image_of(values, **options)
    with esker.File(image) as ours, h5py.File(io.BytesIO(image.getvalue())) as theirs:
        for dtype in ("f4", "i1", "u2", "i4", ">i8"):
            for key in keys:
                assert same(ours["x"].astype(dtype)[key], theirs["x"].astype(dtype)[key])
        blocks = [h5.MultiBlockSlice(1, 5, None, 3) for h5 in (esker, h5py)]
        assert same(ours["x"].astype("f4")[blocks[0]], theirs["x"].astype("f4")[blocks[1]])


@pytest.mark.parametrize("source", ["f4", "f8"])
@pytest.mark.parametrize("target", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_floats_are_cut_and_clipped_to_integers(source, target):
    least, most = np.iinfo(target).min, np.iinfo(target).max
    values = np.array(
        [np.nan, np.inf, -np.inf, -0.9, 1.9, least - 1, least, most, most + 1, 1e30] * 9, source
    )
    with esker.File(image_of(values)) as f:
        wanted = np.clip(np.nan_to_num(values.astype("f8")), least, most).astype(target)
        assert same(f["x"].astype(target)[:], wanted)


@pytest.mark.parametrize("options", [{}, {"chunks": (3000,)}])
def test_fields_of_a_large_table_are_read(options):
    table = np.zeros(50_000, [("a", "f8"), ("b", "f4", 3), ("c", "S16"), ("d", "i2")])
    table["a"] = table["d"] = table["b"][:, 1] = table["c"] = np.arange(len(table)) % 30_000
    with esker.File(image_of(table, **options)) as f:
        assert all(np.array_equal(f["x"][name], table[name]) for name in "abcd")
        assert np.array_equal(f["x"].fields(["d", "a"])[1::2], table[["d", "a"]][1::2])


@pytest.mark.parametrize("share", [0, 0.0005, 0.01, 0.5])
@pytest.mark.parametrize("options", LAYOUTS)
def test_masks_of_any_density_read_and_write(share, options):
    mask = np.asfortranarray(share > np.random.default_rng(0).random(VALUES.shape))
    with esker.File(image_of(VALUES, **options), "r+") as f:
        assert same(f["x"][mask], VALUES[mask])
        f["x"][mask] = -VALUES[mask]
        assert same(f["x"][:], np.where(mask, -VALUES, VALUES))
        new = f.create_dataset("y", VALUES.shape, "f8", fillvalue=7, **options)
        new[mask] = 1
        assert same(new[:], np.where(mask, 1.0, 7.0))


def test_numpys_strings_go_both_ways():
    words, image = np.array(WORDS, "T").reshape(2, 3), io.BytesIO()
    with esker.File(image, "w") as f:
        f["made"], f["strided"] = words, words.T
        f.create_dataset("assigned", (2, 3), esker.string_dtype())[:] = words
        f["fixed"] = np.array([word.encode() for word in WORDS]).reshape(2, 3)
        f["latin"] = np.array([b"caf\xe9"])
        with pytest.raises(ValueError, match="NULL"):
            f["made"][0] = np.array(["a\0b"] * 3, "T")
        with pytest.raises(UnicodeEncodeError):
            f.create_dataset("ascii", (2, 3), esker.string_dtype("ascii"))[:] = words
    for h5 in (esker, h5py):
        with h5.File(image) as f:
            for name in ("made", "assigned", "fixed"):
                assert same(f[name].astype("T")[:], words)
                assert f[name].asstr("utf-8")[:].tolist() == words.tolist()
                assert f[name].asstr("utf-8")[0, 2] == WORDS[2]
            assert same(f["strided"].astype("T")[:], words.T)
            assert f["latin"].asstr("latin-1")[0] == "café"
            assert f["latin"].asstr(errors="replace")[:].tolist() == ["caf\ufffd"]
            with pytest.raises(UnicodeDecodeError):
                f["latin"].asstr()[:]


PLAIN = [
    7, 2**63, 0.5, 1j, True, "", "déjà vu", np.float16(1), np.uint8(3), np.bytes_("m"), np.zeros((0, 3)),
    np.array(5), VALUES[:2, :3], VALUES[:2].astype(">i2"), np.array([b"ab", b""]), np.ones(2, "i4,f8"),
    np.ones(2, h5py.enum_dtype({"on": 1})), np.ones(2, h5py.opaque_dtype("M8[s]")),
]  # fmt: skip


@pytest.mark.parametrize("value", PLAIN, ids=repr)
def test_a_plain_value_is_stored_as_h5py_stores_it(value):
    found = []
    for h5 in (esker, h5py):
        with h5.File(image := io.BytesIO(), "w") as f:
            f["a/b"] = f.attrs["c"] = value
            assert f.create_dataset("a/d", data=value).name == "/a/d"
        with h5py.File(image) as f:
            types = [it.get_type() for it in (f["a/b"].id, f["a/d"].id, f.attrs.get_id("c"))]
            found.append(([it.encode()[3:] for it in types], [f["a/b"][()], f["a/d"][()], f.attrs["c"]]))
    assert found[0][0] == found[1][0] and all(map(same, found[0][1], found[1][1]))


@pytest.mark.parametrize("dtype", ["i1", "u8", "i8", "f2", "f4", "f8", "?"])
def test_a_number_is_assigned_as_h5py_assigns_it(dtype):
    found = []
    for h5 in (esker, h5py):
        with h5.File(io.BytesIO(), "w") as f:
            numbers = [1, 1.75, True, np.float32(2.5), np.int8(3), np.uint64(4)]
            dataset = f.create_dataset("x", (len(numbers), 2), dtype)
            for n, number in enumerate(numbers):
                dataset[n] = number
            found.append(dataset[:])
    assert same(*found)


def test_a_subclass_that_makes_datasets_its_own_way_is_asked():
    class Deflating(esker.File):
        def create_dataset(self, name, **options):
            return super().create_dataset(name, compression="gzip", **options)

    with Deflating(io.BytesIO(), "w") as f:
        f["x"] = VALUES
        assert f["x"].compression == "gzip"


def test_the_length_of_an_old_group_follows_its_edits():
    with esker.File(image_of(VALUES), "r+") as f:
        assert len(f) == len(f) == 1
        with pytest.raises(RuntimeError), f.transaction():
            f["y"] = 1
            assert len(f) == 2
            raise RuntimeError
        assert len(f) == 1
        del f["/"]["x"]
        assert len(f) == 0


def test_a_reference_leads_to_an_objects_first_name():
    with esker.File(io.BytesIO(), "w") as f:
        f["m/once"], f["z"] = 1, 2
        f["b/deep/twice"], f["b/up"], f["a"] = f["z"], f, f["m"]
        assert [f[f[name].ref].name for name in ("m/once", "z", "/")] == ["/a/once", "/b/deep/twice", "/"]
        dataset = f["m/once"]
        assert dataset.name == "/m/once"
        del f["m"]
        assert dataset.name == "/a/once"


def test_a_visit_does_not_enter_what_its_callback_removed():
    with esker.File(io.BytesIO(), "w") as f:
        f["a/x"], f["b/x"], names = 1, 2, []
        f.visit(lambda name: names.append(name) or (f.__delitem__(name) if name == "a" else None))
        assert names == ["a", "b", "b/x"]


@pytest.mark.parametrize("options", LAYOUTS)
def test_a_large_array_is_copied_in_few_reads(options):
    image, copy = image_of(VALUES, fillvalue=1, **options), io.BytesIO()
    with esker.File(image) as source, esker.File(copy, "w") as target:
        source.copy("x", target)
        target.copy("x", "y")
    assert image.reads < 120
    with h5py.File(copy) as f:
        assert same(f["x"][:], VALUES) and same(f["y"][:], VALUES)


@pytest.mark.parametrize("method", ["readinto", "write"])
def test_a_method_that_replaces_a_file_objects_own_is_called_and_gets_copies(method):
    image, kept = io.BytesIO(), []
    with esker.File(image, "w") as f:
        f["x"], own = VALUES, getattr(image, method)
        setattr(image, method, lambda buffer: kept.append(buffer) or own(buffer))
        f["y"] = f["x"][:]
    assert kept and not any(isinstance(buffer, memoryview) for buffer in kept)


@pytest.mark.parametrize("opening", [{"mode": "rb"}, {"mode": "rb", "buffering": 0}, {"mode": "r+b"}])
def test_an_open_file_is_read_until_it_is_closed(tmp_path, opening):
    with open(tmp_path / "x.h5", "w+b") as stream, esker.File(stream, "w") as f:
        f["x"] = VALUES
    with open(tmp_path / "x.h5", **opening) as stream:
        f = esker.File(stream)
        assert same(f["x"][:], VALUES)
    with pytest.raises(ValueError, match="closed"):
        f["x"][:]


def test_a_fixed_string_ends_at_its_first_nul_as_string_dtype(tmp_path):
    with esker.File(tmp_path / "a.h5", "w") as f:
        f["x"] = np.array([b"ab\0junk"])
        assert f["x"].astype("T")[:].tolist() == ["ab"]
        with pytest.raises(TypeError, match="missing value"):
            f["x"][:] = np.array([None], np.dtypes.StringDType(na_object=None))


def test_a_file_object_in_append_mode_is_refused_before_it_is_changed(tmp_path):
    path = tmp_path / "a.h5"
    with esker.File(path, "w") as f:
        f["x"] = 1
    before = path.read_bytes()
    for mode in ("r+", "w"):
        with (
            path.open("a+b") as stream,
            pytest.raises(Exception, match="append mode"),
            esker.File(stream, mode) as f,
        ):
            f["y"] = 2
    assert path.read_bytes() == before


def test_closing_leaves_the_snapshot_of_a_reader_without_locks(tmp_path):
    path = tmp_path / "a.h5"
    with esker.File(path, "w") as writer:
        writer["x"] = np.zeros(100_000)
        writer.flush()
        writer["x"][:] = np.ones(100_000)
        reader = esker.File(path, locking=False)
    with reader:
        assert reader["x"][:].all()
