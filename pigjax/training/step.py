"""The compiled work of training: the step, and the final batch-norm statistics."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pigjax.data.batches import Batch
from pigjax.data.preprocessing import Preprocessing
from pigjax.devices import Devices
from pigjax.models import norm
from pigjax.models.catalogue import Network, Tree, Weights


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


class Outcome(NamedTuple):
    """Means over a batch."""

    loss: jax.Array
    top1: jax.Array


class Trainer:
    """All randomness follows from the seed and the step's number, so a resumed run repeats it."""

    def __init__(
        self,
        network: Network,
        preprocessing: Preprocessing,
        optimiser: optax.GradientTransformation,
        devices: Devices,
        seed: int,
    ) -> None:
        self.network, self.preprocessing, self.optimiser = network, preprocessing, optimiser
        self.devices, self.seed = devices, seed
        self._start_key, self._step_key = jax.random.split(jax.random.key(seed))
        self._compiled_step = devices.jit(self._step, donate=True)

    def start(self) -> State:
        weights = self.network.initialise(self._start_key)
        state = State(weights, self.optimiser.init(weights.params))
        return jax.device_put(state, self.devices.replicated)

    def shapes(self) -> State:
        """A state's shapes, without its memory."""
        weights = self.network.shapes
        return State(weights, jax.eval_shape(self.optimiser.init, weights.params))

    def step(self, state: State, batch: Batch, number: int) -> tuple[State, Outcome]:
        """The next state takes over the memory of the one given."""
        return self._compiled_step(state, batch, self._key(number))

    def loss(
        self, params: Tree, stats: Tree, batch: Batch, key: jax.Array
    ) -> tuple[jax.Array, tuple[jax.Array, Tree]]:
        """The cross-entropy of an augmented batch, with its logits and the updated statistics."""
        view_key, dropout_key = jax.random.split(key)
        views = self.preprocessing.augment(batch.views, view_key)
        clips = self.preprocessing.normalise(views, self.devices.dtype)
        logits, stats = self.network.training_logits(Weights(params, stats), clips, dropout_key)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
        return losses.mean(), (logits, stats)

    def with_fresh_statistics(self, weights: Weights, batches: Iterable[Batch]) -> Weights:
        """Replaces the running statistics, which trail the weights, by their mean over batches."""

        def batch_statistics(weights: Weights, batch: Batch, key: jax.Array) -> Tree:
            zeros = jax.tree.map(jnp.zeros_like, weights.stats)
            _, (_, stats) = self.loss(weights.params, zeros, batch, key)
            return jax.tree.map(lambda step: step / (1 - norm.DECAY), stats)

        measure = self.devices.jit(batch_statistics)
        samples = [jax.device_get(measure(weights, b, self._key(n))) for n, b in enumerate(batches)]
        stats = jax.tree.map(lambda *values: np.mean(values, axis=0), *samples)
        return weights._replace(stats=jax.device_put(stats, self.devices.replicated))

    def _key(self, number: int) -> jax.Array:
        """Made outside the step, so that runs with other seeds share its compilation."""
        return jax.random.fold_in(self._step_key, number)

    def _step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Outcome]:
        params, stats = state.weights
        with_gradients = jax.value_and_grad(self.loss, has_aux=True)
        (loss, (logits, stats)), gradients = with_gradients(params, stats, batch, key)
        updates, optimiser = self.optimiser.update(gradients, state.optimiser, params)
        weights = Weights(optax.apply_updates(params, updates), stats)
        return State(weights, optimiser), Outcome(loss, (logits.argmax(-1) == batch.labels).mean())
