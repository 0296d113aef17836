"""What a result says of the machine that it came from."""

import importlib.metadata
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import joblib

from pigjax.benchmark.timing import Timer
from pigjax.devices import Devices


def describe() -> dict[str, Any]:
    """The card, its driver, the cores and the versions, as fields of a `Measurement`."""
    device = jax.local_devices()[0]
    card, driver = device.device_kind, " ".join(device.client.platform_version.split())
    if device.platform == "cpu":
        card, driver = _from_proc("cpuinfo", "model name") or platform.machine(), ""
    elif "cuda" in driver:
        driver = f"{_nvidia_driver()}, {driver}"
    packages = ("pigjax", "jax", "flax")
    versions = ", ".join(f"{name} {_version(name)}" for name in packages)
    return {"card": card, "driver": driver, "cores": joblib.cpu_count(), "versions": versions}


def peak_host_memory() -> int | None:
    """Of this process, in bytes, if the kernel says. `getrusage` would start from its parent's."""
    peak = _from_proc("self/status", "VmHWM")
    return 1024 * int(peak.removesuffix(" kB")) if peak else None


def peak_device_memory(devices: Devices) -> int | None:
    if devices.are_cpus:
        return peak_host_memory()
    stats = (device.memory_stats() or {} for device in devices.mesh.local_devices)
    return max(each.get("peak_bytes_in_use", 0) for each in stats) or None


def matmul_rate(devices: Devices, timer: Timer) -> float:
    """The FLOP/s of square matrix products on all the devices at once, at their best."""
    side, count = 2048 if devices.are_cpus else 8192, devices.mesh.size
    draw = jax.jit(jax.random.normal, static_argnums=(1, 2), out_shardings=devices.shared)
    # Random numbers, because a card draws less power on zeros and so runs faster.
    matrices = draw(jax.random.key(0), (count, side, side), devices.dtype)
    multiply = jax.jit(jnp.matmul)

    def work(products: int) -> None:
        for _ in range(products):
            product = multiply(matrices, matrices)
        product.block_until_ready()

    work(1)
    return max(Timer(3, timer.round_s / 8).rates(work, 2 * count * side**3))


def _nvidia_driver() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
    try:
        return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"  # Some containers leave the program out.


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "from source"


def _from_proc(file: str, key: str) -> str:
    found = re.search(rf"^{key}\s*:\s*(.*)", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else ""
