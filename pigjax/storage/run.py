"""A run's folder: what lies where, and the guard that keeps two runs from sharing one."""

import contextlib
import dataclasses
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pigjax.data.clips import first_few
from pigjax.errors import UserError
from pigjax.files import clear_scratch, held, write_json
from pigjax.storage.description import FORMAT_VERSION, check_version


@dataclasses.dataclass(frozen=True)
class Identity:
    """All that decides a run's result."""

    settings: dict[str, Any]  # By dotted name.
    clips: dict[str, list[str]]  # Each clip's label, split and content, by its name and span.

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:8]

    def differences(self, stored: "Identity") -> list[str]:
        found = [
            f"{name} was {stored.settings.get(name)!r} and is now {self.settings.get(name)!r}"
            for name in sorted(self.settings.keys() | stored.settings.keys())
            if self.settings.get(name) != stored.settings.get(name)
        ]
        both = self.clips.keys() & stored.clips.keys()
        changes = {
            "added": self.clips.keys() - both,
            "removed": stored.clips.keys() - both,
            "changed in content, label or split": {
                name for name in both if self.clips[name] != stored.clips[name]
            },
        }
        found += [f"clips {how}: {first_few(sorted(who))}" for how, who in changes.items() if who]
        if not found and list(self.clips) != list(stored.clips):
            found.append("the clips are listed in another order")
        return found


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path = path.expanduser().absolute()
        self.identity = path / "run.json"
        self.checkpoints = path / "checkpoints"
        self.tensorboard = path / "tensorboard"
        self.folds = path / "folds"
        self.students = path / "students"
        self.model = path / "model"
        self.history = path / "history.csv"
        self.predictions = path / "predictions.csv"
        self.metrics = path / "metrics.json"
        self.report = path / "report.html"

    @property
    def is_finished(self) -> bool:
        results = (self.model, self.predictions, self.report, self.metrics)
        return all(path.exists() for path in results)

    def fold(self, number: int) -> "RunFolder":
        return RunFolder(self.folds / str(number))

    @contextlib.contextmanager
    def claim(self, identity: Identity) -> Iterator[None]:
        """Holds the folder for this run. It must not hold another's work."""
        self._refuse_other_contents()
        with held(self.path, "--workdir"):
            stored = self._stored_identity() if self.identity.exists() else identity
            # A run that stopped before it saved anything has nothing to lose.
            saved = (
                self.folds,
                self.students,
                self.model,
                self.metrics,
                *(step for step in self.checkpoints.glob("*") if step.name.isdecimal()),
            )
            if not any(path.exists() for path in saved):
                write_json({"format_version": FORMAT_VERSION, **vars(identity)}, self.identity)
            elif differences := identity.differences(stored):
                raise UserError(
                    f"{self.path} holds another run, which is left as it is: "
                    f"{'; '.join(differences)}. Give another --workdir."
                )
            clear_scratch(self.path)
            yield

    @contextlib.contextmanager
    def scalars(self) -> Iterator[Callable[[dict[str, float]], None]]:
        """Starts the TensorBoard log afresh, and gives a function that adds an epoch's row."""
        from tensorboardX import SummaryWriter  # Slow to import, and prediction logs nothing.

        shutil.rmtree(self.tensorboard, ignore_errors=True)  # It may be ahead of the checkpoint.
        with SummaryWriter(str(self.tensorboard), flush_secs=10) as writer:

            def write(row: dict[str, float]) -> None:
                for name in row.keys() - {"epoch"}:
                    writer.add_scalar(name, row[name], int(row["epoch"]))

            yield write

    def _refuse_other_contents(self) -> None:
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Give a folder as --workdir.")
        # Other files, such as a job's log, may stand beside a run's.
        taken = [path.name for path in vars(self).values() if path != self.path and path.exists()]
        if taken and not self.identity.exists():
            raise UserError(
                f"{self.path} is not a run's folder, and its {first_few(taken)} would be "
                "overwritten. Give another --workdir."
            )

    def _stored_identity(self) -> Identity:
        try:
            stored = json.loads(self.identity.read_bytes())
            check_version(stored, self.identity)
            return Identity(stored["settings"], stored["clips"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.identity} is damaged, or not from pigjax: {error!r}") from None
