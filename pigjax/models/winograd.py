"""A 3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3).

A tile of 4x4 outputs comes from 6x6 inputs. Read as polynomials, tile and kernel are evaluated at
36 points, where convolving is multiplying, and the products are interpolated back.
"""

import jax
import jax.numpy as jnp
import numpy as np

from pigjax.models.unfolding import unfold

TILE, SPAN = 4, 6
_POINTS = (0, 1, -1, 0.5, -2)  # And infinity. These round least.


def _evaluation(terms: int) -> np.ndarray:
    """[36, terms x terms]: from a polynomial in two variables to its values at the points."""
    along_one = np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])
    return np.kron(along_one, along_one)


_OF_KERNEL, _OF_INPUT, _TO_OUTPUT = (
    matrix.astype(np.float32)
    for matrix in (_evaluation(3), np.linalg.inv(_evaluation(SPAN)).T, _evaluation(TILE).T)
)


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[B, T, H, W, C] and [O, 3, 3, kt, C] to [B, T, H, W, O], at stride 1, in float32."""
    (batch, length, height, width, inputs), (outputs, *_, taps, _) = x.shape, kernel.shape
    tiles = _tiles(_tiles(jax.lax.collapse(x, 0, 2), axis=2), axis=2)  # [6, 6, B T, H/4, W/4, C]
    values = jnp.matmul(_OF_INPUT, tiles.reshape(SPAN**2, -1))
    values = values.reshape(SPAN**2, batch, length, -1, inputs)
    # Frames take on their neighbours only now, so that each is evaluated once.
    values = unfold(values, 2, taps, 1, (taps // 2, taps // 2))
    terms = jnp.moveaxis(kernel.reshape(outputs, 9, -1), 1, 0)
    products = jnp.einsum(
        "pnc,poc->pno",
        jax.lax.collapse(values, 1, 4),
        (_OF_KERNEL @ terms.reshape(9, -1)).reshape(SPAN**2, outputs, -1),
    )
    y = (_TO_OUTPUT @ products.reshape(SPAN**2, -1)).reshape(TILE, TILE, *tiles.shape[2:5], outputs)
    y = y.transpose(2, 3, 0, 4, 1, 5).reshape(batch, length, -1, TILE * tiles.shape[4], outputs)
    return jnp.asarray(y[:, :, :height, :width], x.dtype)


def _tiles(x: jax.Array, axis: int) -> jax.Array:
    """Cuts `axis` into overlapping tiles. A new first axis holds the six places in a tile."""
    count = -(-x.shape[axis] // TILE)
    padding = (1, TILE * (count + 1) - 1 - x.shape[axis])
    x = jnp.pad(x, [padding if each == axis else (0, 0) for each in range(x.ndim)])
    x = jnp.moveaxis(x.reshape(*x.shape[:axis], -1, TILE, *x.shape[axis + 1 :]), axis + 1, 0)
    own = jax.lax.slice_in_dim(x, 0, count, axis=axis + 1)
    next_ones = jax.lax.slice_in_dim(x[: SPAN - TILE], 1, count + 1, axis=axis + 1)
    return jnp.concatenate([own, next_ones])
