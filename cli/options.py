"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from edge_ilcoc import Bank, presets, runtime

from . import output

WHERE = "Where and how it runs"
TRAINING = "Training, for the paper's presets; the bank keeps these"
CROP_FORM = "L,T,W,H"

BankPath = Annotated[
    Path | None,
    typer.Option(
        "--bank",
        metavar="DIR",
        help="The bank's folder. By default EDGE_ILCOC_BANK, or else your data folder.",
        rich_help_panel=WHERE,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Device = Annotated[
    str, typer.Option(metavar="NAME", help=f"One of {', '.join(runtime.DEVICES)}.", rich_help_panel=WHERE)
]
Threads = Annotated[int | None, typer.Option(metavar="N", help="By default, one for each core.", rich_help_panel=WHERE)]
OwnCrop = Annotated[
    str | None,
    typer.Option(
        "--crop",
        metavar=CROP_FORM,
        help="This device's region of interest, in place of the bank's.",
        rich_help_panel=WHERE,
    ),
]
Preset = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"For a new bank: {', '.join(presets.PRESETS)}. By default {presets.DEFAULT}."),
]
Strictness = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="The share of known photos that may be called unknown, such as 0.05."),
]
Nearest = Annotated[bool, typer.Option("--nearest", help="Always answer with the nearest class, never unknown.")]


def training(meaning: str, metavar: str = "X") -> Any:
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel=TRAINING)


def strictness_of(strictness: float | None, nearest: bool) -> float | None:
    if nearest and strictness is not None:
        raise typer.BadParameter("Give --nearest or --strictness, not both.")
    return 0.0 if nearest else strictness


@contextmanager
def opened(
    path: Path | None, device: str = "auto", threads: int | None = None, crop: str | None = None, bars: bool = True
) -> Iterator[Bank]:
    """The bank, with progress bars for as long as the block runs."""
    with output.progress(bars) as report:
        yield Bank(path, device=cast(runtime.Device, device), threads=threads, crop=crop, progress=report)
