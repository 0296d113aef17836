"""Every model, through the common training step and an export."""

import jax
import numpy as np
import pytest

import pigjax
from pigjax import settings
from pigjax.data.batches import Batch
from pigjax.models import frozen
from pigjax.models.catalogue import FRAME, MODELS, VIEWS
from pigjax.models.minis import SUFFIX
from pigjax.models.network import Weights
from pigjax.storage.model import Provenance, write_model
from tests.runs import tiny_config, with_random_norms

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name", [name for name in MODELS if name + SUFFIX in MODELS.keys() - frozen.MODELS]
)
def test_a_model_learns_a_batch_and_is_exported(name, tmp_path):
    """In its cut-down copy, which has every kind of layer that the whole has."""
    chosen = {"model.name": name + SUFFIX, "model.dropout": 0, "train.warmup_share": 0}
    chosen |= {"train.weight_decay": 0}
    chosen |= {"data.frames": 1 if VIEWS[name] == FRAME else 4, "data.short_side": 32}
    job = settings.job(tiny_config("", chosen | {"train.learning_rate": 1e-4}), list("abc"))
    trainer, view, rng = job.trainer(100), job.description.preprocessing, np.random.default_rng(0)
    params, stats = job.network.initialise(seed=0)
    state = trainer.start(Weights(with_random_norms(params, rng), stats))
    before = jax.tree.map(np.array, state.weights.params)
    views = rng.integers(256, size=(4, *view.view_shape), dtype=np.uint8)
    batch = trainer.place(Batch(views, np.int32([0, 0, 1, 2]), np.arange(4, dtype=np.uint32)))

    state, first = trainer.advance(state, batch)
    state, second = trainer.advance(state, batch)
    assert second.loss < first.loss
    for old, new in zip(*map(jax.tree.leaves, (before, state.weights.params)), strict=True):
        assert old.ndim == 1 or (old != np.asarray(new)).any()  # Every kernel has a gradient.

    write_model(
        tmp_path / "model", state.weights, job.description, Provenance(data={"name": "noise"})
    )
    differences = pigjax.export(tmp_path, tmp_path / "export", "onnx").differences
    assert differences["onnx"] < 1e-5
