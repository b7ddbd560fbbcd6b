"""The answers that RFC 9110 allows a server, however unusual."""

import os
import time
from email.utils import formatdate, parsedate_to_datetime

import h5py
import numpy as np
import pytest
from test_remote import read, server, values  # noqa: F401

from bench.server import Handler, Server

# ruff: noqa: F811
DATES = {"RFC 850": "%A, %d-%b-%y %H:%M:%S GMT", "asctime": "%a %b %e %H:%M:%S %Y", "no date": "%s"}


def changing(change):
    """A handler whose answers pass through `change`."""

    class Changed(Handler):
        def answer(self, status, headers, body=b""):
            headers = {"Content-Length": str(len(body)), **headers}
            status = change(status, headers) or status
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.upper(), value)
            self.end_headers()
            if "Transfer-Encoding" in headers:
                body = b"%x;note\r\n%b\r\n0\r\nTrailer-Field: 1\r\n\r\n" % (len(body), body)
            self.wfile.write(b"" if self.command == "HEAD" else body)

    return Changed


def chunked(status, headers):
    del headers["Content-Length"]
    headers["Transfer-Encoding"] = "chunked"


def whole(status, headers):
    if headers["Content-Range"].startswith("bytes 0-"):
        del headers["Content-Range"]
        return 200


def of_unknown_length(status, headers):
    if status == 206:
        headers["Content-Range"] = headers["Content-Range"].partition("/")[0] + "/*"


def foreign(status, headers):
    headers |= {"Content-Disposition": 'inline; filename="\xe9.h5"', "Content-Type": "a/b; name=\xff"}
    headers["ETag"] = headers["ETag"].replace("-", "\xe9")


def anonymous(status, headers):
    del headers["ETag"], headers["Last-Modified"]


def shouting(status, headers):
    headers |= {"Content-Range": headers["Content-Range"].upper(), "Content-Type": "text/html"}


@pytest.mark.parametrize("change", [chunked, of_unknown_length, foreign, anonymous, shouting])
def test_unusual_headers_are_accepted(server, values, tmp_path, change):
    with Server(tmp_path, changing(change)) as odd:
        np.testing.assert_array_equal(read(f"{odd.url}/a.h5"), values)


@pytest.mark.parametrize("change", [whole, lambda *it: chunked(*it) or whole(*it), of_unknown_length])
def test_a_small_file_may_come_whole(server, tmp_path, change):
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as f:
        f["x"] = [1, 2]
    with open(tmp_path / "a.h5", "r+b") as f:
        f.write(b"<html>A user block</html>")
    with Server(tmp_path, changing(change)) as odd:
        assert read(f"{odd.url}/a.h5").tolist() == [1, 2]


@pytest.mark.parametrize("form", DATES)
def test_a_date_of_any_form_tells_versions_apart(server, values, tmp_path, form):
    def change(status, headers):
        if status == 206:
            headers["Last-Modified"] = parsedate_to_datetime(headers["Last-Modified"]).strftime(DATES[form])

    os.utime(tmp_path / "a.h5", (784111777, 784111777))
    with Server(tmp_path, changing(change)) as odd:
        odd.behaviour.validator = "date"
        np.testing.assert_array_equal(read(f"{odd.url}/a.h5"), values)
        condition = None if form == "no date" else "Sun, 06 Nov 1994 08:49:37 GMT"
        assert odd.log[-1].headers["If-Unmodified-Since"] == condition
        odd.log.clear()
        odd.behaviour.fault = lambda request: os.utime(tmp_path / "a.h5") if request.number else None
        with pytest.raises(OSError, match="replaced or changed"):
            read(f"{odd.url}/a.h5")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_relative_redirect_is_followed_once(server, values, tmp_path, status):
    (tmp_path / "a.h5").rename(tmp_path / "é b.h5")
    server.behaviour.extra_headers = {"Location": "../é b.h5".encode().decode("latin-1")}
    server.behaviour.fault = lambda request: status if request.target == "/old/a.h5" else None
    np.testing.assert_array_equal(read(f"{server.url}/old/a.h5"), values)
    assert [request.target for request in server.log].count("/old/a.h5") == 1 < len(server.log) - 1


@pytest.mark.parametrize("as_date", [False, True])
def test_the_server_is_left_alone_as_long_as_it_asks(server, values, as_date):
    # Like the rate limit that it stands for, it refuses whoever comes back early.
    until = int(time.time()) + 2

    def limit(request):
        pause = formatdate(until, usegmt=True) if as_date else "2"
        server.behaviour.extra_headers = {"Retry-After": pause}
        return 429 if not request.number or time.time() < until else None

    server.behaviour.fault = limit
    np.testing.assert_array_equal(read(f"{server.url}/a.h5"), values)
    assert [request.sent for request in server.log].count(0) == 1


@pytest.mark.parametrize("pause", ["3600", "9" * 30, "Fri, 31 Dec 9999 23:59:59 GMT"])
def test_a_long_pause_is_an_error(server, values, pause):
    server.behaviour.extra_headers, server.behaviour.fault = {"Retry-After": pause}, lambda request: 503
    with pytest.raises(OSError, match=r"503 Service Unavailable, and asks to wait \d+ s"):
        read(f"{server.url}/a.h5")
    assert len(server.log) == 1
