"""ImageNet weights for the 2D backbones, read from the safetensors files that timm publishes."""

import re
from pathlib import Path

import jax
import numpy as np

from pigjax.errors import UserError
from pigjax.models import vgg
from pigjax.models.tensors import TensorError, Tree, by_name, check_tensors, read_tensors

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenetv2": "timm/mobilenetv2_100.ra_in1k",
    "vgg16": "timm/vgg16.tv_in1k",
}
FILE = "model.safetensors"
# The mean and standard deviation of red, green and blue, from 0 to 1, that each was trained with.
NORMALISATION = dict.fromkeys(REPOSITORIES, ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))


def locate(name: str, source: str) -> Path:
    """The file of a model's weights. `source` is "imagenet", a file, or a folder of such files."""
    if name not in REPOSITORIES:
        raise UserError(
            f"model.weights is {source!r}, but {name} has no published weights. Set "
            f"model.weights to 'random', or choose from {', '.join(REPOSITORIES)}."
        )
    if source == "imagenet":
        return _download(name)
    path = Path(source).expanduser()
    if path.is_dir():
        path /= f"{name}.safetensors"
    if not path.is_file():
        raise UserError(
            f"{path}: no such file. Set model.weights to 'imagenet', to a .safetensors file, "
            f"or to a folder that holds {name}.safetensors."
        )
    return path


def _download(name: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORIES[name], FILE), str):
        return Path(cached)
    # The environment variable would come too late if the client has been imported before.
    disabled, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        return Path(hf_hub_download(REPOSITORIES[name], FILE, token=False))
    except Exception as error:  # Its transports' errors share no narrower class.
        raise UserError(
            f"The ImageNet weights of {name} are not in the Hugging Face cache, and downloading "
            f"them failed: {error.__cause__ or error}\n{_way_out(name)}"
        ) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = disabled


def _way_out(name: str) -> str:
    address = f"https://huggingface.co/{REPOSITORIES[name]}"
    return f"Set model.weights to the path of a whole copy of {FILE} from {address}."


def load(
    name: str, source: str, params: Tree, stats: Tree, *, with_head: bool = False
) -> tuple[Tree, Tree]:
    """A fresh model's parameters and statistics, with the file's values in place of theirs.

    The head stays as it is, unless `with_head` asks for that of the 1,000 ImageNet classes.
    """
    file, fresh = locate(name, source), by_name((params, stats))
    keys = {path: _published_name(name, path) for path in fresh}
    taken = [path for path in fresh if with_head or not path.startswith("head.")]
    shapes = {keys[path]: _published_shape(keys[path], fresh[path].shape) for path in taken}
    try:
        tensors = {k: v for k, v in read_tensors(file).items() if "num_batches_tracked" not in k}
        check_tensors(tensors, dict.fromkeys(keys.values()) | shapes)
    except TensorError as error:
        raise UserError(
            f"{file} does not hold the weights of {name}: {error}. {_way_out(name)}"
        ) from error
    for path in taken:
        tensor = tensors[keys[path]].astype(np.float32, copy=False)
        fresh[path] = _converted(tensor, fresh[path].shape)
    return jax.tree.unflatten(jax.tree.structure((params, stats)), map(np.asarray, fresh.values()))


FIRST_KERNELS = ("conv1.weight", "conv_stem.weight", "features.0.weight")


def _published_shape(key: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """PyTorch keeps kernels as [C_out, C_in, kh, kw], and matrices as [C_out, C_in]."""
    if len(shape) < 5:
        return shape[::-1]
    outputs, rows, columns, _, inputs = shape
    return outputs, 3 if key in FIRST_KERNELS else inputs, rows, columns


def _converted(tensor: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if tensor.ndim < 4:
        return tensor.T
    kernel, inputs = tensor.transpose(0, 2, 3, 1)[:, :, :, None], shape[-1]
    if kernel.shape[-1] == inputs:
        return kernel
    # Other channels than RGB share the response to grey, so the next layer sees its usual scale.
    return np.repeat(kernel.sum(-1, keepdims=True) / inputs, inputs, axis=-1)


LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def _published_name(name: str, path: str) -> str:
    """What the file calls the array at a path such as "stages.0.layers.1.first.norm.scale"."""
    *modules, leaf = path.split(".")
    place = [int(part) for part in modules if part.isdigit()]  # Stage and block, if it is in one.
    layer = [part for part in modules if not re.fullmatch(r"\d+|conv|norm", part)][-1]
    family = {"mobilenetv2": _mobilenet_names, "vgg16": _vgg_names}.get(name, _resnet_names)
    return f"{family(*place)[layer]['norm' in modules]}.{LEAVES[leaf]}"


Names = dict[str, tuple[str, ...]]  # For each layer, the file's name for it and for its norm.


def _resnet_names(*place: int) -> Names:
    if not place:
        return {"first": ("conv1", "bn1"), "head": ("fc",)}
    block = f"layer{place[0] + 1}.{place[1]}"
    return {
        "first": (f"{block}.conv1", f"{block}.bn1"),
        "second": (f"{block}.conv2", f"{block}.bn2"),
        "third": (f"{block}.conv3", f"{block}.bn3"),
        "shortcut": (f"{block}.downsample.0", f"{block}.downsample.1"),
    }


def _mobilenet_names(*place: int) -> Names:
    if not place:
        return {"stem": ("conv_stem", "bn1"), "last": ("conv_head", "bn2"), "head": ("classifier",)}
    block = f"blocks.{place[0]}.{place[1]}"
    # The first stage does not widen, and the file counts its layers differently.
    layers = {"depthwise": "dw", "narrow": "pw"}
    if place[0]:
        layers = {"widen": "pw", "depthwise": "dw", "narrow": "pwl"}
    return {
        layer: (f"{block}.conv_{suffix}", f"{block}.bn{number}")
        for number, (layer, suffix) in enumerate(layers.items(), start=1)
    }


def _vgg_names(*place: int) -> Names:
    if not place:
        return {"fc6": ("pre_logits.fc1",), "fc7": ("pre_logits.fc2",), "head": ("head.fc",)}
    # The file numbers the ReLUs and poolings too.
    before = sum(2 * depth + 1 for _, depth in vgg.STAGES[: place[0]])
    return {"layers": (f"features.{before + 2 * place[1]}",)}
