"""`predict` and `export`."""

from __future__ import annotations

import csv as csv_format
import io
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, cast

import typer

from edge_ilcoc import Bank, IlcocError, Prediction, disk
from edge_ilcoc.photos import MOST_BYTES

from . import options, output
from .output import Part, spreadsheet_text

UNEXPECTED = 3  # the exit status of --expect; 1 is an error, and 2 a wrong command line


def predict(
    photos: Annotated[
        list[str] | None,
        typer.Argument(help="Photos and folders. `-` reads a photo, or a list of paths, from standard input."),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many of the nearest classes to list.")] = 3,
    json: options.Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    nearest: options.Nearest = False,
    strictness: options.Strictness = None,
    expect: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"Exit with status {UNEXPECTED} on any other answer, unknown included."),
    ] = None,
    explain: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="For one photo: draw which parts drew it to the class.")
    ] = None,
    bank: options.BankPath = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    crop: options.OwnCrop = None,
) -> None:
    """Say which class each photo shows, or that it is unknown."""
    if not photos and sys.stdin.isatty():
        raise typer.BadParameter("Give at least one photo or folder.")
    photos = photos or ["-"]
    if json and csv:
        raise typer.BadParameter("Give --json or --csv, not both.")
    if explain and (len(photos) > 1 or not os.path.isfile(photos[0]) or explain.resolve() == Path(photos[0]).resolve()):
        raise typer.BadParameter("--explain takes one photo file, and another file to write.")
    strictness = options.strictness_of(strictness, nearest)
    labels: set[str | None] = set()
    failed = False

    def noted(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        nonlocal failed
        for prediction in predictions:
            labels.add(prediction.label)
            if prediction.error:
                failed = True
                output.fail(prediction.error)
            yield prediction

    with options.opened(bank, device, threads, crop, bars=not ((json or csv) and sys.stdout.isatty())) as opened:
        expected = None if expect is None else opened.state().entry(expect).name
        predictions = noted(_predictions(opened, photos, top, strictness))
        if json:
            for prediction in predictions:
                output.emit(prediction.as_dict())
        elif csv:
            _write_csv(predictions, min(top, len(opened.classes())))
        rows = [table_row(prediction) for prediction in predictions if not prediction.error]
        if explain and not failed:
            picture = opened.explain(photos[0])
            with disk.output(explain) as file:
                picture.save(file, "JPEG" if explain.suffix.lower() in (".jpg", ".jpeg") else "PNG")
    if rows:
        output.table(HEADERS, rows)
    raise typer.Exit(1 if failed else UNEXPECTED if expected and labels != {expected} else 0)


def _predictions(bank: Bank, photos: list[str], top: int, strictness: float | None) -> Iterator[Prediction]:
    if "-" not in photos:
        yield from bank.predict_all(photos, top=top, strictness=strictness)
        return
    for photo in photos:
        for group in _standard_input() if photo == "-" else [[photo]]:
            for prediction in bank.predict_all(group, top=top, strictness=strictness):
                yield replace(prediction, path="-") if isinstance(group, bytes) else prediction


def _standard_input() -> Iterator[bytes | list[str]]:
    """One image, or paths as they arrive, so that a program can write a path and wait for its answer."""
    stream = cast(io.BufferedReader, sys.stdin.buffer)
    if b"\0" in stream.peek(1024):  # every image format has one near its start, and no path has
        yield stream.read(MOST_BYTES + 1)
        return
    rest, any_given = b"", False
    while (chunk := stream.read1()) or rest:
        lines, _, rest = (rest + (chunk or b"\n")).rpartition(b"\n")
        if paths := [os.fsdecode(line.strip()).removeprefix("\ufeff") for line in lines.splitlines() if line.strip()]:
            any_given = True
            yield paths
    if not any_given:
        raise IlcocError("Standard input was empty. Give photos as arguments, or pipe in a photo or a list of paths.")


HEADERS = ("Photo", "Label", ">Confidence", "Also near")


def table_row(prediction: Prediction) -> list[Part]:
    if prediction.label is None:
        return [
            prediction.path or "",
            output.UNKNOWN,
            "",
            (", ".join(each.label for each in prediction.candidates), "dim"),
        ]
    others = ", ".join(f"{each.label} {each.confidence:.0%}" for each in prediction.candidates[1:])
    return [prediction.path or "", (prediction.label, "bold green"), f"{prediction.confidence:.0%}", (others, "dim")]


def _write_csv(predictions: Iterable[Prediction], top: int) -> None:
    ranked = [f"{column}_{rank}" for rank in range(1, top + 1) for column in ("label", "confidence", "distance")]
    writer = csv_format.DictWriter(sys.stdout, ["path", "label", "confidence", "error", *ranked], lineterminator="\n")
    for place, prediction in enumerate(predictions):
        if not place:
            writer.writeheader()
        row = prediction.as_dict()
        row.pop("strangeness", None)
        row |= zip(ranked, (value for each in row.pop("candidates", []) for value in each.values()), strict=False)
        writer.writerow(
            {name: spreadsheet_text(value) if isinstance(value, str) else value for name, value in row.items()}
        )
        sys.stdout.flush()


def export(
    file: Annotated[Path, typer.Argument(help="The ONNX file to write.")],
    float32: Annotated[bool, typer.Option("--float", help="Use no int8 operators. A GPU needs this form.")] = False,
    nearest: options.Nearest = False,
    strictness: options.Strictness = None,
    json: options.Json = False,
    bank: options.BankPath = None,
    crop: options.OwnCrop = None,
) -> None:
    """Write the whole bank as one ONNX model, which needs only onnxruntime."""
    with options.opened(bank, crop=crop) as opened:
        opened.export(file, float32=float32, strictness=options.strictness_of(strictness, nearest))
    labels, size = opened.classes(), file.stat().st_size
    if json:
        output.emit({"path": str(file), "bytes": size, "labels": labels})
    else:
        output.say("Wrote ", (str(file), "bold"), f": {output.count(len(labels), 'class')}, {size / 1e6:.1f} MB.")
