"""What a model's named stages find in a clip: their outputs, and Grad-CAM of one of them."""

import functools
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from pigjax.data.records import Record
from pigjax.errors import require
from pigjax.models.network import Weights
from pigjax.storage.description import Description

MOMENTS = 6

Maps = dict[str, jax.Array]  # [1, t, h, w, c] by a name such as "rgb/res5.slow".


class Activations(NamedTuple):
    times: list[float]  # Of moments spread over the clip, in seconds.
    frames: np.ndarray  # uint8 [moments, H, W, 3]
    stage: str  # Of the heat.
    heat: dict[str, np.ndarray]  # By stream, [moments, H, W]: from 0, in logits.
    maps: dict[str, np.ndarray]  # By name, [h, w, c]: every stage's output at the middle moment.


def activations(
    description: Description, weights: Weights, record: Record, label: int, stage: str | None
) -> Activations:
    """Each moment is seen uncropped, in the window around it. The default stage is the last."""
    view, length = description.preprocessing, len(record["frames"])
    picture = functools.cache(functools.partial(view.picture, record))
    last = max(length - view.step, 0)
    moments = np.unique(np.linspace(0, last, MOMENTS + 2)[1:-1].round().astype(int)).tolist()
    run = functools.partial(_evidence, description, weights, label)
    window = jax.ShapeDtypeStruct((1, view.frames, *picture(0).shape), np.uint8)
    shapes: Maps = {}
    jax.eval_shape(lambda views: shapes.update(run({}, views)[1]), window)  # It keeps their order.
    stages = list(dict.fromkeys(map(stage_of, shapes)))
    stage = stage or stages[-1]
    require(stage in stages, "The stage", stage, f"one of {', '.join(stages)}")
    nudges = {
        name: np.zeros(x.shape, "f4") for name, x in shapes.items() if stage_of(name) == stage
    }
    evidence = functools.partial(_evidence, description)
    with_gradients = jax.jit(jax.grad(evidence, argnums=2, has_aux=True), static_argnums=1)

    heat = {stream: np.zeros((len(moments), *window.shape[2:4])) for stream in description.streams}
    for number, moment in enumerate(moments):
        start = int(np.clip(moment - view.span // 2, 0, view.last_start(length)))
        numbers = view.window(length, start)
        frame = int(np.abs(np.subtract(numbers, moment)).argmin())
        moments[number] = numbers[frame]  # A view of moments skips frames.
        views = np.stack([picture(n) for n in numbers])[None]
        gradients, outputs = jax.device_get(with_gradients(weights, label, nudges, views))
        now = {name: outputs[name][0, _cell(frame, view.frames, x)] for name, x in shapes.items()}
        for name, gradient in gradients.items():
            # Summed gradients, not their mean, so that pathways of other lengths add up fairly.
            cam = now[name] @ gradient.sum((0, 1, 2, 3))
            heat[name.partition("/")[0]][number] += _over_frame(cam, window.shape[2:4], stage)
        if number == len(moments) // 2:
            maps = now
    return Activations(
        [moment / view.frame_rate for moment in moments],
        np.stack([picture(moment)[..., :3] for moment in moments]),
        stage,
        {stream: cams.clip(min=0) for stream, cams in heat.items()},
        maps,
    )


def stage_of(name: str) -> str:
    """Without stream and pathway: "res5" of "rgb/res5.slow"."""
    return name.partition("/")[2].partition(".")[0]


def _evidence(
    description: Description, weights: Weights, label: int, nudges: Maps, views: jax.Array
) -> tuple[jax.Array, Maps]:
    """How far a class's logits stand above the mean, with `nudges` added to stages' outputs."""
    outputs: Maps = {}

    def tap(name: str, x: jax.Array) -> jax.Array:
        outputs[name] = x
        return x + nudges.get(name, 0)

    clips = description.preprocessing.normalise(views, jnp.dtype("float32"))
    logits = description.network().logits(weights, clips, tap=tap)[0, 0]
    return (logits[:, label] - logits.mean(-1)).sum(), outputs


def _cell(frame: int, frames: int, maps: jax.Array) -> int:
    """The step of a stage's output that lies nearest to a frame of its window."""
    steps = maps.shape[1]
    return min(round(frame * steps / frames), steps - 1)


def _over_frame(cam: np.ndarray, size: tuple[int, ...], stage: str) -> np.ndarray:
    """Spreads each cell around the pixel at the centre of its view.

    Strided convolutions centre the first cell on the first pixel, so plain resizing would move all
    heat half a cell down and right. The `conv` stages of VGG and C3D pool by pairs, and do not.
    Nor do a transformer's patches.
    """
    if stage == "patches":
        return cv2.resize(cam, size[::-1])
    stride = 2 ** round(np.log2(max(size) / max(cam.shape)))
    offset = (stride - 1) / 2 if stage.startswith("conv") else 0
    placing = np.array([[stride, 0, offset], [0, stride, offset]], np.float32)
    return cv2.warpAffine(cam, placing, size[::-1], borderMode=cv2.BORDER_REPLICATE)
