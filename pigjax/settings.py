"""Turns a config into the plain, checked values that the rest of pigjax takes."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from pigjax.data.builder import Splitting
from pigjax.data.decoding import Sampling
from pigjax.data.preprocessing import Preprocessing
from pigjax.errors import require

# These may change when a run is resumed. The clips themselves stand in for their path.
_FREE = ("cache_dir", "data.path", "train.checkpoint_every_s")


def cache_dir(config: ConfigDict) -> Path:
    chosen = config.cache_dir or os.environ.get("PIGJAX_CACHE") or "~/.cache/pigjax"
    return Path(chosen).expanduser().absolute()


def preprocessing(config: ConfigDict) -> Preprocessing:
    return Preprocessing(*(config.data[field.name] for field in dataclasses.fields(Preprocessing)))


def sampling(config: ConfigDict) -> Sampling:
    return Sampling(config.data.frame_rate, config.data.short_side, config.data.fps)


def splitting(config: ConfigDict) -> Splitting:
    data = config.data
    seed = checked_seed(data.split_seed, "data.split_seed")
    return Splitting(
        data.test_share, data.validation_share, seed, data.split_by_group, data.partition
    )


def checked_seed(seed: int, name: str) -> int:
    require(0 <= seed < 2**32, name, seed, f"from 0 to {2**32 - 1}")
    return seed


def decisive(config: ConfigDict) -> dict[str, Any]:
    """The settings that decide a run's result, by dotted name."""
    flat = flatten_dict(config.to_dict(), sep=".")
    return {name: value for name, value in flat.items() if name not in _FREE}
