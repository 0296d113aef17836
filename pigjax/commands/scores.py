"""What the command line says of a run's or an evaluation's result."""

from typing import TYPE_CHECKING, Any

from pigjax.data.clips import TESTED_SPLITS
from pigjax.progress import log

if TYPE_CHECKING:
    from pigjax.analyzing import Analysis
    from pigjax.reports.result_files import Result


def print_scores(result: "Result") -> None:
    data = result.metrics["data"]
    for split in (*TESTED_SPLITS, "unseen"):
        if split in result.metrics:
            print(_headline(split, result.metrics[split], data["synthetic"]))
            if "folds" in result.metrics[split]:
                print(_by_fold(result.metrics[split]))
            for number, student in enumerate(result.metrics[split].get("students", ()), start=1):
                parts = (*student["stream_weights"], "fused")
                top1s = ", ".join(f"{part} {student[part]['top1']:.1%}" for part in parts)
                print(f"  student {number} ({student['model']}): {top1s}")
    print(f"Report: {result.workdir / 'report.html'}")


def print_analysis(analysis: "Analysis") -> None:
    summary = analysis.summary
    seconds = analysis.budget.groupby("label", sort=False)["seconds"].sum()
    kind = "by a model of synthetic clips " * summary["synthetic"]
    print(
        f"{len(analysis.bouts)} bouts {kind}in {summary['recorded_s'] / 60:.1f} min of "
        "video. Of observed time:"
    )
    print(
        "  "
        + ", ".join(f"{label} {own / (seconds.sum() or 1):.1%}" for label, own in seconds.items())
    )
    if scores := summary.get("agreement"):
        kappa = "undefined" if scores["kappa"] is None else f"{scores['kappa']:.2f}"
        print(
            f"Agreement over {scores['scored_s'] / 60:.1f} scored min: "
            f"{scores['agreement']:.1%}, kappa {kappa}. Budget errors in points:"
        )
        print(
            "  "
            + ", ".join(
                f"{name} {own['budget_error_points']:+.1f}"
                for name, own in scores["per_class"].items()
            )
        )
    print(f"Report: {analysis.folder / 'report.html'}")


def status_of(result: "Result") -> int:
    unreadable = result.metrics["data"]["unreadable"]
    if unreadable:
        log.warning("Unreadable clips were left out: %d. See the report.", len(unreadable))
    return 1 if unreadable else 0


def _headline(split: str, scores: dict[str, Any], synthetic: bool) -> str:
    low, high = scores["top1_interval"]
    return (
        f"{split}, {scores['clips']} {'synthetic ' * synthetic}clips: "
        f"top-1 {scores['top1']:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"views accuracy {scores['views_accuracy']:.1%}, macro-F1 {scores['macro_f1']:.3f}"
    )


def _by_fold(scores: dict[str, Any]) -> str:
    top1s = ", ".join(f"{fold['top1']:.1%}" for fold in scores["folds"].values())
    line = f"  by fold: {top1s}; always the commonest class: {scores['majority_top1']:.1%}"
    if interval := scores["top1_group_interval"]:
        line += "; 95% interval over groups {:.1%} to {:.1%}".format(*interval)
    return line
