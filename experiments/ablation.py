"""Scores the recommended recipe with parts left out, on validation clips.

    python -m experiments.ablation --config=recommended --config.data.path=clips.csv

Of four folds, every pair trains a head, which the other two validate.
"""

import argparse
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pigjax import settings
from pigjax.commands.flags import add_config_flag, chosen_config
from pigjax.data.folds import make_folds
from pigjax.inference.calibration import fit_temperature, tempered
from pigjax.inference.metrics import label_numbers, validation_scores
from pigjax.main import run_program
from pigjax.models import motion
from pigjax.training.features import Features
from pigjax.training.head import HeadFitter, score
from pigjax.workflows import open_dataset

# What each variant leaves out of [mean, spread, trend] x [motion, class token, patches, moving].
VARIANTS: dict[str, Any] = {
    "The recipe": np.s_[:0],
    "Without motion": np.s_[:, : motion.WIDTH],
    "Without DINOv2": np.s_[:, motion.WIDTH :],
    "Without spread and trend": np.s_[1:],
}


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "python -m experiments.ablation", description=__doc__, allow_abbrev=False
    )
    add_config_flag(parser)
    options, overrides = parser.parse_known_args(arguments)
    config = chosen_config(options, [*overrides, "--config.data.folds=4"])
    (dataset := open_dataset(config)).prepare()
    job = settings.job(config, dataset.classes)
    weights = job.start.weights(job.description, job.seed)
    features = Features(job, weights, dataset)
    folds = [fold.clips("test") for fold in make_folds(dataset, settings.splitting(config))[:-1]]

    for name, left_out in VARIANTS.items():
        importance = job.network.frozen_model(weights).importance
        importance.reshape(3, -1)[left_out] = 0
        fitter = HeadFitter(job.recipe, importance / importance.sum(), len(dataset.classes))
        scored, validated = [], []
        for pair in itertools.combinations(folds, 2):
            train = pair[0] + pair[1]
            rest = [clip for fold in folds if fold not in pair for clip in fold]
            head = fitter.fit(features.of(train), label_numbers(train, dataset.classes))
            scored.append(score(head, features.of(rest)))
            validated += rest
        views, labels = np.concatenate(scored), label_numbers(validated, dataset.classes)
        loss, top1 = validation_scores(tempered(views, fit_temperature(views, labels)), labels)
        print(f"{name:26}top-1 {top1:.1%}, loss {loss:.3f}")
    return 0


if __name__ == "__main__":
    run_program(main)
