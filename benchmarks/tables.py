"""Printing figures as Markdown tables, ready for the docs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean


def table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [
        list(headers),
        *([f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|", flush=True)


def by_set(title: str, runs: Mapping[str, Sequence[Mapping[str, float]]]) -> None:
    """runs: {photo set: the figures of each run}. A row is a figure: its mean on each set, and the mean of those."""
    rows = []
    for caption in next(iter(runs.values()))[0]:
        means = [fmean(run[caption] for run in each) for each in runs.values()]
        rows.append([caption, *means, fmean(means)])
    table(title, ["", *runs, "mean"], rows)
