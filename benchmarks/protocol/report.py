"""Our figures beside the paper's Table 1, and the plot of its Fig. 4."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from ..tables import table
from .experiment import Experiment
from .runs import VARIANTS

Curves = Mapping[str, Mapping[int, Sequence[float]]]
"""{variant's title: {classes learned: the accuracy with each seed}}"""


def curves_of(experiment: Experiment, variants: Sequence[str], seeds: Sequence[int]) -> Curves:
    """Of the runs that got to the end."""
    curves: dict[str, dict[int, list[float]]] = {}
    for name in variants:
        for rows in (experiment.results(name, seed) for seed in seeds):
            if rows and rows[-1]["classes"] == len(experiment.train):
                for row in rows:
                    curves.setdefault(VARIANTS[name].title, {}).setdefault(row["classes"], []).append(row["accuracy"])
    return curves


def schedule(experiment: Experiment) -> str:
    about, settings = experiment.about, experiment.preset.training(experiment.changes)
    facts = [f"{about['tasks']} × {experiment.data_set.per_task} classes"]
    facts += [f"{about['training_images']:,} training and {about['test_images']:,} test images"]
    facts += [f"{name} {value:g}" for name, value in settings.items() if name == "epochs" or name in experiment.changes]
    return ", ".join(facts)


def show(experiment: Experiment, curves: Curves, all_tasks: bool) -> None:
    """Table 1 is of all the tasks, so it is left out after fewer."""
    data_set, finals = experiment.data_set, {title: curve[len(experiment.train)] for title, curve in curves.items()}
    published = data_set.published if all_tasks else {}
    rows = [
        [
            title,
            _mean_and_spread(finals[title]) if title in finals else "",
            " ".join(f"{each:.1f}" for each in finals.get(title, ())),
            f"{published[title]:.2f}" if title in published else "",
        ]
        for title in {**finals, **published}
    ]
    title = f"Final accuracy in percent: {data_set.title} ({data_set.credit}), {experiment.preset.name}"
    table(f"{title}\n{schedule(experiment)}", ["", "ours", "each seed", "Table 1"], rows)
    if not experiment.preset.network:
        print("\nThis backbone is pretrained, on data that overlaps Tiny-ImageNet: not like for like with Table 1.")


def _spread(values: Sequence[float]) -> float:
    return stdev(values) if len(values) > 1 else 0.0


def _mean_and_spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.2f}" + (f" ± {_spread(values):.2f}" if len(values) > 1 else "")


def plot(experiment: Experiment, curves: Curves, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for (title, curve), marker in zip(curves.items(), "osv^Dx*", strict=False):
        means, spreads = (np.array([measure(each) for each in curve.values()]) for measure in (fmean, _spread))
        style, width = ("-", 2.5) if title == "ILCOC" else ("--", 1.2)  # so that an ablation never hides it
        (line,) = axes.plot(
            list(curve), means, style, linewidth=width, marker=marker, markersize=3 * width + 1, label=title
        )
        axes.fill_between(list(curve), means - spreads, means + spreads, color=line.get_color(), alpha=0.1, linewidth=0)
    axes.set(xlabel="Classes learned", ylabel="Accuracy on all classes so far (%)", ylim=(0, 102))
    axes.set_xticks(np.cumsum([len(task) for task in experiment.tasks]))
    axes.set_title(f"{experiment.data_set.title}, {experiment.preset.name}\n{schedule(experiment)}", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left", fontsize=9)
    figure.savefig(path, dpi=100)
