"""Scores, from the class probabilities of each view of each clip: [clips, views, classes]."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pigjax.data.clips import Clip

if TYPE_CHECKING:
    import pandas as pd


class Validation(NamedTuple):
    loss: float
    top1: float

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better: by top-1, and then by loss."""
        return -self.top1, self.loss


def label_numbers(clips: Sequence[Clip], classes: Sequence[str]) -> np.ndarray:
    return np.array([classes.index(clip.label) for clip in clips])


def validation_scores(views: np.ndarray, labels: np.ndarray) -> Validation:
    mean = views.mean(1)
    of_label = np.nan_to_num(mean[np.arange(len(labels)), labels]).clip(min=1e-30)
    return Validation(float(-np.log(of_label).mean()), float((mean.argmax(-1) == labels).mean()))


def scores(views: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Fractions. A class without clips has no scores, and is left out of the macro-F1."""
    from scipy.stats import binomtest  # Slow to import, and prediction needs neither.
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    predicted, numbers = views.mean(1).argmax(-1), range(len(classes))
    right = binomtest(int((predicted == labels).sum()), len(labels))
    *by_class, counts = precision_recall_fscore_support(
        labels, predicted, labels=numbers, average=None, zero_division=np.nan
    )
    precision, recall, f1 = np.where(counts > 0, by_class, np.nan)
    return {
        "clips": len(labels),
        "top1": float(right.statistic),
        "top1_interval": [float(end) for end in right.proportion_ci(0.95, method="wilson")],
        "views_accuracy": float((views.argmax(-1) == labels[:, None]).mean()),
        "macro_f1": float(np.nanmean(f1)),
        "majority_top1": float(counts.max() / len(labels)),
        "per_class": {
            name: {
                "clips": int(counts[n]),
                "precision": _defined(precision[n]),
                "recall": _defined(recall[n]),
                "f1": _defined(f1[n]),
            }
            for n, name in enumerate(classes)
        },
        "confusion": confusion_matrix(labels, predicted, labels=numbers).tolist(),
    }


def prediction_table(
    views: np.ndarray, clips: Sequence[Clip], classes: Sequence[str]
) -> "pd.DataFrame":
    """A row a clip: where it is from, its label, the prediction and each class's probability."""
    import pandas as pd

    mean = views.mean(1)
    is_event = np.isfinite([clip.stop_s for clip in clips])
    return pd.DataFrame(
        {
            "path": [clip.name for clip in clips],
            "start_s": np.where(is_event, [clip.start_s for clip in clips], np.nan),
            "stop_s": np.where(is_event, [clip.stop_s for clip in clips], np.nan),
            **({"subject": subjects} if any(subjects := [clip.subject for clip in clips]) else {}),
            "group": [clip.group for clip in clips],
            "split": [clip.split for clip in clips],
            "label": [clip.label for clip in clips],
            "predicted": [classes[n] for n in mean.argmax(-1)],
            "confidence": mean.max(-1),
            **{f"p_{name}": mean[:, n] for n, name in enumerate(classes)},
        }
    )


def _defined(score: float) -> float | None:
    return None if math.isnan(score) else float(score)
