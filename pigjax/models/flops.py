"""Counts a model's arithmetic as the literature does, whatever form its layers run in."""

from collections.abc import Callable
from typing import Any

import jax
from flax import nnx

from pigjax.models.dino import Dense


def counting(model: nnx.Module, counts: list[int]) -> nnx.Module:
    """A copy of the model in which each convolution adds its FLOPs to `counts` as it is traced.

    A transformer's dense layers count as convolutions of one token.
    """

    def counted(layer: Any) -> Callable[..., jax.Array]:
        def call(*arguments: Any, **options: Any) -> jax.Array:
            y = layer(*arguments, **options)
            counts.append(2 * y.size * layer.kernel.size // y.shape[-1])
            return y

        return call

    def is_convolution(node: Any) -> bool:
        has_kernel = isinstance(node, nnx.Module) and hasattr(node, "kernel")
        return isinstance(node, Dense) or (has_kernel and node.kernel.ndim == 5)

    return nnx.recursive_map(lambda _, node: counted(node) if is_convolution(node) else node, model)
