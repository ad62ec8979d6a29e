"""The light install, from a wheel and from a git URL, outside the checkout. It needs a package index."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from .conftest import ROOT, STRANGER

API = "from edge_ilcoc import Bank; print(*Bank().classes())"


def run(*arguments, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The programs' folder of a virtual environment that has requirements-light.txt, and nothing else."""
    venv.create(folder := tmp_path_factory.mktemp("light"), with_pip=True)
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "pip", "install", "--no-compile", "-r", ROOT / "requirements-light.txt")
    return programs


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_light_install_teaches_predicts_and_exports_with_a_copied_bank(
    source, light, bank, pictures, tmp_path, monkeypatch
):
    shutil.copytree(
        ROOT, clone := tmp_path / "clone", symlinks=True, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build")
    )
    if source == "wheel":
        run(sys.executable, "-m", "build", clone)  # by way of the sdist
        (package,) = clone.glob("dist/*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "x"],
        ):
            run("git", *step, cwd=clone)
        package = f"git+{clone.as_uri()}"
    run(light / "pip", "install", "--no-deps", "--force-reinstall", package)

    (project := tmp_path / "camera project").mkdir()
    for name in ("cli.py", "calibration.py"):
        (project / name).write_text("raise SystemExit('this file is the user\\'s own')")
    monkeypatch.chdir(project)
    monkeypatch.setenv("EDGE_ILCOC_CACHE", str(tmp_path / "empty cache"))
    ilcoc, photos = light / "edge-ilcoc", pictures / "test" / STRANGER
    run(ilcoc, "learn", "--class", STRANGER, photos)
    assert json.loads(run(ilcoc, "predict", photos / "00.jpg", "--json"))["label"] == STRANGER
    assert "4 classes" in run(ilcoc, "export", "model.onnx", "--float")
    assert run(light / "python", "-c", API) == f"leaf orange star {STRANGER}\n"
    assert run(light / "python", "-c", API, cwd=ROOT) == f"leaf orange star {STRANGER}\n"
    assert not list(light.parent.glob("**/site-packages/cli")) + list(light.parent.glob("**/site-packages/calibration"))
    refused = subprocess.run([ilcoc, "learn", "-c", "star", "--not", photos], capture_output=True, text=True)
    assert "needs torch, which is not installed" in refused.stderr


def test_the_light_requirements_are_the_projects_own():
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    wanted = [line for line in (ROOT / "requirements-light.txt").read_text().splitlines() if line[0] != "#"]
    assert wanted and [line for line in wanted if f'"{line}"' not in project] == []
