"""All that is needed, beside the weights, to use a stored model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pigjax.data.preprocessing import Preprocessing
from pigjax.errors import UserError, require
from pigjax.models.network import Network

FORMAT_VERSION = 1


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

    def __post_init__(self) -> None:
        for name, count in (("windows", self.windows), ("crops", self.crops)):
            require(1 <= count <= 1000, f"test.{name}", count, "from 1 to 1000")

    @property
    def has_choices(self) -> bool:
        """Whether there are students to pick from, or streams to weigh."""
        return len(self.students) * len(self.streams) > 1

    @property
    def title(self) -> str:
        if self.students[0].startswith(self.method):
            return self.students[0]
        return "-".join(
            [self.method, *self.students, *(self.streams if len(self.streams) == 1 else ())]
        )

    def network(self, dropout: float = 0.0) -> Network:
        channels = self.preprocessing.channels
        return Network(self.students, len(self.classes), self.streams, channels, dropout)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any], source: Path) -> "Description":
        check_version(stored, source)
        fields = {field.name: stored[field.name] for field in dataclasses.fields(cls)}
        fields["preprocessing"] = Preprocessing(**stored["preprocessing"])
        return cls(**fields)


def check_version(stored: dict[str, Any], source: Path) -> None:
    if (version := stored["format_version"]) != FORMAT_VERSION:
        raise UserError(
            f"{source} has format version {version}, and this pigjax reads version "
            f"{FORMAT_VERSION}. Upgrade pigjax."
        )
