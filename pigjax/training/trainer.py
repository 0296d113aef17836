"""Lays the step out on devices: whole on each, or with twin students on opposite halves."""

import dataclasses
from collections.abc import Iterable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from pigjax.data.batches import Batch
from pigjax.devices import Devices, placed
from pigjax.models import norm
from pigjax.models.network import Tree, Weights, both_students, only_student
from pigjax.training.step import Outcome, State, Step


class Trainer:
    """Every device holds the whole state and a share of the batch.

    `advance` takes a state from `scatter` and a batch from `place`, and reuses the state's memory.
    `gather` gives the plain state back, which is the same for any layout.
    """

    def __init__(self, step: Step, devices: Devices) -> None:
        self.step, self.devices = step, devices
        self._compiled = devices.jit(step.take, donate=True)

    def __str__(self) -> str:
        return str(self.devices)

    def start(self, weights: Weights) -> State:
        return self.devices.replicate(self._unplaced_start(weights))

    def compile(self, batch_size: int) -> jax.stages.Compiled:
        """Compiles the step from shapes alone. `advance` then finds it ready."""
        batch = Batch(
            jax.ShapeDtypeStruct((batch_size, *self.step.preprocessing.view_shape), jnp.uint8),
            jax.ShapeDtypeStruct((batch_size,), jnp.int32),
            jax.ShapeDtypeStruct((batch_size,), jnp.uint32),
        )
        return self._compiled.lower(*self._laid_out(self.state_shapes, batch)).compile()

    @property
    def state_shapes(self) -> State:
        return jax.eval_shape(self._unplaced_start, self.step.network.shapes)

    def scatter(self, state: State) -> State:
        return state

    def gather(self, state: State) -> State:
        return state

    def place(self, batch: Batch) -> Batch:
        return self.devices.share(batch)

    def advance(self, state: State, batch: Batch) -> tuple[State, Outcome]:
        return self._compiled(state, batch)

    def with_fresh_statistics(self, weights: Weights, batches: Iterable[Batch]) -> Weights:
        """Replaces the running statistics, which trail the weights, by their mean over batches."""

        @self.devices.jit
        def batch_statistics(weights: Weights, batch: Batch) -> Tree:
            zeros = jax.tree.map(jnp.zeros_like, weights.stats)
            _, (_, stats) = self.step.loss(weights.params, zeros, batch)
            return jax.tree.map(lambda update: update / (1 - norm.DECAY), stats)

        samples = [jax.device_get(batch_statistics(weights, batch)) for batch in batches]
        stats = jax.tree.map(lambda *values: np.mean(values, axis=0), *samples)
        return weights._replace(stats=self.devices.replicate(stats))

    def _unplaced_start(self, weights: Weights) -> State:
        return State(weights, self.step.optimiser.init(weights.params))

    def _laid_out(self, state: State, batch: Batch) -> tuple[State, Batch]:
        """Shapes as `scatter` and `place` would leave them."""
        return placed(state, self.devices.replicated), placed(batch, self.devices.shared)


class TwinTrainer(Trainer):
    """Student 1 trains on the first half of the devices, and student 2 on the second.

    Each half shares the batch among its devices. Only logits cross between the halves.
    """

    def __init__(self, step: Step, devices: Devices) -> None:
        super().__init__(step, devices)
        (axis,), halves = devices.mesh.axis_names, np.arange(devices.mesh.size).reshape(2, -1)
        self._half = half = halves.shape[1]

        def with_peer(own: jax.Array) -> jax.Array:
            both = jax.lax.all_gather(
                jax.lax.stop_gradient(own),
                axis,
                axis_index_groups=halves.T.tolist(),
                axis=1,
                tiled=True,
            )
            return jax.lax.dynamic_update_slice_in_dim(
                both, own, jax.lax.axis_index(axis) // half, 1
            )

        one_student = dataclasses.replace(
            step,
            network=dataclasses.replace(step.network, students=step.network.students[:1]),
            replicas=norm.Replicas(axis, tuple(map(tuple, halves.tolist()))),
            with_peer=with_peer,
        )
        self._compiled = jax.pmap(
            one_student.take,
            axis,
            out_axes=(0, None),
            devices=list(devices.mesh.devices),
            donate_argnums=0,
        )
        self._gather = devices.jit(
            lambda state: both_students(
                *(jax.tree.map(lambda a, n=n: a[n], state) for n in (0, half))
            )
        )

    def __str__(self) -> str:
        return f"{self.devices}, with a student on each half"

    def scatter(self, state: State) -> State:
        return self.devices.share(self._by_device(jax.device_get(state), np))

    def gather(self, state: State) -> State:
        return self._gather(state)

    def place(self, batch: Batch) -> Batch:
        return self.devices.share(self._for_both(batch, np))

    def _laid_out(self, state: State, batch: Batch) -> tuple[State, Batch]:
        shapes = jax.eval_shape(
            lambda s, b: (self._by_device(s, jnp), self._for_both(b, jnp)), state, batch
        )
        return placed(shapes, self.devices.shared)

    def _by_device(self, state: State, xp: ModuleType) -> State:
        students = (only_student(state, number) for number in range(2))
        return jax.tree.map(lambda *pair: xp.repeat(xp.stack(pair), self._half, axis=0), *students)

    def _for_both(self, batch: Batch, xp: ModuleType) -> Batch:
        return jax.tree.map(lambda a: xp.stack(2 * list(xp.split(a, self._half))), batch)


def trainer_for(step: Step, devices: Devices) -> Trainer:
    has_halves = devices.mesh.size % 2 == 0 and not devices.mesh.is_multi_process
    return (TwinTrainer if has_halves and step.network.has_twins else Trainer)(step, devices)
