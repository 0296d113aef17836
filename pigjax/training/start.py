"""The weights that training starts from: random, published, or those of a trained model."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from pigjax.data.clips import Clip, name_key
from pigjax.errors import UserError, require
from pigjax.models import pretrained
from pigjax.models.network import STUDENTS, Tree, Weights
from pigjax.storage.description import Description
from pigjax.storage.model import StoredModel, model_folder


@dataclasses.dataclass(frozen=True)
class Start:
    source: str = "random"  # As `model.weights` has it.

    @functools.cached_property
    def parent(self) -> StoredModel | None:
        """The run or export that is being fine-tuned."""
        is_stored = self.source not in ("random", "imagenet") and model_folder(Path(self.source))
        return StoredModel.open(self.source) if is_stored else None

    @property
    def learnt(self) -> list[Clip]:
        """The clips that these weights were trained or chosen on, as far as is known."""
        return self.parent.provenance.learnt if self.parent else []

    def normalisation(self, students: Sequence[str]) -> tuple[Sequence[float], ...] | None:
        """The mean and deviation that the weights were trained with. Published ones are fetched."""
        if self.parent:
            view = self.parent.description.preprocessing
            return view.mean, view.std
        if self.source == "random":
            return None
        kinds = {pretrained.locate(name, self.source).normalisation for name in students}
        require(len(kinds) == 1, "model.weights", self.source, "of one dataset for both students")
        return kinds.pop()

    def check_files(self, description: Description) -> None:
        """Refuses missing or damaged weights before the long work of preparing the clips."""
        if self.parent:
            self.parent.read_weights()
        elif self.source != "random":
            jax.eval_shape(lambda: self.weights(description, seed=0))  # It draws no numbers.

    def check(self, description: Description) -> None:
        if self.parent and description.network().is_frozen:
            raise UserError(
                "The recommended recipe is not fine-tuned, since only its head is trained. Leave "
                "model.weights as it is, and list the old clips with the new."
            )
        if self.parent:
            _check_parent(self.parent, description)

    def weights(self, description: Description, seed: int) -> Weights:
        if not self.parent:
            return description.network().initialise(seed, self.source)
        fresh, trained = description.network().initialise(seed), self.parent.read_weights()
        for student in fresh.params:
            for stream, own in fresh.params[student].items():
                params, stats = (part[STUDENTS[0]][stream] for part in trained)
                head = own["head"]
                if student == STUDENTS[0]:  # A twin that started just the same would teach nothing.
                    classes = description.classes, self.parent.description.classes
                    head = _with_known_classes(head, params["head"], *classes)
                fresh.params[student][stream] = params | {"head": head}
                fresh.stats[student][stream] = stats
        return jax.tree.map(np.array, fresh)  # Twins must not share memory: the step reuses it.


def _with_known_classes(head: Tree, trained: Tree, classes: list[str], known: list[str]) -> Tree:
    """A fresh last layer that keeps what was learnt of the classes with the same names."""
    head, places = jax.tree.map(np.array, head), {name_key(c): n for n, c in enumerate(known)}
    for number, key in enumerate(map(name_key, classes)):
        for part in head if key in places else ():
            head[part][..., number] = trained[part][..., places[key]]
    return head


def _check_parent(parent: StoredModel, description: Description) -> None:
    stored, reason = parent.description, f"to start from {parent.folder}"
    [architecture, *_], stack = stored.students, stored.preprocessing.flow_stack
    for setting, name in zip(("model.name", "model.peer"), description.students, strict=False):
        require(name == architecture, setting, name, f"{architecture} {reason}")
    has_streams = set(description.streams) <= set(stored.streams)
    streams = ",".join(description.streams)
    require(has_streams, "model.streams", streams, f"{','.join(stored.streams)} {reason}")
    given = description.preprocessing.flow_stack
    require(given in (0, stack), "data.flow_stack", given, f"{stack} {reason}")
