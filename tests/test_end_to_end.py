"""The documented commands, at their real sizes."""

import functools
import json
import subprocess
import sys
import venv
from pathlib import Path

import jax
import numpy as np
import pytest

import pigjax
from pigjax import settings
from pigjax.commands.flags import load_config
from pigjax.devices import Devices
from pigjax.models.network import Network
from pigjax.training.recipe import Recipe
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer
from pigjax.workflows import open_dataset
from tests.runs import command, first_batch, read_predictions

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
# Any one frame of these is a lone pig somewhere on the same ring, so only motion tells them apart.
MOTION_ONLY = ("investigating", "lying", "motoring", "scratching", "walking")


@pytest.fixture
def installed(tmp_path_factory):
    """The `pigjax` command of a wheel built now, in an environment of its own."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run([sys.executable, "-m", "build", f"--outdir={folder}", ROOT], check=True)
    venv.create(folder / "venv", with_pip=True)
    pip = [folder / "venv/bin/pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True)
    return functools.partial(command, program=[folder / "venv/bin/pigjax"])


def demonstration(config, folder, command=command):
    """Runs the bare command, and returns the run's folder and its test scores."""
    out, progress = command(f"--config={config}", cwd=folder, env={"XLA_FLAGS": ""})
    assert "demonstration" in progress.splitlines()[0]
    assert "synthetic" in out
    [run] = (folder / "runs").iterdir()
    scores = json.loads((run / "metrics.json").read_text())["test"]
    assert scores["clips"] >= 100
    assert scores["top1"] >= 0.85
    assert "These clips are synthetic" in (run / "report.html").read_text()
    return run, scores


def test_in_the_tsml_demonstration_flow_sees_what_rgb_cannot(tmp_path):
    _, scores = demonstration(ROOT / "configs/tsml.py", tmp_path)
    for student in scores["students"]:
        rgb, flow = (
            np.mean(
                [
                    row["recall"]
                    for name, row in student[stream]["per_class"].items()
                    if name in MOTION_ONLY
                ]
            )
            for stream in ("rgb", "flow")
        )
        assert flow - rgb >= 0.2


def test_a_wheel_trains_the_demonstration_which_learns_motion(installed, tmp_path):
    run, scores = demonstration("pmbscn", tmp_path, installed)
    dataset = open_dataset(load_config("pmbscn", "small", []))
    installed("export", run, "--out=model", "--format=stablehlo", cwd=tmp_path)
    videos = [clip.path for clip in dataset.clips("test")[:5]]
    out, _ = installed("predict", "model", *videos, "--json", cwd=tmp_path)
    labels = [json.loads(line)["label"] for line in out.splitlines()]
    assert labels == list(read_predictions(run)["predicted"][:5])

    records = [r for r in dataset.records("test") if dataset.classes[r["label"]] in MOTION_ONLY]
    frozen = pigjax.load(run).score([{"frames": record["frames"][:1]} for record in records])
    top1 = np.mean(frozen.mean(1).argmax(-1) == [record["label"] for record in records])
    print(f"top-1 {scores['top1']:.3f}; on frozen frames of the motion-only classes {top1:.3f}")
    assert top1 < 0.45  # Chance is a third.


@pytest.mark.parametrize(
    ("data", "split", "clips"),
    [
        ("fights", "clips held out at random", 300),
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
    network = Network([config.model.name], 2)
    trainer = Trainer(Step(network, preprocessing, optimiser, devices.dtype), devices)
    records, state, losses = dataset.records("train"), trainer.start(network.initialise(seed=0)), []
    batch = first_batch(records, preprocessing, 2)
    for _ in range(3):
        state, outcome = trainer.advance(state, batch)
        losses.append(jax.device_get(outcome.loss))
    assert losses[0] > losses[1] > losses[2] > 0


def test_pretrained_twins_train_on_real_video(real_data, tmp_path):
    chosen = ["model.name=resnet18", "model.weights=imagenet", "train.epochs=1", "test.windows=2"]
    chosen += ["train.learning_rate=0.01", f"data.path={real_data / 'fights/clips.csv'}"]
    config = load_config("tsml", "small", [f"--config.{setting}" for setting in chosen])
    first, second = pigjax.train(config, tmp_path).metrics["test"]["students"]
    assert first["model"] == second["model"] == "resnet18"
    stem = pigjax.load(tmp_path).weights.params["student1"]["rgb"]["stem"]["first"]["conv"][
        "kernel"
    ]
    start = Network(["resnet18"], 2).initialise(0, "imagenet").params["student1"]["rgb"]
    assert np.corrcoef(stem.ravel(), start["stem"]["first"]["conv"]["kernel"].ravel())[0, 1] > 0.9
