"""Runs a network over the views of many clips, in batches of one size."""

import collections
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from pigjax.data.preprocessing import Preprocessing
from pigjax.data.records import Record, Records, mapped, read_ahead
from pigjax.devices import Devices
from pigjax.inference.views import Cut, Viewing, Views, cut_moments, cut_views
from pigjax.models.frozen import Head, summarise
from pigjax.models.network import Network, Weights, frozen_params, with_encoder_in
from pigjax.progress import Progress

BATCHES_IN_FLIGHT = 2


class Scorer:
    """Compiles once for any weights and any clips; in one pass, once for each shape of pass.

    It runs on this host's devices. By default a clip's views fill a whole number of batches.
    """

    def __init__(
        self,
        network: Network,
        preprocessing: Preprocessing,
        viewing: Viewing,
        devices: Devices,
        batch_size: int | None = None,
    ) -> None:
        def run(weights: Weights, cuts: jax.Array, regions: jax.Array) -> jax.Array:
            return self._outputs(weights, preprocessing.normalise(cuts, devices.dtype), regions)

        self._network, self._preprocessing = network, preprocessing
        self._viewing, self._devices = viewing, devices.local
        self._run = self._devices.jit(run)
        self._assemble = jax.jit(_assemble, out_shardings=self._devices.shared)
        if viewing.one_pass:
            each = 1  # A pass is as large as several views.
        elif batch_size:
            each = -(-batch_size // devices.mesh.size)
        else:
            each = self._usual_batch()
        self.batch_size = each * self._devices.mesh.size

    def __call__(self, weights: Weights, records: Records) -> np.ndarray:
        """Each view's class probabilities: [clips, windows x crops, students, streams, classes]."""
        clips = read_ahead(mapped(self.cut, records))
        scores = self.stream(self._devices.replicate(weights), clips)
        return np.stack(list(Progress(scores, desc="Scoring", total=len(records))))

    def cut(self, record: Record, starts: Sequence[int] = ()) -> Views:
        """The clip's test views, or those of the windows that start at these frames."""
        return cut_views(record, self._preprocessing, self._viewing, starts)

    def stream(self, weights: Weights, clips: Iterable[Views]) -> Iterator[np.ndarray]:
        """Clip by clip, in order and in flat memory, from weights that are on the devices."""
        # The numbers of each unfinished clip's cuts, and the cut and region of each of its views.
        waiting: collections.deque[tuple[range, list[tuple[int, int]]]] = collections.deque()
        done: dict[int, np.ndarray] = {}

        def cuts() -> Iterator[Cut]:
            numbers = range(0)
            for clip in clips:
                numbers = range(numbers.stop, numbers.stop + len(clip.cuts))
                waiting.append((numbers, clip.order))
                yield from clip.cuts

        for scores in self._scores(weights, cuts()):
            done.update(scores)
            while waiting and all(number in done for number in waiting[0][0]):
                numbers, order = waiting.popleft()
                own = [done.pop(number) for number in numbers]
                yield np.stack([own[cut][region] for cut, region in order])

    def _outputs(self, weights: Weights, clips: jax.Array, regions: jax.Array) -> jax.Array:
        """What each region of each cut gives: [B, regions, ...]."""
        if self._viewing.one_pass:
            return jax.nn.softmax(self._network.logits(weights, clips, regions))
        return jax.nn.softmax(self._network.logits(weights, clips))[:, None]

    def _usual_batch(self) -> int:
        """A device's: it takes a clip's views with little to spare, and modest memory."""
        views = -(-self._viewing.views // self._devices.mesh.size)
        batches = -(-views // (6 if self._devices.are_cpus else 16))
        return -(-views // batches)

    def _scores(self, weights: Weights, cuts: Iterable[Cut]) -> Iterator[dict[int, np.ndarray]]:
        """Each batch's probabilities by cut, read late so that the device never waits."""
        running: collections.deque[tuple[Sequence[int], jax.Array]] = collections.deque()

        def oldest() -> dict[int, np.ndarray]:
            numbers, probabilities = running.popleft()
            return dict(zip(numbers, np.asarray(probabilities), strict=True))

        for numbers, batch in self._batches(cuts):
            running.append((numbers, self._run(weights, *self._place(batch))))
            if len(running) > BATCHES_IN_FLIGHT:
                yield oldest()
        while running:
            yield oldest()

    def _batches(self, cuts: Iterable[Cut]) -> Iterator[tuple[Sequence[int], Sequence[Cut]]]:
        """Cuts of one shape, with their numbers. The last of a shape repeats to fill its batch."""
        waiting = collections.defaultdict(list)
        for number, cut in enumerate(cuts):
            waiting[cut.shape].append((number, cut))
            if len(waiting[cut.shape]) == self.batch_size:
                yield _unzip(waiting.pop(cut.shape))
        for batch in waiting.values():
            yield _unzip(batch + batch[-1:] * (self.batch_size - len(batch)))

    def _place(self, cuts: Sequence[Cut]) -> tuple[jax.Array, jax.Array]:
        """Views overlap, so each device is sent its frames once, and lays its cuts out itself."""
        devices, (length, *frame_shape) = self._devices.mesh.size, cuts[0].shape
        frames = [frame for cut in cuts for frame in cut.frames]
        identities = np.reshape([id(frame) for frame in frames], (devices, -1))
        _, firsts, numbers = zip(
            *(np.unique(own, return_index=True, return_inverse=True) for own in identities),
            strict=True,
        )
        room = 1 << (max(map(len, firsts)) - 1).bit_length()  # Each new size is compiled.
        pools = np.zeros((devices, min(room, identities.shape[1]), *frame_shape), np.uint8)
        for device, (pool, own) in enumerate(zip(pools, firsts, strict=True)):
            np.stack([frames[device * identities.shape[1] + n] for n in own], out=pool[: len(own)])
        regions = [np.resize(cut.regions, (self._viewing.views, 3, 2)) for cut in cuts]
        *sources, placed_regions = self._devices.share(
            (pools, np.array(numbers, "i4").reshape(devices, -1, length), np.array(regions, "f4"))
        )
        return self._assemble(*sources), placed_regions


class MomentScorer(Scorer):
    """For a frozen model. A cut is one moment, which is encoded once for all its windows."""

    def cut(self, record: Record, starts: Sequence[int] = ()) -> Views:
        return cut_moments(record, self._preprocessing, self._viewing, starts)

    def stream(self, weights: Weights, clips: Iterable[Views]) -> Iterator[np.ndarray]:
        head = Head(**jax.device_get(frozen_params(weights)["head"]))
        return (head(windows)[:, None, None] for windows in self._summaries(weights, clips))

    def summaries(self, weights: Weights, records: Records) -> Iterator[np.ndarray]:
        """Each clip's windows as the head sees them: [windows, D]."""
        return self._summaries(weights, read_ahead(mapped(self.cut, records)))

    def _summaries(self, weights: Weights, clips: Iterable[Views]) -> Iterator[np.ndarray]:
        if self._devices.dtype != np.float32:
            weights = with_encoder_in(weights, self._devices.dtype)
        for moments in super().stream(weights, clips):
            yield summarise(moments.reshape(-1, self._preprocessing.frames, moments.shape[-1]))

    def _outputs(self, weights: Weights, clips: jax.Array, regions: jax.Array) -> jax.Array:
        return self._network.frozen_model(weights).describe(clips)

    def _usual_batch(self) -> int:
        return 4 if self._devices.are_cpus else 64  # More would overflow a CPU's caches.


def _assemble(frames: jax.Array, numbers: jax.Array) -> jax.Array:
    """Each device's frames [D, F, H, W, C] and their places [D, B/D, T] to [B, T, H, W, C]."""
    return jax.lax.collapse(jax.vmap(lambda own, places: own[places])(frames, numbers), 0, 2)


def _unzip(batch: Sequence[tuple[int, Cut]]) -> tuple[Sequence[int], Sequence[Cut]]:
    return [number for number, _ in batch], [cut for _, cut in batch]
