"""All the models of a run, as pure functions of their weights, which `jax.jit` calls fastest.

A network has one or two students, and each student a model for each stream. TSML has two of both;
PMB-SCN is one student on RGB.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from pigjax.errors import require
from pigjax.models import dino_weights, frozen, pretrained
from pigjax.models.blocks import Tap, untapped
from pigjax.models.catalogue import MODELS
from pigjax.models.flops import counting
from pigjax.models.inflation import inflate
from pigjax.models.minis import SUFFIX
from pigjax.models.norm import Replicas
from pigjax.models.tensors import Tree

STUDENTS = ("student1", "student2")
JOINT = "joint"  # The one stream of a frozen model.
# Where each stream's channels start and stop in the clips.
CHANNELS = {"rgb": (0, 3), "flow": (3, None), JOINT: (0, None)}


class Weights(NamedTuple):
    """Keyed by student, then by stream, then as the model's modules are."""

    params: Tree
    stats: Tree  # Batch norm's running means and variances.


@dataclasses.dataclass(frozen=True)
class Network:
    students: Sequence[str]  # Each one's model.
    classes: int
    streams: Sequence[str] = ("rgb",)
    channels: int = 3  # Of the clips: RGB, and then flow.
    dropout: float = 0.0

    def __post_init__(self) -> None:
        for setting, name in zip(("model.name", "model.peer"), self.students, strict=False):
            known = ", ".join(model for model in MODELS if not model.endswith(SUFFIX))
            require(name in MODELS, setting, name, f"one of {known}")
        streams = ",".join(self.streams)
        is_known = streams in ("rgb", "flow", "rgb,flow", JOINT)
        require(is_known, "model.streams", streams, "rgb, flow or rgb,flow")
        for name in self.students:
            rule = f"{dino_weights.MODEL} in the recommended config, and only there"
            require((name in frozen.MODELS) == self.is_frozen, "model.name", name, rule)
        require(0 <= self.dropout < 1, "model.dropout", self.dropout, "at least 0 and below 1")

    @functools.cached_property
    def shapes(self) -> Weights:
        return self._gather(lambda *place: _weights_of(self._abstract[place]))

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.shapes.params))

    @property
    def is_frozen(self) -> bool:
        return list(self.streams) == [JOINT]

    @property
    def has_twins(self) -> bool:
        return len(self.students) == 2 and len(set(self.students)) == 1

    def flops(self, frames: int, height: int, width: int) -> int:
        """Of one view's forward pass by plain convolutions, at two for a multiply-add."""
        counts: list[int] = []

        def run(weights: Weights, clips: jax.Array) -> jax.Array:
            models = {place: counting(m, counts) for place, m in self._for_testing(weights).items()}
            return self._run(models, clips, None)

        view = jax.ShapeDtypeStruct((1, frames, height, width, self.channels), jnp.float32)
        jax.eval_shape(run, self.shapes, view)
        return sum(counts)

    def initialise(self, seed: int, source: str = "random") -> Weights:
        """Random weights, or those of `source` under a random head, so that twins still differ."""

        def start(student: str, stream: str) -> Weights:
            name, *sizes = arguments = self._arguments(student, stream)
            if self.is_frozen and source != "random":
                require(name == dino_weights.MODEL, "model.weights", source, f"random for {name}")
                params = self.shapes.params[student][stream]
                head = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), params["head"])
                return Weights(
                    {"encoder": dino_weights.load(source, params["encoder"]), "head": head}, {}
                )
            weights = _weights_of(_create(*arguments, self._key(seed, student, stream)))
            if source == "random":
                return weights
            published = pretrained.locate(name, source)
            if published.model == name:
                return Weights(*pretrained.load(published, *weights))
            donor = _weights_of(_without_arrays(published.model, *sizes))
            return Weights(*inflate(pretrained.load(published, *donor), weights))

        return self._gather(start)

    def logits(
        self,
        weights: Weights,
        clips: jax.Array,
        regions: jax.Array | None = None,
        tap: Tap = untapped,
    ) -> jax.Array:
        """[B, T, H, W, C] to [B, students, streams, classes]; no clip affects another.

        With V `regions` of each clip, as a `Classifier` takes them, the logits are [B, V, ...].
        `tap` knows stages by names such as "rgb/res5".
        """
        return self._run(self._for_testing(weights), clips, None, regions, tap)

    def frozen_model(self, weights: Weights) -> frozen.FrozenClassifier:
        return cast(frozen.FrozenClassifier, self._merge(weights)[STUDENTS[0], JOINT])

    def training_logits(
        self, weights: Weights, clips: jax.Array, seed: jax.Array, replicas: Replicas | None = None
    ) -> tuple[jax.Array, Tree]:
        """Logits with dropout and the batch's own statistics, and the updated running ones."""
        models = self._merge(weights)
        for model in models.values():
            model.set_attributes(replicas=replicas, raise_if_not_found=False)
        logits = self._run(models, clips, seed)
        return logits, self._gather(lambda *place: _weights_of(models[place])).stats

    @functools.cached_property
    def _abstract(self) -> dict[tuple[str, str], nnx.Module]:
        """The models without their arrays, by student and stream."""
        return {
            (student, stream): _without_arrays(*self._arguments(student, stream))
            for student in STUDENTS[: len(self.students)]
            for stream in self.streams
        }

    def _arguments(self, student: str, stream: str) -> tuple[str, int, int, float]:
        inputs = len(range(self.channels)[slice(*CHANNELS[stream])])
        return self.students[STUDENTS.index(student)], inputs, self.classes, self.dropout

    def _key(self, seed: int | jax.Array, student: str, stream: str) -> jax.Array:
        place = 2 * STUDENTS.index(student) + list(CHANNELS).index(stream)
        return jax.random.fold_in(jax.random.key(seed), place)

    def _merge(self, weights: Weights) -> dict[tuple[str, str], nnx.Module]:
        return {
            (student, stream): nnx.merge(
                nnx.graphdef(model), *(part[student][stream] for part in weights)
            )
            for (student, stream), model in self._abstract.items()
        }

    def _for_testing(self, weights: Weights) -> dict[tuple[str, str], nnx.Module]:
        models = self._merge(weights)
        for model in models.values():
            model.eval()
        return models

    def _run(
        self,
        models: dict[tuple[str, str], Any],
        clips: jax.Array,
        seed: int | jax.Array | None,
        regions: jax.Array | None = None,
        tap: Tap = untapped,
    ) -> jax.Array:
        logits = [
            model(
                jax.lax.slice_in_dim(clips, *CHANNELS[stream], axis=-1),
                None if seed is None else self._key(seed, student, stream),
                regions,
                functools.partial(_tap_in, tap, stream),
            )
            for (student, stream), model in models.items()
        ]
        heads = (len(self.students), len(self.streams), self.classes)
        return jnp.stack(logits, -2).reshape(*logits[0].shape[:-1], *heads)

    def _gather(self, weights_at: Callable[[str, str], Weights]) -> Weights:
        gathered = Weights({}, {})
        for student, stream in self._abstract:
            for whole, part in zip(gathered, weights_at(student, stream), strict=True):
                whole.setdefault(student, {})[stream] = part
        return gathered


