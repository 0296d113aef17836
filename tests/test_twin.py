"""pigjax against its PyTorch twin in float64, from the same weights."""

import math

import jax
import numpy as np
import pytest

from pigjax.data.batches import Batch
from pigjax.data.preprocessing import Preprocessing
from pigjax.devices import Devices
from pigjax.models.network import Network
from pigjax.models.slowfast import ARCHITECTURES
from pigjax.training.recipe import Recipe
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer

torch = pytest.importorskip("torch")
torch_twin = pytest.importorskip("experiments.torch_twin")

STEPS, MOMENTUM, WEIGHT_DECAY = 4, 0.9, 0.05


class Unaugmented(Preprocessing):
    def augment(self, views, seeds):
        return views


def with_random_norms(params, rng):
    """Scales start at zero, which would hide every residual branch."""

    def draw(path, value):
        low, high = {"scale": (0.2, 0.6), "bias": (-0.3, 0.3)}.get(path[-1].key, (0, 0))
        return jax.numpy.asarray(rng.uniform(low, high, value.shape), "float32") if high else value

    return jax.tree.map_with_path(draw, params)


def rate_at(step, rate):
    """The paper's cosine, after two steps of warm-up."""
    cosine = rate * 0.5 * (math.cos(max(step, 2) / STEPS * math.pi) + 1)
    return cosine if step >= 2 else rate / 10 + (cosine - rate / 10) * step / 2


def worst_error(actual, expected):
    """The largest error of any tensor, relative to that tensor's length."""
    assert actual.keys() == expected.keys()
    return max(float((actual[k] - expected[k]).norm() / expected[k].norm()) for k in expected)


@pytest.mark.usefixtures("exact_arithmetic")
@pytest.mark.parametrize(
    ("name", "rate", "tolerance"),
    [
        ("pmbscn_small", 0.05, 1e-3),
        pytest.param("pmbscn_half", 0.005, 5e-2, marks=pytest.mark.slow),
    ],
)
def test_training_follows_pytorch(name, rate, tolerance):
    rng, network, size = np.random.default_rng(0), Network([name], 5), 32
    recipe = Recipe(1, 2, rate, "cosine", 0.5, MOMENTUM, True, WEIGHT_DECAY, 1, 0)
    preprocessing = Unaugmented(8, 12.5, size, size, [0.45] * 3, [0.225] * 3)
    devices = Devices.for_batch(1, "float32")
    trainer = Trainer(Step(network, preprocessing, recipe.optimiser(STEPS), devices.dtype), devices)
    state = trainer.start(network.initialise(seed=0))
    params = with_random_norms(state.weights.params, rng)
    state = state._replace(weights=state.weights._replace(params=params))
    twin = torch_twin.Twin(ARCHITECTURES[name], 5, dropout=0).double()
    torch_twin.load(twin, state.weights)
    start = torch_twin.to_torch(params)
    optimiser = torch_twin.optimiser(twin, rate, MOMENTUM, WEIGHT_DECAY)
    with_gradients = jax.jit(jax.grad(trainer.step.loss, has_aux=True))
    errors = {}

    for step in range(STEPS):
        views = rng.integers(256, size=(4, 8, size, size, 3), dtype=np.uint8)
        batch = Batch(views, rng.integers(5, size=4, dtype=np.int32), np.arange(4))
        clips = (torch.tensor(views).double().permute(0, 4, 1, 2, 3) / 255 - 0.45) / 0.225
        optimiser.zero_grad()
        their_logits = twin(clips)
        their_loss = torch.nn.functional.cross_entropy(their_logits, torch.tensor(batch[1]).long())
        their_loss.backward()
        for group in optimiser.param_groups:
            group["lr"] = rate_at(step, rate)
        if step == 0:
            gradients, (logits, _) = with_gradients(*state.weights, batch)
            np.testing.assert_allclose(logits[:, 0, 0], their_logits.detach(), atol=1e-4)
            theirs = {key: value.grad for key, value in twin.named_parameters()}
            errors["gradients"] = worst_error(torch_twin.to_torch(gradients), theirs)
        optimiser.step()
        state, outcome = trainer.advance(state, batch)
        assert float(outcome.loss) == pytest.approx(their_loss.item(), abs=1e-3)

    ours = torch_twin.to_torch(state.weights.params)
    errors["updates"] = worst_error(
        {key: value - start[key] for key, value in ours.items()},
        {key: value.detach() - start[key] for key, value in twin.named_parameters()},
    )
    theirs = {key: value for key, value in twin.named_buffers() if "running" in key}
    errors["statistics"] = worst_error(torch_twin.to_torch(state.weights.stats), theirs)
    logits = jax.jit(network.logits)(state.weights, preprocessing.normalise(views, np.float32))
    errors["test logits"] = worst_error(
        {0: torch.tensor(np.array(logits[:, 0, 0]))}, {0: twin.eval()(clips).detach()}
    )
    print(name, errors)
    assert max(errors.values()) < tolerance, errors
