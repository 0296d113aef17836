"""The training loop: steps, validation, checkpoints and progress."""

import collections
import dataclasses
import time
from collections.abc import Callable

import jax

from pigjax import hosts
from pigjax.data.batches import Feed
from pigjax.devices import Devices
from pigjax.models.network import Weights
from pigjax.progress import Progress, log
from pigjax.stopping import PostponedStop
from pigjax.storage.checkpoints import Checkpoints
from pigjax.storage.integrity import is_finite
from pigjax.training.history import History, Row
from pigjax.training.recipe import Recipe
from pigjax.training.step import Outcome, State
from pigjax.training.trainer import Trainer

STEPS_IN_FLIGHT = 4  # Losses are read this late, so that the device never waits for the host.
STEPS_PER_VOTE = 32  # Hosts must stop to agree on a checkpoint, so they ask only this often.


def fit(
    trainer: Trainer,
    recipe: Recipe,
    feed: Feed,
    *,
    start: Callable[[], Weights],
    validate: Callable[[Weights], Row] | None,
    checkpoints: Checkpoints,
    write_scalars: Callable[[Row], None],
    after_step: Callable[[int], None],
) -> tuple[Weights, History]:
    """Trains on from the latest checkpoint, or from `start`, to the weights that validate best."""
    per_epoch, steps = recipe.steps_per_epoch(feed.epoch), recipe.steps(feed.epoch)
    schedule = recipe.rates(steps)
    done, state, best, history = _resume(trainer, checkpoints, start)
    state = trainer.scatter(state)
    for row in history.epochs:
        write_scalars(row)

    in_flight: collections.deque[Outcome] = collections.deque()
    clips_done, clips = done * recipe.batch_size, steps * recipe.batch_size
    with (
        feed.batches(range(done, steps), trainer.place) as batches,
        Progress(desc="Training", initial=clips_done, total=clips) as progress,
        PostponedStop() as stop,
    ):
        saved_at = timed_from = time.monotonic()
        timed_steps = 0
        for step, batch in enumerate(batches, start=done + 1):
            state, outcome = trainer.advance(state, batch)
            in_flight.append(outcome)
            timed_steps += 1
            epoch, into_epoch = divmod(step, per_epoch)
            may_save = hosts.is_alone() or not into_epoch or step % STEPS_PER_VOTE == 0
            due_at = saved_at + recipe.checkpoint_every_s
            signal, is_time = _vote(stop, due_at) if may_save else (0, False)
            save = step == steps or is_time or signal
            while len(in_flight) > (STEPS_IN_FLIGHT if into_epoch and not save else 0):
                history.add_step(*map(float, in_flight.popleft()))
                progress.update(recipe.batch_size)

            if not into_epoch:
                rate = timed_steps * recipe.batch_size / (time.monotonic() - timed_from)
                weights = trainer.gather(state).weights
                is_due = epoch % recipe.validate_every == 0 or step == steps
                row = history.end_epoch(
                    learning_rate=float(schedule(step - 1)),
                    clips_per_s=rate,
                    **(validate(weights) if validate and is_due else {}),
                )
                if history.best_epoch == epoch:
                    best = _copy(weights, trainer.devices)
                write_scalars(row)
                log.info("%s", _describe(row, recipe.epochs))
                timed_from, timed_steps = time.monotonic(), 0

            if save:
                arrays = {"latest": trainer.gather(state), "best": best}
                if not is_finite(arrays["latest"]):
                    raise history.divergence("The weights became NaN or infinite")
                checkpoints.save(step, arrays, dataclasses.asdict(history))
                saved_at = time.monotonic()
            if signal:
                checkpoints.wait()
                stop.grant(signal)
                if not hosts.is_alone():  # This host ignores the signal, and others have ended.
                    raise KeyboardInterrupt
            after_step(step)
    return best, history


def _vote(stop: PostponedStop, due_at: float) -> tuple[int, bool]:
    """The signal that any host has had, or 0, and whether the lead finds a checkpoint due."""
    votes = hosts.from_each(lambda: (stop.asked, time.monotonic() >= due_at))
    return max(signal for signal, _ in votes), votes[0][1]


def _resume(
    trainer: Trainer, checkpoints: Checkpoints, start: Callable[[], Weights]
) -> tuple[int, State, Weights, History]:
    """The steps done, the state after them, the best weights so far and the history."""
    shapes = {"latest": trainer.state_shapes, "best": trainer.step.network.shapes}
    if saved := checkpoints.restore(shapes, trainer.devices.replicated):
        log.info("Resuming after step %d.", saved.step)
        return saved.step, saved.arrays["latest"], saved.arrays["best"], History(**saved.history)
    state = trainer.start(start())
    return 0, state, _copy(state.weights, trainer.devices), History()


def _copy(weights: Weights, devices: Devices) -> Weights:
    """The step overwrites the state that it is given."""
    return jax.device_put(weights, devices.replicated, may_alias=False)


def _describe(row: Row, epochs: int) -> str:
    parts = [
        f"{split} loss {row[f'{split}_loss']:.3f}, top-1 {row[f'{split}_top1']:.1%}"
        for split in ("train", "validation")
        if f"{split}_loss" in row
    ]
    return f"Epoch {row['epoch']}/{epochs}: {'; '.join(parts)}; {row['clips_per_s']:.1f} clips/s"
