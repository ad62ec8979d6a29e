"""Seeded random sequences of all the commands, against a model that is a few dictionaries."""

import random
import shutil
from dataclasses import dataclass, field, replace

import pytest

from edge_ilcoc import Bank, IlcocError
from edge_ilcoc.drawings import THINGS, draw

from .test_learning import distances

NAMES = "abcd"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, image in enumerate(image for thing in THINGS for image in draw(thing, 20, side=64)):
        image.save(folder / f"{number:02}.png")
    return sorted(folder.iterdir())


@dataclass(frozen=True)
class Model:
    classes: dict = field(default_factory=dict)  # name: the set of its photos
    strictness: float = 0.05
    calibrated: bool = False

    def having(self, changes):
        return replace(self, classes={name: held for name, held in (self.classes | changes).items() if held})


def seen(bank):
    state = bank.state()
    return {e.name: e.photos for e in state.entries}, state.settings.strictness, state.settings.calibration is not None


def pooled(now, pack):
    if not now.classes:
        return pack
    ours = {name: now.classes.get(name, set()) for name in pack.classes}
    clash = any(a & b and a - b and b - a for a, b in ((ours[name], held) for name, held in pack.classes.items()))
    return None if clash else now.having({name: ours[name] | held for name, held in pack.classes.items()})


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_commands_agrees_with_the_model(seed, photos, tmp_path):
    chance, bank, file = random.Random(seed), Bank(), tmp_path / "pack.ilcoc"
    lessons, refusals, site = photos[:36], photos[36:40], photos[40:]
    now, past, pack, numbered = Model(), [], None, {}
    for _ in range(70):
        name, other = chance.sample(NAMES, 2)
        some, has = set(chance.sample(lessons, chance.randint(1, 3))), now.classes.get(name, set())
        theirs, number = now.classes.get(other, set()), chance.choice([*numbered][-20:] or [-1])
        known = now if has else None
        # For each command: how to call it, and the model afterwards, which is None if it must be refused.
        commands = [
            *[(bank.learn, (name, some), {"preset": "fast"}, now.having({name: has | some}))] * 4,
            (bank.learn, (name, some), {"preset": "fast", "replace": True}, now.having({name: some})),
            (bank.learn, (name,), {"negatives": chance.choice(refusals), "preset": "fast"}, known),
            (bank.rename, (name, other), {}, known and not theirs and now.having({name: None, other: has})),
            (bank.merge, (name, other), {}, known and theirs and now.having({name: None, other: has | theirs})),
            (bank.forget, (name,), {}, known and now.having({name: None})),
            (bank.configure, (), {"strictness": 0.1}, now.classes and replace(now, strictness=0.1)),
            (bank.calibrate, ({name: site},), {}, known and replace(now, calibrated=True)),
            (bank.pack, (file,), {}, now.classes and now),
            (bank.import_pack, (file,), {}, pack and pooled(now, pack)),
            (bank.import_pack, (file,), {"replace": True}, pack),
            (bank.undo, (), {}, past and past[-1]),
            (
                bank.undo,
                (),
                {"to": number},
                number in numbered and numbered[number][0] != bank.state().id and numbered[number][1],
            ),
            (bank.check, (), {"repair": True}, numbered and now),
        ]
        if has and chance.random() < 0.03:
            bank.forget(name, purge=True)
            now, past, numbered = now.having({name: None}), [], {}
            commands = [(bank.learn, (name, some), {"preset": "fast"}, now.having({name: some}))]
        call, arguments, options, after = chance.choice(commands)
        before, plain_undo = bank.state(), call == bank.undo and not options
        if plain_undo and not past and before.number:
            continue  # what lies behind a purge is tested elsewhere
        if not after:
            with pytest.raises(IlcocError):
                call(*arguments, **options)
            assert bank.state() == before
            continue
        call(*arguments, **options)
        past = past[:-1] if plain_undo else past + [now] * (bank.state().number != before.number)
        now, pack = after, after if call == bank.pack else pack
        numbered[bank.state().number] = bank.state().id, now
        past = past if len(past) < 8 else past[-8:]  # well within the bounded history
        expected = {name: len(held) for name, held in now.classes.items()}
        assert seen(Bank()) == (expected, now.strictness, now.calibrated), (call.__name__, arguments, options)

    bank.learn("last", lessons[0], preset="fast")
    kept = distances(bank, site[:3])
    shutil.rmtree(bank.path / "cache")
    assert distances(Bank(), site[:3]) == pytest.approx(kept, rel=0.01)  # what was carried along did not drift
    assert bank.check().damaged == ()
