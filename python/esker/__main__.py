"""The `esker` command."""

import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from esker import _native


def _prepare_to_launch() -> None:
    """Says where the package's libraries are, and undoes what Python's start would hand on to the program."""
    if not os.environ.get("ESKER_LAUNCHER"):
        os.environ["ESKER_LAUNCHER"] = str(Path(__file__).with_name("_launcher"))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # Python sets LC_CTYPE when it finds itself in the C locale.
    with suppress(OSError):
        given = Path("/proc/self/environ").read_bytes().split(b"\0")
        os.environ.pop("LC_CTYPE", None)
        os.environb.update((b"LC_CTYPE", it[9:]) for it in given if it.startswith(b"LC_CTYPE="))


def main() -> None:
    def connect(address: str) -> object:
        from esker.dask._copying import connect

        return connect(address, stack)

    # The program handles Ctrl-C itself, and Python's handler would never get to run.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.argv[1:2] == ["run"] and sys.platform == "linux":
        _prepare_to_launch()
    with ExitStack() as stack:
        status = _native.run_program(["esker", *sys.argv[1:]], connect)
    sys.exit(status)


if __name__ == "__main__":
    main()
