"""Run the paper's protocol. Run the same command again to resume it."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from edge_ilcoc import IlcocError, presets, runtime
from edge_ilcoc.backbone import quietly
from edge_ilcoc.cli import output

from . import report
from .data import DATA_SETS, capped
from .experiment import Experiment
from .runs import VARIANTS, run, variants_for


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def setting(text: str) -> tuple[str, float]:
    name, value = text.split("=")
    return name.replace("-", "_"), float(value)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.protocol", description=__doc__)
    add = parser.add_argument
    add("data_set", choices=DATA_SETS)
    add("folder", type=Path, help="where the data set is, or should be downloaded to")
    add("--download", action="store_true", help="have torchvision download MNIST or CIFAR-10")
    add("--preset", choices=presets.PRESETS, help="by default, the paper's network for the data set")
    add("--variants", nargs="+", choices=VARIANTS, help="by default, all that the preset has")
    add("--seeds", type=count, default=1, metavar="N", help="run with seeds 0 to N − 1; by default 1")
    add("--set", nargs="+", type=setting, default=[], metavar="NAME=X", help="training settings, such as epochs=10")
    add("--cap", type=count, metavar="N", help="at most this many training images a class")
    add("--test-cap", type=count, metavar="N", help="at most this many test images a class, for a trial")
    add("--tasks", type=count, metavar="N", help="only the first tasks, for a trial")
    add("--out", type=Path, default=Path("build/protocol"), metavar="DIR", help="by default %(default)s")
    add("--device", choices=runtime.DEVICES, default="auto")
    add("--threads", type=count, metavar="N", help="by default, one for each core")
    return parser.parse_args(arguments)


def carry_out(given: argparse.Namespace) -> bool:
    """Whether every run got to its end. One that cannot, having diverged perhaps, does not stop the others."""
    data_set, changes = DATA_SETS[given.data_set], dict(given.set)
    preset = presets.named(given.preset or data_set.preset)
    variants, seeds = list(dict.fromkeys(given.variants or variants_for(preset))), range(given.seeds)
    runtime.check_options(given.device, given.threads)
    preset.training(changes)
    if "seed" in changes:
        raise IlcocError("Each run has a seed of its own. Use --seeds.")
    if not set(variants) <= set(variants_for(preset)):
        raise IlcocError(
            f"The preset {preset.name} has no losses to ablate. Choose from {', '.join(variants_for(preset))}."
        )

    every, test = data_set.load(given.folder, given.download)
    names = list(every)[: given.tasks and given.tasks * data_set.per_task]
    train, test = capped(every, names, given.cap), capped(test, names, given.test_cap)
    finished = True
    with output.progress() as progress:
        experiment = Experiment(
            data_set, preset, train, test, given.out, changes, given.device, given.threads, progress or quietly
        )
        for seed, name in product(seeds, variants):
            caption = f"{VARIANTS[name].title}, seed {seed}"
            try:
                for row in run(experiment, name, seed):
                    output.say(f"{caption}: {row['accuracy']:.2f}% on {row['classes']} classes", errors=True)
            except IlcocError as error:
                output.fail(f"{caption}: {error}")
                finished = False
    if curves := report.curves_of(experiment, variants, seeds):
        report.show(experiment, curves, all_tasks=len(train) == len(every))
        report.plot(experiment, curves, experiment.folder / "accuracy.png")
        print(f"\nThe Parquet results, the plot and the banks are in {experiment.folder}")
    return finished


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return 0 if carry_out(parse(arguments)) else 1
    except (IlcocError, OSError) as error:
        output.fail(str(error))
        return 1
    except KeyboardInterrupt:
        output.warn("Interrupted. Run the same command again to go on from the last finished task.")
        return 130


if __name__ == "__main__":
    sys.exit(main())
