"""Runs a network over the views of many clips, in batches of one size."""

import collections
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from pigjax.data.preprocessing import Preprocessing
from pigjax.data.records import Record, Records, mapped, read_ahead
from pigjax.devices import Devices
from pigjax.inference.views import Cut, Viewing, Views, cut_views
from pigjax.models.network import Network, Weights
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
        def probabilities(weights: Weights, cuts: jax.Array, regions: jax.Array) -> jax.Array:
            clips = preprocessing.normalise(cuts, devices.dtype)
            if viewing.one_pass:
                return jax.nn.softmax(network.logits(weights, clips, regions))
            return jax.nn.softmax(network.logits(weights, clips))[:, None]

        self._preprocessing, self._viewing, self._devices = preprocessing, viewing, devices.local
        self._probabilities = self._devices.jit(probabilities)
        self._assemble = jax.jit(_assemble, out_shardings=self._devices.shared)
        if viewing.one_pass:
            each = 1  # A pass is as large as several views.
        elif batch_size:
            each = -(-batch_size // devices.mesh.size)
        else:
            each = _even_batch(-(-viewing.views // self._devices.mesh.size), devices.are_cpus)
        self.batch_size = each * self._devices.mesh.size

    def __call__(self, weights: Weights, records: Records) -> np.ndarray:
        """Each view's class probabilities: [clips, windows x crops, students, streams, classes]."""
        clips = read_ahead(mapped(self.cut, records))
        scores = self.stream(self._devices.replicate(weights), clips)
        return np.stack(list(Progress(scores, desc="Scoring", total=len(records))))

    def cut(self, record: Record) -> Views:
        return cut_views(record, self._preprocessing, self._viewing)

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

    def _scores(self, weights: Weights, cuts: Iterable[Cut]) -> Iterator[dict[int, np.ndarray]]:
        """Each batch's probabilities by cut, read late so that the device never waits."""
        running: collections.deque[tuple[Sequence[int], jax.Array]] = collections.deque()

        def oldest() -> dict[int, np.ndarray]:
            numbers, probabilities = running.popleft()
            return dict(zip(numbers, np.asarray(probabilities), strict=True))

        for numbers, batch in self._batches(cuts):
            running.append((numbers, self._probabilities(weights, *self._place(batch))))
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


def _even_batch(views: int, on_cpu: bool) -> int:
    """A batch size that takes this many views with little to spare, and modest memory."""
    batches = -(-views // (6 if on_cpu else 16))
    return -(-views // batches)


def _assemble(frames: jax.Array, numbers: jax.Array) -> jax.Array:
    """Each device's frames [D, F, H, W, C] and their places [D, B/D, T] to [B, T, H, W, C]."""
    return jax.lax.collapse(jax.vmap(lambda own, places: own[places])(frames, numbers), 0, 2)


def _unzip(batch: Sequence[tuple[int, Cut]]) -> tuple[Sequence[int], Sequence[Cut]]:
    return [number for number, _ in batch], [cut for _, cut in batch]
