"""The stems' max pooling, with a gradient that gathers where XLA's own would scatter."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np


def max_pool(x: jax.Array) -> jax.Array:
    """3x3 max pooling with stride 2 and padding 1: [B, T, H, W, C] to [B, T, H/2, W/2, C]."""
    return _max_pool(x, x.shape[2:4])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _max_pool(x: jax.Array, size: tuple[int, int]) -> jax.Array:
    return functools.reduce(jnp.maximum, places(x, 2, -jnp.inf))


def places(x: jax.Array, stride: int, edge: float = 0.0) -> list[jax.Array]:
    """What each place of a sliding 3x3 window reads of [B, T, H, W, C], row by row."""
    height, width = x.shape[2:4]
    x = jnp.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=edge)
    return [
        _box(x, (row, column), (height, width), stride)
        for row, column in itertools.product(range(3), repeat=2)
    ]


def _box(x: jax.Array, corner: tuple[int, int], size: tuple[int, int], stride: int) -> jax.Array:
    """A box of every frame. Python's slices would become gathers in an export."""
    for axis, start, length in zip((2, 3), corner, size, strict=True):
        x = jax.lax.slice_in_dim(x, start, start + length, stride, axis)
    return x


def _forward(x: jax.Array, size: tuple[int, int]) -> tuple[jax.Array, jax.Array]:
    """Each window's maximum, and the first of its nine places that holds it."""
    best, *others = places(x, 2, -jnp.inf)
    winner = jnp.zeros(best.shape, jnp.int8)
    for place, value in enumerate(others, start=1):
        best, winner = jnp.maximum(value, best), jnp.where(value > best, place, winner)
    return best, winner


def _backward(size: tuple[int, int], winner: jax.Array, dy: jax.Array) -> tuple[jax.Array]:
    """Each 2x2 cell of the input collects from its own window and the three below and right."""
    batch, frames, height, width, channels = dy.shape
    edge = [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)]
    winner, dy = jnp.pad(winner, edge), jnp.pad(dy, edge)
    dx = jnp.zeros((batch, frames, height, 2, width, 2, channels), dy.dtype)
    for down, right in itertools.product(range(2), repeat=2):
        window = np.s_[:, :, down : down + height, None, right : right + width, None]
        row = jax.lax.broadcasted_iota(jnp.int8, dx.shape, 3) + 1 - 2 * down
        column = jax.lax.broadcasted_iota(jnp.int8, dx.shape, 5) + 1 - 2 * right
        won = (row >= 0) & (column >= 0) & (winner[window] == 3 * row + column)
        dx += jnp.where(won, dy[window], 0)
    dx = dx.reshape(batch, frames, 2 * height, 2 * width, channels)
    return (dx[:, :, : size[0], : size[1]],)


_max_pool.defvjp(_forward, _backward)
