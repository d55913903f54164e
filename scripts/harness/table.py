"""Markdown tables that also read well in a terminal."""

from collections.abc import Sequence

Row = dict[str, str]


def markdown(rows: Sequence[Row]) -> str:
    """The keys are the headings. A row may lack some."""
    headings = list(dict.fromkeys(key for row in rows for key in row))
    cells = [headings, *([row.get(key, "-") for key in headings] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)
