"""Files behind HTTP: the same values as on disk, in few requests, whatever the server does."""

import base64
import os
import ssl
import sys

import esker as es
import esker.netcdf as nc
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from conftest import ROOT, esker, run, stock

from bench import archive
from bench.server import Handler, Server


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Server(tmp_path) as server:
        yield server


@pytest.fixture
def values(tmp_path):
    """Those of `x` in a.h5, which is longer than the first request."""
    values = np.random.default_rng(1).integers(0, 255, (40, 20_000), dtype="u1")
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.create_dataset("x", data=values, chunks=(4, 20_000), compression="gzip")
    return values


def read(url):
    with es.File(url) as f:
        return f["x"][...]


@pytest.mark.parametrize(("variables", "most"), [(60, 6), (1000, 12)])
def test_one_value_takes_a_few_requests(server, tmp_path, variables, most):
    name = archive.many_variables(tmp_path / "a.nc", variables)
    with nc.Dataset(f"{server.url}/a.nc") as f:
        assert f[name].units == "K" and f[name][0, 3, 4] == 7
    assert len(server.log) <= most
    assert variables < 1000 or sum(r.sent for r in server.log) < (tmp_path / "a.nc").stat().st_size / 2


@pytest.mark.parametrize("writer", ["stock", "esker"])
def test_a_thousand_chunks_take_a_few_requests_and_are_fetched_once(server, tmp_path, writer):
    path = tmp_path / "a.nc"
    archive.many_chunks(path, 64)
    if writer == "esker":
        esker("copy", path, path)
    with nc.Dataset(f"{server.url}/a.nc") as ours, netCDF4.Dataset(path) as theirs:
        np.testing.assert_array_equal(ours["t"][:], theirs["t"][:])
    assert len(server.log) <= 20
    assert sum(r.sent for r in server.log) < 1.1 * path.stat().st_size
    assert all("If-Match" in r.headers for r in server.log[1:])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_chunks_that_lie_among_others_take_a_few_requests(server, tmp_path, libver):
    values = np.random.default_rng(2).random((1000, 32, 32))
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as f:
        options = {"compression": 1, "maxshape": (None, None, 32)}
        f.create_dataset("edged", data=values, chunks=(100, 4, 3), **options)
        pair = [f.create_dataset(name, values.shape, "f8", chunks=(1, 32, 32), **options) for name in "ab"]
        for at, record in enumerate(values):
            pair[0][at] = pair[1][at] = record
    for name in ("edged", "a"):
        server.log.clear()
        with es.File(f"{server.url}/a.h5") as f:
            np.testing.assert_array_equal(f[name][...], values)
        assert len(server.log) <= 15


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_selections_equal_the_local_ones_and_skip_what_they_do_not_need(server, tmp_path, kind):
    with netCDF4.Dataset(tmp_path / "a b é.nc", "w", format=kind) as f:
        for name, size in {"t": None, "y": 12, "x": 100_000}.items():
            f.createDimension(name, size)
        data = np.arange(1_200_000.0).reshape(12, -1)
        f.createVariable("record", "f8", ("t", "x"))[:] = data
        f.createVariable("fixed", "f8", ("y", "x"))[:] = -data
    with nc.Dataset(f"{server.url}/a b é.nc#mode=bytes") as f:
        np.testing.assert_array_equal(f["fixed"][:, 70_000:70_010], -data[:, 70_000:70_010])
        assert sum(r.sent for r in server.log) < 1_000_000
        for key in [np.s_[:], np.s_[1::3, ::7], np.s_[[0, 5, 6], 99_990:], np.s_[11, 5]]:
            np.testing.assert_array_equal(f["record"][key], data[key])
            np.testing.assert_array_equal(f["fixed"][key], -data[key])


def hours(url):
    with xr.open_dataset(url, engine="esker") as data:
        return (data.time.values - np.datetime64("2000")) // np.timedelta64(1, "h")


@pytest.mark.parametrize(
    ("lists", "count", "size", "requests", "sent"),
    [
        ("parts", 12, 4_000_000, 10, 1e6),
        ("parts", 1000, 900_000, 10, 1e6),
        ("parts", 1000, 50_000, 10, 1e6),
        ("parts", 1000, 400, 2, 1e6),
        ("first", 12, 1_000_000, 10, 13e6),
        ("whole", 200, 256_000, 10, 70e6),
        ("first", 100, 8_000_000, 103, 1e6),
    ],
)
def test_the_times_of_a_classic_file_take_few_requests_or_else_few_bytes(
    server, tmp_path, lists, count, size, requests, sent
):
    archive.many_records(tmp_path / "a.nc", count, size)
    server.behaviour.lists = lists
    np.testing.assert_array_equal(hours(f"{server.url}/a.nc"), np.arange(count))
    assert len(server.log) <= requests and sum(r.sent for r in server.log) < sent
    assert all("If-Match" in r.headers for r in server.log[1:])


