"""All that is needed, beside the weights, to use a stored model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pigjax.data.flow import MAX_SPEED
from pigjax.data.preprocessing import Preprocessing
from pigjax.errors import UserError, require
from pigjax.models.network import Network

FORMAT_VERSION = 1
TEMPERATURES = (0.1, 10.0)  # The least and the most.


@dataclasses.dataclass(frozen=True)
class Description:
    method: str
    students: Sequence[str]  # Each one's name in the catalogue. A deployed model has one.
    streams: Sequence[str]
    stream_weights: Sequence[float]  # Of each stream's probabilities in a prediction.
    classes: list[str]  # In the order of the logits.
    preprocessing: Preprocessing
    windows: int  # A clip is tested as windows x crops views.
    crops: int
    one_pass: bool = False  # Whether views that overlap share one pass of the network.
    temperature: float = 1.0  # That each view's logits are divided by, once its streams are fused.
    single_animal: bool = False  # Whether it learnt from crops of one animal.

    def __post_init__(self) -> None:
        for name, count in (("windows", self.windows), ("crops", self.crops)):
            require(1 <= count <= 1000, f"test.{name}", count, "from 1 to 1000")
        low, high = TEMPERATURES
        require(
            low <= self.temperature <= high, "temperature", self.temperature, f"{low} to {high}"
        )

    @property
    def has_choices(self) -> bool:
        """Whether there are students to pick from, or streams to weigh."""
        return len(self.students) * len(self.streams) > 1

    @property
    def title(self) -> str:
        if self.method != "tsml":
            return self.students[0]
        return "-".join(
            [self.method, *self.students, *(self.streams if len(self.streams) == 1 else ())]
        )

    def network(self, dropout: float = 0.0) -> Network:
        channels = self.preprocessing.channels
        return Network(self.students, len(self.classes), self.streams, channels, dropout)

    def to_json(self) -> dict[str, Any]:
        """With `input`, which spells out for other programs what pigjax derives."""
        view = self.preprocessing
        motion = {"method": "DIS, fast preset", "max_speed": MAX_SPEED} if view.flow_stack else None
        derived = {
            "shape": view.test_shape,
            "window_s": view.span / view.frame_rate,
            "flow": motion,
        }
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self), "input": derived}

    @classmethod
    def from_json(cls, stored: dict[str, Any], source: Path) -> "Description":
        """Anything missing or of the wrong kind is a KeyError, TypeError or ValueError."""
        check_version(stored, source)
        fields = {field.name: stored[field.name] for field in dataclasses.fields(cls)}
        try:
            fields["preprocessing"] = Preprocessing(**stored["preprocessing"])
            description = cls(**fields)
            description.network()
        except UserError as error:
            raise ValueError(str(error).rstrip(".")) from None
        classes, weights = description.classes, description.stream_weights
        if len({name for name in classes if isinstance(name, str)}) < len(classes):
            raise ValueError("its classes are not different names")
        if (
            len(weights) != len(description.streams)
            or min(weights) < 0
            or abs(sum(weights) - 1) > 1e-6
        ):
            raise ValueError("its stream_weights are not a share for each stream")
        return description


def check_version(stored: dict[str, Any], source: Path) -> None:
    if (version := stored["format_version"]) != FORMAT_VERSION:
        raise UserError(
            f"{source} has format version {version!r}, and this pigjax reads version "
            f"{FORMAT_VERSION}. Upgrade pigjax."
        )
