"""Published weights: ImageNet's from timm's files, and Kinetics' from torchvision's."""

import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from pigjax.errors import UserError
from pigjax.models import video_resnet
from pigjax.models.inflation import DONORS
from pigjax.models.published_names import published_name
from pigjax.models.tensors import TensorError, Tree, by_name, check_tensors, read_tensors

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenetv2": "timm/mobilenetv2_100.ra_in1k",
    "vgg16": "timm/vgg16.tv_in1k",
}
FILE = "model.safetensors"
SUFFIXES = (".safetensors", ".pth", ".pt")
# The mean and standard deviation of red, green and blue, from 0 to 1, in each set's training.
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
KINETICS = (0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989)


class Published(NamedTuple):
    file: Path
    model: str  # Whose weights it holds.

    @property
    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return IMAGENET if self.model in REPOSITORIES else KINETICS


def locate(name: str, source: str) -> Published:
    """A model's own weights, or those to inflate. `source` is "imagenet", a file or a folder."""
    importable = {*REPOSITORIES, *video_resnet.MODELS}
    models = [model for model in (name, DONORS.get(name, "")) if model in importable]
    if not models or (source == "imagenet" and models[-1] not in REPOSITORIES):
        raise UserError(
            f"model.weights is {source!r}, but {name} has no published weights of that kind, and "
            f"that is not a run or an export. ImageNet's fit {', '.join([*REPOSITORIES, *DONORS])}."
        )
    if source == "imagenet":
        return Published(
            download(REPOSITORIES[models[-1]], f"The ImageNet weights of {models[-1]}"), models[-1]
        )
    path = Path(source).expanduser()
    if path.is_file():
        is_own = len(models) == 1 or "conv1.weight" not in _read(Published(path, name))
        return Published(path, models[0 if is_own else -1])
    choices = [Published(path / (model + suffix), model) for model in models for suffix in SUFFIXES]
    if found := next((choice for choice in choices if choice.file.is_file()), None):
        return found
    raise UserError(
        f"{choices[0].file if path.is_dir() else path}: no such file. Set model.weights to "
        f"'imagenet', a run, an export, a file, or a folder that holds {choices[0].file.name}."
    )


def download(repository: str, what: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, FILE), str):
        return Path(cached)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # For the client's native downloader.
    # That comes too late for the client itself, which has been imported.
    disabled, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        return Path(hf_hub_download(repository, FILE, token=False))
    except Exception as error:  # Its transports' errors share no narrower class.
        raise UserError(
            f"{what} are not in the Hugging Face cache, and downloading "
            f"them failed: {error.__cause__ or error}\n{way_out(repository)}"
        ) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = disabled


def way_out(repository: str) -> str:
    address = f"https://huggingface.co/{repository}"
    return (
        f"Set model.weights to the path of a whole copy of {FILE} from {address}, "
        "or delete a damaged download."
    )


def load(
    source: Published, params: Tree, stats: Tree, *, with_head: bool = False
) -> tuple[Tree, Tree]:
    """A fresh model's parameters and statistics, with the file's values in place of theirs.

    The head stays as it is, unless `with_head` asks for the published one.
    """
    tensors, fresh = _read(source), by_name((params, stats))
    keys = {path: published_name(source.model, path) for path in fresh}
    taken = [path for path in fresh if with_head or not path.startswith("head.")]
    shapes = {keys[path]: _published_shape(source, keys[path], fresh[path].shape) for path in taken}
    try:
        check_tensors(tensors, dict.fromkeys(keys.values()) | shapes)
    except TensorError as error:
        raise _refusal(source, error) from error
    for path in taken:
        tensor = tensors[keys[path]].astype(np.float32, copy=False)
        fresh[path] = _converted(tensor, fresh[path].shape)
    return jax.tree.unflatten(jax.tree.structure((params, stats)), fresh.values())


def _read(source: Published) -> dict[str, np.ndarray]:
    try:
        is_pytorch = source.file.suffix.lower() in SUFFIXES[1:]
        tensors = _read_pytorch(source.file) if is_pytorch else read_tensors(source.file)
    except TensorError as error:
        raise _refusal(source, error) from error
    return {key: tensor for key, tensor in tensors.items() if "num_batches_tracked" not in key}


def _read_pytorch(file: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError:
        raise UserError(f"Reading {file} needs PyTorch. Install it, or give safetensors.") from None
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)  # It runs no stored code.
        return {key: tensor.detach().float().numpy() for key, tensor in state.items()}
    except Exception as error:  # Damage shows as anything from an EOFError to a KeyError.
        raise TensorError("it is cut short, damaged or not a plain state_dict") from error


def _refusal(source: Published, cause: TensorError) -> UserError:
    advice = "Set model.weights to a whole state_dict in torchvision's format."
    advice = way_out(REPOSITORIES[source.model]) if source.model in REPOSITORIES else advice
    return UserError(
        f"{source.file} does not hold the weights of {source.model}: {cause}. {advice}"
    )


FIRST_KERNELS = ("conv1.weight", "conv_stem.weight", "features.0.weight", "stem.0.weight")


def _published_shape(source: Published, key: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """PyTorch's kernels are [C_out, C_in, (kt,) kh, kw], and its matrices [C_out, C_in]."""
    if len(shape) < 5:
        return shape[::-1]
    outputs, rows, columns, taps, inputs = shape
    time = () if source.model in REPOSITORIES else (taps,)
    return outputs, 3 if key in FIRST_KERNELS else inputs, *time, rows, columns


def _converted(tensor: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if tensor.ndim < 4:
        return tensor.T
    kernel = tensor.reshape(*tensor.shape[:2], -1, *shape[1:3]).transpose(0, 3, 4, 2, 1)
    inputs = shape[-1]
    if kernel.shape[-1] == inputs:
        return kernel
    # Other channels than RGB share the response to grey, so the next layer sees its usual scale.
    return np.repeat(kernel.sum(-1, keepdims=True) / inputs, inputs, axis=-1)
