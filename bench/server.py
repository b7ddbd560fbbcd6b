"""A loopback HTTP server for a folder, which counts requests, delays them and fails on demand."""

import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

# A status to answer with, or a way to spoil the answer.
Fault = int | Literal["drop", "stall", "cut", "short", "shifted", "whole"] | None


@dataclass
class Request:
    number: int
    method: str
    target: str
    headers: Message
    sent: int = 0


@dataclass
class Behaviour:
    delay: float = 0
    fault: Callable[[Request], Fault] = lambda request: None
    validator: Literal["tag", "weak tag", "date"] = "tag"
    honours_conditions: bool = True
    #: What a request for several ranges gets: all of them, the first, or the whole file as from S3.
    lists: Literal["parts", "first", "whole"] = "parts"
    extra_headers: dict[str, str] = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def answer(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def begin(self) -> tuple[Request, Fault] | None:
        """Logs the request. Returns `None` if a fault has dealt with it."""
        behaviour = self.server.behaviour
        with self.server.lock:
            request = Request(len(self.server.log), self.command, self.path, self.headers)
            self.server.log.append(request)
        fault = behaviour.fault(request)
        time.sleep(behaviour.delay)
        if isinstance(fault, int):
            # Real servers quote the request, secrets and all.
            self.answer(fault, behaviour.extra_headers, f"<Code>Injected</Code>{self.path}".encode())
        elif fault in ("drop", "stall"):
            self.server.closing.wait(60 if fault == "stall" else 0)
            self.close_connection = True
        else:
            return request, fault
        return None

    def do_GET(self) -> None:
        if not (begun := self.begin()):
            return
        (request, fault), behaviour = begun, self.server.behaviour
        path = self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if not path.is_file():
            return self.answer(404, {})
        found = path.stat()
        tag, date = f'"{found.st_ino}-{found.st_mtime_ns}"', formatdate(found.st_mtime, usegmt=True)
        tags = {"tag": {"ETag": tag}, "weak tag": {"ETag": "W/" + tag}, "date": {}}[behaviour.validator]
        headers = {"Accept-Ranges": "bytes", "Last-Modified": date, **tags}
        stale = (
            self.headers.get("If-Match", tag) != tag or self.headers.get("If-Unmodified-Since", date) != date
        )
        if stale and behaviour.honours_conditions:
            return self.answer(412, {})
        status, start, end = 200, 0, found.st_size
        ranges = self.headers.get("Range", "").removeprefix("bytes=").split(",")
        if len(ranges) > 1 and behaviour.lists == "whole":
            return self.send_whole(request, path, headers)
        if len(ranges) > 1 and behaviour.lists == "parts":
            return self.send_parts(request, path, headers, ranges, fault)
        if "Range" in self.headers and fault != "whole":
            first, last = ranges[0].split("-")
            status, start, end = 206, int(first) + (fault == "shifted"), min(end, int(last or end) + 1)
            if start >= end:
                return self.answer(416, {})
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{found.st_size}"
        if fault != "short":
            headers["Content-Length"] = str(end - start)
        if self.command == "HEAD":
            return self.answer(status, headers)
        with path.open("rb") as file:
            file.seek(start)
            body = file.read((end - start) // (2 if fault in ("cut", "short") else 1))
        request.sent = len(body)
        self.close_connection |= fault == "cut"
        self.answer(status, headers, body)

    def send_whole(self, request: Request, path: Path, headers: dict[str, str]) -> None:
        self.answer(200, {**headers, "Content-Length": str(path.stat().st_size)})
        with path.open("rb") as file:
            while piece := file.read(1 << 16):
                self.wfile.write(piece)
                request.sent += len(piece)

    def send_parts(
        self, request: Request, path: Path, headers: dict[str, str], ranges: list[str], fault: Fault
    ) -> None:
        body, size = b"", path.stat().st_size
        with path.open("rb") as file:
            for each in ranges:
                first, last = (int(bound) + (fault == "shifted") for bound in each.split("-"))
                file.seek(first)
                body += f"\r\n--part\r\nContent-Range: bytes {first}-{last}/{size}\r\n\r\n".encode()
                body += file.read((last + 1 - first) // (2 if fault in ("cut", "short") else 1))
        body += b"\r\n--part--\r\n"
        request.sent = len(body)
        self.answer(206, {**headers, "Content-Type": "multipart/byteranges; boundary=part"}, body)

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    """Serves from `with` to its end."""

    request_queue_size = 128

    def __init__(self, folder: Path, handler: type[Handler] = Handler, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.behaviour = folder, Behaviour()
        self.log: list[Request] = []
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that has seen enough hangs up."""

    def __enter__(self) -> "Server":
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
