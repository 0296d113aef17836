"""The benchmark's three tasks in PyTorch, on one device.

Its `train` does no validation, logging or checkpoints.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import torch
import torch._inductor.config
from torch import nn

from experiments import torch_twin
from experiments.torch_data import (
    WORKERS,
    ClipMoments,
    DecodedCrops,
    PreparedCrops,
    ViewedClips,
    endless,
)
from experiments.torch_dino import Encoder
from experiments.torch_network import TorchNetwork
from pigjax.benchmark import machine
from pigjax.benchmark.measurement import Measurement
from pigjax.benchmark.sweep import Bench
from pigjax.benchmark.tasks import clips_to_fill, random_batch
from pigjax.benchmark.timing import Timer, Work, seconds
from pigjax.errors import UserError
from pigjax.inference.views import Viewing
from pigjax.models.frozen import SHAPES
from pigjax.storage.description import Description

SETTINGS = {
    "eager": "as the papers ran it: float32, with the default TF32 setting",
    "tuned": "pigjax's precision, channels last, cuDNN autotuning, fused SGD, folded batch norm",
    "compiled": "the same with torch.compile, CUDA graphs and, to predict, frozen weights",
}


@dataclasses.dataclass
class Peer:
    bench: Bench
    setting: str
    timer: Timer

    def measure(self, ours: Sequence[Measurement]) -> list[Measurement]:
        """A result to set beside each of pigjax's, which share a batch size. Call it isolated."""
        if bool(ours[0].driver) != torch.cuda.is_available():
            raise UserError(f"pigjax runs on {ours[0].card}, and this PyTorch on {self.device}.")
        torch.set_flush_denormal(True)  # As XLA does.
        torch.backends.cudnn.benchmark = self.is_tuned
        self.precision = ours[0].precision if self.is_tuned else "float32"
        results = []
        for _, (own, *_) in itertools.groupby(ours, key=lambda each: each.task):
            results += [self._timed(own, mode, prepare) for mode, prepare in self._modes(own)]
        return results

    @property
    def is_tuned(self) -> bool:
        return self.setting != "eager"

    @property
    def device(self) -> str:
        return "cuda" if torch.cuda.is_available() else "cpu"

    def _modes(self, own: Measurement) -> list[tuple[str, Callable[[], tuple[Work, int]]]]:
        if own.task == "train_step":
            return [("", self._steps)]
        if own.task == "predict":
            return [("exact", functools.partial(self._predictions, own.batch_size or 1))]
        kinds = {"prepared": PreparedCrops, "video": DecodedCrops}
        return [(mode, functools.partial(self._training, kind)) for mode, kind in kinds.items()]

    def _timed(
        self, own: Measurement, mode: str, prepare: Callable[[], tuple[Work, int]]
    ) -> Measurement:
        kept = (
            "task",
            "model",
            "view",
            "data",
            "batch_size",
            "card",
            "driver",
            "cores",
            "versions",
        )
        blank = Measurement(
            **{name: getattr(own, name) for name in kept},
            mode=mode,
            implementation=f"torch {torch.__version__} {self.setting}",
            precision=self.precision,
            devices=1,
        )
        on_gpu = self.device == "cuda"
        try:
            if on_gpu:
                torch.cuda.reset_peak_memory_stats()
            work, clips_per_unit = prepare()
            first_s = seconds(work, 1)
            if on_gpu:  # Records the CUDA graphs, and uses up what the loader read meanwhile.
                work(2 * WORKERS + 3 if own.task != "train_step" else 3)
            result = blank.with_rates(self.timer.rates(work, clips_per_unit))
        except RuntimeError as error:  # Such as too little memory, or a failed compilation.
            return dataclasses.replace(blank, error=str(error).strip().partition("\n")[0][:200])
        peak = torch.cuda.max_memory_allocated() if on_gpu else machine.peak_host_memory()
        return dataclasses.replace(
            result,
            compile_s=max(first_s - clips_per_unit / (result.clips_per_s or math.inf), 0),
            peak_memory_bytes=None if own.task == "predict" else peak,  # It would hold training's.
        )

    def _steps(self) -> tuple[Work, int]:
        batch, size = (
            random_batch(self.bench.job),
            self.bench.job.description.preprocessing.crop_size,
        )
        crops = torch.tensor(batch.views[:, :, :size, :size].copy(), device=self.device)
        labels = torch.tensor(batch.labels, device=self.device).long()
        return functools.partial(self._train, itertools.repeat((crops, labels))), len(labels)

    def _training(self, kind: type[PreparedCrops]) -> tuple[Work, int]:
        job, clips = self.bench.job, (self.bench.own_clips or self.bench.random_clips)()
        batches = endless(kind(clips, job.description.preprocessing), job.recipe.batch_size)
        return functools.partial(self._train, self._on_device(batches)), job.recipe.batch_size

    def _on_device(
        self, batches: Iterator[Sequence[torch.Tensor]]
    ) -> Iterator[Sequence[torch.Tensor]]:
        """On a GPU, copies go in a stream of their own, and so overlap with the step before."""
        if self.device == "cpu":
            yield from batches
            return
        copying, computing = torch.cuda.Stream(), torch.cuda.current_stream()
        for batch in batches:
            with torch.cuda.stream(copying):
                placed = [part.cuda(non_blocking=True) for part in batch]
            computing.wait_stream(copying)
            for part in placed:
                part.record_stream(computing)
            yield placed

    @functools.cached_property
    def _learner(self) -> tuple[TorchNetwork, torch.optim.SGD]:
        job, recipe = self.bench.job, self.bench.job.recipe
        network = TorchNetwork(job.description, job.dropout, channels_last=self.is_tuned).to(
            self.device
        )
        if self.setting == "compiled":
            network.compile_parts()
        rate = recipe.learning_rate / 10  # As in a warm-up.
        return network, torch_twin.optimiser(
            network,
            rate,
            recipe.momentum,
            recipe.weight_decay,
            nesterov=recipe.nesterov,
            fused=self.is_tuned,
        )

    def _train(self, batches: Iterator[Sequence[torch.Tensor]], steps: int) -> None:
        network, optimiser = self._learner
        for crops, labels in itertools.islice(batches, steps):
            torch.compiler.cudagraph_mark_step_begin()
            optimiser.zero_grad()
            with self._autocast():
                loss = network.loss(crops, labels, self.bench.job.recipe.alpha)
            loss.backward()
            optimiser.step()
        if not math.isfinite(loss.item()):
            raise RuntimeError("The loss is not finite, so the timing means nothing.")

    def _predictions(self, batch_size: int) -> tuple[Work, int]:
        described = self.bench.job.description
        description = dataclasses.replace(described, students=described.students[:1])
        view, viewing = description.preprocessing, Viewing(description.windows, description.crops)
        records, network = self.bench.random_clips().records("train"), self._deployed(description)
        if view.moments:
            moments = ClipMoments(records, view, viewing)
            clips = (own.to(self.device, non_blocking=True) for own in endless(moments, None))
            stream: Iterator[torch.Tensor] = itertools.chain.from_iterable(clips)
            cuts = len(moments[0])
        else:
            stream, cuts = self._views(ViewedClips(records, view, viewing)), viewing.views
        unit = clips_to_fill(batch_size, cuts)

        @torch.no_grad()
        def work(count: int) -> None:
            results = []
            for _ in range(math.ceil(count * unit * cuts / batch_size)):
                torch.compiler.cudagraph_mark_step_begin()
                with self._autocast():
                    results.append(
                        network(torch.stack([*itertools.islice(stream, batch_size)])).softmax(-1)
                    )
            torch.cat(results).cpu()

        return work, unit

    def _deployed(self, description: Description) -> nn.Module:
        network: Encoder | TorchNetwork
        if description.preprocessing.moments:
            side = description.preprocessing.short_side
            weighty: nn.Module = (network := Encoder(SHAPES[description.students[0]], side).eval())
        else:
            network = TorchNetwork(description, 0, channels_last=self.is_tuned).eval()
            weighty = network.models
            if self.is_tuned:
                network.fold_norms()
        network.to(self.device)
        weighty.to(getattr(torch, self.precision))  # Or autocast would cast at each call.
        if self.setting == "compiled":
            torch._inductor.config.freezing = True
            network.compile_parts()
        return network

    def _views(self, clips: ViewedClips) -> Iterator[torch.Tensor]:
        side = clips.view.test_side
        for frames, places, squares in endless(clips, None):
            frames, places = (part.to(self.device, non_blocking=True) for part in (frames, places))
            for numbers, (top, left) in zip(places, squares, strict=True):
                yield frames[:, top : top + side, left : left + side][numbers]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.precision == "bfloat16")
