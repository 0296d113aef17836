"""Times a training step beside PyTorch's, taking turns in one process.

    python -m experiments.step_speed --config=pmbscn --peers eager bf16 compiled

Settings change as for training, with --config.KEY=VALUE. Both sides start from random uint8 pixels
on one device. pigjax's step also crops and flips; PyTorch's is given its crops.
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

from experiments import torch_tsml, torch_twin
from pigjax import settings
from pigjax.commands.train import load_config
from pigjax.data.batches import Batch
from pigjax.devices import Devices
from pigjax.models.slowfast import ARCHITECTURES
from pigjax.training.recipe import Recipe
from pigjax.training.step import Step
from pigjax.training.trainer import Trainer

CLASSES = "abcde"
PEERS = {
    "eager": "float32, with the default TF32 setting",
    "bf16": "bfloat16, channels last, cuDNN autotuning and fused SGD",
    "compiled": "the same with torch.compile and CUDA graphs",
}

Steps = Callable[[int], float]  # Takes so many steps, and waits for the last one's loss.


def pigjax_steps(config: ConfigDict, batch: Batch) -> Steps:
    description, devices = settings.description(config, list(CLASSES)), Devices.for_batch(1)
    network = description.network(config.model.dropout)
    optimiser = Recipe(**config.train).optimiser(steps=24000)
    trainer = Trainer(Step(network, description.preprocessing, optimiser, devices.dtype), devices)
    state, batch = trainer.start(network.initialise(seed=0)), trainer.place(batch)

    def steps(count: int) -> float:
        nonlocal state
        for _ in range(count):
            state, outcome = trainer.advance(state, batch)
        return float(jax.block_until_ready((state, outcome))[1].loss)

    return steps


def torch_steps(peer: str, config: ConfigDict, batch: Batch) -> Steps:
    device, tuned = "cuda" if torch.cuda.is_available() else "cpu", peer != "eager"
    size = config.data.crop_size
    # [B, C, T, H, W], with the channels last in memory.
    crops = torch.tensor(batch.views[:, :, :size, :size].copy(), device=device).movedim(-1, 1)
    labels = torch.tensor(batch.labels, device=device).long()
    model, loss_of = (tsml_peer if config.method == "tsml" else pmbscn_peer)(config, peer)
    recipe = config.train
    optimiser = torch_twin.optimiser(
        model.to(device),
        recipe.learning_rate / 10,
        recipe.momentum,
        recipe.weight_decay,
        fused=tuned,
    )

    def steps(count: int) -> float:
        torch.backends.cudnn.benchmark = tuned
        for _ in range(count):
            torch.compiler.cudagraph_mark_step_begin()
            optimiser.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=tuned):
                loss = loss_of(crops, labels)
            loss.backward()
            optimiser.step()
        return loss.item()

    return steps


def pmbscn_peer(config: ConfigDict, peer: str) -> tuple[torch.nn.Module, Callable]:
    layout = torch.contiguous_format if peer == "eager" else torch.channels_last_3d
    model = torch_twin.Twin(ARCHITECTURES[config.model.name], len(CLASSES), config.model.dropout)
    model.to(memory_format=layout)  # type: ignore[call-overload]

    def loss_of(crops: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(normalised(crops, layout)), labels)

    return model, compiled(loss_of) if peer == "compiled" else loss_of


def tsml_peer(config: ConfigDict, peer: str) -> tuple[torch.nn.Module, Callable]:
    if tuple(config.model[key] for key in ("name", "peer")) != ("resnet50", "twin"):
        raise SystemExit("The PyTorch peer of TSML has twin ResNet-50s.")
    layout = torch.contiguous_format if peer == "eager" else torch.channels_last
    twins = torch_tsml.Twins(len(CLASSES))
    twins.to(memory_format=layout)  # type: ignore[call-overload]
    if peer == "compiled":  # One by one, so that twins share a compilation.
        for model in twins.models:
            model.forward = compiled(model.forward)

    def loss_of(crops: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        rgb, flow = (normalised(part, layout) for part in crops[:, :, 0].split(3, dim=1))
        return twins.loss(rgb, flow, labels)

    return twins, loss_of


def normalised(crops: torch.Tensor, layout: torch.memory_format) -> torch.Tensor:
    return ((crops / 255 - 0.45) / 0.225).contiguous(memory_format=layout)


def compiled(function: Callable) -> Callable:
    return torch.compile(function, mode="reduce-overhead", dynamic=False)


def seconds(steps: Steps, count: int) -> float:
    start = time.perf_counter()
    if not np.isfinite(steps(count)):
        raise ArithmeticError("the loss is not finite, so the timing means nothing")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--config", default="pmbscn", choices=("pmbscn", "tsml"))
    parser.add_argument("--peers", nargs="*", default=["eager"], choices=PEERS, help=str(PEERS))
    parser.add_argument("--rounds", type=int, default=7)
    options, overrides = parser.parse_known_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.

    config, rng = load_config(options.config, "", overrides), np.random.default_rng(0)
    view, size = settings.preprocessing(config), config.train.batch_size
    shape = (size, view.frames, view.short_side, view.short_side, view.channels)
    batch = Batch(
        views=rng.integers(256, size=shape, dtype=np.uint8),
        labels=rng.integers(len(CLASSES), size=size, dtype=np.int32),
        seeds=np.arange(size, dtype=np.uint32),
    )
    print(f"{config.model.name} at {view.crop_size}, batch {size}, on {Devices.for_batch(1)}")
    print(f"jax {jax.__version__}, torch {torch.__version__}", flush=True)

    sides = {"pigjax": pigjax_steps(config, batch)}
    sides |= {peer: torch_steps(peer, config, batch) for peer in options.peers}
    counts = {}
    for name, steps in sides.items():
        print(f"{name}: first step after {seconds(steps, 1):.0f} s", flush=True)
        steps(2)  # CUDA graphs are recorded over the next steps.
        counts[name] = max(1, round(2 / seconds(steps, 2)))  # About a second's worth.
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _, name in itertools.product(range(options.rounds), sides):
        rates[name].append(size * counts[name] / seconds(sides[name], counts[name]))
    for name, measured in rates.items():
        median = statistics.median(measured)
        print(
            f"{name:9} {median:7.2f} clips/s ({min(measured):.2f} to {max(measured):.2f}); "
            f"pigjax runs at {statistics.median(rates['pigjax']) / median:.2f}x"
        )


if __name__ == "__main__":
    main()
