"""A topic's rows as a Markdown table."""

from collections.abc import Sequence

from .frame import Cost, Row


def figure(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def duration(seconds: float) -> str:
    unit, scale = next((it for it in [("s", 1.0), ("ms", 1e-3)] if seconds >= it[1]), ("µs", 1e-6))
    return f"{figure(seconds / scale)} {unit}"


def megabytes(*costs: Cost | None) -> str:
    return " / ".join(f"{cost.memory / 1e6:,.0f}" for cost in costs if cost and cost.memory)


def cells(row: Row, tenfold: Cost | None) -> dict[str, str]:
    ours, peer = row.esker, row.peer
    larger = f"{figure(tenfold.seconds / ours.seconds)}×" if tenfold else ""
    return {
        "Job": row.job,
        "Esker": duration(ours.seconds),
        "Peer": duration(peer.seconds) if peer else "",
        "As fast": f"{figure(peer.seconds / ours.seconds)}×" if peer else "",
        "Floor": "" if row.floor is None else duration(row.floor),
        "Size / peer's": f"{ours.size / peer.size:.3f}" if peer and peer.size and ours.size else "",
        "MB / peer's": megabytes(ours, peer),
        "Tenfold": f"{larger}, {megabytes(tenfold)} MB" if megabytes(tenfold) else larger,
        "Note": row.note,
    }


def table(rows: Sequence[tuple[Row, Cost | None]]) -> str:
    """Each row comes with its cost at ten times the size, if known."""
    return markdown([cells(*row) for row in rows])


def markdown(lines: Sequence[dict[str, str]]) -> str:
    """Each line has its cells by heading. Empty columns are left out."""
    headings = [heading for heading in lines[0] if any(line[heading] for line in lines)]
    grid = [headings, ["---"] * len(headings), *([line[heading] for heading in headings] for line in lines)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in grid)
