"""Temperature scaling, which makes a model about as often right as it says that it is."""

import numpy as np

from pigjax.data.flow import Array
from pigjax.storage.description import TEMPERATURES

_BINS = 10


def tempered(probabilities: Array, temperature: float) -> Array:
    """[..., classes], as if their logits had been divided by the temperature."""
    if temperature == 1:
        return probabilities
    powers = (probabilities / probabilities.max(-1, keepdims=True)) ** (1 / temperature)
    return powers / powers.sum(-1, keepdims=True)


def fit_temperature(views: np.ndarray, labels: np.ndarray) -> float:
    """The one that suits these held-out clips' probabilities, [clips, views, classes], best."""
    from scipy.optimize import minimize_scalar  # Slow to import, and prediction needs none.

    clips, _, classes = views.shape
    # As if one more clip had gone wrong, or a few that are all right would ask for certainty.
    targets = (clips * np.eye(classes)[labels] + 1 / classes) / (clips + 1)
    views = views.astype(np.float64).clip(min=1e-20)

    def loss(log_temperature: float) -> float:
        mean = tempered(views, np.exp(log_temperature)).mean(1)
        return float(-(targets * np.log(mean)).sum())

    return round(float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES)).x)), 3)


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between clips' confidence and their top-1, over ten bins."""
    gaps = np.bincount(np.ceil(confidence * _BINS).astype(int), confidence - is_right)
    return float(np.abs(gaps).sum() / len(confidence))