@pytest.mark.parametrize("fault", [503, "drop", "short", "shifted"])
def test_a_list_of_ranges_that_fails_is_asked_for_range_by_range(server, tmp_path, fault):
    archive.many_records(tmp_path / "a.nc", 20, 500_000)
    server.behaviour.fault = lambda request: fault if request.headers["Range"].count(",") > 1 else None
    np.testing.assert_array_equal(hours(f"{server.url}/a.nc"), np.arange(20))
    assert any(request.headers["Range"].count(",") > 1 for request in server.log)


@pytest.mark.parametrize("validator", ["tag", "weak tag", "date"])
def test_a_list_of_ranges_is_not_taken_from_a_replaced_object(server, tmp_path, validator):
    archive.many_records(tmp_path / "a.nc", 20, 500_000)
    server.behaviour.validator, server.behaviour.honours_conditions = validator, False
    with nc.Dataset(f"{server.url}/a.nc") as f:
        assert f["time"][:10].tolist() == list(range(10)) and len(server.log) == 3
        os.utime(tmp_path / "a.nc", (1e9, 1e9))
        with pytest.raises((OSError, RuntimeError), match="replaced or changed"):
            f["time"][10:]


def test_the_program_and_xarray_read_urls(server, tmp_path):
    data = xr.Dataset({"a": (("t", "x"), np.arange(12.0).reshape(3, 4)), "s": ("t", ["a", "bb", ""])})
    path, url = tmp_path / "a.nc", f"{server.url}/a.nc?token=1"
    data.to_netcdf(path, engine="netcdf4")
    assert esker("dump", url).stdout == stock("ncdump", path).stdout
    assert esker("ls", url).stdout.splitlines()[1:] == esker("ls", path).stdout.splitlines()[1:]
    esker("check", url)
    esker("copy", "-d1", "--verify", url, tmp_path / "b.nc")
    esker("repack", url, tmp_path / "c.nc")
    for name, engine in [(url, "esker"), (tmp_path / "b.nc", "netcdf4"), (tmp_path / "c.nc", "netcdf4")]:
        xr.testing.assert_identical(xr.load_dataset(name, engine=engine), data)
    assert all(r.target == "/a.nc?token=1" for r in server.log)


@pytest.mark.parametrize("fault", [503, 500, 429, "drop", "cut", "short", "stall"])
def test_passing_faults_are_retried(server, values, fault, monkeypatch):
    monkeypatch.setenv("ESKER_TIMEOUT", "1" if fault == "stall" else "30")
    server.behaviour.fault = lambda request: fault if request.number in (0, 2) else None
    np.testing.assert_array_equal(read(f"{server.url}/a.h5"), values)


@pytest.mark.parametrize(
    ("fault", "error", "words", "requests"),
    [
        (404, FileNotFoundError, "no such object: the server answered 404", 1),
        (403, PermissionError, "access denied: the server answered 403", 1),
        ("whole", OSError, "ignores range requests", 1),
        ("shifted", OSError, "another range", 1),
        (503, OSError, "503 Service Unavailable .* 6 attempts", 6),
        ("short", OSError, "cut short", 6),
        ("drop", OSError, "connection failed", 6),
        ("stall", OSError, "timed out", None),
    ],
)
def test_lasting_faults_are_named_without_secrets(server, values, fault, error, words, requests, monkeypatch):
    monkeypatch.setenv("ESKER_TIMEOUT", "0.05" if fault == "stall" else "30")
    server.behaviour.fault = lambda request: fault
    with pytest.raises(error, match=words) as caught:
        read(server.url.replace("//", "//me:SECRET@") + "/a.h5?X-Amz-Signature=SECRET")
    assert f"{server.url}/a.h5" in str(caught.value) and "SECRET" not in repr(caught.value) + str(
        caught.value
    )
    assert requests in (None, len(server.log))


class Coding(Handler):
    """Puts the query in `Content-Encoding`."""

    def answer(self, status, headers, body=b""):
        super().answer(status, {**headers, "Content-Encoding": self.path.partition("?")[2]}, body)


def test_a_compressed_answer_is_not_taken_for_the_files_bytes(server, values, tmp_path):
    with Server(tmp_path, Coding) as coding:
        with pytest.raises(OSError, match="sends it compressed"):
            read(f"{coding.url}/a.h5?GZip")
        assert [r.headers["Accept-Encoding"] for r in coding.log] == ["identity"]
        np.testing.assert_array_equal(read(f"{coding.url}/a.h5?aws-chunked"), values)


class Stingy(Handler):
    """Sends only the block of 100,000 bytes in which a range starts, and says so."""

    def do_GET(self):
        first = int(self.headers["Range"].removeprefix("bytes=").partition("-")[0]) // 100_000 * 100_000
        self.headers.replace_header("Range", f"bytes={first}-{first + 99_999}")
        super().do_GET()


