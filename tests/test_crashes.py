"""Every changing command, stopped at every I/O step, leaves the old bank or the new one."""

import errno
import itertools
import os
import shutil
import signal
import stat
import subprocess
import sys
import time

import pytest

from edge_ilcoc import Bank, IlcocError, store
from edge_ilcoc.drawings import draw

from .conftest import STRANGER, TAUGHT, files_in, process
from .disks import Disk, steps

pytestmark = pytest.mark.skipif(os.name == "nt", reason="models a POSIX file system")

PHOTOS = draw(STRANGER, 2)
SITE = {thing: draw(thing, 14, seed=3, side=64) for thing in TAUGHT}
COMMANDS = {
    "first learn": lambda bank, pack: bank.learn(STRANGER, PHOTOS, preset="fast"),
    "learn": lambda bank, pack: bank.learn(STRANGER, PHOTOS),
    "learn --replace": lambda bank, pack: bank.learn("star", PHOTOS, replace=True),
    "learn --not": lambda bank, pack: bank.learn("star", negatives=PHOTOS),
    "calibrate": lambda bank, pack: bank.calibrate(SITE),
    "settings": lambda bank, pack: bank.configure(strictness=0.2),
    "rename": lambda bank, pack: bank.rename("star", "sun"),
    "merge": lambda bank, pack: bank.merge("star", "leaf"),
    "forget": lambda bank, pack: bank.forget("star"),
    "forget --purge": lambda bank, pack: bank.forget("star", purge=True),
    "undo": lambda bank, pack: bank.undo(),
    "import": lambda bank, pack: bank.import_pack(pack),
    "import --replace": lambda bank, pack: bank.import_pack(pack, replace=True),
    "check --repair": lambda bank, pack: bank.check(repair=True),
}


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    other = Bank(tmp_path_factory.mktemp("other"))
    other.learn_all({STRANGER: PHOTOS, "star": draw("star", 2, seed=8)}, preset="fast")
    other.pack(path := tmp_path_factory.mktemp("packs") / "other.ilcoc")
    return path


@pytest.fixture
def start(bank, tmp_path, monkeypatch):
    """A function that lays a fresh copy of a bank for the command, with a full history, so that it prunes too."""
    monkeypatch.setattr(store, "HISTORY", 1)
    bank.learn("star", draw("star", 2, seed=7))
    numbers = itertools.count()

    def lay(command):
        (root := tmp_path / f"disk{next(numbers)}").mkdir()
        if command != "first learn":
            shutil.copytree(bank.path, root / "bank", copy_function=os.link)
        if command == "check --repair":
            (root / "bank" / store.head_file(bank.state().entry("star").head)).unlink()
        return root

    return lay


def power_cuts(root, act, dropped=lambda descriptor: False):
    """What the disk could hold after a cut while `act` runs, and after one just as it has reported success."""
    disk, during = Disk(root), set()
    with steps(root, lambda: during.update(disk.outcomes()), lambda each: dropped(each) or disk.sync(each)):
        act(Bank(root / "bank"))
    after = set(disk.outcomes())
    disk.close()
    return during - after, after


def state_after_restart(files, root, was_damaged=None):
    shutil.rmtree(root, ignore_errors=True)
    for name, data in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return sound_state(Bank(root / "bank"), was_damaged)


def sound_state(bank, was_damaged=None):
    state = bank.state()
    if state.entries and was_damaged is None:
        assert bank.check().damaged == ()
        assert bank._ledger.scorer_of(bank._store.newest()).entries == state.entries
    elif was_damaged:
        assert bank.check(repair=True).whole and bank.classes() == sorted(TAUGHT)
    return state.id


def assert_survives_power_cuts(command, root, pack, dropped=lambda descriptor: False):
    old, damaged = Bank(root / "bank").state().id, command == "check --repair" or None
    during, after = power_cuts(root, lambda bank: COMMANDS[command](bank, pack), dropped)
    new = Bank(root / "bank").state().id
    assert new != old
    assert {state_after_restart(files, root) for files in after} == {new}
    assert {state_after_restart(files, root, damaged) for files in during} | {new} == {old, new}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_power_cut_leaves_the_old_bank_or_the_new_and_keeps_what_was_reported(command, start, pack):
    assert_survives_power_cuts(command, start(command), pack)


