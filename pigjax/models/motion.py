"""Describes a moment's optical flow by a few numbers, with nothing to learn.

Most are ratios to the local speed, so they tell a struggle from a walk at any size of animal.
"""

import cv2
import jax
import jax.numpy as jnp
import numpy as np

WIDTH = 30  # Of a description.
LEAST_FIELDS = 3
_SLOW = 0.025  # In the flow's units, where 1 is typical. Ratios fade out below it.


def describe(flow: jax.Array, cells: int) -> tuple[jax.Array, jax.Array]:
    """From K fields [N, S, S, K x 2], a description [N, WIDTH] and each cell's speed [N, h, w]."""
    shrink = _area_resizing(flow.shape[1], cells)
    flow = jnp.einsum("hy,wx,nyxc->nchw", shrink, shrink, flow.astype(jnp.float32))
    flow = flow.reshape(flow.shape[0], -1, 2, cells, cells)  # [N, K, 2, h, w]
    camera = _median_vector(flow)
    flow -= camera
    speed, drift = _length(flow).mean(1), flow.mean(1)
    pace = speed + _SLOW
    heading = drift / jnp.expand_dims(pace, 1)

    # Each cell counts by its energy, so the animals count and the floor does not.
    energy = speed * speed + _SLOW**2 / 25
    share = energy / energy.sum((1, 2), keepdims=True)

    def mean(x: jax.Array | np.ndarray) -> jax.Array:
        """[N, C, h, w] to [N, C, 1, 1]."""
        return (jnp.expand_dims(share, 1) * x).sum((2, 3), keepdims=True)

    place = (np.mgrid[:cells, :cells][None, ::-1] / (cells - 1) - 0.5).astype(np.float32)
    offset = place - mean(place)  # From the centre of the movement.
    local = jnp.stack(
        [
            jnp.log(pace),
            _length(heading),
            _part(heading, 1),
            (heading * place).sum(1),
            _length(place) + 0 * speed,
            *_unsteadiness(flow, pace),
            *_deformation(flow, pace),
        ],
        axis=1,
    )
    spread = _root(mean((local - mean(local)) ** 2))
    body = [
        _root(mean(offset * offset).sum(1, keepdims=True)),
        mean(heading * offset).sum(1, keepdims=True),
        jnp.expand_dims(_length(mean(heading)), 1),
    ]
    amounts = [speed.mean((1, 2)), _root(energy.mean((1, 2))), _length(camera).mean((1, 2, 3))]
    weighted = jnp.concatenate([mean(local), spread, *body], axis=1).squeeze((2, 3))
    return jnp.concatenate([weighted, jnp.log(jnp.stack(amounts, 1) + _SLOW)], axis=1), speed


def _unsteadiness(flow: jax.Array, pace: jax.Array) -> list[jax.Array]:
    """How the flow changes from field to field and between the halves, and how jerkily."""
    steps = np.eye(flow.shape[1], dtype=np.float32)
    halves = np.array_split(steps, 2)
    change, jerk, turn = (
        _length(jnp.einsum("jk,nkchw->njchw", mixing, flow)).mean(1)
        for mixing in (
            np.diff(steps, axis=0),
            np.diff(steps, 2, axis=0),
            (halves[0].mean(0) - halves[1].mean(0))[None],
        )
    )
    return [change / pace, turn / pace, jerk / (change + _SLOW)]


def _deformation(flow: jax.Array, pace: jax.Array) -> list[jax.Array]:
    """How unlike its neighbours a cell moves, how much of that is spin or growth, how upright."""
    slope = np.gradient(np.eye(flow.shape[-1], dtype=np.float32), axis=0)
    across = jnp.einsum("wx,nkchx->nkchw", slope, flow)
    down = jnp.einsum("hy,nkcyw->nkchw", slope, flow)
    strain = _root((across * across + down * down).sum(2)).mean(1)
    spin = abs(_part(across, 1) - _part(down, 0)).mean(1)
    growth = (_part(across, 0) + _part(down, 1)).mean(1)
    floored = strain + _SLOW / 4
    return [strain / pace, spin / floored, growth / floored, abs(_part(flow, 1)).mean(1) / pace]


def _median_vector(flow: jax.Array) -> jax.Array:
    """Each field's geometric median, by Weiszfeld's steps: the camera's movement, or a crop's."""
    median = flow.mean((3, 4), keepdims=True)
    for _ in range(4):
        pull = jnp.expand_dims(1 / (_length(flow - median) + 0.4 * _SLOW), 2)
        median = (flow * pull).sum((3, 4), keepdims=True) / pull.sum((3, 4), keepdims=True)
    return median


def _area_resizing(pixels: int, cells: int) -> np.ndarray:
    rows = np.eye(pixels, dtype=np.float32)
    return cv2.resize(rows, (pixels, cells), interpolation=cv2.INTER_AREA)


def _part(vectors: jax.Array, axis: int) -> jax.Array:
    """x or y of [..., 2, h, w]."""
    return jax.lax.index_in_dim(vectors, axis, vectors.ndim - 3, keepdims=False)


def _length(vectors: jax.Array | np.ndarray) -> jax.Array:
    return _root((vectors * vectors).sum(-3))


def _root(x: jax.Array | np.ndarray) -> jax.Array:
    return jnp.sqrt(x + 1e-12)  # Its gradient stays finite at 0.
