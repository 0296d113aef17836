"""Every model, by the name that configs and stored runs know it by."""

import jax
from flax import nnx

from pigjax.errors import UserError
from pigjax.models.slowfast import Architecture, SlowFast

ARCHITECTURES = {
    "pmbscn34": Architecture((3, 4, 6, 3), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
    "pmbscn_half": Architecture((3, 4, 6, 3), (64, 64, 128, 256, 512), (8, 8, 16, 32, 64)),
    "pmbscn18": Architecture((2, 2, 2, 2), (64, 128, 256, 512, 1024), (8, 16, 32, 64, 128)),
    # Not in the paper: the same design, cut down for a laptop.
    "pmbscn_small": Architecture((1, 1, 1), (16, 16, 32, 64), (8, 8, 16, 32)),
}


def create(name: str, classes: int, *, dropout: float = 0.0, key: jax.Array) -> SlowFast:
    """A freshly initialised model."""
    if name not in ARCHITECTURES:
        raise UserError(f"model.name is {name!r}; choose from {', '.join(ARCHITECTURES)}")
    return SlowFast(ARCHITECTURES[name], classes, dropout=dropout, rngs=nnx.Rngs(key))


def count_parameters(model: nnx.Module) -> int:
    return sum(weights.size for weights in jax.tree.leaves(nnx.state(model, nnx.Param)))
