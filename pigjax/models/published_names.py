"""What timm's and torchvision's files call each of our tensors."""

import re

from pigjax.models import plain, video_resnet

LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}

Names = dict[str, tuple[str, ...]]  # For each layer, the file's name for it and for its norm.


def published_name(model: str, path: str) -> str:
    """Of the array at a path such as "stages.0.layers.1.first.norm.scale"."""
    *modules, leaf = path.split(".")
    place = [int(part) for part in modules if part.isdigit()]  # Stage and block, if it is in one.
    *_, layer = (part for part in modules if not re.fullmatch(r"\d+|conv|norm", part))
    if layer in ("space", "time"):
        layer = ".".join(modules[-3:-1])
    families = {"mobilenetv2": _mobilenet, "vgg16": _vgg}
    family = _video_resnet if model in video_resnet.MODELS else families.get(model, _resnet)
    return f"{family(*place)[layer]['norm' in modules]}.{LEAVES[leaf]}"


def _resnet(*place: int) -> Names:
    if not place:
        return {"first": ("conv1", "bn1"), "head": ("fc",)}
    block = f"layer{place[0] + 1}.{place[1]}"
    return {
        "first": (f"{block}.conv1", f"{block}.bn1"),
        "second": (f"{block}.conv2", f"{block}.bn2"),
        "third": (f"{block}.conv3", f"{block}.bn3"),
        "shortcut": (f"{block}.downsample.0", f"{block}.downsample.1"),
    }


def _video_resnet(*place: int) -> Names:
    if not place:
        return {
            "first": ("stem.0", "stem.1"),
            "first.space": ("stem.0", "stem.1"),
            "first.time": ("stem.3", "stem.4"),
            "head": ("fc",),
        }
    names = _resnet(*place)
    for layer in ("first", "second"):
        pair = names[layer][0]
        names[layer] = (f"{pair}.0", f"{pair}.1")
        names[f"{layer}.space"] = (f"{pair}.0.0", f"{pair}.0.1")
        names[f"{layer}.time"] = (f"{pair}.0.3", f"{pair}.1")
    return names


def _mobilenet(*place: int) -> Names:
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


def _vgg(*place: int) -> Names:
    if not place:
        return {"fc6": ("pre_logits.fc1",), "fc7": ("pre_logits.fc2",), "head": ("head.fc",)}
    # The file numbers the ReLUs and poolings too.
    before = sum(2 * depth + 1 for depth in plain.VGG16.depths[: place[0]])
    return {"layers": (f"features.{before + 2 * place[1]}",)}
