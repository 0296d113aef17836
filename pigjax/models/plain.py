"""Networks without shortcuts: VGG16 (Simonyan and Zisserman, 2015) and C3D (Tran et al., 2015).

Their dense layers act as convolutions, so frames of any size from 32 pixels up will do.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from pigjax.errors import require
from pigjax.models.blocks import Classifier, ConvNorm, Factory, Tap
from pigjax.models.conv import Conv, he_normal
from pigjax.models.minis import narrow, shallow, with_minis


@dataclasses.dataclass(frozen=True)
class Architecture:
    depths: tuple[int, ...]  # Convolutions in each stage.
    taps: int  # Frames that they span. With more than one, batch norm follows, and time is pooled.
    window: int  # The side of the map that fc6 reads: what the paper's crop leaves.
    widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    dense: int = 4096

    def mini(self) -> "Architecture":
        return Architecture(shallow(self.depths), self.taps, 1, narrow(self.widths), 256)


VGG16 = Architecture((2, 2, 3, 3, 3), taps=1, window=7)
C3D = Architecture((1, 1, 2, 2, 2), taps=3, window=3)


class ConvBias(nnx.Module):
    """A 3x3 convolution, a bias and a ReLU."""

    def __init__(self, inputs: int, outputs: int, *, rngs: nnx.Rngs) -> None:
        self.conv = Conv(inputs, outputs, (1, 3, 3), (1, 1, 1), rngs=rngs)
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: jax.Array) -> jax.Array:
        return nnx.relu(self.conv(x) + self.bias[...]).astype(x.dtype)


class Dense(nnx.Module):
    """A dense layer and a ReLU, on each `side` x `side` window that lies wholly inside the map."""

    def __init__(self, inputs: int, outputs: int, side: int, *, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(he_normal(rngs.params(), (outputs, side, side, 1, inputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.kernel[...].astype(x.dtype)
        rows, columns = (_windows(size, kernel.shape[1]).astype(x.dtype) for size in x.shape[2:4])
        windows = jnp.einsum("bthwc,yih,xjw->btyxijc", x, rows, columns, precision="highest")
        y = jax.lax.collapse(windows, 4) @ jax.lax.collapse(kernel, 1).T
        return nnx.relu(y + self.bias[...]).astype(x.dtype)


def _windows(size: int, side: int) -> np.ndarray:
    """[windows, side, size]: the share that each place of a window takes of each cell of an axis.

    An axis shorter than the window is stretched over it: a place averages the cells it overlaps.
    """
    length = max(size, side)
    place, cell = np.ogrid[:length, :size]
    overlaps = (place * size < (cell + 1) * length) & (cell * length < (place + 1) * size)
    shares = overlaps / overlaps.sum(1, keepdims=True)
    return np.stack([shares[start : start + side] for start in range(length - side + 1)])


def _halved(x: jax.Array, axis: int) -> jax.Array:
    """Max pooling by pairs along an axis, which drops an odd last one."""
    stop = x.shape[axis] // 2 * 2
    even, odd = (jax.lax.slice_in_dim(x, start, stop, 2, axis) for start in (0, 1))
    # The gradient of `max` seeks a value equal to the result, and is NaN if they round apart.
    return jnp.where(even < odd, odd, even)


class PlainNet(Classifier):
    """Five stages of convolutions that each end in pooling, then two dense layers."""

    def __init__(
        self, shape: Architecture, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs
    ) -> None:
        self.spans_time = shape.taps > 1
        layer = (
            functools.partial(ConvNorm, size=(shape.taps, 3, 3)) if self.spans_time else ConvBias
        )
        self.stages: nnx.List[nnx.Sequential] = nnx.List()
        for width, depth in zip(shape.widths, shape.depths, strict=True):
            fan_ins = [inputs] + [width] * (depth - 1)
            self.stages.append(nnx.Sequential(*(layer(n, width, rngs=rngs) for n in fan_ins)))
            inputs = width
        self.fc6 = Dense(inputs, shape.dense, shape.window, rngs=rngs)
        self.fc7 = Dense(shape.dense, shape.dense, 1, rngs=rngs)
        super().__init__(shape.dense, classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None, tap: Tap) -> list[jax.Array]:
        side, least = min(clips.shape[2:4]), 2 ** len(self.stages)
        require(side >= least, "data.crop_size", side, f"at least {least} for this model")
        x = clips
        for number, convolutions in enumerate(self.stages, start=1):
            x = _halved(_halved(tap(f"conv{number}", convolutions(x)), 2), 3)
            if self.spans_time and number > 1 and x.shape[1] > 1:
                x = _halved(x, 1)
        own_key = None if key is None else jax.random.fold_in(key, 1)  # Dropout follows fc7 too.
        return [self.fc7(self.dropout(self.fc6(x), rngs=own_key))]


def _models(name: str, shape: Architecture) -> dict[str, Factory]:
    return {key: functools.partial(PlainNet, own) for key, own in with_minis({name: shape}).items()}


VGG_MODELS, C3D_MODELS = _models("vgg16", VGG16), _models("c3d", C3D)
