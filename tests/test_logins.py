"""Logins as NASA's Earthdata does them, on loopback servers and with made-up credentials."""

import base64
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import esker as es
import esker.netcdf as nc
import numpy as np
import pytest
import xarray as xr
from conftest import esker
from test_remote import certified

from bench.server import Handler, Server

PASSWORD = 'SECRET "é'
BASIC = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
ENTRY = 'login me password "SECRET \\"é"\n'
VALUES = np.random.default_rng(1).integers(0, 99, (8, 300_000), dtype="i1")


class Part(Handler):
    """A server that plays the part which its archive has for it."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = {name: value for name, (value,) in parse_qs(url.query).items()}
        if (answer := self.server.part(url.path, query, self.headers)) is None:
            super().do_GET()
        elif self.begin():
            self.answer(*answer)


class Archive:
    """A data host sends strangers to a login host, and those with its cookie or a token to a signed URL."""

    def __init__(self, folder, stack, tls=None):
        self.data = stack.enter_context(Server(folder, Part, tls))
        self.login, self.bucket = (stack.enter_context(Server(folder, Part)) for _ in range(2))
        self.data.part, self.login.part, self.bucket.part = self.on_data, self.on_login, self.on_bucket
        self.url = f"{self.data.url}/a.nc"
        self.logins = self.session = self.signature = 0
        self.signs, self.sets_cookie = True, True
        self.refusal = 401, {"WWW-Authenticate": 'Basic realm="login"'}

    def on_data(self, path, query, headers):
        if path == "/back":
            cookie = {"Set-Cookie": f"session=SECRET\xe9{self.session}; Path=/; HttpOnly"}
            return 302, {"Location": query["to"], **(cookie if self.sets_cookie else {})}
        known = headers["Cookie"] == f"session=SECRET\xe9{self.session}"
        if not known and headers["Authorization"] != "Bearer SECRET==":
            return 302, {"Location": f"{self.login.url}/authorize?to={path}"}
        signed = f"{self.bucket.url}{path}?X-Amz-Signature=SECRET{self.signature}"
        return (303, {"Location": signed}) if self.signs else None

    def on_login(self, path, query, headers):
        if headers["Authorization"] != BASIC:
            return self.refusal
        self.logins += 1
        return 302, {"Location": f"{self.data.url}/back?to={query['to']}", "Set-Cookie": "login=SECRET"}

    def on_bucket(self, path, query, headers):
        return None if query["X-Amz-Signature"] == f"SECRET{self.signature}" else (403, {})


def seen(server, name):
    return {request.headers[name] for request in server.log} - {None}


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NETRC", str(tmp_path / "my netrc"))
    monkeypatch.delenv("ESKER_TOKENS", raising=False)
    (tmp_path / "my netrc").write_text(f"machine 127.0.0.1 {ENTRY}")
    xr.Dataset({"v": (("t", "x"), VALUES)}).to_netcdf(tmp_path / "a.nc", engine="netcdf4")
    return tmp_path / "my netrc"


@pytest.fixture
def archive(tmp_path, netrc):
    with ExitStack() as stack:
        yield Archive(tmp_path, stack)


def read(url):
    with es.File(url) as f:
        np.testing.assert_array_equal(f["v"][...], VALUES)


def refusal(url):
    with pytest.raises(PermissionError) as caught:
        read(url)
    assert "SECRET" not in str(caught.value) + repr(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_one_login_serves_every_request_and_each_secret_stays_with_its_server(archive, netrc, host):
    archive.login.url = archive.login.url.replace("127.0.0.1", host)
    netrc.write_text(f"machine {host} {ENTRY}default login all password DEFAULT")
    read(archive.url)
    assert archive.logins == 1 and len(archive.data.log) == 3 and len(archive.bucket.log) > 1
    assert seen(archive.login, "Authorization") == {BASIC} and not seen(archive.data, "Authorization")
    assert seen(archive.data, "Cookie") == {"session=SECRET\xe90"} and not seen(archive.login, "Cookie")
    assert not seen(archive.bucket, "Authorization") | seen(archive.bucket, "Cookie")


def test_files_that_are_opened_at_once_share_a_login(archive):
    archive.login.behaviour.delay = 0.02
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(read, [archive.url] * 6))
    assert archive.logins == 1


@pytest.mark.parametrize("signs", [True, False])
def test_an_expired_signature_or_cookie_is_renewed_once(archive, signs):
    archive.signs = signs
    with es.File(archive.url) as f, ThreadPoolExecutor(3) as pool:
        v = f["v"]
        archive.signature += 1
        np.testing.assert_array_equal(v[1], VALUES[1])
        assert archive.logins == 1
        archive.signature, archive.session = 2, 1
        np.testing.assert_array_equal(list(pool.map(v.__getitem__, [3, 5, 7])), VALUES[3::2])
    assert archive.logins == 2


def test_every_front_end_logs_in_and_pickles_no_secret(archive, tmp_path):
    esker("copy", "--verify", archive.url, tmp_path / "b.nc")
    esker("diff", archive.url, tmp_path / "b.nc")
    for opener in (es.File, nc.Dataset, lambda url: xr.open_dataset(url, engine="esker")):
        with opener(archive.url) as f:
            pickled = pickle.dumps(f)
        assert b"SECRET" not in pickled and BASIC[6:].encode() not in pickled
        with pickle.loads(pickled) as f:
            np.testing.assert_array_equal(f["v"][7], VALUES[7])


@pytest.mark.parametrize("name", [".netrc", "_netrc"])
def test_the_netrc_at_home_is_found(archive, netrc, tmp_path, name):
    netrc.rename(tmp_path / name)
    esker("check", archive.url, env={"HOME": os.fspath(tmp_path)})


def test_a_token_goes_only_to_its_host(archive, netrc, monkeypatch):
    netrc.unlink()
    monkeypatch.setenv("EARTHDATA_TOKEN", "SECRET==")
    assert "ESKER_TOKENS" in refusal(archive.url) and not seen(archive.data, "Authorization")
    monkeypatch.setenv("ESKER_TOKENS", "other.example=x,127.0.0.1=SECRET==")
    read(archive.url)
    monkeypatch.setenv("ESKER_TOKENS", f"127.0.0.1:{archive.data.server_port}=SECRET-OLD")
    assert "the token in ESKER_TOKENS: that may have expired" in refusal(archive.url)
    assert not seen(archive.login, "Authorization") | seen(archive.bucket, "Authorization")
    monkeypatch.setenv("ESKER_TOKENS", "SECRET==")
    assert esker("ls", archive.url, check=False).stderr.endswith(b"ESKER_TOKENS is not HOST=TOKEN,...\n")


@pytest.mark.parametrize("page", [False, True])
def test_a_refused_login_is_explained(archive, netrc, page):
    if page:
        archive.refusal = 200, {"Content-Type": "Text/HTML"}, b"<form>SECRET</form>"
    start = "a login page, in place of the file" if page else "access denied: the server answered 401"
    for text, words in [
        ("machine 127.0.0.1 login me password SECRET", f"did not accept the password in {netrc}"),
        (f"default {ENTRY}", f"put `machine 127.0.0.1` in {netrc},"),
    ]:
        netrc.write_text(text)
        assert start in (message := refusal(archive.url)) and words in message
    netrc.unlink()
    assert "not read" in refusal(archive.url)
    assert len([request for request in archive.login.log if request.headers["Authorization"]]) == 1
    netrc.write_text(f"machine 127.0.0.1 {ENTRY}")
    read(archive.url)


def test_a_login_that_does_not_hold_ends(archive):
    archive.sets_cookie = False
    assert "redirects do not end, so the login with the password in" in refusal(archive.url)


def test_a_password_that_one_port_has_taken_goes_to_no_other(archive):
    onward = 307, {"Location": f"{archive.login.url}/authorize?to=/a.nc"}
    archive.data.part = lambda path, query, headers: onward if headers["Authorization"] else archive.refusal
    assert "not set for this port" in refusal(archive.url)
    assert seen(archive.data, "Authorization") == {BASIC} and not seen(archive.login, "Authorization")


def test_no_password_goes_down_from_https(tmp_path, netrc):
    tls, certificate = certified(tmp_path)
    with ExitStack() as stack:
        archive = Archive(tmp_path, stack, tls)
        done = esker("ls", archive.url, check=False, env={"SSL_CERT_FILE": certificate, "NETRC": netrc})
    assert b"plain http" in done.stderr and archive.login.log and not seen(archive.login, "Authorization")
