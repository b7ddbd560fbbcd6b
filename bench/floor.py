"""The least time that a job can take on this machine: its system calls, its copies and its codec."""

import hashlib
import os
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import deflate
import numpy as np

BLOCK, BLOCKS = 1 << 18, 256
#: A job of fewer bytes gains nothing from a second core.
THREADED = 1 << 20


def least(job: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(job, number=number, repeat=7)) / number


def inflating(stream: bytes | bytearray, size: int) -> float:
    """libdeflate's seconds for a byte of this stream, which holds `size` bytes."""
    return least(lambda: deflate.zlib_decompress(stream, size), 20) / size


@dataclass(frozen=True)
class Machine:
    """Seconds for a call, or for a byte on one core."""

    open: float
    small_read: float
    small_write: float
    read: float
    write: float
    copy: float
    inflate: float
    hash: float

    @classmethod
    def measure(cls, scratch: Path) -> "Machine":
        path, small, buffer = str(scratch / "floor"), bytes(200), memoryview(bytearray(BLOCK))
        # Shuffled measurements: two planes of noise, and two that are smooth.
        noise = np.random.default_rng(0).standard_normal(BLOCK // 4) / 50
        values = (280 + 20 * np.sin(np.arange(BLOCK // 4) / 70) + noise).astype("f4")
        block = values.view("u1").reshape(-1, 4).T.tobytes()

        with open(path, "w+b") as file:
            descriptor, places = file.fileno(), range(0, BLOCK * BLOCKS, BLOCK)

            def empty() -> None:
                file.truncate(0)

            def fill() -> None:
                for place in places:
                    os.pwrite(descriptor, block, place)

            return cls(
                write=min(timeit.repeat(fill, empty, number=1, repeat=7)) / BLOCK / BLOCKS,
                read=least(lambda: [os.preadv(descriptor, [buffer], at) for at in places], 1)
                / BLOCK
                / BLOCKS,
                open=least(lambda: os.close(os.open(path, os.O_RDONLY)), 1000),
                small_read=least(lambda: os.pread(descriptor, len(small), 0), 1000),
                small_write=least(lambda: os.pwrite(descriptor, small, 0), 1000),
                copy=least(lambda: buffer.__setitem__(slice(None), block), 100) / BLOCK,
                inflate=inflating(deflate.zlib_compress(block, 5), BLOCK),
                hash=least(lambda: hashlib.sha256(block), 20) / BLOCK,
            )

    def __str__(self) -> str:
        calls = {"open and close": self.open, "small read": self.small_read, "small write": self.small_write}
        rates = {name: getattr(self, name) for name in ("read", "write", "copy", "inflate", "hash")}
        words = [f"{name} {seconds * 1e6:.2g} µs" for name, seconds in calls.items()]
        return ", ".join(words + [f"{name} {1e-9 / seconds:.2g} GB/s" for name, seconds in rates.items()])

    def floor(
        self,
        *,
        opens: int = 0,
        reads: int = 0,
        writes: int = 0,
        read: float = 0,
        written: float = 0,
        copied: float = 0,
        coded: float = 0,
        hashed: float = 0,
    ) -> float:
        """Three counts of calls, then bytes. Deflating counts as inflating, which is quicker."""
        calls = opens * self.open + reads * self.small_read + writes * self.small_write
        shared = read * self.read + copied * self.copy + coded * self.inflate + hashed * self.hash
        # The kernel takes one write to a file at a time.
        alone = written * self.write
        cores = (os.cpu_count() or 1) if read + copied + coded + hashed >= THREADED else 1
        return calls + max(alone, (alone + shared) / cores)
