"""S3: a real server for what should work, and a stand-in that fails on demand."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import boto3
import botocore.config
import botocore.exceptions
import esker as es
import esker.dask as on_dask
import esker.netcdf as nc
import netCDF4
import numpy as np
import pytest
import xarray as xr
from conftest import ESKER, ROOT, esker, stock

from bench.frame import measure
from bench.server import Handler, Server

KEY, SECRET = "tester", "SECRET/of+the/tester"


def free_ports(count):
    """They lie below the range that the kernel gives to connections, which could else take one first."""
    ports = []
    for port in range(20_000 + os.getpid() % 100 * 100, 32_000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("too few ports are free")


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    """A client of SeaweedFS, which has the buckets `closed` and, for anyone to read, `open`."""
    folder = tmp_path_factory.mktemp("seaweed")
    tester = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    identities = [tester, {"name": "anonymous", "actions": ["Read:open"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = {
        **ports,
        **dict.fromkeys(["ip", "ip.bind", "s3.ip.bind"], "127.0.0.1"),
        "dir": folder,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.electionTimeout": "200ms",
        "master.volumeSizeLimitMB": 100,
        "volume.max": 30,
        "volume.minFreeSpace": "1MiB",
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
    }
    command = [
        ROOT / ".oracles/s3/bin/weed",
        "server",
        *(f"-{name}={value}" for name, value in flags.items()),
    ]
    config = botocore.config.Config(signature_version="s3v4", retries={"max_attempts": 0}, proxies={})
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{ports['s3.port']}", config=config, **keys)
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log) as weed,
    ):
        try:
            deadline = time.monotonic() + 180
            for bucket in ("closed", "open"):
                while True:
                    with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                        client.create_bucket(Bucket=bucket)
                        break
                    assert weed.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                    time.sleep(0.1)
            yield client
        finally:
            weed.kill()


def configure(monkeypatch, endpoint):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    files = dict.fromkeys(["SHARED_CREDENTIALS_FILE", "CONFIG_FILE"], os.devnull)
    for name, value in {**settings, **files, "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def s3(seaweed, monkeypatch):
    configure(monkeypatch, seaweed.meta.endpoint_url)
    return seaweed


def make(path, records, seed=0):
    """Each record is a megabyte of noise."""
    values = np.random.default_rng(seed).integers(0, 1 << 30, (records, 250_000), dtype="i4")
    with netCDF4.Dataset(path, "w") as f:
        f.createDimension("t")
        f.createDimension("x", 250_000)
        f.createVariable("v", "i4", ("t", "x"), chunksizes=(1, 250_000))[:] = values
    return values


@pytest.mark.parametrize(("records", "kind"), [(1, "nc4"), (17, "nc4"), (9, "nc3")])
def test_a_copy_goes_to_a_bucket_and_reads_back(s3, tmp_path, records, kind):
    values, key = make(tmp_path / "a.nc", records), f"runs/é {records}+%41?#.nc"
    (tmp_path / "tmp").mkdir()
    environment = {**os.environ, "TMPDIR": str(tmp_path / "tmp")}
    esker("copy", "-k", kind, "--verify", tmp_path / "a.nc", f"s3://closed/{key}", env=environment)
    assert not list((tmp_path / "tmp").iterdir())
    (tmp_path / "b.nc").write_bytes(s3.get_object(Bucket="closed", Key=key)["Body"].read())
    with netCDF4.Dataset(tmp_path / "b.nc") as theirs, nc.Dataset(f"s3://closed/{key}") as ours:
        np.testing.assert_array_equal(theirs["v"][:], values)
        np.testing.assert_array_equal(ours["v"][:], values)
    assert (
        esker("dump", "-hnx", f"s3://closed/{key}").stdout
        == stock("ncdump", "-hnx", tmp_path / "b.nc").stdout
    )


@pytest.mark.parametrize("command", ["copy", "repack"])
def test_a_file_for_the_cloud_goes_to_a_bucket(s3, tmp_path, command):
    values = make(tmp_path / "a.nc", 2)
    esker(command, "--cloud", "--verify", "-d1", tmp_path / "a.nc", f"s3://closed/{command}.nc")
    assert s3.get_object(Bucket="closed", Key=f"{command}.nc")["Body"].read()[48:56] == b"ESKERTOP"
    with nc.Dataset(f"s3://closed/{command}.nc") as f:
        np.testing.assert_array_equal(f["v"][:], values)


def test_xarray_writes_to_a_bucket_and_reads_from_it(s3):
    data = xr.Dataset({"a": (("t", "x"), np.arange(12.0).reshape(3, 4))})
    on_dask.to_netcdf(data.chunk(t=1), "s3://closed/x.nc", encoding={"a": {"zlib": True}})
    xr.testing.assert_identical(xr.load_dataset("s3://closed/x.nc", engine="esker", chunks={}), data)


def test_access_is_by_key_profile_signed_url_or_none(s3, tmp_path, monkeypatch):
    make(tmp_path / "a.nc", 1)
    for bucket in ("open", "closed"):
        esker("copy", tmp_path / "a.nc", f"s3://{bucket}/a.nc")
    esker("check", s3.generate_presigned_url("get_object", {"Bucket": "closed", "Key": "a.nc"}))
    for url in ("s3://closed/none.nc", "s3://nowhere/a.nc"):
        with pytest.raises(FileNotFoundError, match="404"):
            es.File(url)

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-SECRET")
    with pytest.raises(PermissionError, match=r"403 .*SignatureDoesNotMatch") as caught:
        es.File("s3://closed/a.nc")
    assert "SECRET" not in str(caught.value)

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    esker("check", "s3://open/a.nc")
    assert b"anonymous" in esker("ls", "s3://closed/a.nc", check=False).stderr
    assert b"403" in esker("copy", tmp_path / "a.nc", "s3://open/b.nc", check=False).stderr

    (tmp_path / "keys").write_text(f"[lab]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_NO_SIGN_REQUEST")
    esker("check", "s3://closed/a.nc")


PROFILES = {
    "services": "services = lab\n[services lab]\ns3 =\n  endpoint_url = {url}",
    "services first": "endpoint_url = {url}/no\nservices = lab\n[services lab]\ns3 =\n  endpoint_url = {url}",
    "nested": "s3 =\n  addressing_style = virtual\n  endpoint_url = {url}",
}


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_names_the_server(profile, tmp_path, monkeypatch):
    (tmp_path / "bucket").mkdir()
    make(tmp_path / "bucket" / "a.nc", 1)
    with Server(tmp_path) as server:
        configure(monkeypatch, "")
        # Should the profile be passed over, the request still goes no further than this machine.
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, server.url)
        (tmp_path / "config").write_text("[profile lab]\n" + PROFILES[profile].format(url=server.url))
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_PROFILE", "lab")
        esker("check", "s3://bucket/a.nc")
        assert {request.target for request in server.log} == {"/bucket/a.nc"}
        assert profile == "nested" or boto3.Session().client("s3").meta.endpoint_url == server.url


def test_a_redirect_takes_no_token_to_another_server(tmp_path, monkeypatch):
    make(tmp_path / "a.nc", 1)
    with Server(tmp_path) as front, Server(tmp_path) as back:
        configure(monkeypatch, front.url)
        monkeypatch.setenv("AWS_SESSION_TOKEN", "TOKEN")
        front.behaviour.fault = lambda request: 302
        front.behaviour.extra_headers = {"Location": f"{back.url}/a.nc"}
        esker("check", "s3://bucket/a.nc")
    assert all("TOKEN" in str(request.headers) for request in front.log)
    assert back.log and not any("TOKEN" in str(it.headers) or KEY in str(it.headers) for it in back.log)


def test_an_object_that_is_replaced_while_open_is_an_error(s3, tmp_path):
    make(tmp_path / "a.nc", 3)
    make(tmp_path / "b.nc", 3, seed=1)
    esker("copy", tmp_path / "a.nc", "s3://closed/replaced.nc")
    with es.File("s3://closed/replaced.nc") as f:
        v = f["v"]
        esker("copy", tmp_path / "b.nc", "s3://closed/replaced.nc")
        with pytest.raises(OSError, match="replaced or changed"):
            v[...]


class Uploads(Handler):
    """Takes multipart uploads, and keeps nothing."""

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.begin():
            self.answer(200, {"ETag": '"1"'}, b"<Result><UploadId>1</UploadId><ETag>1</ETag></Result>")

    do_POST = do_DELETE = do_PUT


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    with Server(tmp_path, Uploads) as server:
        configure(monkeypatch, server.url)
        yield server


def part_of(request):
    return parse_qs(urlsplit(request.target).query).get("partNumber", [None])[0]


def test_a_failed_upload_is_abandoned_and_a_troubled_one_goes_on(stand_in, tmp_path):
    make(tmp_path / "a.nc", 10)
    stand_in.behaviour.fault = lambda request: 403 if part_of(request) == "2" else None
    assert b"403" in esker("copy", tmp_path / "a.nc", "s3://b/a.nc", check=False).stderr
    assert [r.method for r in stand_in.log if r.method != "PUT"] == ["POST", "DELETE"] * 2

    stand_in.log.clear()
    stand_in.behaviour.fault = lambda request: {2: 503, 4: "drop", 5: 503}.get(request.number)
    esker("copy", tmp_path / "a.nc", "s3://b/a.nc")
    assert [r.method for r in stand_in.log[2:]] == ["POST"] * 2 + ["PUT"] * 4 + ["POST"]


def test_a_target_that_cannot_be_written_is_refused_before_the_copy(stand_in, tmp_path):
    make(tmp_path / "a.nc", 3)
    with Server(tmp_path) as source:
        stand_in.behaviour.fault = lambda request: 403
        assert b"403" in esker("copy", f"{source.url}/a.nc", "s3://b/a.nc", check=False).stderr
        assert sum(r.sent for r in source.log) < 1_000_000

    stand_in.behaviour.fault = lambda request: 403 if request.method == "DELETE" else None
    esker("copy", tmp_path / "a.nc", "s3://b/a.nc")


@pytest.mark.parametrize("page", ["login", "b/a.nc"])
def test_a_redirected_upload_is_not_taken_for_done(stand_in, tmp_path, page):
    make(tmp_path / "a.nc", 1)
    (tmp_path / "b").mkdir()
    (tmp_path / page).write_text("Who are you?")
    stand_in.behaviour.extra_headers = {"Location": f"/{page}"}
    stand_in.behaviour.fault = lambda request: 303 if request.method == "PUT" else None
    assert b"redirected" in esker("copy", tmp_path / "a.nc", "s3://b/a.nc", check=False).stderr


def test_an_upload_takes_bounded_memory(stand_in, tmp_path, monkeypatch):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as f:
        f.set_fill_off()
        f.createDimension("x", 250_000_000)
        f.createVariable("v", "i1", ("x",))
    monkeypatch.setenv("AWS_UNSIGNED_PAYLOAD", "true")
    assert measure([ESKER, "copy", tmp_path / "a.nc", "s3://b/a.nc"]).memory < 150_000_000
    assert sum(int(r.headers["Content-Length"]) for r in stand_in.log if part_of(r)) > 250_000_000


def test_a_bucket_in_another_region_is_asked_again_there(stand_in, tmp_path):
    (tmp_path / "b").mkdir()
    make(tmp_path / "b" / "a.nc", 1)
    stand_in.behaviour.extra_headers = {"x-amz-bucket-region": "eu-north-1"}
    stand_in.behaviour.fault = lambda request: (
        None if "/eu-north-1/" in request.headers["Authorization"] else 301
    )
    esker("check", "s3://b/a.nc")


@pytest.mark.parametrize(
    ("url", "settings", "words"),
    [
        ("s3://b", {}, "s3://BUCKET/KEY"),
        ("s3://b/a//c", {}, "s3://BUCKET/KEY"),
        ("s3://key:SEC/RET@b/a", {}, "s3://b/a: "),
        ("s3://b/a", {"AWS_ENDPOINT_URL": "/no/scheme"}, "AWS_ENDPOINT_URL is not"),
        ("s3://b/a", {"AWS_SESSION_TOKEN": "SEC\nRET"}, "AWS_SESSION_TOKEN has"),
        ("s3://b/a", {"AWS_SECRET_ACCESS_KEY": ""}, "Missing SecretAccessKey"),
        ("s3://b/a", {"ESKER_TIMEOUT": "soon"}, "ESKER_TIMEOUT"),
    ],
)
def test_wrong_settings_are_named_before_any_request(stand_in, url, settings, words):
    message = esker("ls", url, check=False, env={**os.environ, **settings}).stderr.decode()
    assert words in message and "RET" not in message.replace("AWS_SECRET", "") and not stand_in.log
