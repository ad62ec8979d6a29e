"""The commands, and the edge at which errors become messages."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from edge_ilcoc import IlcocError, __version__

from . import answer, device, keep, live, measure, output, teach

PANELS: dict[str, list[Callable[..., None]]] = {
    "Teach and use": [teach.learn, answer.predict, answer.export, device.demo],
    "Cameras and browsers": [live.watch, live.serve],
    "Measure": [measure.evaluate, measure.calibrate, device.doctor],
    "Keep the bank": [
        keep.classes,
        keep.settings,
        keep.rename,
        keep.merge,
        keep.forget,
        keep.history,
        keep.undo,
        keep.check,
        keep.pack,
        keep.import_,
    ],
}


def _version(wanted: bool) -> None:
    if wanted:
        print(f"edge-ilcoc {__version__}")
        raise typer.Exit


def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Teach a class from a few photos, on this device, without losing the old ones.

    Start with `edge-ilcoc learn --class cat ./cats`, then `edge-ilcoc predict photo.jpg`.
    """


def _app(asked: str | None) -> typer.Typer:
    """With only the command that was `asked` for, if there is one: Typer spends a millisecond on each."""
    app = typer.Typer(
        callback=main,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    named = {each.__name__.rstrip("_"): (each, panel) for panel, commands in PANELS.items() for each in commands}
    for name, (command, panel) in named.items():
        if name == asked or asked not in named:
            parsing = {"allow_extra_args": command in (live.watch, live.serve)}  # they refuse them, hiding passwords
            app.command(name, rich_help_panel=panel, context_settings=parsing)(command)
    return app


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: output.warn(str(message))
    warnings.filterwarnings("ignore", module="PIL")  # odd metadata in a photo that decodes well
    try:
        _app(sys.argv[1] if sys.argv[1:] else None)(prog_name="edge-ilcoc")
    except (IlcocError, OSError) as error:
        output.fail(str(error))
        sys.exit(1)
    except MemoryError:
        output.fail("Out of memory. Try --threads 1, or smaller photos.")
        sys.exit(1)
