"""Scores, against sums done by hand."""

import numpy as np
import pytest

from pigjax.inference.metrics import scores
from pigjax.training.history import History


def test_top1_is_of_the_mean_softmax_and_views_count_singly():
    views = np.array([[[0.4, 0.6], [0.4, 0.6], [1.0, 0.0]], [[0.1, 0.9]] * 3])
    result = scores(views, np.array([0, 1]), ["a", "b"])
    assert (result["top1"], result["views_accuracy"]) == (1, pytest.approx(4 / 6))


def test_an_absent_class_is_undefined_and_left_out_of_the_macro_f1():
    predicted, labels = [0, 0, 2, 0, 0], [0, 0, 0, 1, 1]
    result = scores(np.eye(3)[predicted][:, None], np.array(labels), ["a", "b", "absent"])
    assert result["confusion"] == [[2, 0, 1], [2, 0, 0], [0, 0, 0]]
    assert result["per_class"] == {
        "a": pytest.approx({"clips": 3, "precision": 1 / 2, "recall": 2 / 3, "f1": 4 / 7}),
        "b": {"clips": 2, "precision": None, "recall": 0, "f1": 0},
        "absent": {"clips": 0, "precision": None, "recall": None, "f1": None},
    }
    assert (result["macro_f1"], result["majority_top1"]) == pytest.approx((2 / 7, 3 / 5))


def test_the_interval_is_wilsons():
    result = scores(np.eye(2)[[0] * 90 + [1] * 10][:, None], np.zeros(100, int), ["a", "b"])
    assert result["top1_interval"] == pytest.approx([0.8256, 0.9448], abs=1e-4)


@pytest.mark.parametrize(
    ("validations", "best"),
    [([(1, 0.5), (3, 0.9), (2, 0.9), None, (0.1, 0.8)], 3), ([None, None], 2)],
)
def test_the_best_epoch_is_by_top1_then_loss(validations, best):
    history = History()
    for validation in validations:
        history.add_step(1, 0)
        history.end_epoch(
            **dict(zip(("validation_loss", "validation_top1"), validation or (), strict=False))
        )
    assert history.best_epoch == best
