"""pigjax against its PyTorch twin in float64, from the same weights."""

import math

import jax
import numpy as np
import pytest

from pigjax.data.batches import Batch
from pigjax.data.preprocessing import Preprocessing
from pigjax.devices import Devices
from pigjax.models.network import Network, Weights
from pigjax.models.slowfast import ARCHITECTURES
from pigjax.training.recipe import Recipe
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer
from tests.runs import with_random_norms

torch = pytest.importorskip("torch")
torch_twin = pytest.importorskip("experiments.torch_twin")

STEPS, RATE, MOMENTUM, WEIGHT_DECAY = 4, 0.05, 0.9, 0.05


class Unaugmented(Preprocessing):
    def augment(self, views, seeds):
        return views


def rate_at(step):
    """The paper's cosine, after two steps of warm-up."""
    cosine = RATE * 0.5 * (math.cos(max(step, 2) / STEPS * math.pi) + 1)
    return cosine if step >= 2 else RATE / 10 + (cosine - RATE / 10) * step / 2


def worst_error(actual, expected):
    """The largest error of any tensor, relative to that tensor's length."""
    assert actual.keys() == expected.keys()
    return max(float((actual[k] - expected[k]).norm() / expected[k].norm()) for k in expected)


@pytest.mark.usefixtures("exact_arithmetic")
@pytest.mark.parametrize(
    "name", ["pmbscn_small", pytest.param("pmbscn_half", marks=pytest.mark.slow)]
)
def test_training_follows_pytorch(name):
    """Each step starts from pigjax's weights, with the twin's own momentum and statistics.

    Left to run apart, a deep network amplifies every ReLU that rounding tips the other way.
    """
    rng, network, size = np.random.default_rng(0), Network([name], 5), 32
    recipe = Recipe(1, 2, WEIGHT_DECAY, False, RATE, "cosine", 0.5, MOMENTUM, nesterov=True)
    preprocessing = Unaugmented(8, 12.5, size, size, [0.45] * 3, [0.225] * 3)
    devices = Devices.for_batch(1, "float32")
    trainer = Trainer(Step(network, preprocessing, recipe.optimiser(STEPS), devices.dtype), devices)
    params, stats = network.initialise(seed=0)
    state = trainer.start(Weights(with_random_norms(params, rng), stats))
    twin = torch_twin.Twin(ARCHITECTURES[name], 5, dropout=0).double()
    torch_twin.load(twin, state.weights)
    optimiser = torch_twin.optimiser(twin, RATE, MOMENTUM, WEIGHT_DECAY)
    with_gradients = jax.jit(jax.grad(trainer.step.loss, has_aux=True))
    theirs = dict(twin.named_parameters())

    for step in range(STEPS):
        views = rng.integers(256, size=(4, 8, size, size, 3), dtype=np.uint8)
        batch = Batch(views, rng.integers(5, size=4, dtype=np.int32), np.arange(4))
        clips = (torch.tensor(views).double().permute(0, 4, 1, 2, 3) / 255 - 0.45) / 0.225
        before = torch_twin.to_torch(state.weights.params)
        twin.load_state_dict(twin.state_dict() | before)
        optimiser.zero_grad()
        their_logits = twin(clips)
        their_loss = torch.nn.functional.cross_entropy(their_logits, torch.tensor(batch[1]).long())
        their_loss.backward()
        for group in optimiser.param_groups:
            group["lr"] = rate_at(step)
        optimiser.step()

        gradients, (logits, _) = with_gradients(*state.weights, batch)
        state, outcome = trainer.advance(state, batch)
        np.testing.assert_allclose(logits[:, 0, 0], their_logits.detach(), atol=1e-3)
        assert float(outcome.loss) == pytest.approx(their_loss.item(), abs=1e-3)
        after = torch_twin.to_torch(state.weights.params)
        errors = {
            "gradients": worst_error(
                torch_twin.to_torch(gradients), {key: p.grad for key, p in theirs.items()}
            ),
            "updates": worst_error(
                {key: after[key] - before[key] for key in after},
                {key: p.detach() - before[key] for key, p in theirs.items()},
            ),
            "statistics": worst_error(
                torch_twin.to_torch(state.weights.stats),
                {key: value for key, value in twin.named_buffers() if "running" in key},
            ),
        }
        print(name, errors)
        assert max(errors["gradients"], errors["updates"]) < 2e-2
        assert errors["statistics"] < 1e-4

    torch_twin.load(twin, state.weights)
    logits = jax.jit(network.logits)(state.weights, preprocessing.normalise(views, np.float32))
    np.testing.assert_allclose(logits[:, 0, 0], twin.eval()(clips).detach(), atol=1e-3)
