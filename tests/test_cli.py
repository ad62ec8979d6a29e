import csv
import io
import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from edge_ilcoc import __version__
from edge_ilcoc.cli.main import PANELS
from edge_ilcoc.drawings import draw

from .conftest import STRANGER, TAUGHT, command, files_in, process


def lines(ran):
    return [json.loads(line) for line in ran.out.splitlines()]


def test_version_help_and_demo(cli, bank_path):
    assert cli("--version").out == f"edge-ilcoc {__version__}\n"
    for each in (each for commands in PANELS.values() for each in commands):
        assert "--bank" in cli(each.__name__.rstrip("_"), "--help").out
    (demo,) = lines(cli("demo", "--json"))
    assert [each["label"] for each in demo["predictions"]] == [*TAUGHT, None]
    assert not bank_path.exists()


def test_json_is_one_line_a_photo_in_order_and_an_error_does_not_stop_the_rest(bank, pictures, tmp_path):
    (tmp_path / "bad.jpg").write_text("no photo")
    paths = [
        pictures / "test/star/00.jpg",
        tmp_path / "bad.jpg",
        tmp_path / "missing",
        pictures / "test" / STRANGER / "00.jpg",
    ]
    ran = process("predict", *paths, "--json", "--top", 2)
    star, bad, missing, stranger = answers = lines(ran)
    assert (ran.status, [each["path"] for each in answers]) == (1, list(map(str, paths)))
    assert (star["label"], stranger["label"], len(stranger["candidates"])) == ("star", None, 2)
    assert star["candidates"][0].keys() == {"label", "confidence", "distance"}
    assert bad.keys() == missing.keys() == {"path", "error"}


def test_standard_input_takes_a_photo_or_paths_as_windows_saves_them(bank, pictures):
    star, leaf = pictures / "test/star/00.jpg", pictures / "test/leaf/00.jpg"
    assert [(e["path"], e["label"]) for e in lines(process("predict", "--json", input=star.read_bytes()))] == [
        ("-", "star")
    ]
    listing = f"\ufeff{star} \r\n\r\n{leaf}".encode()
    assert [each["label"] for each in lines(process("predict", "-", "--json", input=listing))] == ["star", "leaf"]
    assert "was empty" in process("predict", input=b"").err


