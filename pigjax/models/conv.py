"""3D convolution, rewritten into the 2D form that runs fastest on the device at hand.

Every form computes the same function from the same kernel, so weights move freely between devices.
Clips are [B, T, H, W, C]. Kernels are [C_out, kh, kw, kt, C_in], the order in which cuDNN reads
them once time is folded, so that neither they nor their gradients are ever transposed.
"""

import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from pigjax.models import winograd
from pigjax.models.unfolding import unfold

Triple = tuple[int, int, int]  # Time, height, width.


class Plan(NamedTuple):
    """How a convolution runs.

    A narrow layer leaves the matrix units idle, so it computes the outputs of several neighbouring
    `frames` and `pixels` of a row as the channels of one. The 2D convolution that is left
    is XLA's `own` or a matrix product of gathered `patches`. `winograd`'s form packs nothing.
    """

    frames: int = 1
    pixels: int = 1
    form: Literal["own", "patches", "winograd"] = "own"


class Conv(nnx.Module):
    """A 3D convolution without bias, padded by half its kernel on every side."""

    def __init__(
        self, inputs: int, outputs: int, size: Triple, strides: Triple, *, rngs: nnx.Rngs
    ) -> None:
        self.kernel = nnx.Param(he_normal(rngs.params(), (outputs, *size[1:], size[0], inputs)))
        self.strides = strides

    def __call__(self, x: jax.Array, *, training: bool = True) -> jax.Array:
        kernel = self.kernel[...].astype(x.dtype)
        plan = choose_plan(x.shape, kernel.shape, self.strides, jax.default_backend(), training)
        return convolve(x, kernel, self.strides, plan)


def he_normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Drawn flat and in few sizes: each new shape of draw takes XLA up to a second to compile."""
    size = math.prod(shape)
    draws = jax.random.normal(key, (max(1 << (size - 1).bit_length(), 1 << 17),))
    return jax.lax.slice_in_dim(draws * math.sqrt(2 * shape[0] / size), 0, size).reshape(shape)


def choose_plan(
    clips: tuple[int, ...], kernel: tuple[int, ...], strides: Triple, backend: str, training: bool
) -> Plan:
    """Picks the plan for clips and a kernel of these shapes, as profiles of whole steps favour."""
    batch, length, _, width, inputs = clips
    if jax.export.is_symbolic_dim(batch):  # An export, which may run on any device.
        return Plan()
    outputs, rows, _, taps, _ = kernel
    on_cpu, is_stem = backend == "cpu", inputs <= 3
    if is_stem:
        frames = 4 if taps > 1 and outputs < 32 else 1
        pixels = 1 if on_cpu else 2 if taps > 1 else 4
    else:
        frames, pixels = 1, max((16 if on_cpu else 64) // outputs, 1)
    plan = Plan(_fitting(frames, length, strides[0]), _fitting(pixels, width, strides[2]))
    if not on_cpu or frames > 1:
        return plan
    # Winograd's form and XLA's own each rework the kernel, which pays only over many positions.
    reuse = math.prod(clips[:4]) / math.prod(strides) / outputs
    is_wide, is_dense = outputs >= 32, rows == 3 and strides == (1, 1, 1) and not is_stem
    if is_wide and is_dense and reuse >= (8 if training else 3):
        return Plan(form="winograd")
    # XLA's own is slow at a wide kernel's gradient, but gathers nothing.
    is_product = rows == 1 or (is_wide or reuse < 64 if training else reuse < 2)
    return plan._replace(form="patches" if is_product else "own")


def _fitting(pack: int, size: int, stride: int) -> int:
    """The largest part of `pack` whose runs tile an axis."""
    return 1 if size % stride else math.gcd(pack, size // stride)


def convolve(x: jax.Array, kernel: jax.Array, strides: Triple, plan: Plan) -> jax.Array:
    """Convolves clips by a plan, whose packs must divide the output's length and width."""
    if plan.form == "winograd":
        return winograd.convolve(x, kernel)
    batch, (outputs, rows, columns, taps, _) = x.shape[0], kernel.shape
    time_stride, row_stride, column_stride = strides
    row_padding, column_padding = (rows // 2, rows // 2), (columns // 2, columns // 2)

    # Time goes into the batch, and each frame carries the neighbours it needs as channels.
    if plan.frames > 1:
        span = taps + (plan.frames - 1) * time_stride
        kernel = _banded(kernel, 3, plan.frames, time_stride, span)
    x = unfold(x, 1, kernel.shape[3], plan.frames * time_stride, (taps // 2, taps // 2))
    x, kernel = jax.lax.collapse(x, 0, 2), jax.lax.collapse(kernel, 3, 5)

    # Runs of pixels become single pixels, which costs nothing: they are adjacent in memory.
    if plan.pixels > 1:
        run, reach = plan.pixels * column_stride, columns // 2
        column_padding = (math.ceil(reach / run), (run - column_stride + reach) // run)
        span, start = (sum(column_padding) + 1) * run, column_padding[0] * run - reach
        kernel = _banded(kernel, 2, plan.pixels, column_stride, span, start)
        x, kernel = (a.reshape(*a.shape[:2], -1, run * a.shape[3]) for a in (x, kernel))
        column_stride = 1

    if plan.form == "patches":
        x = unfold(x, 2, kernel.shape[2], column_stride, column_padding)
        x = unfold(x, 1, rows, row_stride, row_padding)
        y = jax.lax.collapse(x, 0, 3) @ jax.lax.collapse(kernel, 1, 4).T
        y = y.reshape(*x.shape[:3], -1)
    else:
        y = jax.lax.conv_general_dilated(
            x,
            kernel,
            (row_stride, column_stride),
            (row_padding, column_padding),
            dimension_numbers=("NHWC", "OHWI", "NHWC"),
        )
    y = y.reshape(batch, -1, y.shape[1], y.shape[2] * plan.pixels, plan.frames, outputs)
    return jax.lax.collapse(jnp.moveaxis(y, 4, 2), 1, 3)


def _banded(
    kernel: jax.Array, axis: int, copies: int, stride: int, span: int, start: int = 0
) -> jax.Array:
    """Stacks copies of a kernel along its outputs, each `stride` further along a longer `axis`."""

    def shifted(by: int) -> jax.Array:
        padding = [(0, 0)] * kernel.ndim
        padding[axis] = (by, span - by - kernel.shape[axis])
        return jnp.pad(kernel, padding)

    return jnp.concatenate([shifted(start + copy * stride) for copy in range(copies)])
