"""Any user's clips."""

from pigjax.data.builder import ClipBuilder


class Builder(ClipBuilder):
    name = "clips"
    DESCRIPTION = "Labelled clips, from a folder for each class or from a clip table."
