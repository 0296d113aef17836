"""The three measurements. Each expects a new process, and runs the code that users run."""

import collections
import contextlib
import dataclasses
import itertools
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import psutil

from pigjax.benchmark import machine
from pigjax.benchmark.measurement import Measurement
from pigjax.benchmark.timing import Timer, Work
from pigjax.data.batches import Batch
from pigjax.data.builder import ClipBuilder
from pigjax.data.records import Records, picked
from pigjax.devices import Devices, cache_compilations, naming_exhaustion
from pigjax.errors import UserError
from pigjax.inference.classifier import Classifier
from pigjax.progress import log
from pigjax.storage.run import RunFolder
from pigjax.training.job import Job

SCHEDULE_STEPS = 24_000  # The same in every task, so that they share one compiled step.
VALIDATION_SHARE = 157 / 632  # Of the training clips, as in PBVD-5.


@dataclasses.dataclass(frozen=True)
class Trial:
    """All that a new process needs for one measurement."""

    blank: Measurement
    job: Job
    open_clips: Callable[[], ClipBuilder]
    timer: Timer
    scratch: Path
    epoch_clips: int = 0
    trace: Path | None = None  # Where a profile of one more round goes.


class Timed(NamedTuple):
    rates: Sequence[float]  # Clips a second, in each round.
    flops: float  # Of a clip.
    devices: Devices
    batch_size: int
    mode: str = ""
    start_s: float | None = None


@naming_exhaustion()
def measure(trial: Trial) -> Measurement:
    log.disabled = True
    cache_compilations(trial.scratch / "compiled")
    compilations: list[float] = []

    def note(event: str, seconds: float, **_: object) -> None:
        if event.endswith("/backend_compile_duration"):
            compilations.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(note)  # type: ignore[arg-type]
    timed = _TASKS[trial.blank.task](trial)
    result = dataclasses.replace(
        trial.blank.with_rates(timed.rates),
        mode=timed.mode,
        batch_size=timed.batch_size,
        precision=timed.devices.dtype.name,
        devices=timed.devices.mesh.size,
        compile_s=sum(compilations),
        start_s=timed.start_s,
        peak_memory_bytes=machine.peak_device_memory(timed.devices),
        host_memory_bytes=machine.peak_host_memory(),
    )
    model = timed.flops * np.median(timed.rates)
    matmul = machine.matmul_rate(timed.devices, trial.timer)
    return dataclasses.replace(
        result, model_flops_per_s=model, matmul_flops_per_s=matmul, matmul_share=model / matmul
    )


def random_batch(job: Job) -> Batch:
    rng, size = np.random.default_rng(0), job.recipe.batch_size
    return Batch(
        rng.integers(256, size=(size, *job.description.preprocessing.view_shape), dtype=np.uint8),
        rng.integers(len(job.description.classes), size=size, dtype=np.int32),
        np.arange(size, dtype=np.uint32),
    )


def repeated(records: Records, count: int) -> Records:
    return picked(records, [number % len(records) for number in range(count)])


def clips_to_fill(batch_size: int, cuts: int) -> int:
    """The fewest clips of so many cuts whose last batch adds at most a twentieth as padding."""
    return next(n for n in itertools.count(1) if -n * cuts % batch_size <= n * cuts / 20)


def _train_step(trial: Trial) -> Timed:
    job, size = trial.job, trial.job.recipe.batch_size
    trainer = job.trainer(SCHEDULE_STEPS)
    job.devices.spare_memory(trainer.compile(size))
    state = trainer.scatter(trainer.start(job.network.initialise(job.seed)))
    batch, start_s = trainer.place(random_batch(job)), _age_s()

    def work(steps: int) -> None:
        nonlocal state
        for _ in range(steps):
            state, outcome = trainer.advance(state, batch)
        if not math.isfinite(jax.block_until_ready((state, outcome))[1].loss):
            raise UserError("The loss is not finite. Lower train.learning_rate.")

    return Timed(_rates(trial, work, size), _training_flops(job), job.devices, size, "", start_s)


def _train(trial: Trial) -> Timed:
    """A round is an epoch of the real loop, with its share of a run's validation."""
    timed_epochs, every = trial.timer.rounds, trial.job.recipe.validate_every
    epochs = 1 + timed_epochs + bool(trial.trace)
    recipe = dataclasses.replace(trial.job.recipe, epochs=epochs, validate_every=1)
    job = dataclasses.replace(trial.job, recipe=recipe)
    records = trial.open_clips().records("train")
    trainer, per_epoch = job.trainer(SCHEDULE_STEPS), recipe.steps_per_epoch(trial.epoch_clips)
    feed = job.feed(trainer, repeated(records, trial.epoch_clips))
    validation = repeated(records, round(trial.epoch_clips * VALIDATION_SHARE / every))
    starts: list[float] = []
    epoch_ends: list[float] = []

    def after_step(step: int) -> None:
        if step == 1:
            starts.append(_age_s())
        if step % per_epoch == 0:
            epoch_ends.append(time.perf_counter())
            if trial.trace and len(epoch_ends) == 1 + timed_epochs:
                stack.enter_context(_tracing(trial.trace))

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=trial.scratch))
        job.fit(RunFolder(Path(folder)), trainer, feed, validation, after_step)
    rates = per_epoch * recipe.batch_size / np.diff(epoch_ends)[:timed_epochs]
    mode = "device" if feed.resident else "stream"
    return Timed(
        rates.tolist(), _training_flops(job), job.devices, recipe.batch_size, mode, starts[0]
    )


def _predict(trial: Trial) -> Timed:
    """Every test view of prepared clips, by the one student that a run deploys."""
    job, size = trial.job, trial.blank.batch_size
    description = dataclasses.replace(job.description, students=job.description.students[:1])
    network = description.network()
    devices = Devices.for_batch(size, job.precision, job.device_count)
    model = Classifier(description, network.initialise(job.seed), devices, size)
    records = trial.open_clips().records("train")
    cuts = model.scorer.cut(records[0]).cuts
    clips = clips_to_fill(model.scorer.batch_size, len(cuts))
    rates = _rates(trial, lambda units: model.score(repeated(records, units * clips)), clips)
    shapes = collections.Counter(cut.shape[:3] for cut in cuts)
    flops = sum(count * network.flops(*shape) for shape, count in shapes.items())
    mode = "one_pass" if description.one_pass else "exact"
    return Timed(rates, flops, devices, model.scorer.batch_size, mode)


_TASKS = {"train_step": _train_step, "train": _train, "predict": _predict}


def _rates(trial: Trial, work: Work, clips_per_unit: int) -> list[float]:
    work(1)
    rates = trial.timer.rates(work, clips_per_unit)
    if trial.trace:
        with _tracing(trial.trace):
            work(math.ceil(rates[-1] / clips_per_unit * trial.timer.round_s / 8))
    return rates


def _tracing(folder: Path) -> contextlib.AbstractContextManager:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # Tracing every Python call would slow the loop down.
    return jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=options)


def _training_flops(job: Job) -> int:
    """By convention three forward passes: one, and a gradient each for inputs and weights."""
    view = job.description.preprocessing
    return 3 * job.network.flops(view.frames, view.crop_size, view.crop_size)


def _age_s() -> float:
    return time.time() - psutil.Process().create_time()
