"""Draws what a stored model sees in a video."""

import dataclasses
from pathlib import Path

import numpy as np

from pigjax.data.clips import Clip, name_key
from pigjax.data.decoding import decode_clips
from pigjax.data.faults import warn_of_loss
from pigjax.devices import naming_exhaustion
from pigjax.errors import require
from pigjax.files import whole
from pigjax.formats.video import VideoError
from pigjax.formats.video_file import PathLike
from pigjax.inference.activations import Activations, activations, stage_of
from pigjax.inference.classifier import Prediction, load
from pigjax.reports.heat_maps import feature_maps, grad_cam


@dataclasses.dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    activations: Activations
    pictures: list[Path]


def explain(
    model: PathLike,
    video: PathLike,
    out: PathLike,
    *,
    label: str | None = None,
    stage: str | None = None,
    fps: float | None = None,
) -> Explanation:
    """Writes grad_cam.png, for `label` or the predicted class, and feature_maps.png."""
    classifier = load(model)
    description, classes = classifier.description, classifier.classes
    keys = [name_key(name) for name in classes]
    require(
        not label or name_key(label) in keys, "The label", label, f"one of {', '.join(classes)}"
    )
    clip = Clip(Path(video).expanduser(), str(video), label="")
    [(_, decoded)] = decode_clips([clip], description.preprocessing.sampling(fps), lambda own: own)
    if isinstance(decoded, VideoError):
        raise decoded
    warn_of_loss(clip, decoded.lost)
    with naming_exhaustion():
        prediction = classifier.predict_record(decoded.record)
        number = keys.index(name_key(label or prediction.label))
        found = activations(description, classifier.weights, decoded.record, number, stage)

    share = prediction.probabilities[classes[number]]
    title = f"{clip.path.name}: evidence for {classes[number]} ({share:.0%}) in {found.stage}"
    shares = dict(zip(description.streams, description.stream_weights, strict=True))
    heat = {f"{stream}, weight {shares[stream]:g}": cams for stream, cams in found.heat.items()}
    middle = len(found.times) // 2
    figures = {
        "grad_cam.png": grad_cam(title, found.frames, found.times, heat),
        "feature_maps.png": feature_maps(
            f"{clip.path.name} at {found.times[middle]:.2f} s", found.frames[middle], _shown(found)
        ),
    }
    pictures = [Path(out).expanduser().absolute() / name for name in figures]
    for picture, figure in zip(pictures, figures.values(), strict=True):
        with whole(picture) as partial:
            figure.savefig(partial, dpi=100)
    return Explanation(prediction, found, pictures)


def _shown(found: Activations) -> dict[str, np.ndarray]:
    """Of two pathways, the laterals and Grad-CAM's stage, as in the paper. Else every stage."""
    if not any("lateral" in name for name in found.maps):
        return found.maps
    return {
        name: maps
        for name, maps in found.maps.items()
        if "lateral" in name or stage_of(name) == found.stage
    }
