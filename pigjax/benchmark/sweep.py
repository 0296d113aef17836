"""Which measurements a benchmark takes, and in what order."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pigjax.benchmark import machine
from pigjax.benchmark.measurement import TASKS, Measurement
from pigjax.benchmark.tasks import Trial, measure
from pigjax.benchmark.timing import Timer, isolated
from pigjax.data.builder import ClipBuilder
from pigjax.devices import PRECISIONS
from pigjax.errors import UserError, require
from pigjax.progress import log
from pigjax.training.job import Job

MOST_EPOCH_CLIPS = 632  # PBVD-5's.


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Every combination is measured. What is left empty is as a run would have it."""

    tasks: Sequence[str] = TASKS
    batch_sizes: Sequence[int] = ()
    precisions: Sequence[str] = ()
    device_counts: Sequence[int] = ()
    all_modes: bool = False  # Both feeds of `train`, and both kinds of `predict`.
    epoch_clips: int | None = None
    timer: Timer = dataclasses.field(default_factory=Timer)
    trace: Path | None = None

    def __post_init__(self) -> None:
        for name, given, known in (
            ("task", self.tasks, TASKS),
            ("precision", self.precisions, PRECISIONS),
        ):
            for value in given:
                require(value in known, f"The {name}", value, f"one of {', '.join(known)}")
        clips = () if self.epoch_clips is None else [self.epoch_clips]
        counts = {
            "batch size": self.batch_sizes,
            "device count": self.device_counts,
            "number of clips": clips,
        }
        for name, numbers in counts.items():
            for number in numbers:
                require(1 <= number <= 10**6, f"The {name}", number, "from 1 to a million")


@dataclasses.dataclass(frozen=True)
class Bench:
    """A job and its clips. Each way of opening clips must be picklable."""

    job: Job
    random_clips: Callable[[], ClipBuilder]
    own_clips: Callable[[], ClipBuilder] | None  # For `train`, if the config names any.
    scratch: Path

    def run(self, sweep: Sweep) -> Iterator[Measurement]:
        """A size that fails is a result with an `error`, and the rest go on."""
        about, done = isolated(machine.describe), list[Measurement]()
        as_in_a_run: Sequence[int | None] = [None]
        for precision, size, count in itertools.product(
            sweep.precisions or [self.job.precision],
            sweep.batch_sizes or as_in_a_run,
            sorted(sweep.device_counts) or as_in_a_run,
        ):
            job = self.job.with_batch_size(size)
            job = dataclasses.replace(job, precision=precision, device_count=count)
            step_rate = 0.0
            for task, variant in _variants(sweep, job):
                blank = dataclasses.replace(self._blank(task, variant, size), **about)
                clips = sweep.epoch_clips or _epoch_clips(
                    step_rate, job.recipe.batch_size, sweep.timer
                )
                result = self._measure(blank, variant, sweep, clips).with_scaling(done)
                if task == "train_step":
                    step_rate = result.clips_per_s or 0
                done.append(result)
                yield result

    def _blank(self, task: str, job: Job, batch_size: int | None) -> Measurement:
        """What is known of a measurement before it is taken, and stays if it fails."""
        description, view = job.description, job.description.preprocessing
        kind = "one_pass" if description.one_pass else "exact"
        if task == "predict":
            views, side = description.windows * description.crops, view.test_side
            shape = f"{views} of {view.frames}x{side}x{side}"
        else:
            batch_size = job.recipe.batch_size
            shape = f"{view.frames}x{view.crop_size}x{view.crop_size}"
        return Measurement(
            task,
            description.title,
            shape,
            mode={"train": job.feeding, "predict": kind}.get(task, ""),
            data="own" if task == "train" and self.own_clips else "random",
            batch_size=batch_size,
            precision=job.precision,
            devices=job.device_count,
        )

    def _measure(self, blank: Measurement, job: Job, sweep: Sweep, clips: int) -> Measurement:
        parts = (
            blank.task,
            blank.mode,
            blank.precision,
            blank.batch_size and f"batch{blank.batch_size}",
            blank.devices and f"devices{blank.devices}",
        )
        name = "-".join(str(part) for part in parts if part and part != "auto")
        log.info("Timing %s.", name)
        open_clips = (
            self.own_clips if self.own_clips and blank.task == "train" else self.random_clips
        )
        trace = sweep.trace and sweep.trace / name
        trial = Trial(blank, job, open_clips, sweep.timer, self.scratch, clips, trace)
        try:
            return isolated(functools.partial(measure, trial))
        except UserError as error:
            return dataclasses.replace(blank, error=str(error))


def _variants(sweep: Sweep, job: Job) -> Iterator[tuple[str, Job]]:
    if job.network.is_frozen:
        require(
            "predict" in sweep.tasks, "--tasks", ",".join(sweep.tasks), "predict for a frozen model"
        )
        yield "predict", job  # Its training is this same encoding of each clip, and little else.
        return
    # The step's rate sizes the epochs of `train`, and is what `train` is judged against.
    if {"train_step", "train"} & set(sweep.tasks):
        yield "train_step", job
    if "train" in sweep.tasks:
        for feeding in ("device", "stream") if sweep.all_modes else [job.feeding]:
            yield "train", dataclasses.replace(job, feeding=feeding)
    if "predict" in sweep.tasks:
        has_both = sweep.all_modes and job.description.preprocessing.frames > 1
        for one_pass in (False, True) if has_both else [job.description.one_pass]:
            description = dataclasses.replace(job.description, one_pass=one_pass)
            yield "predict", dataclasses.replace(job, description=description)


def _epoch_clips(step_rate: float, batch_size: int, timer: Timer) -> int:
    """Whole batches that last about two rounds, and so hold some validation."""
    clips = min(2 * step_rate * timer.round_s, MOST_EPOCH_CLIPS)
    return batch_size * max(math.ceil(clips / batch_size), 2)
