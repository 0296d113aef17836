"""Writes a model's self-contained folder, and runs each form in it against the source."""

import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pigjax.devices import cache_compilations, default_cache, naming_exhaustion
from pigjax.errors import UserError, require
from pigjax.files import scratch_in
from pigjax.formats.video_file import PathLike
from pigjax.inference.calibration import tempered
from pigjax.inference.fusion import mixed
from pigjax.models.network import Weights
from pigjax.progress import log
from pigjax.storage.description import Description
from pigjax.storage.model import DESCRIPTION, StoredModel, write_model

TOLERANCE = 1e-4  # Of a probability.

Model = Callable[[Any], Any]  # From uint8 views [B, T, S, S, C] to probabilities [B, classes].


class Exported(NamedTuple):
    folder: Path
    differences: dict[str, float]  # By format: the largest from the source's probabilities.


def export(
    model: PathLike, out: PathLike, formats: str | Sequence[str] = "safetensors"
) -> Exported:
    """Exports a run's model to a new folder, or adds formats to an export of the same model."""
    graphs, out = _graphs(formats), Path(out).expanduser().absolute()
    source = StoredModel.open(model)
    _refuse_other_contents(out, source)
    description, weights = source.description, source.read_weights()
    cache_compilations(default_cache() / "compiled")
    function = functools.partial(_probabilities, description)
    run, views = jax.jit(function), _trial_views(description)
    shape = jax.export.symbolic_shape("batch, ...", like=views.shape)

    with (
        scratch_in(out if out.is_dir() else out.parent) as scratch,
        jax.default_matmul_precision("highest"),  # A GPU would round to TF32.
        naming_exhaustion(),
    ):
        folder, expected = scratch / "export", np.asarray(run(weights, views))
        write_model(folder, weights, description, source.provenance)
        actual = run(StoredModel.open(folder).read_weights(), views)
        differences = {"safetensors": _difference("safetensors", actual, expected)}
        for name in graphs:
            log.info("Writing and running the %s graph.", name)
            file, (write, read) = folder / f"model.{name}", GRAPHS[name]
            write(function, weights, jax.ShapeDtypeStruct(shape, np.uint8), file)
            differences[name] = _difference(name, read(file)(views), expected)
        _move(folder, out)
    return Exported(out, differences)


def _probabilities(description: Description, weights: Weights, views: jax.Array) -> jax.Array:
    clips = description.preprocessing.normalise(views, jnp.dtype("float32"))
    logits = jax.lax.index_in_dim(description.network().logits(weights, clips), 0, 1, False)
    fused = mixed(jax.nn.softmax(logits), description.stream_weights)
    return tempered(fused, description.temperature)


def _trial_views(description: Description) -> np.ndarray:
    """Two views of smooth random shapes, since pure noise would make any model quite sure."""
    frames, *_, channels = shape = description.preprocessing.test_shape
    coarse = np.random.default_rng(0).uniform(64, 192, (2, -(-frames // 4), 6, 6, channels))
    return np.asarray(jax.image.resize(coarse, (2, *shape), "linear"), np.uint8)


def _difference(name: str, actual: Any, expected: np.ndarray) -> float:
    """Logarithms must agree too, or a model that is sure of its answer would hide any fault."""
    difference = float(np.abs(actual - expected).max())
    ours, theirs = (np.log(np.maximum(each, 1e-30)) for each in (actual, expected))
    if not (difference <= TOLERANCE and np.allclose(ours, theirs, rtol=1e-2, atol=1e-2)):
        raise UserError(
            f"The {name} form does not compute what the model does: a probability is off by "
            f"{difference:.2g}. Nothing was written."
        )
    return difference


def _write_stablehlo(
    function: Callable, weights: Weights, views: jax.ShapeDtypeStruct, file: Path
) -> None:
    def model(views: jax.Array) -> jax.Array:
        # Without the barrier, every compilation reworks the weights in XLA's slow interpreter.
        return function(jax.lax.optimization_barrier(weights), views)

    exported = jax.export.export(jax.jit(model), platforms=("cpu", "cuda", "rocm", "tpu"))(views)
    file.write_bytes(exported.serialize())


def _read_stablehlo(file: Path) -> Model:
    return jax.export.deserialize(bytearray(file.read_bytes())).call


def _write_onnx(
    function: Callable, weights: Weights, views: jax.ShapeDtypeStruct, file: Path
) -> None:
    from pigjax.inference.onnx_graph import to_onnx

    file.write_bytes(to_onnx(functools.partial(function, weights), views).SerializeToString())


def _read_onnx(file: Path) -> Model:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda views: session.run(None, {"views": views})[0]


GRAPHS = {"stablehlo": (_write_stablehlo, _read_stablehlo), "onnx": (_write_onnx, _read_onnx)}


def _graphs(formats: str | Sequence[str]) -> list[str]:
    given = formats.split(",") if isinstance(formats, str) else formats
    names = [name.strip().lower() for name in given]
    for name in names:
        require(
            name in ("safetensors", *GRAPHS), "The format", name, "safetensors, stablehlo or onnx"
        )
    if "onnx" in names and not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise UserError("ONNX export needs pigjax's onnx extra: pip install onnx onnxruntime")
    return [name for name in GRAPHS if name in names]


def _refuse_other_contents(out: Path, source: StoredModel) -> None:
    if (out / DESCRIPTION).is_file():
        there = StoredModel.open(out)
        if (there.digest, there.description) != (source.digest, source.description):
            raise UserError(
                f"{out} holds another model, which is left as it is. Give another --out."
            )
    elif out.is_file() or any(out.glob("[!.]*")):
        raise UserError(f"{out} is not an empty folder, and is left as it is. Give another --out.")


def _move(folder: Path, out: Path) -> None:
    """A folder that exists may be someone's working directory, so it is filled, not replaced."""
    if not out.exists():
        folder.replace(out)
        return
    for file in sorted(folder.iterdir(), key=lambda file: file.name == DESCRIPTION):
        file.replace(out / file.name)
