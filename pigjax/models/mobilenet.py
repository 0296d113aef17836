"""MobileNetV2 at width 1.0 (Sandler et al., 2018), which looks at each frame of a clip alone."""

import functools

import jax
import jax.numpy as jnp
from flax import nnx

from pigjax.models.blocks import Classifier, ConvNorm, Factory, stage
from pigjax.models.conv import he_normal
from pigjax.models.norm import BatchNorm
from pigjax.models.pool import places

STEM_WIDTH, LAST_WIDTH = 32, 1280
STAGES = (  # Expansion, width, blocks, stride.
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves each channel of [B, T, H, W, C] with its own part of a [C, 3, 3, 1, 1] kernel.

    Nine shifted products fuse into one pass, where XLA's grouped convolution crawls on a CPU.
    They are summed in the kernel's dtype, and the result has that of `x`.
    """
    products = map(jnp.multiply, places(x, stride), kernel.reshape(-1, 9).T)
    return functools.reduce(jnp.add, products).astype(x.dtype)


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, tuple]:
    return depthwise(x, kernel, stride), (x, kernel)


def _backward(stride: int, saved: tuple, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One pass for each gradient, where automatic differentiation would make nine."""
    x, kernel = saved
    gaps = [(0, (size - 1) % stride, stride - 1) for size in x.shape[2:4]]
    spread = jax.lax.pad(dy, jnp.zeros((), dy.dtype), [(0, 0, 0), (0, 0, 0), *gaps, (0, 0, 0)])
    products = [shift * dy.astype(kernel.dtype) for shift in places(x, stride)]
    taps = jax.lax.reduce(products, [0.0] * 9, lambda p, q: list(map(jnp.add, p, q)), (0, 1, 2, 3))
    return depthwise(spread, kernel[:, ::-1, ::-1], 1), jnp.stack(taps, 1).reshape(kernel.shape)


depthwise.defvjp(_forward, _backward)


class DepthwiseNorm(nnx.Module):
    """A 3x3 depthwise convolution, batch norm and a ReLU."""

    def __init__(self, width: int, stride: int, *, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(he_normal(rngs.params(), (width, 3, 3, 1, 1)))
        self.norm = BatchNorm(width)
        self.stride = stride

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(depthwise(x, self.kernel[...], self.stride), None, relu=True)


def _capped(x: jax.Array) -> jax.Array:
    """Makes a ReLU6 of the ReLU before it."""
    return jnp.where(x < 6, x, 6)


class InvertedResidual(nnx.Module):
    """Widens, filters each channel alone and narrows, with a shortcut where the shapes allow."""

    def __init__(
        self, inputs: int, width: int, taps: int, stride: int, *, expansion: int, rngs: nnx.Rngs
    ) -> None:
        wide = inputs * expansion
        self.residual = inputs == width and stride == 1
        self.widen = ConvNorm(inputs, wide, (taps, 1, 1), rngs=rngs) if expansion > 1 else None
        self.depthwise = DepthwiseNorm(wide, stride, rngs=rngs)
        scale = 0.0 if self.residual else 1.0
        self.narrow = ConvNorm(wide, width, (1, 1, 1), scale=scale, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        wide = x if self.widen is None else _capped(self.widen(x))
        filtered = _capped(self.depthwise(wide))
        return self.narrow(filtered, relu=False, shortcut=x if self.residual else None)


class MobileNetV2(Classifier):
    """Seven stages of inverted residuals between two plain convolutions."""

    def __init__(self, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs) -> None:
        self.stem = ConvNorm(inputs, STEM_WIDTH, (1, 3, 3), (1, 2, 2), rngs=rngs)
        self.stages: nnx.List[nnx.Sequential] = nnx.List()
        before = STEM_WIDTH
        for expansion, width, depth, stride in STAGES:
            block = functools.partial(InvertedResidual, expansion=expansion)
            blocks = stage(before, width, depth, taps=1, stride=stride, block=block, rngs=rngs)
            self.stages.append(blocks)
            before = width
        self.last = ConvNorm(before, LAST_WIDTH, (1, 1, 1), rngs=rngs)
        super().__init__(LAST_WIDTH, classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None) -> list[jax.Array]:
        x = _capped(self.stem(clips))
        for blocks in self.stages:
            x = blocks(x)
        return [_capped(self.last(x))]


MODELS: dict[str, Factory] = {"mobilenetv2": MobileNetV2}
