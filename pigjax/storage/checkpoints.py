"""Orbax checkpoints of a run in training. Each appears whole or not at all."""

import glob
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from pigjax.devices import placed
from pigjax.errors import UserError
from pigjax.models.network import Tree
from pigjax.storage.description import Description


class Checkpoints:
    """The newest checkpoint of a run, written in the background. `close` waits for the write.

    The latest state and the best weights are saved together, so no kill can part them.
    """

    def __init__(self, folder: Path, description: Description) -> None:
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(
            folder, options=options, item_handlers=_handlers(folder)
        )
        self._folder, self._description = folder, description

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, arrays: Tree, history: dict[str, Any]) -> None:
        items = ocp.args.Composite(
            arrays=ocp.args.PyTreeSave(arrays),
            description=ocp.args.JsonSave(self._description.to_json()),
            history=ocp.args.JsonSave(history),
        )
        self._manager.save(step, args=items, force=True)

    def restore(
        self, step: int, shapes: Tree, sharding: jax.sharding.Sharding
    ) -> tuple[Tree, dict[str, Any]]:
        """The arrays, on whichever devices there are now, and the history."""
        folder = self._folder / str(step)
        return _read_arrays(folder, shapes, sharding), _read(
            folder, "history", ocp.args.JsonRestore()
        )

    def close(self) -> None:
        self._manager.close()


def _read_arrays(folder: Path, shapes: Tree, sharding: jax.sharding.Sharding) -> Tree:
    """Exactly the arrays of `shapes`: one missing, extra or of another shape is an error."""
    wanted = placed(shapes, sharding)
    strictly = ocp.checkpoint_utils.construct_restore_args(wanted)
    return _read(folder, "arrays", ocp.args.PyTreeRestore(wanted, strictly))


def _read(folder: Path, item: str, args: ocp.args.CheckpointArgs) -> Any:
    try:
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler(**_handlers(folder))) as checkpointer:
            return checkpointer.restore(folder, ocp.args.Composite(**{item: args}))[item]
    except jax.errors.JaxRuntimeError:
        raise  # The device's fault, not the files'.
    except Exception as error:  # Orbax reports damage as anything up to a bare Exception.
        cause = str(error).splitlines()[0][:300]
        raise UserError(f"{folder} is damaged and cannot be read: {cause}") from error


def _handlers(folder: Path) -> dict[str, ocp.CheckpointHandler]:
    # Orbax's faster store, OCDBT, silently loses arrays written under a path that holds brackets.
    arrays = ocp.PyTreeCheckpointHandler(use_ocdbt=not glob.has_magic(str(folder)))
    json = ocp.JsonCheckpointHandler()
    return {"arrays": arrays, "description": json, "history": json}
