"""Mutual learning: the loss, the students, fusion, and twins on opposite devices."""

import json

import jax
import numpy as np
import pytest
from scipy.special import softmax

import pigjax
from pigjax import settings
from pigjax.errors import UserError
from pigjax.inference import fusion
from pigjax.models.network import Network
from pigjax.storage.model import StoredModel
from pigjax.training.losses import mutual_loss
from tests.runs import (
    SHORT,
    assert_same_run,
    command,
    cpu_devices,
    flags,
    kill_at_checkpoint,
    tiny_config,
)


def test_loss_and_gradients_match_the_equations():
    logits = 2 * np.random.default_rng(0).standard_normal((7, 2, 2, 6))
    labels, shares = np.arange(7) % 6, (0.7, 0.3)
    p, truth = softmax(logits, axis=-1), np.eye(6)[labels]
    loss, gradient = 0, np.zeros_like(logits)
    for student, stream in np.ndindex(2, 2):
        own, peer = p[:, student, stream], p[:, 1 - student, stream]
        cross_entropy, divergence = -(truth * np.log(own)).sum(), (peer * np.log(peer / own)).sum()
        loss += shares[student] * (cross_entropy + divergence) / 7
        gradient[:, student, stream] = shares[student] * ((own - truth) + (own - peer)) / 7
    actual, actual_gradient = jax.value_and_grad(mutual_loss)(logits.astype("f4"), labels, 0.3)
    assert actual == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(actual_gradient, gradient, atol=1e-6)


def test_no_gradient_reaches_a_student_through_its_peers_loss():
    logits = np.random.default_rng(0).standard_normal((4, 2, 2, 3), np.float32)
    first_only = np.array(jax.grad(mutual_loss)(logits, np.arange(4) % 3, 0.0))
    assert first_only[:, 0].all()
    assert not first_only[:, 1].any()


def test_fusion_finds_the_better_student_and_a_mix_of_the_streams():
    labels = np.array([0, 1])
    # Each of student 2's streams is sure of one clip, and a little wrong about the other.
    second = np.array([[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.1, 0.9]]])
    probabilities = np.stack([second[..., ::-1], second], axis=1)[:, None]
    chosen, scores = fusion.choose(probabilities, labels)
    assert (chosen[:2], scores.top1) == ((1, [0.5, 0.5]), 1)
    probabilities[:, :, 1, 1] = 0.5
    probabilities[1, :, 1, 0] = 0.2, 0.8
    assert fusion.choose(probabilities, labels)[0][:2] == (1, [1, 0])


@pytest.mark.parametrize(
    ("chosen", "title", "heads"),
    [
        ({"model.name": "resnet50"}, "tsml-resnet50-resnet50", (2, 2)),
        ({"model.name": "vgg16", "model.peer": "mobilenetv2"}, "tsml-vgg16-mobilenetv2", (2, 2)),
        ({"model.name": "resnet18", "model.peer": "none"}, "tsml-resnet18", (1, 2)),
        (
            {"model.name": "resnet34", "model.streams": "flow"},
            "tsml-resnet34-resnet34-flow",
            (2, 1),
        ),
        ({"model.peer": "none", "model.streams": "rgb"}, "tsml-resnet_small-rgb", (1, 1)),
    ],
)
def test_any_pairing_and_either_stream_can_be_chosen(chosen, title, heads):
    config = tiny_config("", {"data.flow_stack": 3, **chosen}, "tsml")
    description = settings.description(config, ["a", "b", "c"])
    network = description.network()
    clips = jax.ShapeDtypeStruct((4, 1, 32, 32, network.channels), "bfloat16")
    assert description.title == title
    assert network.channels == (3 if chosen.get("model.streams") == "rgb" else 9)
    assert jax.eval_shape(network.logits, network.shapes, clips).shape == (4, *heads, 3)


@pytest.mark.parametrize("source", ["random", pytest.param("imagenet", marks=pytest.mark.slow)])
def test_twins_start_differently(source):
    network = Network(
        ["resnet_small" if source == "random" else "resnet18"] * 2, 6, ["rgb", "flow"], 5
    )
    clips = np.random.default_rng(0).standard_normal((2, 1, 32, 32, 5), np.float32)
    logits = jax.jit(network.logits)(network.initialise(0, source), clips)
    assert np.abs(logits[:, 0] - logits[:, 1]).max(axis=-1).min() > 1e-3


def test_weights_that_cannot_be_had_stop_the_run_before_it_starts(colours, tmp_path):
    chosen = {"model.name": "resnet18", "model.weights": tmp_path / "absent.safetensors"}
    with pytest.raises(UserError, match=r"absent.safetensors"):
        pigjax.train(tiny_config(colours, chosen, "tsml"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_scores_every_student_and_deploys_one(twins):
    metrics, model = twins.metrics, pigjax.load(twins.workdir, precision="float32")
    first, second = students = metrics["test"]["students"]
    assert first.keys() == second.keys() >= {"rgb", "flow", "fused"}
    kept = students[metrics["kept_student"] - 1]
    assert kept["fused"]["confusion"] == metrics["test"]["confusion"]
    assert list(kept["stream_weights"].values()) == model.description.stream_weights
    assert {name: list(streams) for name, streams in model.weights.params.items()} == {
        "student1": ["flow", "rgb"]
    }
    assert metrics["parameters"] == sum(leaf.size for leaf in jax.tree.leaves(model.weights.params))
    assert "resnet_small (kept)" in (twins.workdir / "report.html").read_text()


CPU_ONLY = pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares CPU runs")


def assert_same_students(workdir, other):
    assert_same_run(workdir, other, atol=1e-4)
    weights = (StoredModel.open_any(path / "students").read_weights() for path in (workdir, other))
    errors = jax.tree.map(lambda a, b: float(np.abs(a - b).max()), *weights)
    print("largest difference", max(jax.tree.leaves(errors)))
    assert max(jax.tree.leaves(errors)) < 1e-4


@CPU_ONLY
@pytest.mark.parametrize(
    ("devices", "feed"), [pytest.param(2, "stream", marks=pytest.mark.slow), (4, "device")]
)
def test_twins_on_opposite_devices_give_the_result_of_one(devices, feed, twins, colours, tmp_path):
    arguments = ["--config=tsml:small", f"--workdir={tmp_path}", *flags(colours, SHORT, "tsml")]
    _, progress = command(*arguments, f"--config.data.feed={feed}", env=cpu_devices(devices))
    assert f"{devices} x cpu, float32, with a student on each half" in progress
    assert_same_students(tmp_path, twins.workdir)
    scores = json.loads((tmp_path / "metrics.json").read_text())["test"]
    assert scores["confusion"] == twins.metrics["test"]["confusion"]


@CPU_ONLY
@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(4, 1), (1, 2)])
def test_a_checkpoint_opens_on_any_number_of_devices(before, after, twins, colours, tmp_path):
    arguments = ["--config=tsml:small", *flags(colours, SHORT, "tsml")]
    kill_at_checkpoint(3, tmp_path, *arguments, env=cpu_devices(before))
    _, progress = command(f"--workdir={tmp_path}", *arguments, env=cpu_devices(after))
    assert "Resuming after step" in progress
    assert_same_students(tmp_path, twins.workdir)
