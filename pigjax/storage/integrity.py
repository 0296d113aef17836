"""Whether arrays are fit to be saved, and whether they came back as they were.

The devices do the work, array by array: one program over all would take half a minute to compile.
"""

import json
import zlib
from typing import Any

import jax
import jax.numpy as jnp

from pigjax.models.tensors import Tree


def is_finite(arrays: Tree) -> bool:
    return all(finite for finite, _ in _examine_all(arrays))


def checksum(arrays: Tree, history: dict[str, Any]) -> int:
    sums = [int(total) for _, total in _examine_all(arrays)]
    return zlib.crc32(json.dumps([sums, history], sort_keys=True).encode())


def _examine_all(arrays: Tree) -> list[tuple[Any, Any]]:
    return jax.device_get([_examine(leaf) for leaf in jax.tree.leaves(arrays)])


@jax.jit
def _examine(array: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sum is exact on any device. Each word has an odd weight, so no one change is lost."""
    words = jax.lax.bitcast_convert_type(array, jnp.uint32).ravel()
    weights = 2 * jnp.arange(len(words), dtype=jnp.uint32) + 1
    return jnp.isfinite(array).all(), (words * weights).sum()
