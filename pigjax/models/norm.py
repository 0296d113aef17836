"""Batch normalisation, with PyTorch's conventions."""

import jax
import jax.numpy as jnp
from flax import nnx

EPSILON = 1e-5
DECAY = 0.9


class BatchNorm(nnx.Module):
    """Normalises each channel of [..., C]. Statistics are float32 whatever the input is."""

    def __init__(self, width: int, *, scale: float = 1.0) -> None:
        self.scale = nnx.Param(jnp.full(width, scale, jnp.float32))
        self.bias = nnx.Param(jnp.zeros(width))
        self.mean = nnx.BatchStat(jnp.zeros(width))
        self.var = nnx.BatchStat(jnp.ones(width))
        self.use_running_average = False

    def __call__(self, x: jax.Array) -> jax.Array:
        scale, bias = self.scale[...], self.bias[...]
        if self.use_running_average:
            return _normalise(x, self.mean[...], self.var[...], scale, bias)
        y, mean, var = _normalise_batch(x, scale, bias)
        count = x.size // x.shape[-1]
        self.mean[...] = DECAY * self.mean[...] + (1 - DECAY) * mean
        self.var[...] = DECAY * self.var[...] + (1 - DECAY) * var * (count / max(count - 1, 1))
        return y


def _normalise(
    x: jax.Array, mean: jax.Array, var: jax.Array, scale: jax.Array, bias: jax.Array
) -> jax.Array:
    gain = scale * jax.lax.rsqrt(var + EPSILON)
    return (x * gain + (bias - mean * gain)).astype(x.dtype)


def _channel_mean(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1]).mean(0)


def _moments(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    x = x.astype(jnp.float32)
    mean = _channel_mean(x)
    return mean, jnp.maximum(_channel_mean(x * x) - mean * mean, 0)


def _normalise_auto(x, scale, bias):
    mean, var = _moments(x)
    return _normalise(x, mean, var, scale, bias), mean, var


_normalise_batch = jax.custom_vjp(_normalise_auto)


def _forward(x, scale, bias):
    y, mean, var = _normalise_auto(x, scale, bias)
    return (y, mean, var), (x, mean, var, scale)


def _backward(saved, cotangents):
    x, mean, var, scale = saved
    dy = cotangents[0].astype(jnp.float32)
    inverse_std = jax.lax.rsqrt(var + EPSILON)
    count = x.size // x.shape[-1]
    d_bias = _channel_mean(dy)
    d_scale = (_channel_mean(dy * x) - mean * d_bias) * inverse_std
    gain = scale * inverse_std
    slope = gain * d_scale * inverse_std
    dx = gain * dy - slope * x + (slope * mean - gain * d_bias)
    return dx.astype(x.dtype), d_scale * count, d_bias * count


_normalise_batch.defvjp(_forward, _backward)
