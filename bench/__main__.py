"""Measures Esker beside the stock libraries, in one run on this machine."""

import json
import sys
from argparse import ArgumentParser
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from . import (
    c,
    committing,
    copying,
    everyday,
    filtering,
    flushing,
    folders,
    libhdf5,
    opening,
    overwriting,
    reading,
    remote,
    stepping,
    syncing,
    versioning,
)
from .chart import draw
from .floor import Machine
from .frame import Failed, Row, Run, Topic
from .table import table

TOPICS: dict[str, Topic] = {
    "copy": copying.rows,
    "folders": folders.rows,
    "flush": flushing.rows,
    "commit": committing.rows,
    "syncs": syncing.rows,
    "overwriting": overwriting.rows,
    "opening": opening.rows,
    "reading": reading.rows,
    "filters": filtering.rows,
    "everyday": everyday.rows,
    "versions": versioning.rows,
    "steps": stepping.rows,
    "c": c.rows,
    "libhdf5": libhdf5.rows,
    "remote": remote.rows,
}


def main() -> None:
    parser = ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"{', '.join(TOPICS)} (default: all)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a row, not tables")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the main rows into this file too")
    parser.add_argument("--repeat", type=int, default=3, help="how often a long job runs (default: 3)")
    parser.add_argument("--scratch", type=Path, help="where the files go (default: the temporary folder)")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument(
        "--tenfold",
        action="store_true",
        help="run Esker at ten times each size too, which needs 12 GB of disk",
    )
    parser.add_argument("--real-files", type=Path, metavar="FOLDER", help="also copy the netCDF files here")
    parser.add_argument(
        "--jobs",
        default="",
        metavar="PATTERN",
        help="list the everyday jobs whose names match, and run no others",
    )
    parser.add_argument("--cpu-time", action="store_true", help="time everyday jobs by the processor's clock")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"there is no topic {', '.join(sorted(unknown))}")

    def folder() -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="esker-bench-", dir=arguments.scratch)

    with folder() as scratch:
        machine = Machine.measure(Path(scratch))
    print(json.dumps(asdict(machine)) if arguments.json else machine, flush=True)

    every: list[Row] = []
    for name in arguments.topics or TOPICS:
        with folder() as scratch:
            run = Run(Path(scratch), machine, arguments.repeat, 1, arguments.alone, arguments.real_files)
            rows = list(TOPICS[name](replace(run, jobs=arguments.jobs, cpu_time=arguments.cpu_time)))
        larger = []
        if arguments.tenfold and name != "everyday":
            with folder() as scratch:
                larger = [row.esker for row in TOPICS[name](Run(Path(scratch), machine, 1, 10, True, None))]
        pairs = [(row, larger[n] if n < len(larger) else None) for n, row in enumerate(rows)]
        if arguments.json:
            for row, cost in pairs:
                print(
                    json.dumps({"topic": name, **asdict(row), "tenfold": cost and asdict(cost)}), flush=True
                )
        elif name == "everyday" and not (arguments.jobs or arguments.alone):
            print(f"\n{name}\n\n{everyday.summary(rows)}", flush=True)
        else:
            print(f"\n{name}\n\n{table(pairs)}", flush=True)
        every += rows
    if arguments.chart:
        arguments.chart.write_text(draw(every))


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(str(failure))
