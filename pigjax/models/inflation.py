"""Starts a video network from a 2D ResNet, so that at first it treats each frame as that would."""

import re

import jax
import numpy as np

from pigjax.models.norm import EPSILON
from pigjax.models.tensors import Tree, by_name

# The ResNet whose shapes each network, or its slow pathway, has.
DONORS = {
    "r3d18": "resnet18",
    "r3d34": "resnet34",
    "mc4": "resnet18",
    "rmc4": "resnet18",
    "pmbscn_half": "resnet34",
    "slowfast50": "resnet50",
}
_FIRST_SHORTCUT = "levels.0.slow.layers.0.shortcut"


def inflate(donor: tuple[Tree, Tree], fresh: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
    """Fresh parameters and statistics, with the donor's in place of all but the head's."""
    tensors, has_pathways = by_name(fresh), "slow_stem" in fresh[0]
    given = {
        _in_slow_pathway(path) if has_pathways else path: tensor
        for path, tensor in by_name(donor).items()
        if not path.startswith("head.")
    }
    if has_pathways and f"{_FIRST_SHORTCUT}.conv.kernel" not in given:
        given |= _identity(given["slow_stem.first.norm.scale"], given["slow_stem.first.norm.bias"])
    tensors |= {path: _padded(tensor, tensors[path].shape) for path, tensor in given.items()}
    return jax.tree.unflatten(jax.tree.structure(fresh), tensors.values())


def _in_slow_pathway(path: str) -> str:
    return re.sub(r"^stages\.(\d+)", r"levels.\1.slow", re.sub("^stem", "slow_stem", path))


def _padded(tensor: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A 2D kernel becomes the central frame's. Other frames and lateral inputs start at zero."""
    if tensor.ndim < 5:
        return tensor
    frames, laterals = shape[3] // 2, shape[4] - tensor.shape[4]
    return np.pad(tensor, [(0, 0), (0, 0), (0, 0), (frames, frames), (0, laterals)])


def _identity(scale: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
    """A projection that changes nothing, where the ResNet has none and laterals need one.

    In training, batch norm takes out the stem's mean and spread. Both are put back, as estimated
    from the stem's own scale and bias: pooling lifts a channel by about its spread.
    """
    spread = np.abs(scale) + 2 * np.sqrt(np.float32(EPSILON))
    mean = np.maximum(bias + spread, 0)
    parts = {
        "conv.kernel": np.eye(len(scale), dtype=np.float32)[:, None, None, None],
        "norm.scale": spread,
        "norm.bias": mean,
        "norm.mean": mean,
        "norm.var": spread**2 - EPSILON,
    }
    return {f"{_FIRST_SHORTCUT}.{name}": part for name, part in parts.items()}
