"""VGG16 (Simonyan and Zisserman, 2015), which looks at each frame of a clip alone.

Its dense layers act as convolutions, so frames of any size from 32 pixels up will do.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from pigjax.errors import require
from pigjax.models.blocks import Classifier, Factory
from pigjax.models.conv import Conv, he_normal
from pigjax.models.pool import box

STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # Width and convolutions.
WINDOW = 7  # The side of the map that fc6 reads, which is what 224 pixels leave.
DENSE_WIDTH = 4096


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


def _halved(x: jax.Array) -> jax.Array:
    """2x2 max pooling, which drops an odd last row or column."""
    height, width = x.shape[2] // 2, x.shape[3] // 2
    x = box(x, (0, 0), (2 * height, 2 * width), stride=1)
    return x.reshape(*x.shape[:2], height, 2, width, 2, -1).max((3, 5))


class VGG16(Classifier):
    """Five stages of convolutions that each end in pooling, then two dense layers."""

    def __init__(self, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs) -> None:
        self.stages: nnx.List[nnx.Sequential] = nnx.List()
        for width, depth in STAGES:
            fan_ins = [inputs] + [width] * (depth - 1)
            self.stages.append(nnx.Sequential(*(ConvBias(n, width, rngs=rngs) for n in fan_ins)))
            inputs = width
        self.fc6 = Dense(inputs, DENSE_WIDTH, WINDOW, rngs=rngs)
        self.fc7 = Dense(DENSE_WIDTH, DENSE_WIDTH, 1, rngs=rngs)
        super().__init__(DENSE_WIDTH, classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        side, least = min(clips.shape[2:4]), 2 ** len(STAGES)
        require(side >= least, "data.crop_size", side, f"at least {least} for vgg16")
        x = clips
        for convolutions in self.stages:
            x = _halved(convolutions(x))
        own_key = None if key is None else jax.random.fold_in(key, 1)  # Dropout follows fc7 too.
        return [self.fc7(self.dropout(self.fc6(x), rngs=own_key))]


MODELS: dict[str, Factory] = {"vgg16": VGG16}
