"""The `esker` command."""

import signal
import sys

from esker import _native


def main() -> None:
    # The program handles Ctrl-C itself, and Python's handler would never get to run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_program(["esker", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
