"""The generated clips of the demonstration."""

from pigjax.data.builder import ClipBuilder


class Builder(ClipBuilder):
    name = "synthetic_pens"
    DESCRIPTION = "Synthetic clips of drawn pigs in drawn pens. They say nothing about real pigs."
    SYNTHETIC = True
