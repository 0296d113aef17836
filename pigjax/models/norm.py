"""Batch norm, together with the shortcut and ReLU that follow it.

These steps are bound by memory. Their gradient is written out so that it reads each activation
as few times as it can, and keeps nothing in float32 but the statistics.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

EPSILON = 1e-5
DECAY = 0.9


class Statistics(NamedTuple):
    mean: jax.Array  # [C]
    var: jax.Array  # [C]


@dataclasses.dataclass(frozen=True)
class Replicas:
    """Under `jax.pmap`, the groups of devices that each share one batch of one model."""

    axis: str
    groups: tuple[tuple[int, ...], ...]

    def mean(self, arrays: Any) -> Any:
        return jax.lax.pmean(arrays, self.axis, axis_index_groups=self.groups)


class BatchNorm(nnx.Module):
    """Normalises each channel of [B, ..., C]. As in PyTorch, the running variance is unbiased."""

    def __init__(self, width: int, *, scale: float = 1.0) -> None:
        self.scale = nnx.Param(jnp.full(width, scale, jnp.float32))
        self.bias = nnx.Param(jnp.zeros(width))
        self.mean = nnx.BatchStat(jnp.zeros(width))
        self.var = nnx.BatchStat(jnp.ones(width))
        self.use_running_average = False
        self.replicas: Replicas | None = None

    def __call__(self, x: jax.Array, shortcut: jax.Array | None, *, relu: bool) -> jax.Array:
        """`norm(x) + shortcut`, through a ReLU if asked."""
        scale, bias = self.scale[...], self.bias[...]
        running = Statistics(self.mean[...], self.var[...])
        if self.use_running_average:
            return _apply(x, *_affine(running, scale, bias), shortcut, relu)
        y, batch = _by_batch(x, scale, bias, shortcut, relu, self.replicas)
        count = x.size // x.shape[-1] * (len(self.replicas.groups[0]) if self.replicas else 1)
        self.mean[...] = DECAY * running.mean + (1 - DECAY) * batch.mean
        self.var[...] = DECAY * running.var + (1 - DECAY) * batch.var * (count / max(count - 1, 1))
        return y


def _affine(stats: Statistics, scale: jax.Array, bias: jax.Array) -> tuple[jax.Array, jax.Array]:
    gain = scale * jax.lax.rsqrt(stats.var + EPSILON)
    return gain, bias - stats.mean * gain


def _apply(
    x: jax.Array, gain: jax.Array, shift: jax.Array, shortcut: jax.Array | None, relu: bool
) -> jax.Array:
    y = x * gain + shift if shortcut is None else x * gain + shift + shortcut
    return (nnx.relu(y) if relu else y).astype(x.dtype)


def _channel_means(
    a: jax.Array, b: jax.Array, replicas: Replicas | None
) -> tuple[jax.Array, jax.Array]:
    """The float32 means of `a` and of `a * b`, each [C], in one pass over [B, ..., C]."""
    a, b = a.astype(jnp.float32), b.astype(jnp.float32)
    batch, width, terms = len(a), a.shape[-1], (a, a * b)
    if jax.default_backend() == "cpu":
        first, second = (term.reshape(-1, width).sum(0) for term in terms)
    else:
        # XLA sums under 32 rows in a plain loop, which reads faster than its column reduction.
        rows = max(n for n in range(1, 32) if a.size // batch // width % n == 0)
        partial = _sum_both([term.reshape(batch, rows, -1) for term in terms], axis=1)
        partial = jax.lax.optimization_barrier(partial)
        first, second = _sum_both([term.reshape(-1, width) for term in partial], axis=0)
    count = a.size / width
    means = first / count, second / count
    return replicas.mean(means) if replicas else means


def _sum_both(terms: list[jax.Array], axis: int) -> list[jax.Array]:
    return jax.lax.reduce(terms, [0.0, 0.0], lambda p, q: [p[0] + q[0], p[1] + q[1]], [axis])


def _forward(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    shortcut: jax.Array | None,
    relu: bool,
    replicas: Replicas | None,
) -> tuple[tuple[jax.Array, Statistics], tuple]:
    """Normalises by the batch's own statistics, which are returned without a gradient."""
    mean, square = _channel_means(x, x, replicas)
    stats = Statistics(mean, jnp.maximum(square - mean * mean, 0))
    # Without the barrier, XLA computes y anew for each of its readers.
    y = jax.lax.optimization_barrier(_apply(x, *_affine(stats, scale, bias), shortcut, relu))
    return (y, stats), (x, stats, scale, bias, None if shortcut is None else y)


def _backward(
    relu: bool, replicas: Replicas | None, saved: tuple, cotangents: tuple[jax.Array, Statistics]
) -> tuple:
    x, stats, scale, bias, block_output = saved
    dy, (gain, shift) = cotangents[0], _affine(stats, scale, bias)

    def before_relu(needed_after: jax.Array) -> jax.Array:
        if not relu:
            return dy
        if block_output is not None:
            return jnp.where(block_output > 0, dy, 0)
        # Both passes below read x anyway. The barrier has each redo the mask, not store it.
        own_gain, own_shift, _ = jax.lax.optimization_barrier((gain, shift, needed_after))
        return jnp.where(x * own_gain + own_shift > 0, dy, 0)

    inverse_std = jax.lax.rsqrt(stats.var + EPSILON)
    d_bias, product = _channel_means(before_relu(stats.mean), x, replicas)
    d_scale = (product - stats.mean * d_bias) * inverse_std
    slope = gain * d_scale * inverse_std
    d_sum = before_relu(slope)
    dx = gain * d_sum - slope * x + (slope * stats.mean - gain * d_bias)
    count = x.size / x.shape[-1]
    d_shortcut = None if block_output is None else d_sum
    return dx.astype(x.dtype), d_scale * count, d_bias * count, d_shortcut


_by_batch = jax.custom_vjp(lambda *arguments: _forward(*arguments)[0], nondiff_argnums=(4, 5))
_by_batch.defvjp(_forward, _backward)
