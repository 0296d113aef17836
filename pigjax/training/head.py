"""Fits the linear head of a frozen model, by ridge regression on its windows' summaries."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from pigjax.inference.calibration import fit_temperature
from pigjax.models.frozen import Head
from pigjax.training.recipe import Recipe

GAIN = 6  # From scores between 0 and 1 to logits whose temperature is near 1.


class Summaries(NamedTuple):
    """A clip's test windows, as the head sees them."""

    windows: np.ndarray  # [W, D]: each distinct one.
    order: np.ndarray  # [views]: which of them each view is.


def score(head: Head, clips: Sequence[Summaries]) -> np.ndarray:
    """Probabilities, [clips, views, classes]."""
    return np.stack([head(clip.windows)[clip.order] for clip in clips])


@dataclasses.dataclass(frozen=True)
class HeadFitter:
    recipe: Recipe
    importance: np.ndarray  # [D]: each feature's share of the variance.
    classes: int

    def fit(self, clips: Sequence[Summaries], labels: np.ndarray) -> Head:
        """A clip weighs no more for having many windows, and somewhat more if its class is rare."""
        rarity = np.bincount(labels)[labels] ** -0.5
        counts = np.array([len(clip.windows) for clip in clips])
        x = np.concatenate([clip.windows for clip in clips])
        mean, variance = x.mean(0), x.var(0)
        # The floor keeps a feature that never varied in training from ruling when it does.
        scale = np.sqrt(self.importance / (variance + 1e-4)).astype(np.float32)
        x -= mean
        x *= scale
        solver = Ridge(
            self.recipe.weight_decay,
            solver="lsqr",
            max_iter=self.recipe.epochs,
            tol=1e-6,
            copy_X=False,
        )
        targets = GAIN * np.eye(self.classes, dtype=np.float32)[labels]
        solver.fit(
            x, targets.repeat(counts, axis=0), (rarity / rarity.mean() / counts).repeat(counts)
        )
        kernel = solver.coef_.T * scale[:, None]
        return Head(
            kernel.astype(np.float32), (solver.intercept_ - mean @ kernel).astype(np.float32)
        )

    def temperature(
        self, clips: Sequence[Summaries], labels: np.ndarray, folds: Sequence[set[int]]
    ) -> float:
        """From heads that each leave one fold out, so that no clip is lost to validation."""
        views, held_out = [], []
        for fold in folds:
            rest = [n for n in range(len(clips)) if n not in fold]
            # A class that the rest lack would look like overconfidence.
            learnt = set(labels[rest])
            if known := sorted(n for n in fold if labels[n] in learnt):
                head = self.fit([clips[n] for n in rest], labels[rest])
                views.append(score(head, [clips[n] for n in known]))
                held_out += known
        return fit_temperature(np.concatenate(views), labels[held_out]) if views else 1.0
