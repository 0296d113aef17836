"""The six-class farm set of the TSML paper, from a local copy."""

import dataclasses
from collections.abc import Sequence

from pigjax.data.builder import ClipBuilder, Splitting
from pigjax.data.clips import Clip
from pigjax.data.splits import Split


class Builder(ClipBuilder):
    name = "farm6"
    DESCRIPTION = (
        "3,606 clips of fattening pigs in six barns, about 600 of each behaviour. The paper tests "
        "on 720 of them. It is not published, so this reads a local copy."
    )
    CITATION = """@article{tsml,
  title = {TSML: A New Pig Behavior Recognition Method Based on Two-Stream Mutual Learning Network}
}"""
    CLASSES = ("drinking", "eating", "fighting", "investigating", "lying", "walking")

    def assign(self, clips: Sequence[Clip], splitting: Splitting) -> Split:
        return super().assign(clips, dataclasses.replace(splitting, test_share=720 / 3606))
