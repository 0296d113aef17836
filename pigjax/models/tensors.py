"""Weights as named tensors in a file, which must hold exactly those that a model has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

Tree = Any  # Nested dicts of arrays, keyed as the model's modules are.


class TensorError(Exception):
    """Why a file does not hold the weights that were asked for."""


def by_name(trees: tuple[Tree, ...]) -> dict[str, Any]:
    """The leaves of parameters and statistics in their order, by paths such as `head.bias`."""
    return {
        jax.tree_util.keystr(path[1:], simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(trees)
    }


def read_tensors(file: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(file)
    except FileNotFoundError:
        raise TensorError("there is no such file") from None
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise TensorError(f"it is cut short, damaged or unreadable ({error})") from error


def check_tensors(tensors: Mapping[str, np.ndarray], shapes: Mapping[str, tuple | None]) -> None:
    """Each name must be there, and no other. A shape of None stands for any."""
    missing, surplus = shapes.keys() - tensors.keys(), tensors.keys() - shapes.keys()
    for problem, names in (("lacks", missing), ("has a surplus", surplus)):
        if names:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            raise TensorError(f"it {problem} tensor {min(names)}{more}")
    for name, shape in shapes.items():
        if shape not in (None, tensors[name].shape):
            raise TensorError(f"{name} has shape {tensors[name].shape}, not {shape}")
        if not np.isfinite(tensors[name]).all():
            raise TensorError(f"{name} holds values that are not finite")
