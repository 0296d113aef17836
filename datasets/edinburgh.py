"""The Edinburgh pig behaviour dataset, from a local copy.

This builder was written from a description of the format, without an original file.
"""

from pigjax.data.builder import ClipBuilder


class Builder(ClipBuilder):
    name = "edinburgh_pigs"
    DESCRIPTION = (
        "Crops of single pigs, from the annotated sequences of the Edinburgh Pig Behavior Video "
        "Dataset. Its authors labelled each pig's box and behaviour."
    )
    CITATION = """@inproceedings{bergamini2021,
  title = {Extracting Accurate Long-Term Behavior Changes from a Large Pig Dataset},
  author = {Bergamini, Luca and others},
  year = {2021}
}"""
    SINGLE_ANIMAL = True
