"""Pig behaviour recognition from video.

usage: pigjax [train] --config=FILE[:PRESET] [--workdir=DIR] [--config.KEY=VALUE ...]
       pigjax inspect DATA [--json] [--figure=FILE] [--fps=RATE]

  train     Prepare the clips, train and test. Run it again to resume.
  inspect   Check a video, a folder of class folders or a clip table.

Try `pigjax --config=pmbscn` for a demonstration, and `pigjax VERB --help` for more.
Exit status: 0 done; 1 done, but some clips were unreadable; 2 a mistake, which is named.
"""

import importlib
import io
import logging
import sys
from collections.abc import Sequence

from pigjax.errors import UserError

VERBS = ("train", "inspect")


def main(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if arguments else 2
    verb, *flags = ["train", *arguments] if arguments[0].startswith("-") else arguments
    try:
        if verb not in VERBS:
            raise UserError(f"There is no command {verb!r}. Choose from {', '.join(VERBS)}.")
        return importlib.import_module(f"pigjax.commands.{verb}").run(flags)
    except BrokenPipeError:
        return 0  # The reader, such as `head`, has seen enough.
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        return 130


def run() -> None:
    from tqdm.contrib.logging import logging_redirect_tqdm

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may not fit the terminal's code.
    log = logging.getLogger("pigjax")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    with logging_redirect_tqdm([log]):
        sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    run()
