"""Joins a network's streams into one prediction, and picks the student to keep.

Probabilities come as [clips, views, students, streams, classes].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pigjax.data.flow import Array
from pigjax.inference.calibration import tempered
from pigjax.inference.metrics import Validation, validation_scores

# From the middle outwards, so that a tie goes to the more even mix.
_RGB_WEIGHTS = [n / 20 for n in sorted(range(21), key=lambda n: abs(n - 10))]


class Fusion(NamedTuple):
    student: int
    stream_weights: Sequence[float]  # They add up to 1.
    temperature: float = 1.0

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """[..., students, streams, classes] to [..., classes]."""
        fused = mixed(probabilities[..., self.student, :, :], self.stream_weights)
        return tempered(fused, self.temperature)


def mixed(by_stream: Array, weights: Sequence[float]) -> Array:
    """[..., streams, classes] to [..., classes]."""
    return (by_stream * np.array(weights)[:, None]).sum(-2)


def even(student: int, streams: int) -> Fusion:
    return Fusion(student, [1 / streams] * streams)


def choose(
    probabilities: np.ndarray, labels: np.ndarray, students: Sequence[int] = ()
) -> tuple[Fusion, Validation]:
    """The fusion that does best on these validation clips, among `students` or all."""
    by_clip = probabilities.mean(1, keepdims=True)
    _, _, student_count, streams, _ = by_clip.shape
    mixes = [[1.0]] if streams == 1 else [[rgb, round(1 - rgb, 2)] for rgb in _RGB_WEIGHTS]
    fusions = [Fusion(n, mix) for mix in mixes for n in students or range(student_count)]
    scored = [(fusion, validation_scores(fusion(by_clip), labels)) for fusion in fusions]
    return min(scored, key=lambda pair: pair[1].rank)


def validation_row(
    probabilities: np.ndarray, labels: np.ndarray, streams: Sequence[str]
) -> dict[str, float]:
    """The best fusion's loss and top-1 and, where there are several, each student's by stream."""
    parts = {"validation": choose(probabilities, labels)[1]}
    students = range(probabilities.shape[2])
    for student in students if len(students) * len(streams) > 1 else ():
        for number, stream in enumerate(streams):
            own = probabilities[:, :, student, number]
            parts[f"student{student + 1}_{stream}"] = validation_scores(own, labels)
        parts[f"student{student + 1}_fused"] = choose(probabilities, labels, [student])[1]
    return {
        f"{part}_{measure}": value
        for part, scores in parts.items()
        for measure, value in scores._asdict().items()
    }
