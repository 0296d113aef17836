"""Repeats tables of the papers, with their figures, on your clips or on synthetic ones.

    python -m experiments.papers pmbscn_table5 --config.data.path=clips.csv

Finished runs are not trained again, whichever table asked for them.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax

import pigjax
from experiments.papers import pmbscn, tsml
from experiments.papers.configs import Configs
from experiments.papers.table import Table, as_markdown, as_text, summarise
from pigjax import settings
from pigjax.errors import DivergenceError, DoesNotFitError, UserError, require
from pigjax.formats.tables import write_csv
from pigjax.main import run_program
from pigjax.progress import log
from pigjax.reports.result_files import Result

TABLES = pmbscn.TABLES | tsml.TABLES


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "python -m experiments.papers",
        description=__doc__.splitlines()[0],
        epilog="--config.KEY=VALUE changes a setting of every run.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("tables", nargs="+", choices=TABLES, metavar="table", help=", ".join(TABLES))
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="(default: results)")
    add("--seeds", type=int, default=3, metavar="N", help="(default: 3)")
    add("--small", action="store_true", help="cut-down networks and clips, for a CPU")
    add("--kinetics", type=Path, metavar="DIR", help="of weights: r3d18.pth, r2plus1d34.pth, ...")
    options, overrides = parser.parse_known_args(arguments)
    require(options.seeds > 0, "--seeds", options.seeds, "above 0")
    is_folder = options.kinetics is None or options.kinetics.is_dir()
    require(is_folder, "--kinetics", str(options.kinetics), "a folder")
    has_clips = any(flag.startswith("--config.data.path") for flag in overrides)
    configs = Configs(options.small or not has_clips, options.kinetics, overrides)

    is_whole = True
    for name in options.tables:
        by_seed, failures = _train(TABLES[name], configs, options.seeds, options.out / "runs")
        print(_write(name, by_seed, failures, configs, options.out))
        runs = (result for results in by_seed for result in results.values())
        is_whole &= not failures and not any(run.metrics["data"]["unreadable"] for run in runs)
    return 0 if is_whole else 1


def _train(
    table: Table, configs: Configs, seeds: int, folder: Path
) -> tuple[list[dict[str, Result]], list[str]]:
    """Each seed's finished runs by name, and why the others failed."""
    planned = {
        (seed, name): config
        for seed in range(seeds)
        for name, run in table.runs.items()
        if (config := configs.of(table, run, seed))
    }
    for config in planned.values():
        settings.check(config)  # A mistake should not show only after days of training.
    by_seed: list[dict[str, Result]] = [{} for _ in range(seeds)]
    failures = []
    for number, ((seed, name), config) in enumerate(planned.items(), start=1):
        log.info("Run %d of %d: %s, seed %d.", number, len(planned), name, config.seed)
        try:
            by_seed[seed][name] = pigjax.train(config, under=folder)
        except (DivergenceError, DoesNotFitError) as error:
            failures.append(f"{name}, seed {config.seed}, failed: {error}")
            log.warning("%s", failures[-1])
        jax.clear_caches()  # Compiled programs would pile up, run after run.
    if not any(by_seed):
        raise UserError("Every run failed.")
    return by_seed, failures


def _write(
    name: str, by_seed: list[dict[str, Result]], failures: list[str], configs: Configs, out: Path
) -> str:
    """The table as CSV and Markdown, and its figures. Returns the Markdown."""
    table = TABLES[name]
    runs = {run: [own[run] for own in by_seed if run in own] for run in table.runs}
    data = next(results[0] for results in runs.values() if results).metrics["data"]
    clips = "synthetic clips" if data["synthetic"] else data["name"]
    source = f"{'Cut-down networks' if configs.is_small else 'Trained'} on {clips}"

    summary = summarise(table, [table.measure(results) for results in by_seed])
    write_csv(summary.assign(ours_is=source), out / f"{name}.csv")
    notes = [
        f"{source}; {data['split']}. Each cell is our mean ± standard deviation over seeds "
        f"({len(by_seed)}), and in square brackets the paper's figure on its own data. "
        "Results on other data do not reproduce the paper's accuracy.",
        *data["warnings"],
        *failures,
    ]
    parts = [f"# {table.title}", *map(as_text, notes), as_markdown(summary)]
    for file, draw in table.figures.items():
        figure = draw(runs)
        figure.suptitle(source, parse_math=False)
        figure.savefig(out / f"{table.method}_{file}.png", dpi=120)
        parts.append(f"![{file}]({table.method}_{file}.png)")
    page = "\n\n".join(part.strip() for part in parts) + "\n"
    (out / f"{name}.md").write_text(page, encoding="utf-8", errors="backslashreplace")
    return page


if __name__ == "__main__":
    run_program(main)
