"""Runs and exports that earlier code wrote must still open, and mean the same.

`python -m tests.test_stored` writes the archive of the current format version. Once a version is
released, its archive never changes: code that cannot open it needs a migration.
"""

import contextlib
import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import pigjax
from pigjax.storage.description import FORMAT_VERSION
from pigjax.training.start import Start
from pigjax.training.step import State
from pigjax.training.trainer import Trainer
from tests.runs import SHORT, coloured_classes, frozen_config, read_predictions, tiny_config

ARCHIVES = Path(__file__).parent / "stored"
METHODS = {"pmbscn": {"train.epochs": 2}, "tsml": SHORT, "recommended": {}}


def config_of(method, folder):
    if method == "recommended":
        return frozen_config(folder / "clips")
    return tiny_config(folder / "clips", METHODS[method], method)


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(ARCHIVES / f"format{request.param}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(folder)
    return folder


@pytest.mark.usefixtures("exact_arithmetic")
@pytest.mark.parametrize("method", METHODS)
def test_a_stored_export_predicts_what_it_did(stored, method):
    model = pigjax.load(stored / f"{method}-export", precision="float32")
    expected = read_predictions(stored / method)
    results = model.predict_all(stored / "clips" / path for path in expected.index)
    actual = [list(result.probabilities.values()) for _, result in results]
    assert np.ptp(actual, axis=0).max() > 0.1
    np.testing.assert_allclose(actual, expected.filter(regex="^p_"), atol=5e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_run_is_known_as_finished(stored, method):
    metrics = json.loads((stored / method / "metrics.json").read_text())
    assert pigjax.train(config_of(method, stored), stored / method).metrics == metrics
    assert pigjax.load(stored / method).classes == metrics["classes"]


def test_a_stored_checkpoint_resumes(stored, tmp_path, caplog):
    only_checkpoints = shutil.ignore_patterns("model", "metrics.json")
    shutil.copytree(stored / "pmbscn", tmp_path / "run", ignore=only_checkpoints)
    with caplog.at_level("INFO", "pigjax"):
        pigjax.train(config_of("pmbscn", stored), tmp_path / "run")
    assert "Resuming after step" in caplog.text
    kernels = (
        pigjax.load(run).weights.params["student1"]["rgb"]["head"]["kernel"]
        for run in (tmp_path / "run", stored / "pmbscn")
    )
    np.testing.assert_array_equal(*kernels)


@contextlib.contextmanager
def compressible_weights():
    """Stores every kernel as repeats of its first few values, and no momentum."""

    def simplified(array):
        if array.ndim == 5:
            return np.resize(array.ravel()[:509], array.shape)
        return array * 20 if array.ndim == 2 else array  # A bolder head shows any change.

    def gather(_, state):
        weights = jax.tree.map(simplified, jax.device_get(state.weights))
        return jax.device_put(State(weights, jax.tree.map(np.zeros_like, state.optimiser)))

    def start(self, description, seed):
        weights = description.network().initialise(seed)
        if not description.network().is_frozen:
            return weights
        return jax.tree.map(lambda a: np.resize(a.ravel()[:509], a.shape), weights)

    with mock.patch.object(Trainer, "gather", gather), mock.patch.object(Start, "weights", start):
        yield


def write_archive():
    ARCHIVES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, compressible_weights():
        folder = Path(name)
        coloured_classes(folder / "clips", clips_per_class=4)
        for method in METHODS:
            run = pigjax.train(config_of(method, folder), folder / method).workdir
            pigjax.export(run, folder / f"{method}-export")
            (run / "report.html").write_text("")
            shutil.rmtree(run / "tensorboard", ignore_errors=True)
        shutil.rmtree(folder / "tsml/checkpoints")
        with tarfile.open(ARCHIVES / f"format{FORMAT_VERSION}.tar.xz", "w:xz") as archive:
            archive.add(folder, ".")


if __name__ == "__main__":
    write_archive()
