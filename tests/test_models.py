"""Every model's size, start and independence of clips."""

import jax
import numpy as np
import pytest

from pigjax.errors import UserError
from pigjax.models.network import Network, Weights


@pytest.mark.parametrize(
    ("name", "parameters", "gflops"),
    [
        ("pmbscn34", 165_456_333, 383.7),
        ("pmbscn_half", 41_413_709, 102.4),
        ("pmbscn18", 86_025_357, 176.6),
    ],
)
def test_the_papers_models_have_its_sizes_and_take_any_shape(name, parameters, gflops):
    network = Network([name], 5)
    assert network.parameters == parameters
    assert round(network.flops(32, 224, 224) / 1e9, 1) == gflops
    clips = jax.ShapeDtypeStruct((2, 30, 240, 233, 3), "bfloat16")
    logits = jax.eval_shape(network.logits, network.shapes, clips)
    assert (logits.shape, logits.dtype) == ((2, 1, 1, 5), np.float32)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("r3d18", 33_371_472),
        ("mc4", 12_727_632),
        ("rmc4", 32_025_552),
        ("r2plus1d18", 31_505_325),
        ("r2plus1d34", 63_697_175),
        ("slowfast50", 34_566_488),
    ],
)
def test_the_baselines_have_their_published_sizes(name, parameters):
    assert Network([name], 400).parameters == parameters


def test_c3d_is_the_kinetics_version():
    network = Network(["c3d"], 400)
    assert network.parameters // 100_000 == 649
    assert network.shapes.params["student1"]["rgb"]["fc6"]["kernel"].size == 4608 * 4096
    assert round(network.flops(16, 112, 112) / 2e9, 1) == 38.5


@pytest.mark.parametrize(
    ("name", "giga_macs"), [("resnet50", 4.09), ("mobilenetv2", 0.3), ("vgg16", 15.47)]
)
def test_backbones_do_their_published_work(name, giga_macs):
    assert round(Network([name], 5).flops(1, 224, 224) / 2e9, 2) == giga_macs


def test_weights_start_he_normal_with_silent_residual_branches():
    params = Network(["pmbscn_small"], 5).initialise(seed=0).params
    block = params["student1"]["rgb"]["levels"][2]["slow"]["layers"][0]
    kernel = block["first"]["conv"]["kernel"]
    assert kernel.std() == pytest.approx(np.sqrt(2 / kernel[0].size), rel=0.02)
    assert (block["first"]["norm"]["scale"] == 1).all()
    assert (block["second"]["norm"]["scale"] == 0).all()


def test_dropout_acts_in_training_only():
    network = Network(["pmbscn_small"], 5, dropout=0.5)
    weights = network.initialise(seed=0)
    clips = np.random.default_rng(0).standard_normal((2, 4, 16, 16, 3), np.float32)
    train = jax.jit(network.training_logits)
    first, second = (train(weights, clips, n)[0] for n in range(2))
    assert not np.allclose(first, second)
    without = jax.jit(Network(["pmbscn_small"], 5).logits)(weights, clips)
    np.testing.assert_array_equal(jax.jit(network.logits)(weights, clips), without)


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(UserError, match="pmbscn34, pmbscn_half"):
        Network(["34"], 5)


@pytest.mark.usefixtures("exact_arithmetic")
def test_the_forms_chosen_for_a_gpu_compute_what_those_for_a_cpu_do(monkeypatch):
    network, rng = Network(["pmbscn_small"], 5), np.random.default_rng(0)
    params, stats = network.initialise(seed=0)
    params = jax.tree.map(lambda a: a + 0.3 if a.ndim == 1 else a, params)  # No zero scales.
    clips = rng.standard_normal((4, 8, 32, 32, 3), np.float32)

    def gradient(backend, dtype):
        def loss(params):
            logits, _ = network.training_logits(Weights(params, stats), clips.astype(dtype), 0)
            return -jax.nn.log_softmax(logits)[..., 0].mean()

        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        return np.concatenate([a.ravel() for a in jax.tree.leaves(jax.jit(jax.grad(loss))(params))])

    expected = gradient("cpu", "float32")
    for dtype, tolerance in (("float32", 1e-3), (jax.numpy.bfloat16, 0.05)):
        error = np.linalg.norm(gradient("gpu", dtype) - expected) / np.linalg.norm(expected)
        assert error < tolerance, dtype
