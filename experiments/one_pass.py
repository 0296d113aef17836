"""How far one pass over a clip agrees with its exact views, for a trained PMB-SCN.

    python -m experiments.one_pass --config=pmbscn:small --config.data.path=clips/

It trains the config's run unless that is finished, and scores every clip that it did not train on.
"""

import argparse
from collections.abc import Sequence

import numpy as np

import pigjax
from pigjax.commands.flags import add_config_flag, chosen_config
from pigjax.main import run_program


def compare(arguments: Sequence[str]) -> int:
    from pigjax.workflows import open_dataset

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    add_config_flag(parser)
    parser.add_argument("--workdir")
    options, overrides = parser.parse_known_args(arguments)
    config = chosen_config(options, overrides)
    run, dataset = pigjax.train(config, options.workdir).workdir, open_dataset(config)
    dataset.prepare()
    records = [record for split in ("validation", "test") for record in dataset.records(split)]
    labels = [record["label"] for record in records]
    exact, at_once = (
        pigjax.load(run, one_pass=mode).score(records).mean(1) for mode in (False, True)
    )
    change = np.abs(exact - at_once).max(1)
    alike = np.sum(exact.argmax(1) == at_once.argmax(1))
    print(
        f"{len(records)} clips; the same label for {alike}.\n"
        f"Largest change of a clip's probabilities: median {np.median(change):.3f}, "
        f"worst {change.max():.3f}.\n"
        f"Top-1: exact {np.mean(exact.argmax(1) == labels):.1%}, "
        f"one pass {np.mean(at_once.argmax(1) == labels):.1%}."
    )
    return 0


if __name__ == "__main__":
    run_program(compare)