def view_channels(name: str) -> tuple[Sequence[str], int]:
    """The streams and channels that a model has by default."""
    return ([JOINT], 3 + 2 * 8) if name in frozen.MODELS else (["rgb"], 3)


def frozen_params(weights: Weights) -> Tree:
    """A frozen model's `encoder` and `head`."""
    return weights.params[STUDENTS[0]][JOINT]


def with_parts(weights: Weights, **parts: Tree) -> Weights:
    return weights._replace(params={STUDENTS[0]: {JOINT: frozen_params(weights) | parts}})


@functools.partial(jax.jit, static_argnums=1)
def with_encoder_in(weights: Weights, dtype: jnp.dtype) -> Weights:
    """Rounds a frozen model's kernels once, which every batch would round anew."""

    def rounded(path: tuple, leaf: jax.Array) -> jax.Array:
        return leaf.astype(dtype) if path[-1].key == "kernel" else leaf

    return with_parts(
        weights, encoder=jax.tree.map_with_path(rounded, frozen_params(weights)["encoder"])
    )


def only_student(tree: Tree, number: int) -> Tree:
    """Weights, or a state that holds some, as those of a network with this one student."""
    return jax.tree.map(
        lambda node: {STUDENTS[0]: node[STUDENTS[number]]} if _by_student(node) else node,
        tree,
        is_leaf=_by_student,
    )


def both_students(first: Tree, second: Tree) -> Tree:
    """Undoes `only_student`."""
    return jax.tree.map(
        lambda a, b: {**a, STUDENTS[1]: b[STUDENTS[0]]} if _by_student(a) else a,
        first,
        second,
        is_leaf=_by_student,
    )


def _create(name: str, inputs: int, classes: int, dropout: float, key: jax.Array) -> nnx.Module:
    return MODELS[name](inputs, classes, dropout=dropout, rngs=nnx.Rngs(key))


@functools.cache
def _without_arrays(name: str, inputs: int, classes: int, dropout: float) -> nnx.Module:
    return nnx.eval_shape(lambda: _create(name, inputs, classes, dropout, jax.random.key(0)))


def _tap_in(tap: Tap, stream: str, stage: str, x: jax.Array) -> jax.Array:
    return tap(f"{stream}/{stage}", x)


def _by_student(node: Tree) -> bool:
    return isinstance(node, dict) and STUDENTS[0] in node


def _weights_of(model: nnx.Module) -> Weights:
    return Weights(*map(nnx.to_pure_dict, nnx.state(model, nnx.Param, nnx.BatchStat)))
