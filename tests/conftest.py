"""Real backbones and real files. The first run on a machine downloads and builds the backbones."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from edge_ilcoc import Bank
from edge_ilcoc.cli.main import run
from edge_ilcoc.drawings import THINGS, draw

ROOT = Path(__file__).parent.parent
TAUGHT, STRANGER = THINGS[:3], THINGS[3]


@pytest.fixture(autouse=True)
def bank_path(tmp_path, monkeypatch):
    """The default bank of each test, and of the processes that it starts. It does not exist yet."""
    monkeypatch.setenv("EDGE_ILCOC_BANK", str(tmp_path / "bank"))
    monkeypatch.delenv("EDGE_ILCOC_CROP", raising=False)
    return tmp_path / "bank"


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """train/<thing>/ with 12 JPEGs for each taught thing, and test/<thing>/ with 6 for those and the stranger."""
    root = tmp_path_factory.mktemp("pictures")
    for split, things, count, seed in (("train", TAUGHT, 12, 0), ("test", THINGS, 6, 1)):
        for thing in things:
            (root / split / thing).mkdir(parents=True)
            for number, image in enumerate(draw(thing, count, seed)):
                image.save(root / split / thing / f"{number:02}.jpg", quality=92)
    return root


@pytest.fixture(scope="session")
def taught_once(tmp_path_factory, pictures):
    path = tmp_path_factory.mktemp("taught") / "bank"
    Bank(path).learn_all(pictures / "train", preset="fast")
    return path


@pytest.fixture
def bank(taught_once, bank_path):
    """The default bank, with the `fast` preset, knowing leaf, orange and star."""
    shutil.copytree(taught_once, bank_path)
    return Bank(bank_path)


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line in this process."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["edge-ilcoc", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            run()
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return call


def command(*arguments):
    """The command line for a process of its own."""
    return [sys.executable, "-m", "edge_ilcoc", *map(str, arguments)]


def process(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, timeout=300, **options)
    return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())


def files_in(folder):
    """{name: bytes} of all that a bank keeps for good."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if p.name != "lock" and p.parent.name != "cache"}