def test_part_of_a_range_is_not_taken_for_the_whole(server, values, tmp_path):
    with Server(tmp_path, Stingy) as stingy:
        np.testing.assert_array_equal(read(f"{stingy.url}/a.h5"), values)


def test_no_front_end_shows_a_secret(server, values, tmp_path):
    archive.many_variables(tmp_path / "a.nc", 1)
    base = server.url.replace("//", "//me:SECRET@")
    url, missing = f"{base}/a.nc?sig=SECRET", f"{base}/none.nc?sig=SECRET"
    shown = []
    for command in [
        ["ls"],
        ["ls", "--json"],
        ["dump", "-h"],
        ["check"],
        ["repair"],
        ["repack"],
        ["dump", url],
    ]:
        for name in (url, missing):
            done = esker(*command, name, check=False)
            shown += [done.stdout.decode(), done.stderr.decode()]
    for opener in (es.File, nc.Dataset, lambda name: xr.open_dataset(name, engine="esker")):
        with opener(url) as f:
            shown.append(repr(f))
        with pytest.raises(FileNotFoundError) as caught:
            opener(missing)
        shown += [str(caught.value), repr(caught.value)]
    assert [text for text in shown if "SECRET" in text] == []
    assert server.log[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:SECRET").decode()


@pytest.mark.parametrize("honours", [True, False])
@pytest.mark.parametrize("validator", ["tag", "weak tag", "date"])
def test_a_replaced_object_is_an_error(server, values, tmp_path, validator, honours):
    server.behaviour.validator, server.behaviour.honours_conditions = validator, honours
    np.testing.assert_array_equal(read(f"{server.url}/a.h5"), values)
    with es.File(f"{server.url}/a.h5") as f:
        x = f["x"]
        os.utime(tmp_path / "a.h5", (2e9, 2e9))
        with pytest.raises(OSError, match="replaced or changed"):
            x[...]
        (tmp_path / "a.h5").unlink()
        with pytest.raises(OSError, match="deleted after it was opened"):
            x[...]


def test_what_is_not_a_readable_file_is_refused(server, values, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "cut.h5").write_bytes((tmp_path / "a.h5").read_bytes()[:300_000])
    for name, words in [("empty", "empty"), ("cut.h5", "truncated")]:
        assert words in esker("ls", f"{server.url}/{name}", check=False).stderr.decode()
    for mode in ("r+", "w", "a", "x"):
        for opener in (es.File, nc.Dataset):
            with pytest.raises(OSError, match="only be opened for reading"):
                opener(f"{server.url}/a.h5", mode)
    assert b"only s3://" in esker("copy", tmp_path / "a.h5", f"{server.url}/b", check=False).stderr
    assert b"not a valid URL" in esker("ls", "http://127.0.0.1:port/a", check=False).stderr


def test_redirects_are_followed_without_the_secrets(server, values, tmp_path):
    with Server(tmp_path) as front:
        front.behaviour.fault = lambda request: 302
        front.behaviour.extra_headers = {"Location": f"{server.url}/a.h5"}
        np.testing.assert_array_equal(read(front.url.replace("//", "//me:pw@") + "/b?sig=SECRET"), values)
    assert not any("SECRET" in str(r.headers) or "Authorization" in r.headers for r in server.log)


def certified(tmp_path):
    """A server's TLS context, and the certificate by which a client can trust it."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subject += ["-addext", "basicConstraints=CA:FALSE"]
    stock(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-keyout",
        key,
        "-out",
        certificate,
        *subject,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate


def test_https_checks_the_certificate(values, tmp_path):
    tls, certificate = certified(tmp_path)
    with Server(tmp_path, tls=tls) as server:
        refused = esker("check", f"{server.url}/a.h5", check=False, env={})
        assert b"certificate" in refused.stderr + refused.stdout and not server.log
        esker("check", f"{server.url}/a.h5", env={"SSL_CERT_FILE": str(certificate)})


def test_a_forked_child_and_its_parent_both_go_on_reading(server, values):
    script = """
import os, sys, esker
x = esker.File(sys.argv[1])["x"]
child = os.fork()
os.write(1, b"%d " % x[...].sum())
if child:
    sys.exit(os.waitpid(child, 0)[1])
"""
    done = run(sys.executable, "-c", script, f"{server.url}/a.h5", env={"PYTHONPATH": str(ROOT / "python")})
    assert done.stdout.split() == [b"%d" % values.sum()] * 2


def test_ctrl_c_ends_a_wait(server, values):
    script = """
import signal, sys, esker
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
esker.File(sys.argv[1])
"""
    server.behaviour.fault = lambda request: "stall"
    environment = {"PYTHONPATH": str(ROOT / "python")}
    done = run(sys.executable, "-c", script, f"{server.url}/a.h5", env=environment, check=False)
    assert b"KeyboardInterrupt" in done.stderr and len(server.log) <= 1
