"""Fits the linear head of a frozen model, by ridge regression on its windows' summaries."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import cg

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
        weights = (rarity / rarity.mean() / counts).repeat(counts).astype(np.float32)
        x = np.concatenate([clip.windows for clip in clips])
        y = GAIN * np.eye(self.classes, dtype=np.float32)[labels.repeat(counts)]
        # The floor keeps a feature that never varied in training from ruling when it does.
        scale = np.sqrt(self.importance / (x.var(0) + 1e-4)).astype(np.float32)
        x_mean, y_mean = (weights @ values / weights.sum() for values in (x, y))
        x -= x_mean
        x *= scale
        x *= (roots := np.sqrt(weights)[:, None])
        kernel = self._ridge(x, (y - y_mean) * roots) * scale[:, None]
        return Head(kernel, y_mean - x_mean @ kernel)

    def _ridge(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[D, classes]. scikit-learn's iterative solvers would read every clip for every class."""
        gram = x.T @ x
        gram[np.diag_indices_from(gram)] += self.recipe.weight_decay
        columns = [cg(gram, own, rtol=1e-5, maxiter=self.recipe.epochs)[0] for own in y.T @ x]
        return np.stack(columns, axis=1)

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
