"""Commands that show, change, check and move a bank."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from edge_ilcoc import Bank
from edge_ilcoc.state import WHOLE, State

from . import options, output
from .options import BankPath, Json
from .output import count, say
from .teach import OUTDATED

Name = Annotated[str, typer.Argument(help="A class.")]


class Overlap(str, Enum):
    refuse = "refuse"
    keep = "keep"
    take = "take"


def _settings(state: State) -> str:
    crop = "" if state.settings.crop == WHOLE else f", crop {','.join(f'{share:g}' for share in state.settings.crop)}"
    training = "".join(f", {name} {value:g}" for name, value in state.settings.training.items())
    calibrated = ", calibrated" if state.settings.calibration else ""
    strictness = f"strictness {state.settings.strictness:g}"
    return f"State {state.id}: preset {state.preset.name}, {strictness}{crop}{calibrated}{training}."


def _done(state: State, json: bool, message: str) -> None:
    output.emit({"state": state.id}) if json else say(message)


def classes(json: Json = False, bank: BankPath = None) -> None:
    """List the classes, with the bank's id and settings."""
    opened = Bank(bank)
    state = opened.state()
    if json:
        output.emit({"bank": str(opened.path), **state.as_dict()})
    elif not state.entries:
        say(f"The bank {opened.path} has no classes yet. Teach one: edge-ilcoc learn --class NAME PHOTOS")
    else:
        rows = [
            [each.name, f"{each.photos:,}", f"{each.negatives or ''}", f"{each.size / 1000:,.0f} KB"]
            for each in state.entries
        ]
        output.table(("Class", ">Photos", ">Negatives", ">Size"), rows)
        say((f"{_settings(state)} In {opened.path}", "dim"))
    if state.calibration_outdated:
        output.warn(OUTDATED)


def settings(
    strictness: options.Strictness = None,
    crop: Annotated[
        str | None, typer.Option(metavar=options.CROP_FORM, help="The region to look at; 0,0,1,1 is all.")
    ] = None,
    uncalibrate: Annotated[bool, typer.Option("--uncalibrate", help="Drop what `calibrate` measured.")] = False,
    json: Json = False,
    bank: BankPath = None,
) -> None:
    """Show or change the settings that the bank keeps."""
    state = Bank(bank).configure(strictness=strictness, crop=crop, uncalibrate=uncalibrate)
    output.emit({"state": state.id, **vars(state.settings)}) if json else say(_settings(state))


def rename(
    old: Name, new: Annotated[str, typer.Argument(help="Its new name.")], json: Json = False, bank: BankPath = None
) -> None:
    """Give a class another name."""
    _done(Bank(bank).rename(old, new), json, f"Renamed {old} to {new}.")


def merge(
    source: Name,
    into: Annotated[str, typer.Argument(help="The class that takes it in.")],
    json: Json = False,
    bank: BankPath = None,
) -> None:
    """Make two classes one, under the second name."""
    state = Bank(bank).merge(source, into)
    _done(state, json, f"Merged {source} into {into}, which has {count(state.entry(into).photos, 'photo')}.")


def forget(
    name: Name,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also erase it from the history. This cannot be undone.")
    ] = False,
    json: Json = False,
    bank: BankPath = None,
) -> None:
    """Remove a class."""
    opened = Bank(bank)
    result = opened.forget(name, purge=purge)
    if json:
        output.emit(result)
    elif not purge:
        say(f"Forgot {name}. `edge-ilcoc undo` brings it back.")
    else:
        say(f"Erased {name}: {count(result.purged, 'version')} of it, and all that was derived from them.")
        if result.influenced:
            say(
                f"These heads were trained or corrected against other classes or photos, and may bear its mark:"
                f" {', '.join(result.influenced)}. To be rid of that, purge and teach them again."
            )
        else:
            say("It leaves nothing in other heads.")
        say(("Packs and exports made earlier still hold it.", "dim"))


def history(json: Json = False, bank: BankPath = None) -> None:
    """List the changes that can be undone, newest first."""
    changes = Bank(bank).history()
    if json:
        return output.emit(changes)
    rows = [
        [str(each.number), each.time[:19].replace("T", " "), each.action, _brief(each.details), each.state]
        for each in changes
    ]
    return output.table((">#", "Time (UTC)", "Change", "What", "State"), rows) if rows else say("No changes yet.")


def _brief(details: tuple[str, ...]) -> str:
    return "; ".join(details[:4]) + (f"; and {len(details) - 4} more" if len(details) > 4 else "")


def undo(
    change: Annotated[
        int | None, typer.Argument(help="A number from `history`: undo that change and keep the later ones.")
    ] = None,
    to: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="Go back to how things were just after this change.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--class", "-c", metavar="NAME", help="With --to: take only this class back.")
    ] = None,
    json: Json = False,
    bank: BankPath = None,
) -> None:
    """Take back the last change. Run it again to go further back."""
    result = Bank(bank).undo(change, to=to, name=name)
    output.emit(result) if json else say(f"Undone: {_brief(result.details) or 'the order of the classes'}.")


def check(
    repair: Annotated[
        bool, typer.Option("--repair", help="Take what is damaged back to its newest whole version.")
    ] = False,
    json: Json = False,
    bank: BankPath = None,
) -> None:
    """Verify every file of the bank. The exit status is 1 if damage remains."""
    with options.opened(bank) as opened:
        health = opened.check(repair=repair)
    if json:
        output.emit({"whole": health.whole, **vars(health)})
    else:
        for file in health.damaged:
            say(("Damaged or missing: ", "bold red"), file)
        for step in health.repairs:
            say(step)
        say(
            f"Checked {count(health.files, 'file')}. "
            + ("The bank is whole." if health.whole else "Run `edge-ilcoc check --repair`.")
        )
    raise typer.Exit(0 if health.whole else 1)


def pack(
    file: Annotated[Path, typer.Argument(help="The file to write, such as fruit.ilcoc.")],
    names: Annotated[
        list[str] | None,
        typer.Option("--class", "-c", metavar="NAME", help="Pack only this class. Repeat it for more."),
    ] = None,
    json: Json = False,
    bank: BankPath = None,
) -> None:
    """Write the bank, or some of its classes, as one file for another device."""
    state = Bank(bank).pack(file, names or ())
    _done(state, json, f"Packed {count(len(state.entries), 'class')} into {file}, as state {state.id}.")


def import_(
    file: Annotated[Path, typer.Argument(help="A file made by `pack`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Become an exact copy of the pack. It can be undone.")
    ] = False,
    overlap: Annotated[
        Overlap, typer.Option(help="Where a class shares only some photos: keep this bank's head, or take the pack's.")
    ] = Overlap.refuse,
    json: Json = False,
    bank: BankPath = None,
) -> None:
    """Merge a pack into the bank. No photo counts twice."""
    result = Bank(bank).import_pack(file, replace=replace, overlap=overlap.value)
    if json:
        return output.emit(result)
    output.table(("Class", "Outcome"), list(result.classes.items()))
    return say((f"State {result.state}.", "dim"))
