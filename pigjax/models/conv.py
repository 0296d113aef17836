"""3D convolution, rewritten into the form that runs fastest on the device at hand.

Every form computes the same function from the same kernel, so weights move freely between devices.
Clips are [B, T, H, W, C] and kernels [kt, kh, kw, C_in, C_out].
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

Triple = tuple[int, int, int]
Padding = list[tuple[int, int]]


class Plan(NamedTuple):
    """How a convolution runs."""

    fold_time: bool  # Time goes into the batch, and the convolution is 2D.
    pack: int  # This many neighbouring output pixels of a row are computed as one wide pixel.


class Conv(nnx.Module):
    """A 3D convolution without bias, padded by half its kernel on every side."""

    def __init__(
        self, inputs: int, outputs: int, size: Triple, strides: Triple, *, rngs: nnx.Rngs
    ) -> None:
        he_normal = nnx.initializers.variance_scaling(2.0, "fan_in", "normal")
        self.kernel = nnx.Param(he_normal(rngs.params(), (*size, inputs, outputs)))
        self.strides = strides

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.kernel[...].astype(x.dtype)
        plan = choose_plan(x.shape, kernel.shape, self.strides, jax.default_backend())
        return convolve(x, kernel, self.strides, plan)


def choose_plan(
    clips: tuple[int, ...], kernel: tuple[int, ...], strides: Triple, backend: str
) -> Plan:
    """Picks the plan for clips and a kernel of these shapes."""
    taps, *_, outputs = kernel
    wanted = 16 if backend == "cpu" else 64
    pack = math.gcd(max(wanted // outputs, 1), clips[3] // strides[2])
    if clips[3] % strides[2]:
        pack = 1
    return Plan(fold_time=backend == "cpu" or taps == 1, pack=pack)


def convolve(x: jax.Array, kernel: jax.Array, strides: Triple, plan: Plan) -> jax.Array:
    """Convolves clips by the given plan. `plan.pack` times the stride must divide the width."""
    batch, outputs = len(x), kernel.shape[-1]
    padding = [(size // 2, size // 2) for size in kernel.shape[:3]]
    if plan.pack > 1:
        x = x.reshape(*x.shape[:3], -1, plan.pack * strides[2] * x.shape[-1])
        kernel, padding[2] = _banded(kernel, strides[2], plan.pack)
        strides = (strides[0], strides[1], 1)
    if plan.fold_time:
        x, kernel = _fold_time(x, kernel, strides[0])
        y = jax.lax.conv_general_dilated(
            x, kernel, strides[1:], padding[1:], dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
    else:
        y = jax.lax.conv_general_dilated(
            x, kernel, strides, padding, dimension_numbers=("NTHWC", "THWIO", "NTHWC")
        )
    return y.reshape(batch, -1, y.shape[-3], y.shape[-2] * plan.pack, outputs)


def _fold_time(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, jax.Array]:
    """Stacks temporal taps along the channels: [B T', H, W, kt C] and [kh, kw, kt C, C_out]."""
    taps, frames = len(kernel), x.shape[1]
    x = jnp.pad(x, [(0, 0), (taps // 2, taps // 2), (0, 0), (0, 0), (0, 0)])
    shifted = [jax.lax.slice_in_dim(x, tap, tap + frames, stride, axis=1) for tap in range(taps)]
    x = jax.lax.collapse(jnp.concatenate(shifted, axis=-1), 0, 2)
    return x, jax.lax.collapse(jnp.moveaxis(kernel, 0, 2), 2, 4)


def _banded(kernel: jax.Array, stride: int, pack: int) -> tuple[jax.Array, tuple[int, int]]:
    """The kernel for packed rows, [kt, kh, kw', pack stride C, pack C_out], and the rows' padding.

    Packing is a free reshape. The band's zeros cost arithmetic, but a layer with few channels
    would leave the matrix units idle anyway.
    """
    size, span = kernel.shape[2], pack * stride
    before = math.ceil(size // 2 / span)
    after = (span - stride + size // 2) // span
    block, source, target, tap = np.ogrid[-before : after + 1, :span, :pack, :size]
    band = block * span + source == target * stride + tap - size // 2
    kernel = jnp.einsum("bstw,fhwio->fhbsito", band.astype(kernel.dtype), kernel, precision="highest")
    return jax.lax.collapse(jax.lax.collapse(kernel, 5, 7), 3, 5), (before, after)
