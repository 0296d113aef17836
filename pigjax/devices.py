"""Which devices compute, in what precision, and how work is compiled for them."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pigjax import hosts
from pigjax.errors import DoesNotFitError, require
from pigjax.progress import log

PRECISIONS = ("auto", "bfloat16", "float32")
NVIDIA_DRIVER = Path("/dev/nvidiactl")


@dataclasses.dataclass(frozen=True)
class Devices:
    """Devices that each hold all the weights and an equal share of every batch."""

    mesh: Mesh
    dtype: jnp.dtype  # Of activations. Weights and statistics are always float32.

    @classmethod
    def for_batch(
        cls, batch_size: int | None, precision: str = "auto", count: int | None = None
    ) -> "Devices":
        """`count` devices; by default, every host's, or as many of one's as divide the batch."""
        check_precision(precision)
        is_alone = hosts.is_alone()
        available = sorted(jax.devices(), key=lambda device: device.process_index)
        _warn_of_idle_gpu()
        if count is None:
            count = len(available)
            while batch_size and batch_size % count and is_alone:
                count -= 1
        require(count <= len(available), "The device count", count, f"at most {len(available)}")
        divides = not batch_size or batch_size % count == 0
        require(divides, "train.batch_size", batch_size, f"a multiple of the {count} devices")
        if precision == "auto":
            # NVIDIA cards before Ampere, which is 8.0, have no bfloat16 units.
            has_units = available[0].platform == "gpu" and all(
                float(getattr(device, "compute_capability", 0)) >= 8 for device in available[:count]
            )
            precision = "bfloat16" if has_units else "float32"
        return cls(Mesh(np.array(available[:count]), "batch"), jnp.dtype(precision))

    @property
    def local(self) -> "Devices":
        """Those of this host."""
        return Devices(self.mesh.local_mesh, self.dtype)

    @property
    def are_cpus(self) -> bool:
        return self.mesh.devices[0].platform == "cpu"

    @property
    def memory(self) -> int:
        """The bytes that each device may use."""
        own = self.mesh.local_devices
        shared = {"bytes_limit": psutil.virtual_memory().total // len(own)}
        return min((shared | (device.memory_stats() or {}))["bytes_limit"] for device in own)

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def shared(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("batch"))

    def replicate(self, arrays: Any) -> Any:
        """Gives every device the whole of arrays that each host already has."""
        if hosts.is_alone():
            return jax.device_put(arrays, self.replicated)

        def from_own_copy(array: jax.Array) -> jax.Array:
            copies = [jax.device_put(array.addressable_data(0), d) for d in self.mesh.local_devices]
            return jax.make_array_from_single_device_arrays(array.shape, self.replicated, copies)

        return jax.tree.map(lambda array: from_own_copy(jnp.asarray(array)), arrays)

    def own_rows(self, batch_size: int) -> slice:
        """This host's part of a batch."""
        places = self.shared.addressable_devices_indices_map((batch_size,)).values()
        rows = [range(batch_size)[place[0]] for place in places if place]
        return slice(min(run.start for run in rows), max(run.stop for run in rows))

    def share(self, arrays: Any) -> Any:
        """Deals this host's rows of arrays out to its devices."""
        return jax.make_array_from_process_local_data(self.shared, arrays)

    def jit(self, function: Callable[..., Any], *, donate: bool = False) -> Any:
        """Compiles a function whose results are replicated. `donate` reuses its first argument."""
        return jax.jit(
            function,
            out_shardings=self.replicated,
            donate_argnums=0 if donate else (),
        )

    def spare_memory(self, program: jax.stages.Compiled) -> int:
        """The bytes that a program leaves free on each device. It must fit."""
        sizes: Any = program.memory_analysis()
        needed = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes
        if needed > self.memory:
            raise DoesNotFitError(
                f"a batch needs {needed / 2**30:.1f} GiB of a device's {self.memory / 2**30:.1f}"
            )
        return self.memory - needed

    def __str__(self) -> str:
        spread = f" in {jax.process_count()} processes" if self.mesh.is_multi_process else ""
        return f"{self.mesh.size} x {self.mesh.devices[0].device_kind}{spread}, {self.dtype}"


@functools.cache
def _warn_of_idle_gpu() -> None:
    is_chosen = jax.config.values["jax_platforms"] or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    if jax.default_backend() == "cpu" and not is_chosen and NVIDIA_DRIVER.exists():
        log.warning("This machine has a GPU, but JAX runs on the CPU. %s", hosts.GPU_ADVICE)


def check_precision(precision: str) -> None:
    require(precision in PRECISIONS, "precision", precision, " or ".join(PRECISIONS))


def placed(shapes: Any, sharding: jax.sharding.Sharding) -> Any:
    """A tree of shapes, as arrays with this sharding would have them."""
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding), shapes)


@contextlib.contextmanager
def naming_exhaustion() -> Iterator[None]:
    """Turns a failed allocation into a message for the user."""
    try:
        yield
    except (MemoryError, ValueError, jax.errors.JaxRuntimeError) as error:
        if not (isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)):
            raise
        raise DoesNotFitError(str(error).partition("\n")[0].rstrip(".")) from error


def default_cache() -> Path:
    """Where prepared clips and compiled programs are kept."""
    return Path(os.environ.get("PIGJAX_CACHE") or "~/.cache/pigjax").expanduser().absolute()


def digest_cache() -> Path:
    """Where training keeps videos' hashes by default, so that later commands need not redo them."""
    return default_cache() / "datasets" / "digests"


def cache_compilations(folder: Path) -> None:
    """Keeps compiled programs for later runs, unless the user has chosen a place for them."""
    # GPUs of several hosts share their autotuning, and would wait for a host that skipped it.
    if hosts.is_alone() and jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # Drawing the starting weights takes a hundred small programs.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
