"""Printing. Names and paths are users' text: they never become markup, terminal codes or formulas."""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:  # Rich is imported only when something is shown, which --json never does
    from rich.console import Console
    from rich.progress import Progress as Bars

    from edge_ilcoc.backbone import Progress

Part: TypeAlias = "str | tuple[str, str]"
"""Text, or text with a Rich style."""

UNKNOWN: Part = ("(unknown)", "yellow")
LONG_TABLE = 300  # rows; past this, laying out a Rich table takes longer than predicting did
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_text(text: str) -> str:
    return f"'{safe(text)}" if text.lstrip().startswith(("=", "+", "-", "@")) else safe(text)


@cache
def console(errors: bool = False) -> Console:
    from rich.console import Console

    piped = not (sys.stderr if errors else sys.stdout).isatty()
    return Console(stderr=errors, markup=False, emoji=False, highlight=False, width=10_000 if piped else None)


def text(*parts: Part) -> Any:
    from rich.text import Text

    return Text.assemble(*(safe(part) if isinstance(part, str) else (safe(part[0]), part[1]) for part in parts))


def say(*parts: Part, errors: bool = False) -> None:
    console(errors).print(text(*parts), soft_wrap=True)


def warn(message: str) -> None:
    say(("Warning: ", "bold yellow"), message, errors=True)


def fail(message: str) -> None:
    say(("Error: ", "bold red"), message, errors=True)


def emit(value: Any) -> None:
    """One line of JSON. Dataclasses become objects."""
    print(json.dumps(value, default=vars), flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def table(headers: Sequence[str], rows: Sequence[Sequence[Part]]) -> None:
    """A header that starts with ">" is of a column of numbers."""
    from rich import box
    from rich.cells import cell_len
    from rich.table import Column, Table

    if len(rows) > LONG_TABLE:
        lines = [
            [safe(part if isinstance(part, str) else part[0]) for part in row]
            for row in [[h.lstrip(">") for h in headers], *rows]
        ]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            print(
                "  ".join(
                    cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
                ).rstrip()
            )
        return
    columns = (
        Column(each.lstrip(">"), justify="right" if each.startswith(">") else "left", overflow="fold")
        for each in headers
    )
    shown = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        shown.add_row(*map(text, row))
    console().print(shown)


@contextmanager
def progress(wanted: bool = True) -> Iterator[Progress | None]:
    """A bar for work that lasts, on a terminal only."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    started, shown = time.monotonic(), ""
    with ExitStack() as stack:

        @cache
        def bars() -> Bars:
            from rich import progress as rich

            columns = (rich.TextColumn("{task.description}", markup=False), rich.BarColumn(), rich.TaskProgressColumn())
            return stack.enter_context(
                rich.Progress(
                    *columns, rich.TimeElapsedColumn(), console=console(True), transient=True, redirect_stdout=False
                )
            )

        def report(task: str, done: int, total: int | None) -> None:
            nonlocal shown
            if total is not None and time.monotonic() - started < 0.5:
                return
            if task != shown:
                for old in bars().task_ids:
                    bars().remove_task(old)
                bars().add_task(shown := task, total=total)
            bars().update(bars().task_ids[0], completed=done, total=total)

        yield report
