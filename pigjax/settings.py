"""Turns a config into the plain, checked values that the rest of pigjax takes."""

import difflib
import importlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from pigjax.data.builder import Splitting
from pigjax.data.clips import first_few
from pigjax.data.preprocessing import Preprocessing
from pigjax.data.sources import Reading
from pigjax.devices import default_cache
from pigjax.errors import UserError, require
from pigjax.inference import fusion
from pigjax.models.dino import PATCH
from pigjax.models.motion import LEAST_FIELDS
from pigjax.models.network import JOINT, Network
from pigjax.storage.description import Description
from pigjax.training.job import Job
from pigjax.training.recipe import Recipe
from pigjax.training.start import Start

METHODS = ("recommended", "pmbscn", "tsml")
# These may change when a run is resumed. The clips themselves stand in for their path.
_FREE = (
    "cache_dir",
    "data.path",
    "data.videos",
    "data.tracks",
    "data.feed",
    "train.checkpoint_every_s",
)


def check(config: ConfigDict) -> None:
    """Refuses wrong settings before any video is read."""
    _check_keys(config)
    checked = job(config, classes=["any"])
    checked.start.check_files(checked.description)


def _check_keys(config: ConfigDict) -> None:
    """A config file of the user's own must have just the keys of its method's shipped one."""
    method = config.get("method")
    require(method in METHODS, "method", method, " or ".join(METHODS))
    known = _flat(importlib.import_module(f"pigjax.configs.{method}").get_config()).keys()
    given = _flat(config)
    if unknown := sorted(given.keys() - known):
        close = difflib.get_close_matches(unknown[0], known, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UserError(f"The config sets {unknown[0]}, which is not a setting of {method}.{hint}")
    if missing := sorted(known - given.keys()):
        raise UserError(f"The config lacks {first_few(missing)}. Start from the shipped one.")
    for name, value in given.items():
        numbers = [n for n in np.ravel([value]) if isinstance(n, float)]
        require(all(np.isfinite(numbers)), name, value, "finite")


def cache_dir(config: ConfigDict) -> Path:
    return Path(config.cache_dir or default_cache()).expanduser().absolute()


def preprocessing(config: ConfigDict) -> Preprocessing:
    data, flow_stack = config.data, 0
    if _streams(config) == [JOINT]:
        stack, side = data.flow_stack, data.short_side
        require(LEAST_FIELDS <= stack <= 64, "data.flow_stack", stack, f"from {LEAST_FIELDS} to 64")
        require(side % PATCH == 0, "data.short_side", side, f"a multiple of {PATCH}")
        plain = [0.0] * 3, [1.0] * 3  # The encoder normalises for itself.
        return Preprocessing(data.frames, data.frame_rate, side, side, *plain, stack, moments=True)
    if "flow" in _streams(config):
        flow_stack = data.flow_stack
        require(1 <= flow_stack <= 64, "data.flow_stack", flow_stack, "from 1 to 64")
    mean, std = start(config).normalisation(_students(config)) or (data.mean, data.std)
    return Preprocessing(
        data.frames,
        data.frame_rate,
        data.short_side,
        data.crop_size,
        mean,
        std,
        flow_stack,
        data.crop_at_test,
    )


def reading(config: ConfigDict) -> Reading:
    return Reading(config.data.labels, config.data.tracks, config.data.videos, config.data.fps)


def description(config: ConfigDict, classes: list[str], single_animal: bool = False) -> Description:
    streams = _streams(config)
    weights = fusion.even(0, len(streams)).stream_weights
    return Description(
        config.method,
        _students(config),
        streams,
        weights,
        classes,
        preprocessing(config),
        single_animal=single_animal or config.data.single_animal,
        **({"crops": 1} | config.test.to_dict()),
    )


def job(config: ConfigDict, classes: list[str], single_animal: bool = False) -> Job:
    return Job(
        description(config, classes, single_animal),
        Recipe(**config.train),
        config.model.get("dropout", 0.0),
        _checked_seed(config.seed, "seed"),
        start(config),
        config.precision,
        config.data.get("feed", "auto"),
    )


def start(config: ConfigDict) -> Start:
    return Start(config.model.weights)


def _students(config: ConfigDict) -> list[str]:
    name, peer = config.model.name, config.model.get("peer", "none")
    students = {"none": [name], "twin": [name, name]}.get(peer.lower(), [name, peer])
    Network(students, 0, _streams(config))  # It checks the names before weights are sought.
    return students


def _streams(config: ConfigDict) -> list[str]:
    if config.method == "recommended":
        return [JOINT]
    names = config.model.get("streams", "rgb").lower().split(",")
    return sorted((name.strip() for name in names), reverse=True)  # RGB comes first.


def splitting(config: ConfigDict) -> Splitting:
    data = config.data
    seed = _checked_seed(data.split_seed, "data.split_seed")
    require(
        data.folds == 0 or 2 <= data.folds <= 1000, "data.folds", data.folds, "0, or from 2 to 1000"
    )
    shares = data.test_share, data.validation_share
    return Splitting(
        *shares, seed, data.split_by_group, data.partition, data.folds, start(config).learnt
    )


def _checked_seed(seed: int, name: str) -> int:
    require(0 <= seed < 2**32, name, seed, f"from 0 to {2**32 - 1}")
    return seed


def decisive(config: ConfigDict) -> dict[str, Any]:
    """The settings that decide a run's result, by dotted name."""
    chosen = {name: value for name, value in _flat(config).items() if name not in _FREE}
    parent = start(config).parent  # Known by its content, as the clips are.
    return chosen | ({"model.weights": f"sha256:{parent.digest}"} if parent else {})


def _flat(config: ConfigDict) -> dict[str, Any]:
    return flatten_dict(json.loads(config.to_json()), sep=".")  # As it reads back from run.json.
