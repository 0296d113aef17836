"""Which devices compute, in what precision, and how work is compiled for them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pigjax.errors import require

PRECISIONS = ("auto", "bfloat16", "float32")


@dataclasses.dataclass(frozen=True)
class Devices:
    """Devices that each hold all the weights and an equal share of every batch."""

    mesh: Mesh
    dtype: jnp.dtype  # Of activations. Weights and statistics are always float32.

    @classmethod
    def for_batch(cls, batch_size: int, precision: str = "auto") -> "Devices":
        """As many of this machine's devices as divide the batch."""
        require(precision in PRECISIONS, "precision", precision, " or ".join(PRECISIONS))
        available = jax.local_devices()
        count = max(n for n in range(1, len(available) + 1) if batch_size % n == 0)
        if precision == "auto":
            # NVIDIA cards before Ampere, which is 8.0, have no bfloat16 units.
            has_units = available[0].platform == "gpu" and (
                float(getattr(available[0], "compute_capability", 0)) >= 8
            )
            precision = "bfloat16" if has_units else "float32"
        return cls(Mesh(np.array(available[:count]), "batch"), jnp.dtype(precision))

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    def share(self, arrays: Any) -> Any:
        """Deals arrays out along their first axis."""
        return jax.device_put(arrays, NamedSharding(self.mesh, PartitionSpec("batch")))

    def jit(self, function: Callable[..., Any], *, donate: bool = False) -> Callable[..., Any]:
        """Compiles a function whose results are replicated. `donate` reuses its first argument."""
        return jax.jit(
            function,
            out_shardings=self.replicated,
            donate_argnums=0 if donate else (),
        )

    def __str__(self) -> str:
        return f"{self.mesh.size} x {self.mesh.devices[0].device_kind}, {self.dtype}"


def cache_compilations(folder: Path) -> None:
    """Keeps compiled programs for later runs, unless the user has chosen a place for them."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(folder))
