"""Times PMB-SCN's training step beside PyTorch's, taking turns in one process.

    python -m experiments.step_speed --model=pmbscn_half --size=112 --batch=2
    python -m experiments.step_speed --batch=8 --peers eager bf16 compiled

Both sides start from the same weights, and from random uint8 pixels on the device. pigjax's step
also crops and flips; PyTorch's is given its crops.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable

import jax
import numpy as np
import torch
from ml_collections import ConfigDict

from experiments import torch_twin
from pigjax import settings
from pigjax.commands.train import load_config
from pigjax.data.batches import Batch
from pigjax.devices import Devices
from pigjax.models.network import Network, Weights
from pigjax.models.slowfast import ARCHITECTURES
from pigjax.training.recipe import Recipe
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer

CLASSES = 5
PEERS = {
    "eager": "PyTorch eager, float32 with its default TF32",
    "bf16": "PyTorch bfloat16, channels last, cuDNN autotuning, fused SGD",
    "compiled": "The same, with torch.compile and CUDA graphs",
}

Steps = Callable[[int], float]  # Takes so many steps, and waits for the last one's loss.


def pigjax_steps(config: ConfigDict, network: Network, weights: Weights, batch: Batch) -> Steps:
    devices, optimiser = Devices.for_batch(1), Recipe(**config.train).optimiser(24000)
    trainer = Trainer(
        Step(network, settings.preprocessing(config), optimiser, devices.dtype), devices
    )
    state, batch = trainer.start(weights), trainer.place(batch)

    def steps(count: int) -> float:
        nonlocal state
        for _ in range(count):
            state, outcome = trainer.advance(state, batch)
        return float(jax.block_until_ready((state, outcome))[1].loss)

    return steps


def torch_steps(peer: str, config: ConfigDict, weights: Weights, batch: Batch) -> Steps:
    device, tuned = "cuda" if torch.cuda.is_available() else "cpu", peer != "eager"
    layout = torch.channels_last_3d if tuned else torch.contiguous_format
    model = torch_twin.Twin(ARCHITECTURES[config.model.name], CLASSES, config.model.dropout)
    torch_twin.load(model, weights)
    model.to(device, memory_format=layout)  # type: ignore[call-overload]
    recipe, size = config.train, config.data.crop_size
    optimiser = torch_twin.optimiser(
        model, recipe.learning_rate / 10, recipe.momentum, recipe.weight_decay, fused=tuned
    )
    crops = torch.tensor(batch.views[:, :, :size, :size], device=device).contiguous()
    targets = torch.tensor(batch.labels, device=device).long()

    def loss_of(crops: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        clips = (crops.permute(0, 4, 1, 2, 3) / 255 - 0.45) / 0.225
        with torch.autocast(device, torch.bfloat16, enabled=tuned):
            logits = model(clips.contiguous(memory_format=layout))
            return torch.nn.functional.cross_entropy(logits, targets)

    compute = loss_of
    if peer == "compiled":
        compute = torch.compile(loss_of, mode="reduce-overhead", dynamic=False)

    def steps(count: int) -> float:
        torch.backends.cudnn.benchmark = tuned
        for _ in range(count):
            optimiser.zero_grad()
            loss = compute(crops, targets)
            loss.backward()
            optimiser.step()
        return loss.item()

    return steps


def seconds(steps: Steps, count: int) -> float:
    start = time.perf_counter()
    if not np.isfinite(steps(count)):
        raise ArithmeticError("the loss is not finite, so the timing means nothing")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="pmbscn34", choices=ARCHITECTURES)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--peers", nargs="*", default=["eager"], choices=PEERS, help=str(PEERS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.

    config = load_config("pmbscn", "", [])
    config.model.name, config.data.crop_size = options.model, options.size
    network = Network([options.model], CLASSES, dropout=config.model.dropout)
    weights = jax.device_get(network.initialise(seed=0))
    rng, side = np.random.default_rng(0), config.data.short_side
    batch = Batch(
        views=rng.integers(256, size=(options.batch, 32, side, side, 3), dtype=np.uint8),
        labels=rng.integers(CLASSES, size=options.batch, dtype=np.int32),
        seeds=np.arange(options.batch, dtype=np.uint32),
    )
    print(f"{options.model} at {options.size}, batch {options.batch}, on {Devices.for_batch(1)}")
    print(f"jax {jax.__version__}, torch {torch.__version__}", flush=True)

    sides = {"pigjax": pigjax_steps(config, network, weights, batch)}
    sides |= {peer: torch_steps(peer, config, weights, batch) for peer in options.peers}
    counts = {}
    for name, steps in sides.items():
        print(f"{name}: first step after {seconds(steps, 1):.0f} s", flush=True)
        counts[name] = max(1, round(3 / seconds(steps, 3)))  # About a second's worth.
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _, name in itertools.product(range(options.rounds), sides):
        rates[name].append(options.batch * counts[name] / seconds(sides[name], counts[name]))
    for name, measured in rates.items():
        median = statistics.median(measured)
        print(
            f"{name:9} {median:7.2f} clips/s ({min(measured):.2f} to {max(measured):.2f}); "
            f"pigjax runs at {statistics.median(rates['pigjax']) / median:.2f}x"
        )


if __name__ == "__main__":
    main()
