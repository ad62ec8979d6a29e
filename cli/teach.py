"""`learn`, and its report."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import edge_ilcoc
from edge_ilcoc.live.addresses import is_camera, is_video, scheme_of

from . import options, output
from .output import count, say

if TYPE_CHECKING:
    from edge_ilcoc.lessons import ClassLesson, Lesson

OUTDATED = "The bank has changed since it was calibrated. Run `edge-ilcoc calibrate` again."


def learn(
    photos: Annotated[
        list[str] | None,
        typer.Argument(
            help="Photos, folders of photos, videos, a camera's number or a stream's URL; without --class, one folder"
            " of class folders."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--class", "-c", metavar="NAME", help="The class that the photos show.")
    ] = None,
    negatives: Annotated[
        list[str] | None,
        typer.Option("--not", metavar="PATH", help="A photo or folder that is not this class. Repeat it for more."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Start the class afresh, instead of adding to it.")
    ] = False,
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="How much to take of a video, or of a camera: by default 10 s.")
    ] = None,
    frames: Annotated[
        int | None, typer.Option(metavar="N", help="How many frames to take of a video or a camera, at 10 a second.")
    ] = None,
    preset: options.Preset = None,
    crop: Annotated[
        str | None,
        typer.Option(metavar=options.CROP_FORM, help="For a new bank: the region to look at, as shares of the photo."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show the three losses, and every doubtful photo.")
    ] = False,
    radius_sq: Annotated[float | None, options.training("r², the squared radius that all classes share.")] = None,
    alpha1: Annotated[float | None, options.training("α1, the weight of the classifier-contrastive loss.")] = None,
    alpha2: Annotated[float | None, options.training("α2, the weight of the negative-suppression loss.")] = None,
    penalty: Annotated[float | None, options.training("λ, the weight of ‖W‖². SGD's weight decay is 2λ.")] = None,
    epochs: Annotated[int | None, options.training("Passes over the lesson's photos, for each class.", "N")] = None,
    learning_rate: Annotated[float | None, options.training("The size of SGD's steps.")] = None,
    seed: Annotated[int | None, options.training("The same seed gives the same heads on a CPU.", "N")] = None,
    json: options.Json = False,
    bank: options.BankPath = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Teach a class, add photos to it, or correct it. No photo is kept.

    `learn --class cat ./cats` teaches one class, `learn ./dataset` one for each subfolder, and
    `learn --class cat --not ./dogs` says what is not a cat. `learn --class cat 0` teaches from camera 0.
    """
    photos = photos or []
    if name is None and len(photos) != 1:
        raise typer.BadParameter("Name the class with --class, or give one folder of class folders.")
    if (seconds, frames) != (None, None) and not any(map(is_video, photos + (negatives or []))):
        raise typer.BadParameter("--seconds and --frames are for a video, a camera or a stream.")
    asked = {
        "radius_sq": radius_sq,
        "alpha1": alpha1,
        "alpha2": alpha2,
        "penalty": penalty,
        "epochs": epochs,
        "learning_rate": learning_rate,
        "seed": seed,
    }
    training = {setting: value for setting, value in asked.items() if value is not None}
    with options.opened(bank, device, threads) as opened:
        dataset = photos[0] if name is None else {name: _sources(photos, frames, seconds)}
        against = _sources(negatives or [], frames, seconds)
        lesson = opened.learn_all(
            dataset, negatives=against, replace=replace, preset=preset, crop=crop, training=training
        )
    for message in lesson.unreadable:
        output.warn(f"Left out: {message}")
    if json:
        output.emit(lesson)
    else:
        show(lesson, verbose)


def _sources(given: list[str], frames: int | None, seconds: float | None) -> list[Any]:
    """Paths as they are, and videos with their limits."""
    for each in given:
        if (is_camera(each) or scheme_of(each)) and sys.stderr.isatty():
            say((f"Teaching from {edge_ilcoc.Video(each).name}. Turn the thing and move it about.", "dim"), errors=True)
    return [edge_ilcoc.Video(each, frames=frames, seconds=seconds) if is_video(each) else each for each in given]


def show(lesson: Lesson, verbose: bool = False) -> None:
    for each in lesson.classes:
        _show_class(each, verbose)
    if lesson.calibration_outdated:
        output.warn(OUTDATED)


def _show_class(lesson: ClassLesson, verbose: bool) -> None:
    def some(names: Sequence[str]) -> str:
        shown = names if verbose else names[:3]
        return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")

    facts = [f"learned {count(lesson.added, 'photo')}" if lesson.added else "no new photos"]
    skipped = count(lesson.skipped, "repeat") if lesson.photos == lesson.added else f"{lesson.skipped} that it had"
    facts += [f"skipped {skipped}"] * bool(lesson.skipped)
    facts += [f"{lesson.photos:,} in all"] * (lesson.photos != lesson.added)
    facts += [count(lesson.negatives, "negative")] * bool(lesson.negatives)
    facts += [f"corrected {lesson.corrected}"] * bool(lesson.corrected)
    say((lesson.name, "bold green"), f": {', '.join(facts)}.")
    if lesson.accuracy is not None:
        rival = f" It is most often taken for {lesson.confused_with}." if lesson.confused_with else ""
        say("  About ", (f"{lesson.accuracy:.0%}", "bold"), f" right, on photos like the ones taught.{rival}")
    if lesson.strays:
        say(("  Unlike the rest: ", "yellow"), some(lesson.strays))
    if lesson.lookalikes:
        say(
            ("  Like another class: ", "yellow"),
            some([f"{photo} ({other})" for photo, other in lesson.lookalikes.items()]),
        )
    if lesson.uncorrected:
        say(("  The correction did not take for: ", "bold red"), some(lesson.uncorrected))
        say("  They may be too like other photos that were taught. Check those, or show more like these.")
    if lesson.advice:
        say((f"  {lesson.advice}", "dim"))
    if verbose and lesson.losses:
        say(
            "  Losses: ",
            ", ".join(f"{name.replace('_', '-')} {value:.4f}" for name, value in vars(lesson.losses).items()),
        )
    elif verbose:
        say(("  No losses to show: this lesson needed no gradient descent.", "dim"))
