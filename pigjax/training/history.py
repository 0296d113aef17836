"""What a run has measured so far. It is saved in checkpoints, so a resumed run continues it."""

import dataclasses
import math
import statistics

from pigjax.errors import DivergenceError
from pigjax.inference.metrics import Validation

Row = dict[str, float]


@dataclasses.dataclass
class History:
    epochs: list[Row] = dataclasses.field(default_factory=list)
    # Of each step of the epoch under way.
    losses: list[float] = dataclasses.field(default_factory=list)
    top1s: list[float] = dataclasses.field(default_factory=list)

    def add_step(self, loss: float, top1: float) -> None:
        self.losses.append(loss)
        self.top1s.append(top1)
        if not math.isfinite(loss):
            raise self.divergence(f"The loss became {loss}")

    def end_epoch(self, **more: float) -> Row:
        row = {
            "epoch": len(self.epochs) + 1,
            "train_loss": statistics.fmean(self.losses),
            "train_top1": statistics.fmean(self.top1s),
            **more,
        }
        self.epochs.append(row)
        self.losses, self.top1s = [], []
        return row

    @property
    def best_epoch(self) -> int:
        """By validation top-1 and then loss; with no validation, the latest."""
        validated = [row for row in self.epochs if "validation_top1" in row]
        if not validated:
            return len(self.epochs)
        best = min(
            validated,
            key=lambda row: Validation(row["validation_loss"], row["validation_top1"]).rank,
        )
        return int(best["epoch"])

    def divergence(self, symptom: str) -> DivergenceError:
        return DivergenceError(
            f"{symptom} in epoch {len(self.epochs) + 1}, so training stopped; any earlier "
            "checkpoint is kept. The usual cause is too high a train.learning_rate."
        )
