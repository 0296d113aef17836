"""A model's training, from checked settings to weights, for runs and benchmarks alike."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np

from pigjax import hosts
from pigjax.data.batches import Feed
from pigjax.data.records import Records, picked
from pigjax.data.resident import Resident, layout_within
from pigjax.devices import PRECISIONS, Devices
from pigjax.errors import UserError, require
from pigjax.inference import fusion
from pigjax.inference.metrics import Validation
from pigjax.inference.scorer import Scorer
from pigjax.inference.views import Viewing
from pigjax.models.network import Network, Weights
from pigjax.progress import log
from pigjax.storage.checkpoints import Checkpoints
from pigjax.storage.description import Description
from pigjax.storage.run import RunFolder
from pigjax.training.history import History
from pigjax.training.loop import fit
from pigjax.training.recipe import Recipe
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer, trainer_for

FEEDS = ("auto", "device", "stream")


@dataclasses.dataclass(frozen=True)
class Job:
    description: Description
    recipe: Recipe
    dropout: float
    seed: int
    source: str  # Of the starting weights, as `Network.initialise` takes it.
    precision: str
    feeding: str  # Whether training frames stay on the devices: one of `FEEDS`.
    device_count: int | None = None

    def __post_init__(self) -> None:
        require(self.feeding in FEEDS, "data.feed", self.feeding, " or ".join(FEEDS))
        require(self.precision in PRECISIONS, "precision", self.precision, " or ".join(PRECISIONS))
        self.description.network(self.dropout)  # It checks the models' names.

    @functools.cached_property
    def network(self) -> Network:
        return self.description.network(self.dropout)

    @functools.cached_property
    def devices(self) -> Devices:
        return Devices.for_batch(self.recipe.batch_size, self.precision, self.device_count)

    def with_batch_size(self, size: int | None) -> "Job":
        recipe = dataclasses.replace(self.recipe, batch_size=size or self.recipe.batch_size)
        return dataclasses.replace(self, recipe=recipe)

    def trainer(self, steps: int) -> Trainer:
        """For a schedule of this many steps."""
        optimiser, preprocessing = self.recipe.optimiser(steps), self.description.preprocessing
        step = Step(self.network, preprocessing, optimiser, self.devices.dtype, self.recipe.alpha)
        return trainer_for(step, self.devices)

    def feed(self, trainer: Trainer, records: Records) -> Feed:
        """Compiles the step. Frames stay on a GPU if they take at most half of what it leaves."""
        preprocessing, size, devices = (
            self.description.preprocessing,
            self.recipe.batch_size,
            self.devices,
        )
        # Beside the step there are the best weights so far, and for a moment those before them.
        spare = devices.spare_memory(trainer.compile(size)) - 2 * 4 * self.network.parameters
        feed = Feed(records, preprocessing, size, self.seed, devices.own_rows(size))
        suits = not (devices.are_cpus or devices.mesh.is_multi_process)
        if self.feeding == "stream" or (self.feeding == "auto" and not suits):
            return feed
        require(
            jax.process_count() == 1, "data.feed", self.feeding, "stream, with several processes"
        )
        if layout := layout_within(spare // 2, records, preprocessing):
            log.info("Keeping %.1f GiB of frames on the device.", np.prod(layout.shape) / 2**30)
            return dataclasses.replace(
                feed, resident=Resident(layout, records, preprocessing, devices)
            )
        if self.feeding == "device":
            raise UserError(
                f"The training frames take over {max(spare, 0) / 2**31:.1f} GiB, which is half of "
                "the memory that the step leaves. Set data.feed to auto or stream."
            )
        return feed

    def fit(
        self,
        run: RunFolder,
        trainer: Trainer,
        feed: Feed,
        validation: Records,
        after_step: Callable[[int], None] = lambda step: None,
    ) -> tuple[Weights, History]:
        """Trains with the run's checkpoints and log, to the weights that validate best."""
        preprocessing, labels = feed.preprocessing, np.array([r["label"] for r in validation])
        # A CPU gains nothing from a full batch, and would pay for its padding.
        batch_size = None if self.devices.are_cpus else feed.batch_size
        scorer = Scorer(self.network, preprocessing, Viewing(), self.devices, batch_size)

        def validate(weights: Weights) -> Validation:
            views = hosts.in_shares(
                lambda own: scorer(weights, picked(validation, own)), len(labels)
            )
            return fusion.choose(views, labels)[1]

        with (
            contextlib.closing(Checkpoints(run.checkpoints, self.description)) as checkpoints,
            run.scalars() if hosts.is_lead() else contextlib.nullcontext(lambda row: None) as write,
        ):
            return fit(
                trainer,
                self.recipe,
                feed,
                source=self.source,
                validate=validate if len(labels) else None,
                checkpoints=checkpoints,
                write_scalars=write,
                after_step=after_step,
            )
