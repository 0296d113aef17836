"""Several devices and several processes, against one. Processes meet on loopback only."""

import ipaddress
import json
import socket
import time

import jax
import pytest

from pigjax.main import main
from tests.runs import (
    assert_same_run,
    command,
    cpu_devices,
    flags,
    kill_at_checkpoint,
    newest_checkpoint,
    start,
)

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares CPU runs")

APART = 2e-2  # After 24 steps of a network that amplifies the rounding of sums taken in parts.


@pytest.fixture
def coordinator():
    # CPU collectives listen at whatever this machine's name stands for.
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("this machine's name is not a loopback address")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def start_pair(coordinator, *arguments, second=(), devices=1):
    meeting = [f"--coordinator={coordinator}", "--processes=2"]
    return [
        start(*arguments, *meeting, f"--process={n}", *own, env=cpu_devices(devices))
        for n, own in enumerate([(), second])
    ]


def outcomes(processes):
    try:
        return [(*process.communicate(timeout=600), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_same_results(workdir, finished):
    assert_same_run(workdir, finished.workdir, atol=APART)
    assert json.loads((workdir / "metrics.json").read_text()) == finished.metrics


@pytest.mark.parametrize(
    ("devices", "feed"), [(2, "stream"), pytest.param(4, "device", marks=pytest.mark.slow)]
)
def test_several_devices_give_the_result_of_one(devices, feed, finished, colours, tmp_path):
    arguments = [
        "--config=pmbscn:small",
        "--workdir",
        tmp_path,
        *flags(colours, {"data.feed": feed}),
    ]
    _, progress = command(*arguments, env=cpu_devices(devices))
    assert f"{devices} x cpu" in progress
    assert_same_results(tmp_path, finished)


@pytest.mark.slow
def test_two_processes_give_the_result_of_one(coordinator, finished, colours, tmp_path):
    arguments = ["--config=pmbscn:small", f"--workdir={tmp_path}", *flags(colours)]
    (out, progress, status), (other_out, other_progress, other_status) = outcomes(
        start_pair(coordinator, *arguments)
    )
    assert (status, other_status) == (0, 0), progress + other_progress
    assert "2 x cpu in 2 processes" in progress
    assert "top-1 100.0%" in out
    assert "top-1" not in other_out + other_progress
    assert_same_results(tmp_path, finished)


@pytest.mark.slow
def test_a_run_moves_between_one_process_and_two(coordinator, finished, colours, tmp_path):
    arguments = ["--config=pmbscn:small", *flags(colours)]
    kill_at_checkpoint(6, tmp_path, *arguments)
    arguments += [f"--workdir={tmp_path}", "--config.train.checkpoint_every_s=0"]
    pair = start_pair(coordinator, *arguments, devices=2)
    while newest_checkpoint(tmp_path) < 12 and all(process.poll() is None for process in pair):
        time.sleep(0.005)
    pair[1].terminate()  # It stops both.
    (_, progress, status), (*_, other_status) = outcomes(pair)
    assert (status, other_status) == (143, 143), progress
    assert "4 x cpu in 2 processes" in progress
    assert "Resuming after step" in progress
    assert int(command(*arguments)[1].split("Resuming after step ")[1].split(".")[0]) >= 12
    assert_same_results(tmp_path, finished)


@pytest.mark.slow
def test_slurm_tasks_train_tsml_together(coordinator, colours, tmp_path):
    arguments = [
        "--config=tsml:small",
        *flags(colours, {"train.epochs": 2, "test.windows": 3}, "tsml"),
    ]
    command(*arguments, f"--workdir={tmp_path / 'one'}")
    job = {"JOB_ID": "1", "STEP_NODELIST": "127.0.0.1", "NTASKS": "2", "LOCALID": "0"}
    env = {f"SLURM_{name}": value for name, value in job.items()} | cpu_devices(1)
    env |= {"JAX_COORDINATOR_ADDRESS": coordinator, "JAX_COORDINATOR_BIND_ADDRESS": coordinator}
    tasks = [
        start(*arguments, "--slurm", f"--workdir={tmp_path / 'two'}", env=env | {"SLURM_PROCID": n})
        for n in "01"
    ]
    for _, progress, status in outcomes(tasks):
        assert status == 0, progress
    assert_same_run(tmp_path / "two", tmp_path / "one", atol=1e-3)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("--config.data.path=absent", "absent does not exist"),
        pytest.param("--config.seed=1", "processes differ", marks=pytest.mark.slow),
        pytest.param("--config.train.epochs=0", "Process 1: train.epochs", marks=pytest.mark.slow),
    ],
)
def test_a_mistake_in_one_process_stops_both(second, message, coordinator, colours, tmp_path):
    arguments = ["--config=pmbscn:small", f"--workdir={tmp_path}", *flags(colours)]
    for _, error, status in outcomes(start_pair(coordinator, *arguments, second=[second])):
        assert (status, message in error) == (2, True), error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--process=1", "needed together"),
        ("--coordinator=127.0.0.1 --processes=2 --process=0", "ADDRESS:PORT"),
        ("--coordinator=127.0.0.1:1 --processes=2 --process=2", "--process is 2"),
        ("--slurm", "started by srun"),
    ],
)
def test_wrong_flags_are_refused_before_anything_waits(arguments, message, capsys, monkeypatch):
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    assert main(["--config=pmbscn", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
