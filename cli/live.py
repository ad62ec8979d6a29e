"""`watch` and `serve`."""

from __future__ import annotations

import logging
import signal
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edge_ilcoc

from . import options, output
from .output import Part, say

if TYPE_CHECKING:
    from rich.console import RenderableType

    from edge_ilcoc import Reading

SOURCE = "A camera's number, an RTSP or MJPEG URL, or a video file."
BARS, CHANGES = 6, 5  # rows of the live view

Mqtt = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="EDGE_ILCOC_MQTT",
        help="Publish to `mqtt://user:password@host/name`, with Home Assistant discovery.",
    ),
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="A source that is silent for this long has failed.")]


def watch(
    context: typer.Context,
    source: Annotated[str, typer.Argument(envvar="EDGE_ILCOC_SOURCE", help=SOURCE)],
    json: options.Json = False,
    changes: Annotated[bool, typer.Option("--changes", help="Print a line only when the label changes.")] = False,
    steady: Annotated[int, typer.Option(metavar="N", help="The label is a vote of this many frames.")] = 5,
    mqtt: Mqtt = None,
    save_unsure: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save frames that are unknown or doubtful, to teach from later.")
    ] = None,
    save_most: Annotated[int, typer.Option(metavar="N", help="Stop saving when the folder has this many.")] = 100,
    nearest: options.Nearest = False,
    strictness: options.Strictness = None,
    timeout: Timeout = 5,
    bank: options.BankPath = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    crop: options.OwnCrop = None,
) -> None:
    """Say what a camera or a stream shows, as it happens. Ctrl-C stops it."""
    _refuse_strays(context)
    video = edge_ilcoc.Video(source, timeout=timeout)
    with _as_service(), options.opened(bank, device, threads, crop, bars=False) as opened:
        readings = edge_ilcoc.watch(
            opened,
            video,
            steady=steady,
            strictness=options.strictness_of(strictness, nearest),
            mqtt=mqtt,
            unsure=save_unsure,
            most_unsure=save_most,
        )
        with closing(readings):
            if sys.stdout.isatty() and not (json or changes):
                _show_live(video.name, readings)
            for reading in readings:
                if json and not (changes and reading.event == "update"):
                    output.emit(reading.as_dict())
                elif reading.event != "update":
                    say(*_line(reading))


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(metavar="SECRET", envvar="EDGE_ILCOC_TOKEN", help="Callers must then send this.")
    ] = None,
    predict_token: Annotated[
        str | None,
        typer.Option(
            metavar="SECRET", envvar="EDGE_ILCOC_PREDICT_TOKEN", help="A token that can predict but change nothing."
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--source", metavar="SOURCE", envvar="EDGE_ILCOC_SOURCE", help=f"The device's camera. {SOURCE}"),
    ] = None,
    mqtt: Mqtt = None,
    timeout: Timeout = 5,
    preset: options.Preset = None,
    json: options.Json = False,
    bank: options.BankPath = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    crop: options.OwnCrop = None,
) -> None:
    """Teach and predict from a browser, or over HTTP. Ctrl-C stops it."""
    _refuse_strays(context)

    def ready(url: str) -> None:
        output.emit({"url": url}) if json else say("Open ", (url, "bold cyan"), " to teach. Ctrl-C stops the service.")

    with _as_service(), options.opened(bank, device, threads, crop, bars=False) as opened:
        edge_ilcoc.serve(
            opened,
            host=host,
            port=port,
            token=token,
            predict_token=predict_token,
            source=None if source is None else edge_ilcoc.Video(source, timeout=timeout),
            mqtt=mqtt,
            preset=preset,
            ready=ready,
        )


def _refuse_strays(context: typer.Context) -> None:
    """Typer's own message would repeat them, passwords and all."""
    if context.args:
        context.fail("Too many arguments. Was a URL meant to follow --mqtt or --source?")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        output.warn(message) if record.levelno >= logging.WARNING else say(message, errors=True)


@contextmanager
def _as_service() -> Iterator[None]:
    """Show the library's log. Ctrl-C and systemd's SIGTERM are the normal way to end, so both tidy up and succeed."""
    log, notices = logging.getLogger("edge_ilcoc"), _Notices()
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)
        log.removeHandler(notices)


def _verdict(reading: Reading) -> list[Part]:
    if reading.problem:
        return [("Unavailable: ", "bold red"), reading.problem]
    return [output.UNKNOWN] if reading.label is None else [(reading.label, "bold green"), f" {reading.confidence:.0%}"]


def _line(reading: Reading) -> list[Part]:
    return [(f"{datetime.fromisoformat(reading.time).astimezone():%H:%M:%S}  ", "dim"), *_verdict(reading)]


def _show_live(name: str, readings: Iterable[Reading]) -> None:
    from rich.live import Live

    changes: deque[Reading] = deque(maxlen=CHANGES)
    newest: Reading | None = None

    def view() -> RenderableType:
        return _view(name, newest, list(changes)) if newest else ""

    with Live(console=output.console(), get_renderable=view, refresh_per_second=5):
        for newest in readings:
            if newest.event != "update":
                changes.appendleft(newest)


def _view(name: str, reading: Reading, changes: list[Reading]) -> RenderableType:
    from rich.bar import Bar
    from rich.console import Group
    from rich.panel import Panel
    from rich.table import Column, Table

    bars = Table.grid(Column(max_width=24, no_wrap=True), Column(ratio=1), Column(justify="right", width=4))
    bars.expand, bars.padding = True, (0, 1)
    for each in reading.prediction.candidates[:BARS] if reading.prediction else ():
        colour = "green" if each.label == reading.label else "bright_black"
        bars.add_row(output.text(each.label), Bar(1, 0, each.confidence, color=colour), f"{each.confidence:.0%}")
    body = Group(output.text(*_verdict(reading)), "", bars, "", *(output.text(*_line(each)) for each in changes))
    title, width = output.text(name), min(output.console().width, 72)
    return Panel(body, title=title, title_align="left", subtitle="Ctrl-C stops", subtitle_align="right", width=width)
