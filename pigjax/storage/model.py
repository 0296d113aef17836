"""A trained model as a folder of safetensors and JSON: a run's own, and every export."""

import dataclasses
import json
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from pigjax.data.clips import TESTED_SPLITS, Clip
from pigjax.errors import UserError
from pigjax.files import sha256_of, whole, write_json
from pigjax.models.network import Weights
from pigjax.models.tensors import TensorError, by_name, check_tensors, read_tensors
from pigjax.storage.description import Description
from pigjax.storage.run import RunFolder

DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What a model was trained and tested on."""

    scores: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # By tested split.
    data: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    clips: Sequence[Clip] = ()  # With those learnt by any model that it started from.

    @property
    def learnt(self) -> list[Clip]:
        """The clips that it was trained or chosen on."""
        return [clip for clip in self.clips if clip.split not in TESTED_SPLITS]


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """A model's folder, of which only the description has been read."""

    folder: Path
    description: Description
    provenance: Provenance
    digest: str  # Of the weights' file.

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "StoredModel":
        """From a run's folder or an export."""
        model = cls.open_any(path)
        if not model.provenance.data:
            raise UserError(f"{path} holds a run's untested students. Give the run's own folder.")
        return model

    @classmethod
    def open_any(cls, path: str | os.PathLike[str]) -> "StoredModel":
        """Also a run's students, which are not yet fused and know nothing of their clips."""
        if (folder := model_folder(Path(path))) is None:
            raise UserError(f"{path} {_why_no_model(Path(path).expanduser())}.")
        file = folder / DESCRIPTION
        try:
            stored = json.loads(file.read_bytes())
            description = Description.from_json(stored, file)
            clips = [_clip_from(row) for row in stored["clips"]]
            provenance = Provenance(dict(stored["scores"]), dict(stored["data"]), clips)
            return cls(folder, description, provenance, stored["weights_sha256"])
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UserError(f"{file} is damaged, or not from pigjax: {cause}.") from None

    def read_weights(self) -> Weights:
        """All of them, as they were written, or an error."""
        file, shapes = self.folder / WEIGHTS, self.description.network().shapes
        wanted = {name: leaf.shape for name, leaf in by_name(shapes).items()}
        try:
            check_tensors(tensors := read_tensors(file), wanted)
            if sha256_of(file) != self.digest:
                raise TensorError(f"it has been altered, as its checksum in {DESCRIPTION} shows")
        except TensorError as error:
            raise UserError(f"{file} does not hold this model's weights: {error}.") from error
        return jax.tree.unflatten(jax.tree.structure(shapes), [tensors[name] for name in wanted])


def model_folder(path: Path) -> Path | None:
    """Where the model of a run or an export lies, if the path is either."""
    run = RunFolder(path)
    return next((place for place in (run.path, run.model) if (place / DESCRIPTION).is_file()), None)


def write_model(
    folder: Path, weights: Weights, description: Description, provenance: Provenance
) -> None:
    tensors = {name: np.ascontiguousarray(leaf) for name, leaf in by_name(weights).items()}
    with whole(folder) as partial:
        partial.mkdir()
        try:
            safetensors.numpy.save_file(tensors, partial / WEIGHTS)
        except safetensors.SafetensorError as error:
            raise UserError(f"{folder / WEIGHTS} cannot be written: {error}") from error
        stored = description.to_json() | {
            "weights_sha256": sha256_of(partial / WEIGHTS),
            "scores": provenance.scores,
            "data": provenance.data,
            "clips": [_row_of(clip) for clip in provenance.clips],
        }
        write_json(stored, partial / DESCRIPTION)
        shutil.copymode(partial / DESCRIPTION, partial / WEIGHTS)  # safetensors ignores the umask.


def _why_no_model(path: Path) -> str:
    if not path.exists():
        return "does not exist. Give the folder of a finished run, or an export"
    if RunFolder(path).identity.exists():
        return "holds no trained model yet. Run its training command again to finish it"
    return f"holds no trained model. Give the folder of a finished run, or one with {DESCRIPTION}"


def _row_of(clip: Clip) -> dict[str, Any]:
    return {
        "path": clip.name,
        "label": clip.label,
        "start_s": clip.start_s,
        "stop_s": clip.stop_s if clip.stop_s < math.inf else None,
        "group": clip.group,
        "split": clip.split,
        "sha256": clip.digest,
    }


def _clip_from(row: dict[str, Any]) -> Clip:
    span = float(row["start_s"]), float(row["stop_s"] or math.inf)
    name = row["path"]
    return Clip(Path(name), name, row["label"], *span, row["group"], row["split"], row["sha256"])
