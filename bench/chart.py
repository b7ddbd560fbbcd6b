"""Draws the rows that have a headline as bars, in SVG."""

import math
from collections.abc import Iterable
from html import escape

from .frame import Row

LABELS, DECADE, PITCH = 400, 120, 26
INK, BAR, RULE = "#1f2328", "#1f6f8b", "#d1d9e0"


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(rows: Iterable[Row]) -> str:
    """The scale is logarithmic, so a loss is a bar to the left of 1."""
    bars = [(row.headline, row.peer.seconds / row.esker.seconds) for row in rows if row.headline and row.peer]
    decades = math.ceil(max([1, *(math.log10(ratio) for _, ratio in bars)]))
    width, bottom = LABELS + decades * DECADE + 60, 40 + PITCH * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}" fill="{INK}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LABELS, 22, "Times as fast as the stock library (log scale)", "start"),
    ]
    for decade in range(decades + 1):
        x = LABELS + decade * DECADE
        parts += [
            f'<path d="M{x} 34V{bottom}" stroke="{RULE}"/>',
            text(x, bottom + 18, f"{10**decade:,}", "middle"),
        ]
    for number, (label, ratio) in enumerate(bars):
        y, length = 50 + PITCH * number, DECADE * math.log10(ratio)
        parts += [
            f'<path d="M{LABELS} {y}h{length:.0f}" stroke="{BAR}" stroke-width="16"/>',
            text(LABELS - 10, y + 4, label, "end"),
            text(LABELS + max(length, 0) + 6, y + 4, f"{ratio:,.{int(ratio < 10)}f}", "start"),
        ]
    return "\n".join([*parts, "</svg>\n"])
