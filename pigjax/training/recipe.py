"""How long and how fast to train, and the optimiser that follows from it."""

import dataclasses

import jax
import optax

from pigjax.errors import require
from pigjax.models.catalogue import Tree


@dataclasses.dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    warmup_share: float  # Of all steps.
    momentum: float
    weight_decay: float
    validate_every: int  # Epochs.
    checkpoint_every_s: float

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if name in ("epochs", "batch_size", "learning_rate", "validate_every"):
                require(value > 0, f"train.{name}", value, "above 0")
            elif name in ("warmup_share", "momentum"):
                require(0 <= value < 1, f"train.{name}", value, "at least 0 and below 1")
            else:
                require(value >= 0, f"train.{name}", value, "at least 0")

    def steps_per_epoch(self, clips: int) -> int:
        """Batches are always full: the last of an epoch borrows from the next pass."""
        return -(-clips // self.batch_size)

    def steps(self, clips: int) -> int:
        return self.epochs * self.steps_per_epoch(clips)

    def schedule(self, steps: int) -> optax.Schedule:
        """A half cosine over all steps, joined by a line from a tenth of the rate."""
        cosine = optax.cosine_decay_schedule(self.learning_rate, steps)
        warmup = int(self.warmup_share * steps)
        line = optax.linear_schedule(self.learning_rate / 10, cosine(warmup), warmup)
        return optax.join_schedules([line, lambda step: cosine(step + warmup)], [warmup])

    def optimiser(self, steps: int) -> optax.GradientTransformation:
        return optax.chain(
            optax.add_decayed_weights(self.weight_decay, mask=_outside_batch_norm),
            optax.sgd(self.schedule(steps), self.momentum, nesterov=True),
        )


def _outside_batch_norm(params: Tree) -> Tree:
    return jax.tree.map_with_path(lambda path, _: path[-2].key != "norm", params)
