"""Pig behaviour recognition from video.

usage: pigjax [train] --config=FILE[:PRESET] [--workdir=DIR] [--config.KEY=VALUE ...]
       pigjax inspect DATA [--json] [--figure=FILE] [--sheet=FILE]
       pigjax evaluate MODEL DATA --out=DIR [--unseen]
       pigjax predict MODEL VIDEO... [--json | --csv[=FILE]]
       pigjax analyze MODEL RECORDINGS --out=DIR [--tracks=FILE] [--events=FILE] [--overlay]
       pigjax export MODEL --out=DIR [--format=safetensors|stablehlo|onnx]
       pigjax explain MODEL VIDEO --out=DIR [--label=CLASS] [--stage=NAME]
       pigjax models [--classes=N] [--json]
       pigjax benchmark --config=FILE[:PRESET] [--batch-sizes=LIST] [--out=FILE] [--json]
       pigjax compare FILE... [--figure=FILE] [--csv=FILE]
       pigjax demo [--out=DIR]

  train     Prepare the clips, train and test. Run it again to resume.
  inspect   Check a video, class folders, a clip table, or a BORIS or CVAT file.
  evaluate  Score a run or an export on labelled clips.
  predict   Label videos, or folders of them.
  analyze   Turn long recordings into bouts and time budgets.
  export    Write a model as a self-contained folder.
  explain   Draw feature maps, and where in a video the model finds its answer.
  models    List the networks, with their parameters and FLOPs.
  benchmark Time the training step, whole training and prediction.
  compare   Merge benchmark results from several machines into a table and a chart.
  demo      Go from labels to time budgets on a synthetic pen.

Start with `pigjax --config=recommended --config.data.path=CLIPS`. `pigjax VERB --help` says more.
Exit status: 0 done; 1 done, but some clips were unreadable; 2 a mistake, which is named.
"""

import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence

from pigjax.errors import UserError

VERBS = (
    "train",
    "inspect",
    "evaluate",
    "predict",
    "analyze",
    "export",
    "explain",
    "models",
    "benchmark",
    "compare",
    "demo",
)
Program = Callable[[Sequence[str]], int]  # From a command line to its exit status.


class _TerminatedError(BaseException):
    """As a scheduler ends a job. Unwinding lets a checkpoint that is being written finish."""


def main(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    return _with_messages(_dispatch, arguments)


def run() -> None:
    run_program(_dispatch)


def run_program(program: Program) -> None:
    """Sets the process up for a program, runs it and exits."""
    _restart_with_huge_pages()
    gc.set_threshold(10_000)  # At Python's own 700, collecting slows the imports.
    signal.signal(signal.SIGTERM, _terminate)
    from absl import logging as absl_logging
    from tqdm.contrib.logging import logging_redirect_tqdm

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may not fit the terminal's code.
    log = logging.getLogger("pigjax")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    # Orbax logs a traceback for each array that fails, and then raises the error that we report.
    for library in (absl_logging.get_absl_logger(), logging.getLogger("asyncio")):
        library.setLevel(logging.CRITICAL)
    sys.unraisablehook = _unless_after_failed_write
    with logging_redirect_tqdm([log]):
        sys.exit(_with_messages(program, sys.argv[1:]))


def _unless_after_failed_write(failure: "sys.UnraisableHookArgs") -> None:
    """Once one array's write has failed, TensorStore prints this for each of the others."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.
    raise _TerminatedError


def _dispatch(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if arguments else 2
    verb, *flags = ["train", *arguments] if arguments[0].startswith("-") else arguments
    if verb not in VERBS:
        raise UserError(f"There is no command {verb!r}. Choose from {', '.join(VERBS)}.")
    return importlib.import_module(f"pigjax.commands.{verb}").run(flags)


def _with_messages(program: Program, arguments: Sequence[str]) -> int:
    try:
        return program(arguments)
    except BrokenPipeError:
        return 0  # The reader, such as `head`, has seen enough.
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        return 130
    except _TerminatedError:
        print("Stopped by SIGTERM. Run the same command to go on.", file=sys.stderr)
        return 143


def _restart_with_huge_pages() -> None:
    """Starts this program anew with glibc set to use huge pages, which it reads only at start.

    XLA maps fresh memory for every call, and on a CPU small pages cost a fifth of a step.
    """
    arguments = sys.argv[1:]
    is_own_process = arguments and sys.orig_argv[-len(arguments) :] == arguments
    if is_own_process and "GLIBC_TUNABLES" not in os.environ:
        tuned = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], tuned)


if __name__ == "__main__":
    run()
