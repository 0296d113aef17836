"""Labels videos, each as a whole. An unreadable one gets an error, and the rest go on."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pigjax
from pigjax.commands.flags import (
    add_model_argument,
    add_one_pass_flag,
    add_scoring_flags,
    load_options,
)
from pigjax.errors import UserError
from pigjax.files import whole
from pigjax.formats.tables import as_csv, write_csv
from pigjax.progress import Progress, log

if TYPE_CHECKING:
    import pandas as pd

STANDARD_OUTPUT = Path("-")

Line = dict[str, Any]


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax predict", description=__doc__)
    add_model_argument(parser)
    parser.add_argument("videos", nargs="+", metavar="video", help="or a folder of them")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a line of JSON for each video")
    form.add_argument(
        "--csv",
        nargs="?",
        const=STANDARD_OUTPUT,
        type=_csv_path,
        metavar="FILE",
        help="write a table to a new file or, with none named, print it",
    )
    add_scoring_flags(parser)
    add_one_pass_flag(parser)
    options = parser.parse_intermixed_args(arguments)

    model, lines = pigjax.load(options.model, **load_options(options)), []
    for path, result in model.predict_all(options.videos, fps=options.fps):
        line: Line = {"path": path, "label": None, "probabilities": None, "error": None}
        line |= {"error": result.cause} if isinstance(result, UserError) else result._asdict()
        lines.append(line)
        if options.csv == STANDARD_OUTPUT:
            Progress.write(as_csv(_table([line], model.classes), header=len(lines) == 1), end="")
        elif not options.csv:
            Progress.write(json.dumps(line) if options.json else _row(line, model.classes))
        elif line["error"]:
            log.warning("%s", result)
        sys.stdout.flush()
    if options.csv not in (None, STANDARD_OUTPUT):
        with whole(options.csv) as partial:
            write_csv(_table(lines, model.classes), partial)
    return 1 if any(line["error"] for line in lines) else 0


def _csv_path(name: str) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() != ".csv":
        raise argparse.ArgumentTypeError(f"{name} does not end in .csv")
    if path.exists() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a new file in a folder that exists")
    return path


def _row(line: Line, classes: Sequence[str]) -> str:
    width = max(map(len, [*classes, "error"]))
    if line["error"]:
        return f"{'error':{width}}  {'':6}  {line['path']}: {line['error']}"
    return f"{line['label']:{width}}  {line['probabilities'][line['label']]:6.1%}  {line['path']}"


def _table(lines: Sequence[Line], classes: Sequence[str]) -> "pd.DataFrame":
    import pandas as pd

    shares = pd.DataFrame([line["probabilities"] or {} for line in lines], columns=classes)
    table = pd.DataFrame(lines, columns=["path", "label"]).assign(confidence=shares.max(axis=1))
    return table.join(shares.add_prefix("p_")).assign(error=[line["error"] for line in lines])
