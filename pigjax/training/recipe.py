"""How long and how fast to train, and the optimiser that follows from it."""

import dataclasses

import jax
import optax

from pigjax.errors import require
from pigjax.models.network import Tree


@dataclasses.dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    weight_decay: float
    calibrate: bool
    # A frozen model's head is solved for, and needs none of the rest.
    learning_rate: float = 1.0
    schedule: str = "constant"
    warmup_share: float = 0.0  # Of all steps.
    momentum: float = 0.0
    nesterov: bool = False
    validate_every: int = 1  # Epochs.
    checkpoint_every_s: float = 0.0
    alpha: float = 0.5  # The second student's share of the loss.

    def __post_init__(self) -> None:
        rules = {
            "above 0": (lambda x: x > 0, "epochs batch_size learning_rate validate_every"),
            "at least 0": (lambda x: x >= 0, "weight_decay checkpoint_every_s"),
            "at least 0 and below 1": (lambda x: 0 <= x < 1, "warmup_share momentum"),
            "between 0 and 1": (lambda x: 0 < x < 1, "alpha"),
            "cosine or constant": (lambda x: x in ("cosine", "constant"), "schedule"),
        }
        for rule, (holds, names) in rules.items():
            for name in names.split():
                require(holds(getattr(self, name)), f"train.{name}", getattr(self, name), rule)

    def steps_per_epoch(self, clips: int) -> int:
        """Batches are always full: the last of an epoch borrows from the next pass."""
        return -(-clips // self.batch_size)

    def steps(self, clips: int) -> int:
        return self.epochs * self.steps_per_epoch(clips)

    def rates(self, steps: int) -> optax.Schedule:
        """A half cosine over all steps or a constant, joined by a line from a tenth of the rate."""
        final_share = 0 if self.schedule == "cosine" else 1
        curve = optax.cosine_decay_schedule(self.learning_rate, steps, final_share)
        warmup = int(self.warmup_share * steps)
        line = optax.linear_schedule(self.learning_rate / 10, curve(warmup), max(warmup, 1))
        return optax.join_schedules([line, lambda step: curve(step + warmup)], [warmup])

    def optimiser(self, steps: int) -> optax.GradientTransformation:
        return optax.chain(
            optax.add_decayed_weights(self.weight_decay, mask=_outside_batch_norm),
            optax.sgd(self.rates(steps), self.momentum, self.nesterov),
        )


def _outside_batch_norm(params: Tree) -> Tree:
    return jax.tree.map_with_path(lambda path, _: path[-2].key != "norm", params)
