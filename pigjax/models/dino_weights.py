"""DINOv2-small's published weights, in the form that our encoder has."""

from pathlib import Path

import jax
import numpy as np

from pigjax.errors import UserError
from pigjax.models import pretrained
from pigjax.models.dino import PATCH
from pigjax.models.tensors import TensorError, Tree, by_name, check_tensors, read_tensors

MODEL, SOURCE, REPOSITORY = "dino_motion", "dinov2", "facebook/dinov2-small"

_LAYERS = {  # The file's name for each of a block's layers, and for the scale that follows it.
    "norm1": ("norm1", ""),
    "norm2": ("norm2", ""),
    "query": ("attention.attention.query", ""),
    "key": ("attention.attention.key", ""),
    "value": ("attention.attention.value", ""),
    "mixed": ("attention.output.dense", "layer_scale1"),
    "widen": ("mlp.fc1", ""),
    "narrow": ("mlp.fc2", "layer_scale2"),
}


def load(source: str, shapes: Tree) -> Tree:
    """An encoder's parameters, from "dinov2" or from the published file or its folder."""
    path = Path(source).expanduser()
    if source == SOURCE:
        path = pretrained.download(REPOSITORY, "DINOv2's weights")
    file, wanted = path / pretrained.FILE if path.is_dir() else path, by_name((shapes,))
    try:
        tensors = _converted(read_tensors(file), len(shapes["blocks"]))
        check_tensors(tensors, {name: leaf.shape for name, leaf in wanted.items()})
    except (TensorError, KeyError, ValueError) as error:
        cause = f"it lacks tensor {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{file} does not hold the weights of DINOv2-small: {cause}. "
            f"{pretrained.way_out(REPOSITORY)}"
        ) from error
    leaves = [np.ascontiguousarray(tensors[name], np.float32) for name in wanted]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


def _converted(file: dict[str, np.ndarray], depth: int) -> dict[str, np.ndarray]:
    # The first layer takes over the copying of grey to three channels, and their normalisation.
    mean, std = map(np.array, pretrained.IMAGENET)
    embed = "embeddings.patch_embeddings.projection"
    kernel = file[f"{embed}.weight"].reshape(-1, 3, PATCH * PATCH) / std[:, None]
    [positions] = file["embeddings.position_embeddings"]
    side = round((len(positions) - 1) ** 0.5)
    tensors = {
        "embed.kernel": kernel.sum(1).T,
        "embed.bias": file[f"{embed}.bias"] - kernel.sum(2) @ mean,
        "first_token": file["embeddings.cls_token"][0] + positions[0],
        "positions": positions[1:].reshape(side, side, -1),
        "norm.scale": file["layernorm.weight"],
        "norm.bias": file["layernorm.bias"],
    }
    for number in range(depth):
        ours, theirs = f"blocks.{number}", f"encoder.layer.{number}"
        for layer, (name, scaling) in _LAYERS.items():
            scale = file[f"{theirs}.{scaling}.lambda1"] if scaling else 1
            weight = "scale" if layer.startswith("norm") else "kernel"
            tensors[f"{ours}.{layer}.{weight}"] = file[f"{theirs}.{name}.weight"].T * scale
            tensors[f"{ours}.{layer}.bias"] = file[f"{theirs}.{name}.bias"] * scale
    return tensors
