"""MobileNetV2 (Sandler et al., 2018), which looks at each frame of a clip alone."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import nnx

from pigjax.models.blocks import Classifier, ConvNorm, Factory, Tap, stage, through
from pigjax.models.conv import he_normal
from pigjax.models.minis import narrow, shallow, with_minis
from pigjax.models.norm import BatchNorm
from pigjax.models.pool import places

EXPANSIONS, STRIDES = (1, 6, 6, 6, 6, 6, 6), (1, 2, 2, 2, 1, 2, 1)  # Of each stage.


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Blocks in each stage, and the widths of the stem, the stages and the last convolution."""

    depths: tuple[int, ...] = (1, 2, 3, 4, 3, 3, 1)
    widths: tuple[int, ...] = (32, 16, 24, 32, 64, 96, 160, 320, 1280)

    def mini(self) -> "Architecture":
        return Architecture(shallow(self.depths), narrow(self.widths))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves each channel of [B, T, H, W, C] with its own part of a [C, 3, 3, 1, 1] kernel.

    Nine shifted products fuse into one pass, where XLA's grouped convolution crawls on a CPU.
    They are summed in the kernel's dtype, and the result has that of `x`.
    """
    taps = (jax.lax.index_in_dim(kernel.reshape(-1, 9), n, 1, keepdims=False) for n in range(9))
    products = map(jnp.multiply, places(x, stride), taps)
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

    def __init__(
        self, shape: Architecture, inputs: int, classes: int, *, dropout: float, rngs: nnx.Rngs
    ) -> None:
        before, *widths, last = shape.widths
        self.stem = ConvNorm(inputs, before, (1, 3, 3), (1, 2, 2), rngs=rngs)
        self.stages: nnx.List[nnx.Sequential] = nnx.List()
        for expansion, width, depth, stride in zip(
            EXPANSIONS, widths, shape.depths, STRIDES, strict=True
        ):
            block = functools.partial(InvertedResidual, expansion=expansion)
            blocks = stage(before, width, depth, taps=1, stride=stride, block=block, rngs=rngs)
            self.stages.append(blocks)
            before = width
        self.last = ConvNorm(before, last, (1, 1, 1), rngs=rngs)
        super().__init__(last, classes, dropout=dropout, rngs=rngs)

    def features(self, clips: jax.Array, key: jax.Array | None, tap: Tap) -> list[jax.Array]:
        x = through(self.stages, _capped(self.stem(clips)), tap, "stage")
        return [tap("last", _capped(self.last(x)))]


MODELS: dict[str, Factory] = {
    name: functools.partial(MobileNetV2, shape)
    for name, shape in with_minis({"mobilenetv2": Architecture()}).items()
}
