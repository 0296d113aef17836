"""Runs pigjax's benchmark on one device, and then the same work in PyTorch.

    python -m experiments.versus_torch --config=pmbscn
    python -m experiments.versus_torch --config=tsml
    python -m experiments.versus_torch --config=recommended

Settings change as for training, with --config.KEY=VALUE.
"""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Iterator, Sequence

from pigjax.benchmark.measurement import Measurement
from pigjax.benchmark.timing import Timer, isolated
from pigjax.commands.benchmark import add_common_flags, list_of, report
from pigjax.commands.flags import chosen_config
from pigjax.errors import UserError, require
from pigjax.main import run_program
from pigjax.progress import log


def compare(arguments: Sequence[str]) -> int:
    from experiments.torch_network import check_supported
    from experiments.torch_speed import SETTINGS, Peer
    from pigjax.benchmark.sweep import Sweep
    from pigjax.workflows import open_bench

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    add_common_flags(parser)
    meanings = "; ".join(f"{name}: {meaning}" for name, meaning in SETTINGS.items())
    parser.add_argument("--peers", type=list_of(str), default=["eager", "compiled"], help=meanings)
    parser.set_defaults(rounds=3)
    options, overrides = parser.parse_known_args(arguments)
    for setting in options.peers:
        require(setting in SETTINGS, "The peer", setting, f"one of {', '.join(SETTINGS)}")
    timer = Timer(options.rounds, options.seconds)
    sweep = Sweep(
        options.tasks, options.batch_sizes, device_counts=[1], all_modes=True, timer=timer
    )

    def measurements() -> Iterator[Measurement]:
        for size in options.batch_sizes or [None]:
            ours = []
            for own in bench.run(dataclasses.replace(sweep, batch_sizes=[size] if size else [])):
                ours += [] if own.error else [own]
                yield own
            for setting in options.peers if ours else ():
                log.info("Timing PyTorch, %s.", setting)
                peer = Peer(
                    dataclasses.replace(bench, job=bench.job.with_batch_size(size)), setting, timer
                )
                try:
                    yield from isolated(functools.partial(peer.measure, ours))
                except UserError as error:
                    log.warning("%s", error)

    with open_bench(chosen_config(options, overrides)) as bench:
        check_supported(bench.job.description)
        results = report(measurements(), options)
    print(*ratios(results), sep="\n", file=sys.stderr if options.json else sys.stdout)
    return 0


def ratios(results: Sequence[Measurement]) -> Iterator[str]:
    """Each of pigjax's rates over eager PyTorch's and over its fastest, on equal input."""
    rates = {result: result.clips_per_s for result in results if result.clips_per_s}
    for own in (result for result in rates if result.implementation == "pigjax"):
        peers = [
            (rates[peer], peer.implementation.split()[-1])
            for peer in rates
            if peer.implementation != "pigjax"
            and peer.task == own.task
            and peer.mode != "video"
            and (peer.batch_size == own.batch_size or own.mode == "one_pass")
        ]
        if peers:
            (fastest, name), eager = max(peers), [rate for rate, name in peers if name == "eager"]
            parts = [f"{rates[own] / fastest:.2f}x PyTorch's fastest ({name})"]
            parts += [f"{rates[own] / max(eager):.2f}x eager"] if eager else []
            yield f"{own.task} {own.mode}".strip() + f", batch {own.batch_size}: {', '.join(parts)}"


if __name__ == "__main__":
    run_program(compare)