@pytest.mark.parametrize("dropped", ["files", "heads", "index"])
def test_that_test_fails_without_an_fsync(dropped, start, pack):
    root = start("learn")

    def is_dropped(descriptor):
        info = os.fstat(descriptor)
        return (
            stat.S_ISREG(info.st_mode)
            if dropped == "files"
            else os.path.samestat(info, (root / "bank" / dropped).stat())
        )

    with pytest.raises((AssertionError, IlcocError)):
        assert_survives_power_cuts("learn", root, pack, is_dropped)


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=["full", "ctrl-c"]
)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_or_ctrl_c_at_any_step_loses_nothing(command, failure, start, pack, monkeypatch):
    first = Bank(start(command) / "bank")
    old, _ = first.state().id, COMMANDS[command](first, pack)
    new = first.state().id
    for fatal in itertools.count():
        bank, taken = Bank(start(command) / "bank"), itertools.count()
        bank._backbone = first._backbone  # loading it is most of the time

        def step(taken=taken, fatal=fatal):
            now = next(taken)
            if now == fatal or (now > fatal and isinstance(failure, OSError)):  # a disk stays full
                raise failure

        try:
            with steps(bank.path.parent, step):
                COMMANDS[command](bank, pack)
            allowed = {new}
        except (IlcocError, KeyboardInterrupt) as error:
            assert isinstance(failure, KeyboardInterrupt) or "No space left" in str(error)
            allowed = {old, new}
        assert sound_state(Bank(bank.path), command == "check --repair" or None) in allowed
        shutil.rmtree(bank.path.parent)
        if next(taken) <= fatal:
            break
    assert fatal > 5


def test_a_write_that_the_system_cuts_short_gives_a_clear_error(bank, pictures):
    import resource

    before = files_in(bank.path)
    small = (10_000, 10_000)
    ran = process(
        "learn", "-c", "x", pictures / "test/leaf", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, small)
    )
    assert (ran.status, files_in(bank.path)) == (1, before)
    assert "free space" in ran.err and "Traceback" not in ran.err


LEARNER = """
import sys
from edge_ilcoc import Bank
from edge_ilcoc.drawings import draw
bank = Bank(threads=1)
for number in range(int(sys.argv[2])):
    name = f"{sys.argv[1]} {number}"
    photos = draw("star", 2, seed=hash(name), side=64)
    bank.learn_all({name: photos, "everyone's": photos}, preset="fast")
    print(name, flush=True)
"""


def learner(name, lessons):
    arguments = [sys.executable, "-c", LEARNER, str(name), str(lessons)]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_kill_9_loses_no_class_that_was_reported_and_frees_the_lock(bank):
    reported = []
    for attempt in range(6):
        with learner(attempt, 1000) as child:
            reported.append(child.stdout.readline().strip())
            time.sleep(0.017 * attempt)  # to land in different steps of the next lesson
            child.send_signal(signal.SIGKILL)
            reported += child.stdout.read().splitlines()
        sound_state(Bank())
        assert set(reported) <= set(Bank().classes())


def test_eight_processes_learn_at_once_beside_a_reader():
    children, reader, photo = [learner(number, 5) for number in range(8)], Bank(), draw("star", 1)[0]
    answered = 0
    while any(child.poll() is None for child in children):
        if reader.classes():
            answered += len(Bank().predict(photo).candidates) > 0
            assert reader.check().whole and reader.history()
        time.sleep(0.05)
    assert [(child.communicate()[1], child.returncode) for child in children] == [("", 0)] * 8
    assert answered and len(reader.classes()) == 41
    assert reader.state().entry("everyone's").photos == 80


def test_a_read_only_bank_predicts_even_without_its_cache(bank, pictures):
    shutil.rmtree(bank.path / "cache")

    def refuse():
        raise OSError(errno.EROFS, "Read-only file system")

    with steps(bank.path, refuse):  # permissions would not stop root
        assert Bank().predict(pictures / "test/leaf/00.jpg").label == "leaf"
        with pytest.raises(IlcocError, match="Read-only file system"):
            Bank().forget("leaf")
