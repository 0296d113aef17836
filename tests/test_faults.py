"""Kills, full disks, damaged checkpoints and devices that JAX cannot use."""

import itertools
import resource
import shutil
import signal

import jax
import numpy as np
import pytest

import pigjax
from experiments import faults
from pigjax import devices
from pigjax.errors import UserError
from pigjax.storage.checkpoints import Checkpoints
from pigjax.training.trainer import Trainer
from tests.runs import assert_same_run, flags, frozen_config, start, tiny_config


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return faults.kinds_of_work(tmp_path_factory.mktemp("work"), recording_s=100)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        pytest.param("preparation", signal.SIGKILL, marks=pytest.mark.slow),
        ("analysis", signal.SIGTERM),
        pytest.param("export", signal.SIGKILL, marks=pytest.mark.slow),
    ],
)
def test_killed_work_ends_as_if_unbroken(kinds, name, how, tmp_path):
    assert set(faults.outcomes(kinds[name], tmp_path, 1, np.random.default_rng(3), how)) == {True}


def test_a_damaged_checkpoint_gives_way_to_the_one_before(finished, colours, tmp_path, caplog):
    config = tiny_config(colours, {"train.checkpoint_every_s": 0.2})
    pigjax.train(config, tmp_path)
    shutil.rmtree(tmp_path / "model")
    before, step = sorted(int(path.name) for path in tmp_path.glob("checkpoints/*"))
    for file in (tmp_path / f"checkpoints/{step}").rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:100])
    with caplog.at_level("INFO", "pigjax"):
        pigjax.train(config, tmp_path)
    assert f"checkpoints/{step} is damaged" in caplog.text
    assert f"Resuming after step {before}." in caplog.text
    assert_same_run(tmp_path, finished.workdir)


@pytest.mark.parametrize("files", ["arrays/**/*", "history/metadata"])
def test_one_changed_byte_of_a_checkpoint_is_noticed(files, finished, tmp_path):
    folder, description = tmp_path / "checkpoints", pigjax.load(finished.workdir).description
    arrays = {"noise": jax.random.bits(jax.random.key(0), (10**5,))}  # It is stored as it is.
    checkpoints = Checkpoints(folder, description)
    for step in (1, 2):
        checkpoints.save(step, arrays, {"loss": [1111111111]})
    checkpoints.close()
    file = max((folder / "2").glob(files), key=lambda f: f.is_file() * f.stat().st_size)
    data = bytearray(file.read_bytes())
    data[len(data) * 2 // 3] ^= 2
    file.write_bytes(data)
    assert Checkpoints(folder, description).restore(arrays, arrays["noise"].sharding).step == 1


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_signal_stops_training_only_once_its_step_is_saved(
    number, finished, colours, tmp_path, monkeypatch, request
):
    config, advance = tiny_config(colours, {"train.checkpoint_every_s": 1e6}), Trainer.advance
    before, steps = signal.signal(number, signal.default_int_handler), itertools.count(1)
    request.addfinalizer(lambda: signal.signal(number, before))

    def signalled(*given):
        if next(steps) == 7:
            signal.raise_signal(number)
        return advance(*given)

    monkeypatch.setattr(Trainer, "advance", signalled)
    with pytest.raises(KeyboardInterrupt):
        pigjax.train(config, tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["7"]
    assert_same_run(pigjax.train(config, tmp_path).workdir, finished.workdir)
    assert signal.getsignal(number) is signal.default_int_handler


def test_a_disk_that_takes_no_more_is_named_and_the_run_goes_on_later(finished, colours, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    process = start(
        "--config=pmbscn:small", f"--workdir={tmp_path}", *flags(colours), preexec_fn=limit
    )
    _, messages = process.communicate()
    assert process.returncode == 2, messages
    assert "checkpoints: File too large" in messages.splitlines()[-1]
    assert "Traceback" not in messages
    assert_same_run(pigjax.train(tiny_config(colours), tmp_path).workdir, finished.workdir)


def test_a_device_that_jax_cannot_use_names_the_setting(frozen):
    process = start("predict", frozen.workdir, "any.mp4", env={"JAX_PLATFORMS": "rocm"})
    _, messages = process.communicate()
    assert process.returncode == 2
    assert "JAX_PLATFORMS=cpu" in messages
    assert "Traceback" not in messages


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="JAX uses the GPU")
def test_an_idle_gpu_is_pointed_out(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(devices, "NVIDIA_DRIVER", tmp_path)
    devices._warn_of_idle_gpu.__wrapped__()
    is_chosen = bool(jax.config.values["jax_platforms"])
    assert ("JAX runs on the CPU" in caplog.text) != is_chosen


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.boris", "[" * 10**6, "recursion"),
        ("a.xml", "<a>" * 10**6, "limit of 64"),
        ("a.csv", None, "more than 64 MiB"),
        ("a.json", None, "more than 256 MiB"),
        ("a.xml", None, "more than 512 MiB"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_input_past_a_limit_is_refused_under_a_cap(name, content, message, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    with (tmp_path / name).open("w") as file:
        file.write(content) if content else file.truncate(2**32)  # Sparse, so it takes no room.
    process = start("inspect", tmp_path / name, preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": "1"})
    assert message in process.communicate()[1]
    assert process.returncode == 2


def test_a_damaged_cache_is_mended_or_named(frozen, stills, tmp_path):
    config = frozen_config(stills, {"cache_dir": tmp_path / "cache"})
    pigjax.train(config, tmp_path / "first")
    for pattern, run in (
        ("*.npz", "second"),
        ("*array_record*", None),
        ("dataset_info.json", None),
    ):
        for file in (tmp_path / "cache").rglob(pattern):
            file.write_bytes(file.read_bytes()[:50])
        if run:
            assert pigjax.train(config, tmp_path / run).metrics == frozen.metrics
            shutil.rmtree(tmp_path / "cache/datasets/features")
        else:
            with pytest.raises(UserError, match=r"is damaged.*Delete it"):
                pigjax.train(config, tmp_path / "third")
