"""The `esker` command."""

import signal
import sys
from contextlib import ExitStack

from esker import _native


def main() -> None:
    def connect(address: str) -> object:
        from esker.dask._copying import connect

        return connect(address, stack)

    # The program handles Ctrl-C itself, and Python's handler would never get to run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with ExitStack() as stack:
        status = _native.run_program(["esker", *sys.argv[1:]], connect)
    sys.exit(status)


if __name__ == "__main__":
    main()
