"""The documented commands, at their real sizes."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import pigjax
from pigjax import settings
from pigjax.commands.train import load_config
from pigjax.data.batches import training_batches
from pigjax.data.synthetic import MOTION_ONLY
from pigjax.devices import Devices
from pigjax.models.catalogue import Network
from pigjax.training.recipe import Recipe
from pigjax.training.step import Trainer
from pigjax.workflows import open_dataset
from tests.runs import command

pytestmark = pytest.mark.slow

CONFIG = Path(__file__).parents[1] / "configs/pmbscn.py"


def test_the_demonstration_learns_motion(tmp_path):
    out, progress = command(f"--config={CONFIG}", cwd=tmp_path)
    assert "demonstration" in progress.splitlines()[0]
    assert "synthetic" in out
    [run] = (tmp_path / "runs").iterdir()
    scores = json.loads((run / "metrics.json").read_text())["test"]
    assert scores["clips"] >= 100
    assert scores["top1"] >= 0.85
    assert "These clips are synthetic" in (run / "report.html").read_text()

    dataset = open_dataset(load_config("pmbscn", "small", []))
    records = [r for r in dataset.records("test") if dataset.classes[r["label"]] in MOTION_ONLY]
    frozen = pigjax.load(run).score([{"frames": record["frames"][:1]} for record in records])
    top1 = np.mean(frozen.mean(1).argmax(-1) == [record["label"] for record in records])
    print(f"top-1 {scores['top1']:.3f}; on frozen frames of the motion-only classes {top1:.3f}")
    assert top1 < 0.45  # Chance is a third.


@pytest.mark.parametrize(
    ("data", "split", "clips"),
    [
        ("fights", "clips held out at random", 300),
        ("fights/clips.csv", "whole groups held out", 300),
        ("overhead/events.csv", "whole groups held out", 288),
    ],
)
def test_the_small_preset_trains_on_real_video(data, split, clips, real_data, tmp_path):
    flags = [f"--config.data.path={real_data / data}", "--config.train.epochs=2"]
    result = pigjax.train(load_config("pmbscn", "small", flags), tmp_path).metrics
    assert result["data"]["split"] == split
    assert sum(sum(counts.values()) for counts in result["data"]["counts"].values()) == clips
    assert np.sum(result["test"]["confusion"]) == sum(result["data"]["counts"]["test"].values())


def test_the_full_size_model_learns_a_batch_of_real_clips(real_data):
    config = load_config("pmbscn", "", [f"--config.data.path={real_data / 'fights'}"])
    dataset = open_dataset(config)
    dataset.prepare()
    preprocessing, devices = settings.preprocessing(config), Devices.for_batch(2)
    optimiser = Recipe(**config.train).optimiser(24000)
    trainer = Trainer(Network(config.model.name, 2), preprocessing, optimiser, devices, seed=0)
    records, state, losses = dataset.records("train"), trainer.start(), []
    with training_batches(
        records, preprocessing, 2, range(1), seed=0, sharding=devices.by_batch
    ) as batches:
        batch = next(batches)
    for _ in range(3):
        state, outcome = trainer.step(state, batch, 0)
        losses.append(jax.device_get(outcome.loss))
    assert losses[0] > losses[1] > losses[2] > 0
