"""The PyTorch peer does the same work as pigjax, or its timing would mean nothing."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from pigjax import settings
from pigjax.inference.views import Viewing, cut_views
from pigjax.models import frozen, motion
from pigjax.models.network import Weights
from pigjax.training.losses import mutual_loss
from pigjax.workflows import open_dataset
from tests.runs import frozen_config, tiny_config, with_random_norms

torch = pytest.importorskip("torch")
torch_data = pytest.importorskip("experiments.torch_data")
torch_dino = pytest.importorskip("experiments.torch_dino")
torch_network = pytest.importorskip("experiments.torch_network")


@pytest.mark.usefixtures("exact_arithmetic")
@pytest.mark.parametrize(
    ("method", "chosen"),
    [
        ("pmbscn", {}),
        ("tsml", {}),
        pytest.param(
            "tsml", {"model.name": "resnet50", "model.peer": "none"}, marks=pytest.mark.slow
        ),
    ],
)
def test_the_peer_has_the_same_loss_and_predictions(method, chosen):
    description = settings.description(tiny_config("", chosen, method), list("abc"))
    network, view, rng = description.network(), description.preprocessing, np.random.default_rng(0)
    params, stats = network.initialise(seed=0)
    weights = Weights(with_random_norms(params, rng), stats)
    crops = rng.integers(256, size=(8, *view.view_shape), dtype=np.uint8)
    clips, labels = view.normalise(jax.numpy.asarray(crops), np.float32), np.arange(8) % 3
    peer = torch_network.TorchNetwork(description, 0, channels_last=True)

    peer.load(weights)
    loss = mutual_loss(jax.jit(network.training_logits)(weights, clips, 0)[0], labels, 0.3)
    assert peer.loss(torch.tensor(crops), torch.tensor(labels), 0.3).item() == pytest.approx(
        float(loss), abs=1e-4
    )
    peer.load(weights)
    peer.eval().fold_norms()
    np.testing.assert_allclose(
        peer(torch.tensor(crops)).detach(), jax.jit(network.logits)(weights, clips), atol=1e-4
    )


@pytest.mark.usefixtures("exact_arithmetic")
def test_the_peer_encodes_moments_alike():
    description = settings.description(frozen_config(""), list("abc"))
    network, view = description.network(), description.preprocessing
    weights = network.initialise(seed=0)
    moments = np.random.default_rng(0).integers(256, size=view.view_shape, dtype=np.uint8)
    peer = torch_dino.Encoder(frozen.SHAPES["dino_motion_mini"], view.short_side)
    peer.load(weights)
    theirs = peer(torch.tensor(moments[..., :3])).detach()
    clips = view.normalise(jax.numpy.asarray(moments[None]), np.float32)
    [ours] = jax.jit(network.frozen_model(weights).describe)(clips)
    np.testing.assert_allclose(theirs, ours[:, motion.WIDTH :][:, : theirs.shape[1]], atol=1e-4)


@pytest.mark.parametrize("method", ["pmbscn", "tsml"])
def test_the_peer_reads_the_same_pixels(method, colours):
    config = tiny_config(colours, {"data.frame_rate": 12.5}, method)
    dataset, view, viewing = open_dataset(config), settings.preprocessing(config), Viewing(3, 3)
    dataset.prepare()
    records, side = dataset.records("train"), view.test_side
    kinds = (torch_data.PreparedCrops, torch_data.DecodedCrops)
    for number in range(4):
        (prepared, label), (decoded, _) = (kind(dataset, view)[number] for kind in kinds)
        assert (prepared.shape[1:3], label) == ((32, 32), records[number]["label"])
        assert np.abs(prepared.astype(int) - decoded)[..., :3].mean() < 3  # JPEG's rounding.
        frames, places, squares = torch_data.ViewedClips(records, view, viewing)[number]
        theirs = [
            frames[n, y : y + side, x : x + side] for n, (y, x) in zip(places, squares, strict=True)
        ]
        ours = [np.array(cut.frames) for cut in cut_views(records[number], view, viewing).cuts]
        assert sorted(a.tobytes() for a in theirs) == sorted(a.tobytes() for a in ours)


@pytest.mark.slow
def test_one_command_times_both_sides():
    chosen = ["--config=tsml:small", "--config.data.crop_size=32", "--config.model.peer=none"]
    quick = ["--peers=tuned", "--rounds=1", "--seconds=0.01", "--json"]
    program = [sys.executable, "-m", "experiments.versus_torch", *chosen, *quick]
    done = subprocess.run(program, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rates = {
        (r["task"], r["mode"], r["implementation"][:5]): r["clips_per_s"]
        for r in map(json.loads, done.stdout.splitlines())
    }
    assert len(rates) == 8
    ratio = rates["train", "stream", "pigja"] / rates["train", "prepared", "torch"]
    assert f"train stream, batch 16: {ratio:.2f}x PyTorch's fastest (tuned)" in done.stderr
