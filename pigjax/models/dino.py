"""DINOv2's vision transformer, for grey pictures and for inference only."""

import functools
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

PATCH = 14  # Pixels a side.
TRAINED_GRID = 37  # Patches a side, for which the positions were learnt.
HEAD_WIDTH = 64

# Only with float32 results does XLA use a CPU's bfloat16 units.
_product = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)


class Shape(NamedTuple):
    width: int
    depth: int
    patches_after: int  # The block whose patches are used. Later ones know less of posture.


class Dense(nnx.Module):
    def __init__(self, inputs: int, outputs: int, *, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(jax.random.normal(rngs(), (inputs, outputs)) / inputs**0.5)
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: jax.Array) -> jax.Array:
        return _product(x, self.kernel[...].astype(x.dtype)) + self.bias[...]


class Norm(nnx.Module):
    def __init__(self, width: int) -> None:
        self.scale, self.bias = nnx.Param(jnp.ones(width)), nnx.Param(jnp.zeros(width))

    def __call__(self, x: jax.Array) -> jax.Array:
        x -= x.mean(-1, keepdims=True)
        x *= jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)
        return x * self.scale[...] + self.bias[...]


class Block(nnx.Module):
    """The published layer scales are folded into `mixed` and `narrow`."""

    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        dense = functools.partial(Dense, rngs=rngs)
        self.norm1, self.norm2 = Norm(width), Norm(width)
        self.query, self.key, self.value, self.mixed = (dense(width, width) for _ in range(4))
        self.widen, self.narrow = dense(width, 4 * width), dense(4 * width, width)

    def __call__(self, x: jax.Array, dtype: jnp.dtype, keep: int | None = None) -> jax.Array:
        """float32 tokens [N, tokens, C] to the first `keep`. Products are of `dtype`."""

        def by_head(layer: Dense, tokens: jax.Array) -> jax.Array:
            y = layer(tokens).astype(dtype)
            return y.reshape(*y.shape[:2], -1, HEAD_WIDTH).swapaxes(1, 2)

        every = self.norm1(x).astype(dtype)
        x, asking = (jax.lax.slice_in_dim(tokens, 0, keep, axis=1) for tokens in (x, every))
        scores = _product(by_head(self.query, asking), by_head(self.key, every).swapaxes(2, 3))
        attention = jax.nn.softmax(scores / HEAD_WIDTH**0.5).astype(dtype)
        heard = _product(attention, by_head(self.value, every)).astype(dtype)
        x += self.mixed(heard.swapaxes(1, 2).reshape(x.shape))
        wide = self.widen(self.norm2(x).astype(dtype))
        return x + self.narrow((wide / 2 * (1 + jax.lax.erf(wide / 2**0.5))).astype(dtype))


class Encoder(nnx.Module):
    def __init__(self, shape: Shape, *, rngs: nnx.Rngs) -> None:
        self.patches_after = shape.patches_after
        self.embed = Dense(PATCH * PATCH, shape.width, rngs=rngs)
        self.first_token = nnx.Param(jax.random.normal(rngs(), (1, shape.width)))
        grid = (TRAINED_GRID, TRAINED_GRID, shape.width)
        self.positions = nnx.Param(0.1 * jax.random.normal(rngs(), grid))
        self.blocks = nnx.List(Block(shape.width, rngs=rngs) for _ in range(shape.depth))
        self.norm = Norm(shape.width)

    def __call__(self, grey: jax.Array) -> tuple[jax.Array, jax.Array]:
        """[N, S, S], from 0 to 1, to the class token [N, C] and the patches [N, S/14, S/14, C]."""
        count, side = grey.shape[0], grey.shape[1] // PATCH
        pixels = grey.reshape(count, side, PATCH, side, PATCH).swapaxes(2, 3)
        resize = _cubic_resizing(side)
        positions = jnp.einsum("hy,wx,yxc->hwc", resize, resize, self.positions[...])
        patches = self.embed(pixels.reshape(count, side, side, -1)) + positions
        x = jnp.pad(jax.lax.collapse(patches, 1, 3), [(0, 0), (1, 0), (0, 0)])
        x += jnp.pad(self.first_token[...], [(0, side * side), (0, 0)])

        for block in self.blocks[: self.patches_after]:
            x = block(x, grey.dtype)
        patches = jax.lax.slice_in_dim(x, 1, None, axis=1).reshape(patches.shape)
        for block in self.blocks[self.patches_after : -1]:
            x = block(x, grey.dtype)
        return self.norm(self.blocks[-1](x, grey.dtype, keep=1).squeeze(1)), self.norm(patches)


def _cubic_resizing(side: int) -> np.ndarray:
    """[side, 37]: PyTorch's bicubic interpolation, which OpenCV shares and JAX does not."""
    rows = np.eye(TRAINED_GRID, dtype=np.float32)
    return cv2.resize(rows, (TRAINED_GRID, side), interpolation=cv2.INTER_CUBIC)