def test_a_program_can_write_a_path_and_wait_for_its_answer(bank, pictures):
    with subprocess.Popen(
        command("predict", "--json"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        for thing in TAUGHT:
            print(pictures / "test" / thing / "00.jpg", file=child.stdin, flush=True)
            assert json.loads(child.stdout.readline())["label"] == thing


def test_a_reader_that_goes_away_causes_no_noise(bank, pictures):
    with subprocess.Popen(
        command("predict", pictures, "--json"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


@pytest.mark.parametrize(("verb", "banned"), [("predict", {"torch", "onnx", "pyarrow"}), ("learn", {"torch", "onnx"})])
def test_the_main_commands_leave_heavy_libraries_alone_and_show_no_bars_when_piped(verb, banned, bank, pictures):
    arguments = [verb, pictures / "test" / STRANGER, *(["--class", STRANGER] if verb == "learn" else [])]
    ran = process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(line.startswith("import time:") for line in ran.err.splitlines())
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert (ran.status, imported & (banned | {"onnxruntime", "av", "fastapi"})) == (0, {"onnxruntime"})


def test_expect_has_its_own_status(bank, cli, pictures):
    statuses = [
        cli("predict", pictures / "test" / each, "--expect", "star").status
        for each in ("star", "leaf", STRANGER, "none")
    ]
    assert statuses == [0, 3, 3, 1]
    assert "Did you mean 'star'?" in cli("predict", pictures / "test", "--expect", "stra").err


def test_names_stay_text_in_the_terminal_a_spreadsheet_and_the_report(bank, cli, tmp_path):
    name = "=[red]<script>:smile:"
    (folder := tmp_path / "set" / "<img src=x>").mkdir(parents=True)
    draw("star", 1, seed=1)[0].save(photo := folder / "\x1b[2J<b>.jpg")
    cli("rename", "star", name)
    table = cli("predict", photo).out
    assert name in table and "\x1b" not in table
    (row,) = csv.DictReader(io.StringIO(cli("predict", photo, "--csv").out))
    assert row["label"] == row["label_1"] == f"'{name}"
    assert cli("evaluate", tmp_path / "set", "--report", tmp_path / "report.html").status == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("&lt;script&gt;", "&lt;img src=x&gt;", "&lt;b&gt;.jpg", "base64,/9j/"))
    assert not any(text in page for text in ("<script", "<img src=x", "<b>.jpg", "http:", "https:"))


def test_every_reporting_command_speaks_json_and_plain_text(bank, cli, pictures, tmp_path):
    for thing in TAUGHT:
        (tmp_path / "site" / thing).mkdir(parents=True)
        for number, image in enumerate(draw(thing, 14, seed=5)):
            image.save(tmp_path / "site" / thing / f"{number}.png")
    session = [
        (["learn", "-c", "star", "--not", pictures / "test" / STRANGER, "-v"], "negative-suppression"),
        (["evaluate", pictures / "test"], "100.0% untaught photos called unknown"),
        (["calibrate", tmp_path / "site"], "Calibrated on 42 photos"),
        (["settings", "--strictness", 0.1], "strictness 0.1"),
        (["rename", "star", "sun"], "Renamed star to sun"),
        (["pack", tmp_path / "pack"], "Packed 3 classes"),
        (["merge", "leaf", "orange"], "24 photos"),
        (["forget", "sun", "--purge"], "It leaves nothing in other heads"),
        (["import", tmp_path / "pack", "--replace"], "added"),
        (["undo"], "− sun"),
        (["history"], "merge"),
        (["classes"], "orange"),
        (["check"], "The bank is whole"),
        (["export", tmp_path / "model.onnx"], "1 class"),
        (["doctor"], "photos a second"),
    ]
    cli("pack", tmp_path / "start"), cli("import", tmp_path / "start", "--bank", tmp_path / "twin")
    for arguments, text in session:
        assert text in cli(*arguments).out
        ran = cli(*arguments, "--json", "--bank", tmp_path / "twin")
        assert (ran.status, len(lines(ran))) == (0, 1)


def test_explain_writes_a_picture(bank, cli, pictures, tmp_path):
    assert "star" in cli("predict", pictures / "test/star/00.jpg", "--explain", tmp_path / "why.png").out
    assert Image.open(tmp_path / "why.png").size == (640, 640)


BAD = [
    ("learn -c x missing", "does not exist"),
    ("learn -c x empty", "No photos in empty"),
    ("learn -c x other/notes.txt", "not an image"),
    ("learn -c x", "No photos were given"),
    ("learn empty", "no class folders"),
    ("learn photos", "no class folders"),
    ("learn -c x photos --preset best", "no preset 'best'"),
    ("learn -c x photos --bank other", "not a bank"),
    ("learn -c x photos --bank other/notes.txt", "Cannot open the bank"),
    ("learn -c x --not photos", "no class 'x'"),
    ("predict photos --bank empty", "has no classes"),
    ("predict photos --bank missing", "has no classes"),
    ("predict photos --device gpu", "no device 'gpu'"),
    ("predict photos --threads 0", "threads will not do"),
    ("predict photos --crop 1,2", "not a crop"),
    ("predict empty", "No photos in empty"),
    ("export model.onnx --bank empty", "has no classes"),
    ("evaluate empty", "no class folders"),
    ("rename star leaf", "edge-ilcoc merge"),
    ("merge star star", "are one class"),
    ("forget sta", "Did you mean 'star'?"),
    ("forget star --bank missing", "has no classes"),
    ("undo 9", "no state 9"),
    ("import other/notes.txt", "not a pack"),
    ("pack missing/file", "Cannot write"),
]


@pytest.mark.parametrize(("line", "message"), BAD)
def test_bad_input_gets_a_clear_error_and_changes_nothing(line, message, bank, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("empty", "other", "photos"):
        os.mkdir(folder)
    (tmp_path / "other/notes.txt").write_text("mine")
    draw("star", 1)[0].save("photos/a.jpg")
    before, names = files_in(tmp_path), set(tmp_path.rglob("*"))
    ran = cli(*line.split())
    assert (ran.status, ran.out) == (1, "")
    assert message in ran.err
    assert (files_in(tmp_path), set(tmp_path.rglob("*"))) == (before, names)


def test_a_first_lesson_without_the_network_says_how_to_bring_the_backbone(pictures, tmp_path, bank_path):
    bare = {"EDGE_ILCOC_CACHE": str(tmp_path / "cache"), "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    ran = process("learn", pictures / "train", env=os.environ | bare)
    assert (ran.status, bank_path.exists()) == (1, False)
    assert "on another machine" in ran.err and str(tmp_path / "cache" / "accurate-1.onnx") in ran.err


def test_nothing_touches_the_network_once_there_is_a_backbone(taught_once, pictures, tmp_path):
    program = f"""
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
from edge_ilcoc import Bank
Bank().learn_all({str(pictures / "train")!r}, preset="fast")
Bank().export({str(tmp_path / "model.onnx")!r})
print(Bank().predict({str(pictures / "test/star/00.jpg")!r}).label)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "star\n"
