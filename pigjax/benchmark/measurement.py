"""A benchmark's result, which is one line of a result file."""

import dataclasses
import json
import statistics
import typing
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pigjax.errors import UserError

TASKS = ("train_step", "train", "predict")
MAX_FILE_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class Measurement:
    task: str
    model: str
    view: str  # Frames x height x width; in `predict`, after the number of views.
    mode: str = ""  # Of `train`: device or stream. Of `predict`: exact or one_pass.
    implementation: str = "pigjax"
    data: str = "random"
    batch_size: int | None = None
    precision: str = ""
    devices: int | None = None

    clips_per_s: float | None = None  # The median of the rounds.
    slowest: float | None = None
    fastest: float | None = None
    rounds: int | None = None
    compile_s: float | None = None
    start_s: float | None = None  # From the start of the process until it launches a step.
    peak_memory_bytes: int | None = None  # On one device.
    host_memory_bytes: int | None = None
    model_flops_per_s: float | None = None
    matmul_flops_per_s: float | None = None  # Of all the devices.
    matmul_share: float | None = None
    scaling_efficiency: float | None = None
    error: str | None = None

    card: str = ""
    driver: str = ""
    cores: int | None = None
    versions: str = ""

    def with_rates(self, rates: Sequence[float]) -> "Measurement":
        return dataclasses.replace(
            self,
            clips_per_s=statistics.median(rates),
            slowest=min(rates),
            fastest=max(rates),
            rounds=len(rates),
        )

    def with_scaling(self, others: Iterable["Measurement"]) -> "Measurement":
        """Relates the rate to that of the same batch on one device, if that is among `others`."""
        alone = [m.clips_per_s for m in others if m.devices == 1 and m._work == self._work]
        if not (self.clips_per_s and self.devices and alone and alone[-1]):
            return self
        efficiency = self.clips_per_s / (self.devices * alone[-1])
        return dataclasses.replace(self, scaling_efficiency=efficiency)

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @property
    def _work(self) -> tuple:
        batch_size = None if self.task == "predict" else self.batch_size  # It follows the devices.
        return self.task, self.mode, self.precision, batch_size


def read_measurements(path: Path) -> Iterator[Measurement]:
    """The lines of a result file. Keys that a later pigjax adds are passed over."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, so it is not a result file.")
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            if line.strip():
                yield _from_json(json.loads(line))
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{path}, line {number}, is not a result of `pigjax benchmark --json`: {error}."
            ) from None


def _from_json(stored: Any) -> Measurement:
    if not (isinstance(stored, dict) and stored.get("task") in TASKS):
        raise ValueError("it names no task")
    known = {}
    for field in dataclasses.fields(Measurement):
        if field.name in stored:
            value, kinds = stored[field.name], typing.get_args(field.type) or (field.type,)
            is_of_kind = type(value) in kinds or (type(value) is int and float in kinds)
            if not is_of_kind or (isinstance(value, int | float) and not 0 <= value < 1e30):
                raise ValueError(f"its {field.name} is {value!r}")
            known[field.name] = value
    result = Measurement(**known)
    if not (result.error or (result.clips_per_s and result.slowest and result.fastest)):
        raise ValueError("it has neither a rate nor an error")
    return result
