"""Orbax checkpoints of a run in training. Each appears whole or not at all."""

import contextlib
import functools
import glob
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import orbax.checkpoint as ocp

from pigjax import hosts
from pigjax.devices import placed
from pigjax.errors import UserError
from pigjax.models.network import Tree
from pigjax.progress import log
from pigjax.storage.description import Description
from pigjax.storage.integrity import checksum


class Saved(NamedTuple):
    step: int
    arrays: Tree
    history: dict[str, Any]


class Checkpoints:
    """The two newest checkpoints of a run, written in the background. `close` waits for the write.

    The latest state and the best weights are saved together, so no kill can part them.
    """

    def __init__(self, folder: Path, description: Description) -> None:
        self._folder, self._description = folder, description
        self._manager: ocp.CheckpointManager | None = None

    def restore(self, shapes: Tree, sharding: jax.sharding.Sharding) -> Saved | None:
        """The newest that is whole, on whichever devices there are now. Others are set aside."""
        steps = (int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())
        for step in hosts.from_lead(lambda: sorted(steps, reverse=True)):
            folder = self._folder / str(step)
            try:
                return hosts.on_each(functools.partial(_read, folder, shapes, sharding))
            except UserError as error:
                log.warning("%s It is set aside, and its steps are taken again.", error)
                hosts.on_lead(functools.partial(_set_aside, folder))
        return None

    def save(self, step: int, arrays: Tree, history: dict[str, Any]) -> None:
        items = ocp.args.Composite(
            arrays=ocp.args.PyTreeSave(arrays),
            description=ocp.args.JsonSave(self._description.to_json()),
            history=ocp.args.JsonSave(history),
            checksum=ocp.args.JsonSave({"crc32": checksum(arrays, history)}),  # Orbax keeps none.
        )
        if self._manager is None:  # Only now, since it would read the damaged ones.
            options = ocp.CheckpointManagerOptions(
                preservation_policy=ocp.checkpoint_managers.LatestN(2), cleanup_tmp_directories=True
            )
            self._manager = ocp.CheckpointManager(
                self._folder, options=options, handler_registry=_handlers(self._folder)
            )
        with self._naming_failure():
            self._manager.save(step, args=items, force=True)

    def wait(self) -> None:
        if self._manager:
            with self._naming_failure():
                self._manager.wait_until_finished()

    def close(self) -> None:
        if self._manager:
            with self._naming_failure():
                self._manager.close()

    @contextlib.contextmanager
    def _naming_failure(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:  # TensorStore reports a full disk as the former.
            raise UserError(
                f"A checkpoint cannot be written in {self._folder}: {_cause(error)}. Earlier "
                "ones are kept, so make room and run the same command."
            ) from error


def _read(folder: Path, shapes: Tree, sharding: jax.sharding.Sharding) -> Saved:
    """Exactly the arrays of `shapes`: one missing, extra or of another shape is an error."""
    wanted = placed(shapes, sharding)
    strictly = ocp.checkpoint_utils.construct_restore_args(wanted)
    items = ocp.args.Composite(
        arrays=ocp.args.PyTreeRestore(wanted, strictly),
        history=ocp.args.JsonRestore(),
        checksum=ocp.args.JsonRestore(),
    )
    try:
        handler = ocp.CompositeCheckpointHandler(handler_registry=_handlers(folder))
        with ocp.Checkpointer(handler) as checkpointer:
            restored = checkpointer.restore(folder, items)
        if restored["checksum"]["crc32"] != checksum(restored["arrays"], restored["history"]):
            raise ValueError("it does not match its checksum")
    except (jax.errors.JaxRuntimeError, MemoryError, PermissionError):
        raise  # No fault of the files.
    except Exception as error:  # Orbax reports damage as anything up to a bare Exception.
        raise UserError(f"{folder} is damaged: {_cause(error)}.") from error
    return Saved(int(folder.name), restored["arrays"], restored["history"])


def _set_aside(folder: Path) -> None:
    folder.replace(tempfile.mkdtemp(prefix=f"damaged-{folder.name}-", dir=folder.parent.parent))


def _cause(error: Exception) -> str:
    if code := re.search(r"os_error_code='(\d+)'", str(error)):  # As TensorStore gives it.
        return os.strerror(int(code[1]))
    return str(error).partition("\n")[0][:300].rstrip(".")


def _handlers(folder: Path) -> ocp.handlers.CheckpointHandlerRegistry:
    # Orbax's faster store, OCDBT, silently loses arrays written under a path that holds brackets.
    arrays = ocp.PyTreeCheckpointHandler(use_ocdbt=not glob.has_magic(str(folder)))
    text = ocp.JsonCheckpointHandler()
    return ocp.handlers.create_default_handler_registry(
        arrays=arrays, description=text, history=text, checksum=text
    )
