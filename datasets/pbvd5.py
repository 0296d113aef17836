"""PBVD-5, the dataset of the PMB-SCN paper, from a local copy."""

from collections.abc import Sequence
from dataclasses import replace

from pigjax.data.builder import ClipBuilder, Splitting
from pigjax.data.clips import Clip, shares_footage
from pigjax.data.splits import Split, hold_out
from pigjax.errors import require

_CLIPS = 1000  # In the paper. A copy of another size is split in the same proportions.


class Builder(ClipBuilder):
    name = "pbvd5"
    DESCRIPTION = (
        "1,000 clips of single pigs in three pens, 200 of each behaviour, and 123 clips of three "
        "behaviours in a new pen. It is not published, so this reads a local copy."
    )
    CITATION = """@article{pmbscn,
  title = {A Spatiotemporal Convolutional Network for Multi-Behavior Recognition of Pigs}
}"""
    SINGLE_ANIMAL = True
    CLASSES = ("feeding", "lying", "motoring", "mounting", "scratching")

    def assign(self, clips: Sequence[Clip], splitting: Splitting) -> Split:
        """The paper's partition (a) or (c), unless the copy has splits, or groups to hold out."""
        partition = splitting.partition
        require(partition in ("a", "c"), "data.partition", partition, "'a' or 'c'")
        new_pen = [clip for clip in clips if clip.split == "new_pen"]
        same_pens = [clip for clip in clips if clip.split != "new_pen"]
        is_given = any(clip.split or (clip.group and splitting.by_group) for clip in same_pens)
        if is_given or shares_footage(clips, splitting.learnt):
            return super().assign(clips, splitting)

        def take(pool: list[Clip], count: int, stratified: bool = True) -> tuple[list, list]:
            count = round(count * len(same_pens) / _CLIPS)
            return hold_out(pool, count, seed=splitting.seed, stratified=stratified, by_group=False)

        rest, test = take(same_pens, 211, stratified=False)
        if partition == "c":  # For choosing a model, so it leaves out (a)'s test clips.
            rest, test = take(rest, 130)
        train, validation = take(rest, 157 if partition == "a" else 130)
        parts = {"train": train, "validation": validation, "test": test}
        given = [replace(clip, split=split) for split, part in parts.items() for clip in part]
        split = super().assign(given + new_pen, splitting)
        return replace(split, kind=f"the paper's partition ({partition}), clips held out at random")
