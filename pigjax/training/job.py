"""A model's training, from checked settings to weights, for runs and benchmarks alike."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from pigjax import hosts
from pigjax.data.batches import Feed
from pigjax.data.records import Records, picked
from pigjax.data.resident import Resident, layout_within
from pigjax.devices import Devices, check_precision
from pigjax.errors import DoesNotFitError, require
from pigjax.inference import fusion
from pigjax.inference.scorer import Scorer
from pigjax.inference.views import Viewing
from pigjax.models.network import Network, Weights
from pigjax.progress import log
from pigjax.storage.checkpoints import Checkpoints
from pigjax.storage.description import Description
from pigjax.storage.run import RunFolder
from pigjax.training.history import History, Row
from pigjax.training.loop import fit
from pigjax.training.recipe import Recipe
from pigjax.training.start import Start
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer, trainer_for

FEEDS = ("auto", "device", "stream")
MOST_HOST_BYTES = 1 << 30  # Of frames, where the device is a CPU and the feed is not chosen.


@dataclasses.dataclass(frozen=True)
class Job:
    description: Description
    recipe: Recipe
    dropout: float
    seed: int
    start: Start
    precision: str
    feeding: str  # Whether training frames stay on the devices: one of `FEEDS`.
    device_count: int | None = None

    def __post_init__(self) -> None:
        require(self.feeding in FEEDS, "data.feed", self.feeding, " or ".join(FEEDS))
        check_precision(self.precision)
        self.description.network(self.dropout)  # It checks the streams and the dropout.
        self.start.check(self.description)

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
        """Compiles the step, and keeps the frames on the devices if they leave it ample room."""
        view, size, devices = self.description.preprocessing, self.recipe.batch_size, self.devices
        # Beside the step there are the best weights so far, and for a moment those before them.
        spare = devices.spare_memory(trainer.compile(size)) - 2 * 4 * self.network.parameters
        budget = max(spare // 2, 0)
        streamed = Feed(records, view, size, self.seed, devices.own_rows(size))
        if self.feeding == "stream" or devices.mesh.is_multi_process:
            return streamed
        if self.feeding == "auto" and devices.are_cpus:
            budget = min(budget, MOST_HOST_BYTES // devices.mesh.size)
        if layout := layout_within(budget, records, view):
            log.info("Keeping %.2g GiB of frames on the device.", np.prod(layout.shape) / 2**30)
            return dataclasses.replace(streamed, resident=Resident(layout, records, view, devices))
        if self.feeding == "device":
            cause = f"the training frames take more than the {budget / 2**30:.1f} GiB they may have"
            raise DoesNotFitError(cause, "Set data.feed to auto or stream")
        return streamed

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

        def validate(weights: Weights) -> Row:
            views = hosts.in_shares(
                lambda own: scorer(weights, picked(validation, own)), len(labels)
            )
            return fusion.validation_row(views, labels, self.description.streams)

        with (
            contextlib.closing(Checkpoints(run.checkpoints, self.description)) as checkpoints,
            run.scalars() if hosts.is_lead() else contextlib.nullcontext(lambda row: None) as write,
        ):
            return fit(
                trainer,
                self.recipe,
                feed,
                start=lambda: hosts.on_each(
                    lambda: self.start.weights(self.description, self.seed)
                ),
                validate=validate if len(labels) else None,
                checkpoints=checkpoints,
                write_scalars=write,
                after_step=after_step,
            )
