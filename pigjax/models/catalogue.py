"""Every model, by the name that configs and stored runs know it by."""

from typing import Any, NamedTuple

import jax
from flax import nnx

from pigjax.errors import UserError
from pigjax.models.slowfast import Architecture, SlowFast

Tree = Any  # Nested dicts of arrays, keyed as the model's modules are.

ARCHITECTURES = {
    "pmbscn34": Architecture((3, 4, 6, 3), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
    "pmbscn_half": Architecture((3, 4, 6, 3), (64, 64, 128, 256, 512), (8, 8, 16, 32, 64)),
    "pmbscn18": Architecture((2, 2, 2, 2), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
    # Not in the paper: the same design, cut down for a laptop.
    "pmbscn_small": Architecture((1, 1, 1), (16, 16, 32, 64), (8, 8, 16, 32)),
}


class Weights(NamedTuple):
    params: Tree
    stats: Tree  # Batch norm's running means and variances.


class Network:
    """A model as pure functions of its weights, which is what `jax.jit` dispatches fastest."""

    def __init__(self, name: str, classes: int, dropout: float = 0.0) -> None:
        if name not in ARCHITECTURES:
            raise UserError(f"model.name is {name!r}. Choose from {', '.join(ARCHITECTURES)}.")
        if not 0 <= dropout < 1:
            raise UserError(f"model.dropout is {dropout}. It must be at least 0 and below 1.")
        self._create = lambda key: SlowFast(
            ARCHITECTURES[name], classes, dropout=dropout, rngs=nnx.Rngs(key)
        )
        model = nnx.eval_shape(self._create, jax.random.key(0))
        self._graph, self.shapes = nnx.graphdef(model), _weights_of(model)

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.shapes.params))

    def initialise(self, key: jax.Array) -> Weights:
        return _weights_of(self._create(key))

    def logits(self, weights: Weights, clips: jax.Array) -> jax.Array:
        """[B, T, H, W, 3] to [B, classes]; no clip affects another."""
        model = nnx.merge(self._graph, *weights)
        model.eval()
        return model(clips)

    def training_logits(
        self, weights: Weights, clips: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, Tree]:
        """Logits with dropout and the batch's own statistics, and the updated running ones."""
        model = nnx.merge(self._graph, *weights)
        return model(clips, key), _weights_of(model).stats


def _weights_of(model: nnx.Module) -> Weights:
    return Weights(*map(nnx.to_pure_dict, nnx.state(model, nnx.Param, nnx.BatchStat)))
