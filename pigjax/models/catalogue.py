"""Every model, by the name that configs and stored runs know it by."""

from typing import NamedTuple

from pigjax.models import frozen, mobilenet, plain, resnet, slowfast, video_resnet
from pigjax.models.blocks import Factory


class View(NamedTuple):
    """What a model sees in its paper."""

    frames: int
    side: int


TWO_PATHWAYS, ONE_PATHWAY, FRAME = View(32, 224), View(16, 112), View(1, 224)

_FAMILIES = (
    (frozen.MODELS, View(8, 154)),
    (slowfast.MODELS, TWO_PATHWAYS),
    (video_resnet.MODELS, ONE_PATHWAY),
    (plain.C3D_MODELS, ONE_PATHWAY),
    (resnet.MODELS, FRAME),
    (mobilenet.MODELS, FRAME),
    (plain.VGG_MODELS, FRAME),
)
MODELS: dict[str, Factory] = {
    name: make for models, _ in _FAMILIES for name, make in models.items()
}
VIEWS = {name: view for models, view in _FAMILIES for name in models}
