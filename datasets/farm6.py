"""The six-class farm set of the TSML paper, from a local copy."""

from pigjax.data.builder import ClipBuilder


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
