"""The one training step, as a pure function."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from pigjax.data.batches import Batch
from pigjax.data.preprocessing import Preprocessing
from pigjax.models.network import Network, Tree, Weights
from pigjax.models.norm import Replicas
from pigjax.training.losses import mutual_loss


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


class Outcome(NamedTuple):
    """Means over a batch."""

    loss: jax.Array
    top1: jax.Array  # Of all students and streams.


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    network: Network
    preprocessing: Preprocessing
    optimiser: optax.GradientTransformation
    dtype: jnp.dtype
    alpha: float = 0.5
    # Under `jax.jit` the compiler shares the work out. Under `jax.pmap` these two do.
    replicas: Replicas | None = None
    with_peer: Callable[[jax.Array], jax.Array] = lambda logits: logits

    def take(self, state: State, batch: Batch) -> tuple[State, Outcome]:
        params, stats = state.weights
        with_gradients = jax.value_and_grad(self.loss, has_aux=True)
        (loss, (logits, stats)), gradients = with_gradients(params, stats, batch)
        outcome = Outcome(loss, (logits.argmax(-1) == batch.labels[:, None, None]).mean())
        if self.replicas:
            gradients, outcome = self.replicas.mean((gradients, outcome))
        updates, optimiser = self.optimiser.update(gradients, state.optimiser, params)
        return State(Weights(optax.apply_updates(params, updates), stats), optimiser), outcome

    def loss(
        self, params: Tree, stats: Tree, batch: Batch
    ) -> tuple[jax.Array, tuple[jax.Array, Tree]]:
        """The loss of an augmented batch, with its logits and the updated statistics."""
        views = self.preprocessing.augment(batch.views, batch.seeds)
        clips = self.preprocessing.normalise(views, self.dtype)
        dropout_seed = ~batch.seeds[0]  # Not the seed that cropped this clip.
        logits, stats = self.network.training_logits(
            Weights(params, stats), clips, dropout_seed, self.replicas
        )
        logits = self.with_peer(logits)
        return mutual_loss(logits, batch.labels, self.alpha), (logits, stats)
