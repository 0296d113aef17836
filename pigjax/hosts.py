"""Several processes that run one job. Each calls these functions in the same order.

With a single process, each piece of work is a plain call. Results travel between hosts as JSON.
"""

import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from pigjax.errors import UserError, require

T = TypeVar("T")

GPU_ADVICE = (
    'For an NVIDIA GPU, install pigjax with the extra "cuda", or "cuda12" for older drivers and '
    "cards, and check CUDA_VISIBLE_DEVICES. To use the CPU, set JAX_PLATFORMS=cpu."
)


def join(coordinator: str, processes: int, process: int) -> None:
    """Meets the others at ADDRESS:PORT, the one address on which process 0 awaits them."""
    address, _, port = coordinator.rpartition(":")
    is_valid = bool(address) and port.isdecimal() and 0 < int(port) < 2**16
    require(is_valid, "--coordinator", coordinator, "ADDRESS:PORT")
    require(0 <= process < processes, "--process", process, "from 0 to one below --processes")
    _initialize(
        coordinator_address=coordinator,
        num_processes=processes,
        process_id=process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
    )


def join_slurm() -> None:
    if "SLURM_STEP_NODELIST" not in os.environ:
        raise UserError("--slurm needs the command to be started by srun.")
    _initialize(cluster_detection_method="slurm")


def _initialize(**settings: Any) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(**settings)


def is_alone() -> bool:
    """Every command asks this before it computes, so it is here that JAX first meets a device."""
    try:
        return jax.process_count() == 1
    except (RuntimeError, AssertionError) as error:  # The latter if its plugin is missing.
        cause = str(error).partition("\n")[0].rstrip(".") or "none of JAX_PLATFORMS is installed"
        raise UserError(f"JAX cannot use its device: {cause}. {GPU_ADVICE}") from error


def is_lead() -> bool:
    """Whether this is the process that writes files and messages."""
    return jax.process_index() == 0


def from_each(work: Callable[[], T]) -> list[T]:
    """Every host's result. A user's mistake on one is raised on all, so that none waits for it."""
    if is_alone():
        return [work()]
    outcome: dict[str, Any]
    try:
        outcome = {"result": work()}
    except (UserError, OSError) as error:
        outcome = {"error": str(error) if is_lead() else f"Process {jax.process_index()}: {error}"}
    outcomes = _exchange(outcome)
    if errors := [each["error"] for each in outcomes if "error" in each]:
        raise UserError(errors[0])
    return [each["result"] for each in outcomes]


def from_lead(work: Callable[[], T]) -> T:
    """The result of work that the lead alone does, while the others wait."""
    return from_each(lambda: [work()] if is_lead() else [])[0][0]


def on_each(work: Callable[[], T]) -> T:
    """This host's own result, once all have done the work."""
    own: list[T] = []
    from_each(lambda: own.append(work()))
    return own[0]


def on_lead(work: Callable[[], object]) -> None:
    on_each(lambda: is_lead() and work())


def in_shares(work: Callable[[range], np.ndarray], count: int) -> np.ndarray:
    """A float32 row for each of `count` items, of which each host works on its own run."""
    if is_alone():
        return work(range(count))
    start, stop = (count * (jax.process_index() + n) // jax.process_count() for n in (0, 1))
    shares: list[list] = from_each(
        lambda: work(range(start, stop)).tolist() if stop > start else []
    )
    return np.array([row for share in shares for row in share], np.float32)


def _exchange(value: T) -> list[T]:
    message = np.frombuffer(json.dumps(value).encode(), np.uint8)
    longest = int(process_allgather(np.int32(len(message))).max())
    size = max(1 << longest.bit_length(), 1024)  # Each new size is compiled.
    messages = process_allgather(np.pad(message, (0, size - len(message))))
    return [json.loads(row.tobytes().rstrip(b"\0")) for row in messages]
