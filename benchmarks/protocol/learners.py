"""What the protocol compares: a bank, with or without each loss, and the two softmax bounds."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.torch
import torch

from edge_ilcoc import Bank, IlcocError, disk, runtime
from edge_ilcoc.calibration.summary import Array
from edge_ilcoc.draft import Draft
from edge_ilcoc.paper import descent
from edge_ilcoc.paper.modules import Phi
from edge_ilcoc.store import Store

from .experiment import Experiment

# The bounds' own SGD settings. The heads' rate of 1e-3 would leave a softmax classifier half trained.
NETWORK_RATE = 0.03
LINEAR_RATE, LINEAR_EPOCHS, LINEAR_BATCH = 0.5, 30, 32


class Learner(Protocol):
    @property
    def settings(self) -> Mapping[str, float]: ...

    def learn(self, names: list[str]) -> None:
        """Learn one task. A task that was learned before an interruption is not learned again."""

    def answers(self, embeddings: Array, known: list[str]) -> np.ndarray:
        """For each image, the place in `known` of its class. It is told nothing of the image's task."""


class Taught:
    """A real bank, which is left in `folder` for `edge-ilcoc` to use."""

    def __init__(self, experiment: Experiment, folder: Path, seed: int, ablation: Mapping[str, float]) -> None:
        seeded = {"seed": seed} if experiment.preset.network else {}
        self.experiment, self.settings = (
            experiment,
            experiment.preset.training({**experiment.changes, **ablation, **seeded}),
        )
        self.bank = Bank(folder, device=experiment.device, threads=experiment.threads, progress=experiment.progress)

    def learn(self, names: list[str]) -> None:
        if not set(names) <= set(self.bank.classes()):
            task = {name: self.experiment.train[name] for name in names}
            lesson = self.bank.learn_all(task, preset=self.experiment.preset.name, training=self.settings)
            if lesson.unreadable:
                self.bank.undo()
                raise IlcocError(f"The data set is damaged; unpack it again. {lesson.unreadable[0]}")

    def answers(self, embeddings: Array, known: list[str]) -> np.ndarray:
        """By the graphs that `predict` runs after the backbone, so that a test image is embedded only once."""
        state = self.bank.state()
        scorer = Draft(Store(self.bank.path), replace(state, entries=tuple(map(state.entry, known)))).scorer()
        if scorer.labels != known:
            raise IlcocError(f"The bank {self.bank.path} is damaged. Delete it, and its run is taught again.")
        parts = np.split(embeddings, range(descent.AT_ONCE, len(embeddings), descent.AT_ONCE))
        judged = runtime.overlapped(scorer.judge(), parts, self.experiment.threads or runtime.cores())
        return np.concatenate([each["ranking"][:, 0] for each in judged])


class Softmax:
    """One classifier for all classes, trained by cross-entropy on whatever it is given.

    It is the preset's network with an output for each class, or a linear layer on a frozen backbone.
    """

    def __init__(self, experiment: Experiment, folder: Path, seed: int) -> None:
        self.experiment, self.folder, self.seed = experiment, folder, seed
        preset, network, classes = experiment.preset, experiment.preset.network, len(experiment.train)
        with self._hardware():
            if network:
                self.model: torch.nn.Module = Phi.seeded(
                    replace(preset, network=replace(network, latent=classes)), seed
                )
                self.batch, self.augmented = network.batch, network.residual
                self.settings = {"epochs": preset.training(experiment.changes)["epochs"], "learning_rate": NETWORK_RATE}
            else:
                self.model = torch.nn.Linear(preset.width, classes, bias=False)
                torch.nn.init.zeros_(self.model.weight)
                self.batch, self.augmented = LINEAR_BATCH, False
                self.settings = {"epochs": LINEAR_EPOCHS, "learning_rate": LINEAR_RATE}

    def learn(self, names: list[str]) -> None:
        last = list(self.experiment.train).index(names[-1])
        checkpoint = self.folder / f"{last + 1}-classes.safetensors"
        if checkpoint.exists():
            self.model.load_state_dict(safetensors.torch.load_file(checkpoint))
            return
        with self._hardware():
            self._train(*self.experiment.embedded("train", names), np.random.default_rng([self.seed, last]))
        disk.make_folder(self.folder)
        with disk.output(checkpoint) as file:
            file.write(safetensors.torch.save({k: v.cpu().contiguous() for k, v in self.model.state_dict().items()}))

    def answers(self, embeddings: Array, known: list[str]) -> np.ndarray:
        with self._hardware():
            return descent.outputs(self.model, self._inputs(embeddings))[:, : len(known)].argmax(dim=1).cpu().numpy()

    def _train(self, embeddings: Array, truth: np.ndarray, random: np.random.Generator) -> None:
        inputs, labels, epochs = self._inputs(embeddings), torch.as_tensor(truth), int(self.settings["epochs"])
        optimiser = torch.optim.SGD(self.model.train().parameters(), self.settings["learning_rate"])
        for epoch in range(1, epochs + 1):
            for places, batch in descent.epoch_of(inputs, self.batch, self.augmented, random):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(self.model(batch), labels[places]).backward()  # type: ignore[no-untyped-call]
                optimiser.step()
            self.experiment.progress("Training the softmax classifier", epoch, epochs)

    def _inputs(self, embeddings: Array) -> torch.Tensor:
        preset = self.experiment.preset
        return descent.as_images(embeddings, preset) if preset.network else torch.as_tensor(embeddings)

    def _hardware(self) -> AbstractContextManager[None]:
        return descent.hardware(self.experiment.device, self.experiment.threads)
