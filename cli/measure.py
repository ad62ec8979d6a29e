"""`evaluate` and `calibrate`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from edge_ilcoc import disk

from . import options, output
from .output import count, say
from .teach import OUTDATED

Dataset = Annotated[Path, typer.Argument(help="A folder with one folder of photos for each class.")]


def evaluate(
    dataset: Dataset,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page with plots and the worst mistakes.")
    ] = None,
    nearest: options.Nearest = False,
    strictness: options.Strictness = None,
    json: options.Json = False,
    bank: options.BankPath = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    crop: options.OwnCrop = None,
) -> None:
    """Measure the bank on labelled photos. Folders that name no taught class count as unknowns."""
    with options.opened(bank, device, threads, crop) as opened:
        result = opened.evaluate(dataset, strictness=options.strictness_of(strictness, nearest))
    figures = result.as_dict()
    for message in result.unreadable:
        output.warn(f"Left out: {message}")
    if figures["already_learned"]:
        output.warn(f"{figures['already_learned']} of these photos were used for teaching, which flatters the figures.")
    if opened.state().calibration_outdated:
        output.warn(OUTDATED)
    if json:
        output.emit(figures)
    else:
        slips: dict[str, list[str]] = {}
        for (truth, label), times in result.confusions.most_common():
            slips.setdefault(truth, []).append(f"{'(unknown)' if label is None else label} ×{times}")
        rows = [
            [
                f"{name} (untaught)" if name in figures["untaught"] else name,
                f"{recall:.0%}",
                ", ".join(slips.get(name, [])[:3]),
            ]
            for name, recall in result.recall.items()
        ]
        output.table(("Folder", ">Right", "Most often taken for"), rows)
        say(f"On {count(len(result.outcomes), 'photo')}:")
        for caption, value in result.headlines.items():
            say((f"{value:8.1%} ", "bold"), caption)
    if report:
        with disk.output(report) as file:
            file.write(result.html().encode(errors="backslashreplace"))


def calibrate(
    dataset: Dataset,
    json: options.Json = False,
    bank: options.BankPath = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    crop: options.OwnCrop = None,
) -> None:
    """Refit confidence and unknown on fresh labelled photos from the place of use. None is kept."""
    with options.opened(bank, device, threads, crop) as opened:
        result = opened.calibrate(dataset)
    for message in result.unreadable:
        output.warn(f"Left out: {message}")
    if json:
        return output.emit(result)
    say(f"Calibrated on {count(result.photos, 'photo')}. `edge-ilcoc undo` takes it back. On those photos:")
    say("  known photos called unknown: {:.1%} → {:.1%}".format(*result.known_rejected))
    return say("  calibration error: {:.1%} → {:.1%}".format(*result.calibration_error))
