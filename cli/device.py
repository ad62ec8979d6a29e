"""`demo` and `doctor`: does it work on this machine, and how fast."""

from __future__ import annotations

import time
from pathlib import Path

import typer

from . import answer, options, output, teach
from .output import say


def demo(
    preset: options.Preset = None,
    json: options.Json = False,
    bank: options.BankPath = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Draw some pictures, then teach, predict and export in a scratch bank. Your own bank is not touched."""
    import tempfile
    from dataclasses import replace

    from edge_ilcoc.drawings import THINGS, draw

    *taught, stranger = THINGS
    with tempfile.TemporaryDirectory() as folder, options.opened(Path(folder, "bank"), device, threads) as opened:
        lesson = opened.learn_all({thing: draw(thing, 12) for thing in taught[:-1]}, preset=preset)
        started = time.perf_counter()
        added = opened.learn(taught[-1], draw(taught[-1], 12))
        seconds = time.perf_counter() - started
        predictions = [replace(opened.predict(draw(thing, 1, seed=1)[0]), path=f"a new {thing}") for thing in THINGS]
        opened.export(Path(folder, "model.onnx"))
        size = Path(folder, "model.onnx").stat().st_size
    if json:
        return output.emit({"predictions": [each.as_dict() for each in predictions], "export_bytes": size})
    say(("1. Teach two classes from 12 drawings each", "bold"))
    teach.show(lesson)
    say((f"2. Add a third, without the old drawings ({seconds:.1f} s)", "bold"))
    teach.show(added)
    say((f"3. Predict new drawings. It was never shown a {stranger}", "bold"))
    output.table(answer.HEADERS, [answer.table_row(each) for each in predictions])
    say((f"4. Export one ONNX file ({size / 1e6:.0f} MB)", "bold"))
    return say("Now with your own photos: edge-ilcoc learn --class cat ./cats")


def doctor(json: options.Json = False, bank: options.BankPath = None, threads: options.Threads = None) -> None:
    """Show versions, the devices that really work and their speed, and how to fix what is wrong."""
    from edge_ilcoc.doctor import examine

    with options.opened(bank, threads=threads) as opened:
        findings = examine(opened, threads)
    if json:
        output.emit(findings)
    else:
        output.table(("Part", "Found"), [[each.part, (each.found, "red" if each.fix else "")] for each in findings])
        for each in findings:
            if each.fix:
                say((f"Fix for {each.part}: ", "bold red"), each.fix)
    raise typer.Exit(1 if any(each.fix for each in findings) else 0)
