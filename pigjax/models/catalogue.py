"""Every model, by the name that configs and stored runs know it by."""

from collections.abc import Callable

from flax import nnx

from pigjax.models import mobilenet, resnet, slowfast, vgg

MODELS: dict[str, Callable[..., nnx.Module]] = {
    **slowfast.MODELS,
    **resnet.MODELS,
    **mobilenet.MODELS,
    **vgg.MODELS,
}
