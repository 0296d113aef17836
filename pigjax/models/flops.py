"""Counts a model's arithmetic as the literature does, whatever form its layers run in."""

from collections.abc import Callable
from typing import Any

import jax
from flax import nnx


def counting(model: nnx.Module, counts: list[int]) -> nnx.Module:
    """A copy of the model in which each convolution adds its FLOPs to `counts` as it is traced."""

    def counted(layer: Any) -> Callable[..., jax.Array]:
        def call(*arguments: Any, **options: Any) -> jax.Array:
            y = layer(*arguments, **options)
            counts.append(2 * y.size * layer.kernel[0].size)
            return y

        return call

    def is_convolution(node: Any) -> bool:
        return isinstance(node, nnx.Module) and hasattr(node, "kernel") and node.kernel.ndim == 5

    return nnx.recursive_map(lambda _, node: counted(node) if is_convolution(node) else node, model)
