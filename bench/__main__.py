"""Measures Esker beside the stock libraries, in one run on this machine."""

import json
import sys
import tempfile
from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path

from . import c, committing, copying, flushing, opening, reading, remote, stepping, versioning
from .chart import draw
from .frame import Cost, Failed, Row, Topic

TOPICS: dict[str, Topic] = {
    "copy": copying.rows,
    "flush": flushing.rows,
    "commit": committing.rows,
    "opening": opening.rows,
    "reading": reading.rows,
    "versions": versioning.rows,
    "steps": stepping.rows,
    "c": c.rows,
    "remote": remote.rows,
}

COLUMNS = "{:<44}{:>10}{:>10}{:>8}{:>11}{:>8}{:>11}{:>11}  {}"
HEADINGS = ("job", "Esker", "peer", "faster", "size", "/ peer", "memory", "peer's", "")


def duration(seconds: float) -> str:
    unit, scale = next((it for it in [("s", 1.0), ("ms", 1e-3)] if seconds >= it[1]), ("us", 1e-6))
    return f"{seconds / scale:.2f} {unit}"


def megabytes(count: int | None) -> str:
    return "" if count is None else f"{count / 1e6:.1f} MB"


def ratios(ours: Cost, peer: Cost | None) -> dict[str, float]:
    if peer is None:
        return {}
    sizes = {"size_ratio": ours.size / peer.size} if ours.size and peer.size else {}
    return {"speedup": peer.seconds / ours.seconds, **sizes}


def line(row: Row) -> str:
    found = ratios(row.esker, row.peer)
    return COLUMNS.format(
        row.job,
        duration(row.esker.seconds),
        duration(row.peer.seconds) if row.peer else "",
        f"{found['speedup']:.1f}x" if found else "",
        megabytes(row.esker.size),
        f"{found['size_ratio']:.3f}" if "size_ratio" in found else "",
        megabytes(row.esker.memory),
        megabytes(row.peer.memory if row.peer else None),
        row.note,
    ).rstrip()


def main() -> None:
    parser = ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"{', '.join(TOPICS)} (default: all)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a row, not a table")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the main rows into this file too")
    parser.add_argument("--repeat", type=int, default=3, help="keep the fastest of this many runs")
    parser.add_argument("--scratch", type=Path, help="where the files go (default: the temporary folder)")
    parser.add_argument("--long", action="store_true", help="larger jobs too, which need 8 GB of disk")
    parser.add_argument("--records", type=int, default=6, help="records of 82 MB in the ocean file")
    parser.add_argument("--real-files", type=Path, metavar="FOLDER", help="also copy the netCDF files here")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"there is no topic {', '.join(sorted(unknown))}")

    if not arguments.json:
        print(COLUMNS.format(*HEADINGS).rstrip())
    rows = []
    for name in arguments.topics or TOPICS:
        with tempfile.TemporaryDirectory(prefix="esker-bench-", dir=arguments.scratch) as scratch:
            for row in TOPICS[name](arguments, Path(scratch)):
                record = {"topic": name, **asdict(row), **ratios(row.esker, row.peer)}
                print(json.dumps(record) if arguments.json else line(row), flush=True)
                rows.append(row)
    if arguments.chart:
        arguments.chart.write_text(draw(rows))


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(str(failure))
