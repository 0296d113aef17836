"""Gathers what a kernel reaches, so that convolving is multiplying."""

import jax
import jax.numpy as jnp


def unfold(x: jax.Array, axis: int, size: int, stride: int, padding: tuple[int, int]) -> jax.Array:
    """Slides a window along `axis` and stacks its `size` taps along the channels."""
    if (size, stride) == (1, 1):
        return x
    x = jnp.pad(x, [padding if each == axis else (0, 0) for each in range(x.ndim)])
    reach = x.shape[axis] - size + 1
    taps = [jax.lax.slice_in_dim(x, tap, tap + reach, stride, axis) for tap in range(size)]
    return jnp.concatenate(taps, axis=-1)
