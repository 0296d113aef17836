"""Cut-down copies of the papers' networks, with which a laptop can run every experiment."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol, Self, TypeVar

SUFFIX = "_mini"


class Reducible(Protocol):
    def mini(self) -> Self: ...


Architecture = TypeVar("Architecture", bound=Reducible)


def with_minis(architectures: Mapping[str, Architecture]) -> dict[str, Architecture]:
    minis = {name + SUFFIX: shape.mini() for name, shape in architectures.items()}
    return {**architectures, **minis}


def shallow(depths: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.ceil(depth / 3) for depth in depths)


def narrow(widths: Sequence[int]) -> tuple[int, ...]:
    return tuple(max(width // 4, 8) for width in widths)
