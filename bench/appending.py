"""Signals that each gain 300 records, after which the file is flushed. It runs in a process of its own.

Arguments: the module, the file, how many signals, how many of them a round touches, how many rounds, and
the file that takes each round's seconds as JSON.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

RECORDS = 300
RECORD = np.dtype([("Data", "f8"), ("Timestamp", "i8")])


def append(module: str, path: str, count: int, touched: int, rounds: int) -> list[float]:
    h5 = import_module(module)
    block, seconds = np.zeros((1, RECORDS), RECORD), []
    # h5py has no SWMR mode in the default format.
    with h5.File(path, "w", libver="latest" if module == "h5py" else None) as f:
        signals = [
            f.create_dataset(f"signal {n}", (1, 0), RECORD, maxshape=(1, None), chunks=(1, RECORDS))
            for n in range(count)
        ][:touched]
        f.swmr_mode = True
        for end in range(RECORDS, rounds * RECORDS + 1, RECORDS):
            block["Timestamp"] = np.arange(end - RECORDS, end)
            start = time.perf_counter()
            for signal in signals:
                signal.resize((1, end))
                signal[:, end - RECORDS :] = block
            f.flush()
            seconds.append(time.perf_counter() - start)
    with import_module("h5py").File(path) as f:
        assert (f[f"signal {touched - 1}"]["Timestamp"] == np.arange(rounds * RECORDS)).all()
    return seconds


if __name__ == "__main__":
    module, path, count, touched, rounds, report = sys.argv[1:]
    Path(report).write_text(json.dumps(append(module, path, int(count), int(touched), int(rounds))))
